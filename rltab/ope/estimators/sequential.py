"""Scoring whole episodes by the sequential doubly robust estimator. It needs no Markov state."""

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.policy import Policy
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.crossfit.rows import Rows
from rltab.ope.crossfit.scores import ONE_OBSERVATION, RowScorer, RowScores, Support
from rltab.ope.dropout.risks import running_product
from rltab.ope.estimand import Estimand
from rltab.ope.estimators.policy_evaluation import PolicyEvaluation, shrunken_evaluation
from rltab.ope.estimators.weights import Tables, Weighted
from rltab.ope.intervals.analytic import dot
from rltab.ope.log_summary import padded_sum
from rltab.ope.pair_model import PairModel


class Logging(NamedTuple):
    """The chance that a logged row came to be: its action's, and its episode's not being cut off.

    `shares` by pair stand in for propensities that were not logged. `stays[t]` is the chance that
    an episode which went on after step t − 1 was logged at step t (Kaplan and Meier, 1958).
    """

    shares: Floats
    stays: Floats

    @classmethod
    def of(cls, folded: FoldedLog) -> "Logging":
        stays = np.ones(folded.summary.longest + 1)
        if folded.summary.cut[: folded.summary.longest].any():
            going, cut = (reduce(padded_sum, each) for each in zip(*folded.map(_cuts), strict=True))
            stays[1 : len(cut) + 1] -= cut / np.maximum(going[: len(cut)], 1)
        return cls(folded.whole.behaviour_policy, stays)

    def chances(self, rows: Rows) -> Floats:
        logged = rows.log.propensity
        stays = self.stays[rows.step] / rows.kept
        return (self.shares[rows.pair] if logged is None else logged) * stays


