"""The doubly robust estimator, and its weighted form."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.counting import estimate_model
from rltab.core.limits import check_dense
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.ope.estimand import NOTICEABLE, Estimand, Range, policy_for
from rltab.ope.estimate import Estimate
from rltab.ope.folds import deal, without
from rltab.ope.importance import term_span, weighted_finding
from rltab.ope.influence import influence
from rltab.ope.intervals import ErrorTerms
from rltab.ope.policy_evaluation import PolicyEvaluation
from rltab.ope.raw_estimate import RawEstimate, check_interval
from rltab.ope.weights import Weighted

Q_FOLDS = 5


def doubly_robust(
    log: Log,
    policy: Policy | ArrayLike,
    *,
    gamma: float = 0.99,
    q: ArrayLike | None = None,
    horizon: int | None = None,
    delta: float = 0.05,
    interval: str = "auto",
    reward_range: Range | None = None,
    value_range: Range | None = None,
    resamples: int = 10_000,
    seed: int = 0,
) -> Estimate:
    """Estimate a policy's value as Jiang and Li (ICML 2016) do, backwards over each episode:

        v ← V̂(s) + ρ·(r + γ·v − Q̂(s, a)),   ρ = π(a|s) / μ(a|s)

    from v = 0 after an ending, and from V̂(s′) after a cut-off. μ is the logged propensity, or
    else the action's share in its state. `q` (S, A) must not come from this log; without it,
    each episode's Q̂ comes from a model of the other folds. With true propensities the estimate
    is unbiased whatever Q̂ is, but over many steps it is very noisy: `evaluate` does better.
    """
    estimand = Estimand.about(
        log, gamma=gamma, horizon=horizon, delta=delta, reward_range=reward_range,
        value_range=value_range,
    )  # fmt: skip
    check_interval(interval, resamples)
    seed = checks.whole_number("seed", seed)
    finding = robust(log, policy_for(log, policy, estimand), estimand, "dr", q, seed, interval)
    return finding.estimate(interval, resamples=resamples, seed=seed)


def robust(
    log: Log,
    policy: Policy,
    estimand: Estimand,
    method: str,
    q: ArrayLike | None,
    seed: int,
    interval: str = "auto",
) -> RawEstimate:
    """Return "dr", or "wdr", in which each step's weights are scaled to a mean of 1."""
    walk = Weighted(log, policy, estimand, by_row=method == "wdr")
    largest_Q = 0.0
    notes: tuple[str, ...] = ()
    if q is not None:
        Q = _checked_q(q, log)
        walk.walk(Q[None])
        largest_Q = np.abs(Q).max()
    elif log.n_episodes == 1:
        walk.walk()
        notes = ("One episode leaves no other from which to estimate Q, so Q is taken as 0.",)
    else:
        for episodes in deal(log.n_episodes, Q_FOLDS, np.random.default_rng(seed)):
            course = PolicyEvaluation(estimate_model(without(log, episodes)), policy, estimand)
            walk.walk(Q := stacked_Q(course, walk), episodes)
            largest_Q = max(largest_Q, np.abs(Q).max())
    terms = walk.terms if method == "dr" else _normalised_terms(walk)
    finding = weighted_finding(method, walk, terms, walk.faded, estimand, notes)
    low, high = estimand.possible()
    needs_model = q is None or low == np.inf or high == -np.inf
    if needs_model and (share := share_past_cut(walk)):
        (whole := PolicyEvaluation(estimate_model(log), policy, estimand)).check_finite()
        finding = with_model_doubt(finding, share, influence(whole).evidence(estimand.delta))
    if interval == "bernstein" and method == "dr":
        return replace(finding, span=term_span(walk, largest_Q))
    return finding


def share_past_cut(walk: Weighted) -> float:
    """Return the discounted share of the logged episodes that goes on past a cut-off."""
    estimand, cut = walk.estimand, walk.log.cut_lengths
    cut = cut[cut < (estimand.horizon or np.inf)]
    share = float((estimand.gamma**cut).sum()) / walk.log.n_episodes
    return share if share >= NOTICEABLE else 0.0


def with_model_doubt(finding: RawEstimate, share: float, model: ErrorTerms) -> RawEstimate:
    """Past a cut-off the estimate is the model's, so it takes on the model's noise and gaps."""
    own = finding.evidence
    evidence = own._replace(
        variance=own.variance + share * model.variance,
        overlap_bias=(
            max(own.overlap_bias[0], model.overlap_bias[0]),
            max(own.overlap_bias[1], model.overlap_bias[1]),
        ),
        uncovered=max(own.uncovered, model.uncovered),
    )
    return replace(finding, evidence=evidence)


def stacked_Q(course: PolicyEvaluation, walk: Weighted) -> Floats:
    """Return a course's action values for all the steps that a walk will read."""
    layers = min(walk.steps + 1, course.estimand.horizon or 1)
    check_dense(layers * course.model.counts.size, "a Q for each step", "use method='model'")
    return np.array(list(course.Q_by_step(layers)))


def _checked_q(q: ArrayLike, log: Log) -> Floats:
    """Return finite values. A solver's -inf, for an action not available, becomes a mean."""
    Q = np.array(checks.numeric("q", q, (log.n_states, log.n_actions)), np.float64, order="C")
    if np.isfinite(Q).all():
        return Q
    given = ~np.isneginf(Q)
    Q = checks.finite_floats("q", np.where(given, Q, 0), Q.shape)
    return np.where(given, Q, (Q.sum(axis=1) / np.maximum(given.sum(axis=1), 1))[:, None])


def _normalised_terms(walk: Weighted) -> Floats:
    """Linearise Thomas and Brunskill's (ICML 2016) estimator into one term for each episode.

    An episode that is over keeps its last weight, with a residual of 0.
    """
    log, steps = walk.log, walk.steps
    episode, lengths = log.episode, np.minimum(log.lengths, steps)
    step = np.minimum(np.arange(len(log)) - log.offsets[episode], steps - 1)  # later rows weigh 0
    over = np.bincount(lengths, walk.final, steps + 1).cumsum()[:-1]
    totals = np.bincount(step, walk.row_weight, steps) + over
    totals[totals == 0] = 1
    means = np.bincount(step, walk.row_weight * walk.row_residual, steps) / totals
    discounts = walk.estimand.gamma ** np.arange(steps)
    sway = discounts[step] * (walk.row_weight / totals[step]) * (walk.row_residual - means[step])
    after = np.append((discounts * means / totals)[::-1].cumsum()[::-1], 0.0)
    sways = np.bincount(episode, sway) - walk.final * after[lengths]
    return walk.first_value + (discounts * means).sum() + log.n_episodes * sways
