import numpy as np
import pandas as pd
import pytest

import rltab
from tests.io.views import episodes

TWO = [[("a", "x", 1), ("b", "y", 2), ("ended", None)], [("b", "x", 3), ("ended", None)]]
TO_Z = [[("a", "x", 1), ("b", "y", 2), ("ended", "z")], [("b", "x", 3), ("cut", "a")]]


@pytest.mark.parametrize(
    "text",
    [
        "state,action,reward,done / a,x,1,0 / b,y,2,1 / b,x,3,1",
        "state,action,reward,done / a,x,1, / b,y,2,x / b,x,3,YES",
        "state,action,reward,terminal / a,x,1,False / b,y,2,1.0 / b,x,3,true",
        "ep,t,s,a,r,done / 10,0,b,x,3,1 / 9,10,b,y,2,1 / 9,9,a,x,1,0",
        "episode,state,action,reward,done / 1,a,x,1,0 / 2,b,x,3,1 / 1.0,b,y,2,1",
        "episode,state,action,reward,timeout / 1,a,x,1,0 / 1,b,y,2,0 / 2,b,x,3,0",
        ",step,state,action,reward,done / 0,1,a,x,1,0 / 1,2,b,y,2,1 / 0,1,b,x,3,1",
        "step,state,action,reward,done / 3,b,x,3,1 / 1,a,x,1,0 / 2,b,y,2,1",
    ],
)
def test_next_state_comes_from_the_next_row(read, text):
    assert episodes(read(text)) == TWO


@pytest.mark.parametrize(
    "text",
    [
        "s,a,r,sp / a,x,1,b / b,y,2,z / b,x,3,a",
        "Obs,ACT, Reward ,Next Obs,Done / a,x,1,b,no / b,y,2,z,yes / b,x,3,a,no",
        "s,a,r,s',done,terminated / a,x,1,b,0,0 / b,y,2,z,1,1 / b,x,3,a,1,0",
        "s,a,r,sp,done,truncated / a,x,1,b,0,0 / b,y,2,z,1,0 / b,x,3,a,1,1",
        "s,a,r,sp,terminated,truncated / a,x,1,b,0,0 / b,y,2,z,1,1 / b,x,3,a,0,1",
        "episode,state,action,reward / 1,a,x,1 / 1,b,y,2 / 1,z,, / 2,b,x,3 / 2,a,,",
        "state,action,reward / a,x,1 / b,y,2 / z / b,x,3 / a,NA,NA",
        "state,action,reward,done / a,x,1,0 / b,y,2,0 / z,,,1 / b,x,3,0 / a,,,",
        "state,action,reward,done / a,x,1,0 / b,y,2,1 / z,,,1 / b,x,3,0 / a,,,0",
        "ep,s,a,r,sp / 1,a,x,1,b / 1,b,y,2,z / 1,z,,, / 2,b,x,3,a",
        "ep,state,prev_action,reward / 1,a,start,0 / 1,b,x,1 / 1,z,y,2 / 2,b,start,0 / 2,a,x,3",
        "ep,state,action,reward / 1,a,, / 1,b,x,1 / 1,z,y,2 / 2,b,, / 2,a,x,3",
        "state,action,reward,done / a,,,0 / b,x,1,0 / z,y,2,1 / b,,,0 / a,x,3,0",
        "state,action,reward / a,, / b,x,1 / z,y,2 / b,, / a,x,3",
        "ep,day,s,a,r,sp / 1,Tue,a,x,1,b / 1,Mon,b,y,2,z / 2,Sun,b,x,3,a",
    ],
)
def test_an_ending_and_a_cut_off(read, text):
    log = read(text)
    assert episodes(log) == TO_Z
    assert list(log.action_labels) == ["x", "y"]


