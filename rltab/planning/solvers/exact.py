"""Optimal policies for a model, or for the model counted from a log."""

from rltab.core import checks
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.solution import Solution
from rltab.planning.operators.problem import Problem, as_model
from rltab.planning.solvers import strategies
from rltab.planning.solvers.fixed_point import Accuracy, fixed_point
from rltab.planning.solvers.horizon import backward_induction


def solve(
    mdp: MDP | Log, *, gamma: float = 0.99, tol: float = 1e-6, horizon: int | None = None
) -> Solution:
    """Return an optimal policy and its values, by the fastest exact method for the model.

        V(s) = max_a Q(s, a),  Q(s, a) = R(s, a) + gamma·Σ P(s, a, s')·V(s')

    `error_bound` is at most `tol`, unless the values are too large for floating point to
    resolve that. gamma = 1 works wherever the optimal values are finite. With a `horizon` the
    policy depends on the step; None and `math.inf` both mean no horizon. The method is policy
    iteration, stopped by MacQueen's bounds (Puterman, Markov Decision Processes, 1994, chapter 6).

    Given a log, this is naive value iteration: an action that a state never saw is not
    available there, and a state with no data is worth the log's mean value.
    """
    return _optimise(mdp, gamma, tol, horizon, None, strategies.AdaptivePolicyIteration())


def value_iteration(
    mdp: MDP | Log,
    *,
    gamma: float = 0.99,
    tol: float = 1e-6,
    horizon: int | None = None,
    max_iterations: int | None = None,
) -> Solution:
    """Like `solve`, by repeating the backup V ← max_a Q (Bellman, 1957).

    Running out of `max_iterations` raises `ConvergenceError`.
    """
    return _optimise(mdp, gamma, tol, horizon, max_iterations, strategies.ValueIteration())


def policy_iteration(
    mdp: MDP | Log,
    *,
    gamma: float = 0.99,
    tol: float = 1e-6,
    horizon: int | None = None,
    max_iterations: int | None = None,
) -> Solution:
    """Like `solve`, by taking turns to value a policy exactly and make it greedy (Howard, 1960).

    A tie never changes the policy, so it ends. Running out of `max_iterations` raises
    `ConvergenceError`.
    """
    return _optimise(mdp, gamma, tol, horizon, max_iterations, strategies.PolicyIteration())


def modified_policy_iteration(
    mdp: MDP | Log,
    *,
    gamma: float = 0.99,
    tol: float = 1e-6,
    horizon: int | None = None,
    sweeps: int = 20,
    max_iterations: int | None = None,
) -> Solution:
    """Like `solve`, valuing each policy by only `sweeps` backups (Puterman and Shin, 1978).

    Running out of `max_iterations` raises `ConvergenceError`.
    """
    strategy = strategies.ModifiedPolicyIteration(checks.whole_number("sweeps", sweeps))
    return _optimise(mdp, gamma, tol, horizon, max_iterations, strategy)


def _optimise(
    source: MDP | Log,
    gamma: float,
    tol: float,
    horizon: int | None,
    max_iterations: int | None,
    strategy: strategies.ValueIteration,
) -> Solution:
    gamma, horizon = checks.check_gamma(gamma), checks.check_horizon(horizon)
    if max_iterations is not None:
        checks.whole_number("max_iterations", max_iterations, least=1)
    accuracy = Accuracy(checks.positive("tol", tol), max_iterations)
    mdp = as_model(source)
    if horizon is None:
        return fixed_point(Problem.naive(mdp, gamma), strategy, accuracy).about(mdp)
    problems = (Problem.naive(mdp, gamma, left) for left in range(1, horizon + 1))
    return backward_induction(mdp, horizon, problems).about(mdp)
