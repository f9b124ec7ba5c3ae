import gzip
import os
import subprocess
import sys

import numpy as np
import pytest

import rltab
from rltab.io.formats import text
from rltab.io.formats.sources import open_source
from tests.io.views import episodes

CLEAN = "state,action,reward,done\nété,x,1250.5,0\nhiver,y,-0.25,1\n"
EXPECTED = [[("été", "x", 1250.5), ("hiver", "y", -0.25), ("ended", None)]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "padding": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace(",x,", ', "x",'),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1250", "1.250"),
    "thousands spaces": GERMAN.replace("1250", "1\u202f250"),
    "money": CLEAN.replace("1250.5", '"$1,250.50"').replace("-0.25", "($0.25)"),
    "minus sign": CLEAN.replace("-", "−"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "titles": "sep=;\nState and reward, by action\n\n" + GERMAN,
    "blank rows": CLEAN.replace("0\n", "0\n\n  \n,,,\n") + "\n\n",
    "closing separators": CLEAN.replace("\n", ",\n"),
    "closing separators below the header": CLEAN.replace("0\n", "0,,\n"),
    "header case": CLEAN.replace("state,action", "STATE,Action"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_respellings_give_the_clean_result(read, name):
    assert episodes(read(SPELLINGS[name])) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "stated"),
    [("utf-8", "utf-8"), ("utf-8-sig", "utf-8"), ("utf-16", "utf-16"), ("cp1252", "cp1252")],
)
def test_usual_encodings_need_no_option(file, encoding, stated):
    log = rltab.read_log(file(CLEAN, encoding=encoding))
    assert episodes(log) == EXPECTED
    assert stated in log.notes[0]


def test_other_encodings_are_named(file):
    path = file(CLEAN.replace("été", "лето"), encoding="cp1251")
    assert "лето" in list(rltab.read_log(path, encoding="cp1251").state_labels)
    for wrong in ("utf-8", "klingon"):
        with pytest.raises(rltab.InputError, match="--encoding"):
            rltab.read_log(path, encoding=wrong)
    with pytest.raises(rltab.InputError, match="--encoding"):
        rltab.read_log(file(CLEAN, encoding="utf-16-le"))


def test_gzip_whole_and_cut_short(tmp_path):
    path, packed = tmp_path / "log[1].TSV.gz", gzip.compress(SPELLINGS["tabs"].encode())
    path.write_bytes(packed)
    assert episodes(rltab.read_log(path)) == EXPECTED
    path.write_bytes(packed[:-9])
    with pytest.raises(rltab.InputError, match="cannot be read"):
        rltab.read_log(path)


@pytest.mark.parametrize("table", ['s,a,r,done / a,x,"1,250",1', "s;a;r;done / a;x;1.250;1"])
def test_a_mark_that_reads_two_ways(read, refused, table):
    assert "--decimal" in refused(table)
    assert sorted(read(table, decimal=mark).reward[0] for mark in ".,") == [1.25, 1250]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("s;a;r;done / a;x;1.5;0 / a;x;2,5;1", "row 2: '1.5' is not a number with ',' as its"),
        ("s;a;r;done / a;x;1.5;0 / a;x;0,250;1", "row 3: '0,250' has a decimal comma"),
        ("s,a,r,done / a,x,$1,0 / a,x,€1,1", "row 2: '$1' is not a number"),
        ("s,a,done,r / a,x,0,1 / a,x,1,2,5", "row 3: '5' is under no column name"),
        ("s,a,done,r, / a,x,0,1, / a,x,1,2,5", "row 3: '5' is under no column name"),
        ('s,a,r,done,note / a,x,1,1,"so / a,x,1,1,so / a,x,1,1,so', "row 2: a quote"),
        ("", "is empty"),
    ],
)
def test_damaged_text(refused, table, expected):
    assert expected in refused(table)


