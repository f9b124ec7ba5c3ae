"""Backward induction over a fixed number of steps."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from rltab.core.arrays import Floats, frozen
from rltab.core.limits import check_dense
from rltab.core.mdp import MDP
from rltab.core.progress import Progress
from rltab.core.solution import Solution
from rltab.planning.linalg.rounding import check_size, rounding_unit
from rltab.planning.operators.problem import Problem


def check_plan_size(mdp: MDP, horizon: int) -> None:
    """Refuse a horizon whose plan, with an action for each step and state, would be too large."""
    check_dense(horizon * mdp.n_states, "a plan for every step", "use a shorter horizon, or none")


def backward_induction(
    mdp: MDP, horizon: int, problems: Iterable[Problem], final: Floats | None = None
) -> Solution:
    """Back up once with each problem: those for 1, 2, ... `horizon` steps left.

    The values with none left are `final`, or 0. `mdp` is the model of the first step.
    """
    check_plan_size(mdp, horizon)
    values = np.zeros((horizon + 1, mdp.n_states))
    schedule = np.empty((horizon, mdp.n_states), np.int32)
    values[horizon] = 0.0 if final is None else final
    bound, scale = 0.0, float(np.abs(values[horizon]).max())
    with Progress("planning", horizon) as progress:
        for step, problem in zip(range(horizon - 1, -1, -1), problems, strict=True):
            values[step], q, size = problem.backup(values[step + 1])
            unit = rounding_unit(problem.mdp.pairs.extremes.longest_row)
            check_size(scale := max(scale, size, problem.operator.scale))
            schedule[step] = problem.greedy(q, values[step], (problem.tie or 4 * unit) * scale)
            bound = problem.gamma * bound + unit * scale
            progress.advance()
    frozen(values)
    return Solution(
        policy=problem.policy(schedule[0], schedule),
        V=values[0],
        V_by_step=values,
        start=mdp.start,
        method="backward induction",
        gamma=problem.gamma,
        horizon=horizon,
        iterations=horizon,
        error_bound=problem.error_with_Q(bound),
        compute_Q=partial(problem.as_table, q),
    )
