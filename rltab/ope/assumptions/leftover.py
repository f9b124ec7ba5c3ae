"""The confounding that both models miss, as far as one column or two can show it.

With modelled propensities, the doubly robust estimate is off by E[ū(x)·ē(x)], where ū is the error
in the importance ratio and ē the error in the outcome model. Within the cells of a grouping, the
products of different rows' residuals estimate that without bias:

    B = Σ over cells of (Σu·Σe − Σu·e) / (rows − 1)

It is the second-order term of Robins, Li, Tchetgen and van der Vaart (IMS Collections 2, 2008).
"""

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.jit import kernel
from rltab.ope.crossfit.modelled_log import ModelledLog
from rltab.ope.nuisance.design import CODES, Bytes

ALONE, PAIRED = 16, 4  # bins
MOST_ROWS, PAIR_WORK = 30_000, 5e7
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
    columns = np.arange(len(design.codings))
    pairs = np.triu_indices(len(columns), 1)
    every = int(np.ceil(len(u) / min(MOST_ROWS, PAIR_WORK / max(len(pairs[0]), 1))))
    codes, step = sample.episodes.rows.codes[:, ::every], sample.step[::every]
    fine = design.binned(codes, ALONE)
    is_category = np.array([each.edges is None for each in design.codings])
    fine[is_category] = codes[is_category]
    # A column by itself is paired with a row of zeros.
    bins = np.vstack((fine, design.binned(codes, PAIRED), np.zeros((1, len(step)), np.uint8)))
    first = np.append(np.full(len(columns), len(bins) - 1), pairs[0] + len(columns))
    second = np.append(columns, pairs[1] + len(columns))
    u, e, total = _centred(u[::every], step), _centred(e[::every], step), 0.0
    for _ in range(MOST_GROUPINGS):
        sums, variances = _products(bins, first, second, u, e)
        z = np.abs(sums) / np.sqrt(variances + 1e-300)
        if not z[best := z.argmax()] > PLAIN:
            break
        cell = PAIRED * bins[first[best]].astype(np.int64) + bins[second[best]]
        u, e, total = _centred(u, cell), _centred(e, cell), total + sums[best]
    return float(COARSENESS * total / len(step) * len(sample.step) / len(sample.firsts))


def _centred(values: Floats, group: Counts) -> Floats:
    return values - (np.bincount(group, values) / np.maximum(np.bincount(group), 1))[group]


@kernel
def _products(
    bins: Bytes, first: Counts, second: Counts, u: Floats, e: Floats
) -> tuple[Floats, Floats]:
    """Return B for each grouping, and its variance if neither residual has a mean in any cell."""
    sums, variances = np.zeros(len(first)), np.zeros(len(first))
    for grouping in range(len(first)):
        one, other, cells = bins[first[grouping]], bins[second[grouping]], np.zeros((CODES, 6))
        for row in range(len(u)):
            cell, x, y = PAIRED * np.int64(one[row]) + np.int64(other[row]), u[row], e[row]
            cells[cell, 0] += 1
            cells[cell, 1] += x
            cells[cell, 2] += y
            cells[cell, 3] += x * y
            cells[cell, 4] += x * x
            cells[cell, 5] += y * y
        for c in range(CODES):
            others = cells[c, 0] - 1
            if others > 0:
                sums[grouping] += (cells[c, 1] * cells[c, 2] - cells[c, 3]) / others
                variances[grouping] += cells[c, 4] * cells[c, 5] / others**2
    return sums, variances
