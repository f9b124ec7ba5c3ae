"""Iterating to a Bellman equation's fixed point, with a bound on what is left."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Floats, frozen
from rltab.core.errors import ConvergenceError
from rltab.core.mdp import MDP
from rltab.core.progress import Progress
from rltab.core.solution import Solution
from rltab.core.threads import Workers
from rltab.planning.linalg.dense import DENSE_STATES
from rltab.planning.linalg.locality import is_local
from rltab.planning.linalg.rounding import COARSEST, TOO_LONG, check_size
from rltab.planning.operators.kernels import STOP
from rltab.planning.operators.problem import Problem
from rltab.planning.solvers.iterate import Change, Iterate
from rltab.planning.solvers.renumbering import renumbered
from rltab.planning.solvers.small import ROUNDS, dense_policy_iteration
from rltab.planning.solvers.strategies import (
    AdaptivePolicyIteration,
    PolicyIteration,
    ValueIteration,
)
from rltab.planning.solvers.undiscounted import ShortestPath

MOST_DOUBT = 256
STALL = 100  # iterations with no progress, which a contraction only shows through rounding


class Accuracy(NamedTuple):
    """When to stop iterating, and when to give up."""

    tol: float
    max_iterations: int | None = None
    relative: float | None = None  # to the values, if that is not `tol` as well

    def goal(self, problem: Problem, scale: float) -> float:
        """Return the error to aim for: small values need more than `tol`, and so do ties."""
        return min(self.tol, (self.relative or problem.tie or self.tol) * scale)

    def allow_another(self, history: list[float], usual_limit: float) -> None:
        """Raise `ConvergenceError` if the iterations have run out."""
        if len(history) >= (self.max_iterations or usual_limit):
            raise ConvergenceError(
                f"no convergence to tol={self.tol:g} in {len(history):,} iterations (the last "
                f"changed V by {history[-1]:.3g}); raise max_iterations or tol, or use solve"
            )


def fixed_point(
    problem: Problem,
    strategy: ValueIteration,
    accuracy: Accuracy,
    guess: Floats | None = None,
    **fields: Any,
) -> Solution:
    """Solve a problem with no horizon.

    `guess` is a V to start from, where gamma is below 1. `fields` go into the solution.
    """
    history: list[float] = []
    if (
        isinstance(strategy, AdaptivePolicyIteration)
        and problem.gamma < 1 - 1e-9
        and problem.operator.traits.is_static
        and _is_small(problem.mdp)
    ):
        V, actions, bound, scale = _densely(problem, guess, history)
        if not bound <= min(accuracy.goal(problem, scale), COARSEST * scale):
            V, actions, bound = _iterated(problem, strategy, accuracy, V, history)
    else:
        V, actions, bound = _iterated(problem, strategy, accuracy, guess, history)
    return Solution(
        policy=problem.policy(actions),
        V=frozen(V),
        start=problem.mdp.start,
        gamma=problem.gamma,
        iterations=len(history),
        error_bound=problem.error_with_Q(bound),
        history=tuple(history),
        compute_Q=partial(problem.action_values, V),
        **{"method": strategy.name, **fields},
    )


def _is_small(mdp: MDP) -> bool:
    n, pairs = len(mdp.terminal), mdp.pairs
    if n <= DENSE_STATES:
        return True
    return n <= 2 * DENSE_STATES and is_local(pairs.state_ptr, pairs.outcomes.target, n)


def _densely(
    problem: Problem, guess: Floats | None, history: list[float]
) -> tuple[Floats, Codes, float, float]:
    """Return V, the actions, a bound on the error, and the size of the values."""
    n = len(problem.floor)
    V = np.zeros(n) if guess is None else guess.copy()
    actions, residuals = np.empty(n, np.int32), np.empty(ROUNDS)
    ceiling = residuals[:0] if problem.ceiling is None else problem.ceiling
    pairs = problem.mdp.pairs
    rounds, bound, scale = dense_policy_iteration(
        *problem.arguments(), pairs.action, problem.counts, ceiling, problem.least_q, problem.tie,
        problem.is_linear, pairs.extremes.longest_row, V, actions, residuals,
    )  # fmt: skip
    history += residuals[:rounds].tolist()
    check_size(scale)
    return V, actions, bound, scale


def _iterated(
    problem: Problem,
    strategy: ValueIteration,
    accuracy: Accuracy,
    guess: Floats | None,
    history: list[float],
) -> tuple[Floats, Codes, float]:
    """Return V, the actions, and a bound on the error."""
    inner, code = renumbered(problem) or (problem, None)
    if code is not None and guess is not None:
        guess = guess[np.argsort(code)]
    with Workers() as workers, Progress("solving") as progress:
        if problem.gamma < 1:
            iterate = Iterate(inner := inner.absorbing_pinned(), workers, progress.advance)
            if guess is not None:
                iterate.V[:] = guess
                iterate.confine()
            V, bound = _discounted(iterate, strategy, accuracy, history)
            actions = inner.greedy(iterate.q, iterate.TV, iterate.near)
        else:
            path = ShortestPath(inner := inner.tabulated())
            iterate = Iterate(path.problem, workers, progress.advance)
            V, residual = _undiscounted(path, iterate, strategy, accuracy, history)
            steps = iterate.solver.longest_expected_run()
            bound = steps * residual if residual else 0.0
            actions = inner.greedy(iterate.q, iterate.TV, iterate.near)
            if problem.is_linear:
                _prefer_ending(path, iterate, actions, steps)
    if bound > max(accuracy.tol, COARSEST * iterate.scale):
        raise ConvergenceError(TOO_LONG)
    return (V, actions, bound) if code is None else (V[code], actions[code], bound)


def _discounted(
    iterate: Iterate, strategy: ValueIteration, accuracy: Accuracy, history: list[float]
) -> tuple[Floats, float]:
    """Return V and its error bound, by MacQueen's bounds on V* - TV."""
    problem = iterate.problem
    rate = problem.gamma * (1 - min(iterate.least_ending, 1.0) if problem.is_linear else 1)
    tail = rate / (1 - rate)
    if iterate.unit * (1 + tail) > COARSEST:
        raise ConvergenceError(TOO_LONG)
    usual_limit = 1000 + (10 * len(iterate.V) if strategy.solves else 0)
    usual_limit += int(100 * (1 + tail))
    while True:
        iterate.confine()
        change = iterate.backup()
        # Where nothing ends, adding a constant to V adds it to the error, so only the span counts.
        middle = 0.0 if iterate.most_ending else (change.low + change.high) / 2
        residual = max(change.high - middle, middle - change.low)
        history.append(residual)
        rounding = iterate.rounding + iterate.unit * abs(tail * middle)
        bound = tail * residual + (1 + tail) * rounding
        goal = accuracy.goal(iterate.problem, iterate.scale)
        # Values that cancel to about 0 set a goal that the rewards' rounding puts out of reach.
        is_stalled = len(history) > STALL and residual >= history[-STALL] and bound <= accuracy.tol
        if bound <= goal or is_stalled or _is_rounding(iterate, change, history):
            return iterate.TV + tail * middle, bound
        accuracy.allow_another(history, usual_limit)
        iterate.tick()
        strategy.advance(iterate, change, max(goal / (1 + tail) - rounding, 0.0) / 2)


