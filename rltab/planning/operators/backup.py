"""One Bellman backup: optimal, of a policy, or pessimistic."""

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.policy import Policy, as_policy
from rltab.planning.evaluation import effective_probs
from rltab.planning.operators import kernels
from rltab.planning.operators.penalty import Pessimism, Range
from rltab.planning.solvers.problem import Problem, as_model, padded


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


def target_means(mdp: MDP, V: Floats, gamma: float) -> Floats:
    """Return r + gamma·E[V(s')] as (S, A), with 0 for a pair that has no outcomes."""
    return _moments(mdp, V, gamma, np.empty(0))


def target_moments(mdp: MDP, V: Floats, gamma: float) -> tuple[Floats, Floats]:
    """Return that, and Var(r + gamma·V(s'))."""
    variances = np.empty(mdp.available.size)
    means = _moments(mdp, V, gamma, variances)
    variances += mdp.outcomes.pair_noise
    return means, variances.reshape(means.shape)


def _moments(mdp: MDP, V: Floats, gamma: float, variances: Floats) -> Floats:
    indptr, target, prob, reward, pair_reward = mdp.outcomes[:5]
    rows, means = (indptr, target, prob, pair_reward, float(gamma)), np.empty(mdp.available.shape)
    kernels.moments(rows, reward, padded(V), means.ravel(), variances)
    return means