def test_a_reward_that_is_logged_on_arrival(read, refused):
    text = "ep,state,action,reward / 1,a,x, / 1,b,y,1 / 1,z,,2 / 2,b,x, / 2,a,,3"
    assert "--lagged-reward" in refused(text)
    assert episodes(read(text, lagged_reward=True)) == TO_Z


def test_a_lag_that_would_lose_a_reward_is_asked_about(read, refused):
    text = "ep,state,last_action,reward / 1,a,x,7 / 1,b,x,1 / 1,z,y,2 / 2,b,y,0 / 2,a,x,3"
    assert "lagged=True (--lagged)" in refused(text)
    assert episodes(read(text, lagged=True)) == TO_Z
    assert read(text, lagged=False, ends="terminated").returns().tolist() == [10, 3]


def test_a_placeholder_action_on_first_rows_is_asked_about(read, refused):
    text = "ep,s,a,r,done / 1,a,-1,0,0 / 1,b,x,1,0 / 1,z,y,2,1 / 2,b,-1,0,0 / 2,a,x,3,0"
    assert "--lagged" in refused(text)
    assert episodes(read(text, lagged=True)) == TO_Z


def test_rows_sorted_by_state_are_not_taken_for_episodes(refused):
    rows = [f"{s},x,1,{s if n % 8 else 1 - s}" for s in (0, 1) for n in range(24)]
    assert "--loose" in refused(" / ".join(["s,a,r,sp", *rows]))


def test_inferences_are_stated(read):
    notes = " ".join(read("s,a,r,sp,weather / a,x,1,b,dry / b,y,2,z,wet / b,x,3,a,dry / ").notes)
    for fact in ("3 rows gave 3", "never left: 'z'", "1 episode taken as cut off", "'weather'"):
        assert fact in notes


def test_last_rows_of_cut_off_episodes_are_set_aside(read):
    log = read("ep,s,a,r / 1,a,x,1 / 1,b,y,2 / 1,a,y,4 / 2,b,x,3 / 2,a,x,5 / 2,c,x,")
    assert episodes(log) == [
        [("a", "x", 1), ("b", "y", 2), ("cut", "a")],
        [("b", "x", 3), ("a", "x", 5), ("cut", "c")],
    ]
    assert any("Set aside 2 rows" in note for note in log.notes)


def test_stops_with_no_flag_are_asked_about(read, refused):
    text = "episode,state,action,reward / 1,a,x,1 / 1,b,y,2 / 2,b,x,3"
    assert "--ends terminated" in refused(text)
    assert episodes(read(text, ends="terminated")) == TWO
    assert episodes(read(text, ends="truncated")) == [[("a", "x", 1), ("cut", "b")]]
    assert "--ends" in refused("ep,s,a,r / 1,a,x,0 / 1,b,y,1 / 2,b,x,0 / 2,a,x,-1")


def test_an_unused_column_is_offered_as_the_missing_flag(refused):
    message = refused(
        "ep,s,a,r,vip,left / 1,a,x,1,true,false / 1,b,y,2,true,true / 2,b,x,3,false,false"
    )
    assert "--terminated left" in message
    assert "column 'r'" not in message


def test_a_time_limit_makes_no_rare_state_terminal(read):
    rows = [f"{n},a,x,-1,b / {n},b,x,-1,{end}" for n, end in enumerate("aabz")]
    assert not read(" / ".join(["ep,s,a,r,sp", *rows])).terminated.any()


def test_one_step_logs(read, refused):
    each = [[("a", "x", 1), ("ended", None)], [("b", "y", 2), ("ended", None)]]
    assert episodes(read("state,action,reward,pscore / a,x,1,0.5 / b,y,2,25%")) == each
    assert episodes(read("episode,state,action,reward / 7,a,x,1 / 8,b,y,2")) == each
    plain = "state,action,reward / a,x,1 / b,y,2"
    assert "--one-step" in refused(plain)
    assert episodes(read(plain, one_step=True)) == each
    assert episodes(read(plain, one_step=False)) == [[("a", "x", 1), ("cut", "b")]]
    assert episodes(read("time,s,a,r / 2,a,x,1 / 1,b,y,2", one_step=True)) == each
    assert read("arm,reward / x,1 / y,0", state=[]).n_states == 1


