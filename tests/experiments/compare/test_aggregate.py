"""Percentiles, the game and bound propagation, against the method as it is written."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rltab
from rltab.experiments.compare import distribution_bounds, game, propagation
from rltab.experiments.compare.analysis import ranks
from tests.experiments.compare import plain

PAPER = {"ties": "full", "bounds": "observed", "narrow_t": True}
EXAMPLE = np.repeat(
    [[[1, 2, 3, 4], [10, 30, 50, 70]], [[2.5, 3.5, 4.5, 5.5], [5, 20, 25, 40]]], 50, axis=2
)


@st.composite
def tied_cells(draw):
    n, m = draw(st.integers(2, 4)), draw(st.integers(1, 3))
    cell = st.lists(st.integers(0, 5), min_size=1, max_size=6)
    return [[draw(cell) for _ in range(m)] for _ in range(n)]


def test_the_worked_example():
    found = rltab.compare(plain.table_of(EXAMPLE), interval=["pbp", "pbp-t"], **PAPER)
    np.testing.assert_array_equal(
        found.analysis.z[[0, 1], :, [1, 0]], [[0.1875, 0.75], [0.8125, 0.25]]
    )
    np.testing.assert_allclose(found.analysis.score, [0.384756, 0.416006], atol=1e-6)
    wanted = {
        "pbp": [[0.328824, 0.484894], [0.348047, 0.514091]],
        "pbp-t": [[0.364948, 0.404564], [0.399815, 0.432197]],
    }
    for name, ends in wanted.items():
        np.testing.assert_allclose(found.intervals[name], ends, atol=1e-6)


def test_the_defaults_give_the_same_scores_and_a_wider_t_interval():
    table = plain.table_of(EXAMPLE)
    frame = rltab.compare(table).to_frame()
    assert list(frame["algorithm"]) == ["a1", "a0"]
    np.testing.assert_allclose(frame["score"], [0.416006, 0.384756], atol=1e-6)
    assert ((frame["low"] < frame["score"]) & (frame["score"] < frame["high"])).all()
    low, high = rltab.compare(table, interval="pbp-t").intervals["pbp-t"].T
    assert (low < [0.3649, 0.3998]).all()
    assert (high > [0.4046, 0.4322]).all()


@given(tied_cells(), st.sampled_from([("half", 0.5), ("full", 1)]))
def test_percentiles_and_weights_match_a_dense_solve(cells, ties):
    found = rltab.compare(plain.table_of(cells), ties=ties[0], resamples=100)
    z = plain.percentiles(cells, ties[1])
    np.testing.assert_array_equal(found.analysis.z, z)
    np.testing.assert_allclose(found.analysis.weights, plain.weights(z), atol=1e-10)
    np.testing.assert_allclose(found.analysis.score, plain.aggregate(z), atol=1e-10)


@given(st.integers(2, 4), st.integers(1, 3), st.integers(0, 2**32), st.booleans())
def test_propagation_matches_dense_policy_iteration_and_holds_every_game_within(n, m, seed, coarse):
    rng = np.random.default_rng(seed)
    low = rng.integers(0, 5, (n, m, n)) / 4 if coarse else rng.random((n, m, n))
    high = np.minimum(low + rng.choice([0, 0, 0.25], low.shape), 1)
    found = propagation.propagate(low, high)
    np.testing.assert_allclose(found, plain.propagate(low, high), atol=2e-7)
    for z in (low, high, rng.uniform(low, high)):
        inside = plain.aggregate(z)
        assert ((found[:, 0] - 1e-9 <= inside) & (inside <= found[:, 1] + 1e-9)).all()


def test_t_bounds_use_the_noise_of_both_sides():
    """A rival that straddles a constant score: its four trials are all the evidence."""
    from scipy.stats import t

    found = rltab.compare(plain.table_of([[[5] * 9], [[1, 2, 3, 8]]]), interval="pbp-t", delta=0.9)
    ends = distribution_bounds.t_percentiles(
        found.scores, found.analysis.z, 0.9, "half", narrow=False
    )
    margin = t.isf(0.9 / 4 / 2, 3) * np.std([1, 1, 1, 0], ddof=1) / 2
    np.testing.assert_allclose(ends[:, 0, 0, 1], [0.75 - margin, min(1, 0.75 + margin)])


def test_pbp_needs_no_bounds_and_known_ones_narrow_it():
    cells = np.random.default_rng(0).integers(0, 2, (2, 2, 200))
    free, known = (
        rltab.compare(plain.table_of(cells), interval="pbp", bounds=bounds).intervals["pbp"]
        for bounds in (None, (0, 1))
    )
    assert (free[:, 0] < known[:, 0]).all()
    assert (known[:, 1] < free[:, 1]).all()


def test_anderson_intervals_follow_their_formula():
    cells = np.random.default_rng(1).uniform(2, 8, (2, 2, 40))
    found = rltab.compare(plain.table_of(cells), bounds=(0, 10), resamples=100).means()
    width, steps = np.sqrt(np.log(2 * 4 / 0.05) / 80), np.arange(41) / 40
    for row in found.itertuples():
        cell = cells[int(row.algorithm[1]), int(row.environment[1])]
        x = np.r_[0, np.sort(cell), 10]
        low = x[-2] - np.diff(x)[:-1] @ np.minimum(1, steps[:-1] + width)
        high = 10 - np.diff(x)[1:] @ np.maximum(0, steps[1:] - width)
        wanted = cell.mean(), low, high, cell.std(ddof=1) / np.sqrt(40)
        assert (row.mean, row.low, row.high, row.standard_error) == pytest.approx(wanted)
    assert list(found["rank"]) == [1, 2, 1, 2]


def test_ranks_match_the_published_table():
    score = [0.4623, 0.4523, 0.1578, 0.0930, 0.0851, 0.0831, 0.0785, 0.0689, 0.0640, 0.0516, 0.0508]
    low = [0.4489, 0.4350, 0.1275, 0.0777, 0.0716, 0.0692, 0.0662, 0.0584, 0.0541, 0.0438, 0.0450]
    high = [0.4744, 0.4839, 0.1777, 0.1056, 0.0965, 0.0950, 0.0895, 0.0791, 0.0735, 0.0609, 0.0600]
    found = ranks(*np.array([score, low, high]))
    assert list(found["rank"]) == list(range(1, 12))
    assert list(found["worst_rank"]) == [2, 2, 3, 8, 9, 9, 9, 11, 11, 11, 11]
    assert list(found["best_rank"]) == [1, 1, 3, 4, 4, 4, 4, 4, 5, 8, 8]


def test_twins_share_a_rank():
    cells = np.random.default_rng(0).normal(size=(2, 3, 20))
    frame = rltab.compare(plain.table_of([cells[0] + 3, cells[1], cells[1]])).to_frame()
    assert list(frame["rank"]) == [1, 2, 2]


def test_unsettled_answers_are_not_returned(monkeypatch):
    z = np.random.default_rng(0).random((3, 2, 3))
    monkeypatch.setattr(propagation, "MOST_ROUNDS", 1)
    with pytest.raises(rltab.ConvergenceError):
        propagation.propagate(z / 2, z)
    with pytest.raises(rltab.ConvergenceError):
        game.equilibrium_weights(z[None], tol=-1)