def weighted_scorer(folded: FoldedLog, policies: Sequence[Policy]) -> RowScorer:
    """Score each split's policy on its held-out episodes, as Jiang and Li (ICML 2016) do:

        V̂(s₀) + Σ γᵗ wₜ (rₜ + γV̂(sₜ₊₁) − Q̂(sₜ, aₜ)),    wₜ = Π π(a|s) / μ(a|s) up to step t

    With true propensities μ it is unbiased whatever Q̂ is, which comes from the training part.
    """
    layers = folded.summary.longest + 1

    def fitted(split: int) -> Tables:
        model = folded.training(split)
        tables = shrunken_evaluation(model, policies[split], folded.estimand).tables(layers)
        return tables if len(tables.V) > 1 else _steadied(tables, model, folded.estimand.gamma)

    return partial(
        _row_scores, folded.each_split(fitted, len(policies)), policies[0],
        folded.fold[: len(policies) // folded.n_folds], Logging.of(folded),
        folded.estimand, folded.summary.n_episodes,
    )  # fmt: skip


def return_scorer(folded: FoldedLog) -> RowScorer:
    """Score logged practice by its own returns. It is the same formula with π = μ.

    If no episode was cut off, the values cancel, and an episode's score is its return.
    """
    V = PolicyEvaluation(folded.as_logged, None, folded.estimand).V
    return partial(
        _return_scores, np.pad(V, ((0, 0), (0, 1))), folded.whole.start, Logging.of(folded).stays,
        folded.estimand, folded.summary.n_episodes,
    )  # fmt: skip


def weighted_support(folded: FoldedLog, policy: Policy) -> tuple[Support, float]:
    """Return how well the weights back a policy, and by how much their mean exceeds 1.

    Weights have mean 1 if the propensities are right and every path of the policy can be logged.
    So a shortfall beyond chance is the share of its episodes that no logged one stands for.
    """
    estimand, model, n = folded.estimand, folded.whole, folded.summary.n_episodes
    evaluation = PolicyEvaluation(model, policy, estimand)
    tables, V = evaluation.tables(folded.summary.longest + 1), evaluation.V[0]
    found = list(
        folded.map(partial(_weights, tables, policy, Logging.of(folded), estimand, folded.n_units))
    )
    sizes, totals, squares = (np.sum([each[k] for each in found], axis=0) for k in range(3))
    mean, units = totals.sum() / n, np.count_nonzero(sizes)
    gaps = totals - mean * sizes
    error = math.sqrt(dot(gaps, gaps) * units / (units - 1)) / n if units > 1 else math.inf
    uncovered = max(1 - mean - 2 * error, 0.0) if mean else 1.0
    if folded.summary.is_single_step:
        # More is known: an action is out of reach if the chances of a state's others sum to 1.
        unseen = model.start * (1 - model.pairs.by_state(model.pairs.chances(policy)))
        offered = model.pairs.by_state(model.counts / np.where(model.seen, model.mass, 1))
        uncovered = min(unseen.sum(), max(uncovered, unseen[np.abs(offered - 1) < 1e-3].sum()))
        uncovered = max(uncovered, 1 - mean - 4 * error)
    uncovered = float(uncovered) if uncovered > 1e-9 else 0.0
    value, (low, high) = dot(model.start, V), estimand.off_the_log(estimand.horizon, V)
    room = np.maximum([value - low, high - value], 0)
    lowest, highest = estimand.targets(V[~model.terminal])
    ess = float(totals.sum() ** 2 / squares) if squares else 0.0
    # One freak weight says little of the next row's, so it counts for a few typical ones at most.
    heaviest = min(max(each[3] for each in found) / n, 1 / ONE_OBSERVATION / max(ess, 1))
    stride = np.minimum(room, highest - lowest) * heaviest
    support = Support(tuple(stride.tolist()), tuple((uncovered * room).tolist()), ess, uncovered)
    return support, max(mean - 1 - 4 * error, 0.0)


def _steadied(tables: Tables, model: PairModel, gamma: float) -> Tables:
    """Shrink each state's values toward its step's mean, so that a thin state adds no noise.

    A state of n rows keeps n / (n + σ²/τ²) of its gap, with τ² by the method of moments.
    """
    pairs, V, n = model.pairs, tables.V[0], model.state_counts
    step = np.zeros(len(V), np.int32) if pairs.step is None else pairs.step
    gap = V - (np.bincount(step, n * V) / np.maximum(np.bincount(step, n), 1))[step]
    Q, variances = model.moments(V, gamma)
    as_logged = pairs.by_state(model.behaviour_policy * Q)[pairs.state]
    states = np.count_nonzero(n)
    noise = dot(model.counts, variances + (Q - as_logged) ** 2) / max(n.sum() - states, 1)
    if not dot(model.counts, variances) > 0 and n.sum() > 2 * np.count_nonzero(model.seen):
        return tables  # outcomes are sure
    evidence = n * max(dot(n, gap**2) - states * noise, 0.0) / max(n.sum(), 1)
    shift = -gap * noise / np.maximum(evidence + noise, 1e-300)
    return Tables.of(tables.pairs[0, ::2], tables.pairs[0, 1::2] + shift[pairs.state], V + shift)


def _cuts(rows: Rows) -> tuple[Counts, Counts]:
    """Count by step the rows that did not end their episode, and those before a cut-off."""
    return np.bincount(rows.step[~rows.log.terminated]), np.bincount(rows.step[rows.log.truncated])


def _discounts(rows: Rows, estimand: Estimand) -> Floats:
    steps = np.arange(rows.step.max() + 1)
    return (estimand.gamma**steps * (steps < (estimand.horizon or np.inf)))[rows.step]


def _row_scores(
    tables: list[Tables],
    policy: Policy,
    folds: Counts,
    logging: Logging,
    estimand: Estimand,
    n_episodes: int,
    rows: Rows,
) -> Iterator[RowScores]:
    walk = Weighted(rows.log, policy, estimand, by_row=True, propensity=logging.chances(rows))
    discounts, n_folds = _discounts(rows, estimand) / n_episodes, len(tables) // len(folds)
    for repeat, fold in enumerate(folds[:, rows.unit[rows.firsts]]):
        for k in range(n_folds):
            walk.walk_with(tables[repeat * n_folds + k], np.flatnonzero(fold == k), rows)
        weight = discounts * walk.row_weight
        yield RowScores(weight * walk.row_residual, weight, walk.row_residual, walk.first_value)


def _return_scores(
    V: Floats, start: Floats, stays: Floats, estimand: Estimand, n_episodes: int, rows: Rows
) -> Iterator[RowScores]:
    weight = _discounts(rows, estimand) / (n_episodes * stays.cumprod()[rows.step])
    if np.ndim(rows.kept):
        weight *= running_product(rows.log, rows.kept)
    now, then = (np.minimum(rows.step + ahead, len(V) - 1) if len(V) > 1 else 0 for ahead in (0, 1))
    residual = rows.log.reward + estimand.gamma * V[then, rows.following] - V[now, rows.state]
    starts = rows.start_values(V[:1, :-1], start, np.zeros(len(weight), np.int8))
    yield RowScores(weight * residual, weight, residual, starts)


def _weights(
    tables: Tables, policy: Policy, logging: Logging, estimand: Estimand, n_units: int, rows: Rows
) -> tuple[Any, ...]:
    walk = Weighted(rows.log, policy, estimand, by_row=True, propensity=logging.chances(rows))
    walk.walk_with(tables, np.arange(rows.log.n_episodes), rows)
    # An episode that was cut off early has handed its weight on to those that were not.
    lengths, unit = rows.log.lengths, rows.unit[rows.firsts]
    is_lost = (lengths < walk.steps) & ~rows.log.terminated[rows.log.offsets[1:] - 1]
    final = walk.faded - is_lost * estimand.gamma**lengths * walk.final
    largest = (_discounts(rows, estimand) * walk.row_weight).max()
    return (
        np.bincount(unit, minlength=n_units),
        np.bincount(unit, final, n_units),
        dot(final, final),
        largest,
    )
