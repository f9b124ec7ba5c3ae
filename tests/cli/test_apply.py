"""`rltab apply` and `Policy.apply`: every row gets an action, and the table stays as it was."""

import csv
import datetime
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rltab
from rltab.cli.main import main
from rltab.core.labels import Labels
from rltab.io.formats import text

WARDS = Labels.from_lists({"ward": ["a", "b", "c"]})
TABLE = """\
,id,price,ward,phone,text,text
0,007,1.50,a,+44 20,"x, ""y""\nz",NA
1,1e5,,b,-5, é ,
2,12345678901234567890,2.0,,@name,TRUE,-
3,0,-0,new,,1-2,x
"""


def policy_of(array, labels=WARDS, actions=("wait", "10% off")):
    return rltab.Policy.from_array(array, state_labels=labels, action_labels=actions)


@pytest.fixture
def apply(tmp_path, capsys, monkeypatch):
    """Apply a policy to a file's text or to a file, and return what was printed."""
    monkeypatch.chdir(tmp_path)

    def run(policy, table, *flags, out="out.csv", status=0):
        policy.save("policy", overwrite=True)
        if "\n" in table:
            (tmp_path / "in.csv").write_text(table, "utf-8")
            table = "in.csv"
        assert main(["apply", "policy", table, "--out", out, *map(str, flags)]) == status
        printed = capsys.readouterr()
        return " ".join((printed.err if status else printed.out).split())

    return run


def rows_of(file, **form):
    with open(file, newline="", encoding="utf-8") as lines:
        return list(csv.reader(lines, **form))


@pytest.mark.parametrize("is_large", [False, True])
def test_every_cell_of_a_text_file_stays_as_it_was(apply, monkeypatch, is_large):
    if is_large:  # whose blocks are packed as numbers or dictionaries, each as suits it
        for name in ("SMALL_LENGTH", "BLOCK_LENGTH"):
            monkeypatch.setattr(text, name, 60)
    said = apply(policy_of([0, 1, 0]), TABLE)
    written, unknown = rows_of("out.csv"), "unknown state: usual action"
    assert [row[:-2] for row in written] == rows_of("in.csv")
    assert [row[-2:] for row in written] == [
        ["action", "note"], ["wait", ""], ["10% off", ""], ["wait", unknown], ["wait", unknown],
    ]  # fmt: skip
    assert "'wait' in 3, '10% off' in 1" in said
    assert f"In 2 rows, 'note' says: {unknown}" in said


def test_a_workbook_keeps_text_as_text_and_numbers_as_numbers(apply):
    apply(policy_of([0, 1, 0]), "id,age,ward,text\n007,41,a,=1+1\n8,,b,{=A1}\n", out="out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert list(sheet.values)[1:] == [
        ("007", 41, "a", "=1+1", "wait"), ("8", None, "b", "{=A1}", "10% off"),
    ]  # fmt: skip
    assert sheet["D2"].data_type == sheet["D3"].data_type == "s"


def test_formulas_in_text_are_marked_unless_verbatim(apply):
    cells = ["=1+1", "@SUM(A1)", "-2+cmd|' /C calc'!A0", "a;=1", "-5", "+1 (555) 0100", "a=b"]
    table = "ward,text\n" + "".join(f"b,{cell}\n" for cell in cells)
    policy = policy_of([0, 1, 0], actions=["wait", "=A1"])
    assert "apostrophe" in apply(policy, table)
    marked = ["'=1+1", "'@SUM(A1)", f"'{cells[2]}", "a;'=1", *cells[4:]]
    assert rows_of("out.csv")[1:] == [["b", cell, "'=A1"] for cell in marked]
    apply(policy, table, "--verbatim", "--overwrite")
    assert rows_of("out.csv")[1:] == [["b", cell, "=A1"] for cell in cells]


def test_parquet_and_frames_keep_their_types(apply):
    table = pa.table({
        "ward": ["b", None], "n": pa.array([1, 2], pa.int64()), "tags": [["x"], []],
        "day": [datetime.date(2020, 1, 2), None], "kind": pa.array(["u", "v"]).dictionary_encode(),
    })  # fmt: skip
    pq.write_table(table, "in.parquet")
    apply(policy := policy_of([0, 1, 0]), "in.parquet", out="out.parquet")
    written = pq.read_table("out.parquet")
    assert written.drop_columns(["action", "note"]).equals(pq.read_table("in.parquet"))
    assert written["action"].to_pylist() == ["10% off", "wait"]
    assert "write a .parquet" in apply(policy, "in.parquet", status=2)
    frame = table.to_pandas().set_axis([7, 7])
    pd.testing.assert_frame_equal(policy.apply(frame).iloc[:, :-2], frame)


