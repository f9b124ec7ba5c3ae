"""Looking in a linear model's residuals for what it misses, in single columns and in pairs.

What is plain gets terms of its own, since trees need many rows to learn a wave or a product. And in
a large log, boosting leaves out the columns that show nothing, since each costs at every tree.
"""

from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.jit import kernel
from rltab.ope.nuisance.design import Bytes, Design

MANY_ROWS = 10_000  # from which a lenient test misses only what is too faint to matter
LEVEL = 0.05  # of keeping a given column of noise, and of giving terms to any
PAIRED = 4  # bins
PAIR_WORK = 1e8  # additions, past which pairs are tested on fewer rows
MOST_FOUND = 6  # columns, and pairs, that get terms


class Screened(NamedTuple):
    """The design with more terms, or else the same one, and the columns that are worth boosting."""

    design: Design
    columns: Counts


def screen(design: Design, codes: Bytes, residuals: Floats) -> Screened:
    """Test if the bins of each column and pair predict any of some residuals (rows, k), by χ².

    Categories are always worth boosting, since their order gives no bins.
    """
    from scipy.special import chdtrc

    everything, rows = np.arange(len(codes)), codes.shape[1]
    residuals = residuals - residuals.mean(axis=0)
    residuals = np.ascontiguousarray(residuals / residuals.std(axis=0).clip(1e-300))

    def p_values(first: Counts, second: Counts, bins: int, every: int) -> Floats:
        binned = design.binned(codes[:, ::every], bins)
        squares, cells = _between(binned, first, second, bins, residuals[::every].copy())
        freedom = np.maximum(cells - 1, 1)[:, None]
        return chdtrc(freedom, squares.clip(0)).min(axis=1) * squares.shape[1]

    def plainest(p: Floats) -> Counts:
        return np.argsort(p, kind="stable")[: min(np.count_nonzero(p * len(p) < LEVEL), MOST_FOUND)]

    is_category = np.array([each.edges is None for each in design.codings])
    alone = p_values(everything, everything, 12 if rows < MANY_ROWS else 32, 1)
    first, second = np.triu_indices(len(codes), 1)
    every = int(np.ceil(max(len(first), 1) * residuals.size / PAIR_WORK))
    paired = p_values(first, second, PAIRED, every)
    kept, found = (alone < LEVEL) | is_category | (rows < MANY_ROWS), paired < LEVEL / len(codes)
    kept[first[found]] = kept[second[found]] = True
    wavy = plainest(np.where(is_category, 1.0, alone)).tolist()
    pairs = [(int(first[k]), int(second[k])) for k in plainest(paired)]
    return Screened(design.extended(wavy, pairs) if wavy or pairs else design, everything[kept])


@kernel
def _between(
    binned: Bytes, first: Counts, second: Counts, bins: int, residuals: Floats
) -> tuple[Floats, Floats]:
    """Return each pair's sums of squares between its cells, and their number.

    For two columns it is what remains past each one's own, so that a telling column does not
    vouch for every partner.
    """
    width = residuals.shape[1]
    squares, cells = np.zeros((len(first), width)), np.zeros(len(first))
    for pair in range(len(first)):
        one, other = binned[first[pair]], binned[second[pair]]
        sums = np.zeros((bins + 1, bins + 1, width + 1))  # with the margins last
        for row in range(len(residuals)):
            i, j = one[row], other[row]
            sums[i, j, width] += 1
            for k in range(width):
                sums[i, j, k] += residuals[row, k]
        is_alone = first[pair] == second[pair]
        for i in range(bins):
            for j in range(bins):
                for k in range(0 if is_alone else width + 1):
                    sums[i, bins, k] += sums[i, j, k]
                    sums[bins, j, k] += sums[i, j, k]
        for i in range(bins + 1):
            for j in range(bins + 1):
                if sums[i, j, width]:
                    sign = 1 if i < bins and j < bins else -1
                    cells[pair] += sign
                    for k in range(width):
                        squares[pair, k] += sign * sums[i, j, k] ** 2 / sums[i, j, width]
        cells[pair] += 0 if is_alone else 2
    return squares, cells
