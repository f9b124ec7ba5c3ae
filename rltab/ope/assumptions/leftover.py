"""The confounding that both models miss, as far as up to three columns can show it.

With modelled propensities, the doubly robust estimate is off by E[ū(x)·ē(x)], where ū is the error
in the importance ratio and ē the error in the outcome model. Within the cells of a grouping, the
products of different rows' residuals estimate that without bias:

    B = Σ over cells of (Σu·Σe − Σu·e) / (rows − 1)

It is the second-order term of Robins, Li, Tchetgen and van der Vaart (IMS Collections 2, 2008).
"""

from itertools import combinations

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.jit import kernel
from rltab.ope.crossfit.modelled_log import ModelledLog
from rltab.ope.nuisance.design import CODES, Bytes, Design

ALONE, JOINED = 16, 4  # bins of a number
MOST_ROWS, WORK = 30_000, 5e7
MOST_FOR_TRIPLES = 20  # columns, whose triples fit in that work
MOST_GROUPINGS = 6
PLAIN = 5.0  # standard errors, which the best of thousands of groupings seldom passes by chance
COARSENESS = 2.0  # cells show only part of a smooth function


def leftover_bias(modelled: ModelledLog, u: Floats, e: Floats) -> float:
    """Return how far the mean of u·e over the sample's episodes is too high, for want of fit.

    The plainest grouping is counted and taken out of both residuals, until none stands out.
    """
    if modelled.summary.has_propensity:
        return 0.0
    sample, design = modelled.sample, modelled.design
    n = len(design.codings)
    # Rows of `bins`: each column finely, each coarsely, and zeros to stand for no column.
    coarse, none = range(n, 2 * n), 2 * n
    listed = [(column, none, none) for column in range(n)]
    listed += [(*pair, none) for pair in combinations(coarse, 2)]
    if n <= MOST_FOR_TRIPLES:
        listed += combinations(coarse, 3)
    every = int(np.ceil(len(u) / min(MOST_ROWS, WORK / len(listed))))
    codes, step = sample.episodes.rows.codes[:, ::every], sample.step[::every]
    zeros = np.zeros((1, len(step)), np.uint8)
    bins = np.vstack((_bins(design, codes, ALONE), _bins(design, codes, JOINED), zeros))
    sizes, groupings = bins.max(axis=1).astype(np.int64) + 1, np.array(listed)
    groupings = groupings[sizes[groupings].prod(axis=1) <= max(len(step), CODES + 1)]
    u, e, total = _centred(u[::every], step), _centred(e[::every], step), 0.0
    for _ in range(MOST_GROUPINGS):
        sums, variances = _products(bins, sizes, groupings, u, e)
        z = np.abs(sums) / np.sqrt(variances + 1e-300)
        if not z[best := z.argmax()] > PLAIN:
            break
        cell = np.ravel_multi_index(tuple(bins[groupings[best]]), sizes[groupings[best]])
        u, e, total = _centred(u, cell), _centred(e, cell), total + sums[best]
    return float(COARSENESS * total / len(step) * len(sample.step) / len(sample.firsts))


def _bins(design: Design, codes: Bytes, bins: int) -> Bytes:
    """Bin the numbers. Gaps and categories stay apart, since opposite errors would cancel."""
    is_category = np.array([[each.edges is None] for each in design.codings])
    return np.where(is_category | (codes == 0), codes, design.binned(codes, bins) + 1)


def _centred(values: Floats, group: Counts) -> Floats:
    return values - (np.bincount(group, values) / np.maximum(np.bincount(group), 1))[group]


@kernel
def _products(
    bins: Bytes, sizes: Counts, groupings: Counts, u: Floats, e: Floats
) -> tuple[Floats, Floats]:
    """Return B for each grouping, and its variance if neither residual has a mean in any cell."""
    sums, variances = np.zeros(len(groupings)), np.zeros(len(groupings))
    for grouping in range(len(groupings)):
        i, j, k = groupings[grouping, 0], groupings[grouping, 1], groupings[grouping, 2]
        first, second, third, middle, inner = bins[i], bins[j], bins[k], sizes[j], sizes[k]
        cells = np.zeros((sizes[i] * middle * inner, 6))
        for row in range(len(u)):
            cell = (first[row] * middle + second[row]) * inner + third[row]
            x, y = u[row], e[row]
            cells[cell, 0] += 1
            cells[cell, 1] += x
            cells[cell, 2] += y
            cells[cell, 3] += x * y
            cells[cell, 4] += x * x
            cells[cell, 5] += y * y
        for c in range(len(cells)):
            others = cells[c, 0] - 1
            if others > 0:
                sums[grouping] += (cells[c, 1] * cells[c, 2] - cells[c, 3]) / others
                variances[grouping] += cells[c, 4] * cells[c, 5] / others**2
    return sums, variances
