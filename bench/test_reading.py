"""From a file to a counted model, against pandas and Polars; and reading Minari."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from scipy.sparse import coo_array

import rltab
from rltab.io.formats.write import write_log

ROWS = int(os.environ.get("RLTAB_BENCH_ROWS", 10_000_000))
STATES = int(os.environ.get("RLTAB_BENCH_STATES", 1_000))
ACTIONS, LENGTH = 8, 50
CASES = [(form, labels) for form in ("csv", "parquet") for labels in ("integer", "text")]


UNQUOTED = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")


@pytest.fixture(scope="module")
def walk():
    columns = ring_walk(STATES)
    return columns | {"reward": columns["reward"].round(2)}


def ring_walk(states):
    """Episodes of a walk on a ring, which moves by up to 20 states a step."""
    rng = np.random.default_rng(0)
    moves = rng.integers(-20, 21, (ROWS // LENGTH, LENGTH + 1))
    moves[:, 0] = rng.integers(0, states, len(moves))
    path = moves.cumsum(axis=1) % states
    return {
        "episode": np.arange(ROWS) // LENGTH,
        "state": path[:, :-1].ravel(),
        "action": rng.integers(0, ACTIONS, ROWS),
        "reward": rng.normal(size=ROWS),
        "next_state": path[:, 1:].ravel(),
        "done": (np.arange(ROWS) % LENGTH == LENGTH - 1).astype(np.int64),
    }


@pytest.fixture(scope="module")
def file_of(walk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")

    def write(form, labels):
        if (path := folder / f"{labels}.{form}").exists():
            return path
        columns = dict(walk)
        if labels == "text":
            for name, word in (("state", "room"), ("next_state", "room"), ("action", "move")):
                columns[name] = pa.array([f"{word}_{n}" for n in range(STATES)]).take(walk[name])
        if form == "csv":
            pyarrow.csv.write_csv(pa.table(columns), path, UNQUOTED)
        else:
            pyarrow.parquet.write_table(pa.table(columns), path)
        return path

    yield write
    for path in folder.iterdir():
        path.unlink()


def counted(state, action, reward, next_state, done, n_states, n_actions):
    """Return P, R and the counts, by SciPy."""
    pair, size = state * n_actions + action, n_states * n_actions
    counts = np.bincount(pair, minlength=size)
    P = coo_array((1.0 - done, (pair, next_state)), (size, n_states)).tocsr()
    P.data /= np.repeat(counts, np.diff(P.indptr))
    return P, np.bincount(pair, reward, size) / np.maximum(counts, 1), counts


NEEDED = ["state", "action", "reward", "next_state", "done"]  # peers skip the episode id


def by_pandas(path):
    is_csv = path.suffix == ".csv"
    frame = pd.read_csv(path, usecols=NEEDED) if is_csv else pd.read_parquet(path, columns=NEEDED)
    both, states = pd.factorize(pd.concat([frame.state, frame.next_state], ignore_index=True))
    action, actions = pd.factorize(frame.action)
    state, arrival = both[: len(frame)], both[len(frame) :]
    reward, done = frame.reward.to_numpy(), frame.done.to_numpy()
    model = counted(state, action, reward, arrival, done, len(states), len(actions))
    return *model, states, actions


def by_polars(path):
    scan = pl.scan_csv(path) if path.suffix == ".csv" else pl.scan_parquet(path)
    groups = (
        scan.group_by("state", "action", "next_state")
        .agg(pl.len(), pl.sum("reward"), pl.sum("done"))
        .collect()
    )
    states = pl.concat([groups["state"], groups["next_state"]]).unique().sort()
    actions = groups["action"].unique().sort()
    state, arrival = (states.search_sorted(groups[c]).to_numpy() for c in ("state", "next_state"))
    pair = state * len(actions) + actions.search_sorted(groups["action"]).to_numpy()
    size, seen = len(states) * len(actions), groups["len"].to_numpy()
    counts = np.bincount(pair, seen, size)
    going_on = (seen - groups["done"].to_numpy()) / counts[pair]
    P = coo_array((going_on, (pair, arrival)), (size, len(states))).tocsr()
    R = np.bincount(pair, groups["reward"].to_numpy(), size) / np.maximum(counts, 1)
    return P, R, counts, states, actions


def by_rltab(path):
    return rltab.estimate_model(rltab.read_log(path))


@pytest.fixture(scope="module")
def check_model(walk):
    return checker(walk, STATES)


def checker(walk, states):
    """Compare with sums over the arrays that the files were written from."""
    pair = walk["state"] * ACTIONS + walk["action"]
    counts = np.bincount(pair, minlength=states * ACTIONS)
    worth = np.sqrt(np.arange(states))
    R = np.bincount(pair, walk["reward"], len(counts)) / counts.clip(1)
    future = np.bincount(pair, worth[walk["next_state"]] * (1 - walk["done"]), len(counts))
    future /= counts.clip(1)

    def check(model):
        if isinstance(model, rltab.MDP):
            model = model.P, model.R, model.counts, model.state_labels, model.action_labels
        state, action = (np.array([int(str(x).split("_")[-1]) for x in xs]) for xs in model[3:])
        pairs = (state[:, None] * ACTIONS + action).ravel()
        np.testing.assert_allclose(model[0] @ worth[state], future[pairs], rtol=1e-9)
        np.testing.assert_allclose(np.ravel(model[1]), R[pairs], atol=1e-9)
        np.testing.assert_array_equal(np.ravel(model[2]), counts[pairs])

    return check


@pytest.mark.parametrize("peer", [by_pandas, by_polars], ids=["pandas", "polars"])
@pytest.mark.parametrize(("form", "labels"), CASES)
@pytest.mark.large(peer=[by_polars], labels=["text"])
def test_file_to_model(race, file_of, check_model, form, labels, peer):
    path, name = file_of(form, labels), peer.__name__.removeprefix("by_")
    race(
        f"file to model, {ROWS:,} rows, against {name}",
        f"{form}, {labels} labels, {STATES:,} states",
        lambda: by_rltab(path),
        {name: lambda: peer(path)},
        check_model,
    )


@pytest.mark.large
def test_many_states_and_long_rewards(race, tmp_path):
    columns = ring_walk(100_000)
    pyarrow.csv.write_csv(pa.table(columns), path := tmp_path / "long.csv", UNQUOTED)
    race(
        f"file to model, {ROWS:,} rows, against pandas",
        "csv, 17-digit rewards, 100,000 states",
        lambda: by_rltab(path),
        {"pandas": lambda: by_pandas(path)},
        checker(columns, 100_000),
    )
    path.unlink()


PEAK = """
import re, sys, rltab
model = rltab.estimate_model(rltab.read_log(sys.argv[1]))
print(model.n_transitions, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(("form", "labels"), CASES)
@pytest.mark.large
def test_peak_memory(file_of, capsys, form, labels):
    """The whole process, with its imports, against the size of the log as a CSV."""
    with capsys.disabled():
        assert (
            peak_over_size(
                f"{form}, {labels} labels", file_of(form, labels), file_of("csv", labels)
            )
            < 5
        )


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("states", [100, 1_000])
@pytest.mark.large
def test_peak_memory_of_a_bare_file(tmp_path, capsys, states):
    """No pass mark: at 10 bytes a row, the log's own 21 and the libraries are already 4x."""
    walk = ring_walk(states)
    columns = {"s": walk["state"], "a": walk["action"], "r": (walk["reward"] > 1).astype(int)}
    table = pa.table(columns | {"sp": walk["next_state"]})
    pyarrow.csv.write_csv(table, path := tmp_path / "bare.csv", UNQUOTED)
    with capsys.disabled():
        peak_over_size(f"s,a,r,sp with {states:,} states", path, path)
    path.unlink()


def peak_over_size(case, path, as_csv):
    rows, kilobytes = map(int, subprocess.check_output([sys.executable, "-c", PEAK, path]).split())
    assert rows == ROWS
    peak, size = 1024 * kilobytes, as_csv.stat().st_size
    print(f"\n{case}: peak {peak / 1e6:.0f} MB, {peak / size:.2f}x the CSV")
    return peak / size


@pytest.mark.parametrize(("episodes", "length"), [(1_000, 10), (100, 1_000), (10, 100_000)])
@pytest.mark.large(length=[100_000])
def test_minari(race, tmp_path, episodes, length):
    minari = pytest.importorskip("minari")
    rng = np.random.default_rng(0)
    path, rows = rng.integers(0, 100, (episodes, length + 1)), episodes * length
    log = rltab.Log.from_arrays(
        path[:, :-1].ravel(),
        rng.integers(0, 4, rows),
        rng.normal(size=rows),
        path[:, 1:].ravel(),
        episode=np.arange(rows) // length,
    )
    write_log(log, folder := tmp_path / "walk-v0", format="minari")

    def check(read):
        is_ours = isinstance(read, rltab.Log)
        returns = read.returns() if is_ours else [episode.rewards.sum() for episode in read]
        np.testing.assert_allclose(returns, log.reward.reshape(episodes, -1).sum(axis=1))

    race(
        "reading Minari",
        f"{episodes:,} episodes of {length:,} steps",
        lambda: rltab.read_log(folder),
        {"iterating": lambda: list(minari.MinariDataset(folder / "data").iterate_episodes())},
        check,
    )
