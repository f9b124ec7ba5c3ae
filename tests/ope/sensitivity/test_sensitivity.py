"""`Fit.sensitivity`, against closed forms and against logs of known confounding."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm

import rltab
from bench.study.confounded import KINDS
from bench.study.trial import holds

PATHS = pytest.mark.parametrize("method", ["table", "tree"])


def cures(rows=20_000):
    """A quarter are treated. Of them 60% are cured, and of the others 40%."""
    rng = np.random.default_rng(0)
    order = rng.permutation(rows)
    treated = order % 4 == 0
    cured = order // 4 % 5 < np.where(treated, 3, 2)
    return {"state": rng.integers(0, 2, rows), "action": 1 * treated, "reward": 1.0 * cured}


@PATHS
def test_a_share_of_cures_has_its_closed_form(method):
    """Treating the others would cure, or fail, within a factor Λ of the treated's rates."""
    found = rltab.fit(cures(), one_step=True, method=method).sensitivity
    for strength in (1.2, 1.5, 4):
        least, most = (
            max(1 - 0.4 * strength, 0.6 / strength),
            min(0.6 * strength, 1 - 0.4 / strength),
        )
        expected = 0.75 * (np.array([least, most]) - 0.4)
        np.testing.assert_allclose(found.bounds(strength)[1:3], expected, atol=0.006)
    assert found.strength == pytest.approx(1.5, abs=0.02)
    assert 1.35 < found.strength_low < found.strength
    assert found.bounds(found.strength_low).low == pytest.approx(0, abs=1e-3)


@PATHS
def test_a_normal_cost_has_its_closed_form(method):
    """The bound moves by (1 − μ)·(Λ − 1/Λ)·σ·φ(z), at the quantile 1 / (1 + Λ)."""
    rng = np.random.default_rng(1)
    action = rng.integers(0, 2, 20_000)
    table = {
        "state": rng.integers(0, 3, 20_000),
        "action": action,
        "bill": rng.normal(9 - action, 2),
    }
    fit = rltab.fit(table, one_step=True, cost="bill", method=method)
    shift = 0.5 * (2.5 - 1 / 2.5) * 2 * norm.pdf(norm.ppf(1 / 3.5))
    bounds = fit.sensitivity.bounds(2.5)
    np.testing.assert_allclose(np.subtract(bounds[1:3], fit.gain.value), [-shift, shift], rtol=0.03)
    assert fit.sensitivity.bounds(1)[1:] == (fit.gain.value,) * 2 + (fit.gain.low, fit.gain.high)


@PATHS
def test_a_baseline_gets_bounds_too_except_where_it_agrees(method):
    """They differ in half the rows. Unseen cures may be 2/5 to 11/15, against 4/15 to 3/5."""
    fit = rltab.fit(cures(), one_step=True, method=method, baseline={0: 1, 1: 0})
    shifts = np.subtract(fit.sensitivity.bounds(1.5)[1:3], fit.gain.value)
    np.testing.assert_allclose(shifts, [-0.5 * (0.15 + 0.05), 0.5 * (0.1 + 0.1 / 3)], atol=0.006)


@pytest.mark.parametrize("name", ["three steps, table", "twenty steps, table", "three steps, raw"])
def test_the_bounds_hold_a_truth_that_the_interval_misses(name):
    kind = KINDS[name]
    fit = rltab.fit(kind.run(np.random.default_rng(0), kind.episodes, 3), state="x", gamma=1)
    truth, bounds = kind.gain(3, fit.policy), fit.sensitivity.bounds(3)
    assert truth < fit.gain.low
    assert holds(bounds, truth)
    assert abs(bounds.least - truth) < 0.15 * (fit.gain.value - truth)  # the cause is the worst
    assert "at each step" in str(fit.sensitivity)


@PATHS
def test_a_columns_strength_is_its_odds_ratio(method):
    rng = np.random.default_rng(2)
    age, sex = rng.integers(0, 2, (2, 20_000))
    action = 1 * (rng.random(20_000) < expit(np.log(3) * (2 * age - 1)))
    table = {"age": age, "sex": sex, "action": action, "reward": rng.normal(action)}
    found = rltab.fit(table, state=["sex", "age"], one_step=True, method=method).sensitivity
    assert [each.column for each in found.columns] == ["age", "sex"]
    np.testing.assert_allclose([each.strength for each in found.columns], [3, 1], rtol=0.06)


def test_it_is_stored_and_bad_strengths_are_refused(tmp_path):
    fit = rltab.fit(cures(2000), one_step=True)
    assert rltab.load(fit.save(tmp_path / "fit")).sensitivity == fit.sensitivity
    assert json.loads(json.dumps(fit.to_dict()))["sensitivity"]["text"] == str(fit.sensitivity)
    for strength in (0.5, 11, "2", np.nan):
        with pytest.raises(rltab.InputError, match="from 1 to 10"):
            fit.sensitivity.bounds(strength)


def test_it_does_not_apply_to_a_randomised_log_or_after_a_failed_check():
    table = cures(2000)
    chances = np.where(table["action"], 0.25, 0.75)
    assert rltab.fit(table | {"propensity": chances}, one_step=True).sensitivity is None
    seen = table | {"x": table["action"] + table["reward"]}
    assert rltab.fit(seen, one_step=True).sensitivity is None


@pytest.mark.parametrize("name", ["three steps, table", "three steps, raw"])
def test_a_partitioned_log_gives_the_same_doubts(name):
    dd = pytest.importorskip("dask.dataframe")
    rng = np.random.default_rng(5)
    table = pd.DataFrame(KINDS[name].run(rng, 600, 1.01)).sort_values(["episode", "step"])
    table = table[table.step <= np.repeat(rng.integers(0, 9, 600), 3)]
    table["reward"] += rng.normal(0, 3, len(table))
    whole, pieces = (
        rltab.fit(each, state="x", gamma=1) for each in (table, dd.from_pandas(table, 3))
    )
    np.testing.assert_allclose(whole.sensitivity.curve, pieces.sensitivity.curve, rtol=1e-6)
    assert whole.next_step.episodes == pieces.next_step.episodes
