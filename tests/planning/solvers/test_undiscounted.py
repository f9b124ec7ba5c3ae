import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

from rltab import MDP, InfiniteValueError, evaluate_policy, solve
from rltab.envs import models
from tests.planning.references import best_value, dense_model, ending_model, seeds
from tests.planning.solvers.test_exact import each_solver


def moves(*rows):
    """Build a model of sure moves (state, action, next state or None to end, reward)."""
    state, action, arrival, reward = zip(*rows, strict=True)
    ends = [target is None for target in arrival]
    arrival = [-1 if target is None else target for target in arrival]
    return MDP.from_outcomes(state, action, arrival, np.ones(len(rows)), reward, terminated=ends)


@each_solver
@pytest.mark.parametrize("signs", ["costs", "gains", "mixed"])
@settings(max_examples=100)
@given(seed=seeds)
def test_total_reward_is_the_limit_of_discounting_or_is_refused(solver, signs, seed):
    P, R = dense_model(seed, most_states=4)
    rng = np.random.default_rng(seed)
    R = {"costs": -np.abs(R), "gains": np.abs(R), "mixed": R + rng.random(R.shape)}[signs]
    R *= rng.random(R.shape) < 0.5
    limit = best_value(P, R, 1 - 1e-9)
    if np.abs(limit).max() > 1e5:
        with pytest.raises(InfiniteValueError, match="not finite"):
            solver(ending_model(P, R), gamma=1)
        return
    found = solver(ending_model(P, R), gamma=1)
    assert found.error_bound <= 1e-6
    assert_allclose(found.V, limit, atol=1e-3)
    assert_allclose(evaluate_policy(ending_model(P, R), found.policy, gamma=1), found.V, atol=1e-9)


@each_solver
def test_a_free_loop_does_not_hide_the_way_out(solver):
    found = solver(moves((0, 0, 0, 0), (0, 1, 1, 0), (1, 0, 0, 0), (1, 1, None, 1)), gamma=1)
    assert found.V.tolist() == [1, 1]
    assert found.policy.actions.tolist() == [1, 1]


@each_solver
def test_a_free_loop_beats_a_costly_ending(solver):
    found = solver(moves((0, 0, None, -1), (0, 1, 0, 0), (1, 0, 0, -2)), gamma=1)
    assert found.V.tolist() == [0, -2]
    assert found.policy(0) == 1


@each_solver
def test_a_loop_whose_rewards_cancel_is_left(solver):
    mdp = moves((0, 0, 1, 0.1), (1, 0, 2, 0.2), (2, 0, 0, -0.3), (2, 1, None, 0.7))
    found = solver(mdp, gamma=1)
    assert_allclose(found.V, [1.0, 0.9, 0.7])
    assert found.policy(2) == 1


def test_a_tiny_gain_over_many_steps_is_found():
    P = np.array([[[0.0], [1 - 1e-8]]])
    found = solve(ending_model(P, [[1.0, 2e-8]]), gamma=1)
    assert found.V[0] == pytest.approx(2, abs=found.error_bound + 1e-7)


def test_a_gamblers_fair_game_has_its_closed_form():
    n = 3000
    state = np.repeat(np.arange(1, n), 2)
    arrival = state + np.tile([-1, 1], n - 1)
    mdp = MDP.from_outcomes(state, 0 * state, arrival, np.full(len(state), 0.5), arrival == n)
    found = solve(mdp, gamma=1)
    assert np.abs(found.V[:n] - np.arange(n) / n).max() <= found.error_bound <= 1e-6


def test_a_policy_that_never_stops_paying_is_refused():
    with pytest.raises(InfiniteValueError, match="state 0 is not finite"):
        evaluate_policy(moves((0, 0, 0, -1), (0, 1, None, 0)), [0], gamma=1)


def test_sepsis_survival_is_as_published():
    pytest.importorskip("icu_sepsis")
    mdp, clinicians = models.sepsis()
    assert solve(mdp, gamma=1).start_value == pytest.approx(0.875, abs=5e-4)
    assert mdp.start @ evaluate_policy(mdp, clinicians, gamma=1) == pytest.approx(0.782, abs=5e-4)


@pytest.mark.parametrize("n_states", [16, 500])
def test_a_prize_that_can_be_taken_for_ever_is_refused(n_states):
    with pytest.raises(InfiniteValueError, match="gaining reward each time round"):
        solve(models.chain(n_states), gamma=1)


def test_a_large_grid_agrees_with_a_discount_next_to_one():
    mdp = models.grid(40)
    found = solve(mdp, gamma=1)
    assert_allclose(found.V, solve(mdp, gamma=1 - 1e-9).V, atol=1e-3)
    assert_allclose(evaluate_policy(mdp, found.policy, gamma=1), found.V, atol=1e-8)


def test_the_nearest_ending_may_lie_against_a_drift():
    # Both ends of the line end. Every action drifts right, and action 0 may slip left.
    n = 400
    state = np.repeat(np.arange(1, n), 3)
    action, step, prob = (np.tile(part, n - 1) for part in ([0, 0, 1], [-1, 1, 1], [0.3, 0.7, 1]))
    step[(state == 100) & (action == 0) & (step == 1)] = 0  # a ledge, which action 0 never passes
    mdp = MDP.from_outcomes(state, action, state + step, prob, -np.ones(len(state)))
    assert solve(mdp, gamma=1).V[50] == pytest.approx(50 - n)
