"""One Bellman backup: optimal, of a policy, or pessimistic."""

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.policy import Policy, as_policy
from rltab.planning.evaluation import effective_probs
from rltab.planning.operators.problem import Problem, as_model
from rltab.planning.solvers.penalty import Pessimism, Range


def bellman(
    mdp: MDP | Log,
    V: ArrayLike,
    *,
    gamma: float = 0.99,
    policy: Policy | ArrayLike | None = None,
    cb: float | None = None,
    delta: float = 0.05,
    penalty: str = "scaled",
    value_range: Range | None = None,
    reward_range: Range | None = None,
) -> Floats:
    """Return max_a Q(s, a) for Q = r + gamma·E[V(s')], where an ending is worth 0.

    With a `policy`, return its mean of Q instead of the maximum. With `cb`, Q is penalised as
    in `lcb_vi`, whose other settings then apply; that backup is a monotone contraction for V
    within the solution's `value_range`.
    """
    gamma, mdp = checks.check_gamma(gamma), as_model(mdp)
    V = checks.finite_floats("V", V, (mdp.n_states,))
    if cb is None:
        problem = Problem.naive(mdp, gamma)
    else:
        problem = Pessimism.checked(
            mdp, gamma=gamma, delta=delta, penalty=penalty,
            value_range=value_range, reward_range=reward_range,
        ).problem(checks.number("cb", cb, 0))  # fmt: skip
    best, q, _ = problem.backup(V)
    if policy is None:
        return best
    probs = effective_probs(mdp, as_policy(policy, mdp))
    Q = np.where(probs > 0, problem.as_table(q), 0.0)
    return np.where(problem.pinned, best, (probs * Q).sum(axis=1))
