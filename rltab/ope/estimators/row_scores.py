"""Doubly robust scores of single rows, from modelled values and propensities.

With ρ = π(a|s) / μ(a|s) and G the logged return from a row on, a policy's gain over logged practice
is the mean over episodes of

    Σₜ γᵗ wₜ [Q̂(sₜ, π) − Q̂(sₜ, aₜ) + (ρₜ − 1)(Gₜ − Q̂(sₜ, aₜ))],    wₜ = Π ρ over the steps before t

This is Kakade and Langford's performance difference (ICML 2002), and it sums to Jiang and Li's
doubly robust estimate less the logged return. In long episodes the product runs over a `window` of
recent steps only, which is sound if earlier actions no longer move the state.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats
from rltab.core.caching import cached_property
from rltab.core.features import leaves_of
from rltab.core.jit import lean_kernel
from rltab.core.policy import Policy
from rltab.core.row_policy import RowPolicy
from rltab.ope.crossfit.modelled_log import ModelledLog, ModelledRows, Predicted
from rltab.ope.crossfit.scores import ONE_OBSERVATION, PairedScores, RowScores, Support, score_units
from rltab.ope.intervals.analytic import dot

MOST_WEIGHT = 1e30  # far past any use, and short of overflow when cubed
OFF_THE_LOG = 2.0  # standard deviations of a return, by which a model may be wrong without support


def action_scores(
    rows: ModelledRows,
    predicted: Predicted | None = None,
    returns: Floats | None = None,
    propensity: Floats | None = None,
) -> Floats:
    """Return each row's doubly robust score for each action, (rows, actions).

        Γ(b) = Q̂(s, b) + [b = a]·(G − Q̂(s, a)) / μ(a|s)

    Its mean is the worth of taking b once, and then acting as logged (Dudík, Langford and Li, ICML
    2011). By default Q̂ and μ are held out, G is the logged return, and repeats are averaged.
    """
    if predicted is None:
        return np.mean([action_scores(rows, each) for each in rows.held_out], axis=0)
    scores, logged = predicted.control.copy(), (np.arange(len(rows.step)), rows.log.action)
    chance = rows.propensity(predicted.chances) if propensity is None else propensity
    scores[logged] += ((rows.returns if returns is None else returns) - scores[logged]) / chance
    return scores


def states_of(policy: Policy, rows: ModelledRows) -> Codes:
    """Return the state of each row, as the policy has them: a leaf, or the log's own."""
    if isinstance(policy, RowPolicy):
        return policy.states(rows.log)
    if policy.state_labels == rows.log.state_labels:
        return rows.log.state
    return leaves_of(policy.state_labels, rows.features, len(rows.step))[0]


def row_chances(policy: Policy, rows: ModelledRows) -> Floats:
    """Return the policy's chance of each action in each row."""
    state = states_of(policy, rows)
    if policy.schedule is None:
        return policy.probs[state]
    return np.eye(policy.n_actions)[policy.schedule[rows.step, state]]


@dataclass(frozen=True)
class Followed:
    """A policy's chances in each row, set against what the log did and what was `predicted`."""

    rows: ModelledRows
    predicted: Predicted
    chances: Floats
    window: int

    @cached_property
    def ratio(self) -> Floats:
        return self._logged(self.chances) / self.rows.propensity(self.predicted.chances)

    @cached_property
    def before(self) -> Floats:
        """The product of the ratios in the window before each row."""
        before = np.empty(len(self.ratio))
        _products(self.ratio, self.rows.step, self.window, before)
        return before

    @cached_property
    def residual(self) -> Floats:
        return self.rows.returns - self._logged(self.predicted.control)

    @cached_property
    def advantage(self) -> Floats:
        """What the models expect of the policy's action over the logger's."""
        Q, usual = self.predicted.control, self.predicted.chances
        return np.einsum("ra,ra->r", self.chances - usual, Q)

    @cached_property
    def gains(self) -> Floats:
        """The bracket of the formula: what each row's own decision gains."""
        Q = self.predicted.control
        expected = np.einsum("ra,ra->r", self.chances, Q) - self._logged(Q)
        return expected + (self.ratio - 1) * self.residual

    @property
    def unsupported(self) -> Floats:
        """The policy's chance, in each row, of an action that the log cannot speak for."""
        return (self.chances * ~self.rows.supported(self.predicted.chances)).sum(axis=1)

    def _logged(self, by_action: Floats) -> Floats:
        return by_action[np.arange(len(by_action)), self.rows.log.action]


