import numpy as np
import pytest
from scipy import integrate, stats

import rltab
from rltab.offline.learners.shrinkage import posterior, random_effects
from tests.ope.logs import bandit_log


def test_the_posterior_is_that_of_bayes_rule():
    x, n, m, k, v = 0.8, 7.0, -0.1, 12.0, 0.6

    def moment(power):
        def density(theta):
            return stats.norm.pdf(theta, m, k**-0.5) * stats.norm.pdf(x, theta, (v / n) ** 0.5)

        return integrate.quad(lambda theta: theta**power * density(theta), -5, 5)[0]

    mean = moment(1) / moment(0)
    found = posterior(*map(np.array, (x, n, m)), k, np.array(v))
    assert found[:2] == pytest.approx((mean, (moment(2) / moment(0) - mean**2) ** 0.5))


def test_equal_groups_are_shrunk_by_james_and_steins_factor():
    x = np.random.default_rng(0).normal(size=30) * 2
    found = random_effects(np.arange(30), x, np.ones(30))
    np.testing.assert_allclose(found, (1 - 30 / (x @ x)) * x)
    assert not random_effects(np.arange(30), x / 10, np.ones(30)).any()


def test_thin_states_pool_their_rows():
    rng = np.random.default_rng(0)
    state, action = rng.integers(1500, size=6000), rng.integers(3, size=6000)
    found = rltab.fit(bandit_log(action, 0.3 * (action == 2) + rng.normal(size=6000), state))
    assert (found.method, found.verdict) == ("best single action", "better")
    assert (found.policy.actions == 2).all()
    assert found.gain.low < 0.2 < found.gain.high


def test_thick_states_keep_their_own_actions():
    rng = np.random.default_rng(0)
    state, action = rng.integers(6, size=6000), rng.integers(3, size=6000)
    found = rltab.fit(
        bandit_log(action, 0.5 * (action == state % 3) + rng.normal(size=6000), state)
    )
    assert found.method == "shrinkage"
    assert found.policy.actions.tolist() == [0, 1, 2] * 2


def test_an_action_that_a_state_does_not_offer_is_not_taken_there():
    rng = np.random.default_rng(0)
    state = rng.integers(40, size=4000)
    action = rng.integers(np.where(state < 20, 3, 2))
    found = rltab.fit(bandit_log(action, (action == 2) + rng.normal(size=4000), state))
    assert (found.policy.actions == 2).tolist() == [True] * 20 + [False] * 20


def test_lcb_vi_can_be_asked_for():
    log = rltab.simulate(rltab.envs.models.lake(), episodes=1000, seed=0)
    found, plain = rltab.fit(log, method="lcb_vi"), rltab.lcb_vi(log)
    assert (found.method, found.cb, found.verdict) == ("lcb_vi", plain.cb, "better")
    live = ~plain.policy.terminal
    np.testing.assert_array_equal(found.policy.actions[live], plain.policy.actions[live])
