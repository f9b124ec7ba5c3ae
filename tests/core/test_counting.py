import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import rltab
from rltab import InputError, Log, estimate_model
from tests.planning.references import random_log, seeds


@given(seeds)
def test_counts_match_the_rows(seed):
    log = random_log(seed)
    model = estimate_model(log)
    P = model.to_dense()
    for (s, a), count in np.ndenumerate(model.counts):
        rows = (log.state == s) & (log.action == a)
        assert count == rows.sum()
        assert model.available[s, a] == (count > 0)
        arrivals = np.bincount(log.next_state[rows & ~log.terminated], minlength=log.n_states)
        assert_allclose(P[s, a] * count, arrivals)
        if count:
            assert model.R[s, a] == pytest.approx(log.reward[rows].mean())
            assert model.reward_std[s, a] == pytest.approx(log.reward[rows].std(), abs=1e-12)


def test_the_spread_survives_a_large_mean():
    reward = 1e9 + np.array([0, 1, 0, 1, 0.1, 0.1])
    model = estimate_model(Log.from_arrays([0] * 6, [0, 0, 0, 0, 1, 1], reward, [0] * 6))
    assert model.reward_std.tolist() == [[0.5, 0.0]]


@pytest.mark.parametrize("n_states", [3, 3_000_000])
def test_a_long_skewed_log_gives_the_same_bits_on_any_threads(n_states):
    rng, n = np.random.default_rng(0), 1_600_000
    state, next_state = (n_states * rng.random((2, n)) ** 8).astype(int)
    log = Log.from_arrays(state, rng.integers(2, size=n), rng.random(n), next_state)
    models = []
    for count in (1, 3):
        rltab.set_threads(count)
        try:
            models.append(estimate_model(log))
        finally:
            rltab.set_threads(None)
    for one, other in zip(models[0].outcomes, models[1].outcomes, strict=True):
        assert_array_equal(one, other)
    model, pair, V = models[0], 2 * state + log.action, rng.random(log.n_states)
    totals = (model.R.ravel() + model.P @ V) * model.counts.ravel()
    assert_allclose(totals, np.bincount(pair, log.reward + V[next_state], len(totals)))


def test_memory_follows_the_log_and_not_states_squared():
    log = Log.from_arrays([0, 199_999], [0, 1], [1, 2], [199_999, 0])
    estimate_model(log)
    tracemalloc.start()
    model = estimate_model(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    with pytest.raises(InputError, match="past the limit"):
        model.to_dense()


@pytest.mark.parametrize(
    ("tail", "traps"),
    [
        ([1, 1], [1]),
        ([1, 2, 1], [1, 2]),
        ([1, 2, 2], [2]),  # state 1 only leads into the trap
        ([1, 1, 2], []),  # state 2 has no data, so nothing is closed
        ([1] * 9, []),  # seen often enough to be believed
    ],
)
def test_spurious_traps_are_small_closed_loops(tail, traps):
    path = np.array([0] * 30 + tail)
    zeros = np.zeros(len(path) - 1, int)
    model = estimate_model(Log.from_arrays(path[:-1], zeros, zeros, path[1:]))
    assert np.flatnonzero(model.spurious_traps).tolist() == traps
