"""Performance bound propagation: the least and most that the aggregate can be, given bounds on z.

A move of the game is certain if the new gain's interval lies above the old, impossible if it lies
below, and otherwise free. Two gains tie only if both are known exactly: equal intervals are no
proof of equal gains. Choosing the free moves is a Markov decision problem, in which the best
choice opens those that lead to a higher value. Policy iteration solves it.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.errors import ConvergenceError
from rltab.core.jit import lean_kernel
from rltab.core.progress import Progress
from rltab.core.threads import parallel_map
from rltab.experiments.compare.game import TIE_RATE, restart_rate

TOLERANCE = 1e-7
MOST_ROUNDS = 400


class _Player(NamedTuple):
    """A player moves along lines of states. All arrays are (lines, states in a line)."""

    states: Counts
    by_high: Counts  # a state's place, from 1, in falling order of the upper bounds
    possible: Counts  # how many of that order it may move to
    by_low: Counts
    certain: Counts
    group: Counts  # shared by the states that tie


def propagate(z_low: Floats, z_high: Floats) -> Floats:
    """Return the interval of each algorithm's aggregate, as (algorithms, 2)."""
    n = len(z_low)
    low, high = z_low.reshape(n, -1), z_high.reshape(n, -1)
    states = np.arange(low.size).reshape(low.shape)
    players = _player(states.T, low.T, high.T), _player(states, -high, -low)

    def most(gain: Floats) -> float:
        found = _largest_mean(players, np.tile(gain, n), restart_rate(*low.shape))
        progress.advance()
        return found

    with Progress("propagating bounds", 2 * n, "bounds") as progress:
        ends = np.array(parallel_map(most, [*-low, *high]))
    return np.stack([-ends[:n], ends[n:]], axis=1).clip(0, 1) + 0.0


def _player(states: Counts, low: Floats, high: Floats) -> _Player:
    def places(ends: Floats) -> Counts:
        return np.argsort(np.argsort(-ends, axis=1, kind="stable"), axis=1) + 1

    def counts(ends: Floats, marks: Floats, *, equal: bool) -> Counts:
        lines = zip(np.sort(-ends, axis=1), -marks, strict=True)
        return np.array([line.searchsorted(at, "right" if equal else "left") for line, at in lines])

    by_low, certain = places(low), counts(low, high, equal=False)
    group = np.where(low == high, certain, low.shape[1] + by_low)
    parts = states, places(high), counts(high, low, equal=True), by_low, certain, group
    return _Player(*map(np.ascontiguousarray, parts))


def _largest_mean(players: tuple[_Player, ...], reward: Floats, restart: float) -> float:
    """Solve restart·(v − reward) = Σ rate·(v′ − v), and return the mean of v."""
    from scipy.sparse.linalg import LinearOperator, bicgstab

    value, ones = reward.copy(), np.ones_like(reward)
    for _ in range(MOST_ROUNDS):
        orders = [np.argsort(-value[player.states], axis=1) for player in players]
        flows = partial(_flows, players, orders)
        leaving = restart + flows(ones)
        residual = restart * reward + flows(value) - leaving * value
        # The solution lies between v plus the least and the most of these, so take the safe end.
        if np.ptp(residual) <= TOLERANCE * restart:
            return float(value.mean() + residual.max() / restart)

        def balance(step: Floats, flows: partial[Floats] = flows, out: Floats = leaving) -> Floats:
            return step - flows(step / out)

        system = LinearOperator((value.size, value.size), balance, dtype=float)
        value += bicgstab(system, residual, rtol=1e-2, maxiter=200)[0] / leaving
    raise ConvergenceError(f"the bounds did not settle in {MOST_ROUNDS} rounds")


def _flows(players: tuple[_Player, ...], orders: list[Counts], x: Floats) -> Floats:
    """Return, for each state, the sum of rate·x over the moves that `orders` leave open."""
    out = np.zeros_like(x)
    for player, order in zip(players, orders, strict=True):
        _add_flows(*player, order, x, np.empty((3, 2 * order.shape[1] + 1)), out)
    return out


@lean_kernel
def _add_flows(
    states: Counts,
    by_high: Counts,
    possible: Counts,
    by_low: Counts,
    certain: Counts,
    group: Counts,
    order: Counts,
    x: Floats,
    scratch: Floats,
    out: Floats,
) -> None:
    """A state moves to the possible states before it in `order`, and the certain ones after it."""
    length = order.shape[1]
    tree, before, after = scratch[0, : length + 1], scratch[1], scratch[2]
    for line in range(len(order)):
        tree[:] = before[:] = after[:] = 0.0
        for place in range(length):
            at = order[line, place]
            state, ties = states[line, at], before[group[line, at]]
            reached = _sum_then_add(tree, possible[line, at], by_high[line, at], x[state])
            out[state] += reached - (1 - TIE_RATE) * ties
            before[group[line, at]] += x[state]
        tree[:] = 0.0
        for place in range(length - 1, -1, -1):
            at = order[line, place]
            state, ties = states[line, at], after[group[line, at]]
            reached = _sum_then_add(tree, certain[line, at], by_low[line, at], x[state])
            out[state] += reached + TIE_RATE * ties
            after[group[line, at]] += x[state]


@lean_kernel
def _sum_then_add(tree: Floats, count: int, place: int, amount: float) -> float:
    """Return the sum of a Fenwick tree's first `count` places, and add `amount` at `place`."""
    total = 0.0
    while count > 0:
        total += tree[count]
        count &= count - 1
    while place < tree.size:
        tree[place] += amount
        place += place & -place
    return total
