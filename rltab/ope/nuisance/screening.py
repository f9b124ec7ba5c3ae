"""Leaving out of boosting the columns in which a large log shows nothing, alone or in pairs.

Boosting pays for every column at every tree. With many rows a lenient test misses only what is too
faint to matter, and the linear model still sees every column.
"""

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.jit import kernel
from rltab.ope.nuisance.design import CODES, Bytes, Design

LEAST_ROWS = 10_000
LEVEL = 0.05  # the chance of keeping a column of noise, for each of the two tests
ALONE, PAIRED = 32, 4  # bins
PAIR_WORK = 1e8  # additions, past which pairs are tested on fewer rows


def telling_columns(design: Design, codes: Bytes, residuals: Floats) -> Counts:
    """Return the columns whose bins predict any of some residuals (rows, k), by χ² tests.

    Categories are always kept, since their order gives no bins.
    """
    from scipy.special import chdtrc

    everything = np.arange(len(codes))
    if codes.shape[1] < LEAST_ROWS:
        return everything
    residuals = residuals - residuals.mean(axis=0)
    residuals = np.ascontiguousarray(residuals / residuals.std(axis=0).clip(1e-300))
    shares = np.array([np.pad(c.shares, (0, CODES - len(c.shares))) for c in design.codings])
    ranks = (shares.cumsum(axis=1) - shares / 2).clip(0, 0.999)

    def p_values(first: Counts, second: Counts, bins: int, every: int) -> Floats:
        tables = (ranks * bins).astype(np.uint8)
        binned = np.array([table[row[::every]] for table, row in zip(tables, codes, strict=True)])
        squares, cells = _between(binned, first, second, bins, residuals[::every].copy())
        return chdtrc(np.maximum(cells - 1, 1)[:, None], squares).min(axis=1) * squares.shape[1]

    kept = p_values(everything, everything, ALONE, 1) < LEVEL
    kept |= np.array([each.edges is None for each in design.codings])
    first, second = np.triu_indices(len(codes), 1)
    every = int(np.ceil(max(len(first), 1) * residuals.size / PAIR_WORK))
    found = p_values(first, second, PAIRED, every) < LEVEL / len(codes)
    kept[first[found]] = kept[second[found]] = True
    return everything[kept]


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
    return np.maximum(squares, 0.0), cells
