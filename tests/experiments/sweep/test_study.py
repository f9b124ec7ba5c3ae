import json
import re
import signal
import subprocess
import sys
import time
import tomllib

import numpy as np
import pytest
import scipy.sparse
import tomli_w

import rltab
from rltab.cli.main import main
from rltab.experiments import bench, load_study
from rltab.experiments.runner.config import configured
from rltab.experiments.sweep import sweeping
from rltab.experiments.sweep.study import SHIPPED, StudyConfig

pytest.importorskip("minari")
IDS = ["custom_frozenlake/4x4_true60-v1", "custom_frozenlake/4x4_true0-v1"]


def settings(root, ids=IDS[:1], runs=2, **data):
    sizes = {"episodes_min": 10, "episodes_max": 60, "episodes_step": 2}
    return {
        "eval": {"seed": 123, "processors": 8, "runs": runs},
        "agent": {"gamma": 0.99, "cb": 0.05},
        "data": {"dataset_ids": ids, "out_root": str(root), "exp_name": "try", **sizes, **data},
    }


def written(tmp_path, tables):
    (file := tmp_path / "study.toml").write_text(tomli_w.dumps(tables))
    return str(file)


def test_bench_metrics_and_plot(tmp_path, capsys):
    config, root = written(tmp_path, settings("unused", IDS)), tmp_path / "out"
    assert main(["bench", config, "--processes", "2", "--out-root", str(root)]) == 0
    (run,) = (root / "try" / "custom_frozenlake__4x4_true60-v1").iterdir()
    assert re.fullmatch(r"\d{4}-\d\d-\d\d-\d{6}__seed123", run.name)
    assert {path.name for path in run.iterdir()} == {
        *("config.toml", "metrics.json", "best_cbs.json", "run.log", "plots", "policies"),
        *("meta.json", "manifest.json"),
    }
    resolved = tomllib.loads((run / "config.toml").read_text())
    assert (resolved["eval"]["processors"], resolved["data"]["out_root"]) == (2, str(root))
    meta = json.loads((run / "meta.json").read_text())
    assert meta["versions"]["numpy"] == np.__version__
    assert len(meta["data"][IDS[0]]["sha256"]) == 64
    cbs = json.loads((run / "best_cbs.json").read_text())
    assert 0.05 in cbs["candidates"]
    assert 15 <= len(list((run / "policies").iterdir())) <= 20

    # The saved agents are the ones that were scored.
    found, cell = rltab.load(run), run / "policies" / "episodes_60" / "run_1"
    lake = rltab.envs.FrozenLake().mdp
    for name, side in (("naive", found.naive), ("pess", found.pessimistic)):
        with np.load(cell / f"{name}_agent.npz") as agent:
            value = lake.start @ rltab.evaluate_policy(lake, agent["policy"])
            assert value == pytest.approx(side["value"][1, -1])
    assert scipy.sparse.load_npz(cell / "model.npz").shape == (64, 16)

    capsys.readouterr()
    assert main(["metrics", str(root), "--head", "3", "--json"]) == 0
    printed = {each["dataset_id"]: each for each in json.loads(capsys.readouterr().out)["runs"]}
    assert set(printed) == set(IDS)
    assert printed[IDS[0]]["episodes"] == [10, 12, 14]
    means = printed[IDS[0]]["naive"]["fall_rate"]["mean"]
    assert means == pytest.approx(found.naive["fall_rate"][:, :3].mean(axis=0))

    (run / "plots" / "eval_panels.png").unlink()
    assert main(["plot", str(run)]) == 0
    assert (run / "plots" / "eval_panels.png").read_bytes().startswith(b"\x89PNG")
    rltab.load(run)  # the manifest still holds
    (run / "plots" / "eval_panels.svg").write_text("annotated")
    assert main(["plot", str(run)]) == 2
    assert main(["plot", str(root), "--out", str(tmp_path / "all.png")]) == 0
    (run / "metrics.json").write_text("{}")
    assert main(["metrics", str(root)]) == 2
    assert "metrics.json does not match its checksum" in capsys.readouterr().err


