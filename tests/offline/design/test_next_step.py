"""`Fit.next_step`, against textbook designs and the loop that it advises."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import rltab
from rltab.cli.main import main
from rltab.offline.design.next_step import sized

HOW = {"state": "plan", "reward": "spend", "one_step": True}


def customers(rng, n):
    return pd.DataFrame({"plan": rng.choice(["free", "pro"], n)})


def with_spend(rng, rows, effect=0.3):
    return rows.assign(spend=rng.normal(effect * (rows.action == "call")))


def habit(rng, n=600, **how):
    """One in twenty is called, and one in twenty mailed."""
    rows = customers(rng, n).assign(
        action=rng.choice(["none", "mail", "call"], n, p=[0.9, 0.05, 0.05])
    )
    return with_spend(
        rng, rows.assign(propensity=np.where(rows.action == "none", 0.9, 0.05)), **how
    )


def plain_gain(value):
    return rltab.Estimate(
        value=value, low=value - 1.96, high=value + 1.96, standard_error=1.0, method="",
        interval="", gamma=1, horizon=1, delta=0.05, ess=1000, uncovered=0,
    )  # fmt: skip


def test_the_size_has_the_predictive_power_that_it_promises():
    step, rng = sized(plain_gain(1.6), 1000, None), np.random.default_rng(0)
    truth, n = (
        rng.normal(0.8 * 1.6, 0.8**0.5, 200_000),
        1000 + step.episodes,
    )  # from a prior sd of 2
    new = rng.normal(truth, np.sqrt(1000 / step.episodes))
    proved = (1000 * 1.6 + step.episodes * new) / n > 1.96 * np.sqrt(1000 / n)
    assert step.aim == "prove"
    assert proved.mean() == pytest.approx(0.8, abs=0.01)


def test_a_gain_is_proved_or_ruled_out_whatever_the_truth():
    step = sized(plain_gain(0.2), 1000, None)
    error, truths = np.sqrt(1000 / (1000 + step.episodes)), np.linspace(-1, 3, 401)
    proved, ruled_out = (
        norm.sf(1.96 * error, truths, error),
        norm.cdf(step.gain - 1.96 * error, truths, error),
    )
    assert (proved + ruled_out).min() == pytest.approx(0.8, abs=0.02)


def test_the_size_for_a_given_gain_is_the_textbooks():
    step = sized(plain_gain(0.2), 1000, None)
    total = 1000 * ((1.96 + norm.ppf(0.9)) / 0.5) ** 2
    assert step.episodes_for(0.5, power=0.9) == pytest.approx(total - 1000, rel=0.04)
    assert step.episodes_for(1e-4) is None
    assert "may well be nil" in str(step)
    for bad in ({"gain": 0}, {"gain": "1"}, {"gain": 1, "power": 80}):
        with pytest.raises(rltab.InputError, match="must be"):
            step.episodes_for(**bad)


@pytest.mark.parametrize("method", ["table", "tree"])
def test_two_arms_get_neymans_allocation(method):
    """The arms' standard deviations are 1 and 3, and a tenth of the chances stay as logged."""
    rng = np.random.default_rng(1)
    action = rng.integers(0, 2, 4000)
    table = {"state": 0 * action, "action": action, "reward": rng.normal(0, 1 + 2 * action)}
    step = rltab.fit(table, one_step=True, propensity=0.5, method=method).next_step
    np.testing.assert_allclose(step.policy.probs[:, 1], 0.9 * 0.75 + 0.1 * 0.5, atol=0.02)


def test_an_action_that_a_state_forbids_is_not_tried_there():
    rng = np.random.default_rng(2)
    state = rng.integers(0, 2, 2000)
    action = rng.integers(0, 2 + state)
    table = {"state": state, "action": action, "reward": rng.normal(size=2000)}
    for more in ({}, {"propensity": 1 / (2 + state)}):
        chances = rltab.fit(table | more, one_step=True).next_step.policy.probs
        assert chances[0, 2] == 0 < chances[1, 2]


def test_no_size_is_given_where_none_would_help():
    rng = np.random.default_rng(3)
    state, x = rng.integers(0, 2, 2000), rng.normal(size=2000)
    table = {"state": state, "action": 1 * (rng.normal(x) > 0), "reward": rng.normal(x)}
    failed = rltab.fit(table | {"x": x}, one_step=True).next_step
    assert (failed.aim, failed.episodes, failed.episodes_for(1)) == ("mend", None, None)
    fixed = rltab.fit(table | {"action": state}, one_step=True).next_step
    assert (fixed.aim, fixed.episodes) == ("explore", None)
    assert fixed.policy.probs.min() > 0.1
    assert rltab.fit(table, one_step=True).next_step is None  # which is "better"


@pytest.mark.parametrize("method", ["table", "tree"])
def test_the_forecast_error_is_the_one_that_the_joined_log_has(method):
    rng = np.random.default_rng(4)
    step = rltab.fit(old := habit(rng, 5000, effect=0.1), method=method, **HOW).next_step
    assert step.episodes < step.episodes_as_logged / 2
    more, _, error = step.forecast[12]
    new = with_spend(rng, step.policy.apply(customers(rng, round(more)), seed=0), effect=0.1)
    joined = rltab.fit(pd.concat([old, new]), baseline=step.baseline, method=method, **HOW)
    assert joined.verdict == "better"
    assert joined.gain.low < 0.1 * 0.95 < joined.gain.high
    assert joined.gain.standard_error == pytest.approx(error, rel=0.3)


def test_the_loop_runs_from_a_saved_fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(4)
    (old := habit(rng)).to_csv("old.csv", index=False)
    fit = rltab.fit(old, **HOW)
    loaded = rltab.load(fit.save("fit")).next_step
    assert loaded.to_dict() == json.loads(json.dumps(fit.to_dict()))["next_step"]
    assert loaded.episodes_for(0.1) == fit.next_step.episodes_for(0.1)
    np.testing.assert_array_equal(loaded.policy.probs, fit.next_step.policy.probs)
    np.testing.assert_allclose(loaded.baseline.probs, [[0.05, 0.05, 0.9]] * 2)

    customers(rng, 5000).to_csv("customers.csv", index=False)
    assert not main(
        ["apply", "fit/logging_policy.csv", "customers.csv", "--out", "new.csv", "--seed", "0"]
    )
    with_spend(rng, pd.read_csv("new.csv")).to_csv("new.csv", index=False)
    how = "--state plan --reward spend --one-step --baseline fit/logged_practice.csv --out both"
    assert not main(f"fit old.csv new.csv {how}".split())
    assert rltab.load("both").verdict == "better"
