from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from rltab import MDP, InputError, Log, estimate_model, lcb_vi, simulate, solve
from rltab.planning.solvers.pessimistic import lcb_path
from tests.planning.references import discounts, paper_q, random_log, scaled_backup, seeds
from tests.planning.solvers.test_exact import sparse_model

cbs = st.sampled_from([1e-4, 0.003, 0.05, 1.0])
horizons = st.sampled_from([None, 1, 7])


@given(seeds, st.sampled_from([0.5, 0.9, 0.97]), cbs | st.just(144.0))
def test_the_papers_penalty_matches_a_dense_transcription(seed, gamma, cb):
    log = random_log(seed, endings=False, low=0.0)
    found, Q = lcb_vi(log, gamma=gamma, cb=cb, penalty="paper"), paper_q(log, gamma, cb)
    assert_allclose(found.Q, Q, atol=1e-7)
    assert np.abs(found.V - Q.max(axis=1)).max() <= found.error_bound + 1e-10


def test_the_papers_penalty_keeps_a_loop_seen_once():
    log = Log.from_arrays([0] * 99 + [1], [0] * 100, [0.5] * 99 + [1], [0] * 98 + [1, 1])
    assert_allclose(lcb_vi(log, gamma=0.9, cb=1e-4, penalty="paper").Q, paper_q(log, 0.9, 1e-4))


@given(seeds, st.sampled_from([0.0, 0.5, 0.9, 0.99, 1.0]), cbs)
def test_the_default_is_the_fixed_point_of_its_formula(seed, gamma, cb):
    log = random_log(seed, full=True)
    if gamma == 1:
        log = replace(log, reward=-np.abs(log.reward), terminated=np.arange(len(log)) < 6)
    found = lcb_vi(log, gamma=gamma, cb=cb)
    assert found.error_bound <= 1e-6
    Q = scaled_backup(log, found.V, gamma, cb, *found.value_range)
    assert_allclose(found.Q, Q, atol=1e-9)
    assert_allclose(found.V, Q.max(axis=1), atol=1e-9)
    assert_allclose(Q[np.arange(len(Q)), found.policy.actions], found.V, atol=1e-7)


@given(seeds, cbs)
def test_a_horizon_uses_the_range_of_the_steps_left(seed, cb):
    log = random_log(seed, full=True, endings=False)
    V = np.zeros(log.n_states)
    for left in range(1, 5):
        ends = left * log.reward.min(), left * log.reward.max()
        V = scaled_backup(log, V, 1.0, cb, *ends).max(axis=1)
    assert_allclose(lcb_vi(log, gamma=1, cb=cb, horizon=4).V, V, atol=1e-10)


@given(seeds, discounts, horizons, st.booleans())
def test_more_pessimism_never_raises_a_value(seed, gamma, horizon, endings):
    log = random_log(seed, endings=endings)
    path = lcb_path(log, [0, 1e-3, 1e-2, 0.1, 10], gamma=gamma, horizon=horizon)
    values = [solve(log, gamma=gamma, horizon=horizon).V] + [found.V for found in path]
    assert (np.diff(values, axis=0) <= 1e-7).all()
    counts = estimate_model(log).counts
    for found in path:
        taken = counts[np.arange(log.n_states), found.policy.actions]
        assert_array_equal(taken > 0, counts.any(axis=1))


@given(seeds, discounts, horizons, st.booleans())
def test_no_penalty_is_naive_value_iteration(seed, gamma, horizon, endings):
    log = random_log(seed, full=True, endings=endings)
    naive = solve(log, gamma=gamma, horizon=horizon)
    found = lcb_vi(log, gamma=gamma, cb=0, horizon=horizon)
    assert_allclose(found.Q, naive.Q, atol=1e-7)
    assert_array_equal(found.policy.actions, naive.policy.actions)


@given(seeds, discounts, horizons, cbs, st.sampled_from([1e-9, 3.7, 1e9]))
def test_scaling_the_rewards_changes_no_policy(seed, gamma, horizon, cb, factor):
    log = random_log(seed)
    usual, scaled = (
        lcb_vi(replace(log, reward=log.reward * k), gamma=gamma, cb=cb, horizon=horizon)
        for k in (1, factor)
    )
    assert_array_equal(scaled.policy.actions, usual.policy.actions)
    assert_allclose(scaled.V / factor, usual.V, atol=1e-7)


def test_one_lucky_sample_does_not_beat_many_good_ones():
    log = Log.from_arrays(
        [0] * 101, [0] * 100 + [1], [1] * 80 + [0] * 20 + [1], [1] * 101, terminated=[1] * 101
    )
    found = lcb_vi(log, cb=0.05)
    assert (solve(log).policy(0), found.policy(0), found.value_range) == (1, 0, (0, 1))


def test_a_state_with_no_data_is_worth_the_least_value():
    log = Log.from_arrays([0, 0, 0], [0, 0, 1], [-1, -3, -1], [0, 0, 1], n_states=2)
    found = lcb_vi(log, gamma=0.5, cb=0)
    assert found.value_range == (-6, -2)
    assert_allclose(found.V, [-4, -6])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"cb": -1}, "cb must be a number of at least 0"),
        ({"delta": 1}, "delta"),
        ({"penalty": "hoeffding"}, "one of scaled, paper"),
        ({"penalty": "paper", "gamma": 1}, "0.5 <= gamma < 1"),
        ({"penalty": "paper"}, r"rewards in \[0, 1\]"),
        ({"reward_range": (0, 1)}, "outside reward_range"),
        ({"value_range": (1, 0)}, "in that order"),
    ],
)
def test_bad_settings_are_refused(setting, message):
    with pytest.raises(InputError, match=message):
        lcb_vi(Log.from_arrays([0], [0], [2.0], [0]), **{"cb": 0.1} | setting)


def test_a_known_model_has_no_counts():
    with pytest.raises(InputError, match="needs counts"):
        lcb_vi(MDP([[[1.0]]], [[1.0]]), cb=0.1)


@pytest.mark.parametrize("kind", ["random", "band", "torus", "deterministic"])
@pytest.mark.parametrize(("gamma", "cb"), [(0.9, 0.05), (0.999, 1e-5), (0.999, 1e-3)])
def test_larger_logs_reach_the_fixed_point(kind, gamma, cb):
    log = simulate(MDP(*sparse_model(kind, 144)), episodes=2000, max_steps=10, seed=0)
    found = lcb_vi(log, gamma=gamma, cb=cb)
    backed_up = scaled_backup(log, found.V, gamma, cb, *found.value_range).max(axis=1)
    assert_allclose(found.V, backed_up, atol=2e-6 * (1 - gamma), rtol=0)
