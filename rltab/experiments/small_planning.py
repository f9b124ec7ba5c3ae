"""Counting and planning for a small model, compiled from end to end.

With a few states, a call of `lcb_vi` is nearly all Python. These kernels set up the same problems
as `planning.penalty`, and solve them with the same backup and the same rule for ties.
"""

from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask, unsigned
from rltab.core.estimated import TRAP_TRANSITIONS
from rltab.core.graph import small_closed_classes
from rltab.core.jit import kernel
from rltab.planning.kernels import STOP, Penalty, Rows, pair_value
from rltab.planning.penalty import target_range
from rltab.planning.problem import TIE, greedy_actions

SWEEPS = 12  # of the chosen actions alone, between backups of all
MOST_ROUNDS = 10_000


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
    silent: Mask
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

    silent = small_closed_classes(indptr, target, visits, min(TRAP_TRANSITIONS, (rows - 1) // 2))
    terminal = np.zeros(n_states, np.bool_)
    for state in range(n_states):
        if not visits[state]:
            terminal[state] = arrived[n_states + 1 + state] and not arrived[state]
            silent[state] = not terminal[state]
    mean_value = paid / rows / (1 - gamma * (1 - endings / rows))
    return Small(
        indptr, target, prob, reward, pair_reward, counts, terminal, silent, start, rows, endings,
        seen, mean_value, (low, total / rows, high),
    )  # fmt: skip


@kernel
def plan(
    model: Small, cbs: Floats, gamma: float, delta: float, actions_only: bool
) -> tuple[Codes, Floats, bool]:
    """Return the actions and values of naive VI, then of each cb; and whether all converged.

    With `actions_only`, a cb's values are left rough once they can no longer change an action.
    """
    n_states = model.terminal.size
    actions = np.empty((cbs.size + 1, n_states), np.int32)
    values, v = np.empty((cbs.size + 1, n_states)), np.zeros(2 * n_states + 1)
    rows = (model.indptr, model.target, model.prob, model.pair_reward, gamma)
    no_noise = np.zeros(model.counts.size)
    least, silent_value, weight, span = -np.inf, model.mean_value, 0.0, 0.0
    for place in range(cbs.size + 1):
        if place == 1:
            least, most = _range(model, v, gamma)
            silent_value, span = least, most - least
        if place:
            weight = cbs[place - 1] * np.log(model.rows / delta)
        for state in range(n_states):
            if model.silent[state]:
                v[state] = silent_value
        penalty = (model.reward, no_noise, model.counts, weight, span * (weight > 0), 0.0, 1.0)
        if not _solve(model, rows, penalty, least, v, actions[place], actions_only and place > 0):
            return actions, values, False
        for state in range(n_states):
            values[place, state] = v[state]
    return actions, values, True


@kernel
def _range(model: Small, naive: Floats, gamma: float) -> tuple[float, float]:
    low, high = target_range(model.indptr, model.target, model.reward, model.silent, naive, gamma)
    for state in range(model.silent.size):
        if model.silent[state]:
            low, high = min(low, naive[state]), max(high, naive[state])
    if model.endings:
        return min(low, model.returns[0]), max(high, model.returns[2])
    for reward in model.reward[: model.indptr[-1]]:
        low, high = min(low, reward / (1 - gamma)), max(high, reward / (1 - gamma))
    return low, high


@kernel
def _solve(
    model: Small, rows: Rows, penalty: Penalty, least: float, v: Floats, actions: Codes, rough: bool
) -> bool:
    """Take `v` to the fixed point by Gauss-Seidel sweeps, and fill in the greedy `actions`."""
    n_states, gamma, span = actions.size, rows[4], penalty[4]
    n_actions = model.counts.size // n_states
    q, pinned = np.full(model.counts.size, -np.inf), np.empty(n_states, np.bool_)
    for state in range(n_states):
        pinned[state] = model.terminal[state] or model.silent[state]
    for _ in range(MOST_ROUNDS):
        change, scale, lead = 0.0, span, np.inf
        for state in range(n_states):
            actions[state] = STOP
            if not pinned[state]:
                best, second = least, -np.inf
                for action in range(n_actions):
                    pair = unsigned(state * n_actions + action)
                    q[pair] = pair_value(rows, penalty, pair, v)
                    second = max(second, min(best, q[pair]))
                    if q[pair] > best:
                        best, actions[state] = q[pair], action
                change, v[state] = max(change, abs(best - v[state])), best
                lead = min(lead, best - second)
            scale = max(scale, abs(v[state]))
        error = change / (1 - gamma)
        if error <= 0.1 * TIE * scale or (rough and lead > 2 * error + TIE * scale):
            _choose(model, q, pinned, least, TIE * scale, actions)
            return True
        for _ in range(SWEEPS):
            for state in range(n_states):
                if actions[state] != STOP:
                    pair = unsigned(state * n_actions + actions[state])
                    v[state] = max(pair_value(rows, penalty, pair, v), least)
    return False


@kernel
def _choose(
    model: Small, q: Floats, pinned: Mask, least: float, tie: float, actions: Codes
) -> None:
    """Take the greedy actions, and the log's commonest where a state has no data."""
    n_actions = q.size // actions.size
    greedy = greedy_actions(q, model.indptr, model.counts, pinned, least, tie)
    usual, most = 0, 0
    for action in range(n_actions):
        total = 0
        for pair in range(action, q.size, n_actions):
            total += model.counts[pair]
        if total > most:
            usual, most = action, total
    for state in range(actions.size):
        has_data = model.indptr[(state + 1) * n_actions] > model.indptr[state * n_actions]
        actions[state] = greedy[state] if has_data else usual
