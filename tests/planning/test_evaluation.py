import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.sparse.linalg import spsolve

from rltab import (
    MDP,
    InputError,
    Log,
    estimate_model,
    evaluate_policy,
    occupancy,
    set_threads,
    solve,
)
from rltab.core.threads import Workers
from rltab.envs import models
from rltab.planning.chain import Chain
from rltab.planning.linalg.linear import LinearSolver
from rltab.planning.linalg.locality import is_local
from tests.planning.references import dense_model, discounts, ending_model, linear_value, seeds
from tests.planning.solvers.test_exact import sparse_model, sparse_value


@given(seeds, discounts)
def test_values_and_visits_match_a_linear_solve(seed, gamma):
    P, R = dense_model(seed, most_states=60)
    probs = np.random.default_rng(seed).dirichlet(np.ones(R.shape[1]), len(R))
    mdp, chain = ending_model(P, R), np.einsum("sa,sat->st", probs, P)
    V = linear_value(P, R, probs, gamma)
    assert_allclose(evaluate_policy(mdp, probs, gamma=gamma), V, atol=1e-10)
    visits = np.linalg.solve(np.eye(len(R)) - gamma * chain.T, mdp.start)
    assert_allclose(occupancy(mdp, probs, gamma=gamma), visits[:, None] * probs, atol=1e-10)

    early = sum(np.linalg.matrix_power(gamma * chain, step) for step in range(4))
    V = evaluate_policy(mdp, probs, gamma=gamma, horizon=4)
    assert_allclose(V, early @ (probs * R).sum(axis=1), atol=1e-10)
    pairs = occupancy(mdp, probs, gamma=gamma, horizon=4)
    assert_allclose(pairs, (mdp.start @ early)[:, None] * probs, atol=1e-10)


@pytest.mark.parametrize("method", ["by_sweeps", "by_elimination", "by_krylov", "_by_superlu"])
def test_each_linear_method_solves_alone(method):
    P, R = sparse_model("band" if method == "by_elimination" else "random", 200)
    chain, V = Chain.of_policy(ending_model(P, R), np.eye(3)[[0] * 200]), np.zeros(200)
    solver = LinearSolver(chain, 0.8, method == "by_elimination", 1e-15, Workers(), lambda: None)
    solver.is_scattered = method == "by_krylov"  # or else slow sweeps would hand over
    getattr(solver, method)(R[:, 0].copy(), V, *[0.0] * (method in ("by_sweeps", "by_krylov")))
    assert_allclose(V, sparse_value(P, R, 0, 0.8), atol=1e-12)


def test_a_loop_that_is_reached_is_visited_for_ever():
    mdp = MDP(np.eye(3)[[1, 1, 2]][:, None], np.zeros((3, 1)), start=0)
    assert occupancy(mdp, [0, 0, 0], gamma=1).ravel().tolist() == [1, np.inf, 0]


def test_an_unseen_action_goes_on_as_logged():
    log = Log.from_arrays(
        [0] * 3, [0, 0, 1], [-1, -1, -4], [1] * 3, terminated=[1] * 3, n_actions=3
    )
    assert evaluate_policy(log, [2, 2]).tolist() == [-2, 0]


def test_an_unavailable_action_is_refused():
    mdp = MDP(np.zeros((1, 2, 1)), [[1, 2]], available=[[True, False]], action_labels=["a", "b"])
    with pytest.raises(InputError, match="action 'b' in state 0, where it is not available"):
        evaluate_policy(mdp, [1])


@pytest.mark.parametrize("kind", ["random", "band", "torus", "deterministic"])
def test_visits_in_a_large_model_match_a_sparse_solve(kind):
    P, R = sparse_model(kind, 900)
    mdp = ending_model(P, R, start=0)
    expected = spsolve((sp.eye_array(900) - 0.999 * P[::3].T).tocsc(), mdp.start)
    assert_allclose(occupancy(mdp, [0] * 900, gamma=0.999)[:, 0], expected, atol=1e-9)


def test_a_policy_for_a_smaller_model_is_refused():
    with pytest.raises(InputError, match="for 16 states, but there are 95"):
        evaluate_policy(models.grid("small"), solve(models.lake()).policy)


@pytest.mark.parametrize(
    ("policy", "value"),
    [({"on": "b"}, 2), (["b"], 2), (lambda state: "a", 1), ("uniform", 1.5)],
)
def test_a_policy_may_be_given_in_labels(policy, value):
    labels = {"state_labels": ["on"], "action_labels": ["a", "b"]}
    mdp = MDP(np.zeros((1, 2, 1)), [[1, 2]], start="on", **labels)
    assert evaluate_policy(mdp, policy).tolist() == [value]


@pytest.mark.parametrize("branching", [1, 2, 9])
@pytest.mark.parametrize("is_local", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
def test_the_krylov_method_needs_no_help_with_either_preconditioner(
    branching, is_local, transposed
):
    mdp = models.random_mdp(300, 1, branching=branching, seed=branching)
    chain, P, b = Chain.of_policy(mdp, np.ones((300, 1))), mdp.to_dense()[:, 0], mdp.R[:, 0].copy()
    settings = 0.999, is_local, 1e-15, Workers(), lambda: None
    solver, x = LinearSolver(chain, *settings), np.zeros(300)
    if transposed:
        solver, P = LinearSolver(chain.transposed(), *settings, transpose_of=solver), P.T
    assert solver.by_krylov(b, x, 1e-9, budget=200)
    assert_allclose(x, np.linalg.solve(np.eye(300) - 0.999 * P, b), atol=1e-4, rtol=1e-7)


def test_a_sparse_log_with_hubs_is_not_taken_for_a_grid():
    rng, n = np.random.default_rng(0), 20_000
    state = rng.integers(n, size=n)
    for arrival, expected in ((rng.zipf(1.2, n) % n, False), (np.minimum(state + 1, n - 1), True)):
        log = Log.from_arrays(state, np.zeros(n), np.zeros(n), arrival, n_states=n, start=0)
        assert is_local(*estimate_model(log).outcomes[:2], n) is expected


def test_undiscounted_visits_of_a_long_path_are_the_same_on_threads():
    n = 30_000  # a walk that stays put half of the time, so each state is visited twice
    state = np.repeat(np.arange(n), 2)
    arrival = state + np.tile([0, 1], n)
    mdp = MDP.from_outcomes(
        state, 0 * state, arrival, np.full(2 * n, 0.5), 0 * state, terminal=[n], start=0
    )
    found = []
    for threads in (1, 2):
        set_threads(threads)
        found.append(occupancy(mdp, np.zeros(n + 1), gamma=1)[:n, 0])
    set_threads(None)
    assert_allclose(found[0], 2.0)
    assert np.array_equal(*found)
