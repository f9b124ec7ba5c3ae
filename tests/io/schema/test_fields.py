"""Clusters, designed propensities, costs, raw columns and unfinished rows."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest

import rltab
from rltab.cli.main import main

NAN = np.nan
CLINICS = "ep,clinic,s,a,r,done / 1,n,a,x,1,0 / 2,m,b,x,3,1 / 1,{},b,y,2,{}"


def test_each_episode_has_its_cluster(read):
    name, codes, labels = read(CLINICS.format("n", 1), cluster="clinic").clusters
    assert (name, labels[codes].tolist()) == ("clinic", ["n", "m"])


@pytest.mark.parametrize("done", [0, 1])
def test_an_episode_may_not_span_clusters(refused, done):
    message = refused(CLINICS.format("m", done), cluster="clinic")
    assert "'clinic', row 4: the episode moves from cluster 'n' to 'm'" in message


def test_the_episode_of_a_one_step_log_is_a_cluster(read):
    log = read("school,a,r / 7,x,1 / 5,y,0 / 7,x,2", state="", episode="school", one_step=True)
    assert log.clusters.labels[log.clusters.codes].tolist() == [7, 5, 7]
    assert log.n_episodes == 3
    assert any("'school' are a cluster" in note for note in log.notes)


def test_a_propensity_from_the_design(read, refused, file, capsys):
    text = "s,a,r,uniform / a,x,1,0.1 / a,y,0,0.9"
    assert read(text, propensity=0.25).propensity.tolist() == [0.25, 0.25]
    assert read(text, propensity="uniform").propensity.tolist() == [0.1, 0.9]
    assert "(0, 1]" in refused(text, propensity=25)
    assert main(["inspect", str(file(text)), "--propensity", "0.5", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["propensities"]["mean"] == 0.5


@pytest.mark.parametrize(("visits", "chance"), [(2, 1 / 3), (40, 1 / 2)])
def test_uniform_counts_the_actions_on_offer(visits, chance):
    rows = {"s": [0] * 3 + [1] * visits, "a": [0, 1, 2] + [0, 1] * (visits // 2)}
    log = rltab.read_log(pd.DataFrame(rows).assign(r=1), propensity="uniform")
    assert log.propensity.tolist() == [1 / 3] * 3 + [chance] * visits


def test_costs_are_negated_inside_and_shown_as_given(read, refused):
    text = "a,total_cost / drug,1 / placebo,4"
    log = read(text, state="", cost="total_cost")
    assert (log.reward.tolist(), log.objective) == ([-1, -4], ("total_cost", True))
    assert log.to_frame()["cost"].tolist() == [1, 4]
    assert "--cost total_cost" in refused(text, state="", reward="total_cost")
    insisted = read(text, state="", reward="total_cost", maximise=True)
    assert (insisted.reward.tolist(), insisted.objective) == ([1, 4], ("total_cost", False))


@pytest.mark.parametrize("name", ["Loss", "FDEAD", "totalcost", "cost (USD)"])
def test_names_of_costs_are_asked_about(refused, name):
    assert "--maximise" in refused(f"a,{name} / x,1", state="", reward=name)


@pytest.mark.parametrize("name", ["cost_saved", "weightloss", "ProfitLoss", "gloss", "not_dead"])
def test_names_of_gains_are_not(read, name):
    assert read(f"a,{name} / x,1", state="", reward=name).objective == (name, False)


@pytest.mark.parametrize(
    "solver", [rltab.solve, partial(rltab.lcb_vi, cb=0), partial(rltab.spibb, min_count=1)]
)
def test_solutions_show_costs_in_their_own_sign(read, solver, tmp_path):
    log = read("a,bill / drug,1 / placebo,4", state="", cost="bill")
    model = rltab.load(rltab.estimate_model(log).save(tmp_path / "model"))
    for found in (solver(log), rltab.load(solver(model).save(tmp_path / "solution"))):
        assert found.policy("all") == "drug"
        assert found.start_value == found.to_frame()["value"][0] == pytest.approx(1)
        assert "lowers 'bill'" in repr(found)
    assert pd.read_csv(tmp_path / "solution/policy.csv")["value"][0] == pytest.approx(1)
    seen = rltab.inspect(log)
    assert (seen.mean_return, seen.to_frame()["mean_cost"].tolist()) == (2.5, [1, 4])
    assert "Policies lower 'bill'" in repr(seen)


def test_raw_columns_follow_the_rows_into_episode_order(read):
    log = read(
        "n,ep,date,age,a,r,done,ward,vip,dose,seen,secret / "
        "0,2,1970-01-03,70,y,2,1,east,no,,1970-01-02,1 /  / "
        "1,3,1970-01-05,30,x,3,1,,no,2.5,1970-01-01,2 / "
        "2,2,1970-01-02,69,x,1,0,west,yes,NA,,3",
        state="age", bins=[50], ignore="secret",
    )  # fmt: skip
    assert log.reward.tolist() == [1, 2, 3]
    assert log.columns["ward"].levels.tolist() == ["east", "west"]
    np.testing.assert_equal(
        {name: (column.role, column.values) for name, column in log.columns.items()},
        {
            "ward": ("unused", [1, 0, -1]),
            "vip": ("unused", [1, 0, 0]),
            "dose": ("unused", [NAN, NAN, 2.5]),
            "seen": ("unused", [NAN, 86_400, 0]),
            "date": ("time", [86_400, 2 * 86_400, 4 * 86_400]),
            "age": ("binned", [69, 70, 30]),
        },
    )


def test_free_text_and_step_counts_are_not_kept():
    frame = pd.DataFrame(
        {"ep": np.arange(200) // 2, "t": np.arange(200) % 2, "s": 0, "a": 0, "r": 1}
    )
    frame = frame.assign(done=frame.t, remark=[f"said {n}" for n in range(200)])
    assert not rltab.read_log(frame.assign(odd=[[0] * (n % 3) for n in range(200)])).columns


def test_the_clock_of_single_decisions_is_kept(read):
    log = read("day,s,a,r / 2,a,x,1 / 1,b,y,2", one_step=True)
    assert (log.columns["day"].role, log.columns["day"].values.tolist()) == ("time", [2, 1])


def test_unfinished_rows_close_their_episodes(read):
    text = "ep,s,a,r,done,w / 1,a,x,1,0,5 / 1,b,z,2,0,6 / 2,b,y,3,0,7 / 3,a,x,4,1,9"
    log = read(text, propensity=0.5)
    aside = log.unfinished
    assert (log.numbers.tolist(), aside.numbers.tolist()) == ([0, 2], [0, 1])
    assert [aside.action_labels[a] for a in aside.action] == ["z", "y"]
    assert (aside.reward.tolist(), aside.columns["w"].values.tolist()) == ([2, 3], [6, 7])
    assert (aside.next_state.tolist(), aside.propensity.tolist()) == ([-1, -1], [0.5, 0.5])
    assert not log.cutoffs_marked
    assert read(text, ends="truncated").cutoffs_marked


def test_interleaved_episodes_are_in_order_of_first_appearance(read):
    log = read("ep,t,s,a,r,done / 9,0,a,x,1,0 / 3,0,a,x,3,1 / 9,1,b,x,2,1")
    assert log.episode_labels.tolist() == [9, 3]


def test_a_state_column_with_no_value_at_all_is_refused(tmp_path):
    (tmp_path / "log.csv").write_text("state,action,reward,done\n,a,1,1\n,b,0,1\n")
    with pytest.raises(rltab.InputError, match=r"'state'.*whole column is empty"):
        rltab.read_log(tmp_path / "log.csv")
