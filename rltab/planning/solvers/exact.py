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

    `error_bound` is at most `tol`, unless the values are too large for floating point to
    resolve that. gamma = 1 works wherever the optimal values are finite. With a `horizon` the
    policy depends on the step.

    Given a log, this is naive value iteration: an action that a state never saw is not
    available there, and a state with no data is worth the log's mean value.
    """
    return _optimise(mdp, gamma, tol, horizon, None, strategies.Adaptive())


def value_iteration(
    mdp: MDP | Log,
    *,
    gamma: float = 0.99,
    tol: float = 1e-6,
    horizon: int | None = None,
    max_iterations: int | None = None,
) -> Solution:
    """Like `solve`, by repeated backups. Running out of iterations raises `ConvergenceError`."""
    return _optimise(mdp, gamma, tol, horizon, max_iterations, strategies.ValueIteration())


def policy_iteration(
    mdp: MDP | Log,
    *,
    gamma: float = 0.99,
    tol: float = 1e-6,
    horizon: int | None = None,
    max_iterations: int | None = None,
) -> Solution:
    """Like `solve`, evaluating each policy exactly. A tie never changes the policy, so it ends."""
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
    """Like `solve`, evaluating each policy by a fixed number of `sweeps`."""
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
