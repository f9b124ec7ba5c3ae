import numpy as np
import pandas as pd
import pytest

import rltab


def states(read, *cells, **options):
    rows = [f"{cell},x,1,1" for cell in cells]
    log = read(" / ".join(["state,action,reward,done", *rows]), **options)
    return [log.state_labels[code] for code in log.state]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (("3", "1000000000000", "-1"), [3, 10**12, -1]),
        (("9007199254740993", "9007199254740992.0"), [2**53 + 1, 2**53]),
        (("1", "1.0", " 2.00 "), [1, 1, 2]),
        (("1.000000000000000000e+01", "10", "2e1"), [10, 10, 20]),
        (("0.5", "2"), [0.5, 2.0]),
        (("007", "7"), ["007", "7"]),
        (("0x10", "16"), ["0x10", "16"]),
        (("1", "1.0", "end"), ["1", "1", "end"]),
        (("NA", "None", "null"), ["NA", "None", "null"]),
        (("caf\u00e9", "cafe\u0301", "\u00a0caf\u00e9\u200b"), ["caf\u00e9"] * 3),
        (("99999999999999999999", "1"), ["99999999999999999999", "1"]),
    ],
)
def test_cells_become_labels(read, cells, expected):
    found = states(read, *cells)
    assert [(label, type(label)) for label in found] == [(label, type(label)) for label in expected]


def test_two_spellings_of_a_decimal_are_asked_about(read):
    with pytest.raises(rltab.InputError, match="--labels numbers"):
        states(read, "1.1", "1.10")
    assert states(read, "1.1", "1.10", labels="text") == ["1.1", "1.10"]
    assert states(read, "1.1", "1.10", "007", labels="numbers") == [1.1, 1.1, 7]


@pytest.mark.parametrize("cell", ["#REF!", "1.23457E+12"])
def test_a_spreadsheets_damage_is_no_label(read, cell):
    with pytest.raises(rltab.InputError, match=r"row 3: .*spreadsheet"):
        states(read, "1", cell)


@pytest.mark.parametrize("cells", [("wait", "WAIT"), ("wait", "wait."), ("1", "NaN")])
def test_doubtful_labels_are_kept_with_a_warning(read, cells):
    with pytest.warns(UserWarning, match=cells[1]):
        assert states(read, *cells) == list(cells)


def test_a_word_among_numbered_episodes_gets_a_warning(read):
    with pytest.warns(UserWarning, match="'about 1' among numbers"):
        read("ep,s,a,r,sp / 1,a,x,1,b / about 1,b,x,1,a / 2,a,x,1,b")


def test_a_next_state_shares_the_states_labels(read):
    log = read("s,a,r,sp,done / 1,1,0,2.0,0 / 2,2,0,NA,1")
    assert (list(log.state_labels), log.next_state.tolist()) == ([1, 2], [1, -1])
    for arrivals in ([2.0, np.nan], [2, "end"]):
        frame = pd.DataFrame({"s": [1, 2], "a": 0, "r": 0, "sp": arrivals, "done": [0, 1]})
        assert rltab.read_log(frame).n_episodes == 1


def test_a_state_over_several_columns(read):
    text = "x,y,a,r,next_x,y_next / 1,11,go,1,11,1 / 11,1,go,1,1,1"
    for options in ({}, {"state": ["x", "y"]}, {"state": "X, Y"}):
        log = read(text, **options)
        assert list(log.state_labels) == [(1, 1), (1, 11), (11, 1)]
        assert (log.state.tolist(), log.next_state.tolist()) == ([1, 2], [2, 0])


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("ward,dose,reward / a,x,1", {}, "among 'ward', 'dose', 'reward'.*--state.*--action"),
        ("s,a,r / a,x,1", {"episode": "who"}, r"episode= \(--episode\) names 'who'.*'s', 'a', 'r'"),
        ("s,obs,a,r / a,b,x,1", {}, "could be any of 's', 'obs'"),
        ("s,a,r,prob / a,x,1,1", {}, "--propensity prob.*--ignore prob"),
        ("s,a,r,r / a,x,1,2", {}, "2 columns are called 'r'"),
        ("prev_state,a,r,state,done / a,x,1,b,1", {}, "taken in 'prev_state' or in 'state'"),
        ("x,y,a,r,next_x / 1,1,x,1,1", {"state": ["x", "y"]}, "--next-state"),
        ("s,a,r / a,x,1", {"ends": "yes"}, "'terminated' or 'truncated'"),
        ("s,a,r / a,x,1", {"one_step": "false"}, "True or False, got 'false'"),
        ("s,a,r / 1,x,1", {"bins": {"age": 3}}, "names 'age'"),
        ("s,a,r / 1,x,1", {"bins": [3, 2]}, "rising edges"),
        ("s,a,r / hot,x,1", {"bins": [3]}, "row 2: 'hot' is not a number"),
    ],
)
def test_columns_that_cannot_be_placed(read, text, options, expected):
    with pytest.raises(rltab.InputError, match=expected):
        read(text, **options)


@pytest.fixture
def measured():
    rng = np.random.default_rng(0)
    heat, action = rng.uniform(35, 41, 400), rng.choice(["rest", "treat"], 400)
    reward = 1.0 * ((heat >= 38) == (action == "treat"))
    return pd.DataFrame({"heat": heat, "ward": "A", "a": action, "r": reward, "done": True})


def test_counting_a_nearly_unique_state_points_to_bins(measured):
    with pytest.raises(rltab.InputError, match=r"nothing repeats.*--bins 'heat=10'"):
        rltab.estimate_model(measured, state=["heat", "ward"])
    assert rltab.read_log(measured, state="heat", bins=0).n_states == 400


def test_quantile_bins_hold_equal_shares(measured):
    log = rltab.read_log(measured, state=["ward", "heat"], bins=4)
    assert np.bincount(log.state).tolist() == [100] * 4
    assert log.state_labels.edges == {"heat": np.sort(measured.heat)[100::100].tolist()}


def test_bins_travel_with_the_policy(measured, tmp_path):
    log = rltab.read_log(measured, state=["ward", "heat"], bins={"heat": [36.5, 38]})
    solved = rltab.solve(log).policy
    solved.save(tmp_path / "saved")
    new = pd.DataFrame({"Heat": [37.99, 38, 50, 0], "ward": ["A", "A", "B", "A"]}, [4, 5, 6, 7])
    copies = rltab.load(tmp_path / "saved"), rltab.read_policy(tmp_path / "saved/policy.csv")
    for policy in (solved, *copies):
        assert (policy(("A", 37.99)), policy(("A", 38))) == ("rest", "treat")
        applied = policy.apply(new)
        assert applied.action.to_dict() == {4: "rest", 5: "treat", 6: "treat", 7: "rest"}
        assert applied.note[6] == "unknown state: nearest bins"
        again = rltab.read_log(measured[:50], state=["ward", "heat"], bins=policy)
        assert again.state_labels == log.state_labels


def test_the_limit_on_pairs_is_met_before_allocating():
    rows = np.arange(60_000)
    table = {"s": rows // 2, "a": rows % 5_000, "r": rows, "done": rows >= 0}
    with pytest.raises(rltab.InputError, match="30,000 states x 5,000 actions is past the limit"):
        rltab.read_log(table)
