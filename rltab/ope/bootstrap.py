"""The bootstrap by episode."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from rltab.core.arrays import Floats
from rltab.core.jit import lean_kernel
from rltab.core.progress import Progress
from rltab.core.threads import Workers, spans
from rltab.ope.estimand import UNBOUNDED, Range

DRAWS_PER_TASK = 1_000_000
USED_BITS = 48  # of 64, so that no batch of positions is likelier than another by over 2^-16
MAX_RESAMPLES = 10_000_000


def resampled_means(terms: Floats, resamples: int, seed: int) -> Floats:
    """Return the means of resamples drawn with replacement. A seed fixes the positions drawn."""
    terms = np.require(terms, np.float64, ["C", "W"])
    streams = np.random.default_rng(seed).integers(2**64, size=resamples, dtype=np.uint64)
    means, batch = np.empty(resamples), USED_BITS // len(terms).bit_length()
    with Workers() as workers, Progress("bootstrap", resamples, "resamples") as progress:

        def fill(span: tuple[int, int]) -> None:
            _resample(terms, streams[slice(*span)], batch, means[slice(*span)])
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


@intrinsic
def _wide_product(typing: Any, first: Any, second: Any) -> Any:
    """Return the upper and the lower half of the product of two uint64s."""

    def emit(context: Any, builder: Any, signature: Any, factors: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(factor, wide) for factor in factors))
        halves = builder.lshr(product, wide(64)), product
        narrowed = [builder.trunc(half, ir.IntType(64)) for half in halves]
        return context.make_tuple(builder, signature.return_type, narrowed)

    return types.UniTuple(types.uint64, 2)(types.uint64, types.uint64), emit


@lean_kernel
def _resample(terms: Floats, streams: NDArray[np.uint64], batch: int, means: Floats) -> None:
    """Each step of SplitMix64 (Steele, Lea and Flood, 2014) gives a `batch` of positions.

    They are its first digits in base len(terms), when it is read as a fraction.
    """
    n = np.uint64(terms.size)
    for resample in range(streams.size):
        counter, total, left = streams[resample], 0.0, terms.size
        while left > 0:
            counter += np.uint64(0x9E3779B97F4A7C15)
            bits = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            bits ^= bits >> np.uint64(31)
            part, stop = 0.0, max(left - batch, 0)
            while left > stop:
                position, bits = _wide_product(bits, n)  # type: ignore[call-arg,var-annotated]
                part += terms[position]
                left -= 1
            total += part
        means[resample] = total / terms.size
