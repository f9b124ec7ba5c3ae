"""The models of the planning race, as the arrays that a user would hold."""

from typing import Any, NamedTuple

import gymnasium
import numpy as np
import scipy.sparse as sp
from scipy.stats import norm, poisson

import rltab
from rltab.envs import models
from tests.planning.textbook import car_rental_arrays


class Arrays(NamedTuple):
    """A row for each feasible pair. `dense` is (P, R) as (S, A, S) and (S, A), if it is held so."""

    state: np.ndarray
    action: np.ndarray
    P: Any
    R: np.ndarray
    dense: tuple | None = None

    def build(self):
        return rltab.MDP(*self.dense) if self.dense else rltab.MDP.from_pairs(*self[:4])


def listed(state, action, target, chance, reward):
    """Each pair has as many outcomes, (L, K). Those that meet are added up."""
    target, chance = np.broadcast_arrays(target, chance)
    bounds = np.arange(0, target.size + 1, target.shape[1])
    P = sp.csr_matrix((chance.flatten(), target.flatten(), bounds), (len(state), state[-1] + 1))
    P.sum_duplicates()
    P.eliminate_zeros()
    return Arrays(np.ascontiguousarray(state), np.ascontiguousarray(action), P, reward)


def of_dense(P, R):
    state, action = map(np.ascontiguousarray, np.nonzero(-np.inf < R))
    return Arrays(state, action, sp.csr_matrix(P[state, action]), R[state, action], (P, R))


def of_model(mdp):
    """Endings lead to one more state, which absorbs them, since the peers have none."""
    rows = np.flatnonzero(mdp.available)
    state, action = np.divmod(rows, mdp.n_actions)
    P, R, ending = mdp.P[rows], mdp.R.ravel()[rows], mdp.outcomes.pair_ending[rows]
    idle = np.flatnonzero(~mdp.available.any(axis=1))
    if ending.any() or len(idle):
        ended = np.append(idle, mdp.n_states)
        loops = sp.csr_array(np.ones((len(ended), 1)))
        P = sp.block_array([[P, sp.csr_array(ending[:, None])], [None, loops]], format="csr")
        order = np.argsort(state := np.append(state, ended), kind="stable")
        action, R = (np.pad(x, (0, len(ended)))[order] for x in (action, R))
        state, P = state[order], P[order]
    return Arrays(state, action, sp.csr_matrix(P.copy()), R.copy())


def tauchen(n, rho, sigma):
    """Return the grid and the chain of an AR(1) process (Tauchen, 1986)."""
    grid = np.linspace(-3, 3, n) * sigma / np.sqrt(1 - rho**2)
    edges = np.concatenate(([-np.inf], (grid[1:] + grid[:-1]) / 2, [np.inf]))
    return grid, np.diff(norm.cdf((edges - rho * grid[:, None]) / sigma))


def savings(n_assets, n_incomes=7):
    """Choose next period's assets, with persistent income and CRRA utility."""
    assets, (log_income, chain) = np.linspace(0, 20, n_assets), tauchen(n_incomes, 0.9, 0.1)
    cash = (1.01 * assets[:, None] + np.exp(log_income)).ravel()
    state, action = np.nonzero(cash[:, None] > assets + 1e-3)
    target = action[:, None] * n_incomes + np.arange(n_incomes)
    return listed(
        state, action, target, chain[state % n_incomes], -1 / (cash[state] - assets[action])
    )


def growth(n):
    """Deterministic optimal growth, with output k^0.65 and log utility."""
    capital = np.linspace(1e-6, 2, n)
    state, action = np.nonzero(capital[:, None] ** 0.65 > capital)
    reward = np.log(capital[state] ** 0.65 - capital[action])
    return listed(state, action, action[:, None], 1.0, reward)


def dense_random(n, n_actions):
    rng = np.random.default_rng(0)
    P = rng.random((n, n_actions, n))
    return of_dense(P / P.sum(axis=2, keepdims=True), rng.random((n, n_actions)))


def capped_poisson(mean, most):
    return np.append(poisson.pmf(range(most), mean), poisson.sf(most - 1, mean))


def inventory(shelf, mean=10):
    """Orders arrive at once, at a fixed and a unit cost. Unmet demand is lost."""
    demand = capped_poisson(mean, 3 * mean)
    state, action = np.nonzero(np.add.outer(range(shelf + 1), range(shelf + 1)) <= shelf)
    stock = (state + action)[:, None]
    left = np.maximum(stock - np.arange(len(demand)), 0)
    reward = (4 * (stock - left) - 0.1 * left) @ demand - 2 * action - 20 * (action > 0)
    return listed(state, action, left, demand, reward)


def lead_time(shelf, most, mean=5):
    """Lost sales, where the state is the stock and the order that is still on its way."""
    demand = capped_poisson(mean, 3 * mean)
    stock, coming, order = np.indices((shelf + 1, most + 1, most + 1)).reshape(3, -1, 1)
    left = np.maximum(stock - np.arange(len(demand)), 0)
    cost = (left + 9 * (np.arange(len(demand)) - stock + left)) @ demand
    target = np.minimum(left + coming, shelf) * (most + 1) + order
    return listed((stock * (most + 1) + coming).ravel(), order.ravel(), target, demand, -cost)


def interpolated(x, y, n):
    """Return the four cells of an n x n grid around points in grid units, and their weights."""
    i, j = np.minimum(x.astype(int), n - 1), np.minimum(y.astype(int), n - 2)
    u, w = x - i, y - j
    cells = [(i + di) % n * n + j + dj for di in (0, 1) for dj in (0, 1)]
    return np.column_stack(cells), np.column_stack([a * b for a in (1 - u, u) for b in (1 - w, w)])


