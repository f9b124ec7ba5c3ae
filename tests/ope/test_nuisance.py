"""The models behind raw columns."""

import numpy as np
import pytest

from rltab.core.columns import RawColumn
from rltab.ope.nuisance.design import Coding, Design
from rltab.ope.nuisance.linear import fit_linear
from rltab.ope.nuisance.screening import screen


def test_the_sparse_model_is_least_squares_on_the_terms_that_matter():
    rng = np.random.default_rng(1)
    x, action = rng.normal(size=(40, 3000)), rng.integers(0, 2, 3000)
    y = 1 + action + 2 * x[3] + action * x[7] + rng.normal(size=3000) / 10
    terms = np.column_stack((action * 0 + 1, action, x[3], x[7], action * x[7]))
    base, step, shared, own, more = np.linalg.lstsq(terms, y)[0]
    found = fit_linear(x, y, action, 2)
    assert found.intercepts == pytest.approx([base, base + step], abs=1e-3)
    expected = np.zeros((2, 40))
    expected[:, 3], expected[:, 7] = shared, (own, own + more)
    assert found.slopes == pytest.approx(expected, abs=3e-3)


def test_screening_keeps_what_tells_alone_or_in_a_pair():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 20_000))
    residual = 0.1 * np.cos(3 * x[2]) + 0.1 * np.sign(x[5] * x[11]) + rng.normal(size=20_000)
    columns = {str(j): RawColumn(values, "state") for j, values in enumerate(x)}
    design = Design.of([Coding.of(*each) for each in columns.items()])
    richer, kept = screen(design, design.codes(columns), residual[:, None])
    assert {2, 5, 11} <= set(kept)
    assert len(kept) < 10
    assert {tuple(richer.term_columns[list(pair)]) for pair in richer.products} == {(5, 11)}
