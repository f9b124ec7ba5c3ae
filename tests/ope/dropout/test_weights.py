"""Weights for drop-out, against known chances of staying and known gains."""

import numpy as np
import pandas as pd
import pytest

import rltab
from bench.study.dropout import frail, relapses, unanswered
from bench.study.trial import holds
from rltab.ope.estimators.modelled import modelled_log

SETTINGS = {"gamma": 1, "horizon": None, "delta": 0.05, "reward_range": None, "value_range": None}


def test_without_a_cause_the_weights_are_kaplan_and_meiers():
    """Of 24 episodes 4 end at once, and 8 of the other 20 lack their next state."""
    rows = [(k, 0, k < 4, 4 <= k < 12) for k in range(24)] + [
        (k, 1, True, False) for k in range(12, 24)
    ]
    table = pd.DataFrame(rows, columns=["episode", "step", "terminated", "truncated"])
    log = rltab.read_log(table.assign(state=0, action=table.episode % 2, reward=1.0))
    rows = modelled_log(log, 0, **SETTINGS).sample
    ended = rows.log.terminated & (rows.step == 0)
    # The 16 episodes that left a row stand for all 24.
    np.testing.assert_allclose(rows.presence / 16, np.where(ended, 1, 20 / 12) / 24)


def test_the_weights_are_one_over_the_chance_of_staying():
    table, settings, _ = unanswered(np.random.default_rng(0), rows=20_000)
    rows = modelled_log(rltab.read_log(table, **settings), 0, **SETTINGS).sample
    true = 1 + np.exp(rows.log.columns["state"].values - 1.5)
    np.testing.assert_allclose(
        np.quantile(rows.presence / true * true.mean(), [0.05, 0.95]), 1, atol=0.05
    )


@pytest.mark.parametrize(
    ("make", "how"),
    [
        (frail, {"by_action": False, "episodes": 8000}),
        (frail, {"by_action": True, "randomised": False, "episodes": 8000}),
        (unanswered, {"discrete": True, "rows": 20_000}),
        (unanswered, {"by_action": True, "randomised": False, "rows": 20_000}),
    ],
)
def test_drop_out_that_the_columns_explain_gives_the_true_gain(make, how):
    table, settings, gain = make(np.random.default_rng(1), **how)
    found = rltab.fit(table, **settings)
    assert not any(check.withholds for check in found.checks)
    assert holds(found.gain, gain(found.policy))
    assert found.gain.standard_error < 0.1
    assert any("predict drop-out" in note for note in found.notes)


def test_lost_next_states_do_not_make_a_tables_endings_seem_commoner():
    table, settings, gain = relapses(np.random.default_rng(0), episodes=20_000)
    found = rltab.fit(table, **settings)
    assert not any(check.withholds for check in found.checks)
    chain = np.array([[0.7, 0.25], [0.25, 0.45]])
    assert holds(
        found.baseline, 0.75 * sum(np.linalg.matrix_power(chain, t) for t in range(30)).sum() / 2
    )
    assert abs(found.gain.value - gain(found.policy)) < 3 * found.gain.standard_error


def test_evaluate_weights_a_table_whose_outcomes_go_missing_by_state():
    table, settings, _ = unanswered(np.random.default_rng(2), discrete=True, rows=20_000)
    found = rltab.evaluate(rltab.read_log(table, **settings), [1, 1, 1])
    assert holds(found, 0.2)
    assert found.high - found.low < 0.1  # those who answered average −0.03


@pytest.mark.parametrize("column", [None, "noise"])
def test_drop_out_by_the_action_is_withheld_unless_named_columns_explain_it(column):
    rng = np.random.default_rng(3)
    table, *_ = frail(rng, by_action=True)
    table["noise"] = rng.normal(size=len(table["frail"]))
    found = rltab.fit(table, gamma=1, adjust_for=column, method="tree")
    assert found.verdict == "cannot tell"
    assert "adjust_for" in found.reason


def test_a_column_that_explains_only_part_of_it_is_not_enough():
    rng = np.random.default_rng(4)
    table, *_ = frail(rng, by_action=True)
    table["frail"] = np.where(rng.random(len(table["frail"])) < 0.3, 1, table["frail"])
    assert "cut off" in rltab.fit(table, gamma=1, adjust_for="frail").reason
