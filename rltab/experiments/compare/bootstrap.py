"""Intervals from resampling each cell on its own."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.resampling import Streams, in_batches, percentile_interval
from rltab.experiments.compare import game
from rltab.experiments.compare.percentiles import InterquartileMean, Percentiles
from rltab.experiments.compare.scores import Scores

RESAMPLE_TOLERANCE = 1e-7
STRETCH = 2.0  # of a resample's noise, when the adjusted bootstrap plays the game


class Resampled(NamedTuple):
    """Each array has a row for each resample. Those of intervals not asked for hold NaN."""

    improvement: Floats
    plain: Floats  # the aggregates
    stretched: Floats  # the aggregates under the weights that stretched noise leads to
    selected: Floats  # the part of that which is noise in the percentiles


def resample(
    scores: Scores, z: Floats, intervals: Collection[str], ties: str, resamples: int, seed: int
) -> Resampled:
    """Work out the percentiles, the game and the aggregates anew for each resample."""
    percentiles, n = Percentiles(scores), len(z)
    found = Resampled(np.empty((resamples, n, n)), *np.full((3, resamples, n), np.nan))

    def fill(batch: slice, streams: Streams) -> None:
        half, drawn = percentiles.of(streams, ties)
        found.improvement[batch] = half.mean(axis=2)
        if "bootstrap" in intervals:
            found.plain[batch] = game.aggregate(
                drawn, game.equilibrium_weights(drawn, RESAMPLE_TOLERANCE)
            )
        if "adjusted" in intervals:
            weights = game.equilibrium_weights(z + STRETCH * (drawn - z), RESAMPLE_TOLERANCE)
            found.stretched[batch] = game.aggregate(drawn, weights)
            found.selected[batch] = game.aggregate(drawn - z, weights)

    in_batches(fill, resamples, seed)
    return found


def interquartile_means(
    rows: list[list[Floats]], delta: float, resamples: int, seed: int
) -> Floats:
    """Return the value, low and high for each algorithm's row of cells."""
    means = [InterquartileMean(cells) for cells in rows]
    drawn = np.empty((resamples, len(means)))

    def fill(batch: slice, streams: Streams) -> None:
        drawn[batch] = np.transpose([mean.of(streams) for mean in means])

    in_batches(fill, resamples, seed)
    return np.c_[[mean.of(None) for mean in means], percentile_interval(drawn, delta)]


def improvement_interval(drawn: Floats, sizes: Counts, delta: float) -> Floats:
    """Return percentile intervals that claim no more than winning every pair of trials would prove.

    Otherwise a few trials with no loss among them would give an interval of no width.
    """
    ends = percentile_interval(drawn, delta)
    pairs = sizes.shape[1] / (1 / np.minimum(sizes, sizes[:, None])).mean(axis=2)
    proved = (delta / 2) ** (1 / pairs)
    ends = np.dstack([np.minimum(ends[..., 0], proved), np.maximum(ends[..., 1], 1 - proved)])
    single = sizes.min(axis=1) == 1
    ends[single] = ends[:, single] = np.nan
    return ends


def adjusted_interval(
    score: Floats, drawn: Resampled, weights: Floats, sizes: Counts, delta: float
) -> Floats:
    """Return intervals for all the aggregates together, mending four faults of the plain bootstrap.

    Jumps: the weights leap when two percentiles change places, and a pair that noise has put in
    the wrong order seldom swaps back in a resample. So the game is played on stretched noise.
    Bias: the game seeks out the percentiles that noise has lowered. Resamples show how far, though
    among equals they hold only part of the noise that it acts on. The interval spans the score
    with and without that bias.
    Few trials: the spread gets Bessel's correction and Student's quantile.
    Unseen outcomes: no resample holds a loss that never happened. So the margin allows for as many
    surprises as could have been missed, each going half the way that a trial can.
    """
    from scipy.special import stdtrit

    n = len(score)
    if sizes.min() == 1:
        return np.tile([0.0, 1.0], (n, 1))
    tail = delta / (2 * n)
    freedom, bessel, influence = np.transpose([_trials_behind(i, weights, sizes) for i in range(n)])
    spread = stdtrit(freedom, tail) * np.sqrt(bessel * drawn.stretched.var(axis=0))
    margin = np.hypot(spread, math.log(tail) * influence / 2)
    unbiased = score - drawn.selected.mean(axis=0) * math.hypot(1, STRETCH) / STRETCH
    ends = np.minimum(score, unbiased) - margin, np.maximum(score, unbiased) + margin
    return np.stack(ends, axis=1).clip(0, 1)


def _trials_behind(algorithm: int, weights: Floats, sizes: Counts) -> tuple[float, float, float]:
    """Return an aggregate's degrees of freedom (Satterthwaite), Bessel's factor, and how far one
    of its trials can move it, on average. Each cell counts by its weight in that aggregate."""
    stakes = weights.T.copy()
    stakes[algorithm] = np.delete(stakes, algorithm, axis=0).sum(axis=0)
    parts = stakes**2 / sizes
    total = parts.sum()
    freedom = total**2 / (parts**2 / (sizes - 1)).sum()
    return freedom, (parts * sizes / (sizes - 1)).sum() / total, total / stakes.sum()
