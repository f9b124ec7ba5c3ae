"""Folders that the first release wrote go on opening, with the numbers that it printed."""

import json
from pathlib import Path

import numpy as np
import pytest

import rltab
from rltab.api.registry import LOADERS
from rltab.cli.main import main
from tests.io.folders import unpacked
from tests.io.views import choices, episodes


@pytest.fixture(autouse=True)
def _among_the_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(unpacked(tmp_path))


SAVED_AGAIN = [
    *("log", "loose", "model", "counted", "policy", "solution", "plan", "tuned", "fit"),
    *("learned", "linear", "safe", "trials", "comparison"),
]


def test_there_is_a_folder_of_every_kind():
    manifests = [Path(name, "manifest.json").read_text() for name in [*SAVED_AGAIN, "sweep"]]
    assert {json.loads(text)["kind"] for text in manifests} == {kind for kind, *_ in LOADERS}


def leaves(tree, path=()):
    if isinstance(tree, dict):
        return {k: v for key, item in tree.items() for k, v in leaves(item, (*path, key)).items()}
    return {path: tree}


@pytest.mark.parametrize("name", SAVED_AGAIN)
def test_nothing_is_lost_in_loading(name, monkeypatch):
    """Whatever is saved again must have been loaded."""
    monkeypatch.setattr("rltab.report.comparison_folder._write_plots", lambda *_: None)
    old, new = Path(name), rltab.load(name).save("again")
    for file in old.iterdir():
        if file.suffix == ".npy" or file.name == "trials.csv":
            assert (new / file.name).read_bytes() == file.read_bytes(), file.name
        elif file.suffix == ".json" and file.name != "manifest.json":
            before, after = (leaves(json.loads((f / file.name).read_text())) for f in (old, new))
            before.pop(("fit", "assumptions"), None)  # the release's own words, and no field
            assert before == {key: after.get(key) for key in before}


def test_a_log_does_not_claim_that_its_cut_offs_were_marked():
    assert rltab.load("log").cutoffs_marked
    assert rltab.load("loose").start.tolist() == [0.25, 0.75]


def test_a_tuned_solution():
    tuned = rltab.load("tuned")
    assert (tuned.cb, tuned.curve.cbs[tuned.curve.chosen]) == (0.016, 0.016)
    assert tuned.start_value == pytest.approx(0.813757)


def test_what_was_learned():
    learned, linear, safe = map(rltab.load, ("learned", "linear", "safe"))
    assert (learned.learner, learned.lifetime) == (rltab.online.QLearning(), -11)
    assert (len(learned.log), linear.policy.weights.shape, linear.steps) == (48, (3, 16), 18)
    assert (safe.start_risk.shape, safe.final) == ((4, 2), pytest.approx(0.0374))


def test_trials_and_a_comparison():
    assert rltab.load("trials").to_frame().steps.tolist() == [147, 172, 65, 67]
    best = rltab.load("comparison").to_frame().iloc[0]
    assert [best.score, best.low, best.high] == pytest.approx([0.5112, 0.1868, 0.9508], abs=1e-4)


def test_a_log_and_its_model():
    log, counted = rltab.load("log"), rltab.load("counted")
    assert (len(log), log.n_episodes, log.returns().sum()) == (188, 40, pytest.approx(25.148))
    assert episodes(log) == episodes(rltab.read_log("walks.csv"))
    np.testing.assert_array_equal(counted.counts, rltab.estimate_model(log).counts)
    assert pytest.approx(rltab.solve(log, gamma=0.9).V) == rltab.lcb_vi(counted, gamma=0.9, cb=0).V


def test_a_known_model_and_its_plan():
    plan, again = rltab.load("plan"), rltab.solve(rltab.load("model"), gamma=1, horizon=3)
    assert plan.start_value == again.start_value == pytest.approx(0.802496)
    np.testing.assert_allclose(plan.V_by_step, again.V_by_step)


def test_a_policy_and_a_solution():
    policy = rltab.load("policy")
    assert choices(policy) == {("a", 1): "call", ("b", 2): "wait"}
    assert policy.probs.tolist() == [[0.25, 0.75], [1, 0]]
    assert rltab.read_policy("policy/policy.csv").probs.tolist() == policy.probs.tolist()
    assert rltab.load("solution").start_value == pytest.approx(0.81930475)


def test_a_fit():
    fit = rltab.load("fit")
    assert (fit.verdict, fit.policy("home"), fit.policy("ice")) == ("better", 2, 1)
    assert (fit.value.value, fit.gain.low) == pytest.approx((0.84857410, 0.12557773))
    assert rltab.load(fit.save("again")).to_dict() == fit.to_dict()


def test_a_sweep():
    assert main(["plot", "sweep"]) == 0
    assert rltab.load("sweep").naive["value"][0] == pytest.approx([0.1, 0.70058824])


def test_deep_learners():
    pytest.importorskip("torch")
    import rltab_deep
    from rltab_deep.cli.main import main

    assert rltab_deep.load("deep-learner").Q[1, 0] == pytest.approx(0.66379172)
    assert rltab_deep.load("deep-agent").steps == 64
    assert main(["report", "--run-dir", "deep-benchmark/seed-0"]) == 0
    assert rltab_deep.load("deep-benchmark/seed-0").Q[1, 0] == pytest.approx(0.66772932)
