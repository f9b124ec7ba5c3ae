"""A fit's two answers to doubt: what hidden confounding could do, and what to log next."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.errors import ConvergenceError
from rltab.core.policy import Policy
from rltab.offline.design.allocation import Allocation
from rltab.offline.design.cells import Cells, leaf_cells, table_cells
from rltab.offline.design.next_step import EXPLORE, MEND, PROVE, NextStep, sized
from rltab.offline.fit.result import Fit
from rltab.offline.fit.verdict import CANNOT_TELL, OBSERVATIONAL, RANDOMISED
from rltab.ope.assumptions.analysis import WEIGHTS
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.crossfit.modelled_log import ModelledLog
from rltab.ope.estimand import Estimand, oriented
from rltab.ope.sensitivity.columns import row_strengths, table_strengths
from rltab.ope.sensitivity.problems import row_problem, table_problem
from rltab.ope.sensitivity.result import Sensitivity
from rltab.ope.sensitivity.robust import Problem

# A logging policy is a table of states by actions. It may have this many cells for each row of the
# log, or this many in all.
CELLS_A_ROW, FEW_CELLS = 4, 250_000
USUAL = 0.8  # of the logged decisions: a policy that agrees with so many is the logger's own habit


class _Path(NamedTuple):
    """What differs between a table and raw columns. The functions take a policy and its rival."""

    estimand: Estimand
    is_single_step: bool
    weighted_steps: int
    problem: Callable[[Policy, Policy | None], Problem]
    cells: Callable[[Policy, Policy | None], Cells]
    strengths: Callable[[Policy], dict[str, float]]


def with_table_doubts(
    fit: Fit, folded: FoldedLog, policy: Policy, baseline: Policy | None = None
) -> Fit:
    """Add `sensitivity` and `next_step` to the fit of a table, whose `policy` was judged.

    The gain is over `baseline`, or else over logged practice.
    """
    summary = folded.summary
    steps = round(summary.n_transitions / summary.n_episodes) if fit.estimator == WEIGHTS else 1
    path = _Path(
        folded.estimand, summary.is_single_step, steps, partial(table_problem, folded),
        partial(table_cells, folded), partial(table_strengths, folded),
    )  # fmt: skip
    return _with_doubts(fit, path, policy, baseline)


def with_row_doubts(
    fit: Fit, modelled: ModelledLog, window: int, baseline: Policy | None = None
) -> Fit:
    """Do the same for raw columns, whose rows were weighted by a `window` of earlier steps."""
    path = _Path(
        modelled.estimand, modelled.steps == 1, min(window + 1, modelled.steps),
        partial(row_problem, modelled, window), partial(leaf_cells, modelled, window),
        partial(row_strengths, modelled),
    )  # fmt: skip
    return _with_doubts(fit, path, fit.policy, baseline)


def _with_doubts(fit: Fit, path: _Path, policy: Policy, baseline: Policy | None) -> Fit:
    """Where a check failed, the gain is no estimate, so nothing is built on it."""
    is_sound, sensitivity, next_step = not any(each.withholds for each in fit.checks), None, None
    if fit.evidence == OBSERVATIONAL and is_sound:
        sensitivity = _sensitivity(fit, path, policy, baseline)
    if fit.verdict == CANNOT_TELL:
        next_step = _next_step(fit, path, policy, baseline, is_sound)
    return replace(fit, sensitivity=sensitivity, next_step=next_step)


def _sensitivity(
    fit: Fit, path: _Path, policy: Policy, baseline: Policy | None
) -> Sensitivity | None:
    """Logged practice's value is seen, whatever swayed it. A baseline policy's needs bounds too.

    In single decisions, what the two policies share cancels.
    """
    estimand, problems = (
        path.estimand,
        [path.problem(policy, baseline if path.is_single_step else None)],
    )
    if baseline is not None:
        problems.append(path.problem(baseline, policy if path.is_single_step else None).mirrored())
    if not all(len(each.steps_at(0).state) for each in problems):  # no row follows the policy
        return None
    low, high = oriented((fit.baseline.low, fit.baseline.high), estimand.objective)
    least, most = (end + estimand.offset for end in estimand.possible(may_end=True))
    possible = least - high, most - low
    return Sensitivity.of(
        fit.gain, possible, problems, path.strengths(policy), per_step=not path.is_single_step
    )


def _next_step(
    fit: Fit, path: _Path, policy: Policy, baseline: Policy | None, is_sound: bool
) -> NextStep:
    size = fit.policy.n_states * fit.policy.n_actions
    if size <= max(CELLS_A_ROW * fit.n_transitions, FEW_CELLS) and fit.policy.n_actions > 1:
        with suppress(ConvergenceError):  # other chances may make episodes too long to value
            allocation = Allocation(
                path.cells(policy, baseline),
                fit.n_episodes,
                fit.evidence == RANDOMISED,
                path.weighted_steps,
            )
            return _designed(fit, allocation, is_sound)
    return _designed(fit, None, is_sound)


def _designed(fit: Fit, allocation: Allocation | None, is_sound: bool) -> NextStep:
    gain = fit.gain
    has_choice = allocation is None or np.count_nonzero(allocation.cells.counts, axis=1).max() > 1
    if not is_sound:
        found = NextStep(aim=MEND)
    elif has_choice and 0 < gain.standard_error < math.inf and gain.high - gain.low < math.inf:
        found = sized(gain, fit.n_episodes, allocation)
    else:
        found = NextStep(aim=EXPLORE)
    if allocation is None:
        return found
    cells = allocation.cells
    is_known = cells.is_whole and cells.rival is None
    baseline = _random_policy(fit.policy, cells.practice) if is_known else None
    policy = _random_policy(fit.policy, allocation.chances)
    if baseline is not None and _is_better_as_logged(fit, found):
        # Nothing changes, so the next fit needs no baseline, which would only add its own noise.
        return replace(found, episodes=found.episodes_as_logged, policy=baseline)
    return replace(found, policy=policy, baseline=baseline)


def _is_better_as_logged(fit: Fit, found: NextStep) -> bool:
    """A gain may lie only in dropping the logger's lapses, and exploring would derail episodes."""
    if found.episodes_as_logged is None:
        return False
    is_usual = fit.states.counts.sum() > USUAL * fit.states.visits.sum()
    is_lapses = found.aim == PROVE and is_usual and fit.n_transitions > fit.n_episodes
    return bool(is_lapses or found.episodes_as_logged < (found.episodes or 0))


def _random_policy(like: Policy, chances: Floats) -> Policy:
    return Policy(
        actions=chances.argmax(axis=1).astype(np.int32), mixture=np.ascontiguousarray(chances),
        state_labels=like.state_labels, action_labels=like.action_labels, fallback=like.fallback,
        terminal=like.terminal, columns=like.columns,
    )  # fmt: skip
