"""The robust backup over L1 balls (Iyengar, Mathematics of Operations Research 30(2), 2005)."""

from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats, Indices, frozen
from rltab.core.jit import lean_kernel
from rltab.planning.linalg.products import ONE, Links
from rltab.planning.operators.expectation import Choice, Rows, Tangent, Traits, append


class WorstCase(NamedTuple):
    """Q = min Σ p·y over the chances p within an L1 distance of the pair's, y = r + gamma·v(s').

    The worst p moves half that distance from the highest y to the lowest. The lowest is one of the
    pair's own outcomes or, if `reach` is not 0, the least of `v[:reach]` at its least reward.
    """

    reward: Floats  # of each outcome
    moved: Floats  # half of each pair's radius, and at most 1
    reach: int
    lowest: Indices  # holds the place of the least of v[:reach]
    scale: float

    @property
    def traits(self) -> Traits:
        return Traits(is_static=False)

    def pair_value(self, rows: Rows, pair: int, v: Floats, future: float, cutoff: float) -> float:
        indptr, target, prob, pair_reward, gamma = rows
        mean = pair_reward[pair] + gamma * future
        if mean < cutoff or not self.moved[pair]:
            return mean
        level, sink, paid = _quantile(self, rows, pair, v)
        for k in range(indptr[pair], indptr[pair + ONE]):
            mean -= prob[k] * max(self.reward[k] + gamma * v[target[k]] - level, 0.0)
        return mean - self.moved[pair] * (level - (paid + gamma * v[sink]))

    def tangent(self, rows: Rows, choice: Choice, v: Floats, chain: Links, at: int) -> Tangent:
        (indptr, target, prob, _, gamma), (state, _, _, pair) = rows, choice
        level, sink, paid = _quantile(self, rows, pair, v)
        left = moved = self.moved[pair]
        for k in range(indptr[pair], indptr[pair + ONE]):
            left -= prob[k] * (self.reward[k] + gamma * v[target[k]] > level)
        earned, ends = moved * paid, append(chain, at, state, sink, moved)
        for k in range(indptr[pair], indptr[pair + ONE]):
            y = self.reward[k] + gamma * v[target[k]]
            weight = 0.0 if y > level else prob[k]
            if y == level:
                taken = min(max(left, 0.0), weight)
                weight, left = weight - taken, left - taken
            at += ONE
            earned += weight * self.reward[k]
            ends += append(chain, at, state, target[k], weight)
        chain[3][state] = ends
        return at + ONE, earned

    def refresh(self, v: Floats) -> None:
        if self.reach:
            self.lowest[0] = v[: self.reach].argmin()

    def reordered(self, pairs: Counts, outcomes: Indices) -> "WorstCase":
        return WorstCase(frozen(self.reward[outcomes]), frozen(self.moved[pairs]), *self[2:])

    def state_value(self, q: Floats, first: int, stop: int, best: float) -> float:
        return best


@lean_kernel
def _quantile(ball: WorstCase, rows: Rows, pair: int, v: Floats) -> tuple[float, int, float]:
    """Return the y above which all mass is moved, and the target and reward that receive it.

    It is found by bisection on the outcomes' own values, which needs no room to sort in.
    """
    indptr, target, prob, _, gamma = rows
    first, stop = indptr[pair], indptr[pair + ONE]
    low, high, least_reward, sink, paid = np.inf, -np.inf, np.inf, target[first], 0.0
    for k in range(first, stop):
        y = ball.reward[k] + gamma * v[target[k]]
        if y < low:
            low, sink, paid = y, target[k], ball.reward[k]
        high, least_reward = max(high, y), min(least_reward, ball.reward[k])
    if ball.reach and least_reward + gamma * v[ball.lowest[0]] < low:
        sink, paid = ball.lowest[0], least_reward
    while low < high:
        middle = (low + high) / 2
        middle = middle if middle < high else low
        above, next_up, next_down = 0.0, high, low
        for k in range(first, stop):
            y = ball.reward[k] + gamma * v[target[k]]
            if y > middle:
                above, next_up = above + prob[k], min(next_up, y)
            else:
                next_down = max(next_down, y)
        low, high = (next_up, high) if above > ball.moved[pair] else (low, next_down)
    return low, sink, paid
