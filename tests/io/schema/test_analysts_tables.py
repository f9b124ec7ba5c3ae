"""Tables as analysts keep them, which must be read rightly or not at all."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import rltab
from tests.io.views import episodes

GAP = "(missing)"


def one_episode(names, times, order=range(4)):
    """Return a table whose rewards are 0, 1, 2 and 3 in the true order."""
    return " / ".join([f"ep,{names},s,a,r", *(f"1,{times[n]},s,x,{n}" for n in order)])


HALVES = [
    ("year,week", ["2023,51", "2023,52", "2024,1", "2024,2"]),
    ("week,FiscalYear", ["30,2023", "40,2023", "20,2024", "25,2024"]),
    ("day,time", ["1,09:00", "1,17:00", "2,08:00", "2,12:00"]),
    (
        "time,visit_date",
        ["14:00,2024-01-01", "09:00,2024-02-01", "11:00,2024-03-01", "10:00,2024-04-01"],
    ),
    ("year,month,day", ["2023,11,20", "2023,12,15", "2024,1,10", "2024,2,5"]),
]
CLOCKS = [
    ("time", ["23:10", "23:50", "00:20", "01:00"]),
    ("week", ["51", "52", "1", "2"]),
    ("day,hour", ["1,9", "1,17", "2,8", "2,12"]),
    ("time,round", ["3.5,1", "1.5,2", "2.5,3", "0.5,4"]),
]


@pytest.mark.parametrize(("names", "times"), HALVES + CLOCKS)
def test_a_guessed_step_never_reorders_an_ordered_log(read, names, times):
    assert read(one_episode(names, times), ends="terminated").reward.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(("names", "times"), HALVES)
def test_a_shuffled_log_is_sorted_by_the_whole_time(read, names, times):
    log = read(one_episode(names, times, [3, 0, 2, 1]), ends="terminated")
    assert log.reward.tolist() == [0, 1, 2, 3]


def test_a_log_sorted_by_half_of_its_time_is_asked_about(refused):
    assert "step='year,week'" in refused(one_episode(*HALVES[0], [2, 3, 0, 1]), ends="terminated")


def test_a_duration_called_time_does_not_sort_the_rows(read, refused):
    text = one_episode("time", [12.5, 14.25, 11, 13.75])
    assert "say step=''" in refused(text, ends="terminated")
    flagged = one_episode("time,done", ["12.5,0", "14.25,0", "11,0", "13.75,1"])
    assert read(flagged).reward.tolist() == [0, 1, 2, 3]


def test_a_named_step_is_obeyed(read):
    log = read(one_episode(*HALVES[0]), step="week", ends="terminated")
    assert log.reward.tolist() == [2, 3, 0, 1]


def test_a_new_year_starts_no_episode(read):
    rows = "2023,52,s,x,0,0 / 2024,1,s,x,1,1"
    assert read(f"year,week,s,a,r,done / {rows} / {rows}").lengths.tolist() == [2, 2]


def test_a_clock_that_only_ever_goes_back_is_asked_about(refused):
    assert "--step week" in refused("ep,week,s,a,r / 1,52,s,x,0 / 1,1,s,x,1", ends="terminated")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "Total,24"),
        ("", "Grand total:,24"),
        ("", "Average,2"),
        ("", "Yhteensä,24"),
        ("", ",24"),
        ("Total,24 / ", ""),
        ("", "Subtotal,24 / Total,24"),
    ],
)
def test_totals_are_no_decisions(read, before, after):
    log = read(f"a,r / {before}{'mail,1 / call,3 / ' * 6}{after}", state="", one_step=True)
    assert (len(log), list(log.action_labels)) == (12, ["call", "mail"])
    assert any("of totals" in note for note in log.notes)


def test_a_totals_row_may_sum_the_flags_too(read):
    assert len(read("s,a,r,done / a,x,1,1 / b,y,2,1 / Total,,3,2")) == 2


def test_an_action_may_be_called_total(read):
    log = read("a,r / total,1 / partial,3 / total,2", state="", one_step=True)
    assert list(log.action_labels) == ["partial", "total"]


@pytest.mark.parametrize("start", [9 * 10**17, 10**30])
@pytest.mark.parametrize("scale", [0, 2])
def test_long_decimal_ids_stay_apart(start, scale):
    ids = pa.array([Decimal(start + n) for n in (1, 1, 2)], pa.decimal128(38, scale))
    table = pa.table({"episode": ids, "s": ids, "a": [0] * 3, "r": [1, 2, 4]})
    log = rltab.read_log(table, ends="terminated")
    assert log.returns().tolist() == [3, 4]
    assert [int(label) for label in log.state_labels] == [start + 1, start + 2]


@pytest.mark.parametrize(
    "stem", ["170000000000000000", "1700000000.00000000", "2024-01-01 00:00:00.00000000"]
)
def test_nanosecond_steps_stay_apart(read, stem):
    text = one_episode("t", [f"{stem}{n}" for n in range(4)], [2, 0, 3, 1])
    assert read(text, ends="terminated").reward.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("bins", [None, [50], 2])
def test_a_gap_in_the_state_is_a_value(read, bins, tmp_path):
    rows = [
        f"{age},{a},{int(a == best)}"
        for age, best in (("30", "x"), ("", "y"), ("70", "x"))
        for a in "xy"
    ]
    log = read(" / ".join(["age,a,r", *rows]), state="age", bins=bins, one_step=True)
    policy = rltab.solve(log).policy
    policy.to_csv(tmp_path / "policy.csv")
    saved = rltab.load(policy.save(tmp_path / "saved"))
    for each in (policy, saved, rltab.read_policy(tmp_path / "policy.csv")):
        assert [each(age) for age in (30, None, np.nan, pd.NA, GAP)] == [*"xyyyy"]
        assert each.apply({"age": [None, 70.0]})["action"].tolist() == ["y", "x"]
    rltab.write_log(log, tmp_path / "again.csv")
    assert rltab.read_log(tmp_path / "again.csv", state="age").state_labels[2] == GAP


def test_an_episode_may_pass_through_a_gap(read):
    assert episodes(read("ep,s,a,r,sp,done / 1,a,x,1,,0 / 1,,x,2,,1")) == [
        [("a", "x", 1), (GAP, "x", 2), ("ended", None)]
    ]
    assert episodes(read("u,v,a,r,next_u,next_v / 1,2,x,1,3, / 3,,x,2,,")) == [
        [((1, 2), "x", 1), ((3, GAP), "x", 2), ("ended", None)]
    ]


@pytest.mark.parametrize(
    ("cells", "action", "reward"), [("y,", 1, np.nan), (",5", -1, 5), (",", -1, np.nan)]
)
def test_a_row_that_lacks_something_cuts_its_episode_off(read, refused, cells, action, reward):
    text = f"ep,s,a,r,done / 1,a,x,1,0 / 1,b,{cells},0 / 1,c,x,3,1 / 2,a,y,4,1"
    message = refused(text)
    assert "--missing drop" in message
    assert " 0" not in message
    log = read(text, missing="drop")
    assert episodes(log) == [[("a", "x", 1), ("cut", "b")], [("a", "y", 4), ("ended", None)]]
    aside = log.unfinished
    np.testing.assert_equal([aside.action, aside.reward, aside.numbers], [[action], [reward], [0]])
    assert sum(note.startswith("Set aside 1 row") for note in log.notes) == 2


def test_yes_and_no_are_rewards_and_unknowns_are_missing(read, refused):
    text = "a,r / x,Y / x,U / y,n / y,"
    assert "row 3: the reward is missing" in refused(text, state="")
    log = read(text, state="", missing="drop")
    assert (log.reward.tolist(), log.unfinished.numbers.tolist()) == ([1, 0], [1, 3])


def test_several_action_columns(read):
    log = read("drug,dose,r / Y,1,1 / N,10,2 / N,2,3", state="", action="drug,dose")
    assert list(log.action_labels) == ["('N', 2)", "('N', 10)", "('Y', 1)"]
    assert log.action_labels.code(("N", 10)) == 1


def test_a_pattern_names_many_columns(read, refused):
    text = "x1,X2,xy,z,action,reward / 1,2,3,4,go,5"
    assert read(text, state="x*", ignore="xy", one_step=True).state_labels.names == ("x1", "X2")
    assert read(text, state="x?,z", one_step=True).state_labels[0] == (1, 2, 3, 4)
    assert read(text, state="*", one_step=True).state_labels[0] == (1, 2, 3, 4)
    assert "names 'w*'" in refused(text, state="w*")


def test_a_trial_kept_one_row_a_patient(read, refused):
    text = "sex,A1,resp2,A2,Y1,Y2,Y / f,p,no,q,1,2,7 / m,q,yes,NA,3,,8 / f,q,yes,,5,1,{}"
    how = {"state": "sex,resp{}", "action": "A{}", "propensity": 0.5}
    log = read(text.format(9), reward="Y", **how)
    assert log.state_labels.names == ("stage", "previous_action", "sex", "resp")
    assert episodes(log)[:2] == [
        [((1, GAP, "f", GAP), "p", 0), ((2, "p", "f", "no"), "q", 7), ("ended", None)],
        [((1, GAP, "m", GAP), "q", 8), ("ended", None)],
    ]
    late = read(
        text.format(9).replace("resp2", "resp"), reward="Y", **how | {"state": "sex,resp{2}"}
    )
    assert episodes(late) == episodes(log)
    assert read(text.format(9), cost="Y{}", **how).reward.tolist() == [-1, -2, -3, -6]
    assert "'Y', row 4: the reward is missing" in refused(text.format(""), reward="Y", **how)


@pytest.mark.parametrize("state", ["Level", "Level,Topic"])
def test_new_level_need_not_be_the_next_level(read, state):
    rows = [f"1,{level},a,{new},x,1" for level, new in ((3, 0), (3, 0), (4, 1))]
    text = " / ".join(["ep,Level,Topic,NewLevel,a,r", *rows])
    log = read(text, state=state, ends="terminated")
    assert (log.state.tolist(), log.next_state.tolist()) == ([0, 0, 1], [0, 1, -1])


def test_new_level_may_be_the_next_level(read, refused):
    head, rows = "ep,Level,NewLevel,a,r", ["1,3,4,x,1", "1,4,5,x,1"]
    assert read(" / ".join([head, *rows]), state="Level").n_states == 3
    assert "If 'NewLevel' is not the state arrived in, say next_state=''" in refused(
        " / ".join([head, *rows[::-1]]), state="Level"
    )
