import csv

import numpy as np
import pandas as pd
import pytest

import rltab
from rltab.core.policy import as_policy
from tests.io.views import choices

RISKY = ["=1+1", "+1", "-x", "@SUM(A1)", "007", "7", "1e5", "1/2", "MAR1", "TRUE", "'quoted"]


def policy_of(states, actions):
    codes = np.arange(len(states)) % len(actions)
    return rltab.Policy.from_array(codes, state_labels=states, action_labels=actions)


def test_a_spreadsheet_sees_text(tmp_path):
    policy_of([*RISKY, "très chaud"], ["=cmd", "wait"]).to_csv(path := tmp_path / "policy.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbfstate,action")
    rows = list(csv.reader(path.read_text("utf-8-sig").splitlines()))[1:]
    assert [row[0] for row in rows] == [*(f"'{label}" for label in RISKY), "très chaud"]
    assert [row[1] for row in rows[:2]] == ["'=cmd", "wait"]


@pytest.mark.parametrize(
    "states",
    [RISKY, ["1", "2"], [-1, 10**12 + 1], [0.5, 2.25], [("a", 1), ("007", 2)], ["NA", "a,\nb"]],
)
@pytest.mark.parametrize("actions", [["None", "=x"], [1, 2], ["01", "1"]])
def test_a_policy_is_read_back(tmp_path, states, actions):
    policy = policy_of(states, actions)
    policy.to_csv(tmp_path / "policy.csv")
    assert choices(rltab.read_policy(tmp_path / "policy.csv")) == choices(policy)


def test_chances_schedules_and_notes_are_read_back(read, tmp_path):
    chances = [[0.25, 0.75], [1, 0]]
    rltab.Policy.from_array(chances, action_labels=[5, -1]).to_csv(tmp_path / "random.csv")
    back = rltab.read_policy(tmp_path / "random.csv")
    assert (back.probs.tolist(), list(back.action_labels)) == (chances, [5, -1])
    log = read("ep,s,a,r,sp,done / 1,a,wait,0,b,0 / 1,b,take,5,z,1 / 2,a,take,1,z,1")
    rltab.solve(log, gamma=1, horizon=2).policy.to_csv(tmp_path / "plan.csv")
    plan = rltab.read_policy(tmp_path / "plan.csv")
    assert (plan("a", step=0), plan("a", step=1)) == ("wait", "take")
    assert plan.terminal.tolist() == [False, False, True]


def test_a_state_column_keeps_a_name_that_the_table_also_uses(read, tmp_path):
    log = read("value,state,a,r,done / 3,TX,x,1,1", state=["value", "state"])
    rltab.solve(log).save(tmp_path / "out")
    policy = rltab.read_policy(tmp_path / "out/policy.csv")
    assert (policy.state_labels.names, policy((3, "TX"))) == (("value", "state"), "x")


def test_an_edited_table_wins(tmp_path):
    policy_of(["007", "b"], ["wait", "call"]).save(folder := tmp_path / "saved")
    edited = "State;Action;why\r\nb;wait;costs less\r\n'007;écrire;\r\n;;\r\n"
    (folder / "policy.csv").write_bytes(edited.encode("cp1252"))
    assert choices(rltab.read_policy(folder)) == {"007": "écrire", "b": "wait"}
    with pytest.raises(rltab.InputError, match=r"edited.*read_policy"):
        rltab.load(folder)
    assert choices(rltab.load(folder, ignore_edits=True)) == {"007": "wait", "b": "call"}


def test_a_typed_table_meets_a_log_by_spelling_and_column_name(read, file):
    text = "ward,level,a,r,done / 7,1,1,0,1 / 7,2,stop,0,1 / 007,1,stop,0,1"
    log = read(text, state=["ward", "level"])
    policy = rltab.read_policy(file("Level,Ward,Action / 2,7,1", "policy.csv"))
    assert as_policy(policy, log).fallback.tolist() == [True, True, False]


def test_typed_chances(file):
    text = "STATE;ACTION;P(X);P(Y);P(Z) / a;x;0,33;0,33;0,33 / b;z;;; / c;;0;100%;0"
    probs = rltab.read_policy(file(text)).probs
    np.testing.assert_allclose(probs, [[1 / 3] * 3, [0, 0, 1], [0, 1, 0]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("state,action / a,x / b,y / a,y", "row 4: state 'a' is in row 2 too"),
        ("state,action / a,x / b,", "row 3: the action is empty"),
        ("ward,dose,cost / a,x,1", "no action column.*--action"),
        ("value,action,ward / 1,x,a", "no state column.*--state"),
        ("state,action,p(x),p(y) / a,y,0.9,0.1", "row 2: 'y' is not the row's likeliest"),
        ("state,action,p(x),p(y) / a,w,0.9,0.1", "row 2: 'w' has no p"),
        ("state,p(x),p(y) / a,0.9,0.3", "row 2: the chances sum to 1.2"),
    ],
)
def test_faults_in_a_table(file, text, expected):
    with pytest.raises(rltab.InputError, match=expected):
        rltab.read_policy(file(text))


def test_applying_to_a_file_keeps_its_other_columns(file):
    policy = policy_of(["007", "7"], ["wait", "call"])
    found = policy.apply(file("id;Obs / 01;7 /  / 02;007 / 03;8 / 04;"))
    assert found.id.tolist() == ["01", "02", "03", "04"]
    assert found.action.tolist() == ["call", "wait", "wait", "wait"]
    assert found.note.tolist() == ["", "", *["unknown state: usual action"] * 2]
    numbered = policy_of([1, 2], [5, 6]).apply({"state": [2.0, 3.0]})
    assert list(map(repr, numbered.action)) == ["6", "5"]
    with pytest.raises(rltab.InputError, match="--state"):
        policy.apply(pd.DataFrame({"x": [1], "y": [2]}))


def test_a_lone_apostrophe_is_an_empty_cell(file):
    with pytest.raises(rltab.InputError, match="row 2: the action is empty"):
        rltab.read_policy(file("state,action / a,' / b,y"))
