"""What estimators say of values that the log cannot show, and of ranges that it contradicts."""

import numpy as np
import pytest

import rltab
from rltab.envs import models

ROW = np.arange(900)
ACTION = np.random.default_rng(0).integers(0, 2, 900)


@pytest.mark.parametrize("method", ["dr", "wdr"])
def test_a_cut_off_into_an_unknown_state_widens_the_interval(method):
    # Action 1 pays 2 at each of three steps, but the log stops before the third.
    columns = {"episode": ROW // 2, "state": ROW % 2, "next_state": ROW % 2 + 1}
    columns["truncated"] = ROW % 2
    log = rltab.read_log(columns | {"action": ACTION, "reward": ACTION + 1.0})
    found = rltab.evaluate(log, [1, 1, 1], gamma=1, horizon=3, method=method)
    assert found.low <= 6 <= found.high + 1e-9
    assert not found.reliable
    assert not rltab.fit(log).doubly_robust.reliable


@pytest.mark.parametrize("q", [None, [[1.0, 2.0]]])
def test_doubly_robust_refuses_a_loop_that_pays_for_ever(q):
    log = rltab.Log.from_arrays(0 * ROW, ACTION, ACTION + 1.0, 0 * ROW, truncated=ROW % 3 == 2)
    with pytest.raises(rltab.InfiniteValueError):
        rltab.doubly_robust(log, [1], gamma=1, q=q)


def test_a_value_range_that_the_log_contradicts_is_refused():
    log = rltab.simulate(models.lake(), episodes=3000, seed=0)
    with pytest.raises(rltab.InputError, match="outside value_range"):
        rltab.fit(log, value_range=(0, 0.01))


def test_a_policy_that_was_never_seen_has_no_narrow_gain():
    log = rltab.Log.from_arrays(
        [1, 0, 1, 1, 0], [1, 0, 0, 1, 0], [-1, 5, -2, -1, 5], [0, -1, 1, 0, -1],
        terminated=[0, 1, 0, 0, 1],
    )  # fmt: skip
    found = rltab.fit(log)
    assert found.gain.low <= found.value.low - found.baseline.low
