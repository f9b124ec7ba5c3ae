"""Importance sampling: plain, per-decision and weighted. Each values the logged steps only."""

import math
from dataclasses import replace

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.estimated import discounted_steps
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.ope.estimand import Estimand
from rltab.ope.estimators.weights import Weighted, effective_size, pair_of
from rltab.ope.intervals.analytic import ErrorTerms, student_factor, variance_of_mean
from rltab.ope.intervals.raw_estimate import RawEstimate

ESTIMATED = "The log has no propensities, so each action's share in its state stands in."
MISFIT = "The weights average {:.3g} and not 1, so the propensities do not fit the log."


def importance_sampling(
    log: Log, policy: Policy, estimand: Estimand, method: str, interval: str = "auto"
) -> RawEstimate:
    """Return mean(w·G) for "is", mean(Σ γᵗ wₜ rₜ) for "pdis", or Σ w·G / Σ w for "wis"."""
    walk = Weighted(log, policy, estimand)
    walk.walk()
    ratio = None
    if method == "pdis":
        terms = walk.terms
    elif method == "is":
        terms = walk.final * walk.returns
    else:
        ratio = walk.returns, walk.final
        terms = np.full(log.n_episodes, walk.returns.mean())  # if no episode follows the policy
        if walk.final.any():
            value = np.average(walk.returns, weights=walk.final)
            terms = value + walk.final / walk.final.mean() * (walk.returns - value)
    notes: tuple[str, ...] = ()
    cut = log.cut_lengths
    if len(cut) and cut.min() < (estimand.horizon or math.inf):
        notes = ("Importance sampling values the logged steps only, and none past a cut-off.",)
        ends_early = estimand.seen_to_end or bool(cut.min() < walk.steps)
        estimand = replace(estimand.over(walk.steps), seen_to_end=ends_early)
    weights = walk.faded if method == "pdis" else walk.final
    found = weighted_estimate(method, walk, terms, weights, estimand, notes)
    span = term_span(walk) if interval == "bernstein" and method != "wis" else None
    return found if log.clusters else replace(found, ratio=ratio, span=span)


def weighted_estimate(
    method: str,
    walk: Weighted,
    terms: Floats,
    weights: Floats,
    estimand: Estimand,
    notes: tuple[str, ...] = (),
) -> RawEstimate:
    """Weigh up one term for each episode."""
    value, ess, uncovered = float(terms.mean()), effective_size(weights), _uncovered(walk, weights)
    terms, units = by_cluster(walk.log, terms), by_cluster(walk.log, weights)
    widening = student_factor(min(ess, len(terms)), estimand.delta)
    variance = variance_of_mean(terms) * widening
    # One more episode could differ from the logged ones by a reward that they never met.
    stride = estimand.ending[1] - estimand.ending[0]
    least, most = min(walk.returns.min(), value - stride), max(walk.returns.max(), value + stride)
    low, high = estimand.off_the_log(estimand.horizon, np.array([least, most]))
    inside, size = min(max(value, low), high), max(ess, 1.0)
    max_influence = max(inside - max(least, low), 0) / size, max(min(most, high) - inside, 0) / size
    # Weights have mean 1 under the right propensities, so a surplus shows them to be wrong.
    surplus = max(float(weights.mean()) - 1 - 3 * math.sqrt(variance_of_mean(units)), 0.0)
    overlap_bias = (min(uncovered + surplus, 1.0) * (high - low),) * 2
    return RawEstimate(
        method=method,
        errors=ErrorTerms(value, variance, max_influence, overlap_bias, ess, uncovered),
        estimand=estimand,
        terms=terms,
        widening=widening,
        doubts=(MISFIT.format(weights.mean()),) if surplus > 1e-3 else (),
        notes=notes + ((ESTIMATED,) if walk.log.propensity is None else ()),
    )


def by_cluster(log: Log, terms: Floats) -> Floats:
    """Return a term for each cluster, such that their mean is that of `terms` and has its error."""
    if log.clusters is None:
        return terms
    codes, mean = log.clusters.codes, terms.mean()
    gaps = np.bincount(codes, terms - mean)[np.bincount(codes) > 0]
    return mean + gaps * len(gaps) / len(terms)


def term_span(walk: Weighted, largest_Q: float = 0.0) -> float:
    """Bound the range of an episode's term, taking the largest logged ratio as the largest."""
    estimand = walk.estimand
    log, steps = walk.log, walk.steps
    ratio = max((walk.probs.max(axis=0)[log.state, log.action] / walk.propensity).max(), 1.0)
    if steps * math.log(ratio) > 300:
        return math.inf
    rewards = max(estimand.ending[1], 0) - min(estimand.ending[0], 0)
    length = discounted_steps(estimand.gamma, steps)
    return float(ratio**steps * length * (rewards + 4 * largest_Q) + 2 * largest_Q)


def _uncovered(walk: Weighted, weights: Floats) -> float:
    """Return the share of the policy's episodes that no logged one stands for.

    Weights have mean 1 if all are stood for, so this is their shortfall beyond chance.
    """
    if not weights.any():
        return 1.0
    shortfall = max(
        1 - float(weights.mean()) - 2 * math.sqrt(variance_of_mean(by_cluster(walk.log, weights))),
        0.0,
    )
    if walk.steps > 1:
        return shortfall if shortfall > 1e-9 else 0.0
    # In one step more is known: an action is out of reach if the others' chances sum to 1.
    log = walk.log
    pair, shape = pair_of(log), (log.n_states, log.n_actions)
    counts = np.bincount(pair, minlength=math.prod(shape)).reshape(shape)
    chances = np.bincount(pair, walk.propensity, counts.size).reshape(shape) / np.maximum(counts, 1)
    unseen = log.start * (walk.probs[0] * (counts == 0)).sum(axis=1)
    return float(
        min(unseen.sum(), max(shortfall, unseen[np.abs(chances.sum(axis=1) - 1) < 1e-3].sum()))
    )
