import subprocess
import sys

import numpy as np
import pytest

from rltab import (
    MDP,
    InputError,
    Log,
    estimate_model,
    evaluate_policy,
    set_threads,
    simulate,
    solve,
)
from rltab.envs import FrozenLake, epsilon_greedy, models
from tests.envs.support import assert_mean, estimated_model, fit_to_model, masked_model, rows_of


@pytest.mark.parametrize(
    "mdp",
    [models.lake(), models.cliff(slip=0.3), masked_model(), models.random_mdp(9, ending=0.1)],
    ids=["lake", "cliff", "masked", "random"],
)
def test_frequencies_fit_the_model(mdp):
    log = simulate(mdp, episodes=8000, max_steps=20, seed=0)
    assert fit_to_model(mdp, rows_of(log)) > 0.001
    assert np.abs(log.start - mdp.start).max() < 0.02
    rebuilt = Log.from_arrays(
        log.state, log.action, log.reward, log.next_state, terminated=log.terminated,
        episode=log.episode,
    )  # fmt: skip
    assert np.array_equal(rebuilt.offsets, log.offsets)


def test_the_test_of_fit_notices_another_slip():
    log = simulate(models.lake(slip=0.32), episodes=20_000, seed=0)
    assert fit_to_model(models.lake(), rows_of(log)) < 1e-6


def test_propensities_are_the_chances_that_were_used():
    mdp = models.lake()
    best = solve(mdp).policy.actions
    log = simulate(mdp, epsilon_greedy(mdp, best, 0.4), episodes=20_000, seed=1)
    followed = log.action == best[log.state]
    np.testing.assert_allclose(log.propensity, np.where(followed, 0.7, 0.1))
    assert_mean(followed, 0.7)


def test_time_outs_are_truncated_and_endings_at_the_limit_are_not():
    log = simulate(models.lake(), episodes=3000, max_steps=3, seed=0)
    last = log.offsets[1:] - 1
    assert log.lengths.max() == 3
    assert np.array_equal(log.terminated[last], models.lake().terminal[log.next_state[last]])
    assert np.array_equal(log.truncated[last], ~log.terminated[last])
    assert (log.lengths[log.truncated[last]] == 3).all()
    assert log.terminated[last][log.lengths == 3].any()
    assert simulate(FrozenLake(max_steps=2), seed=0).lengths.max() == 2


def test_masks_are_kept():
    mdp = masked_model()
    log = simulate(mdp, seed=0)
    np.testing.assert_allclose(log.propensity, np.array([0.5, 1, 0.5])[log.state])
    with pytest.raises(InputError, match="action 2 in state 0"):
        simulate(mdp, [2, 1, 0, 0])


def test_an_estimated_model_goes_on_as_logged_and_stops_where_the_log_is_silent():
    log = simulate(estimated_model(), [2, 2, 2, 2], episodes=20_000, seed=0)
    first = log.offsets[:-1]
    assert_mean(log.action[first] == 0, 0.75)
    np.testing.assert_allclose(log.propensity[first], np.where(log.action[first], 0.25, 0.75))
    assert np.array_equal(log.truncated, log.next_state == 2)


def test_a_start_with_no_data_is_refused():
    log = Log.from_arrays([0], [0], [1.0], [1], start=1)
    with pytest.raises(InputError, match="start in state 1"):
        simulate(estimate_model(log))


def test_a_terminal_start_earns_nothing():
    mdp = MDP.from_outcomes([0], [0], [1], [1.0], [2.0], start=[0.25, 0.75])
    assert_mean(simulate(mdp, seed=0).returns(), 0.5)


def test_a_plan_is_followed_step_by_step():
    mdp = models.chain(5)
    plan = solve(mdp, gamma=1, horizon=8).policy
    assert len(np.unique(plan.schedule, axis=0)) > 1
    log = simulate(mdp, plan, episodes=20_000, seed=0)
    assert np.array_equal(log.action, plan.schedule[np.arange(len(log)) % 8, log.state])
    assert_mean(log.returns(), evaluate_policy(mdp, plan, gamma=1)[0])
    with pytest.raises(InputError, match="plans 8 steps"):
        simulate(mdp, plan, max_steps=9)


def test_reward_noise_has_the_models_spread():
    mdp = models.random_mdp(5, reward_std=2.0)
    log = simulate(mdp, episodes=100, seed=0)
    noise = log.reward - mdp.R[log.state, log.action]
    assert_mean(noise, 0)
    assert_mean(noise**2, 4)


def test_a_seed_gives_one_log_at_any_thread_count():
    mdp, logs = models.random_mdp(20, ending=0.05, reward_std=1), []
    try:
        for threads, episodes in ((1, 20_000), (3, 20_000), (3, 500)):
            set_threads(threads)
            logs.append(simulate(mdp, episodes=episodes, seed=7))
    finally:
        set_threads(None)
    assert np.array_equal(logs[0].reward, logs[1].reward)
    assert np.array_equal(logs[0].reward[: len(logs[2])], logs[2].reward)
    assert simulate(mdp, episodes=500, seed=8).reward[0] != logs[2].reward[0]


def test_an_episode_may_outlast_the_buffers():
    log = simulate(models.queue(), episodes=2, max_steps=1_500_000, seed=0)
    assert log.lengths.tolist() == [1_500_000] * 2
    assert np.array_equal(log.state[1:1_500_000], log.next_state[:1_499_999])


@pytest.mark.parametrize(
    "setting",
    [{"episodes": 0}, {"episodes": 10**12}, {"max_steps": 0}, {"seed": -1}, {"seed": "a"}],
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        simulate(models.lake(), **setting)


def test_simulating_loads_no_drawing_library():
    code = (
        "import sys; from rltab import simulate; from rltab.envs import models;"
        "simulate(models.lake()); print({'matplotlib', 'pygame'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_many_actions_are_drawn_with_their_chances():
    mdp, probs = models.random_mdp(2, 40), np.zeros((2, 40))
    probs[0, [0, 17, 38]], probs[1, [5, 39]] = (0.2, 0.5, 0.3), (0.9, 0.1)
    log = simulate(mdp, probs, episodes=400, max_steps=100, seed=0)
    counts = np.bincount(log.state * 40 + log.action, minlength=80).reshape(2, 40)
    assert not counts[probs == 0].any()
    np.testing.assert_allclose(counts / counts.sum(axis=1, keepdims=True), probs, atol=0.02)
