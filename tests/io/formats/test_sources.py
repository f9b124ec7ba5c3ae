import json
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rltab
from rltab.io.formats.write import write_log
from tests.io.views import episodes

COLUMNS = {
    "episode": [2, 1, 1],
    "time": pd.to_datetime(["2024-01-05", "2024-01-02", "2024-01-01"]),
    "state": ["NA", "x7", "None"],
    "action": [1, 2, 1],
    "reward": [3.0, 1e-12, 1.0],
    "done": [True, True, False],
}
FRAME = pd.DataFrame(COLUMNS)
EXPECTED = [
    [("None", 1, 1), ("x7", 2, 1e-12), ("ended", None)],
    [("NA", 1, 3), ("ended", None)],
]
TABLES = {
    "pandas": lambda: FRAME,
    "indexed": lambda: FRAME.set_index(["episode", "time"]),
    "objects": lambda: FRAME.astype(object),
    "nullable": FRAME.convert_dtypes,
    "categories": lambda: FRAME.astype({"state": pd.CategoricalDtype(["z", "NA", "x7", "None"])}),
    "polars": lambda: pl.from_pandas(FRAME),
    "lazy": lambda: pl.from_pandas(FRAME).lazy().cast({"state": pl.Categorical}),
    "arrow": lambda: pa.table(FRAME),
    "dict": lambda: COLUMNS | {"seed": 0},
    "records": lambda: FRAME.to_dict("records"),
}


@pytest.mark.parametrize("kind", TABLES)
def test_tables_in_memory(kind):
    log = rltab.read_log(TABLES[kind]())
    assert episodes(log) == EXPECTED
    assert log.n_states == 3


def test_the_log_shares_no_memory_with_its_table():
    table = {"s": np.zeros(2, np.int32), "a": np.zeros(2, np.int32), "r": np.ones(2)}
    log = rltab.read_log(table | {"done": (done := np.ones(2, bool))})
    table["r"][:], done[:] = 5, False
    assert (log.reward.tolist(), log.terminated.tolist()) == ([1, 1], [True, True])


def test_vectors_are_states_of_several_columns(tmp_path):
    seen = np.array([[0, 1], [1, 0], [1, 1]])
    arrays = {"observations": seen[:2], "next_observations": seen[1:], "actions": [[4], [5]]}
    arrays |= {"rewards": [1, 2], "terminals": [0, 0], "timeouts": [0, 1]}
    np.savez(tmp_path / "log.npz", **arrays)
    lists = {name: np.asarray(array).tolist() for name, array in arrays.items()}
    pd.DataFrame(lists).to_parquet(tmp_path / "log.parquet")
    pd.DataFrame(lists).to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    for source in (arrays, lists, *tmp_path.iterdir()):
        assert episodes(rltab.read_log(source)) == [
            [((0, 1), 4, 1), ((1, 0), 5, 2), ("cut", (1, 1))]
        ]


def test_parquet_folders(tmp_path):
    FRAME.to_parquet(tmp_path / "by_episode", partition_cols=["episode"])
    assert episodes(rltab.read_log(tmp_path / "by_episode")) == EXPECTED
    FRAME.assign(state=["7", "007", "1"]).to_parquet(tmp_path / "by", partition_cols=["state"])
    assert list(rltab.read_log(tmp_path / "by").state_labels) == ["007", "1", "7"]
    (parts := tmp_path / "reward=9").mkdir()
    for number, reward in ((2, 1), (10, 0.5)):
        part = {"s": ["a"], "a": [0], "reward": [reward], "done": [number == 10]}
        pd.DataFrame(part).to_parquet(parts / f"part-{number}.parquet")
    assert rltab.read_log(parts).reward.tolist() == [1, 0.5]


def test_workbooks(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "log.xlsx") as book:
        pd.DataFrame({"about": ["a log"]}).to_excel(book, sheet_name="cover")
        FRAME.to_excel(book, sheet_name="one", startrow=2, startcol=1, index=False)
    assert episodes(rltab.read_log(path)) == EXPECTED
    with pd.ExcelWriter(path, mode="a", engine="openpyxl") as book:
        FRAME.assign(reward=[1, "lots", 1]).to_excel(book, sheet_name="two", startrow=2)
    with pytest.raises(rltab.InputError, match=r"'one', 'two' with sheet= \(--sheet\)"):
        rltab.read_log(path)
    with pytest.raises(rltab.InputError, match="'reward', row 5: 'lots'"):
        rltab.read_log(path, sheet="two")


def test_a_word_for_nothing_among_a_workbooks_numbers_is_a_label(tmp_path):
    table = {"state": [1, "NA", "None"], "a": "None", "r": 1, "done": True}
    pd.DataFrame(table).to_excel(path := tmp_path / "log.xlsx", index=False)
    with pytest.warns(UserWarning, match="among numbers"):
        log = rltab.read_log(path)
    assert (list(log.state_labels), list(log.action_labels)) == (["1", "NA", "None"], ["None"])


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.npz", "a.jsonl", "a.pkl", "a.csv.gz"])
def test_a_file_that_is_not_what_it_says(file, name):
    with pytest.raises(rltab.InputError, match=name):
        rltab.read_log(file("s,a,r,done / a,x,1,1", name))


def test_sources_that_are_refused(tmp_path):
    np.savez(tmp_path / "objects.npz", s=np.array([{}], object))
    (tmp_path / "empty").mkdir()
    for source, expected in (
        (tmp_path / "objects.npz", "cannot be read"),
        (tmp_path / "absent.csv", "no such file"),
        (tmp_path / "empty", "no Parquet file"),
        (42, "not a table"),
        ({"s": [1, 2], "a": [1], "r": [1]}, "equally long"),
        ({"s": [[1], [1, 2]], "a": [1, 1], "r": [1, 1]}, "one value a cell"),
        (FRAME[:0], "the log is empty"),
    ):
        with pytest.raises(rltab.InputError, match=expected):
            rltab.read_log(source)


