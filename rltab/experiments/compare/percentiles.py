"""Percentiles and interquartile means, of the scores and of their stratified resamples.

Resampling never changes the order of the scores, only how often each is counted. So they are
sorted once, and one walk up that order serves a batch of resamples, each in a vector lane.
"""

from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats, Indices, Mask
from rltab.core.jit import vector_kernel
from rltab.core.resampling import Streams, Tallies, tallies_of
from rltab.core.threads import parallel_map
from rltab.experiments.compare.scores import Scores


class _Sorted(NamedTuple):
    """An environment's scores in rising order."""

    sizes: Counts
    order: Indices
    owner: Indices
    tied: Mask  # with the next one


class Percentiles:
    """z[i, j, k]: how often algorithm i does better than algorithm k on environment j."""

    def __init__(self, scores: Scores) -> None:
        def in_order(environment: int) -> _Sorted:
            values, sizes = scores.pooled(environment), scores.sizes[:, environment].copy()
            order = np.argsort(values, kind="stable")  # merges the sorted cells
            owner = np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)[order]
            tied = np.append(values[order][1:] == values[order][:-1], False)
            return _Sorted(sizes, order.astype(np.uint32), owner, tied)

        self._sorted = parallel_map(in_order, range(scores.shape[1]))
        self._pairs = scores.sizes[:, :, None] * scores.sizes.T.astype(float)

    def of(self, streams: Streams | None, ties: str) -> tuple[Floats, Floats]:
        """Return z for each resample: with a tie as half a win, and with `ties` as asked.

        Wins are counted exactly and divided once, so equal percentiles are equal floats.
        """
        n, m, _ = self._pairs.shape
        shares = (0.5,) if ties == "half" else (0.5, 1.0)
        wins = np.zeros((len(shares), m, n, n, 1 if streams is None else len(streams)))
        for environment, (sizes, order, owner, tied) in enumerate(self._sorted):
            tallies = tallies_of(sizes, streams)
            for share, out in zip(shares, wins[:, environment], strict=True):
                _count_wins(order, owner, tied, tallies, share, np.zeros(out.shape[1:]), out)
        half, asked = wins.transpose(0, 4, 2, 1, 3)[[0, -1]]
        both = self._completed(half, half)
        return both, both if ties == "half" else self._completed(asked, 2 * half - asked)

    def _completed(self, wins: Floats, rival_losses: Floats) -> Floats:
        """Fill in k > i from what was counted for k < i. An algorithm draws with itself."""
        own = np.arange(len(self._pairs))
        counted = (own < own[:, None])[:, None]
        z = np.where(counted, wins, self._pairs - rival_losses.swapaxes(1, 3)) / self._pairs
        z[:, own, :, own] = 0.5
        return np.ascontiguousarray(z)


class InterquartileMean:
    """The mean of the middle half of one algorithm's scores, pooled over environments.

    Each environment weighs the same, however many trials it has. With equal numbers this is
    SciPy's `trim_mean(scores, 0.25)`, which drops a whole number of scores from each end.
    """

    def __init__(self, cells: list[Floats]) -> None:
        values = np.concatenate(cells)
        self._sizes = np.array([len(cell) for cell in cells])
        self._order = np.argsort(values, kind="stable").astype(np.uint32)
        self._values = values[self._order]
        self._weights = np.repeat(self._sizes.mean() / self._sizes, self._sizes)[self._order]

    def of(self, streams: Streams | None) -> Floats:
        """Return the mean for each resample, or for the scores themselves if `streams` is None."""
        tallies, total = tallies_of(self._sizes, streams), len(self._values)
        low, high = float(total // 4), float(total - total // 4)
        below, sums = np.zeros((2, tallies.shape[1]))
        _sum_between(self._order, self._values, self._weights, tallies, low, high, below, sums)
        found: Any = sums / (high - low)
        return found


@vector_kernel
def _count_wins(
    order: Indices,
    owner: Indices,
    tied: Mask,
    tallies: Tallies,
    share: float,
    below: Floats,
    wins: Floats,
) -> None:
    """Add to wins[i, k], for k < i, the pairs of trials that i wins, and `share` of the ties."""
    lanes, first = tallies.shape[1], 0
    for last in range(order.size):
        if tied[last]:
            continue
        early = share if last > first else 0.0
        for place in range(first, last + 1 if early else first):
            own, row = owner[place], order[place]
            for lane in range(lanes):
                below[own, lane] += early * tallies[row, lane]
        for place in range(first, last + 1):
            own, row = owner[place], order[place]
            for rival in range(own):
                for lane in range(lanes):
                    wins[own, rival, lane] += tallies[row, lane] * below[rival, lane]
        for place in range(first, last + 1):
            own, row = owner[place], order[place]
            for lane in range(lanes):
                below[own, lane] += (1 - early) * tallies[row, lane]
        first = last + 1


@vector_kernel
def _sum_between(
    order: Indices,
    values: Floats,
    weights: Floats,
    tallies: Tallies,
    low: float,
    high: float,
    below: Floats,
    sums: Floats,
) -> None:
    """Sum the weighted values that lie between the cumulative weights `low` and `high`."""
    for place in range(order.size):
        row, value, weight = order[place], values[place], weights[place]
        for lane in range(tallies.shape[1]):
            start = below[lane]
            stop = below[lane] = start + weight * tallies[row, lane]
            inside = (stop if stop < high else high) - (start if start > low else low)
            sums[lane] += value * (inside if inside > 0 else 0.0)
