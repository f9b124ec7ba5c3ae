import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from numpy.testing import assert_allclose

from rltab import MDP, InputError, solve
from tests.planning.references import dense_model, ending_model, seeds


@given(seeds)
def test_every_form_of_a_model_is_the_same_model(seed):
    P, _ = dense_model(seed)
    rng = np.random.default_rng(seed)
    R = rng.normal(size=P.shape)
    rows = P.reshape(-1, len(P))
    places = np.argwhere(np.ones(P.shape))[rng.permutation(P.size)].T
    forms = [
        ending_model(P, R),
        ending_model(sp.coo_matrix(rows), sp.csr_array(R.reshape(rows.shape))),
        ending_model(P.tolist(), (P * R).sum(axis=2)),
        MDP.from_outcomes(*places, P[*places], R[*places], empty_rows="end"),
    ]
    for mdp in forms:
        assert_allclose(mdp.to_dense(), P)
        assert_allclose(mdp.R, (P * R).sum(axis=2), atol=1e-12)
        assert_allclose(mdp.outcomes.pair_ending, 1 - rows.sum(axis=1), atol=1e-12)


@given(seeds)
def test_terminal_states_and_masks_remove_their_rows(seed):
    P, R = dense_model(seed)
    rng = np.random.default_rng(seed)
    terminal, available = rng.random(len(R)) < 0.3, rng.random(R.shape) < 0.7
    available[:, -1] = True
    mdp = ending_model(P, np.where(available, R, -np.inf), terminal=terminal, available=available)
    live = available & ~terminal[:, None]
    assert_allclose(mdp.to_dense(), P * live[..., None] * ~terminal)
    assert_allclose(mdp.R, R * live)
    assert (solve(mdp).V[terminal] == 0).all()


def test_an_ending_belongs_to_the_transition():
    mdp = MDP.from_outcomes(
        [0, 0, 1], [0, 0, 0], [1, 1, 1], [0.5, 0.5, 1], [0, 0, 1], terminated=[1, 0, 0]
    )
    assert_allclose(solve(mdp, gamma=0.5).V, [0.5, 2])


def test_rounding_in_float32_is_not_an_ending():
    mdp = MDP(np.full((3, 1, 3), 1 / 3, np.float32), np.ones((3, 1)))
    assert_allclose(solve(mdp, gamma=0.9999).V, 10_000, rtol=1e-9)


def test_a_model_neither_changes_nor_shares_its_input():
    P, R = sp.csr_array(np.full((2, 2), 0.5)), np.ones((2, 1))
    mdp = MDP(P, R, terminal=[1])
    assert P.toarray().tolist() == [[0.5, 0.5]] * 2
    P.data[:], R[:] = 0, 0
    assert (mdp.P.sum(), mdp.R.sum()) == (0.5, 1)
    with pytest.raises(ValueError, match="read-only"):
        mdp.R[0, 0] = 2
    with pytest.raises(AttributeError, match="immutable"):
        mdp.start = [0, 1]


GOOD = {"P": np.full((2, 1, 2), 0.5), "R": np.ones((2, 1))}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"P": [[[0.5, 0.5]], [[0.6, 0.5]]]}, "state 1, action 0 sum to 1.1, which is above 1"),
        ({"P": [[[1.5, -0.5]], [[1, 0]]]}, "P is -0.5 for state 0, action 0, next state 1"),
        ({"P": [[[np.nan, 0]], [[1, 0]]]}, "P is nan"),
        ({"P": np.ones((1, 2, 2))}, "P must have shape"),
        ({"P": np.ones((0, 0, 0))}, "P must have shape"),
        ({"P": sp.coo_array((10**9, 10**9))}, "past the limit"),
        ({"R": [[1], [np.inf]]}, r"R\[1, 0\]: inf is not a finite number"),
        ({"R": np.full((2, 1, 2), np.nan)}, "R is nan for state 0"),
        ({"R": [1, 2]}, "R must have shape"),
        ({"start": [0.5, 0.6]}, "start must sum to 1"),
        ({"start": 2}, "out of range"),
        ({"terminal": [5]}, "out of range"),
        ({"available": [[1], [0]]}, "state 1 has no available action"),
        ({"state_labels": ["a", "a"]}, "repeated"),
    ],
)
def test_bad_models_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        ending_model(**GOOD | change)
