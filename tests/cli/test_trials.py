import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest

import rltab
from rltab.cli.main import main

OWN = """
import rltab
from rltab.online import Sarsa

greedy = {"greedy": Sarsa(epsilon=0.0)}
short = rltab.envs.Task("short", "chain10d", episodes=3)
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_run_merge_and_draw(capsys, tmp_path):
    (tmp_path / "own_trials.py").write_text(OWN)
    chosen = ["trials", "-a", "sarsa-parl2", "own_trials:greedy", "-e", "own_trials:short", "gw5d"]
    assert main([*chosen, "--trials", "4", "--out", "a"]) == 0
    assert "2 algorithms, 2 environments, 4 trials each" in capsys.readouterr().out
    assert main([*chosen, "--trials", "3", "--seed", "1", "--out", "b"]) == 0
    capsys.readouterr()
    assert main(["trials", "--merge", "a", "b", "a", "--out", "c", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert [cell["trials"] for cell in printed["cells"]] == [7] * 4
    assert printed["cells"][1]["algorithm"] == "greedy"
    assert "a repeats 16 trials" in printed["notes"][0]
    assert main(["plot", "c", "-e", "short"]) == 0
    assert (tmp_path / "c-curves.png").read_bytes().startswith(b"\x89PNG")
    assert main(["plot", "c"]) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name what to run"),
        (["-a", "ppo", "-e", "nowhere"], "no known environment"),
        (["-a", "ppo", "-e", "gw5d", "--suite", "x"], "suite must be one of"),
        (["--merge", "a", "--trials", "3"], "--merge runs nothing"),
        (["--merge", "a", "b"], "no such folder"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(capsys, tmp_path, words, message):
    assert main(["trials", *words, "--out", "out"]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_breaks_off_long_trials_and_keeps_the_finished_ones(tmp_path, capsys):
    (tmp_path / "endless.py").write_text(
        "import rltab.experiments.trials.schedule as schedule\n"
        "from rltab.envs import Task, models\n"
        "schedule.CHECKPOINT_SECONDS = 0\n"
        "task = Task('endless', models.chain(), episodes=10**6, max_steps=10**5)\n"
    )
    words = ["trials", "-a", "sarsa-parl2", "-e", "gw5d", "endless:task", "--out", "out"]
    with subprocess.Popen(
        [sys.executable, "-m", "rltab", *words], stderr=subprocess.PIPE, text=True,
        env=os.environ | {"RLTAB_THREADS": "2", "PYTHONPATH": os.path.dirname(rltab.__path__[0])},
    ) as process:  # fmt: skip
        try:
            while not list(tmp_path.glob("unfinished-*/0.npz")):
                assert process.poll() is None
                time.sleep(0.02)
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]  # such a trial takes most of an hour
        finally:
            process.kill()
    assert process.returncode == 130
    assert re.search(r"rltab: stopped. Kept \d+ trials?; the same command goes on .*\n$", errors)
    assert not (tmp_path / "out").exists()
    for words in (["compare", "out"], ["compare", "out/trials.csv"], ["plot", "out"]):
        assert main(words) == 2
        assert "holds unfinished work" in capsys.readouterr().err


def test_plain_learners_commas_and_nothing_written_inside_the_folder(capsys, tmp_path):
    words = ["trials", "-a", "sarsa,ac", "qlambda", "-e", "gw5d,", "chain10d", "--out", "runs"]
    assert main([*words, "--trials", "2"]) == 0
    table = rltab.load("runs").to_frame()
    assert (len(table), set(table.algorithm)) == (12, {"sarsa", "ac", "qlambda"})
    assert set(table.query("algorithm == 'sarsa'").lam) == {rltab.online.Sarsa().lam}
    for inside in (
        ["compare", "runs", "--out", "runs/comparison"],
        ["plot", "runs", "-a", "sarsa,ac", "--out", "runs/pictures/c.png"],
    ):
        assert main(inside) == 2
        assert "put it beside that folder" in capsys.readouterr().err
    assert main([*words, "--trials", "3"]) == 0
    assert main(["trials", "--merge", "runs", "--out", "runs", "--overwrite"]) == 0
    assert len(rltab.load("runs")) == 18
