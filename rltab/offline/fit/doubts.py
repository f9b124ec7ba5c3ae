"""A fit's two answers to doubt: what hidden confounding could do, and what to log next."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.policy import Policy
from rltab.offline.design.allocation import Allocation
from rltab.offline.design.cells import Cells, leaf_cells, table_cells
from rltab.offline.design.next_step import EXPLORE, MEND, NextStep, sized
from rltab.offline.fit.result import Fit
from rltab.offline.fit.verdict import CANNOT_TELL, OBSERVATIONAL, RANDOMISED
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


def with_table_doubts(fit: Fit, folded: FoldedLog, policy: Policy) -> Fit:
    """Add `sensitivity` and `next_step` to the fit of a table, whose `policy` was judged."""
    parts = (
        partial(each, folded, policy) for each in (table_problem, table_strengths, table_cells)
    )
    return _with_doubts(fit, folded.estimand, folded.summary.is_single_step, *parts)  # type: ignore[arg-type]


def with_row_doubts(fit: Fit, modelled: ModelledLog, window: int) -> Fit:
    """Do the same for raw columns, whose rows were weighted by a `window` of earlier steps."""
    return _with_doubts(
        fit, modelled.estimand, modelled.steps == 1,
        partial(row_problem, modelled, fit.policy, window),
        partial(row_strengths, modelled, fit.policy),
        partial(leaf_cells, modelled, fit.policy, window),
    )  # fmt: skip


def _with_doubts(
    fit: Fit,
    estimand: Estimand,
    is_single_step: bool,
    problem: Callable[[], Problem],
    strengths: Callable[[], dict[str, float]],
    cells: Callable[[], Cells],
) -> Fit:
    """Where a check failed, the gain is no estimate, so nothing is built on it."""
    is_sound, sensitivity = not any(check.withholds for check in fit.checks), None
    if fit.evidence == OBSERVATIONAL and is_sound:
        found = problem()
        if len(found.steps_at(0).state):  # or else no row followed the policy
            low, high = oriented((fit.baseline.low, fit.baseline.high), estimand.objective)
            least, most = (end + estimand.offset for end in estimand.possible(may_end=True))
            sensitivity = Sensitivity.of(
                fit.gain,
                (least - high, most - low),
                found,
                strengths(),
                per_step=not is_single_step,
            )
    next_step = _next_step(fit, cells, is_sound) if fit.verdict == CANNOT_TELL else None
    return replace(fit, sensitivity=sensitivity, next_step=next_step)


def _next_step(fit: Fit, read_cells: Callable[[], Cells], is_sound: bool) -> NextStep:
    gain, size, allocation = fit.gain, fit.policy.n_states * fit.policy.n_actions, None
    if size <= max(CELLS_A_ROW * fit.n_transitions, FEW_CELLS) and fit.policy.n_actions > 1:
        allocation = Allocation(read_cells(), fit.n_episodes, fit.evidence == RANDOMISED)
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
    baseline = _random_policy(fit.policy, cells.practice) if cells.is_whole else None
    return replace(found, policy=_random_policy(fit.policy, allocation.chances), baseline=baseline)


def _random_policy(like: Policy, chances: Floats) -> Policy:
    actions = chances.argmax(axis=1).astype(np.int32)
    return replace(like, actions=actions, mixture=np.ascontiguousarray(chances), schedule=None)
