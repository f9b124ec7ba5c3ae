"""The best long-run reward per step (Puterman, Markov Decision Processes, 1994, chapters 8, 9).

A discount very near 1 gives a policy that is nearly always optimal already. Where one backup
proves that, it is the answer. Otherwise Howard's multichain policy iteration goes on from there.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Codes, Floats, frozen
from rltab.core.errors import ConvergenceError, InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.progress import Progress
from rltab.core.solution import AverageSolution
from rltab.planning.chain import Chain
from rltab.planning.linalg.rounding import COARSEST, rounding_unit
from rltab.planning.long_run import LongRun
from rltab.planning.operators.problem import Problem, as_model
from rltab.planning.solvers.fixed_point import Accuracy, fixed_point
from rltab.planning.solvers.strategies import AdaptivePolicyIteration

LEAK = 1e-8  # 1 - gamma of the first solve, which balances its rounding against its myopia
SWEEPS = 20


def solve_average(mdp: MDP | Log, *, tol: float = 1e-6) -> AverageSolution:
    """Return a policy with the best long-run reward per step from every state.

        gain(s) = max_a P·gain,  gain(s) + bias(s) = max (R + P·bias) over the actions that do that

    Periodic and multichain models are solved too, so `gain` has an entry for each state. After an
    ending nothing is earned, so a state that is sure to end has a gain of 0, and its bias is its
    total reward. `error_bound` bounds the gain's error, and the residual of the second equation.
    """
    tol, model = checks.positive("tol", tol), as_model(mdp)
    _refuse_unvisited(model)
    extremes, problem = model.pairs.extremes, Problem.of(model, 1.0, 0.0)
    near_one = Problem.of(model, 1 - LEAK, 0.0)
    first = fixed_point(
        near_one, AdaptivePolicyIteration(), Accuracy(tol / LEAK / 8, relative=tol / 8)
    )
    history, unit = list(first.history), rounding_unit(extremes.longest_row)
    found = None
    if not (extremes.most_ending or problem.pinned.any()):
        found = _with_one_gain(problem, first.V - first.V.mean(), tol, unit, history)
    if found is None:
        found = _policy_iteration(problem.tabulated(), first.policy.actions.copy(), unit, history)
        make_bias: Callable[[], Floats] = found[1].view
    else:
        make_bias = partial(_centred, model, found[2], found[1])
    gain, _, actions, bound = found
    if bound > max(tol, COARSEST * extremes.largest_reward):
        raise ConvergenceError(
            "some states are left so rarely that rounding swamps the gain; use solve with a gamma "
            "near 1"
        )
    solution: AverageSolution = AverageSolution(
        policy=problem.policy(actions), V=frozen(gain), start=model.start, gamma=1.0,
        method="average-reward policy iteration", iterations=len(history), error_bound=bound,
        history=tuple(history), objective=model.objective, compute_bias=make_bias,
        compute_Q=lambda: problem.action_values(solution.bias) - gain[:, None],
    )  # fmt: skip
    return solution


def _refuse_unvisited(model: MDP) -> None:
    if isinstance(model, EstimatedMDP) and model.has_unvisited:
        target, met = model.outcomes.target, model.start > 0
        met[target[target < model.n_states]] = True
        if (blind := met & model.unvisited).any():
            raise InputError(
                f"the log reaches state {model.state_labels[int(blind.argmax())]!r} but does not "
                "show what follows, so the long run is unknown; merge it with a neighbour, or use "
                "solve with a gamma near 1"
            )


def _with_one_gain(
    problem: Problem, h: Floats, tol: float, unit: float, history: list[float]
) -> tuple[Floats, Floats, Codes, float] | None:
    """Return the gain, h, the actions and a bound, if backups show all gains to be within tol.

    In any model every state's gain lies between the least and greatest of Th - h (Odoni, 1969).
    """
    spread = np.inf
    for _ in range(SWEEPS):
        backed_up, q, size = problem.backup(h)
        change = backed_up - h
        low, high = float(change.min()), float(change.max())
        history.append((high - low) / 2)
        bound = history[-1] + 5 * unit * size
        if bound <= tol * min(1.0, max(high, -low)):
            actions = problem.greedy(q, backed_up, 4 * unit * size)
            return np.full(len(h), (low + high) / 2), h, actions, bound
        if not high - low < 0.85 * spread:
            break
        spread, h = high - low, h + 0.8 * (change - low)  # a partial step breaks any period
    return None


def _chain(model: MDP, actions: Codes) -> Chain:
    chosen = actions[:, None] == np.arange(model.n_actions)
    return Chain.of_policy(model, chosen.astype(float))


def _centred(model: MDP, actions: Codes, h: Floats) -> Floats:
    """Shift h to a long-run mean of 0 from the start."""
    return np.asarray(h - LongRun(_chain(model, actions)).distribution(model.start) @ h)


def _policy_iteration(
    problem: Problem, actions: Codes, unit: float, history: list[float]
) -> tuple[Floats, Floats, Codes, float]:
    """Improve the gain wherever an action can, and otherwise the bias. Ties keep the action."""
    model, live = problem.mdp, ~problem.pinned
    unpaid, states = problem.less(model.pairs.outcomes.pair_reward), np.arange(len(live))
    largest, seen = model.pairs.extremes.largest_reward, set()
    with Progress("solving") as progress:
        while True:
            seen.add(hash(actions.tobytes()))
            long_run = LongRun(_chain(model, actions).stopped_in(~live))
            gain, h = long_run.gain_and_bias(model.R[states, actions] * live)
            ahead, Q = unpaid.action_values(gain), problem.action_values(h)
            tie = 1e-11 * np.abs(gain).max() + unit * largest
            Q[ahead < ahead.max(axis=1, keepdims=True) - tie] = -np.inf
            best, rounding = Q.max(axis=1), 4 * unit * max(np.abs(h).max(), np.abs(gain).max())
            history.append(float(np.abs(best - gain - h)[live].max(initial=0)))
            switch = live & (ahead.max(axis=1) > ahead[states, actions] + tie)
            if not switch.any():
                switch = live & (best > Q[states, actions] + 4 * rounding)
            better = np.where(switch, Q.argmax(axis=1), actions).astype(np.int32)
            if hash(better.tobytes()) in seen:  # it is the same, unless rounding makes it cycle
                return gain, h, actions, history[-1] + rounding + tie
            actions = better
            progress.advance()
