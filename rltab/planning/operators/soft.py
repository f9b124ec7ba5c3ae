"""The soft backup of logit choice (Rust, Econometrica 55(5), 1987)."""

from typing import NamedTuple, Self

import numpy as np

from rltab.core.arrays import Counts, Floats, Indices
from rltab.planning.linalg.products import ONE, Links, dot
from rltab.planning.operators.expectation import (
    Choice,
    Rows,
    Tangent,
    Traits,
    append_pair,
)

NEGLIGIBLE = 1e-18  # a share that is lost in rounding, and is left out of the chain


class SoftMaximum(NamedTuple):
    """V = t·log Σ_a exp(Q / t) at temperature t, with Q the plain expectation.

    Its tangent follows the chances exp((Q - V) / t), and earns t times their entropy as well.
    """

    scale: float  # the temperature

    @property
    def traits(self) -> Traits:
        return Traits(is_greedy=False, is_static=False)

    def state_value(self, q: Floats, first: int, stop: int, best: float) -> float:
        total = 0.0
        for pair in range(first, stop):
            total += np.exp((q[pair] - best) / self.scale)
        return best + self.scale * np.log(total)

    def tangent(self, rows: Rows, choice: Choice, v: Floats, chain: Links, at: int) -> Tangent:
        (indptr, target, prob, pair_reward, gamma), (state, first, stop, _) = rows, choice
        best, total, earned = -np.inf, 0.0, 0.0
        for pair in range(first, stop):
            if indptr[pair + ONE] > indptr[pair]:
                value = pair_reward[pair] + gamma * dot(indptr, target, prob, pair, v)
                top = max(best, value)
                total = total * np.exp((best - top) / self.scale) + np.exp(
                    (value - top) / self.scale
                )
                best = top
        for pair in range(first, stop):
            if indptr[pair + ONE] > indptr[pair]:
                value = pair_reward[pair] + gamma * dot(indptr, target, prob, pair, v)
                share = np.exp((value - best) / self.scale) / total
                if share > NEGLIGIBLE:
                    earned += share * (pair_reward[pair] - self.scale * np.log(share))
                    at = append_pair(rows, pair, share, chain, at, state)
        return at, earned

    def pair_value(self, rows: Rows, pair: int, v: Floats, future: float, cutoff: float) -> float:
        return rows[3][pair] + rows[4] * future

    def refresh(self, v: Floats) -> None:
        pass

    def reordered(self, pairs: Counts, outcomes: Indices) -> Self:
        return self
