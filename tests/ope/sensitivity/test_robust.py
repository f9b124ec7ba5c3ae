"""The robust Bellman equation, against a linear programme over the unlogged cause's weights."""

import numpy as np
import pytest
from scipy.optimize import linprog

from rltab.ope.sensitivity.robust import Problem, Steps, worst_case

STRENGTHS = np.array([1, 1.3, 2, 6])
STATES, ACTIONS, OUTCOMES = 3, 2, 5


def random_steps(rng, ends=0.3):
    """Return the steps of a random policy, and the chance with which each was logged."""
    group = np.repeat(np.arange(STATES * ACTIONS), OUTCOMES)
    share = rng.dirichlet(np.ones(OUTCOMES), STATES * ACTIONS).ravel()
    chance = rng.dirichlet(np.ones(ACTIONS), STATES).ravel()[group] * share
    target = np.where(rng.random(len(group)) < ends, STATES, rng.integers(0, STATES, len(group)))
    logged = rng.uniform(0.1, 0.9, len(group))
    hidden, reward = chance * (1 - logged), rng.normal(size=len(group))
    return Steps(group, group // ACTIONS, target, chance, hidden, reward, hidden**2), logged


def backup(steps, logged, V, gamma, strength):
    """Choose each outcome's true propensity, with odds within a factor of the logged one's."""
    y, odds = steps.residual + gamma * np.append(V, 0)[steps.target], (1 - logged) / logged
    seen = steps.chance * logged  # which an inverse propensity w must bring back to a whole
    balance = (steps.group == np.arange(STATES * ACTIONS)[:, None]) * 1.0
    bounds = np.column_stack((1 + odds / strength, 1 + odds * strength))
    w = linprog(seen * y, A_eq=balance * seen, b_eq=balance @ steps.chance, bounds=bounds).x
    return np.bincount(steps.state, seen * w * y)


def falls(stages, start, gamma):
    values = []
    for strength in STRENGTHS:
        V = np.zeros(STATES)
        for steps, logged in stages[::-1]:
            V = backup(steps, logged, V, gamma, strength)
        values.append(start @ V)
    return values[0] - np.array(values)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("horizon", [1, 4])
def test_a_horizon_matches_the_linear_programme(seed, horizon):
    rng = np.random.default_rng(seed)
    stages = [random_steps(rng, ends=1 if horizon == 1 else 0.3) for _ in range(horizon)]
    start = rng.dirichlet(np.ones(STATES))
    found = worst_case(Problem(lambda t: stages[t][0], [start] * horizon, start, 0.9), STRENGTHS)
    np.testing.assert_allclose(found.fall, falls(stages, start, 0.9), atol=1e-8)


@pytest.mark.parametrize("seed", range(2))
def test_steps_that_repeat_for_ever_match_it_too(seed):
    rng = np.random.default_rng(seed)
    (steps, logged), start = random_steps(rng), rng.dirichlet(np.ones(STATES))
    P = np.zeros((STATES, STATES + 1))
    np.add.at(P, (steps.state, steps.target), steps.chance)
    visits = np.linalg.solve(np.eye(STATES) - 0.7 * P[:, :-1].T, start)
    found = worst_case(Problem(lambda _: steps, [visits], start, 0.7), STRENGTHS)
    np.testing.assert_allclose(found.fall, falls([(steps, logged)] * 25, start, 0.7), rtol=5e-3)
