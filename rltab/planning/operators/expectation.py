"""What an operator is, and the plain one: Q = r + gamma·E[V(s')], with V the greatest Q.

An operator is a named tuple of its settings. Kernels are compiled for each type, and call its
`pair_value`, `state_value` and `tangent`, so those are written as kernels are. Every operator is
monotone and a contraction, and never values a pair above its expectation.

`v` has length 2S + 1 and is zero from S on (see `Outcomes`).
"""

from typing import NamedTuple, Protocol, Self

import numpy as np

from rltab.core.arrays import Counts, Floats, Indices, unsigned
from rltab.core.jit import lean_kernel
from rltab.planning.linalg.products import ONE, Links

Rows = tuple[Indices, Indices, Floats, Floats, float]  # indptr, target, prob, pair_reward, gamma
Choice = tuple[int, int, int, int]  # a state, its first and stop pairs, and the pair that it holds
Tangent = tuple[int, float]  # where the chain's next row starts, and this one's income


class Traits(NamedTuple):
    """What a solver may assume of an operator."""

    is_linear: bool = False  # a policy's backup is its own tangent
    is_greedy: bool = True  # a state is worth its best pair, so the others may be skipped
    is_static: bool = True  # it needs no `refresh`, so a whole solve can be one kernel


class Operator(Protocol):
    """A Bellman backup."""

    @property
    def traits(self) -> Traits: ...

    @property
    def scale(self) -> float:
        """The size of the numbers in a backup, even if the values are small."""

    def pair_value(self, rows: Rows, pair: int, v: Floats, future: float, cutoff: float) -> float:
        """Return Q, given the `future` E[v(s')]. Below `cutoff`, a bound that is below will do."""

    def state_value(self, q: Floats, first: int, stop: int, best: float) -> float:
        """Return V, given the values `q[first:stop]` of a state's pairs and the `best` of them."""

    def tangent(self, rows: Rows, choice: Choice, v: Floats, chain: Links, at: int) -> Tangent:
        """Write, from `at`, the row of the linear backup that agrees with this one at v."""

    def refresh(self, v: Floats) -> None:
        """Take note of what depends on all of v, before a pass over the states."""

    def reordered(self, pairs: Counts, outcomes: Indices) -> Self:
        """Return the operator of a renumbered model, given each pair's and outcome's old place."""


@lean_kernel
def append(chain: Links, at: int, state: int, target: int, weight: float) -> float:
    """Write one entry of a state's row. An ending has no weight there, and is returned."""
    goes_on = target < chain[3].size
    chain[1][at] = target if goes_on else np.uint32(state)
    chain[2][at] = weight if goes_on else 0.0
    return 0.0 if goes_on else weight


@lean_kernel
def append_pair(rows: Rows, pair: int, share: float, chain: Links, at: int, state: int) -> int:
    """Add a share of a pair's outcomes to a state's row, and return where the row then stops."""
    first, stop, ends = unsigned(rows[0][pair]), unsigned(rows[0][pair + ONE]), 0.0
    for k in range(first, stop):
        ends += append(chain, at + k - first, state, rows[1][k], share * rows[2][k])
    chain[3][state] += ends
    return at + stop - first


class Expectation(NamedTuple):
    """The backup of expected reward (Bellman, 1957)."""

    scale: float = 0.0

    @property
    def traits(self) -> Traits:
        return LINEAR

    def pair_value(self, rows: Rows, pair: int, v: Floats, future: float, cutoff: float) -> float:
        return rows[3][pair] + rows[4] * future

    def tangent(self, rows: Rows, choice: Choice, v: Floats, chain: Links, at: int) -> Tangent:
        state, _, _, pair = choice
        return append_pair(rows, pair, 1.0, chain, at, state), rows[3][pair]

    def state_value(self, q: Floats, first: int, stop: int, best: float) -> float:
        return best

    def refresh(self, v: Floats) -> None:
        pass

    def reordered(self, pairs: Counts, outcomes: Indices) -> Self:
        return self


LINEAR, EXPECTATION = Traits(is_linear=True), Expectation()
