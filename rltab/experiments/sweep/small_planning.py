"""Counting and planning for a small model, compiled from end to end.

With a few states, a call of `lcb_vi` is nearly all Python. These kernels set up the same problems
as `planning.penalty`, and hand them to the same solver.
"""

from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask, unsigned
from rltab.core.graph import thin_loops
from rltab.core.jit import kernel
from rltab.planning.linalg.dense import ROUNDS, settle
from rltab.planning.operators.penalty import target_range
from rltab.planning.solvers.problem import TIE


class Pool(NamedTuple):
    """A dataset in which each outcome has one reward, so that a row is an outcome's number."""

    indptr: Indices
    target: Indices
    reward: Floats
    outcome: Indices  # of each row
    offsets: Counts
    first_state: Codes  # of each episode
    least_return: Floats  # the range of each episode's returns-to-go
    most_return: Floats
    total_return: Floats
    n_states: int


class Small(NamedTuple):
    """What `estimate_model` would give for some episodes of a pool."""

    indptr: Indices
    target: Indices
    prob: Floats
    reward: Floats
    pair_reward: Floats
    counts: Counts  # by pair
    terminal: Mask
    unvisited: Mask
    start: Floats
    rows: int
    endings: int
    pairs: int  # seen
    mean_value: float
    returns: tuple[float, float, float]  # the least, mean and greatest return-to-go


@kernel
def count(pool: Pool, episodes: Counts, gamma: float) -> Small:
    n_states, n_pairs = pool.n_states, pool.indptr.size - 1
    tally, start = np.zeros(pool.target.size, np.int64), np.zeros(n_states)
    low, total, high = np.inf, 0.0, -np.inf
    for episode in episodes:
        total += pool.total_return[episode]
        start[pool.first_state[episode]] += 1 / episodes.size
        low, high = min(low, pool.least_return[episode]), max(high, pool.most_return[episode])
        for row in range(unsigned(pool.offsets[episode]), unsigned(pool.offsets[episode + 1])):
            tally[pool.outcome[row]] += 1

    indptr, target = np.zeros(n_pairs + 1, np.uint32), np.empty(tally.size, np.uint32)
    prob, reward, pair_reward = np.empty(tally.size), np.empty(tally.size), np.zeros(n_pairs)
    counts, visits = np.zeros(n_pairs, np.int64), np.zeros(n_states, np.int64)
    arrived = np.zeros(2 * n_states + 1, np.bool_)
    size, rows, endings, seen, paid = 0, 0, 0, 0, 0.0
    for pair in range(n_pairs):
        for k in range(pool.indptr[pair], pool.indptr[pair + 1]):
            counts[pair] += tally[k]
        for k in range(pool.indptr[pair], pool.indptr[pair + 1]):
            if tally[k]:
                target[size], reward[size] = pool.target[k], pool.reward[k]
                prob[size] = tally[k] / counts[pair]
                pair_reward[pair] += prob[size] * reward[size]
                arrived[pool.target[k]] = True
                endings += tally[k] * (pool.target[k] >= n_states)
                size += 1
        indptr[pair + 1] = size
        visits[pair // (n_pairs // n_states)] += counts[pair]
        rows, seen = rows + counts[pair], seen + (counts[pair] > 0)
        paid += counts[pair] * pair_reward[pair]

    unvisited = thin_loops(indptr, target, visits, rows)
    terminal = np.zeros(n_states, np.bool_)
    for state in range(n_states):
        if not visits[state]:
            terminal[state] = arrived[n_states + 1 + state] and not arrived[state]
            unvisited[state] = not terminal[state]
    mean_value = paid / rows / (1 - gamma * (1 - endings / rows))
    return Small(
        indptr, target, prob, reward, pair_reward, counts, terminal, unvisited, start, rows,
        endings, seen, mean_value, (low, total / rows, high),
    )  # fmt: skip


@kernel
def plan(model: Small, cbs: Floats, gamma: float, delta: float) -> tuple[Codes, Floats, bool]:
    """Return the actions and values of naive VI, then of each cb; and whether all converged."""
    n_states = model.terminal.size
    actions = np.empty((cbs.size + 1, n_states), np.int32)
    values, floor = np.zeros((cbs.size + 1, n_states)), np.empty(n_states)
    rows = (model.indptr, model.target, model.prob, model.pair_reward, gamma)
    pinned, residuals = model.terminal | model.unvisited, np.empty(ROUNDS)
    no_noise = np.zeros(model.counts.size)
    least, span, converged = -np.inf, 0.0, True
    for place in range(cbs.size + 1):
        if place == 1:
            least, most = _range(model, values[0], gamma)
            span = most - least
        for state in range(n_states):
            floor[state] = model.mean_value if model.unvisited[state] and not place else least
            floor[state] = 0.0 if model.terminal[state] else floor[state]
            values[place, state] = values[max(place - 1, 0), state]
        weight = cbs[place - 1] * np.log(model.rows / delta) if span else 0.0
        penalty = (model.reward, no_noise, model.counts, weight, span * (weight > 0), 0.0, 1.0)
        ceiling = values[0, : n_states if place else 0]
        _, bound, size = settle(
            rows,
            penalty,
            floor,
            pinned,
            ceiling,
            least,
            TIE,
            values[place],
            actions[place],
            residuals,
        )
        converged &= bound <= TIE * size
    return actions, values, converged


@kernel
def _range(model: Small, naive: Floats, gamma: float) -> tuple[float, float]:
    v = np.zeros(2 * naive.size + 1)
    for state in range(naive.size):
        v[state] = naive[state]
    low, high = target_range(model.indptr, model.target, model.reward, model.unvisited, v, gamma)
    for state in range(model.unvisited.size):
        if model.unvisited[state]:
            low, high = min(low, naive[state]), max(high, naive[state])
    if model.endings:
        return min(low, model.returns[0]), max(high, model.returns[2])
    for reward in model.reward[: model.indptr[-1]]:
        low, high = min(low, reward / (1 - gamma)), max(high, reward / (1 - gamma))
    return low, high
