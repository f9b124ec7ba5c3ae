"""A confounder that the logger saw, and that the log has gaps in."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import rltab

PATHS = pytest.mark.parametrize("is_raw", [False, True])


def visits(is_raw, *, seen=True, effect=0.0):
    """The fit get the drug and do well. Unless `seen`, the doctors too lacked a missing value."""
    rng, n = np.random.default_rng(0), 6000
    fitness = rng.normal(size=n) if is_raw else rng.integers(-1, 2, n)
    lacks = rng.random(n) < 0.3
    treated = rng.random(n) < expit(fitness * (seen | ~lacks))
    return pd.DataFrame({
        "state": np.where(lacks, np.nan, fitness), "action": 1 * treated,
        "reward": rng.normal(fitness + effect * treated), "done": True,
    })  # fmt: skip


@PATHS
def test_a_useless_drug_is_not_called_better(is_raw):
    found = rltab.fit(visits(is_raw))
    assert found.gain.value > 2.5 * found.gain.standard_error  # which is all bias
    assert found.verdict == "cannot tell"
    assert "may have known 'state' where the log has a gap" in " ".join(str(found).split())


@PATHS
def test_a_given_policy_is_not_called_better_either(is_raw):
    found = rltab.compare_policies(visits(is_raw), {"all": 1})
    assert found["all"].gain.value > 0 > found["all"].gain.low
    assert "may have known" in str(found)


@PATHS
def test_harmless_gaps_leave_a_gain_proved(is_raw):
    found = rltab.fit(visits(is_raw, seen=False, effect=0.5))
    assert found.verdict == "better"
    assert found.gain.low < 0.25 < found.gain.high


def test_pieces_are_widened_alike():
    dd = pytest.importorskip("dask.dataframe")
    whole, pieces = (rltab.fit(each) for each in (visits(False), dd.from_pandas(visits(False), 3)))
    assert pieces.gain.low == pytest.approx(whole.gain.low)
