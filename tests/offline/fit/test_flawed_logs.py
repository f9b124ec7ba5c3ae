"""Logs that break an assumption. Their true gains are exact, from bench/study."""

import re

import numpy as np
import pytest

import rltab
from bench.study.flaws import FLAWED, SOUND, tired_user
from bench.study.fresh import FRESH_FLAWED
from bench.study.verdicts import run_kind, seed_agreement


def drawn(name, seed=0):
    return (FLAWED | SOUND | FRESH_FLAWED)[name](np.random.default_rng(seed))


@pytest.mark.parametrize("name", FLAWED)
def test_a_useless_policy_is_seldom_called_better(name):
    assert run_kind(name, FLAWED[name], 6)["wrongly_better"].sum() <= 1


def test_sound_logs_keep_their_verdicts_and_their_coverage():
    found = [run_kind(name, draw, 6) for name, draw in SOUND.items()]
    assert np.mean([each["withheld"] for each in found]) <= 0.07
    assert np.mean([each["covered"] for each in found]) >= 0.88


@pytest.mark.parametrize("name", ["tired user", "hidden type"])
def test_short_randomised_logs_give_a_policy_that_truly_gains(name):
    assert run_kind(name, FLAWED[name], 8)["gains"].sum() >= 7


@pytest.mark.parametrize(
    ("name", "check", "words"),
    [
        ("unused confounder", "confounding", "'x' predicts both .* add it to the state"),
        ("clinics, not named", "clusters", "cluster='clinic'"),
        ("mismatch", "confounding", "Together, the unused columns"),
        ("sticky", "behaviour", "more of the past"),
        ("drop-out", "cut-offs", "cut off"),
        ("tired user, 20 to 40 steps", "past", "previous action .* not Markov"),
    ],
)
def test_a_failed_check_withholds_the_verdict_and_names_the_cause(name, check, words):
    table, settings, _ = drawn(name)
    found = rltab.fit(table, **settings)
    assert found.verdict == "cannot tell"
    assert check in [each.name for each in found.checks if each.withholds]
    assert not found.gain.reliable
    assert re.search(words, found.reason)
    gamma = settings.pop("gamma", 1)
    assert not rltab.evaluate(rltab.read_log(table, **settings), found.policy, gamma=gamma).reliable


def test_a_column_that_is_ignored_is_not_tested():
    table, settings, _ = drawn("unused confounder")
    assert all(check.passed for check in rltab.fit(table, **settings, ignore="x").checks)


def test_an_outcome_column_does_not_spoil_a_randomised_log():
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=5000)
    visit = rng.random(5000) < 0.2 + 0.3 * action
    table = {"action": action, "reward": visit * rng.random(5000), "visit": visit}
    found = rltab.fit(table, state="", propensity=0.5)
    assert (found.verdict, found.evidence) == ("better", "randomised")


def test_a_drift_is_seen_in_the_order_of_rows_but_a_sort_is_no_drift():
    rng = np.random.default_rng(0)
    late = np.linspace(0, 1, 4000)
    table = {
        "action": 1 * (rng.random(4000) < 0.1 + 0.8 * late),
        "reward": late + rng.normal(size=4000),
    }
    assert "passage of time" in rltab.fit(table, state="", one_step=True).reason
    table["reward"] = table["action"] + rng.normal(size=4000)
    for key in table.values():
        ordered = {name: column[np.argsort(key, kind="stable")] for name, column in table.items()}
        assert rltab.fit(ordered, state="", one_step=True).verdict == "better"


def test_evaluate_moves_to_weights_when_the_state_is_not_markov():
    table, _, gain = tired_user(np.random.default_rng(0), steps=(3, 4))
    log = rltab.read_log(table)
    always = rltab.Policy.from_array([1] * log.n_states, state_labels=log.state_labels)
    truth, found = gain(always) + log.returns().mean(), rltab.evaluate(log, always, gamma=1)
    assert (found.method, found.reliable) == ("dr", True)
    assert found.low < truth < found.high
    model = rltab.evaluate(log, always, gamma=1, method="model")
    assert model.low > truth
    assert not model.reliable


def test_an_effect_of_the_step_gets_a_model_of_each_step():
    """Action 1 pays for six steps and then costs for six, so the best policy gains 1.8."""
    rng, step = np.random.default_rng(1), np.tile(np.arange(12), 2000)
    action = rng.integers(2, size=len(step))
    reward = np.where(step < 6, 0.3, -0.3) * action + rng.normal(size=len(step))
    found = rltab.fit({"step": step, "action": action, "reward": reward}, state="", gamma=1)
    assert (found.estimator, found.verdict) == ("model by step", "better")
    assert found.policy.schedule.ravel().tolist() == [1] * 6 + [0] * 6
    assert found.gain.low < 1.8 < found.gain.high


def test_the_verdict_does_not_hang_on_the_seed():
    assert seed_agreement(1, 20) == (1, "better")


def test_a_saved_fit_keeps_its_checks(tmp_path):
    table, settings, _ = drawn("unused confounder")
    found = rltab.fit(table, **settings)
    assert rltab.load(found.save(tmp_path / "fit")).checks == found.checks
    assert "predicts both the action" in (tmp_path / "fit/report.html").read_text("utf-8")


def test_a_fair_logger_is_not_accused_where_episodes_linger_in_thin_states():
    rng, steps, episodes = np.random.default_rng(0), 12, 600
    episode = np.repeat(np.arange(episodes), steps)
    table = {
        "episode": episode,
        "state": episode % 400,
        "action": rng.integers(2, size=len(episode)),
        "reward": rng.normal(size=len(episode)),
    }
    found = rltab.fit(table, propensity=0.5)
    assert [check.passed for check in found.checks if check.name == "behaviour"] == [True]