def is_tidy(label):
    return label == unicodedata.normalize("NFKC", label).strip()


ALPHABET = st.characters(exclude_categories=["C"]) | st.sampled_from("\n\t\"',; =.0017eé")
TEXT = st.text(ALPHABET, min_size=1, max_size=6).filter(is_tidy) | st.sampled_from(
    ["NA", "None", "nan", "007", "7", "1.0", "true", "2024-01-01", "state"]
)
KINDS = [TEXT, st.integers(-(2**63), 2**63 - 1), st.integers(-999, 999).map(lambda n: n + 0.25)]


@st.composite
def logs(draw):
    states, actions = (
        draw(st.lists(draw(st.sampled_from(KINDS)), min_size=1, max_size=4, unique=True))
        for _ in range(2)
    )
    rows, state = [], st.integers(0, len(states) - 1)
    for episode in range(draw(st.integers(1, 3))):
        path, ends = draw(st.lists(state, min_size=2, max_size=4)), draw(st.booleans())
        path[-1] = -1 if ends and draw(st.booleans()) else path[-1]
        for step in range(1, len(path)):
            action = draw(st.integers(0, len(actions) - 1))
            reward = draw(st.floats(allow_nan=False, allow_infinity=False))
            last = ends and step == len(path) - 1
            rows.append((path[step - 1], action, reward, path[step], last, episode))
    *columns, ended, episode = zip(*rows, strict=True)
    chances = st.lists(st.floats(1e-9, 1), min_size=len(rows), max_size=len(rows))
    return rltab.Log.from_arrays(
        *columns,
        terminated=ended,
        episode=episode,
        propensity=draw(st.none() | chances),
        state_labels=states,
        action_labels=actions,
    )


def spelled(log):
    return json.loads(json.dumps(episodes(log)), parse_int=str, parse_float=str)


@pytest.mark.filterwarnings("ignore:.*stops this warning")
@pytest.mark.parametrize("form", ["csv", "tsv.gz", "parquet", "jsonl", "npz", "minari", "saved"])
@settings(max_examples=40)
@given(logs())
def test_any_log_is_read_back_as_written(form, log):
    """Text cannot say whether 7 is a number, so there labels need only be spelled alike."""
    is_untyped = form in ("csv", "tsv.gz") or (form == "npz" and log.next_state.min() < 0)
    has_text = any(isinstance(each[0], str) for each in (log.state_labels, log.action_labels))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"log.{form}")
        if form == "saved":
            log.save(path)
        else:
            write_log(log, path)
        back = rltab.read_log(path, labels="text" if is_untyped and has_text else None)
    view = spelled if is_untyped and has_text else episodes
    assert view(back) == view(log)
    assert np.array_equal(back.propensity, log.propensity)


@pytest.mark.filterwarnings("ignore:.*stops this warning")
@settings(max_examples=25)
@given(logs().filter(lambda log: np.abs(log.reward).max() < 1e300))
def test_any_log_is_read_back_from_its_frame_and_its_workbook(log):
    frame = log.to_frame()
    assert episodes(rltab.read_log(frame)) == episodes(log)
    labels = ["state", "action", "next_state"]
    frame[labels] = frame[labels].astype(object).map(str, na_action="ignore")
    plain = {"options": {"strings_to_formulas": False}}
    with tempfile.TemporaryDirectory() as folder:
        frame.to_excel(path := Path(folder, "log.xlsx"), engine="xlsxwriter", engine_kwargs=plain)
        back = rltab.read_log(path, labels="text").to_frame()
    pd.testing.assert_frame_equal(back[labels], frame[labels], check_dtype=False)
    np.testing.assert_allclose(back.reward, log.reward, rtol=1e-15)  # a workbook keeps 16 digits


@pytest.mark.parametrize("name", ["log.csv", "log.minari"])
def test_a_state_of_several_columns_is_written_and_found_again(read, tmp_path, name):
    text = "day,action_taken,dose,r,done / 1,a,x,1,0 / 2,b,y,2,1"
    log = read(text, state=["day", "action_taken"], action="dose")
    write_log(log, tmp_path / "out" / name)
    assert episodes(rltab.read_log(tmp_path / "out" / name)) == episodes(log)
    with pytest.raises(rltab.InputError, match="--overwrite"):
        write_log(log, tmp_path / "out" / name)


def test_paths_from_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    log = rltab.Log.from_arrays([0], [0], [1], [0])
    log.save("~/saved")
    assert episodes(rltab.read_log("~/saved")) == episodes(log)
    with pytest.raises(rltab.InputError, match="not a path"):
        log.save("a\0b")
    with pytest.raises(rltab.InputError, match="packed already"):
        rltab.write_log(log, "~/log.npz.gz")


@pytest.mark.parametrize(
    ("column", "cells", "options", "expected"),
    [
        ("s", ["\ud83d", "b"], {}, "cannot be read"),  # half an emoji, which JSON can spell
        ("r", pa.nulls(2, pa.timestamp("s")), {}, "reward is missing"),
        ("s", ["a", "b"], {"state": 0.5}, "names '0.5'"),
        ("s", ["a", "b"], {"start": [["a"], [[]]]}, "start"),
    ],
)
def test_what_is_no_cell_and_no_option(column, cells, options, expected):
    table = {"s": ["a", "b"], "a": [0, 1], "r": [0, 1], "done": [1, 1], column: cells}
    with pytest.raises(rltab.InputError, match=expected):
        rltab.read_log(table, **options)
