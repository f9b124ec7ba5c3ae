"""Optimal policies for a model, or for the model counted from a log."""

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.solution import Solution
from rltab.planning.evaluation import evaluate_policy
from rltab.planning.linalg.rounding import check_size
from rltab.planning.operators.problem import Problem, as_model
from rltab.planning.solvers import strategies
from rltab.planning.solvers.fixed_point import Accuracy, fixed_point
from rltab.planning.solvers.horizon import backward_induction

Models = MDP | Log | Sequence[MDP | Log]


class Boundary(TypedDict, total=False):
    """Where a solve starts, or what a horizon ends on. `solve` describes these keywords."""

    terminal_values: ArrayLike | None
    initial_values: ArrayLike | None
    initial_policy: Any


def solve(
    mdp: Models,
    *,
    gamma: float = 0.99,
    tol: float = 1e-6,
    horizon: int | None = None,
    terminal_values: ArrayLike | None = None,
    initial_values: ArrayLike | None = None,
    initial_policy: Any = None,
) -> Solution:
    """Return an optimal policy and its values, by the fastest exact method for the model.

        V(s) = max_a Q(s, a),  Q(s, a) = R(s, a) + gamma·Σ P(s, a, s')·V(s')

    `error_bound` is at most `tol`, unless the values are too large for floating point to
    resolve that. gamma = 1 works wherever the optimal values are finite. With a `horizon` the
    policy depends on the step; None and `math.inf` both mean no horizon. The method is policy
    iteration, stopped by MacQueen's bounds (Puterman, Markov Decision Processes, 1994, chapter 6).

    `mdp` may be a list with a model for each step, whose length is then the horizon.
    `terminal_values` (S,) is what each state is worth at the horizon. Without a horizon,
    `initial_values` (S,) or an `initial_policy` is where the search starts if gamma is below 1,
    which changes only how long it takes. Values given for a model of costs are costs.

    Given a log, this is naive value iteration: an action that a state never saw is not
    available there, and a state with no data is worth the log's mean value.
    """
    return _optimise(
        mdp, gamma, tol, horizon, None, strategies.AdaptivePolicyIteration(),
        terminal_values=terminal_values, initial_values=initial_values,
        initial_policy=initial_policy,
    )  # fmt: skip


def value_iteration(
    mdp: Models,
    *,
    gamma: float = 0.99,
    tol: float = 1e-6,
    horizon: int | None = None,
    max_iterations: int | None = None,
    **boundary: Unpack[Boundary],
) -> Solution:
    """Like `solve`, by repeating the backup V ← max_a Q (Bellman, 1957).

    Running out of `max_iterations` raises `ConvergenceError`.
    """
    return _optimise(
        mdp, gamma, tol, horizon, max_iterations, strategies.ValueIteration(), **boundary
    )


def policy_iteration(
    mdp: Models,
    *,
    gamma: float = 0.99,
    tol: float = 1e-6,
    horizon: int | None = None,
    max_iterations: int | None = None,
    **boundary: Unpack[Boundary],
) -> Solution:
    """Like `solve`, by taking turns to value a policy exactly and make it greedy (Howard, 1960).

    A tie never changes the policy, so it ends. Running out of `max_iterations` raises
    `ConvergenceError`.
    """
    return _optimise(
        mdp, gamma, tol, horizon, max_iterations, strategies.PolicyIteration(), **boundary
    )


def modified_policy_iteration(
    mdp: Models,
    *,
    gamma: float = 0.99,
    tol: float = 1e-6,
    horizon: int | None = None,
    sweeps: int = 20,
    max_iterations: int | None = None,
    **boundary: Unpack[Boundary],
) -> Solution:
    """Like `solve`, valuing each policy by only `sweeps` backups (Puterman and Shin, 1978).

    Running out of `max_iterations` raises `ConvergenceError`.
    """
    strategy = strategies.ModifiedPolicyIteration(checks.whole_number("sweeps", sweeps))
    return _optimise(mdp, gamma, tol, horizon, max_iterations, strategy, **boundary)


def _optimise(
    source: Any,
    gamma: float,
    tol: float,
    horizon: int | None,
    max_iterations: int | None,
    strategy: strategies.ValueIteration,
    *,
    terminal_values: ArrayLike | None = None,
    initial_values: ArrayLike | None = None,
    initial_policy: Any = None,
    **unknown: Any,
) -> Solution:
    if unknown:
        raise TypeError(f"unexpected keyword {min(unknown)!r}; see tol= and max_iterations=")
    gamma, horizon = checks.check_gamma(gamma), checks.check_horizon(horizon)
    if max_iterations is not None:
        checks.whole_number("max_iterations", max_iterations, least=1)
    accuracy = Accuracy(checks.positive("tol", tol), max_iterations)
    by_step = _by_step(source, horizon) if isinstance(source, list | tuple) else []
    mdp, horizon = (by_step[0], len(by_step)) if by_step else (as_model(source), horizon)
    guess = _values("initial_values", initial_values, mdp)
    final = _values("terminal_values", terminal_values, mdp)
    if horizon is None:
        if final is not None:
            raise InputError("terminal_values are what states are worth at a horizon; give one")
        if initial_policy is not None:
            if guess is not None:
                raise InputError("give initial_values or initial_policy, not both")
            guess = evaluate_policy(mdp, initial_policy, gamma=gamma) if gamma < 1 else None
        return fixed_point(Problem.naive(mdp, gamma), strategy, accuracy, guess).about(mdp)
    if guess is not None or initial_policy is not None:
        raise InputError("a plan for a horizon needs no start; did you mean terminal_values?")
    if final is not None and (paid := mdp.terminal & (final != 0)).any():
        raise InputError(
            f"terminal_values gives {mdp.state_labels[int(paid.argmax())]!r} a value, but entering "
            "that state ends the episode; put the value in the reward for entering it"
        )
    problems = (
        Problem.naive(by_step[-left] if by_step else mdp, gamma, left)
        for left in range(1, horizon + 1)
    )
    return backward_induction(mdp, horizon, problems, final).about(mdp)


def _by_step(sources: Sequence[MDP | Log], horizon: int | None) -> list[MDP]:
    """Check that there is a model for each step, and that all have the same states and actions."""
    if not sources or horizon not in (None, len(sources)):
        raise InputError(f"a list needs a model for each step, but has {len(sources)}")
    models = list(map(as_model, sources))
    kinds = [(model.state_labels, model.action_labels, model.objective.is_cost) for model in models]
    for step, kind in enumerate(kinds):
        if kind != kinds[0]:
            raise InputError(
                f"the model of step {step}, {models[step]}, must have the states and actions of "
                f"the first, {models[0]}, in the same order, and rewards or costs as it has"
            )
    return models


def _values(name: str, given: ArrayLike | None, mdp: MDP) -> Floats | None:
    if given is None:
        return None
    values = checks.finite_floats(name, given, (mdp.n_states,))
    check_size(float(np.abs(values).max()))
    return np.asarray(mdp.objective.shown(values))
