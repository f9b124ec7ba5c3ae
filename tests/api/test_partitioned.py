"""Counting piece by piece must give what reading the whole log gives."""

import json
import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rltab
from rltab.api.partitioned import opened_log
from rltab.cli.main import main
from rltab.envs import epsilon_greedy, models
from rltab.io.partitioned import partitions, plan

dd = pytest.importorskip("dask.dataframe")


@pytest.fixture(scope="module")
def frame():
    """Noisy rewards, endings and cut-offs, with text labels."""
    mdp = models.random_mdp(12, 3, ending=0.1, reward_std=0.5, seed=1)
    rows = rltab.simulate(mdp, episodes=300, max_steps=14, seed=2).to_frame()
    for column in ("state", "next_state"):
        rows[column] = rows[column].map(lambda code: None if pd.isna(code) else f"s{code}")
    return rows.drop(columns="propensity")


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(plan, "PIECE_ROWS", 200)


def write(rows, folder, pieces=23):
    folder.mkdir()
    for number, part in enumerate(np.array_split(np.arange(len(rows)), pieces)):
        rows.iloc[part].to_parquet(folder / f"part.{number}.parquet", index=False)
    return folder


def assert_same(ours, theirs):
    assert (ours.state_labels, ours.action_labels) == (theirs.state_labels, theirs.action_labels)
    for name in ("counts", "terminal", "unvisited", "reward_range"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    np.testing.assert_allclose(ours.P.toarray(), theirs.P.toarray(), atol=1e-14)
    np.testing.assert_allclose(ours.start, theirs.start, atol=1e-14)
    for name in ("pair_reward", "pair_ending", "pair_noise"):
        found, wanted = (getattr(model.outcomes, name) for model in (ours, theirs))
        np.testing.assert_allclose(found, wanted, atol=1e-12)


def by_time(rows):
    return rows.sort_values("step", kind="stable")


def by_date(rows):
    days = pd.to_timedelta(rows.step + rows.episode % 5, "D")
    rows = rows.assign(
        episode=-rows.episode, date=(pd.Timestamp("2024-01-01") + days).astype(str),
        ward=[f"w{n % 13}" for n in rows.episode], age=(rows.index % 7).where(rows.index % 9 > 0),
        doctor=[f"d{n // 300}" if n % 5 else None for n in rows.index], dose=rows.index % 11 / 2,
    )  # fmt: skip
    return rows.sort_values("date", kind="stable")


def contents(logs):
    """Return all that some logs hold, end to end."""
    if not (logs := [log for log in logs if log]):
        return None
    names = (
        "state",
        "action",
        "reward",
        "next_state",
        "terminated",
        "propensity",
        "lengths",
        "numbers",
    )
    found = {name: [getattr(log, name) for log in logs] for name in names}
    found["clusters"] = [log.clusters and log.clusters.labels[log.clusters.codes] for log in logs]
    for name, (_, role, levels) in logs[0].columns.items():
        found[name, role, str(levels)] = [log.columns[name].values for log in logs]
    return {name: np.concatenate(parts) for name, parts in found.items() if parts[0] is not None}


FORMS = {
    "whole": (lambda rows: rows, {}),
    "no next state": (lambda rows: rows.drop(columns="next_state"), {}),
    "no ids": (lambda rows: rows.drop(columns="episode"), {}),
    "flags alone": (lambda rows: rows.drop(columns=["episode", "step", "next_state"]), {}),
    "steps alone": (lambda rows: rows.drop(columns=["episode", "next_state", "truncated"]), {}),
    "chain alone": (lambda rows: rows.drop(columns=["episode", "step", "truncated"]), {}),
    "by time": (by_time, {}),
    "by time, text ids, unflagged cut-offs": (
        lambda rows: (
            by_time(rows)
            .drop(columns=["next_state", "truncated"])
            .assign(episode=lambda rows: "user " + rows.episode.astype(str))
        ),
        {},
    ),
    "backwards": (lambda rows: rows[::-1], {}),
    "shuffled, text ids": (
        lambda rows: rows.sample(frac=1, random_state=0).astype({"episode": str}),
        {"ends": "truncated"},
    ),
    "by date, falling ids, raw columns, clusters and a design": (
        lambda rows: by_date(rows).drop(columns=["next_state", "step", "truncated"]),
        {"cluster": "ward", "propensity": "uniform", "state": "state,age", "bins": {"age": [3]}},
    ),
    "gaps": (
        lambda rows: rows.assign(
            state=rows.state.mask(rows.state == "s3"),
            action=rows.action.mask(rows.index % 41 == 7),
            reward=rows.reward.mask(rows.index % 53 == 9),
        ).drop(columns="next_state"),
        {"missing": "drop", "cost": "reward"},
    ),
    "newcomers with one unfinished row": (
        lambda rows: pd.concat(
            [rows, rows[~rows.terminated][:500].assign(episode=range(1000, 1500))]
        ).drop(columns="next_state"),
        {},
    ),
    "stops are endings": (
        lambda rows: rows.drop(columns=["next_state", "terminated", "truncated"]),
        {"ends": "terminated"},
    ),
    "loose": (lambda rows: rows.sample(frac=1, random_state=0), {"loose": True, "start": "s3"}),
    "one step": (lambda rows: rows[["state", "action", "reward"]], {"one_step": True}),
    "two columns and bins": (
        lambda rows: rows.drop(columns="next_state").assign(age=np.arange(len(rows)) % 97 * 1.5),
        {"state": ["state", "age"], "bins": {"age": [9, 100]}},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_pieces_give_the_model_of_the_whole(frame, tmp_path, form):
    change, options = FORMS[form]
    rows = change(frame).reset_index(drop=True)
    whole = rltab.estimate_model(rltab.read_log(rows, **options))
    folder = write(rows, tmp_path / "log")
    assert_same(rltab.estimate_model(folder, partitioned=True, **options), whole)
    assert_same(rltab.estimate_model(dd.from_pandas(rows, npartitions=5), **options), whole)


@pytest.mark.parametrize("form", FORMS)
def test_pieces_are_the_log_in_memory_cut_between_episodes(frame, tmp_path, form):
    change, options = FORMS[form]
    rows = change(frame).reset_index(drop=True)
    whole = rltab.read_log(rows, **options)
    with opened_log(write(rows, tmp_path / "log"), options, True, None) as log:
        pieces = list(log.map(replace))
        assert list(log.map(len)) == [len(piece) for piece in pieces]
    assert 0 < min(map(len, pieces)) <= max(map(len, pieces)) < 400
    np.testing.assert_equal(contents(pieces), contents([whole]))
    np.testing.assert_equal(contents(p.unfinished for p in pieces), contents([whole.unfinished]))
    for name in ("state_labels", "action_labels", "objective", "cutoffs_marked"):
        assert getattr(log, name) == getattr(pieces[-1], name) == getattr(whole, name)
    assert (len(log), log.n_episodes) == (len(whole), whole.n_episodes)
    assert (pieces[-1].given_start is None) == (whole.given_start is None)
    assert {note for note in whole.notes if note.startswith(("Set aside", "With no"))} <= {
        *log.notes
    }


@pytest.mark.parametrize("dropped", [[], ["episode"], ["episode", "step", "next_state"]])
def test_only_a_long_episode_is_cut_into_blocks(tmp_path, dropped):
    queue = models.queue(6)
    short, long = (rltab.simulate(queue, episodes=n, max_steps=900 // n) for n in (30, 1))
    rows = pd.concat([long.to_frame().assign(episode=99), short.to_frame()]).drop(columns=dropped)
    whole, folder = rltab.read_log(rows), write(rows, tmp_path / "log", 4)
    with opened_log(folder, {}, True, None) as log:
        pieces = list(log.map(replace))
    assert max(map(len, pieces)) < 400
    np.testing.assert_array_equal(
        np.concatenate([np.repeat(p.numbers, p.lengths) for p in pieces]), whole.episode
    )
    for piece in pieces:
        np.testing.assert_array_equal(piece.given_start, whole.start)
    assert_same(rltab.estimate_model(folder, partitioned=True), rltab.estimate_model(whole))


def test_temporary_files_are_removed_whatever_happens(frame, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with opened_log(write(frame, tmp_path / "log"), {}, True, None) as log:
        next(log.map(len))
        assert list(scratch.glob("*/*"))
    with pytest.raises(rltab.InputError, match="repeated step"):
        rltab.estimate_model(write(pd.concat([frame, frame]), tmp_path / "bad"), partitioned=True)
    assert not list(scratch.iterdir())


def test_counts_match_pandas_with_a_partition_for_each_row(frame):
    rows = frame.iloc[:60]
    model = rltab.estimate_model(dd.from_pandas(rows, npartitions=60))
    for (state, action), rewards in rows.groupby(["state", "action"]).reward:
        pair = model.state_labels.code(state), model.action_labels.code(action)
        assert model.counts[pair] == len(rewards)
        assert model.R[pair] == pytest.approx(rewards.mean())
    assert model.n_transitions == 60 == len(rltab.read_log(dd.from_pandas(rows, npartitions=2)))


def test_row_groups_are_cut_and_joined_into_pieces(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "SPAN_ROWS", 100)
    for size in (30, 900):
        frame.to_parquet(file := tmp_path / f"{size}.parquet", row_group_size=size)
        assert_same(rltab.estimate_model(file, partitioned=True), rltab.estimate_model(frame))


def test_only_large_parquet_is_counted_in_pieces_unasked(frame, tmp_path, monkeypatch):
    folder = write(frame, tmp_path / "log")
    assert rltab.estimate_model(folder).log is not None
    monkeypatch.setattr("rltab.api.partitioned.MOST_ROWS_IN_MEMORY", 1000)
    assert rltab.estimate_model(folder).log is None


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.drop(columns=["step"]).drop(index=range(104, 106)), {}, "broken chain"),
        (lambda rows: pd.concat([rows, rows]), {}, "repeated step"),
        (lambda rows: rows.drop(columns=["episode", "step"])[::-1], {}, "loose=True"),
        (lambda rows: rows.drop(columns=["terminated"]), {}, "no flag says"),
        (lambda rows: rows, {"bins": 4}, "quantiles"),
        (lambda rows: rows, {"lagged": True}, "partitioned=False"),
        (lambda rows: rows, {"stat": "x"}, "no setting 'stat'"),
        (
            lambda rows: rows.assign(reward=rows.reward.mask(rows.index == len(rows) - 1)),
            {},
            r"part\.22\.parquet, column 'reward', row \d+: the reward is missing",
        ),
    ],
)
def test_what_pieces_cannot_tell_is_refused(frame, tmp_path, change, options, message):
    folder = write(change(frame), tmp_path / "log")
    with pytest.raises(rltab.InputError, match=message):
        rltab.estimate_model(folder, partitioned=True, **options)


def test_a_fit_in_pieces_covers_the_truth_and_ignores_the_partitioning(tmp_path, capsys):
    lake = models.lake()
    logging = epsilon_greedy(lake, rltab.solve(lake), 0.6)
    rows = rltab.simulate(lake, logging, episodes=4000, seed=4).to_frame()
    fit, whole = rltab.fit(dd.from_pandas(rows, npartitions=7)), rltab.fit(rows)
    truth = lake.start @ rltab.evaluate_policy(lake, fit.policy)
    assert fit.verdict == "better"
    assert fit.value.low < truth < fit.value.high
    assert (fit.n_transitions, fit.n_episodes) == (len(rows), 4000)
    assert fit.baseline.value == pytest.approx(whole.baseline.value)
    assert fit.baseline.high == pytest.approx(whole.baseline.high)
    assert (fit.gain.low, fit.gain.high) == pytest.approx((whole.gain.low, whole.gain.high))
    assert [check.p_value for check in fit.checks] == pytest.approx(
        [c.p_value for c in whole.checks]
    )

    folder, out = write(rows, tmp_path / "log"), tmp_path / "out"
    assert main(["fit", str(folder), "--partitioned", "--json", "--out", str(out)]) == 0
    assert json.loads(capsys.readouterr().out)["gain"]["low"] == pytest.approx(fit.gain.low)
    assert rltab.load(out).verdict == "better"


def test_one_long_episode_is_split_into_blocks_and_cut_offs_give_their_horizon():
    queue = models.queue(6)
    rows = rltab.simulate(queue, episodes=1, max_steps=12_000, seed=0).to_frame()
    fit = rltab.fit(dd.from_pandas(rows, npartitions=3), gamma=0.9)
    truth = rltab.evaluate_policy(queue, fit.policy, gamma=0.9)[rows.state[0]]
    assert fit.value.low < truth < fit.value.high
    rows = rltab.simulate(queue, episodes=200, max_steps=15, seed=0).to_frame()
    assert rltab.fit(dd.from_pandas(rows, npartitions=7)).value_over_log.horizon == 15


def test_single_decisions_keep_their_propensities(frame):
    rows = frame[["state", "action", "reward"]].assign(done=True)
    rows["propensity"] = np.where(rows.index % 2, 0.2, 0.4)
    assert rltab.fit(dd.from_pandas(rows, npartitions=3)).gain == rltab.fit(rows).gain


def test_rows_that_nothing_links_are_not_taken_for_one_episode(tmp_path):
    rows = pd.DataFrame({"s": [0, 1, 0], "a": [0, 1, 1], "r": [0, 1, 2], "pscore": 0.5})
    folder, how = write(rows, tmp_path / "log", 2), {"partitioned": True, "ends": "terminated"}
    with pytest.raises(rltab.InputError, match="--one-step"):
        rltab.estimate_model(folder, **how)
    assert rltab.estimate_model(folder, **how, one_step=False).P.sum() == 2