@pytest.mark.parametrize("states", [2, 5, 50])
def test_shuffled_transitions_are_not_taken_for_episodes(states):
    rng = np.random.default_rng(states)
    path = rng.integers(0, states, (30, 21))
    frame = pd.DataFrame({"s": path[:, :-1].ravel(), "a": 0, "r": 1.0, "sp": path[:, 1:].ravel()})
    assert rltab.read_log(frame).n_episodes <= 30
    mixed = frame.sample(frac=1, random_state=0)
    with pytest.raises(rltab.InputError, match=r"broken chain.*--start.*--loose"):
        rltab.read_log(mixed)
    log = rltab.read_log(mixed, start={0: 3, 1: 1})
    assert (len(log), log.start[:2].tolist()) == (600, [0.75, 0.25])
    assert rltab.inspect(log).mean_return is None
    assert rltab.read_log(mixed, loose=True).start == pytest.approx(np.bincount(frame.s) / 600)


@pytest.mark.parametrize(
    ("text", "column", "role"),
    [
        ("s,a,r,sp,patient / a,x,1,b,1 / b,x,1,a,1 / a,x,1,b,2 / b,x,1,a,2", "patient", "episode"),
        ("s,a,r,sp,k / a,x,1,b,p / b,x,1,a,p / a,x,1,b,q / b,x,1,b,q / a,x,1,a,u", "k", "episode"),
        ("s,a,r,pscore,user_id / a,x,1,1,7 / b,x,1,1,8 / a,x,1,1,7 / b,x,1,1,8", "user", "episode"),
        ("ep,s,a,r,sp,won / 1,a,x,1,b,0 / 1,b,x,1,a,1 / 2,a,x,1,b,0", "won", "terminated"),
        ("s,a,r,sp,finished / a,x,1,b,0 / b,x,1,a,1 / a,x,1,b,0", "finished", "terminated"),
        (
            "ep,s,a,r,quit / 1,a,x,1,no / 1,b,x,2,yes / 2,a,x,3,no / 2,b,x,1,no",
            "quit",
            "terminated",
        ),
        (
            "session,s,a,r,who / 1,a,x,1,p / 2,b,x,2,p / 1,a,x,3,q / 2,a,x,4,q / "
            "1,b,x,5,u / 2,b,x,6,u",
            "who",
            "episode",
        ),
        ("ep,s,a,r,done,n / 1,b,x,1,0,2 / 1,a,x,2,0,1 / 1,b,x,3,1,3", "n", "step"),
    ],
)
def test_a_column_that_would_change_the_reading_is_asked_about(read, refused, text, column, role):
    message = refused(text)
    assert f"--{role} {column}" in message
    column = message.split("'")[1]
    assert episodes(read(text, **{role: column})) != episodes(read(text, ignore=column))


def test_a_column_that_would_change_nothing_is_let_be(read):
    log = read("s,a,r,sp,patient,won / a,x,1,b,1,0 / b,y,2,z,1,1 / b,x,3,a,2,0")
    assert episodes(log) == TO_Z


@pytest.mark.parametrize(
    "times",
    [
        ("9", "10", "11.5"),
        ("week 9", "week 10", "week 11"),
        ("2024-09-30", "2024-10-01 08:00", "2024-10-01T09:00"),
        ("2024-01-01T10:00+02:00", "2024-01-01T09:00Z", "2024-01-01T08:00-05:00"),
        ("30/09/2024", "1/10/2024", "02/01/2025"),
        ("9/30/24", "10/1/24", "1/2/25"),
        ("03.02.2024", "02.03.2024", "01.04.2024"),
        ("30 Apr 2024", "1 May 2024", "2 Aug 2024"),
        ("9:05", "10:00", "13:30"),
        ("11:00 AM", "12:30 PM", "1:15 PM"),
    ],
)
def test_dates_and_times_order_the_rows(read, times):
    rows = [f"1,{times[place]},s,x,{place},{int(place == 2)}" for place in (1, 2, 0)]
    assert read(" / ".join(["ep,time,s,a,r,done", *rows])).reward.tolist() == [0, 1, 2]


