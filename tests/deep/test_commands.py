import json
import re
from pathlib import Path

import pandas as pd
import pytest

pytest.importorskip("torch")

import rltab
import rltab_deep
from rltab.io.store.folder import reading
from rltab_deep.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(line, status=0):
        found = main(line.split())
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed.err if status else printed.out

    return command


def test_a_run_holds_its_files_and_can_be_redrawn(run, example_data):
    assert "are valid" in run(f"validate --data-dir {example_data}")
    line = f"train --data-dir {example_data} --epochs 1 --seed 4 --run-name a"
    printed, folder = json.loads(run(f"{line} --json")), Path("runs/a")
    drawn = {"report.png", "confusion_matrices.png", "summary.md"}
    assert {"config.json", "metrics.json", "checkpoints/cql.pt", *drawn} < reading(folder).files
    predicted = json.loads((folder / "predictions.json").read_text())["cql"]
    solution, scores = pd.read_csv(example_data / "eval_solution.csv"), printed["learners"][3]
    policy, maze = rltab_deep.load(folder, "cql").policy, rltab.load(example_data)
    assert predicted == [policy(state) for state in solution.state]
    assert scores["agreement"] == pytest.approx((solution.action == predicted).mean())
    assert scores["true_value"] == pytest.approx(rltab.evaluate_policy(maze, policy)[0])
    assert "--overwrite" in run(line, 2)
    summary = (folder / "summary.md").read_text()
    for name in drawn:
        (folder / name).unlink()
    run("report --run-dir runs/a")
    assert (folder / "summary.md").read_text() == summary
    assert drawn < reading(folder).files
    (folder / "metrics.json").write_text("{}")
    assert "checksum" in run("report --run-dir runs/a", 2)


def test_a_benchmark_takes_any_log_and_is_never_replaced(run):
    rltab.write_log(rltab.simulate(rltab.envs.make("4x4"), episodes=200, seed=0), "log.parquet")
    line = "benchmark log.parquet --env 4x4 --features coordinates --algorithms cql --name b"
    rows = json.loads(run(f"{line} --seeds 1 2 --epochs 2 --json"))["learners"]
    assert [row["learner"] for row in rows] == ["cql", "naive_vi", "lcb_vi", "behaviour_policy"]
    assert all(row["low"] <= row["true_value"] <= row["high"] for row in rows)
    assert rltab_deep.load("runs/b/seed-2").network.sizes == (2, 128, 64, 4)
    assert "never replaced" in run(line, 2)
    assert "never replaced" in run("train log.parquet --run-name b --overwrite", 2)


def test_a_diverged_run_says_so_and_publishes_no_policy(run, example_data):
    Path("c.toml").write_text('[training]\nlearning_rate = 1e6\nalgorithms = ["dqn"]\nepochs = 1')
    assert "dqn diverged" in run(f"train {example_data} --config c.toml --run-name d", 1)
    assert not [name for name in reading("runs/d").files if "dqn" in name]
    assert json.loads(Path("runs/d/predictions.json").read_text()) == {}
    assert "diverged" in Path("runs/d/summary.md").read_text()


def test_online_trains_resumes_tests_and_draws(run):
    run("online small --max-steps 12 --steps 2048 --out agent")
    assert json.loads(run("online --resume agent --steps 2048 --json"))["steps"] == 4096
    assert "by the model" in run("online --test agent --render walk.gif --plot curve.svg")
    assert pd.read_csv("agent/curve.csv").step.tolist() == [2048, 4096]
    assert Path("walk.gif").read_bytes().startswith(b"GIF")
    assert "keeps its own seed" in run("online --resume agent --seed 2", 2)


def test_ctrl_c_saves_the_agent(run, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("rltab.core.progress.Progress.advance", stop)
    assert "--resume agent" in run("online 4x4 --out agent", 130)
    assert rltab_deep.load("agent").steps == 2048


def test_the_manuals_examples_run(run):
    page = (Path(__file__).parents[2] / "docs/how-to/deep-learners.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), found := {})
    assert found["agent"].steps > 0
