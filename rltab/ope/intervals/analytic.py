"""Intervals: from an estimator's error terms, and from one number for each episode."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Floats
from rltab.ope.estimand import UNBOUNDED, Range

GRAIN = 0.3  # a continuity correction that keeps near the exact binomial interval


class ErrorTerms(NamedTuple):
    """An estimate and the three ways in which it can be wrong.

    `variance` is the noise that the log shows. `max_influence` is how far down and up one more
    observation could move it, if that were as bad or as good as can be: this is the noise that
    the log may be too small to show. `overlap_bias` is how far down and up the part of the
    policy's path that is off the log could move it.
    """

    value: float
    variance: float
    max_influence: Range
    overlap_bias: Range
    ess: float
    uncovered: float

    def interval(self, delta: float, possible: Range = UNBOUNDED) -> Range:
        """Return the score interval, widened by the bias and held within what is possible."""
        z = NormalDist().inv_cdf(1 - delta / 2)
        value = min(max(self.value, possible[0]), possible[1])
        down = (
            _reach(z, self.variance, self.max_influence[0], value - possible[0])
            + self.overlap_bias[0]
        )
        up = (
            _reach(z, self.variance, self.max_influence[1], possible[1] - value)
            + self.overlap_bias[1]
        )
        # Rare outcomes come whole, so allow for a part of one having come by luck.
        down += GRAIN * min(self.max_influence[1], math.sqrt(self.variance))
        up += GRAIN * min(self.max_influence[0], math.sqrt(self.variance))
        return max(value - down, possible[0]), min(value + up, possible[1])


def _reach(z: float, variance: float, max_influence: float, room: float) -> float:
    """Return the distance t at which t² = z² (variance + max_influence·t) (1 − t/room).

    The right side is the variance that the estimate would have if rare extreme outcomes put
    the truth t away. For a share of successes this is Wilson's interval.
    """
    if not room > 1e-12 * math.sqrt(variance):  # so the reach is all the room, to rounding
        return max(room, 0.0)
    a, b = 1 + z * z * max_influence / room, z * z * (max_influence - variance / room)
    return (b + math.sqrt(b * b + 4 * a * z * z * variance)) / (2 * a)


def average(parts: Sequence[ErrorTerms]) -> ErrorTerms:
    """Average estimates from the halves of a log, without counting on their errors to cancel.

    Each half both chooses a policy and judges one. Luck that the halves share does both, so taking
    them as independent would say "better" of pure noise too often.
    """
    rows = [
        (p.value, p.variance, *p.max_influence, *p.overlap_bias, p.ess, p.uncovered) for p in parts
    ]
    value, variance, down, up, below, above, ess, uncovered = np.mean(rows, axis=0).tolist()
    return ErrorTerms(value, variance, (down, up), (below, above), ess * len(parts), uncovered)


def dot(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Return the sum of products. BLAS would start threads, and its sum would depend on them."""
    return float(np.einsum("i,i->", first.ravel(), second.ravel()))


def variance_of_mean(terms: Floats) -> float:
    n, gaps = len(terms), terms - terms.sum() / len(terms)
    return dot(gaps, gaps) / (n - 1) / n if n > 1 else math.inf


def student_factor(count: float, delta: float) -> float:
    """Return (t/z)²: what a variance from `count` samples must grow by to serve as known."""
    from scipy.special import stdtrit

    level = 1 - delta / 2
    return float(stdtrit(max(count - 1, 1), level) / NormalDist().inv_cdf(level)) ** 2


def t_interval(terms: Floats, delta: float) -> Range:
    """Return Student's interval for the mean."""
    variance = variance_of_mean(terms) * student_factor(len(terms), delta)
    reach = NormalDist().inv_cdf(1 - delta / 2) * math.sqrt(variance)
    return float(terms.mean()) - reach, float(terms.mean()) + reach


def bernstein_interval(terms: Floats, span: float, delta: float) -> Range:
    """Return Maurer and Pontil's (COLT 2009) empirical Bernstein interval for the mean.

    It holds at any sample size, if the terms are independent and confined to a range of `span`.
    """
    if len(terms) < 2:
        return UNBOUNDED
    logarithm = math.log(4 / delta)  # half of delta for each end
    reach = math.sqrt(2 * variance_of_mean(terms) * logarithm)
    reach += 7 * span * logarithm / (3 * (len(terms) - 1))
    return float(terms.mean()) - reach, float(terms.mean()) + reach