def test_a_cell_of_several_megabytes(read):
    assert len(read(f"s,a,r,done,note / a,x,1,1,{'so' * 1_200_000} / a,x,1,1,so")) == 2


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_LENGTH", 200)
    monkeypatch.setattr(text, "SMALL_LENGTH", 1)


@pytest.mark.usefixtures("small_blocks")
def test_a_file_of_many_blocks(read, refused):
    names = ["plain", 'a "quoted"\nline, and\nmore', "x" * 40]
    cells = ['"' + name.replace('"', '""') + '"' for name in names]
    rewards = [n / 8 if n < 200 else 0 for n in range(300)]
    rows = ["s,a,r,done", *(f"{cells[n % 3]},x,{rewards[n]},1" for n in range(300))]
    log = read("\n".join(rows))
    assert [log.state_labels[code] for code in log.state] == names * 100
    assert log.reward.tolist() == rewards
    assert "row 302: 'more' is under no" in refused("\n".join([*rows, "a,x,1,1,more"]))
    assert "row 302: the reward is missing" in refused("\n".join([*rows, "a,x,,1"]))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("last", "expected"), [("7", 7), ("7.0", 7), ("007", "007"), ("-7", -7)])
@pytest.mark.parametrize("copies", [1, 40])
def test_a_late_cell_decides_what_the_labels_are(read, last, expected, copies):
    cells = [*range(100), *[last] * copies]
    log = read(" / ".join(["s,a,r,done", *(f"{cell},x,1,1" for cell in cells)]))
    found = [log.state_labels[code] for code in log.state]
    assert found == [*map(type(expected), range(100)), *[expected] * copies]


def test_uneven_rows_keep_their_places(read):
    log = read('s,a,r,done,note / a,x,1,0,so / b,x,2,0 / "c\nd", "y, z",3,0,so / e,x,4,1,so,, ')
    assert episodes(log) == [
        [("a", "x", 1), ("b", "x", 2), ("c\nd", "y, z", 3), ("e", "x", 4), ("ended", None)]
    ]


@pytest.mark.usefixtures("small_blocks")
def test_a_late_cell_decides_what_the_decimal_mark_is(read):
    rows = ["s\ta\tr\tdone", *["a\tx\t1.000\t1"] * 100, "a\tx\t1.250,5\t1"]
    assert read("\n".join(rows)).reward.tolist() == [1000] * 100 + [1250.5]


def test_a_file_that_is_emptied_once_it_is_open(file):
    path = file("s,a,r / " + f"{'a' * 1000},x,1 / " * 10_000)
    source = open_source(path, {})
    path.write_bytes(b"")
    assert len(source.load([2], (), False)[0]) == 10_000


def test_a_file_that_shrinks_while_it_is_read(file, monkeypatch):
    path, read = file(CLEAN), np.fromfile
    monkeypatch.setattr(np, "fromfile", lambda *args: (os.truncate(path, 30), read(*args))[1])
    with pytest.raises(rltab.InputError, match="shrank"):
        rltab.read_log(path)


def test_decoding_prints_nothing(tmp_path):
    (tmp_path / "empty.csv").write_bytes(b"")
    (tmp_path / "noise.csv").write_bytes(bytes(range(128, 256)))
    program = (
        "import contextlib, sys, rltab\n"
        "for name in sys.argv[1:]:\n"
        "    with contextlib.suppress(rltab.InputError): rltab.read_log(name)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, *tmp_path.iterdir()], capture_output=True, check=True
    )
    assert done.stderr + done.stdout == b""


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_accents_that_first_appear_in_a_late_block(file, encoding):
    last = "é" if encoding == "cp1252" else "é上"  # in UTF-16 one byte of 上 is a line feed's
    path = file("s,a,r,done" + " / a,x,1,1" * 100 + f" / {last},x,1,1" * 100, encoding=encoding)
    assert list(rltab.read_log(path).state_labels) == ["a", last]
