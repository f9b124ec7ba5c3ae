"""The mean and variance of each pair's Bellman target, r + gamma·V(s')."""

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.mdp import MDP
from rltab.planning.operators import kernels
from rltab.planning.operators.problem import padded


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
