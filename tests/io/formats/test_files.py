"""The table of formats: packed files, streams, several files, and formats that are not read."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import sys
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

import rltab
from rltab.cli.main import main
from tests.io.views import episodes

FRAME = pd.DataFrame(
    {
        "episode": [1, 1, 2],
        "state": ["a", "é", "NA"],
        "action": [1, 2, 1],
        "reward": [1.5, 2, 3],
        "done": [0, 1, 1],
    }
)
EXPECTED = [[("a", 1, 1.5), ("é", 2, 2), ("ended", None)], [("NA", 1, 3), ("ended", None)]]
CSV = FRAME.to_csv(index=False).encode()


def written(write, **options):
    write(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return buffer.getvalue()


def arrow_stream(sink):
    with pa.ipc.new_stream(sink, pa.table(FRAME).schema) as writer:
        writer.write(pa.table(FRAME))


CONTENTS = {
    "csv": lambda: CSV,
    "csv.gz": lambda: gzip.compress(CSV),
    "csv.bz2": lambda: bz2.compress(CSV),
    "csv.xz": lambda: lzma.compress(CSV),
    "csv.zst": lambda: pa.compress(CSV, "zstd", asbytes=True),
    "zip": lambda: zipped({"log.csv": CSV, "__MACOSX/._log.csv": b"\0", "README.txt": "hello"}),
    "feather": lambda: written(FRAME.to_feather),
    "arrow": lambda: written(arrow_stream),
    "dta": lambda: written(FRAME.to_stata, version=118),
    "old.dta": lambda: written(FRAME.to_stata),
    "parquet": lambda: written(FRAME.to_parquet),
    "parquet.gz": lambda: gzip.compress(written(FRAME.to_parquet)),
    "xlsx": lambda: written(FRAME.to_excel, engine="openpyxl"),
    "json": lambda: FRAME.to_json().encode(),
    "jsonl.xz": lambda: lzma.compress(FRAME.to_json(orient="records", lines=True).encode()),
}


@pytest.mark.parametrize("ending", CONTENTS)
def test_each_format_by_its_ending_and_by_its_bytes(tmp_path, ending):
    contents = CONTENTS[ending]()
    for name in (f"log.{ending}", "download"):
        (tmp_path / name).write_bytes(contents)
        assert episodes(rltab.read_log(tmp_path / name)) == EXPECTED
    assert episodes(rltab.read_log(io.BytesIO(contents))) == EXPECTED


@pytest.mark.parametrize("ending", [e for e in CONTENTS if e != "csv"])
def test_each_format_cut_short(tmp_path, ending):
    contents = CONTENTS[ending]()
    (path := tmp_path / f"log.{ending}").write_bytes(contents[: len(contents) // 2])
    with pytest.raises(rltab.InputError, match=path.name):
        rltab.read_log(path)


def test_open_files(tmp_path):
    (path := tmp_path / "log.csv.gz").write_bytes(gzip.compress(CSV))
    with gzip.open(path, "rt", encoding="utf-8") as text, gzip.open(path) as binary:
        for source in (text, binary, io.StringIO(CSV.decode())):
            assert episodes(rltab.read_log(source)) == EXPECTED
    with pytest.raises(rltab.InputError, match="closed file"):
        rltab.read_log(text)


@pytest.mark.parametrize("words", [["-"], ["--episode", "episode", "-"]])
def test_standard_input(monkeypatch, capsys, words):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CSV))))
    assert main(["inspect", "--json", *words]) == 0
    assert json.loads(capsys.readouterr().out)["mean_return"] == 3.25


@pytest.fixture
def months(tmp_path):
    """An episode that runs from one file into the next, which is laid out differently."""
    (folder := tmp_path / "months").mkdir()
    FRAME[:1].to_csv(folder / "m9.csv")
    FRAME[1:].iloc[:, ::-1].rename(columns=str.title).to_csv(
        folder / "m10.csv.gz", sep="\t", index=False
    )
    (folder / "README.md").write_text("Two months.")
    return folder


def test_several_files(months, tmp_path, capsys):
    files = [months / "m9.csv", str(months / "m10.csv.gz")]
    archive = io.BytesIO(zipped({path.name: path.read_bytes() for path in months.iterdir()}))
    for source in (months, files, months / "m*", f"{tmp_path}/**/*.csv*", archive):
        assert episodes(rltab.read_log(source)) == EXPECTED
    assert "Files not read: 'README.md'." in rltab.read_log(months).notes
    assert main(["inspect", *map(str, files), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean_return"] == 3.25


def test_files_of_several_formats(tmp_path):
    FRAME[:1].to_csv(tmp_path / "1.csv")
    FRAME[1:].to_feather(tmp_path / "2.feather")
    assert episodes(rltab.read_log(tmp_path)) == EXPECTED


def test_a_fault_is_named_by_its_own_file_and_row(months, file):
    file("episode,state,action,reward,done /  / 3,a,1,1,0 / 3,a,1,lots,1", "months/m11.csv")
    with pytest.raises(rltab.InputError, match=r"m11\.csv, column 'reward', row 4: 'lots'"):
        rltab.read_log(months)
    file("episode,state,action,profit,done / 3,a,1,1,1", "months/m11.csv")
    with pytest.raises(rltab.InputError, match=r"m11\.csv has the columns .*'profit'.* but .*m9"):
        rltab.read_log(months)


def test_a_file_for_each_episode(file, tmp_path):
    file("s,a,r / a,x,1 / b,x,2", "1.csv")
    file("s,a,r / a,y,4", "2.csv")
    log = rltab.read_log(tmp_path, episode="file", ends="terminated")
    assert log.returns().tolist() == [3, 4]


@pytest.mark.parametrize(
    ("name", "contents", "expected"),
    [
        ("log.rds", gzip.compress(b"X\n\0\0\0\3\0\4"), "R's own format"),
        ("log", gzip.compress(b"RDX3\nX\n\0\0\0\3"), "R's own format"),
        ("log.txt", b"1:0:0.5 | device=a\n2:1:0.5 | device=b\n", "Vowpal Wabbit"),
        ("log.dat", b"shared |user age:3\n0:1:0.5 |offer a\n", "Vowpal Wabbit"),
        ("log.sav", b"$FL2@(#) IBM SPSS\0", "SPSS"),
        ("log.csv", pickle.dumps(FRAME), "pickle"),
        ("log.pkl.gz", gzip.compress(pickle.dumps(FRAME, 0)), "pickle"),
        ("log.db", b"SQLite format 3\0", "database"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, contents, expected):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(rltab.InputError, match=expected) as error:
        rltab.read_log(tmp_path / name)
    assert "encoding" not in str(error.value)


def test_stata_labels_name_states_but_leave_a_binary_outcome_a_number(tmp_path):
    labels = {"s": {1: "mild", 2: "severe"}, "r": {0: "dead", 1: "alive"}}
    table = pd.DataFrame({"s": [1, 2], "a": [0, 1], "r": [1, 0]})
    table.to_stata(tmp_path / "log.dta", value_labels=labels, write_index=False)
    log = rltab.read_log(tmp_path / "log.dta", one_step=True)
    assert (list(log.state_labels), log.reward.tolist()) == (["mild", "severe"], [1, 0])


def test_one_table_is_not_counted_twice(tmp_path):
    FRAME.to_csv(path := tmp_path / "log.csv")
    FRAME.to_excel(tmp_path / "log.xlsx")
    for source in (tmp_path, tmp_path / "log.*", [path, path]):
        with pytest.raises(rltab.InputError, match="would count twice"):
            rltab.read_log(source)


def test_a_packed_table_that_keeps_deleted_rows():
    members = {"t/part.parquet": CONTENTS["parquet"](), "t/_delta_log/0.json": "{}"}
    with pytest.raises(rltab.InputError, match="Delta Lake"):
        rltab.read_log(io.BytesIO(zipped(members)))
