import json
import subprocess
import sys

import numpy as np
import pytest

import rltab
from rltab.cli.main import main
from rltab.envs import FrozenLake, Maze, lake_of_dataset
from tests.envs.support import assert_mean

IDS = [f"custom_frozenlake/4x4_true{percent}-v1" for percent in (0, 20, 40, 60, 80)]


@pytest.fixture(autouse=True)
def own_folders(monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.chdir(tmp_path)


def test_the_five_datasets_are_minaris_own():
    minari = pytest.importorskip("minari")
    assert main(["generate", "--episodes", "60"]) == 0
    listing = [sys.executable, "-c", "from minari.cli import app; app()", "list", "local"]
    listed = subprocess.check_output(listing, text=True)
    best = rltab.solve(FrozenLake().mdp).policy.actions
    for id, share in zip(IDS, (0, 0.2, 0.4, 0.6, 0.8), strict=True):
        assert id in listed
        dataset = minari.load_dataset(id)
        followed = [e.actions == best[e.observations[:-1]] for e in dataset.iterate_episodes()]
        assert len(followed) == 60
        assert_mean(np.concatenate(followed), share + (1 - share) / 4)
    for env in (dataset.recover_environment().unwrapped, lake_of_dataset(id)):
        assert np.array_equal(env.P_sas, FrozenLake().P_sas)
    assert set(rltab.read_log(id).propensity.round(6)) == {0.05, 0.85}
    assert main(["generate", "--episodes", "2"]) == 2
    assert minari.load_dataset(id).total_episodes == 60


def test_an_id_tells_the_true_model_of_any_map(capsys, tmp_path):
    pytest.importorskip("minari")
    (tmp_path / "4x4.txt").write_text("SFFH\nFFFF\nHFFF\nFFFG")
    for name in ("4x4.txt", "6x5"):
        assert main(["generate", name, "--optimal", "50", "--episodes", "2", "--json"]) == 0
        [entry] = json.loads(capsys.readouterr().out)["written"]
        assert np.array_equal(lake_of_dataset(entry["id"]).P_sas, FrozenLake(name).P_sas)


@pytest.mark.parametrize("file", ["log.csv", "log.parquet"])
@pytest.mark.parametrize("name", ["small", "maze", "Taxi-v4", "Blackjack-v1", "queue:5"])
def test_a_log_file_reads_back(capsys, name, file):
    assert main(["generate", name, "--out", file, "--episodes", "30", "--json"]) == 0
    [entry] = json.loads(capsys.readouterr().out)["written"]
    log = rltab.read_log(file)
    assert (log.n_episodes, len(log)) == (30, entry["transitions"])
    assert log.returns().mean() == pytest.approx(entry["mean_return"])
    assert log.truncated.sum() == entry["truncated"]
    assert log.propensity is not None


def test_a_policy_learned_from_the_file_walks_the_maze():
    assert main(["generate", "maze", "--out", "log.csv", "--episodes", "200"]) == 0
    learned = rltab.solve(rltab.read_log("log.csv"))
    assert Maze().statistics(learned).mean_length == pytest.approx(18)
    learned.policy.save("learned")
    assert main(["generate", "maze", "--policy", "learned", "--out", "best.csv"]) == 0
    assert set(rltab.read_log("best.csv").returns()) == {-7}


def test_states_that_a_policy_lacks_are_filled_in_only_if_asked(capsys, tmp_path):
    (tmp_path / "some.csv").write_text("state,action\n0,2\n1,2\n2,1\n")
    words = ["generate", "4x4", "--policy", "some.csv", "--out", "log.csv"]
    assert main(words) == 2
    assert "some.csv has no action for 8 states" in capsys.readouterr().err
    assert not (tmp_path / "log.csv").exists()
    assert main([*words, "--fill-in"]) == 0
    rows = rltab.read_log("log.csv").to_frame()
    assert set(rows.action[rows.state > 2]) == {2}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gw5s"], "not a lake"),
        (["pbbox", "--out", "log.csv"], "continuous state"),
        (["maze"], "not a lake"),
        (["--slip", "0.5"], "--slip needs --out"),
        (["--optimal", "120"], "percentage"),
        (["--episodes", "0"], "episodes"),
        (["--out", "log.doc"], "log.doc"),
        (["--out", "log.csv", "--optimal", "10", "20"], "one percentage"),
        (["Blackjack-v1", "--out", "log.csv", "--optimal", "50"], "no model"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(capsys, tmp_path, words, message):
    assert main(["generate", *words]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
