import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from rltab import MDP, InputError, bellman, estimate_model, lcb_vi
from rltab.planning.operators.backup import target_moments
from tests.planning.references import (
    dense_model,
    discounts,
    ending_model,
    random_log,
    scaled_backup,
    seeds,
)

cbs = st.sampled_from([0.0, 0.003, 0.05, 1.0])


@given(seeds, discounts)
def test_backup_matches_its_formula_and_is_a_monotone_contraction(seed, gamma):
    P, R = dense_model(seed)
    rng = np.random.default_rng(seed)
    U, V = rng.normal(0, 20, (2, len(P)))
    probs = rng.dirichlet(np.ones(R.shape[1]), len(P))
    mdp, Q = ending_model(P, R), R + gamma * P @ U
    for policy, expected in ((None, Q.max(axis=1)), (probs, (probs * Q).sum(axis=1))):
        TU, TV, top = (bellman(mdp, x, gamma=gamma, policy=policy) for x in (U, V, np.fmax(U, V)))
        assert_allclose(TU, expected, atol=1e-10)
        assert np.abs(TU - TV).max() <= gamma * np.abs(U - V).max() + 1e-10
        assert (top >= np.fmax(TU, TV) - 1e-10).all()


@given(seeds, discounts, st.floats(-100, 100))
def test_a_constant_passes_through_rows_that_sum_to_one(seed, gamma, shift):
    mdp = ending_model(*dense_model(seed, endings=False))
    V = np.random.default_rng(seed).normal(size=mdp.n_states)
    shifted = bellman(mdp, V + shift, gamma=gamma)
    assert_allclose(shifted, bellman(mdp, V, gamma=gamma) + gamma * shift, atol=1e-10)


@given(seeds, discounts, cbs)
def test_pessimistic_backup_matches_its_formula_and_is_a_monotone_contraction(seed, gamma, cb):
    log = random_log(seed, full=True)
    low, high = lcb_vi(log, gamma=gamma, cb=cb).value_range
    U, V = np.random.default_rng(seed).uniform(low, high, (2, log.n_states))
    TU, TV, top = (bellman(log, x, gamma=gamma, cb=cb) for x in (U, V, np.fmax(U, V)))
    assert_allclose(TU, scaled_backup(log, U, gamma, cb, low, high).max(axis=1), atol=1e-10)
    assert np.abs(TU - TV).max() <= gamma * np.abs(U - V).max() + 1e-10
    assert (top >= np.fmax(TU, TV) - 1e-10).all()
    assert (np.fmax(bellman(log, U, gamma=gamma), low) + 1e-10 >= TU).all()


@given(seeds)
def test_target_variances_are_those_of_the_logged_targets(seed):
    log = random_log(seed)
    V = np.random.default_rng(seed).normal(size=log.n_states)
    y = log.reward + 0.9 * V[log.next_state] * ~log.terminated
    found = target_moments(estimate_model(log), V, 0.9)[1]
    for (s, a), variance in np.ndenumerate(found):
        own = y[(log.state == s) & (log.action == a)]
        assert variance == pytest.approx(own.var() if own.size else 0, abs=1e-12)


@pytest.mark.parametrize(
    ("V", "message"), [([0.0], r"shape \(2,\)"), ([0, np.nan], "V, row 1: nan is not a finite")]
)
def test_bad_values_are_refused(V, message):
    with pytest.raises(InputError, match=message):
        bellman(MDP(np.full((2, 1, 2), 0.5), np.ones((2, 1))), V)
