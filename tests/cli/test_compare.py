import json

import numpy as np
import pytest

import rltab
from rltab.cli.main import main
from tests.experiments.compare import plain

TABLE = plain.table_of(np.random.default_rng(0).normal([[[0]], [[3]]], 1, (2, 1, 20)))


@pytest.fixture
def files(tmp_path):
    for name, rows in TABLE.rename(columns={"score": "points"}).groupby("algorithm"):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    return ["compare", *map(str, sorted(tmp_path.iterdir())), "--score", "points"]


def test_json_is_what_the_function_gives(files, capsys):
    flags = ["--interval", "pbp,adjusted", "--bounds", "e0=-9,", "--delta", "0.1", "--seed", "3"]
    assert main([*files, *flags, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    wanted = rltab.compare(
        TABLE, interval=["pbp", "adjusted"], bounds={"e0": (-9, None)}, delta=0.1, seed=3
    ).to_dict()
    assert "score 'points'" in found["notes"].pop(0)
    assert "score 'score'" in wanted["notes"].pop(0)
    assert found == json.loads(json.dumps(wanted))


def test_text_and_a_folder(files, tmp_path, capsys):
    words = [*files, "--means", "--bounds", "observed", "--out", str(tmp_path / "out")]
    assert main(words) == 0
    printed = capsys.readouterr().out
    for fact in ("Best: 'a1'", "Mean score on e0", "Interquartile", "improvement", "from the data"):
        assert fact in printed
    assert rltab.load(tmp_path / "out").to_frame()["algorithm"][0] == "a1"
    assert main(words) == 2
    assert main(["compare", str(tmp_path / "out")]) == 2
    assert "holds a saved comparison" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags", [["--bounds", "1"], ["--bounds=0,1", "--bounds", "e0=0,1"], ["--interval", "t"]]
)
def test_bad_flags_exit_with_two(files, flags, capsys):
    assert main([*files, *flags]) == 2
    assert flags[-2].strip("-") in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags",
    [
        ["--exclude", "a2,a3", "--interval", "pbp,", "pbp-t"],
        ["--interval", "pbp", "--interval", "pbp-t", "--exclude", "a2", "a3"],
    ],
)
def test_commas_and_spaces_both_part_names_even_before_the_file(flags, tmp_path, capsys):
    table = plain.table_of(np.arange(20).reshape(4, 1, 5)).replace("a0", "a(0,1)")
    table.to_csv(path := tmp_path / "scores.csv", index=False)
    assert main(["compare", "--json", "--lower-is-better", *flags, str(path)]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [row["algorithm"] for row in found["ranking"]] == ["a(0,1)", "a1"]
    assert list(found["intervals"]) == ["pbp", "pbp-t"]
    assert rltab.compare(table, exclude="a(0,1)").algorithms == ("a1", "a2", "a3")