def test_a_date_and_a_time_in_two_columns(read):
    rows = "1,2024-01-02,8:00,s,x,2,1 / 1,2024-01-01,10:00,s,x,1,0 / 1,2024-01-01,9:00,s,x,0,0"
    assert read(f"ep,date,time,s,a,r,done / {rows}").reward.tolist() == [0, 1, 2]


def test_a_date_that_reads_two_ways(read, refused):
    text = "ep,date,s,a,r / 1,01/02/2024,s,x,1 / 1,02/01/2024,s,x,2"
    assert "--date-format" in refused(text, ends="terminated")
    assert read(text, ends="terminated", date_format="%d/%m/%Y").reward.tolist() == [2, 1]
    assert read(text, ends="terminated", date_format="%m/%d/%Y").reward.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s,a,r,pscore / a,x,1,0.5 / a,x,1,0", "'pscore', row 3: the propensity 0 is not in"),
        ("s,a,r,pscore / a,x,1,1.5", "'pscore', row 2: the propensity 1.5"),
        ("s,a,r,pscore / a,x,1,", "'pscore', row 2: the propensity is missing"),
        ("ep,t,s,a,r / 1,1,a,x,1 / 1,0,a,x,1 / 1,1,b,x,1", "'t', row 4: repeated step"),
        ("ep,t,s,a,r,done / 1,1,a,x,,1 /  / 1,0,a,x,1,0", "'r', row 2: the reward is missing"),
        ("title /  / s,a,r,done /  / a,x,1,0 / a,x,NaN,1", "'r', row 6: the reward is missing"),
        ("s,a,r,done / a,x,inf,1", "'r', row 2: 'inf' is not a number"),
        ("ep,s,a,r,sp / 1,a,x,1,b / 1,c,x,1,a", "'sp', row 2: broken chain"),
        ("s,a,r,sp,terminated,truncated / a,x,1,b,0,0 / c,x,1,a,1,0", "'sp', row 2: broken chain"),
        ("s,a,r,sp / a,x,1, / b,x,1,", "'sp', row 2: the column is empty"),
        ("ep,s,a,r,done / 1,a,x,1,1 / 1,b,x,1,1", "'done', row 2: the flag is set"),
        ("s,a,r,done / a,x,1,0 / b,x,1,maybe", "'done', row 3: 'maybe' is not a flag"),
        ("s,a,r,done / a,x,1,0 / b,x,1, / b,x,1,1", "'done', row 3: the flag is missing"),
        ("ep,s,a,r,done / 1,a,,,0 / 1,b,x,1,0 / 1,a,,,0 / 1,b,x,1,1", "'a', row 4: the action is"),
        ("ep,s,a,r,done / 1,a,x,1,0 / ,b,x,1,1", "'ep', row 3: the episode id is missing"),
        ("ep,s,a,r,done / 1,a,x,1,0 / NA,b,x,1,1", "'ep', row 3: the episode id is missing"),
        ("t,s,a,r,done / 1,a,x,1,0 / 2,a,x,1,1 / 0,a,x,1,0 / 2,a,x,1,1 / 1,a,x,1,0", "--episode"),
        ("s,a,r,done / a,x,1,1 / ,,1,", "'a', row 3: the action is empty"),
        ("s,a,r,done", "the log is empty"),
    ],
)
def test_a_fault_is_named_by_column_and_row(refused, text, expected):
    assert expected in refused(text)