def _is_rounding(iterate: Iterate, change: Change, history: list[float]) -> bool:
    """Tell whether the residual is as small as floating point lets it be."""
    if (
        len(history) > 2
        and history[-1] >= history[-3]
        and history[-1] < MOST_DOUBT * iterate.rounding
    ):
        iterate.doubt = min(2 * iterate.doubt, MOST_DOUBT)
    return history[-1] <= 3 * iterate.margin


def _undiscounted(
    path: ShortestPath,
    iterate: Iterate,
    strategy: ValueIteration,
    accuracy: Accuracy,
    history: list[float],
) -> tuple[Floats, float]:
    """Return V and its residual, which each expected step of the policy may add to the error.

    A small residual proves nothing about a better policy that runs for longer, so this goes on
    until no action gains more than rounding.
    """
    ending_policy = _first_policy(path, iterate)
    iterate.evaluate()
    iterate.scale = max(iterate.scale, float(np.abs(iterate.V).max()))
    while True:
        iterate.confine()
        change = iterate.backup()
        history.append(change.size)
        if _follow_ending(path, iterate, ending_policy) and path.problem.is_linear:
            iterate.doubt *= 4
        if _is_rounding(iterate, change, history):
            return iterate.TV, change.size + iterate.rounding
        accuracy.allow_another(history, 1_000_000 + 10 * len(iterate.V))
        iterate.tick()
        if not strategy.solves and change.size <= accuracy.goal(iterate.problem, iterate.scale):
            strategy = PolicyIteration()  # sweeps alone cannot prove that they have finished
        strategy.advance(iterate, change, 0.0)


def _prefer_ending(path: ShortestPath, iterate: Iterate, actions: Codes, steps: float) -> None:
    """Break ties toward ending: a loop can look as good as the way out, yet never collects."""
    V, proven, near = iterate.TV, iterate.policy.copy(), iterate.near
    q = iterate.q.reshape(len(V), -1)
    stopping = path.steer(actions, q >= V[:, None] - near, V, near)
    iterate.policy[:] = np.where(stopping, STOP, actions)
    if np.array_equal(iterate.policy, proven):
        return
    # Near ties, repeated over a very long episode, could add up to a loss.
    if _expected_steps(iterate) > 2 * steps:
        path.steer(actions, proven[:, None] == np.arange(q.shape[1]), V, near)


def _first_policy(path: ShortestPath, iterate: Iterate) -> Codes:
    """Start from a policy that ends, and soon enough for its value to be computed."""
    iterate.policy[:] = path.first_policy()
    if _expected_steps(iterate) * iterate.unit > 1e-8:
        # The nearest ending lies against a drift. A slight discount finds a better way out.
        discounted = fixed_point(
            replace(path.problem, gamma=1 - 1e-8), AdaptivePolicyIteration(), Accuracy(1e-6)
        )
        path.adopt_where_it_ends(discounted.policy.actions, iterate.policy)
    return iterate.policy.copy()


def _expected_steps(iterate: Iterate) -> float:
    iterate.follow()
    try:
        return iterate.solver.longest_expected_run()
    except ConvergenceError:
        return np.inf


def _follow_ending(path: ShortestPath, iterate: Iterate, ending_policy: Codes) -> bool:
    """Follow the policy, but undo switches that only close a loop. Return whether any did."""
    undone = False
    iterate.follow()
    while not np.array_equal(iterate.policy, ending_policy):
        if not (looping := path.false_loops(iterate.chain, iterate.income)).any():
            break
        iterate.policy[looping], undone = ending_policy[looping], True
        iterate.follow()
    ending_policy[:] = iterate.policy
    return undone
