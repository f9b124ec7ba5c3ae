"""Pessimism with a penalty that the user gives."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.arrays import Counts, Floats
from rltab.core.errors import ConvergenceError
from rltab.core.estimated import EstimatedMDP
from rltab.core.solution import Solution
from rltab.planning.operators.backup import target_moments
from rltab.planning.operators.problem import Problem
from rltab.planning.solvers.fixed_point import fixed_point
from rltab.planning.solvers.horizon import backward_induction, check_plan_size
from rltab.planning.solvers.penalty import Pessimism
from rltab.planning.solvers.strategies import AdaptivePolicyIteration

OwnPenalty = ArrayLike | Callable[[Counts, Floats], ArrayLike]
ROUNDS = 500


def solve_penalised(
    pessimism: Pessimism, penalty: OwnPenalty, cb: float, horizon: int | None
) -> Solution:
    """Solve Q = max(mean(y) - cb·b, V_min), for a b that is (S, A) or a function of n and Var(y).

    A function need not make the backup a contraction. So b is held fixed for a whole solve, and
    then brought up to date, until that no longer moves it.
    """
    model, gamma = pessimism.model, pessimism.gamma

    def amounts(V: Floats) -> Floats:
        return cb * _amounts(model, penalty, V, gamma)

    if horizon is not None:
        check_plan_size(model, horizon)
        V, problems = np.zeros(model.n_states), []
        for values in pessimism.step_ranges(horizon):
            problems.append(_floored(model, gamma, values[0], amounts(V)))
            V = problems[-1].backup(V)[0]
        return replace(backward_induction(model, horizon, problems), value_range=values)
    V, (low, high) = pessimism.naive.V, pessimism.range
    held, step, gap = amounts(V), 1.0, np.inf
    enough = min(pessimism.accuracy.tol, 1e-8 * (high - low)) * max(1 - gamma, 1e-4)
    for _ in range(ROUNDS):
        problem = _floored(model, gamma, low, held)
        found = fixed_point(problem, AdaptivePolicyIteration(), pessimism.accuracy, V)
        V, before = found.V, gap
        change = amounts(V) - held
        if (gap := float(np.abs(change).max())) <= max(enough, 1e-14 * (high - low)):
            return replace(found, value_range=(low, high))
        step = step / 2 if gap > 0.9 * before and step > 0.1 else step
        held = held + step * change
    raise ConvergenceError(
        f"the penalty still moved by {gap:.3g} after {ROUNDS} solves; it may be too steep in the "
        "variance to have a fixed point, so give it a floor of the order of 1 / n"
    )


def _floored(model: EstimatedMDP, gamma: float, low: float, amounts: Floats) -> Problem:
    return Problem.of(model, gamma, low, least_q=low).less(amounts)


def _amounts(model: EstimatedMDP, penalty: OwnPenalty, V: Floats, gamma: float) -> Floats:
    """Return each pair's penalty at V, and 0 for a pair that was never seen."""
    seen, table = model.counts > 0, np.zeros(model.counts.shape)
    if callable(penalty):
        found = penalty(model.counts[seen], target_moments(model, V, gamma)[1][seen])
        table[seen] = checks.numeric("what penalty returns", found, (int(seen.sum()),))
    else:
        table[seen] = checks.numeric("penalty", penalty, seen.shape)[seen]
    is_right = (table >= 0) & (table < np.inf)
    checks.require(is_right, "penalty", table, "must be finite and not negative")
    return table.ravel()
