"""Each criterion against brute force, a linear programme or a published answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.special import logsumexp, softmax

import rltab
from rltab import MDP, InputError
from rltab.envs import models
from tests.planning.references import (
    dense_model,
    ending_model,
    every_policy,
    linear_value,
    random_log,
    seeds,
    worst_q,
)  # fmt: skip
from tests.planning.textbook import access_control, car_rental


def limit_of(chain):
    """P*, by squaring a chain that has the same limit and no period."""
    limit = (np.eye(len(chain)) + chain) / 2
    for _ in range(14):
        limit = limit @ limit
    return limit


@pytest.mark.parametrize("endings", [False, True])
@given(seed=seeds)
def test_average_reward_matches_brute_force(seed, endings):
    P, R = dense_model(seed, endings=endings, most_states=5)
    found = rltab.solve_average(mdp := ending_model(P, R))

    def gain_of(probs):
        return limit_of(np.einsum("sa,sat->st", probs, P)) @ (probs * R).sum(axis=1)

    best = np.max([gain_of(probs) for probs in every_policy(*R.shape)], axis=0)
    assert np.abs(found.gain - best).max() <= found.error_bound + 1e-10 <= 1.1e-6
    assert_allclose(gain_of(found.policy.probs), best, atol=2e-6)
    keeps = P @ best > best[:, None] - 1e-9
    ahead = np.where(keeps, R + P @ found.bias, -np.inf).max(axis=1)
    assert_allclose(ahead, best + found.bias, atol=2e-6)
    shares = mdp.start @ limit_of(np.einsum("sa,sat->st", found.policy.probs, P))
    assert_allclose(rltab.stationary_distribution(mdp, found), shares, atol=1e-9)
    assert shares @ found.bias == pytest.approx(0, abs=1e-8)


def test_a_periodic_class_beside_another(tmp_path):
    """From 0, a large prize leads to a loop that pays 1; no prize, to a cycle that pays 0 and 3."""
    rows = [(0, 0, 1, 1, 1e12), (0, 1, 2, 1, 0), (1, 0, 1, 1, 1), (2, 0, 3, 1, 0), (3, 0, 2, 1, 3)]
    found = rltab.solve_average(MDP.from_outcomes(*zip(*rows, strict=True), start=0))
    found = rltab.load(found.save(tmp_path / "solution"))
    assert_allclose(found.gain, [1.5, 1, 1.5, 1.5])
    assert_allclose(found.bias, [-2.25, 0, -0.75, 0.75])


def test_access_control_has_its_published_gain():
    assert rltab.solve_average(access_control()).start_value == pytest.approx(2.7476, abs=5e-5)


@pytest.mark.parametrize("mdp", [models.queue(400), models.chain(300), models.random_mdp(150)])
def test_average_reward_matches_its_linear_programme(mdp):
    own = np.repeat(np.eye(mdp.n_states), mdp.n_actions, axis=0)
    flows = np.vstack(((own - mdp.P).T, np.ones(len(own))))
    best = linprog(-mdp.R.ravel(), A_eq=flows, b_eq=np.eye(len(flows))[-1])
    assert_allclose(rltab.solve_average(mdp).gain, -best.fun, atol=2e-6)


def test_the_long_run_of_a_log_that_stops_short_is_refused():
    log = rltab.Log.from_arrays([0, 0], [0, 0], [1, 1], [0, 1])
    with pytest.raises(InputError, match="reaches state 1"):
        rltab.solve_average(log)


def test_jacks_car_rental_has_its_published_policy():
    """Figure 4.2 of Sutton and Barto, whose values run up to about 612 at (10, 20) or (20, 10)."""
    found = rltab.solve(car_rental(), gamma=0.9)
    assert [found.policy(cars) for cars in ((20, 0), (0, 20), (10, 10), (20, 20))] == [5, -4, 0, 0]
    assert found.V.min() == pytest.approx(421.4, abs=0.05)


@given(seeds, st.floats(0, 1.2))
def test_a_budget_matches_the_best_mixture_of_two_policies(seed, share):
    P, R = dense_model(seed, most_states=4)
    cost, mdp = np.random.default_rng(seed).random(R.shape), ending_model(P, R)
    earned, spent = (
        np.array([linear_value(P, x, probs, 0.9).mean() for probs in every_policy(*R.shape)])
        for x in (R, cost)
    )
    budget = spent.min() + share * np.ptp(spent) + 1e-9
    best = -linprog(-earned, [spent], [budget], [np.ones(len(spent))], [1]).fun
    found = rltab.solve_constrained(mdp, cost=cost, budget=budget, gamma=0.9)
    assert linear_value(P, R, found.policy.probs, 0.9).mean() == pytest.approx(best, abs=1e-5)
    assert linear_value(P, cost, found.policy.probs, 0.9).mean() == pytest.approx(found.spent[0])
    assert found.spent[0] <= budget + 1e-7
    assert found.error_bound < 1e-6


def test_two_budgets_their_prices_and_one_that_cannot_be_kept(tmp_path):
    mdp = MDP(np.zeros((1, 3, 1)), [[0, 1, 3]], action_labels=["none", "call", "visit"])
    costs = [{"call": 1, "visit": 1}, {"visit": 10}]
    found = rltab.solve_constrained(mdp, cost=costs, budget=[0.5, 2], gamma=1)
    found = rltab.load(found.save(tmp_path / "solution"))
    assert_allclose(found.policy.probs, [[0.5, 0.3, 0.2]])
    assert_allclose(found.prices, [1, 0.2])
    with pytest.raises(InputError, match="least that can be spent is 2"):
        rltab.solve_constrained(mdp, cost=[[2, 3, 4]], budget=1)


@pytest.mark.parametrize("support", ["listed", "all"])
@given(seed=seeds)
def test_robust_values_solve_their_equation(seed, support):
    P, R = dense_model(seed, most_states=4, most_actions=2)
    radius = np.random.default_rng(seed).choice([0, 0.1, 0.5, 1, 3], R.shape)
    found = rltab.solve_robust(ending_model(P, R), radius=radius, support=support, gamma=0.9)
    Q = worst_q(P, R, found.V, 0.9, radius, support)
    assert_allclose(found.Q, Q, atol=1e-6)
    assert_allclose(found.V, Q[range(len(P)), found.policy.actions], atol=2e-6)
    assert_allclose(found.V, Q.max(axis=1), atol=2e-6)


@pytest.mark.parametrize("support", ["listed", "all"])
@pytest.mark.parametrize("mdp", [models.grid(15), models.random_mdp(150, branching=20)])
def test_robust_iteration_agrees_with_backward_induction(mdp, support):
    settings = {"radius": 0.3, "support": support, "gamma": 0.95}
    planned = rltab.solve_robust(mdp, horizon=500, **settings)
    assert_allclose(rltab.solve_robust(mdp, **settings).V, planned.V, atol=2e-6)


def test_balls_from_counts_bound_the_truth_and_shrink():
    mdp, gaps = models.random_mdp(6, 2), []
    for episodes in (50, 5000):
        log = rltab.simulate(mdp, episodes=episodes, max_steps=20, seed=0)
        found = rltab.solve_robust(log, gamma=0.9)
        gaps.append(rltab.evaluate_policy(mdp, found, gamma=0.9) - found.V)
    assert gaps[1].min() > 0
    assert (gaps[1] < gaps[0] / 5).all()


@given(seeds, st.sampled_from([1e-3, 0.3, 50]), st.sampled_from([0, 0.9, 0.9999]))
def test_soft_values_solve_their_equation(seed, temperature, gamma):
    P, R = dense_model(seed)
    R[:, 1:][np.random.default_rng(seed).random(R[:, 1:].shape) < 0.2] = -np.inf
    found = rltab.solve_soft(ending_model(P, R), temperature=temperature, gamma=gamma)
    Q = (R + gamma * P @ found.V) / temperature
    assert_allclose(found.V, temperature * logsumexp(Q, axis=1), atol=1e-6)
    assert_allclose(found.policy.probs, softmax(Q, axis=1), atol=1e-6)


def test_rusts_bus_model_matches_his_own_equation():
    """Group 4's fitted costs. Rust iterates on EV, the expected value after keeping the engine."""
    n, gamma, steps = 90, 0.9999, np.array([1682, 2555, 55]) / 4292
    keep = np.zeros((n, n))
    for miles, chance in enumerate(steps):
        np.add.at(keep, (range(n), np.minimum(np.arange(n) + miles, n - 1)), chance)
    cost = np.column_stack((0.002293 * np.arange(n), np.full(n, 10.075)))
    mdp = MDP.from_actions([keep, keep[[0] * n]], cost, minimise=True)
    EV = np.zeros(n)
    for _ in range(5000):  # only differences matter, and they settle quickly
        Q = np.column_stack((gamma * EV, np.full(n, gamma * EV[0]))) - cost
        EV = keep @ logsumexp(Q, axis=1)
        EV -= EV[0]
    assert_allclose(rltab.solve_soft(mdp, gamma=gamma).policy.probs, softmax(Q, axis=1), rtol=1e-5)


