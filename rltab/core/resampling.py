"""The bootstrap's random draws, and its percentile interval (Efron and Tibshirani, 1993).

Each resample has a random stream of its own, so a seed fixes it at any thread count. A batch of
resamples is tallied side by side, each in a lane of the processor's vector registers.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Counts, Floats
from rltab.core.jit import vector_kernel
from rltab.core.progress import Progress
from rltab.core.threads import parallel_map

LANES = 32
DRAWS_PER_TASK = 1_000_000
Streams = NDArray[np.uint64]  # the state of each resample's random numbers
Tallies = NDArray[np.uint8]  # (items, lanes); the chance that a count passes 255 is below 1/256!


def in_batches(
    work: Callable[[slice, Streams], None], resamples: int, seed: int, size: int = LANES
) -> None:
    """Call `work` on threads, with the places and the streams of each `size` resamples."""
    streams = np.random.default_rng(seed).integers(2**64, size=resamples, dtype=np.uint64)

    def run(start: int) -> None:
        batch = slice(start, start + size)
        work(batch, streams[batch])
        progress.advance(len(streams[batch]))

    with Progress("bootstrap", resamples, "resamples") as progress:
        parallel_map(run, range(0, resamples, size))


def tallies_of(sizes: Counts, streams: Streams | None) -> Tallies:
    """Count how often each item is drawn, when each stratum of these `sizes` is resampled alone.

    With no `streams`, each is counted once, as in the sample itself.
    """
    if streams is None:
        return np.ones((sizes.sum(), 1), np.uint8)
    tallies = np.zeros((sizes.sum(), len(streams)), np.uint8)
    _tally(sizes, streams, np.empty(2 * len(streams), np.uint64), tallies.ravel())
    return tallies


def resampled_means(terms: Floats, resamples: int, seed: int) -> Floats:
    """Return the mean of each resample: that which `tallies_of` counts, for a single stratum."""
    terms, sums = np.require(terms, np.float64, ["C", "W"]), np.zeros(resamples)
    size = LANES * max(1, DRAWS_PER_TASK // (LANES * len(terms)))
    in_batches(lambda batch, streams: _sum(terms, streams, sums[batch]), resamples, seed, size)
    return sums / len(terms)


def percentile_interval(drawn: Floats, delta: float) -> Floats:
    """Return the delta/2 and 1 - delta/2 quantiles over the rows, along a new last axis."""
    return np.moveaxis(np.quantile(drawn, [delta / 2, 1 - delta / 2], axis=0), 0, -1)


@vector_kernel
def _draw_two(state: np.uint64, size: np.uint64) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Step SplitMix64 (Steele, Lea and Flood, 2014). Return its state and two draws below size."""
    half, low_bits = np.uint64(32), np.uint64(0xFFFFFFFF)
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    size &= low_bits  # which lets the compiler use its quicker, 32-bit products
    return state, ((bits >> half) * size) >> half, ((bits & low_bits) * size) >> half


@vector_kernel
def _tally(sizes: Counts, streams: Streams, places: Streams, tallies: Tallies) -> None:
    lanes, start = np.uint64(streams.size), np.uint64(0)
    for stratum in range(sizes.size):
        size = np.uint64(sizes[stratum])
        for left in range(sizes[stratum], 0, -2):
            for lane in range(lanes):
                streams[lane], first, second = _draw_two(streams[lane], size)
                places[lane] = first * lanes + start + lane
                places[lanes + lane] = second * lanes + start + lane
            for draw in range(min(left, 2) * streams.size):
                tallies[places[draw]] += 1
        start += size * lanes


@vector_kernel
def _sum(terms: Floats, streams: Streams, sums: Floats) -> None:
    size = np.uint64(terms.size)
    for lane in range(streams.size):
        state, total = streams[lane], 0.0
        for _ in range(terms.size // 2):
            state, first, second = _draw_two(state, size)
            total += terms[first] + terms[second]
        sums[lane] = total + terms[_draw_two(state, size)[1]] if terms.size % 2 else total
