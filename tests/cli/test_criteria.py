"""Tables of outcomes, and each criterion, from `rltab solve`."""

import os
from pathlib import Path

import numpy as np
import pytest

import rltab
from rltab.cli.main import main
from tests.cli.test_solve import solved

# Working pays 3 and uses fuel, but wears the machine out; resting mends it.
TABLE = """state,action,next_state,probability,reward,fuel
good,work,good,0.5,3,1
good,work,worn,0.5,3,1
good,rest,good,1,0,0
worn,rest,good,1,0,0
"""


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "machine.csv").write_text(TABLE)
    return path


@pytest.mark.parametrize(
    ("flags", "value"),
    [
        ("--gamma 0.5", 4.8),
        ("--average", 2),
        ("--gamma 0.5 --robust 1", 4),
        ("--gamma 0 --soft 1", np.log(1 + np.exp(3))),
        ("--gamma 0.5 --budget fuel=1", 3),
        ("--gamma 0.5 --budget 1 --action-cost work=2", 1.5),
        ("--gamma 1 --then {table} {table}", 6.75),
        ("--gamma 1 --horizon 1 --terminal-values {values}", 10),
        ("--gamma 0.5 --initial-values {values}", 4.8),
        ("--gamma 0.5 --initial-policy {policy}", 4.8),
        ("--gamma 0.5 --cost reward", 0),
    ],
)
def test_each_criterion(capsys, tmp_path, table, flags, value):
    (values := tmp_path / "values.csv").write_text("state,value\ngood,10\n")
    (policy := tmp_path / "policy.csv").write_text("state,action\ngood,rest\nworn,rest\n")
    words = [word.format(table=table, values=values, policy=policy) for word in flags.split()]
    words += ["--start", "good"]
    assert solved(capsys, table, *words)["start_value"] == pytest.approx(value)
    assert main(["solve", str(table), *words, "--out", str(tmp_path / "out")]) == 0
    assert f"{value:.6f}" in capsys.readouterr().out
    assert rltab.load(tmp_path / "out").start_value == pytest.approx(value)
    assert rltab.read_policy(tmp_path / "out" / "policy.csv")("worn") == "rest"


@pytest.mark.parametrize(
    ("old", "new", "flags", "message"),
    [
        ("0.5", "0.4999", "", "state 'good', action 'work' sum to 0.9998"),
        ("worn,0.5", "worn,-0.5", "", "row 3"),
        ("worn,0.5", ",0.5", "", "row 3"),
        ("probability", "odds", "", "--probability"),
        ("", "", "--average --horizon 3", "does not go with --average"),
        ("", "", "--action-cost work=1", "needs --budget"),
        ("", "", "--budget fuel=-1", "least that can be spent is 0"),
        ("", "", "--robust", "give a radius"),
    ],
)
def test_bad_input_is_named(capsys, table, old, new, flags, message):
    table.write_text(TABLE.replace(old, new))
    assert main(["solve", str(table), *flags.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_models_own_table_reads_back():
    maze = rltab.envs.Maze().mdp
    V = rltab.solve(rltab.read_model(maze.to_frame())).V
    assert pytest.approx(V) == rltab.solve(maze).V


@pytest.mark.skipif("RLTAB_TEST_DATA" not in os.environ, reason="needs the sample data")
def test_published_tables(capsys):
    real = Path(os.environ["RLTAB_TEST_DATA"]) / "real"
    machine = solved(capsys, real / "machine_replacement_mdp.csv", "--gamma", 0.9)
    assert machine["values"][0] == pytest.approx(-5.3383, abs=5e-5)
    assert "".join(map(str, machine["policy"])) == "0000111110"
    river = solved(capsys, real / "riverswim_mdp.csv", "--gamma", 0.9)["values"]
    assert river[::5] == pytest.approx([1530.964, 9875.276], abs=1e-3)
