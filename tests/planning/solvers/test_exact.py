from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import spsolve

import rltab
from rltab import MDP, ConvergenceError, InputError, Log, evaluate_policy, solve
from rltab.envs import models
from rltab.planning.operators.problem import Problem
from rltab.planning.solvers.renumbering import renumbered
from tests.planning.references import (
    best_value,
    dense_model,
    discounts,
    ending_model,
    linear_value,
    seeds,
)

SOLVERS = [solve, rltab.value_iteration, rltab.policy_iteration, rltab.modified_policy_iteration]
each_solver = pytest.mark.parametrize("solver", SOLVERS)


def sparse_model(kind, n_states, seed=0):
    """Return a model of a shape that needs its own linear solver."""
    rng = np.random.default_rng(seed)
    state = np.repeat(np.arange(n_states), 9)
    side = int(np.sqrt(n_states))
    moves = {
        "random": rng.integers(n_states, size=len(state)),
        "band": rng.integers(-2, 3, len(state)),
        "torus": rng.choice([-side, -1, 1, side], len(state)),
        "deterministic": np.repeat(rng.integers(n_states, size=3 * n_states), 3),
        "clusters": rng.integers(50, size=len(state)) - state % 50,
    }[kind]
    prob = rng.dirichlet(np.ones(3), 3 * n_states).ravel()
    P = sp.csr_array((prob, (np.arange(len(state)) // 3, (state + moves) % n_states)))
    P.resize(3 * n_states, n_states)
    return P, rng.normal(size=(n_states, 3))


def sparse_value(P, R, actions, gamma):
    rows = np.arange(len(R)) * R.shape[1] + actions
    return spsolve((sp.eye_array(len(R)) - gamma * P[rows]).tocsc(), R.ravel()[rows])


@each_solver
@pytest.mark.parametrize("endings", [False, True])
@given(seed=seeds, gamma=discounts)
def test_solvers_match_brute_force_within_their_bound(solver, endings, seed, gamma):
    P, R = dense_model(seed, endings=endings, most_states=4)
    best = best_value(P, R, gamma)
    for tol in (1e-2, 1e-6):
        found = solver(ending_model(P, R), gamma=gamma, tol=tol)
        assert found.error_bound <= tol
        assert np.abs(found.V - best).max() <= found.error_bound + 1e-11
        assert np.abs(found.Q - (R + gamma * P @ best)).max() <= found.error_bound + 1e-11
        assert_allclose(linear_value(P, R, found.policy.probs, gamma), best, atol=2 * tol)


@pytest.mark.parametrize("kind", ["random", "band", "torus", "deterministic", "clusters"])
@pytest.mark.parametrize("gamma", [0.9, 0.9999])
@pytest.mark.parametrize("going_on", [1.0, 0.999])
def test_large_models_are_solved_within_the_bound(kind, gamma, going_on):
    P, R = sparse_model(kind, 1600)
    P = sp.diags_array(np.where(np.arange(P.shape[0]) % 7, 1.0, going_on)) @ P
    found = solve(ending_model(P, R), gamma=gamma)
    V = sparse_value(P, R, found.policy.actions, gamma)
    assert found.error_bound <= 1e-6
    assert np.abs(found.V - V).max() <= found.error_bound + 1e-9
    assert ((R + gamma * (P @ V).reshape(R.shape)).max(axis=1) - V).max() < 1e-6 * (1 - gamma) * 2
    assert_allclose(
        evaluate_policy(ending_model(P, R), found.policy, gamma=gamma), V, rtol=1e-10, atol=1e-9
    )


def test_agrees_with_quantecon():
    quantecon = pytest.importorskip("quantecon")
    P, R = sparse_model("random", 300)
    state, action = np.divmod(np.arange(R.size), 3)
    peer = quantecon.markov.DiscreteDP(R.ravel(), sp.csr_matrix(P), 0.97, state, action).solve("pi")
    for solver in SOLVERS:
        found = solver(ending_model(P, R), gamma=0.97)
        assert_allclose(found.V, peer.v, atol=1e-6, rtol=0)
        assert_array_equal(found.policy.actions, peer.sigma)


def test_the_thread_count_changes_no_bit():
    mdp = MDP(*sparse_model("random", 200_000))
    answers = []
    for count in (1, 3):
        rltab.set_threads(count)
        try:
            answers.append(solve(mdp).V)
        finally:
            rltab.set_threads(None)
    assert_array_equal(*answers)
    assert_allclose(rltab.bellman(mdp, answers[0]), answers[0], atol=1e-7, rtol=0)


@given(seeds, discounts)
def test_relabelling_changes_no_value(seed, gamma):
    P, R = dense_model(seed)
    rng = np.random.default_rng(seed)
    states, actions = rng.permutation(R.shape[0]), rng.permutation(R.shape[1])
    moved = ending_model(P[states][:, actions][..., states], R[states][:, actions])
    assert_allclose(
        solve(moved, gamma=gamma).V, solve(ending_model(P, R), gamma=gamma).V[states], atol=2e-6
    )


@given(seeds)
def test_masked_actions_are_never_used(seed):
    P, R = dense_model(seed, most_states=4)
    rng = np.random.default_rng(seed)
    available = rng.random(R.shape) < 0.5
    available[np.arange(len(R)), rng.integers(R.shape[1], size=len(R))] = True
    found = solve(ending_model(P, R, available=available), gamma=0.9)
    assert available[np.arange(len(R)), found.policy.actions].all()
    assert_array_equal(np.isfinite(found.Q), available)
    assert_allclose(found.V, best_value(P, np.where(available, R, -1e4), 0.9), atol=1e-6)


def test_policy_iteration_ends_on_ties():
    P = np.random.default_rng(0).dirichlet(np.ones(40), (40, 5))
    found = rltab.policy_iteration(MDP(P, np.full((40, 5), 0.1)), gamma=0.999, tol=1e-14)
    assert found.iterations <= 3
    assert_allclose(found.V, 100)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_very_small_and_large_rewards_keep_their_policy(scale):
    P, R = sparse_model("torus", 100)
    usual, scaled = solve(ending_model(P, R)), solve(ending_model(P, R * scale))
    assert_array_equal(scaled.policy.actions, usual.policy.actions)
    exact = sparse_value(P, R * scale, usual.policy.actions, 0.99)
    assert np.abs(scaled.V - exact).max() <= scaled.error_bound <= 1e-4 * scale


@given(seeds, discounts | st.just(1.0))
def test_a_horizon_is_backward_induction(seed, gamma):
    P, R = dense_model(seed)
    V = np.zeros(len(P))
    for _ in range(5):
        V = (R + gamma * P @ V).max(axis=1)
    found = solve(ending_model(P, R), gamma=gamma, horizon=5)
    assert_allclose(found.V, V, atol=1e-12)
    assert_allclose(evaluate_policy(ending_model(P, R), found.policy, gamma=gamma), V, atol=1e-12)


def test_a_plan_cashes_in_on_its_last_step():
    P = np.array([[[1.0], [0.0]]])
    mdp = ending_model(P, [[1, 5]], state_labels=["open"], action_labels=["hold", "sell"])
    policy = solve(mdp, gamma=1, horizon=3).policy
    assert [policy("open", step=step) for step in range(3)] == ["hold", "hold", "sell"]


@each_solver
def test_an_unseen_action_is_not_chosen_when_rewards_are_negative(solver):
    log = Log.from_arrays([0, 1] * 3, [2, 1] * 3, [-1, -2] * 3, [1, 0] * 3, n_actions=3)
    found = solver(log, gamma=0.5)
    assert found.policy.actions.tolist() == [2, 1]
    assert_allclose(found.V, [-8 / 3, -10 / 3], atol=1e-6)


def test_silent_states_are_worth_the_mean_value_and_not_zero():
    # From state 0, action 0 ends; action 1 was cut off in unseen state 1, action 2 in a self-loop.
    log = Log.from_arrays(
        [0, 0, 0, 0, 2], [0, 0, 1, 2, 0], [-2, -2, -1, -1, 0], [3, 3, 1, 2, 2],
        terminated=[1, 1, 0, 0, 0],
    )  # fmt: skip
    found = solve(log, gamma=1)
    assert_allclose(found.V, [-2, -3, -3, 0])  # -6 in all, over two endings
    assert found.policy.fallback.tolist() == [False, True, True, False]


def test_ties_go_to_the_most_logged_action():
    log = Log.from_arrays([0] * 4, [0, 1, 1, 2], [0.1] * 4, [1] * 4, terminated=[1] * 4)
    assert [solve(log, gamma=gamma).policy(0) for gamma in (0.9, 1)] == [1, 1]


def test_running_out_of_iterations_is_an_error():
    with pytest.raises(ConvergenceError, match="5 iterations"):
        rltab.value_iteration(MDP(*sparse_model("band", 50)), gamma=0.999, max_iterations=5)


def test_a_discount_too_near_one_is_an_error():
    with pytest.raises(ConvergenceError, match="rounding"):
        solve(MDP(*sparse_model("band", 50)), gamma=1 - 1e-14)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"gamma": 1.01}, "gamma must be a number from 0 to 1"),
        ({"gamma": -0.1}, "gamma"),
        ({"gamma": np.nan}, "gamma"),
        ({"gamma": "0.9"}, "gamma"),
        ({"tol": 0}, "tol must be above 0"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 2.5}, "horizon"),
        ({"horizon": 10**12}, "past the limit"),
    ],
)
def test_bad_settings_are_refused(setting, message):
    with pytest.raises(InputError, match=message):
        solve(ending_model(*dense_model(1)), **setting)


