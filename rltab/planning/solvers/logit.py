"""Soft values and their choice probabilities."""

from dataclasses import replace

import numpy as np

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.solution import Solution
from rltab.planning.operators.problem import Problem, as_model
from rltab.planning.operators.soft import SoftMaximum
from rltab.planning.solvers.fixed_point import Accuracy, fixed_point
from rltab.planning.solvers.strategies import PolicyIteration


def solve_soft(
    mdp: MDP | Log, *, temperature: float = 1.0, gamma: float = 0.99, tol: float = 1e-6
) -> Solution:
    """Return the soft values, with the choice probabilities as `policy.probs` (Rust, 1987).

        V(s) = t·log Σ_a exp(Q(s, a) / t),  π(a | s) = exp((Q(s, a) - V(s)) / t)

    Here t is the `temperature`, and Q = R + gamma·P·V. V is the value of choosing with Gumbel
    noise of scale t and mean 0 on each reward, and also of earning t times the policy's entropy
    at each step. The method is Newton's, which is soft policy iteration.
    """
    operator = SoftMaximum(checks.positive("temperature", temperature))
    if (gamma := checks.check_gamma(gamma)) == 1:
        raise InputError("soft values need a gamma below 1, since a loop earns entropy for ever")
    model, accuracy = as_model(mdp), Accuracy(checks.positive("tol", tol))
    problem = Problem.naive(model, gamma, None, operator)
    found = fixed_point(problem, PolicyIteration(), accuracy, method="soft policy iteration")
    Q, actions = found.Q.copy(), found.policy.actions
    fixed = np.flatnonzero(problem.pinned)
    Q[fixed] = -np.inf
    Q[fixed, actions[fixed]] = 0.0
    chances = np.exp((Q - Q.max(axis=1, keepdims=True)) / operator.scale)
    chances /= chances.sum(axis=1, keepdims=True)
    policy = replace(found.policy, actions=chances.argmax(axis=1).astype(np.int32), mixture=chances)
    return replace(found, policy=policy).about(model)