def pendulum(n, n_actions):
    """Gymnasium's pendulum on an n x n grid, with bilinear interpolation."""
    state, action = np.indices((n * n, n_actions)).reshape(2, -1)
    angle, speed = state // n * 2 * np.pi / n - np.pi, np.linspace(-8, 8, n)[state % n]
    torque = np.linspace(-2, 2, n_actions)[action]
    faster = np.clip(speed + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
    x, y = (angle + 0.05 * faster + np.pi) / (2 * np.pi) % 1 * n, (faster + 8) / 16 * (n - 1)
    cost = angle**2 + 0.1 * speed**2 + 0.001 * torque**2
    return listed(state, action, *interpolated(x, y, n), -cost)


def tandem(n):
    """Two queues in series, uniformised, with one of three service rates chosen for each."""
    first, second, action = np.indices((n, n, 9)).reshape(3, -1)
    state, rates = first * n + second, np.array([0.1, 0.25, 0.38])
    one, two = rates[action // 3], rates[action % 3]
    moves = (
        n * (first < n - 1),
        (1 - n) * ((first > 0) & (second < n - 1)),
        -1 * (second > 0),
        0 * state,
    )
    chance = np.column_stack((np.full(len(state), 0.22), one, two, 0.78 - one - two))
    cost = first + 1.5 * second + 40 * (one**2 + two**2)
    return listed(state, action, state[:, None] + np.column_stack(moves), chance, -cost)


def counted(mdp, episodes, steps):
    log = rltab.simulate(mdp, episodes=episodes, max_steps=steps, seed=0)
    return of_model(rltab.estimate_model(log))


# Each family has its discount, and a model for each case.
TUNED = {
    "savings": (
        0.96,
        {"400 actions": lambda: savings(400), "1,000 actions": lambda: savings(1000, 3)},
    ),
    "growth": (0.95, {"500 actions": lambda: growth(500), "1,500 actions": lambda: growth(1500)}),
    "dense": (
        0.95,
        {"200 x 20": lambda: dense_random(200, 20), "600 x 10": lambda: dense_random(600, 10)},
    ),
    "inventory": (0.99, {"100": lambda: inventory(100), "400": lambda: inventory(400)}),
    "lead time": (
        0.99,
        {"40 x 15": lambda: lead_time(40, 15), "100 x 30": lambda: lead_time(100, 30)},
    ),
    "pendulum": (
        0.98,
        {"51 x 51": lambda: pendulum(51, 11), "151 x 151": lambda: pendulum(151, 11)},
    ),
    "tandem": (0.99, {"30 x 30": lambda: tandem(30), "120 x 120": lambda: tandem(120)}),
    "car rental": (0.9, {"20 cars": lambda: of_dense(*car_rental_arrays())}),
    "counted": (
        0.99,
        {
            "sepsis": lambda: counted(models.sepsis()[0], 20_000, 500),
            "random": lambda: counted(models.random_mdp(10_000, 8, branching=10), 10_000, 40),
        },
    ),
}


# These were written once tuning had stopped, and nothing was changed for them.


def job_search(n_wages):
    """McCall's model, with persistent wage offers and jobs that end. Action 1 accepts or stays."""
    (log_wage, chain), eye = tauchen(n_wages, 0.9, 0.2), np.eye(n_wages)
    P = np.zeros((2, n_wages, 2, 2, n_wages))  # out of work, and then in work
    P[0, :, 0, 0] = chain
    P[:, :, 1, 0], P[:, :, 1, 1] = 0.05 * chain, 0.95 * eye
    R = np.stack(np.broadcast_arrays([[0.0], [-np.inf]], log_wage), axis=2).reshape(-1, 2)
    state, action = map(np.ascontiguousarray, np.nonzero(-np.inf < R))
    rows = P.reshape(2 * n_wages, 2, -1)[state, action]
    return Arrays(state, action, sp.csr_matrix(rows), R[state, action])


def bus_engines(n):
    """Rust's engine replacement, with the costs fitted to his fourth group, on n mileage bins."""
    state, action = np.indices((n, 2)).reshape(2, -1)
    target = np.minimum((state * (1 - action))[:, None] + np.arange(3), n - 1)
    cost = np.where(action, 10.075, 0.002293 * state * 90 / n)
    return listed(state, action, target, np.array([1682, 2555, 55]) / 4292, -cost)


def gambler(goal):
    """Sutton and Barto's example 4.3. A gambler who is ruined or has won can only stake 0."""
    most = np.minimum(np.arange(goal + 1), goal - np.arange(goal + 1))[:, None]
    stakes = np.arange(goal // 2 + 1)
    state, action = np.nonzero((stakes <= most) & ((stakes > 0) | (most == 0)))
    target = np.column_stack((state + action, state - action))
    wins = (action > 0) & (target[:, 0] == goal)
    return listed(state, action, target, np.array([0.4, 0.6]), 0.4 * wins)


def taxi(is_rainy):
    """Dietterich's taxi, as Gymnasium has it."""
    return of_model(rltab.envs.from_gymnasium(gymnasium.make("Taxi-v4", is_rainy=is_rainy)).mdp)


UNTUNED = {
    "job search": (0.96, {"100": lambda: job_search(100), "500": lambda: job_search(500)}),
    "bus engines": (0.9999, {"90": lambda: bus_engines(90), "5,000": lambda: bus_engines(5000)}),
    "gambler": (0.99, {"100": lambda: gambler(100), "1,500": lambda: gambler(1500)}),
    "taxi": (0.99, {"dry": lambda: taxi(False), "rainy": lambda: taxi(True)}),
}
