import numpy as np
import pytest
from numpy.testing import assert_allclose

from rltab import InputError, Log

GOOD = {"state": [0, 1], "action": [0, 1], "reward": [1.0, 2.0], "next_state": [1, 2]}


def test_episodes_stop_at_a_flag_or_a_broken_chain():
    log = Log.from_arrays(
        state=[0, 1, 2, 0, 0, 1],
        action=[0] * 6,
        reward=[1, 2, 3, 4, 5, 6],
        next_state=[1, 2, 0, 3, 1, -1],
        terminated=[0, 1, 0, 0, 0, 1],
    )
    assert (len(log), log.n_states, log.n_episodes) == (6, 4, 3)
    assert log.truncated.tolist() == [0, 0, 0, 1, 0, 0]
    assert_allclose(log.returns(0.5), [2, 5, 8])
    assert_allclose(log.start, [2 / 3, 0, 1 / 3, 0])
    assert log.select([2, 0]).returns().tolist() == [11, 3]


def test_interleaved_episodes_are_brought_together():
    log = Log.from_arrays([0, 5, 1, 6], [0] * 4, [1, 10, 2, 20], [1, 6, 2, 7], episode=list("baba"))
    assert log.returns().tolist() == [3, 30]
    assert log.to_frame()["episode"].tolist() == list("bbaa")


def test_a_log_keeps_its_own_copy():
    reward = np.ones(2)
    log = Log.from_arrays(**GOOD | {"reward": reward})
    reward[:] = 0
    assert log.returns().tolist() == [2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict.fromkeys(GOOD, ()), "the log is empty"),
        ({"reward": [1, np.nan]}, "reward, row 1: nan is not a finite number"),
        ({"reward": [-np.inf, 1]}, "reward, row 0: -inf"),
        ({"reward": [1]}, r"reward must have shape \(2,\)"),
        ({"state": [0, -1]}, "state, row 1: -1 is out of range"),
        ({"state": [0, 0.5]}, "not a whole number"),
        ({"state": ["a", "b"]}, "read_log takes text labels"),
        ({"state": [0, 10**12]}, "read_log takes any labels"),
        ({"n_states": 2}, "next_state, row 1: 2 is out of range"),
        ({"n_actions": 1}, "action, row 1: 1 is out of range"),
        ({"next_state": [1, -1]}, "only a terminated row"),
        ({"n_states": 10**6, "n_actions": 10**6}, "past the limit"),
        ({"propensity": [0.5, 0]}, r"propensity, row 1: 0.0 is not in \(0, 1\]"),
        ({"terminated": [0, 2]}, "neither 0 nor 1"),
        ({"episode": [7, 7], "terminated": [1, 0]}, "terminated, row 0"),
        ({"episode": [7, 7], "next_state": [2, 2]}, "next_state, row 0: broken chain"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        Log.from_arrays(**GOOD | change)


@pytest.mark.parametrize("length", [1, 2, 31])
@pytest.mark.parametrize("chosen", [[0, 2, 3], [3, 0, 0], [-1, 1]])
def test_selected_episodes_keep_their_rows_and_returns(length, chosen):
    reward, zeros = np.random.default_rng(0).normal(size=(4, length)), np.zeros(4 * length)
    episode = np.repeat(np.arange(4), length)
    part = Log.from_arrays(zeros, zeros, reward.ravel(), zeros, episode=episode).select(chosen)
    np.testing.assert_array_equal(part.reward, reward[chosen].ravel())
    steps = np.arange(length)
    to_go = reward[chosen] @ np.tril(0.9 ** (steps[:, None] - steps))
    np.testing.assert_allclose(part.returns_to_go(0.9), to_go.ravel())
    assert part.return_range(0.9) == pytest.approx((to_go.min(), to_go.mean(), to_go.max()))
