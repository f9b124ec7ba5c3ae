"""What a log shows of each state and action, in one form for a table and for a tree's leaves."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.policy import Policy
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.crossfit.modelled_log import ModelledLog
from rltab.ope.estimators.policy_evaluation import BORROWED, PolicyEvaluation
from rltab.ope.estimators.row_scores import Followed, action_scores, follow, states_of

SAME_CHANCES = 0.02  # by which a row's chances may differ from its leaf's, on average


class Cells(NamedTuple):
    """Tables of states by actions.

    `Q` is the estimated worth of an action, and `noise` the variance of one row's outcome.
    `practice` has logged practice's chances, which `is_whole` if they say all that swayed it.
    `wanted` is the policy's discounted visits, and `visits` gives each state's under any chances.
    `rival` is the visits of a baseline policy, if the gain is not over practice.
    """

    counts: Floats
    Q: Floats
    noise: Floats
    practice: Floats
    wanted: Floats
    visits: Callable[[Floats], Floats]
    is_whole: bool
    rival: Floats | None


def table_cells(folded: FoldedLog, policy: Policy, baseline: Policy | None) -> Cells:
    """Read the cells from the counted model. If that is by step, a state's steps are pooled."""
    model, pairs, estimand = folded.whole, folded.pairs, folded.estimand
    shape, origin = (policy.n_states, policy.n_actions), pairs.origin[pairs.state]
    place = origin.astype(np.int64) * shape[1] + pairs.action

    def table(values: Floats) -> Any:
        return np.bincount(place, values, shape[0] * shape[1]).reshape(shape)

    def visits(chances: Floats) -> Floats:
        stages = PolicyEvaluation(model, chances.ravel()[place], estimand).stages()
        return np.bincount(pairs.origin, sum(stage.visits for stage in stages), shape[0])  # type: ignore[return-value]

    def occupancy(found: PolicyEvaluation) -> Any:
        return table(sum(each.visits[pairs.state] * each.wanted for each in found.stages()))  # type: ignore[arg-type]

    evaluation = PolicyEvaluation(model, policy, estimand)
    rival = None if baseline is None else occupancy(PolicyEvaluation(model, baseline, estimand))
    Q, variances = model.moments(evaluation.V[len(evaluation.V) // 2], estimand.gamma)
    Q = Q - pairs.by_state(model.behaviour_policy * Q)[pairs.state]
    counts = table(model.counts)
    # A pair's rows weigh 1 / propensity each, so their count over their weight is its chance.
    chances = _ratio(counts, table(model.mass)) if folded.summary.has_propensity else None
    is_fixed = chances is not None and not folded.propensities_vary
    return Cells(
        counts, _ratio(table(model.counts * Q), counts),
        _pooled(table(model.counts * variances), counts),
        _practice(counts, chances if is_fixed else None),
        occupancy(evaluation), visits, not folded.may_adapt, rival,
    )  # fmt: skip


def leaf_cells(
    modelled: ModelledLog, window: int, policy: Policy, baseline: Policy | None
) -> Cells:
    """Read the cells from held-out doubly robust scores.

    No model says where other chances would lead. So their visits are taken to lie between the
    policy's and practice's, as far toward the policy's as the chances themselves are.
    """
    rows, shape = modelled.sample, (policy.n_states, policy.n_actions)
    found, state = next(follow([policy], window, rows)), states_of(policy, rows).astype(np.int64)
    by_pair = partial(np.bincount, state * shape[1] + rows.log.action, minlength=np.prod(shape))
    counts, n = by_pair().reshape(shape).astype(np.float64), rows.log.n_episodes

    def total(values: Floats) -> Floats:
        return np.column_stack([np.bincount(state, each, shape[0]) for each in values.T])

    def occupancy(each: Followed) -> Any:
        return total((rows.presence * each.before)[:, None] * each.chances) / n

    sizes, usual = counts.sum(axis=1, keepdims=True), found.predicted.chances
    practice = _ratio(total(usual), sizes)
    is_whole = np.abs(usual - practice[state]).sum(axis=1).mean() / 2 < SAME_CHANCES
    practice = _practice(counts, practice)
    wanted = occupancy(found)
    rival = None if baseline is None else occupancy(next(follow([baseline], window, rows)))
    logged, own = np.bincount(state, rows.presence, shape[0]) / n, wanted.sum(axis=1)
    step = _ratio(wanted, own[:, None]) - practice

    def visits(chances: Floats) -> Floats:
        along, whole = (logged @ (each * step).sum(axis=1) for each in (chances - practice, step))
        return logged + np.clip(along / max(whole, 1e-300), 0, 1) * (own - logged)

    Q, scale = _ratio(total(action_scores(rows)), sizes), modelled.summary.n_episodes / n
    noise = _pooled(by_pair(found.residual**2).reshape(shape), counts)
    Q -= (practice * Q).sum(axis=1, keepdims=True)
    return Cells(counts * scale, Q, noise, practice, wanted, visits, bool(is_whole), rival)


def _practice(counts: Floats, chances: Floats | None) -> Floats:
    """Return each action's share, or the known `chances`, whose rest goes to those not seen."""
    overall = counts.sum(axis=0) / counts.sum()
    if chances is None:
        chances = counts + overall * ~counts.any(axis=1, keepdims=True)
    else:
        unseen, left = overall * (chances == 0), 1 - chances.sum(axis=1, keepdims=True)
        chances = chances + left * (left > 0.01) * _ratio(unseen, unseen.sum(axis=1, keepdims=True))
    return chances / chances.sum(axis=1, keepdims=True)


def _pooled(squares: np.ndarray, counts: Floats) -> Floats:
    """Shrink each pair's variance toward its state's, and that toward the whole log's."""
    freedom = np.maximum(counts - 1, 0)
    overall = squares.sum() / max(freedom.sum(), 1) or 1.0
    by_state = (squares.sum(axis=1) + BORROWED * overall) / (freedom.sum(axis=1) + BORROWED)
    # Rare outcomes leave most thin pairs with no variance at all, so a pair borrows more.
    return (squares + 10 * BORROWED * by_state[:, None]) / (freedom + 10 * BORROWED)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, np.zeros(top.shape), where=bottom > 0)
