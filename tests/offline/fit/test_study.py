"""A quick slice of the study in bench/. The bounds allow for the few logs drawn."""

from importlib.util import find_spec

import numpy as np
import pytest

from bench.study import report
from bench.study.kinds import HELD_OUT, SETTLING, Cell
from bench.study.trial import run_cell

KINDS = {kind.name: kind for kind in SETTLING + HELD_OUT}
SLICE = {
    "lake": Cell(0.6, 200),
    "random": Cell(0.0, 500),
    "cliff": Cell(0.6, 20),
    "admission": Cell(0.6, 200),
    "rare losses": Cell(0.6, 5000),
    "inventory": Cell(0.0, 200),
}


@pytest.fixture(scope="module")
def rows():
    cells = ((KINDS[name], cell) for name, cell in SLICE.items())
    return [report.condensed(kind, cell, run_cell(kind, cell, 25)) for kind, cell in cells]


@pytest.mark.parametrize("interval", ["given", "fit", "gain", "baseline"])
def test_intervals_cover(rows, interval):
    covered = [row[f"{interval}_covered"] for row in rows]
    assert min(covered) >= 0.8
    assert np.mean(covered) >= 0.92


def test_the_default_estimator_beats_doubly_robust(rows):
    assert np.exp(np.mean(np.log([row["error_ratio"] for row in rows]))) < 0.6


def test_regret_is_far_below_naive_value_iterations(rows):
    assert sum(row["regret"] for row in rows) < 0.5 * sum(row["naive_regret"] for row in rows)
    assert all(row["excess"] < report.ALLOWED_EXCESS for row in rows)


def test_intervals_shrink_with_data():
    small, large = (run_cell(KINDS["pricing"], Cell(0.0, count), 4) for count in (100, 10_000))
    for width in ("given_width", "fit_width"):
        assert large[width].max() < small[width].min() / 5


def test_noise_is_seldom_called_better():
    assert run_cell(KINDS["noise bandit"], Cell(0.0, 2000), 80)["better"].mean() <= 0.075


@pytest.mark.skipif(find_spec("icu_sepsis") is None, reason="needs the icu-sepsis package")
def test_sepsis_at_full_size():
    found = run_cell(KINDS["sepsis"], Cell("clinicians", 50_000), 2)
    assert found["better"].all()
    assert found["fit_covered"].all()
    assert found["gain"].mean() > 0.6 * found["gap"].mean()
