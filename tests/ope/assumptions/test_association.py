import numpy as np
import pytest
from scipy import stats

from rltab.ope.assumptions.association import association


def p_value(x, y, group, unit):
    return association(x[:, None].astype(np.float32), y[:, None], group, unit).item()


def test_it_agrees_with_pearsons_test_once_the_groups_are_taken_out():
    rng = np.random.default_rng(0)
    group, (x, y) = np.arange(20_000) % 2, rng.normal(size=(2, 20_000))
    y += 0.015 * x
    found = p_value(x + 5 * group, y - 9 * group, group, np.arange(20_000))
    assert stats.norm.isf(found / 2) == pytest.approx(
        stats.norm.isf(stats.pearsonr(x, y).pvalue / 2), rel=0.06
    )


@pytest.mark.parametrize("kind", ["rare", "clustered"])
def test_false_alarms_are_few(kind):
    rng, unit, alarms = np.random.default_rng(0), np.arange(1000), 0
    for _ in range(300):
        x, y = 1.0 * (rng.random((2, 1000)) < 0.02)
        if kind == "clustered":
            unit = np.arange(1000) // 25
            x, y = rng.normal(size=(2, 40))[:, unit]
        alarms += p_value(x, y, np.zeros(1000, int), unit) < 0.05
    assert alarms <= 22  # which 5% passes once in forty