def test_no_column_and_no_file_is_lost(apply):
    table = "ward,action,original_action,note\nb,old,older,mine\nz,old,older,mine\n"
    assert "kept as 'original_original_action'" in apply(policy := policy_of([0, 1, 0]), table)
    first = pd.read_csv("out.csv").iloc[0].dropna().to_dict()
    assert first == {
        "ward": "b", "original_original_action": "old", "original_action": "older",
        "note": "mine", "action": "10% off",
    }  # fmt: skip
    assert list(policy.apply(pd.read_csv("in.csv"))) == [*first, "action_note"]
    assert "--overwrite" in apply(policy, table, status=2)
    assert "destroy the input" in apply(policy, table, "--overwrite", out="in.csv", status=2)
    assert "endings" in apply(policy, table, out="out.doc", status=2)
    assert "no rows" in apply(policy, "id,ward\n", out="new.csv", status=2)
    assert "--state" in apply(policy, "id,room\n1,a\n", out="new.csv", status=2)


def test_an_empty_row_is_kept_only_if_it_could_be_a_state(apply):
    apply(policy_of([0, 1, 0]), 'ward\nb\n""\nb\n')
    assert [row[1] for row in rows_of("out.csv")[1:]] == ["10% off", "wait", "10% off"]
    assert "Left out 1 empty row" in apply(policy_of([0, 1, 0]), "id,ward\n1,b\n,\n", out="b.csv")


def test_a_policy_of_one_state_needs_no_column():
    log = rltab.read_log({"action": ["x", "y"], "reward": [0, 1]}, state="", one_step=True)
    assert rltab.solve(log).policy.apply({"id": [1, 2], "age": [3, 4]}).action.tolist() == ["y"] * 2


def test_values_fall_into_their_bins_or_the_nearest():
    policy = policy_of([0, 1, 2], Labels.from_lists({"x": ["[1, 2)", "[2, 5)", "[7, 9)"]}), "abc")
    values = [-1e9, 1, 1.999, 2, 6, 7, 9, 1e9, None]
    found = policy.apply({"x": values})
    assert found.action.tolist()[:-1] == [*"aaabbccc"]
    assert found[["action", "note"]].to_numpy().tolist() == [[*policy.decide(x)] for x in values]


def test_a_plan_follows_each_rows_step(apply):
    plan = replace(policy_of([0, 0, 1]), schedule=np.array([[0, 0, 1], [1, 1, 0]], np.int32))
    found = plan.apply({"ward": [*"aaaacz"], "step": [0, 1, 5, None, 1, 1]})
    assert (found.action == "wait").tolist() == [True, False, False, True, True, False]
    assert [note[:7] for note in found.note] == ["", "", "past th", "no step", "", "unknown"]
    weeks = "ward,week\na,1\na,2\n"
    assert "taken as a first step" in apply(plan, weeks, out="first.csv")
    assert "--first-step 1" in apply(plan, weeks, "--step", "week", status=2)
    assert "row 2" in apply(plan, weeks, "--step", "week", "--first-step", 2, status=2)
    apply(plan, weeks, "--step", "week", "--first-step", 1)
    assert pd.read_csv("out.csv").action.tolist() == ["wait", "10% off"]


def test_a_random_policy_draws_by_its_chances_and_gives_them(apply):
    chances = np.array([[0.25, 0.75], [1, 0], [0, 1]])
    policy, wards = policy_of(chances), np.arange(8000) % 4
    table = "ward;weight\n" + "".join(f"{'abcz'[ward]};1,5\n" for ward in wards)
    seed = apply(policy, table).partition("--seed ")[2].partition(";")[0]
    written = pd.read_csv("out.csv", sep=";", decimal=",")
    again = policy.apply(written[["ward"]], seed=int(seed))
    assert again.action.equals(written.action)
    chances, offered = np.vstack((chances, chances.mean(axis=0))), written.action != "wait"
    assert written.propensity.to_numpy() == pytest.approx(chances[wards, 1 * offered])
    assert offered.groupby(wards).mean().tolist() == pytest.approx(chances[:, 1], abs=0.06)
    first = {"ward": ["a"] * 100}
    today, tomorrow = (policy.apply(first, seed=1, step=step).action for step in (0, 1))
    assert not today.equals(tomorrow)
    assert not policy.apply(first).action.equals(policy.apply(first).action)


def test_a_saved_fit_is_applied_with_its_verdict_recalled(apply):
    rows = {"state": [0] * 4, "action": [0, 1] * 2, "reward": [0, 1, 1, 0.5]}
    assert "'cannot tell'" in apply(rltab.fit(rows, one_step=True), "state\n0\n")
