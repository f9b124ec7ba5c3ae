"""The policy that does best if each pair's chances may be wrong by some L1 distance."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.arrays import Floats, frozen
from rltab.core.errors import InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.solution import Solution
from rltab.planning.operators.problem import Problem, as_model
from rltab.planning.operators.worst_case import WorstCase
from rltab.planning.solvers.fixed_point import Accuracy, fixed_point
from rltab.planning.solvers.horizon import backward_induction
from rltab.planning.solvers.strategies import AdaptivePolicyIteration

METHOD = "robust policy iteration"


def solve_robust(
    mdp: MDP | Log,
    *,
    radius: ArrayLike | None = None,
    gamma: float = 0.99,
    delta: float = 0.05,
    support: str | None = None,
    tol: float = 1e-6,
    horizon: int | None = None,
) -> Solution:
    """Return the policy with the best worst case, and its worst-case values (Iyengar, 2005).

        Q(s, a) = min Σ p(s')·(r + gamma·V(s')), over the p with ‖p - P(s, a)‖₁ ≤ radius(s, a)

    `radius` is a number or (S, A). With `support="listed"`, the default for a known model, p keeps
    to the pair's own outcomes. With "all", the default for a log, it may lead to any state, or
    end if the model can, and such an outcome pays the pair's least reward.

    For a log the radius may be left out. It is then sqrt(2·(k·log 2 + log(m / delta)) / n) for a
    pair seen n times, among m pairs, with k possible outcomes (Weissman and others, 2003). With
    "all", every true row then lies in its ball with chance 1 - delta. Rewards are taken as logged.
    """
    gamma, horizon = checks.check_gamma(gamma), checks.check_horizon(horizon)
    delta, accuracy = checks.check_delta(delta), Accuracy(checks.positive("tol", tol))
    if gamma == 1 and horizon is None:
        raise InputError("robust values need a gamma below 1, or a horizon")
    model = as_model(mdp)
    if support is None:
        support = "all" if isinstance(model, EstimatedMDP) else "listed"
    reach = 0
    if checks.check_choice("support", support, ("listed", "all")) == "all":
        reach = model.n_states + (model.pairs.extremes.most_ending > 0)
    radii = _counted_radii(model, reach, delta) if radius is None else _given_radii(model, radius)
    rewards = model.pairs.outcome_rewards
    operator = WorstCase(
        rewards, frozen(np.minimum(radii / 2, 1.0)), reach, np.zeros(1, np.uint32),
        float(np.abs(rewards).max(initial=0)),
    )  # fmt: skip
    if horizon is not None:
        steps = (Problem.naive(model, gamma, left, operator) for left in range(1, horizon + 1))
        found = backward_induction(model, horizon, steps)
        return replace(found, method="robust backward induction").about(model)
    problem = Problem.naive(model, gamma, None, operator)
    return fixed_point(problem, AdaptivePolicyIteration(), accuracy, method=METHOD).about(model)


def _given_radii(model: MDP, radius: ArrayLike) -> Floats:
    if np.ndim(radius) == 0:
        return np.full(model.pairs.size, checks.number("radius", radius, 0))
    table = checks.finite_floats("radius", radius, model.pairs.shape)
    checks.require(table >= 0, "radius", table, "is negative")
    return model.pairs.pick(table)


def _counted_radii(model: MDP, reach: int, delta: float) -> Floats:
    if not isinstance(model, EstimatedMDP):
        raise InputError("a known model has no counts to size its balls from; give a radius")
    counts, outcomes = model.counts.ravel(), reach or np.diff(model.outcomes.indptr)
    level = outcomes * np.log(2) + np.log(np.count_nonzero(counts) / delta)
    return np.asarray(np.sqrt(2 * level / np.maximum(counts, 1)))
