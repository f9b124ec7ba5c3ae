"""Folders that the first release wrote go on opening, with the numbers that it printed."""

import numpy as np
import pytest

import rltab
from rltab.cli.main import main
from tests.io.folders import unpacked
from tests.io.views import choices, episodes


@pytest.fixture(autouse=True)
def _among_the_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(unpacked(tmp_path))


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