def test_a_model_for_each_step_and_terminal_values():
    rng = np.random.default_rng(0)
    Ps, Rs, final = rng.dirichlet(np.ones(4), (3, 4, 2)), rng.random((3, 4, 2)), rng.random(4)
    V = final
    for P, R in zip(Ps[::-1], Rs[::-1], strict=True):
        V = (R + 0.9 * P @ V).min(axis=1)
    steps = [MDP(P, R, minimise=True) for P, R in zip(Ps, Rs, strict=True)]
    assert_allclose(-rltab.solve(steps, gamma=0.9, terminal_values=final).V, V)
    with pytest.raises(InputError, match="step 1"):
        rltab.solve([steps[0], models.chain(4)])
    with pytest.raises(InputError, match="horizon"):
        rltab.solve(steps[0], terminal_values=final)


@pytest.mark.parametrize("solver", [rltab.solve, rltab.value_iteration, rltab.policy_iteration])
def test_a_good_start_saves_iterations_and_a_bad_one_changes_nothing(solver):
    mdp = models.queue(300)
    cold = solver(mdp, gamma=0.95, tol=1e-9)
    for start in ({"initial_values": cold.V}, {"initial_policy": cold.policy}):
        assert solver(mdp, gamma=0.95, **start).iterations == 1
    wild = np.random.default_rng(0).normal(0, 1e3, 300)
    assert_allclose(solver(mdp, gamma=0.95, initial_values=wild).V, cold.V, atol=2e-6)


