"""The bootstrap by episode."""

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Floats
from rltab.core.jit import kernel
from rltab.core.progress import Progress
from rltab.core.threads import Workers, spans
from rltab.ope.question import UNBOUNDED, Range

DRAWS_PER_TASK = 1_000_000
MAX_RESAMPLES = 10_000_000


def resampled_means(terms: Floats, resamples: int, seed: int) -> Floats:
    """Return the means of resamples drawn with replacement. A seed fixes the positions drawn."""
    terms = np.require(terms, np.float64, ["C", "W"])
    streams = np.random.default_rng(seed).integers(2**64, size=resamples, dtype=np.uint64)
    means = np.empty(resamples)
    with Workers() as workers, Progress("bootstrap", resamples, "resamples") as progress:

        def fill(span: tuple[int, int]) -> None:
            _resample(terms, streams[slice(*span)], means[slice(*span)])
            progress.advance(span[1] - span[0])

        workers.map(fill, spans(resamples, resamples * len(terms) // DRAWS_PER_TASK))
    return means


def bootstrap_interval(
    terms: Floats, delta: float, resamples: int, seed: int, weights: Floats | None = None
) -> Range:
    """Return the percentile interval for the mean of `terms`, weighted if `weights` are given."""
    if weights is None:
        means = resampled_means(terms, resamples, seed)
    else:
        totals = resampled_means(weights, resamples, seed)
        means = resampled_means(weights * terms, resamples, seed)[totals > 0] / totals[totals > 0]
    if len(terms) < 2 or not len(means):
        return UNBOUNDED
    low, high = np.quantile(means, [delta / 2, 1 - delta / 2])
    return float(low), float(high)


@kernel
def _resample(terms: Floats, streams: NDArray[np.uint64], means: Floats) -> None:
    """Each step of SplitMix64 (Steele, Lea and Flood, 2014) gives two positions."""
    n, half, low_bits = np.uint64(terms.size), np.uint64(32), np.uint64(0xFFFFFFFF)
    for resample in range(streams.size):
        counter = streams[resample]
        first = second = spare = 0.0
        for _ in range((terms.size + 1) // 2):
            counter += np.uint64(0x9E3779B97F4A7C15)
            bits = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            bits ^= bits >> np.uint64(31)
            first += terms[((bits >> half) * n) >> half]
            second += spare  # one step late, so that an odd count can leave the last out
            spare = terms[((bits & low_bits) * n) >> half]
        means[resample] = (first + second + (0.0 if terms.size % 2 else spare)) / terms.size
