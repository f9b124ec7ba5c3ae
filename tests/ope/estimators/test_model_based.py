from dataclasses import replace

import numpy as np
import pytest

import rltab
from rltab import InfiniteValueError, InputError, Log, evaluate, simulate
from rltab.envs import models
from tests.ope.logs import bandit_log, confounded_log, episodes_log

MDP = models.random_mdp(5, 2, branching=3, ending=0.2, reward_std=0.5)
POLICY = np.random.default_rng(0).dirichlet(np.ones(2), 5)


def fitted_q_evaluation(log, gamma, steps):
    Q = np.zeros((log.n_states, log.n_actions))
    for _ in range(steps):
        target = log.reward + gamma * ~log.terminated * (POLICY * Q).sum(axis=1)[log.next_state]
        for s, a in np.ndindex(Q.shape):
            Q[s, a] = target[(log.state == s) & (log.action == a)].mean()
    return log.start @ (POLICY * Q).sum(axis=1)


@pytest.mark.parametrize(("gamma", "horizon"), [(0.9, None), (1, None), (1, 4)])
def test_the_model_value_is_fitted_q_evaluation(gamma, horizon):
    log = simulate(MDP, episodes=60, max_steps=8, seed=0)
    found = evaluate(log, POLICY, gamma=gamma, horizon=horizon)
    assert found.method == "model"
    assert found.value == pytest.approx(fitted_q_evaluation(log, gamma, horizon or 300))


@pytest.mark.parametrize("horizon", [None, 4])
@pytest.mark.parametrize("method", ["model", "occupancy_dr"])
def test_the_standard_error_is_the_spread_over_logs(horizon, method):
    settings = {"gamma": 0.9, "horizon": horizon}
    logs = (simulate(MDP, episodes=400, seed=seed) for seed in range(120))
    found = [evaluate(log, POLICY, method=method, **settings) for log in logs]
    errors = [f.value - MDP.start @ rltab.evaluate_policy(MDP, POLICY, **settings) for f in found]
    claimed = np.mean([f.standard_error for f in found])
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(claimed, rel=0.2)


def test_the_bootstrap_of_the_model_agrees_with_its_influence_interval():
    log = simulate(MDP, episodes=5000, seed=0)
    influence, resampled = (evaluate(log, POLICY, interval=i) for i in ("influence", "bootstrap"))
    assert resampled.high - resampled.low == pytest.approx(influence.high - influence.low, rel=0.15)


def test_on_policy_the_effective_sample_size_is_the_episodes():
    log = simulate(MDP, episodes=200, seed=0)
    found = evaluate(log, rltab.behaviour_cloning(log), gamma=1)
    assert (found.value, found.ess) == pytest.approx((log.returns().mean(), 200))


def test_an_unseen_action_goes_on_as_logged_and_widens_the_interval():
    state, action = np.repeat([0, 1], [3000, 1000]), np.zeros(4000, int)
    log = bandit_log(action, np.full(4000, -2.0), state, n_actions=2)
    found = evaluate(log, [0, 1], reward_range=(-10, 0))
    assert (found.value, found.uncovered) == pytest.approx((-2, 0.25))
    assert (found.low, found.high) == pytest.approx((-2 - 8 / 4, -2 + 2 / 4), abs=0.02)


def test_a_self_loop_seen_once_is_no_trap():
    ends = [[(0, 0, -1.0, -1, 1.0)]] * 20
    log = episodes_log([*ends, [(0, 1, -1.0, 0, 1.0), (0, 0, -1.0, -1, 1.0)]])
    found = evaluate(log, [1], gamma=0.9999)
    assert found.value > -2
    assert found.uncovered == pytest.approx(1)
    assert found.low == pytest.approx(-10_000)


def test_gamma_one_refuses_a_sure_loop_and_leaves_a_doubtful_one_open():
    def looping(times):
        return episodes_log([[(0, 1, -1.0, 0, 1.0)] * times + [(0, 0, -1.0, -1, 1.0)]])

    with pytest.raises(InfiniteValueError, match="never ends from state 0"):
        evaluate(looping(100), [1], gamma=1)
    assert evaluate(looping(10), [1], gamma=1).low == -np.inf
    assert evaluate(looping(100), [0], gamma=1).value == -1


def test_gamma_one_takes_a_loop_that_pays_nothing_as_an_ending():
    log = episodes_log([[(0, 0, 3.0, 1, 1.0)] + [(1, 0, 0.0, 1, 1.0)] * 50])
    assert evaluate(log, [0, 0], gamma=1).value == 3


def test_loose_transitions_are_valued_from_the_given_start():
    log = Log.from_arrays([1, 0] * 20, [0] * 40, [2, 1] * 20, [1] * 40, start=0)
    for method in ("model", "occupancy_dr"):
        assert evaluate(log, [0, 0], gamma=0.5, method=method).value == pytest.approx(3)


def test_logged_propensities_win_for_single_steps():
    log = confounded_log()
    weighted, counted = evaluate(log, [0]), evaluate(replace(log, propensity=None), [0])
    assert weighted.low < 0.55 < weighted.high < 0.6
    assert counted.high < 0.4


def test_a_log_of_zeros_bounds_nothing_and_says_so():
    log = bandit_log([0, 1] * 50, np.zeros(100))
    found = evaluate(log, [0])
    assert (found.value, found.low, found.high) == (0, -np.inf, np.inf)
    assert "nothing bounds" in repr(found)
    bounded = evaluate(log, [0], reward_range=(0, 1))
    assert (bounded.low, bounded.high) == (0, pytest.approx(0.07, abs=0.01))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "magic"}, "method must be one of"),
        ({"interval": "wide"}, "interval must be one of"),
        ({"method": "model", "interval": "bernstein"}, "needs method is, pdis or dr"),
        ({"method": "dr", "interval": "influence"}, "needs method model"),
        ({"gamma": 1.5}, "gamma"),
        ({"reward_range": (0, 0.5)}, "outside reward_range"),
        ({"q": np.zeros((1, 2))}, "dr and wdr only"),
        ({"resamples": 10**9}, "limit"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        evaluate(bandit_log([0, 1], [0, 1]), [0], **settings)


def test_a_policy_that_lacks_a_state_is_said_to_guess():
    policy = rltab.Policy.from_array([0], n_actions=2, state_labels=["a"])
    log = bandit_log([0, 1, 0, 1], [0, 1, 1, 0], [0, 0, 0, 1], state_labels=["a", "b"])
    assert "In 25.0% of rows the policy has no data" in evaluate(log, policy).notes[0]