@pytest.mark.parametrize("horizon", [None, 4])
@given(seed=seeds)
def test_a_penalty_of_ones_own(seed, horizon):
    log = random_log(seed, full=True, endings=False)
    model, settings = rltab.estimate_model(log), {"gamma": 0.8, "horizon": horizon}
    fixed = 0.3 / np.sqrt(model.counts.clip(1))
    found = rltab.lcb_vi(log, penalty=fixed, **settings)
    after = found.V if horizon is None else found.V_by_step[1]
    Q = np.maximum(model.R - fixed + 0.8 * model.to_dense() @ after, found.value_range[0])
    assert_allclose(found.Q[model.available], Q[model.available], atol=1e-6)
    if horizon is None:
        weight, span = 0.01 * np.log(len(log) / 0.05), np.ptp(found.value_range)

        def bernstein(n, variance):
            return np.maximum(np.sqrt(weight * variance / n), 2 * weight * span / n).clip(max=span)

        own = rltab.lcb_vi(log, penalty=bernstein, gamma=0.8)
        assert_allclose(own.V, rltab.lcb_vi(log, cb=0.01, gamma=0.8).V, atol=1e-5)


def test_storm_agrees_on_a_model_with_several_gains():
    for name in ("stormpy", "mdpsolver"):
        pytest.importorskip(name)
    from bench.planning_models import of_model
    from bench.planning_peers import storm_methods

    rng = np.random.default_rng(0)
    P = rng.random((90, 2, 90)) * (np.arange(90)[:, None, None] // 30 == np.arange(90) // 30)
    P[:30, 1, 30], P[:10, 0, 60] = 1, 1  # the first third can leave for either of the others
    R = rng.random((90, 2)) + (np.arange(90) // 30)[:, None]
    mdp = MDP(P / P.sum(axis=2, keepdims=True), R)
    ((_, build, solve, read),) = storm_methods(of_model(mdp), None)
    gain = rltab.solve_average(mdp).gain
    assert np.ptp(gain) > 0.5
    assert_allclose(gain, read(None, solve(build())), atol=1e-4)  # Storm stops short by 1e-5
