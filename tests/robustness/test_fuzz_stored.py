"""Stored folders whose contents are wrong, under checksums that are right."""

import json
import random
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import rltab
from rltab.experiments import load_study
from rltab.experiments.runner.journal import Journal
from rltab.experiments.sweep.stored import metrics_of
from tests.io.folders import seal, unpacked
from tests.robustness.fuzzing import (
    EFFORT,
    fuzz,
    mutated_array,
    mutated_bytes,
    mutated_tree,
    no_refusal,
)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return unpacked(tmp_path_factory.mktemp("stored"))


@contextmanager
def damaged(rng, folder, endings=(".npy", ".json")):
    file = rng.choice(sorted(f for f in folder.rglob("*") if f.suffix in endings))
    before = {path: path.read_bytes() for path in (file, folder / "manifest.json")}
    if file.suffix == ".csv":
        file.write_bytes(
            mutated_bytes(rng, before[file], [b",", b"\n", b"nan", b"-", b"e99", b'"'])
        )
    elif rng.random() < 0.15:
        file.write_bytes(mutated_bytes(rng, before[file]))
    elif file.suffix == ".json":
        file.write_text(json.dumps(mutated_tree(rng, json.loads(before[file]))))
    elif file.suffix == ".pt":
        _damage_checkpoint(rng, file)
    else:
        np.save(file, mutated_array(rng, np.load(file)))
    if file != folder / "manifest.json":
        seal(folder)
    try:
        yield
    finally:
        for path, content in before.items():
            path.write_bytes(content)


def _damage_checkpoint(rng, file):
    import torch

    stored = torch.load(file)
    if rng.random() < 0.6:
        stored = mutated_tree(rng, stored)
    else:
        name = rng.choice(sorted(stored["tensors"]))
        array = mutated_array(rng, np.atleast_1d(stored["tensors"][name].numpy()))
        stored["tensors"][name] = torch.tensor(array)
    torch.save(stored, file)


def use(thing):
    """Do what reaches kernels and views, and check the bounds that kernels trust."""
    assert repr(thing)
    assert len(thing.to_frame())
    if isinstance(thing, rltab.Log):
        assert thing.offsets[-1] == len(thing)
        thing = rltab.estimate_model(thing)
    if isinstance(thing, rltab.MDP):
        thing.P.check_format()
        assert thing.P.sum(axis=1).max() <= 1 + 1e-6
        with suppress(rltab.ConvergenceError):
            if hasattr(thing, "counts"):
                assert np.isfinite(rltab.lcb_vi(thing, gamma=0.9, cb=0.01).V).all()
            assert np.isfinite((solution := rltab.solve(thing, gamma=0.9)).V).all()
            assert len(rltab.simulate(thing, solution.policy, episodes=3, max_steps=9, seed=0))
            assert np.isfinite(rltab.solve(thing, gamma=1).V).all()
        return
    policy = getattr(thing, "policy", thing)
    assert (policy.probs[np.arange(policy.n_states), policy.actions] >= policy.probs.T - 1e-6).all()
    assert (policy.actions_at(0) == policy.actions).all()
    if isinstance(thing, rltab.Solution):
        assert not np.isnan(thing.Q).any()


@pytest.mark.parametrize("name", ["log", "model", "counted", "policy", "plan", "solution", "fit"])
def test_what_loads_can_be_used(folders, name):
    def case(rng):
        with damaged(rng, folders / name):
            use(rltab.load(folders / name))

    fuzz(case, 60)


def test_a_fit_that_loads_can_be_shown(folders):
    def case(rng):
        with damaged(rng, folders / "fit", [".json"]):
            fit = rltab.load(folders / "fit")
        assert fit.to_dict()["verdict"] in repr(fit).lower()
        assert len(fit.curve.to_frame()) > fit.curve.chosen >= 0

    fuzz(case, 100)


def test_a_sweep(folders):
    def case(rng):
        with damaged(rng, folders / "sweep"):
            (sweep,) = load_study(folders / "sweep")
        assert repr(sweep)
        assert len(sweep.to_frame()) == 2 * sweep.runs * len(metrics_of(sweep)["episodes"])

    fuzz(case, 100)


def test_trials(tmp_path):
    folder = tmp_path / "trials"
    rltab.trials(["q-learning", "sarsa-parl2"], "chain10d", trials=2, episodes=3, out=folder)

    def case(rng):
        with damaged(rng, folder, (".npy", ".json", ".csv")):
            found = rltab.load(folder)
        assert repr(found)
        assert len(found.to_frame()) == found.means().trials.sum()
        assert repr(rltab.compare(found, interval="pbp-t"))
        with no_refusal():
            rltab.load(found.save(tmp_path / "again", overwrite=True))

    fuzz(case, 40)


@pytest.mark.parametrize("env", ["gw5s", "mntcar_d"])
def test_what_was_learned(tmp_path, env):
    folder = rltab.learn(env, "sarsa", episodes=2, max_steps=9, seed=0).save(tmp_path / "learned")

    def case(rng):
        with damaged(rng, folder):
            found = rltab.load(folder)
        assert repr(found)
        assert len(found.to_frame()) == len(found.returns)
        assert found.policy(0 if env == "gw5s" else [0.0, 0.0]) is not None

    fuzz(case, 60)


def test_a_comparison(tmp_path):
    scores = np.random.default_rng(0).normal(size=(2, 3, 2))
    folder = rltab.compare({"a": scores[0], "b": scores[1]}, resamples=100).save(tmp_path / "c")

    def case(rng):
        with damaged(rng, folder):
            found = rltab.load(folder)
        assert repr(found)
        assert np.isfinite(found.to_frame().score).all()

    fuzz(case, 120)


@pytest.mark.parametrize("name", ["deep-learner", "deep-agent"])
def test_a_checkpoint(folders, name):
    pytest.importorskip("torch")
    import rltab_deep

    def case(rng):
        with damaged(rng, folders / name, [".pt"] if rng.random() < 0.8 else [".json"]):
            found = rltab_deep.load(folders / name)
        assert repr(found)
        assert len(found.policy.to_frame())

    fuzz(case, 40)


def test_a_deep_run_with_wrong_metrics_is_not_redrawn(folders, capsys):
    pytest.importorskip("torch")
    from rltab_deep.cli.main import main

    (run := folders / "deep-benchmark" / "seed-0").joinpath("metrics.json").write_text("[]")
    seal(run)
    assert main(["report", "--run-dir", str(run)]) == 2
    assert "damaged" in capsys.readouterr().err


def test_a_damaged_journal_gives_its_answer_or_none(tmp_path):
    (journal := Journal(tmp_path, {})).put("task", {"one": np.arange(4), "other": np.ones(2)})
    whole, found = (file := journal.path / "task.npz").read_bytes(), set()
    for seed in range(100 * EFFORT):
        file.write_bytes(mutated_bytes(random.Random(seed), whole))
        found.add(str(journal.get("task")))
    assert found == {"None", str({"one": np.arange(4), "other": np.ones(2)})}
