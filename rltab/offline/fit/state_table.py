"""What the log shows of a policy's action in each state."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats
from rltab.core.policy import Policy
from rltab.ope.assumptions.analysis import Analysis
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.crossfit.rows import Rows
from rltab.ope.estimators.policy_evaluation import PolicyEvaluation

ROUNDING = 1e-9  # of the largest value; a tie must not read as a loss


class StateTable(NamedTuple):
    """For each state: its rows, those of the policy's action, and the commonest action.

    `advantage` is the in-sample worth of the policy's action over the commonest, or NaN. A fit
    of raw columns also has each state's held-out `effect` on a decision, from `low` to `high`.
    A row of `swaps` is a logged action, another that the policy would have taken, and how often.
    """

    visits: Counts
    counts: Counts
    usual: Codes
    advantage: Floats
    effect: Floats | None = None
    low: Floats | None = None
    high: Floats | None = None
    swaps: Counts | None = None


class Effect(NamedTuple):
    """How the outcome changes, in its own sign, if all get one action and not another."""

    action: str
    versus: str
    value: float
    low: float
    high: float


def count_swaps(logged: Codes, chosen: Codes, counts: Counts | None = None) -> Counts:
    """Return a `StateTable`'s `swaps` for some decisions, each of which may stand for `counts`."""
    differs, width = logged != chosen, int(chosen.max(initial=0)) + 1
    keys = logged[differs].astype(np.int64) * width + chosen[differs]
    keys, which = np.unique(keys, return_inverse=True)
    totals = np.bincount(which, None if counts is None else counts[differs]).astype(np.int64)
    return np.column_stack((*np.divmod(keys, width), totals))


def planned_actions(policy: Policy, state: Codes, step: Counts) -> Codes:
    """Return the policy's action, or its likeliest, in each row. A plan's last step stands."""
    if policy.schedule is None:
        return policy.actions[state]
    return policy.schedule[np.minimum(step, len(policy.schedule) - 1), state]


def _against_plan(policy: Policy, rows: Rows) -> tuple[Counts, Counts]:
    log = rows.log
    chosen = planned_actions(policy, log.state, rows.step)
    agreed = np.bincount(log.state[chosen == log.action], minlength=policy.n_states)
    return agreed, count_swaps(log.action, chosen)


def state_table(pooled: FoldedLog, analysis: Analysis, weighted_Q: Floats) -> StateTable:
    """Set each action against the usual one, with the policy followed afterwards in both cases.

    Where episodes were weighted, the values are the learner's `weighted_Q`. By step, a state's are
    those of the first step, or else of the step with most of its rows.
    """
    pairs, policy = pooled.pairs, analysis.policy
    (rows,) = pooled.sum(lambda rows: (np.bincount(rows.pair, minlength=len(pairs.state)),))
    commonest = pairs.argmax(rows + 0.0)
    usual = np.where(
        commonest >= 0, pairs.action[commonest], np.bincount(pairs.action, rows).argmax()
    )
    visits, counts = (
        pairs.by_state(rows),
        pairs.by_state(rows * (pairs.action == policy.actions[pairs.state])),
    )
    if policy.schedule is None:
        swaps = count_swaps(pairs.action, policy.actions[pairs.state], rows)
    else:
        agreed, parts = zip(*pooled.map(partial(_against_plan, policy)), strict=True)
        counts, swaps = np.sum(agreed, axis=0), count_swaps(*np.concatenate(parts).T)

    model, Q = analysis.folded.whole, weighted_Q
    if not analysis.weighs:
        found = PolicyEvaluation(model, policy, analysis.folded.estimand)
        Q = found.action_values(found.V[0], found.V[min(1, len(found.V) - 1)], model.seen)
    pairs, origin = model.pairs, model.pairs.origin
    gap = Q - pairs.by_state(model.behaviour_policy * Q)[pairs.state]
    own, other = (
        model.seen & (pairs.action == each[origin[pairs.state]]) for each in (policy.actions, usual)
    )
    order = np.argsort(model.state_counts + np.where(model.start > 0, np.inf, 0), kind="stable")
    advantage = np.full(len(usual), np.nan)
    order = order[model.live[order]]
    advantage[origin[order]] = pairs.by_state(gap * own - gap * other)[
        order
    ]  # the last write stands
    advantage[np.abs(advantage) < ROUNDING * np.abs(Q[model.seen]).max(initial=0)] = 0
    return StateTable(
        visits.astype(np.int64), counts.astype(np.int64), usual.astype(np.int32), advantage,
        swaps=swaps,
    )  # fmt: skip
