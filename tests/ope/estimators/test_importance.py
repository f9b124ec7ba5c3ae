import numpy as np
import pytest

from rltab import InputError, Log, evaluate, simulate
from rltab.envs import models
from tests.ope.logs import bandit_log, episodes_log

POLICY = np.array([[0.75, 0.25], [0.5, 0.5]])
# Ratios: (1.5, 2), (0.5,) and (1.5, 0.625).
LOG = episodes_log(
    [
        [(0, 0, 1.0, 1, 0.5), (1, 1, 2.0, -1, 0.25)],
        [(0, 1, 4.0, -1, 0.5)],
        [(0, 0, 0.0, 1, 0.5), (1, 0, 8.0, -1, 0.8)],
    ]
)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("is", (3 * 2 + 0.5 * 4 + 0.9375 * 4) / 3),
        ("pdis", (1.5 + 3 + 0.5 * 4 + 0.9375 * 4) / 3),
        ("wis", (3 * 2 + 0.5 * 4 + 0.9375 * 4) / 4.4375),
    ],
)
def test_by_hand(method, expected):
    assert evaluate(LOG, POLICY, gamma=0.5, method=method).value == pytest.approx(expected)


def test_weighted_doubly_robust_by_hand():
    q = np.array([[1.0, 3.0], [2.0, 4.0]])  # so V is 1.5 and 3
    first = (1.5 * (1 + 1.5 - 1) + 0.5 * (4 - 3) + 1.5 * (1.5 - 1)) / 3.5
    second = (3 * (2 - 4) + 0.9375 * (8 - 2)) / 4.4375  # the short episode keeps its weight
    found = evaluate(LOG, POLICY, gamma=0.5, method="wdr", q=q)
    assert found.value == pytest.approx(1.5 + first + 0.5 * second)


def test_effective_sample_size_and_horizon():
    found = evaluate(LOG, POLICY, gamma=1, method="is")
    assert found.ess == pytest.approx(4.4375**2 / (9 + 0.25 + 0.9375**2))
    assert not found.reliable
    first_step = evaluate(LOG, POLICY, gamma=1, method="is", horizon=1)
    assert (first_step.value, first_step.horizon) == (pytest.approx((1.5 + 2) / 3), 1)


def test_a_cut_off_log_is_valued_over_its_steps_and_says_so():
    log = simulate(models.chain(), episodes=50, max_steps=7, seed=0)
    found = evaluate(log, np.full((6, 2), 0.5), gamma=0.9, method="pdis")
    assert found.value == pytest.approx(log.returns(0.9).mean())
    assert found.horizon == 7
    assert found.ess == pytest.approx(50)


@pytest.mark.parametrize("method", ["is", "pdis", "wis", "dr", "wdr", "auto", "occupancy_dr"])
def test_an_action_never_logged_leaves_the_whole_range_open(method):
    log = bandit_log([0] * 40, [0, 1] * 20, propensity=[1] * 40, n_actions=2)
    found = evaluate(log, [1], method=method)
    assert (found.low, found.high, found.uncovered, found.reliable) == (0, 1, 1, False)


def test_a_small_share_of_an_action_out_of_reach_is_reported():
    action = np.arange(1000) % 2
    log = bandit_log(action, action, propensity=np.full(1000, 0.5), n_actions=3)
    assert evaluate(log, [[0.9, 0.08, 0.02]]).uncovered == pytest.approx(0.02)


def test_an_impossible_value_is_flagged_and_its_interval_is_possible():
    log = bandit_log([0, 0, 1, 1], [1, 1, 0, 0], propensity=[0.1, 0.1, 0.9, 0.9])
    found = evaluate(log, [0], method="is")
    assert found.value == 5
    assert 0 <= found.low < found.high <= 1
    assert "outside" in found.warnings[-1]


def test_weights_refuse_loose_transitions_and_overflow():
    loose = Log.from_arrays([0, 1], [0, 0], [1, 0], [0, 1], start=0)
    with pytest.raises(InputError, match="loose"):
        evaluate(loose, [0, 0], method="wis")
    long = episodes_log([[(0, 0, 1.0, 0, 0.01)] * 400])
    with pytest.raises(InputError, match="overflow"):
        evaluate(long, [0], method="is")


def test_propensities_that_do_not_fit_the_log_are_flagged():
    action = np.arange(400) % 2
    found = evaluate(bandit_log(action, action / 4, propensity=np.full(400, 0.2)), [1])
    assert "average 2.5 and not 1" in found.warnings[0]