def follow(policies: Sequence[Policy], window: int, rows: ModelledRows) -> Iterator[Followed]:
    """Yield, for each repeat, the rows under the policy of the split that holds them out.

    A lone policy stands for every split's.
    """
    n_folds, common = len(policies) // len(rows.fold), None
    for repeat, (fold, predicted) in enumerate(zip(rows.fold, rows.held_out, strict=True)):
        if len(policies) == 1:
            chances = common = row_chances(policies[0], rows) if common is None else common
        else:
            own = enumerate(policies[repeat * n_folds : (repeat + 1) * n_folds])
            chances = sum((fold == k)[:, None] * row_chances(policy, rows) for k, policy in own)  # type: ignore[assignment]
        yield Followed(rows, predicted, chances, window)


def cross_fit(
    modelled: ModelledLog, policies: Sequence[Policy], window: int, baseline: Policy | None = None
) -> PairedScores:
    """Score each split's policy on the units that the split holds out, and the baseline on all."""
    n = modelled.summary.n_episodes
    target: Any = partial(_target_scores, policies, window, n)
    behaviour: Any = partial(_return_scores, n)
    if baseline is not None:
        behaviour = partial(_target_scores, [baseline], window, n)
    return score_units(modelled, target, behaviour)


def support_of(modelled: ModelledLog, policy: Policy, window: int) -> Support:
    """Return how well the log backs a policy.

    It is `uncovered` where its action has no support, or as far as its weights fall short of 1.
    """
    n, is_long = modelled.summary.n_episodes, modelled.is_long
    found = list(modelled.map(partial(_support_sums, policy, window, is_long, modelled.n_units)))
    sizes, totals, squares, lost = (np.sum([each[k] for each in found], axis=0) for k in range(4))
    mean, units = totals.sum() / sizes.sum(), np.count_nonzero(sizes)
    gaps = totals - mean * sizes
    error = math.sqrt(dot(gaps, gaps) * units / (units - 1)) / sizes.sum()
    uncovered = float(min(lost / n, 1.0))
    if modelled.summary.has_propensity and not is_long:
        uncovered = max(uncovered, 1 - mean - 4 * error)
    ess = float(totals.sum() ** 2 / squares * n / sizes.sum()) if squares else 0.0
    returns = modelled.sample.returns[modelled.sample.firsts]
    heaviest = min(max(each[4] for each in found) / n, 1 / ONE_OBSERVATION / max(ess, 1))
    down, up = (
        heaviest * (returns.mean() - returns.min()),
        heaviest * (returns.max() - returns.mean()),
    )
    bias = uncovered * OFF_THE_LOG * float(returns.std())
    return Support((float(down), float(up)), (bias, bias), ess, uncovered)


def _target_scores(
    policies: Sequence[Policy], window: int, n_episodes: int, rows: ModelledRows
) -> Iterator[RowScores]:
    for each in follow(policies, window, rows):
        share = rows.presence / n_episodes
        score = share * (rows.log.reward + each.before * each.gains)
        weight = share * each.before * each.ratio
        yield RowScores(score, weight, each.residual, np.zeros(len(rows.firsts)))


def _return_scores(n_episodes: int, rows: ModelledRows) -> Iterator[RowScores]:
    share, reward = rows.presence / n_episodes, rows.log.reward
    yield RowScores(share * reward, share, reward, np.zeros(len(rows.firsts)))


def _support_sums(
    policy: Policy, window: int, is_long: bool, n_units: int, rows: ModelledRows
) -> tuple[Any, ...]:
    found = next(follow([policy], window, rows))
    weight = found.before * found.ratio
    if not is_long:  # an episode that lost its first decision left no row
        weight *= np.repeat(rows.staying.by_action[rows.firsts], rows.log.lengths)
    counted = slice(None) if is_long else rows.log.offsets[1:] - 1
    return (
        np.bincount(rows.unit[counted], minlength=n_units),
        np.bincount(rows.unit[counted], weight[counted], n_units),
        dot(weight[counted], weight[counted]),
        dot(rows.presence * found.before, found.unsupported),
        (rows.presence * weight).max(),
    )


@lean_kernel
def _products(ratio: Floats, step: Counts, window: int, before: Floats) -> None:
    for row in range(ratio.size):
        product = 1.0
        if step[row] <= window:
            product = min(before[row - 1] * ratio[row - 1], MOST_WEIGHT) if step[row] else 1.0
        else:
            for back in range(1, window + 1):
                product = min(product * ratio[row - back], MOST_WEIGHT)
        before[row] = product
