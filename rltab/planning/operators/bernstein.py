"""The pessimistic backup (Li, Shi, Chen, Chi and Wei, Annals of Statistics 52(1), 2024)."""

from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats, Indices, frozen
from rltab.core.estimated import EstimatedMDP
from rltab.core.jit import lean_kernel
from rltab.planning.linalg.products import ONE, Links, dot
from rltab.planning.operators.expectation import (
    Choice,
    Rows,
    Tangent,
    Traits,
    append,
)


class Bernstein(NamedTuple):
    """Q = mean(y) - b, where y = r + gamma·v(s'), and for a pair seen n times

        b = min(max(sqrt(cb·L·Var / n), 2·cb·L·H / n), H) + extra

    Var is that of y if `shares` is 1, and that of v(s') alone if it is 0.
    """

    reward: Floats  # of each outcome
    noise: Floats
    counts: Counts
    weight: float  # cb·L
    scale: float  # H
    extra: float
    shares: float

    @classmethod
    def of(
        cls,
        model: EstimatedMDP,
        weight: float,
        span: float,
        extra: float = 0.0,
        shares: float = 1.0,
    ) -> "Bernstein":
        table = model.outcomes
        return cls(
            table.reward, table.pair_noise, model.counts.ravel(), weight, span, extra, shares
        )

    @property
    def traits(self) -> Traits:
        return Traits()

    def pair_value(self, rows: Rows, pair: int, v: Floats, future: float, cutoff: float) -> float:
        mean = rows[3][pair] + rows[4] * future
        return mean - _penalty(self, rows, pair, v, future, mean - cutoff)[0]

    def tangent(self, rows: Rows, choice: Choice, v: Floats, chain: Links, at: int) -> Tangent:
        (indptr, target, prob, pair_reward, gamma), (state, _, _, pair) = rows, choice
        cost, mean, slope = _penalty(
            self, rows, pair, v, dot(indptr, target, prob, pair, v), np.inf
        )
        earned, ends, of_value = pair_reward[pair] - cost, 0.0, gamma if self.shares else 1.0
        for k in range(indptr[pair], indptr[pair + ONE]):
            weight, value = prob[k], v[target[k]]
            if slope:
                tilt = slope * (self.shares * self.reward[k] + of_value * value - mean)
                earned += weight * tilt * value
                weight *= 1 - tilt / gamma
            ends += append(chain, at, state, target[k], weight)
            at += ONE
        chain[3][state] = ends
        return at, earned

    def reordered(self, pairs: Counts, outcomes: Indices) -> "Bernstein":
        moved = self.reward[outcomes], self.noise[pairs], self.counts[pairs]
        return Bernstein(frozen(moved[0]), frozen(moved[1]), frozen(moved[2]), *self[3:])

    def state_value(self, q: Floats, first: int, stop: int, best: float) -> float:
        return best

    def refresh(self, v: Floats) -> None:
        pass


@lean_kernel
def variance(
    rows: Rows, reward: Floats, pair: int, v: Floats, shares: float, future: float
) -> tuple[float, float, float]:
    """Return the variance and mean, over outcomes, of y or of v(s'); and v's weight in it."""
    indptr, target, prob, pair_reward, gamma = rows
    of_value = gamma if shares else 1.0
    mean, total = shares * pair_reward[pair] + of_value * future, 0.0
    for k in range(indptr[pair], indptr[pair + ONE]):
        gap = shares * reward[k] + of_value * v[target[k]] - mean
        total += prob[k] * gap * gap
    return total, mean, of_value


@lean_kernel
def _penalty(
    settings: Bernstein, rows: Rows, pair: int, v: Floats, future: float, enough: float
) -> tuple[float, float, float]:
    """Return b, and (mean, slope) such that b's gradient is prob·slope·(outcome - mean).

    If even the least that b can be is above `enough`, return that.
    """
    reward, noise, counts, weight, span, extra, shares = settings
    if weight == 0:
        return extra, 0.0, 0.0
    weight /= counts[pair]
    least = 2 * weight * span
    if least >= span or least > enough:
        return min(least, span) + extra, 0.0, 0.0
    spread, mean, of_value = variance(rows, reward, pair, v, shares, future)
    root = np.sqrt(weight * (spread + shares * noise[pair]))
    slope = of_value * weight / root if least < root < span else 0.0
    return min(max(root, least), span) + extra, mean, slope