@pytest.mark.parametrize("gamma", [0.99, 1])
def test_a_grid_numbered_at_random_has_the_same_solution(gamma):
    grid = models.grid(50)
    code = np.random.default_rng(0).permutation(grid.n_states)
    (state, action), (arrival, ends) = np.divmod(grid.outcome_pairs(), 4), grid.outcome_arrivals()
    shuffled = MDP.from_outcomes(
        code[state], action, code[arrival], *grid.outcomes[2:4], terminated=ends
    )
    assert renumbered(Problem.naive(shuffled, gamma)) is not None
    found = solve(shuffled, gamma=gamma)
    assert_allclose(found.V[code], solve(grid, gamma=gamma).V, atol=2e-6)
    assert_allclose(evaluate_policy(shuffled, found.policy, gamma=gamma), found.V, atol=2e-6)

    log = rltab.simulate(shuffled, episodes=40_000, max_steps=5, seed=0)
    cautious = rltab.lcb_vi(log, gamma=gamma, cb=1e-4).V
    assert_allclose(rltab.bellman(log, cautious, gamma=gamma, cb=1e-4), cautious, atol=1e-7)


@pytest.mark.parametrize("solver", [rltab.solve, rltab.value_iteration, rltab.policy_iteration])
@pytest.mark.parametrize(("gamma", "horizon"), [(0.5, None), (1.0, None), (0.5, 2)])
def test_the_bound_holds_for_a_poor_action_that_dwarfs_the_values(solver, gamma, horizon):
    """From state 0, both actions lead to state 1, which pays 0.3 and ends."""
    mdp = rltab.MDP([[[0, 1]] * 2, [[0, 0]] * 2], [[0, -1e15], [0.3, 0.3]])
    found = solver(mdp, gamma=gamma, horizon=horizon)
    error = abs(Fraction(found.Q[0, 1]) - (-(10**15) + Fraction(gamma) * Fraction(0.3)))
    assert 0.01 < error <= found.error_bound < 1
    assert found.V.tolist() == pytest.approx([gamma * 0.3, 0.3])


