import itertools

import numpy as np
import pytest

import rltab
from rltab.envs import models
from tests.ope.logs import bandit_log

MDP = models.random_mdp(4, 3, branching=3, ending=0.1)
LOG = rltab.simulate(MDP, episodes=14, seed=0)
MODEL = rltab.estimate_model(LOG)


def test_spibb_by_hand():
    log = bandit_log([0] * 12 + [1] * 10 + [2] * 3, [0] * 12 + [1] * 10 + [9] * 3)
    found = rltab.spibb(log)
    np.testing.assert_allclose(found.policy.probs, [[0, 22 / 25, 3 / 25]])
    assert found.V[0] == pytest.approx((22 + 27) / 25)
    given = rltab.spibb(log, baseline=[[0.2, 0.3, 0.5]])
    np.testing.assert_allclose(given.policy.probs, [[0, 0.5, 0.5]])


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_spibb_is_the_best_of_its_policies_by_brute_force(gamma):
    trusted, shares = MODEL.counts >= 10, MODEL.counts / MODEL.counts.sum(axis=1, keepdims=True)
    assert 0.3 < trusted.mean() < 0.9
    best = np.full(4, -np.inf)
    for choice in itertools.product(
        *(np.flatnonzero(row) if row.any() else [0] for row in trusted)
    ):
        probs = shares * ~trusted
        probs[np.arange(4), choice] += (shares * trusted).sum(axis=1)
        P = np.einsum("sa,sat->st", probs, MODEL.to_dense())
        V = np.linalg.solve(np.eye(4) - gamma * P, (probs * MODEL.R).sum(axis=1))
        best = np.maximum(best, V)
    found = rltab.spibb(LOG, gamma=gamma)
    np.testing.assert_allclose(found.V, best, rtol=1e-10)
    assert found.error_bound < 1e-9


def test_spibb_runs_from_naive_to_cloning():
    np.testing.assert_allclose(rltab.spibb(LOG, min_count=0).V, rltab.solve(LOG).V, atol=1e-5)
    clone = rltab.behaviour_cloning(LOG, gamma=1)
    np.testing.assert_allclose(rltab.spibb(LOG, min_count=999).policy.probs, clone.policy.probs)
    assert clone.start_value == pytest.approx(LOG.returns().mean())


def test_with_a_horizon_spibb_improves_on_logged_practice():
    found, clone = (f(LOG, gamma=1, horizon=3) for f in (rltab.spibb, rltab.behaviour_cloning))
    assert clone.start_value < found.start_value <= rltab.solve(LOG, gamma=1, horizon=3).start_value
    np.testing.assert_allclose((found.policy.probs * found.Q).sum(axis=1), found.V)


def test_a_state_with_no_data_follows_logged_practice_and_says_so():
    policy = rltab.spibb(bandit_log([1, 1, 0], [0, 0, 1], n_states=2)).policy
    assert policy(1) == 1
    assert "no data" in policy.to_frame()["note"][1]


def test_a_known_model_has_no_counts():
    with pytest.raises(rltab.InputError, match="needs counts"):
        rltab.spibb(MDP)
