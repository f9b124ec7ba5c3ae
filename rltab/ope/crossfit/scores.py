"""An estimator's scores, one for each independent unit, and the error terms that they give."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from rltab.core.arrays import Floats
from rltab.ope.crossfit.rows import Rows
from rltab.ope.estimand import Estimand, Range
from rltab.ope.intervals.analytic import ErrorTerms, dot, student_factor
from rltab.ope.log_summary import LogSummary

# The score interval reaches z², about 4, times as far as the influence that it is given.
ONE_OBSERVATION = 0.25


class Folded(Protocol):
    """A log in folds. Its pieces give each row's `unit`, and say which rows are `starting`."""

    estimand: Estimand
    summary: LogSummary

    @property
    def n_units(self) -> int: ...

    def sum(self, function: Callable[[Any], tuple[Any, ...]]) -> tuple[Any, ...]: ...


class RowScores(NamedTuple):
    """Each row's part of an estimate, its weight in it, and its Bellman residual.

    `start` has the value of the start for each episode, or for each row where episodes are not the
    units. See `Rows.starting`.
    """

    score: Floats
    weight: Floats
    residual: Floats
    start: Floats


# Gives the scores of a piece's rows, once for each way of making folds.
RowScorer = Callable[[Rows], Iterable[RowScores]]


class Support(NamedTuple):
    """How well a log backs a value: the fields of `ErrorTerms` that no score shows."""

    max_influence: Range
    overlap_bias: Range
    ess: float
    uncovered: float

    def less(self, other: "Support") -> "Support":
        """Return how well the log backs the difference of two values."""
        down, up = np.maximum(self.max_influence, other.max_influence[::-1]).tolist()
        below, above = np.add(self.overlap_bias, other.overlap_bias[::-1]).tolist()
        uncovered = max(self.uncovered, other.uncovered)
        return Support((down, up), (below, above), min(self.ess, other.ess), uncovered)


class UnitScores(NamedTuple):
    """Scores (repeats, units), each row of which adds up to an estimate.

    `size` is each unit's share of the episodes. `skew` is how the variance would grow for each unit
    by which the truth lay below the estimate, and above it.
    """

    scores: Floats
    size: Floats
    skew: Range

    @property
    def value(self) -> float:
        return float(self.scores.sum(axis=1).mean())

    def terms(self) -> Floats:
        """Return a term for each unit, such that their mean is the estimate and has its error."""
        present = self.size > 0
        return (
            self.value
            + present.sum() * (self.scores.mean(axis=0) - self.size * self.value)[present]
        )

    def variance(self, delta: float) -> tuple[float, float]:
        """Return the variance of the estimate, and the factor by which Student's t widens it.

        It is the cluster-robust variance of one set of folds. Averaging over the sets lowers the
        true variance about as much as the luck that folds share raises it. Half the variance
        between the sets is added, since it shows how far the estimate hangs on what was learned.
        """
        totals, units = self.scores.sum(axis=1), np.count_nonzero(self.size)
        if units < 2:
            return np.inf, 1.0
        gaps = self.scores - totals[:, None] * self.size
        variance = dot(gaps, gaps) / len(gaps) * units / (units - 1)
        between = totals.var(ddof=1) / 2 if len(totals) > 1 else 0.0
        # Unequal units give fewer degrees of freedom (Satterthwaite, 1946).
        return variance + between, student_factor(1 / dot(self.size, self.size), delta)

    def error_terms(self, support: Support, delta: float) -> ErrorTerms:
        """Allow for skewed outcomes, or for one extreme observation if that is more."""
        variance, widening = self.variance(delta)
        down, up = np.maximum(self.skew, ONE_OBSERVATION * np.array(support.max_influence)).tolist()
        return ErrorTerms(self.value, variance * widening, (down, up), *support[1:])


class PairedScores(NamedTuple):
    """The scores of a policy, of its baseline, and of their difference."""

    value: UnitScores
    baseline: UnitScores
    gain: UnitScores


def score_units(folded: Folded, target: RowScorer, behaviour: RowScorer) -> PairedScores:
    """Add up two scorers' rows by unit, in one pass over the log."""
    sums = partial(_sums, target, behaviour, folded.n_units)
    value, baseline, size, weights, (n, mean, squares, cubes) = folded.sum(sums)
    starts, mean = size.sum(), mean / n
    value, baseline = (scores + start / starts for scores, start in (value, baseline))
    squares, cubes = squares - n * mean**2, cubes - 3 * mean * squares + 2 * n * mean**3
    # One reward that no row shows is counted in, for single decisions or if all are the same.
    is_blind = folded.estimand.going_on is None or np.ptp(folded.summary.reward_range) == 0
    low, high = folded.estimand.ending if is_blind else (0.0, 0.0)
    unseen = np.array([low - high, high - low])
    spread = np.maximum(squares + unseen**2, 1e-200)
    tilts = (
        np.clip(cubes + unseen**3, -(spread**1.5), spread**1.5) / spread
    )  # past that is rounding

    def unit_scores(scores: Floats, total: float, squares: float, cubes: float) -> UnitScores:
        """Tilting the outcomes changes the variance by Σw³·κ₃ / (Σw²·κ₂) per unit of the mean.

        A few rows of huge weight cannot tilt far, so Σw³ / Σw² is capped at the typical weight.
        """
        typical = squares / max(total, 1e-300)
        slopes = tilts * np.clip(cubes / max(squares, 1e-300), -typical, typical)
        return UnitScores(scores, size / starts, (max(-slopes.min(), 0.0), max(slopes.max(), 0.0)))

    each = zip((value, baseline, value - baseline), weights, strict=True)
    return PairedScores(*(unit_scores(scores, *moments) for scores, moments in each))


def _sums(target: RowScorer, behaviour: RowScorer, n_units: int, rows: Rows) -> tuple[Any, ...]:
    counted = rows.unit[rows.starting]

    def by_unit(found: RowScores) -> list[Any]:
        return [
            np.bincount(rows.unit, found.score, n_units),
            np.bincount(counted, found.start, n_units),
        ]

    value, baseline = [], []
    for logged in behaviour(rows):
        baseline.append(by_unit(logged))
    for found in target(rows):
        value.append(by_unit(found))
    weights, residual = (found.weight, logged.weight, found.weight - logged.weight), found.residual
    squares = residual * residual
    return (
        np.stack(value, axis=1),
        np.stack(baseline, axis=1),
        np.bincount(counted, minlength=n_units),
        np.array([(np.maximum(w, 0).sum(), dot(w, w), dot(w * w, w)) for w in weights]),
        np.array([len(residual), residual.sum(), squares.sum(), dot(squares, residual)]),
    )
