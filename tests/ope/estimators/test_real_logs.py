"""The figures published with the public logs."""

from dataclasses import replace

import numpy as np
import pytest

from rltab import behaviour_cloning, evaluate, read_log

SHOP = {"state": "", "action": "item_id", "reward": "click", "propensity": "propensity_score"}
UNIFORM = np.full((1, 34), 1 / 34)


def figures(log, policy):
    plain, weighted = (evaluate(log, policy, gamma=1, method=method) for method in ("is", "wis"))
    return plain.value, weighted.value, weighted.ess


@pytest.fixture(scope="module")
def thompson(shared_data):
    return read_log(shared_data / "real/obd_men_bts.csv.gz", one_step=True, **SHOP)


def test_shop_figures(shared_data, thompson):
    uniform = read_log(shared_data / "real/obd_men_random.csv.gz", one_step=True, **SHOP)
    assert figures(uniform, UNIFORM) == pytest.approx((0.0046, 0.0046, 10_000))
    assert figures(thompson, UNIFORM) == pytest.approx((0.003009, 0.003189, 655.7), rel=2e-4)
    item = evaluate(thompson, [thompson.action_labels.code(0)], method="is")
    found = item.value, item.standard_error, item.ess
    assert found == pytest.approx((0.010608, 0.007354, 63.4), rel=1e-3)


def test_the_uniform_policy_is_held_by_a_useful_interval(thompson):
    found = evaluate(thompson, UNIFORM, reward_range=(0, 1))
    assert 0 < found.low < 0.0046 < found.high < 0.015


@pytest.mark.parametrize(
    ("dose", "expected"), [("high", (11.7615, 10.4538, 28.3)), ("medium", (22.0663, 9.3252, 47.6))]
)
def test_methadone_figures(shared_data, dose, expected):
    log = read_log(
        shared_data / "real/ctn_methadone_weekly.csv", episode="who", step="week", action="dose",
        state=["prev_dose", "prev_urine"], reward="opioid_free", ends="terminated",
        ignore=["left_treatment", "end_of_window"],
    )  # fmt: skip
    policy = np.full(log.n_states, log.action_labels.code(dose))
    found = figures(log, policy)
    assert found[:2] == pytest.approx(expected[:2], abs=1e-4)
    assert found[2] == pytest.approx(expected[2], abs=0.05)
    for method in ("auto", "is", "dr"):
        estimate = evaluate(log, policy, gamma=1, horizon=23, method=method)
        assert 0 <= estimate.low < estimate.high <= 23


def test_tic_tac_toe_figures(shared_data):
    log = read_log(shared_data / "real/tictactoe.csv.gz")
    policy, empty = behaviour_cloning(log).policy.probs.copy(), log.state_labels.code("." * 9)
    propensity = np.where(log.state == empty, 1 / 9, policy[log.state, log.action])
    policy[empty] = np.arange(9) == log.action_labels.code("c5")
    found = figures(replace(log, propensity=propensity), policy)
    assert found == pytest.approx((0.31806, 0.31988, 11_048), rel=2e-5)
