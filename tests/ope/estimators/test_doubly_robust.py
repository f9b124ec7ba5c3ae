import itertools

import numpy as np
import pytest

from rltab import InputError, Log, doubly_robust, evaluate, evaluate_policy, simulate, solve
from rltab.envs import models
from tests.ope.logs import episodes_log

RNG = np.random.default_rng(0)
GOES = RNG.dirichlet(np.ones(3), (2, 2))  # to state 0, to state 1, or to the end
PAYS = RNG.normal(size=(2, 2, 3))
LOGGER, TARGET = RNG.dirichlet(np.ones(2), (2, 2))
WRONG_Q = RNG.normal(size=(2, 2)) * 5
GAMMA = 0.9


def every_episode(state, steps):
    """Yield each episode of at most `steps` steps, with its chance under the logger."""
    for action, k in itertools.product(range(2), range(3)):
        chance = LOGGER[state, action] * GOES[state, action, k]
        row = (state, action, PAYS[state, action, k], k if k < 2 else -1, LOGGER[state, action])
        if k == 2 or steps == 1:
            yield chance, [row]
        else:
            yield from ((chance * p, [row, *rest]) for p, rest in every_episode(k, steps - 1))


def backed_up(V, steps):
    for _ in range(steps):
        V = (TARGET * (GOES * (PAYS + GAMMA * np.append(V, 0))).sum(axis=2)).sum(axis=1)
    return V


def expectation(estimator):
    logs = ((p, episodes_log([e], n_states=2, n_actions=2)) for p, e in every_episode(0, 3))
    return sum(chance * estimator(log).value for chance, log in logs)


def test_unbiased_by_enumeration_whatever_q_is():
    mean = expectation(lambda log: doubly_robust(log, TARGET, gamma=GAMMA, q=WRONG_Q, horizon=3))
    assert mean == pytest.approx(backed_up(np.zeros(2), 3)[0], abs=1e-12)


@pytest.mark.parametrize("method", ["is", "pdis"])
def test_importance_sampling_is_unbiased_by_enumeration(method):
    mean = expectation(lambda log: evaluate(log, TARGET, gamma=GAMMA, method=method))
    assert mean == pytest.approx(backed_up(np.zeros(2), 3)[0], abs=1e-12)


def test_a_cut_off_bootstraps_from_q():
    mean = expectation(lambda log: doubly_robust(log, TARGET, gamma=GAMMA, q=WRONG_Q))
    assert mean == pytest.approx(backed_up((TARGET * WRONG_Q).sum(axis=1), 3)[0], abs=1e-12)


def test_cross_fitted_q_is_unbiased_by_enumeration():
    """Over all logs of two episodes. A Q fitted to the episode that it scores would be biased."""
    episodes, mean = list(every_episode(0, 2)), 0.0
    for (p, one), (q, other) in itertools.combinations_with_replacement(episodes, 2):
        log = episodes_log([one, other], n_states=2, n_actions=2)
        found = doubly_robust(log, TARGET, gamma=GAMMA, horizon=2)
        mean += (1 if one is other else 2) * p * q * found.value
    assert mean == pytest.approx(backed_up(np.zeros(2), 2)[0], abs=1e-10)


def test_exact_q_removes_all_noise_in_a_deterministic_model():
    maze = models.maze()
    best = solve(maze, gamma=0.9, tol=1e-10)
    log = simulate(maze, episodes=20, max_steps=5, seed=0)
    found = doubly_robust(log, best.policy, gamma=0.9, q=best.Q)
    assert found.value == pytest.approx(best.start_value)
    assert found.standard_error < 1e-6


def test_estimated_propensities_are_the_shares_of_the_counts():
    log = Log.from_arrays([0] * 4, [0, 0, 0, 1], [1, 2, 3, 9], [0] * 4, terminated=[1] * 4)
    found = doubly_robust(log, [0], q=np.zeros((1, 2)))
    assert found.value == pytest.approx(2)
    assert "no propensities" in found.notes[0]


@pytest.mark.parametrize("method", ["dr", "wdr", "model", "occupancy_dr", "pdis", "wis"])
def test_a_plan_is_valued_step_by_step(method):
    mdp = models.chain(3, small_reward=0.6)
    plan = solve(mdp, gamma=1, horizon=5).policy
    assert len(np.unique(plan.schedule, axis=0)) > 1
    log = simulate(mdp, episodes=20_000, max_steps=5, seed=1)
    found = evaluate(log, plan, gamma=1, horizon=5, method=method)
    truth = mdp.start @ evaluate_policy(mdp, plan, gamma=1)
    assert abs(found.value - truth) < 4 * found.standard_error + 1e-9 < 0.6


@pytest.mark.parametrize("q", [np.zeros((3, 2)), np.full((2, 2), np.nan)])
def test_a_bad_q_is_refused(q):
    with pytest.raises(InputError, match="q"):
        doubly_robust(episodes_log([[(1, 1, 0.0, -1, 0.5)]]), TARGET, q=q)


def test_a_solver_q_with_unavailable_actions_is_taken():
    log = episodes_log([[(0, 0, 1.0, -1, 1.0)], [(0, 0, 3.0, -1, 1.0)]], n_actions=2)
    assert doubly_robust(log, [0], q=solve(log).Q).value == pytest.approx(2)
