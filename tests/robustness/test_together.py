"""Two runs into one folder, calls from several threads, and a fork after use."""

import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rltab
from rltab.experiments import bench
from rltab.io.formats import text
from rltab.io.store import publish
from rltab.io.store.folder import reading, writing
from rltab.io.store.kinds import POLICY
from tests.robustness.children import forked, in_own_process


def policy(action):
    return rltab.Policy.from_array([action] * 3, n_actions=4)


def at_once(*calls):
    """Return what each call gives, or the `InputError` that it raises."""

    def run(call):
        ready.wait()
        try:
            return call()
        except rltab.InputError as error:
            return error

    ready = threading.Barrier(len(calls))
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


@pytest.mark.parametrize("how", ["save", "to_csv"])
def test_of_two_runs_that_finish_together_only_one_wins(tmp_path, monkeypatch, how):
    def checked_in_step(path, **options):
        found = check(path, **options)
        if path == out:
            in_step.wait()  # so that each check is out of date as soon as it can be
        return found

    check, in_step, out = (
        publish.check_destination,
        threading.Barrier(2, timeout=20),
        tmp_path / "p",
    )
    monkeypatch.setattr(publish, "check_destination", checked_in_step)
    found = at_once(*(lambda a=a: getattr(policy(a), how)(out) for a in (0, 1)))
    (lost,) = (a for a in (0, 1) if isinstance(found[a], rltab.InputError))
    assert "already exists" in str(found[lost])
    assert rltab.read_policy(out)(0) == 1 - lost
    assert os.listdir(tmp_path) == ["p"]


def test_runs_that_may_overwrite_all_succeed(tmp_path):
    def save(action):
        return [policy(action).save(tmp_path / "p", overwrite=True) for _ in range(10)]

    found = at_once(*(lambda a=a: save(a) for a in range(4)))
    assert found == [[tmp_path / "p"] * 10] * 4
    assert len(set(rltab.load(tmp_path / "p").actions)) == 1


def test_a_reader_never_mixes_two_saves(tmp_path):
    reader = reading(policy(0).save(tmp_path / "p"))
    policy(1).save(tmp_path / "p", overwrite=True)
    with pytest.raises(rltab.InputError, match="saved anew"):
        POLICY(reader)


def test_two_studies_share_a_folder(tmp_path):
    rltab.write_log(
        rltab.simulate(rltab.envs.FrozenLake(), episodes=40, seed=0), tmp_path / "a.csv"
    )
    data = {"dataset_ids": [str(tmp_path / "a.csv")], "out_root": str(tmp_path), "episodes_max": 7}
    config = {"eval": {"runs": 2}, "data": data | {"save_policies": "none"}}
    (one,), (other,) = at_once(lambda: bench(config), lambda: bench(config))
    assert one.folder != other.folder
    assert rltab.load(one.folder).to_frame().equals(rltab.load(other.folder).to_frame())


def test_two_runs_of_trials_both_add_to_a_folder(tmp_path):
    def run(environment):
        return rltab.trials("q-learning", environment, trials=2, episodes=5, out=tmp_path / "t")

    names = ["chain10d", "chain10s", "chain50d"]
    at_once(*(lambda name=name: run(name) for name in names))
    assert sorted(rltab.load(tmp_path / "t").to_frame().environment) == sorted(names * 2)


@pytest.mark.parametrize("added", [".git/HEAD", ".env", "notes/.hidden"])
def test_hidden_work_is_not_overwritten(tmp_path, added):
    folder = policy(0).save(tmp_path / "p")
    (folder / ".DS_Store").touch()
    policy(1).save(folder, overwrite=True)
    (folder / added).parent.mkdir(exist_ok=True)
    (folder / added).touch()
    with pytest.raises(rltab.InputError, match=added):
        policy(2).save(folder, overwrite=True)


def test_a_file_added_during_a_write_is_not_lost(tmp_path):
    folder = policy(0).save(tmp_path / "p")
    with pytest.raises(rltab.InputError, match="thesis"), writing(folder, "log", overwrite=True):
        (folder / "thesis.txt").touch()


def test_a_file_added_to_a_minari_dataset_is_not_lost(tmp_path):
    pytest.importorskip("minari")
    log, folder = rltab.Log.from_arrays([0], [0], [1], [0]), tmp_path / "one-v0"
    for _ in range(2):
        rltab.write_log(log, folder, format="minari", overwrite=True)
    (folder / "thesis.txt").touch()
    with pytest.raises(rltab.InputError, match="thesis"):
        rltab.write_log(log, folder, format="minari", overwrite=True)


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
@pytest.mark.parametrize(("how", "mode"), [("save", 0o700), ("to_csv", 0o600)])
def test_private_output_stays_private(tmp_path, how, mode):
    getattr(policy(0), how)(out := tmp_path / "p")
    out.chmod(mode)
    getattr(policy(1), how)(out, overwrite=True)
    assert stat.S_IMODE(out.stat().st_mode) == mode


def numbers_from(file, log):
    """Read, count, solve, fit and simulate, on objects that other callers share."""
    read, lake = rltab.read_log(file), rltab.envs.FrozenLake()
    fit = rltab.fit(log, seed=1)
    walked = rltab.simulate(lake, fit.policy, episodes=50, seed=2)
    values = rltab.lcb_vi(read, cb=0.01).V, rltab.solve(log).V, walked.returns()
    return np.concatenate([*values, [fit.gain.low, rltab.evaluate(log, fit.policy).value]]).tolist()


@in_own_process
def test_threads_and_forks_get_the_numbers_of_a_lone_call():
    def fresh():
        return rltab.simulate(rltab.envs.FrozenLake(), episodes=300, seed=0)

    text.SMALL_LENGTH, text.BLOCK_LENGTH = 0, 10_000
    rltab.set_threads(2)
    rltab.write_log(fresh(), "log.csv")
    rltab.write_log(fresh(), "log.parquet")
    files, log = [Path("log.csv"), Path("log.parquet")] * 2, fresh()
    found = at_once(*(lambda file=file: numbers_from(file, log) for file in files))
    expected = numbers_from(files[0], fresh())
    assert found == [expected] * 4
    for wait in [
        forked(lambda f=file: int(numbers_from(f, log) != expected)) for file in files[:2]
    ]:
        assert wait() == (0, "")