@pytest.mark.parametrize("peaks", [1, 3])
def test_many_actions_with_one_peak_or_several(peaks):
    """Growth on a grid. With several peaks, climbing from the held action misses the best."""
    capital = np.linspace(0.01, 2, 200)
    spent = capital[:, None] ** 0.65 - capital
    R = np.where(spent > 0, np.log(spent.clip(1e-9)), -np.inf)
    R += 0.02 * (peaks > 1) * np.sin(np.arange(200) * peaks / 5)
    state, action = np.nonzero(spent > 0)
    found = solve(MDP.from_pairs(state, action, np.eye(200)[action], R[state, action]), gamma=0.9)
    V = np.zeros(200)
    for _ in range(300):
        V = (R + 0.9 * V).max(axis=1)
    assert_allclose(found.V, V, atol=found.error_bound + 1e-12, rtol=0)
    assert (found.policy.actions == (R + 0.9 * V).argmax(axis=1)).all()


def test_absorbing_states_and_rows_whose_columns_only_seem_consecutive():
    rng = np.random.default_rng(0)
    state, action, target = np.indices((150, 2, 40)).reshape(3, -1)
    target += np.repeat(rng.integers(110, size=300), 40)
    target[5::80], target[6::80] = target[6::80].copy(), target[5::80].copy()
    chance, R = rng.dirichlet(np.ones(40), 300).ravel(), rng.random((150, 2))
    kept = (state >= 3) | (np.arange(len(state)) % 40 == 0)
    target[state < 3], chance[state < 3], R[:2] = state[state < 3], 1, [[1, 1], [-2, -2]]
    rows = (column[kept] for column in (state, action, target, chance, R[state, action]))
    found = solve(mdp := MDP.from_outcomes(*rows), gamma=0.9)
    P, V = mdp.to_dense(), np.zeros(150)
    for _ in range(300):
        V = (R + 0.9 * P @ V).max(axis=1)
    assert_allclose(found.V, V, atol=found.error_bound + 1e-12, rtol=0)
    assert found.policy(2) == R[2].argmax()
