import json

import pytest
from PIL import Image

import rltab
from rltab.cli.main import main
from tests.envs.support import estimated_model, masked_model


def solved(capsys, *words):
    assert main(["solve", *map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("method", ["auto", "vi", "pi", "mpi"])
def test_every_method_gives_the_reference(capsys, method):
    found = solved(capsys, "readme-holes", "--gamma", 1, "--method", method)
    assert found["start_value"] == pytest.approx(54.797333, abs=2e-6)
    assert found["statistics"]["endings"]["hole"] == pytest.approx(0.102005, abs=1e-6)


def test_it_prints_draws_and_saves(capsys, tmp_path):
    files = ["--plot", tmp_path / "a.png", "--animate", tmp_path / "a.gif", "--out", tmp_path / "a"]
    words = ["solve", "maze", "--gamma", "1", *map(str, files)]
    assert main(words) == 0
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("|>  >", "-7.000000", "18.000 steps", "largest change"))
    assert Image.open(tmp_path / "a.gif").n_frames == 19
    assert Image.open(tmp_path / "a.png").width > 800
    assert rltab.load(tmp_path / "a").start_value == pytest.approx(-7)
    assert main(words) == 2
    assert main([*words, "--overwrite"]) == 0


def test_rules_and_horizons(capsys):
    found = solved(capsys, "small", "--slip", 0, "--gamma", 1, "--goal-reward", 50)
    assert found["start_value"] == pytest.approx(33)
    short = solved(capsys, "maze", "--gamma", 1, "--horizon", 17)
    assert (short["start_value"], short["statistics"]["endings"]["time-out"]) == (-17, 1)


def test_a_saved_model(capsys, tmp_path):
    masked_model().save(tmp_path / "known")
    expected = rltab.solve(masked_model()).V
    assert solved(capsys, tmp_path / "known")["values"] == pytest.approx(expected)
    estimated_model().save(tmp_path / "counted")
    assert main(["solve", str(tmp_path / "counted")]) == 0
    assert "counted from a log" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nowhere.txt"], "no file and no known environment"),
        (["small", "--slip", "2"], "slip must be"),
        (["maze", "--hole-reward", "1"], "no setting hole_reward"),
        (["chain", "--slip", "0.1"], "fixed model"),
        (["chain", "--gamma", "1"], "gamma"),
        (["grid:999999"], "past the limit"),
        (["small", "--plot", "x.doc"], "must end in"),
        (["Blackjack-v1"], "no transition table"),
        (["CartPole-v1"], "continuous state"),
    ],
)
def test_bad_input_exits_with_2(capsys, words, message):
    assert main(["solve", *words]) == 2
    assert message in capsys.readouterr().err
