"""Time limits, units, costs and sizes."""

import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import rltab
from rltab.envs import models
from tests.ope.logs import bandit_log, confounded_log

RNG = np.random.default_rng(0)
STEP, ACTION = np.tile(np.arange(30), 300), RNG.integers(2, size=9000)
COINS = {
    "episode": np.arange(9000) // 30,
    "state": RNG.integers(3, size=9000),
    "action": ACTION,
    "reward": 1.0 * (RNG.random(9000) < 0.4 + 0.2 * ACTION),
}


@pytest.mark.parametrize("flags", [{"done": STEP == 29}, {}])
def test_episodes_of_one_length_are_valued_over_it_with_their_last_reward(flags):
    found = rltab.fit(COINS | flags, gamma=0.9)
    returns = COINS["reward"].reshape(300, 30) @ 0.9 ** np.arange(30)
    assert (found.horizon, found.value.is_projection, found.verdict) == (30, False, "better")
    assert found.baseline.value == pytest.approx(returns.mean())
    assert found.baseline.standard_error == pytest.approx(stats.sem(returns))
    assert found.value.low < 0.6 * (1 - 0.9**30) / 0.1 < found.value.high
    assert rltab.evaluate(rltab.read_log(COINS | flags), [1] * 3, gamma=1).horizon == 30


@pytest.mark.parametrize(
    ("flags", "settings"),
    [({"truncated": STEP == 29}, {}), ({"done": STEP == 29}, {"horizon": math.inf})],
)
def test_a_value_past_the_log_needs_a_mark_or_a_request_and_is_a_projection(flags, settings):
    found = rltab.fit(COINS | flags, gamma=0.98, **settings)
    assert found.value.low < 0.6 / 0.02 < found.value.high
    assert "projected" in repr(found)
    returns = COINS["reward"].reshape(300, 30) @ 0.98 ** np.arange(30)
    assert found.baseline_over_log.value == pytest.approx(returns.mean())


def test_endings_that_fall_by_chance_are_no_time_limit():
    assert rltab.fit(rltab.simulate(models.lake(), episodes=3000, seed=0)).horizon is None


def test_a_projection_from_a_tiny_log_is_coherent():
    table = {name: column[:90] for name, column in COINS.items()} | {"done": STEP[:90] == 29}
    for gamma in (0, 0.5):
        found = rltab.fit(table | {"reward": 1.0 * table["done"]}, gamma=gamma, horizon=math.inf)
        assert found.value.low <= found.value.value <= found.value.high
        assert "nan" not in repr(found)


def test_one_unfinished_episode_makes_no_horizon():
    rows = rltab.simulate(models.lake(), episodes=300, seed=0).to_frame()
    assert rltab.fit(rows[: rows.step.idxmax()].drop(columns="truncated")).horizon is None


def test_a_far_horizon_is_not_gone_through_step_by_step():
    ending = rltab.simulate(models.lake(), episodes=500, seed=0)
    far, none = rltab.fit(ending, gamma=1, horizon=10**7), rltab.fit(ending, gamma=1)
    assert (far.horizon, far.policy.schedule) == (10**7, None)
    assert far.value.value == pytest.approx(none.value.value)
    endless = rltab.fit(COINS | {"truncated": STEP == 29}, gamma=1, horizon=10**6)
    assert endless.value.low < 0.6 * 10**6 < endless.value.high < 0.65 * 10**6


@pytest.mark.parametrize("propensity", [None, np.full(60, 1 / 3)])
def test_single_decisions_do_not_depend_on_the_units_or_the_origin(propensity):
    reward = np.random.default_rng(1).normal(size=60) + 2 * (np.arange(60) % 3 == 1)
    log = bandit_log(np.arange(60) % 3, reward, np.arange(60) % 2, propensity=propensity)
    plain = rltab.fit(log)
    for scale, shift in ((1, 1e10), (2.0**70, 0), (1e-12, 0), (3, -1e9)):
        moved = rltab.fit(replace(log, reward=scale * reward + shift))
        assert (moved.verdict, moved.policy.actions.tolist()) == ("better", [1, 1])
        assert moved.gain.low / scale == pytest.approx(plain.gain.low, rel=1e-4)
        assert (moved.value.high - shift) / scale == pytest.approx(plain.value.high, rel=1e-4)


def test_a_cost_is_lowered_and_shown_in_its_own_sign():
    raised = rltab.fit(COINS | {"reward": -COINS["reward"]}, gamma=1)
    lowered = rltab.fit(COINS, cost="reward", gamma=1, reward_range=(0, 1))
    assert lowered.policy(0) == 0
    assert "lowers 'reward'" in lowered.reason
    assert (lowered.value.low, lowered.value.high) == pytest.approx(
        (-raised.value.high, -raised.value.low)
    )
    assert (lowered.gain.low, lowered.naive_value) == pytest.approx(
        (raised.gain.low, -raised.naive_value)
    )


def test_solvers_weight_by_propensities():
    log = confounded_log()
    taken = log.action == 0
    expected = np.average(log.reward[taken], weights=1 / log.propensity[taken])
    assert rltab.solve(log).start_value == pytest.approx(expected)
    assert [learn(log).policy(0) for learn in (rltab.solve, rltab.lcb_vi, rltab.spibb)] == [0] * 3


def test_a_true_propensity_leaves_the_interval_about_as_wide():
    rng = np.random.default_rng(0)
    state, action = rng.integers(8, size=4000), rng.integers(2, size=4000)
    log = bandit_log(
        action, 100 * state + 0.3 * (action == state % 2) + rng.normal(size=4000), state
    )
    without, given = (
        rltab.fit(each).gain for each in (log, replace(log, propensity=np.full(4000, 0.5)))
    )
    assert given.high - given.low < 1.25 * (without.high - without.low)


def test_errors_follow_clusters():
    rng = np.random.default_rng(0)
    clinic = np.arange(3000) // 100
    table = {
        "clinic": clinic,
        "action": clinic % 2,
        "reward": rng.normal(size=30)[clinic] + rng.normal(size=3000),
    }
    log, means = (
        rltab.read_log(table, state="", one_step=True, cluster="clinic"),
        table["reward"].reshape(30, -1).mean(axis=1),
    )
    assert rltab.fit(log).baseline.standard_error == pytest.approx(stats.sem(means))
    for method in ("auto", "wis"):
        found = rltab.evaluate(log, [1], method=method)
        assert found.standard_error == pytest.approx(stats.sem(means[1::2]), rel=0.05)


def test_the_unseen_loss_follows_the_rule_of_three():
    found = rltab.fit(bandit_log([0, 1] * 300, [0.0, 1.0] * 300))
    assert found.unseen_loss == pytest.approx((0.01, 50), rel=0.01)


@pytest.mark.parametrize("is_skewed", [False, True])
def test_memory_follows_the_pairs_seen_and_lucky_single_rows_prove_nothing(is_skewed):
    rng = np.random.default_rng(0)
    state, action = rng.integers(4000, size=(2, 10_000))
    state = np.minimum(rng.zipf(1.2, 10_000), 4000) - 1 if is_skewed else state
    log = bandit_log(action, rng.random(10_000), state)
    rltab.fit(log.select(np.arange(100)))  # so that compiling is not counted
    tracemalloc.start()
    found, peak = rltab.fit(log), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000 * 4000  # one dense table
    assert found.verdict == "cannot tell"