def test_runs_are_kept_apart_and_the_latest_is_shown(tmp_path):
    tables = settings(tmp_path, episodes_max=12, runs=1)
    first = bench(tables, save_policies="none")[0]
    second = bench(tables | {"eval": {"seed": 4, "runs": 1}}, save_policies="all")[0]
    assert not (first.folder / "policies").exists()
    assert len(list(second.folder.rglob("pess_agent.npz"))) == 2
    assert [sweep.seed for sweep in load_study(tmp_path)] == [4]


def test_any_log_is_scored_by_estimate_or_in_a_named_environment(tmp_path):
    log = rltab.simulate(rltab.envs.make("maze"), episodes=40, max_steps=30, seed=0)
    rltab.write_log(log, folder := tmp_path / "walks-v0", format="minari")
    tables = settings(tmp_path, [str(folder)], 1, episodes_max=10, save_policies="none")
    assert bench(tables)[0].is_estimated
    tables["data"]["environment"] = "maze"
    assert not bench(tables)[0].is_estimated


@pytest.mark.parametrize(
    ("table", "key", "value", "message"),
    [
        ("eval", "run", 3, "unknown key 'eval.run'; did you mean eval.runs"),
        ("eval", "gamma", 0.9, "did you mean agent.gamma"),
        ("eval", "runs", 0, "eval.runs must be a whole number of at least 1"),
        ("eval", "seed", True, "eval.seed must be a whole number"),
        ("agent", "gamma", 0, "agent.gamma must be above 0"),
        ("agent", "gamma", 1.5, "agent.gamma must be a number from 0 to 1"),
        ("agent", "cb", -1, "agent.cb must be a number of at least 0"),
        ("data", "episodes_min", 90, "is above data.episodes_max"),
        ("data", "exp_name", "../up", "plain folder name"),
        ("data", "dataset_ids", IDS[0], "must be a list"),
        ("data", "dataset_ids", [IDS[0], "no/such-v0"], "no/such-v0"),
    ],
)
def test_a_bad_configuration_is_refused_before_any_work(
    tmp_path, capsys, table, key, value, message
):
    tables = settings(tmp_path / "out")
    tables[table][key] = value
    assert main(["bench", written(tmp_path, tables)]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_shipped_configurations():
    data = configured(StudyConfig, SHIPPED / "reference.toml").data
    assert len(range(data.episodes_min, data.episodes_max + 1, data.episodes_step)) == 998
    assert len(data.dataset_ids) == 5
    assert configured(StudyConfig, SHIPPED / "quick.toml").eval.runs == 10


def numbers(sweep):
    return [(sweep.folder / name).read_bytes() for name in ("metrics.json", "best_cbs.json")]


def test_the_numbers_are_the_same_on_any_threads_and_after_a_kill(tmp_path, monkeypatch):
    monkeypatch.setenv("RLTAB_THREADS", "2")
    runs, sizes = 12, {"episodes_max": 200, "episodes_step": 1, "save_policies": "none"}
    one = bench(settings(tmp_path / "one", runs=runs, **sizes), processes=1)[0]
    config = written(tmp_path, settings(root := tmp_path / "killed", runs=runs, **sizes))
    with subprocess.Popen([sys.executable, "-m", "rltab", "bench", config]) as process:
        while process.poll() is None and not list(root.glob("try/*/unfinished-*/*.npz")):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    kept = len(list(root.glob("try/*/unfinished-*/*.npz")))
    assert 0 < kept < runs
    with pytest.raises(rltab.InputError, match="no finished run"):
        load_study(root)

    ran, run_cells = [], sweeping.run_cells
    monkeypatch.setattr(sweeping, "run_cells", lambda *task: ran.append(1) or run_cells(*task))
    resumed = bench(config, processes=2)[0]
    assert len(ran) == runs - kept
    assert numbers(resumed) == numbers(one)
    assert f"resumed with {kept} of {runs}" in (resumed.folder / "run.log").read_text()
    assert not list(root.glob("try/*/unfinished-*"))
