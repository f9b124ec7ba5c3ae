"""Pessimistic value iteration (Li, Shi, Chen, Chi and Wei, Annals of Statistics 52(1), 2024)."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.solution import Solution
from rltab.planning.solvers.fixed_point import fixed_point
from rltab.planning.solvers.horizon import backward_induction, check_plan_size
from rltab.planning.solvers.own_penalty import OwnPenalty, solve_penalised
from rltab.planning.solvers.penalty import Pessimism, Range
from rltab.planning.solvers.strategies import AdaptivePolicyIteration

METHOD = "pessimistic value iteration"


def lcb_path(
    mdp: MDP | Log,
    cbs: Iterable[float],
    *,
    gamma: float = 0.99,
    delta: float = 0.05,
    tol: float = 1e-6,
    horizon: int | None = None,
    penalty: str | OwnPenalty = "scaled",
    value_range: Range | None = None,
    reward_range: Range | None = None,
) -> list[Solution]:
    """Solve `rltab.lcb_vi` for each cb. Each starts from the last, so rising order is quickest."""
    cbs = [checks.number("cb", cb, 0) for cb in cbs]
    horizon = checks.check_horizon(horizon)
    pessimism = Pessimism.checked(
        mdp, gamma=gamma, delta=delta, penalty=penalty if isinstance(penalty, str) else "scaled",
        tol=tol, value_range=value_range, reward_range=reward_range,
    )  # fmt: skip
    if not isinstance(penalty, str):
        own = (solve_penalised(pessimism, penalty, cb, horizon) for cb in cbs)
        return [replace(each, method=METHOD, cb=cb) for each, cb in zip(own, cbs, strict=True)]
    if horizon is not None:
        return _with_horizon(pessimism, cbs, horizon)
    solutions: list[Solution] = []
    guess = None if pessimism.is_paper else pessimism.naive.V
    for cb in cbs:
        found = fixed_point(
            pessimism.problem(cb), AdaptivePolicyIteration(), pessimism.accuracy, guess,
            method=METHOD, cb=cb, value_range=pessimism.range,
        )  # fmt: skip
        guess = found.V
        if pessimism.is_paper:
            found = replace(found, compute_Q=partial(_unseen_at_zero, found))
        solutions.append(found)
    return solutions


def _unseen_at_zero(solution: Solution) -> Floats:
    """The paper's formula gives an unseen pair Q = 0."""
    return np.maximum(solution.Q, 0.0)


def _with_horizon(pessimism: Pessimism, cbs: list[float], horizon: int) -> list[Solution]:
    if pessimism.is_paper:
        raise InputError("penalty='paper' is the formula with no horizon; use the default penalty")
    check_plan_size(pessimism.model, horizon)
    ranges = list(pessimism.step_ranges(horizon))
    solutions = []
    for cb in cbs:
        problems = (pessimism.step_problem(cb, values) for values in ranges)
        found = backward_induction(pessimism.model, horizon, problems)
        solutions.append(replace(found, method=METHOD, cb=cb, value_range=ranges[-1]))
    return solutions
