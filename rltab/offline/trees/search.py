"""The best tree of depth two, found exactly from histograms of scores.

A row has a score for each action, and a leaf takes the action with the greatest total. A leaf of n
rows is worth that total less `penalty`·√n, so a split must gain more than noise would give it.

One pass over the rows fills the joint histogram of two columns. Its running sums then give the four
leaves of every pair of cuts, as in MurTree (Demirović and others, JMLR 23, 2022).
"""

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.jit import kernel, lean_kernel
from rltab.ope.nuisance.design import Bytes

BINS = 16


def channels(scores: Floats) -> Floats:
    """Return scores (rows, actions) as the kernels take them: 1, then each less the first."""
    found = np.ascontiguousarray(scores - scores[:, :1])
    found[:, 0] = 1.0
    return found


def histograms(codes: Bytes, scores: Floats, size: int) -> Floats:
    """Add up the rows' channels by each column's code, as (columns, size, channels)."""
    sums = np.zeros((len(codes), size, scores.shape[1]))
    _add_up(codes, scores, sums)
    return sums


@lean_kernel
def _add_up(codes: Bytes, scores: Floats, sums: Floats) -> None:
    for column in range(len(codes)):
        for row in range(len(scores)):
            code = codes[column, row]
            for channel in range(scores.shape[1]):
                sums[column, code, channel] += scores[row, channel]


def best_cut(
    bins: Bytes, scores: Floats, n_first: int, costs: Floats, penalty: float, least: int, depth: int
) -> tuple[float, int, int]:
    """Return the first cut of the best tree of `depth` 1, or up to 2: (gain, column, bin).

    Rows whose bin is at most that go left. The gain is over a single leaf. The first cut is in
    one of the first `n_first` columns, and the second ones in any. A cut in column j of n rows
    costs `costs[j]`·√n. No leaf has under `least` rows. The column is -1 if nothing gains.
    """
    below = histograms(bins, scores, BINS)[:n_first].cumsum(axis=1)
    total = below[0, -1]
    roots = penalty * np.sqrt(np.arange(len(scores) + 1.0))
    roots[:least] = np.inf
    # The best that each side of each first cut can be made, starting from a leaf.
    plain = _worth(np.stack([below, total - below], axis=2), roots)
    sides = plain.copy()
    if depth > 1:
        _cut_again(bins, scores, costs, roots, sides)
    rests = _worth(total, roots) + costs[:n_first] * np.sqrt(total[0])
    return _best(sides, plain, rests, 1e-12 * float(np.abs(scores[:, 1:]).sum()))


def tiny_search() -> None:
    """Call the kernels of a search, so that a first run can foresee them."""
    codes = np.zeros((2, 2), np.uint8)
    best_cut(recoded(codes, np.arange(2), codes), np.ones((2, 2)), 1, np.zeros(2), 0.0, 1, 2)


def _worth(sums: Floats, roots: Floats) -> Floats:
    """Return what leaves are worth, given their channels' sums along the last axis."""
    return sums[..., 1:].max(axis=-1, initial=0.0) - roots[sums[..., 0].astype(np.intp)]


@kernel
def _cut_again(bins: Bytes, scores: Floats, costs: Floats, roots: Floats, sides: Floats) -> None:
    joint = np.empty((BINS, BINS, scores.shape[1]))
    for first in range(len(sides)):
        for second in range(first, len(bins)):
            _joint(bins[first], bins[second], scores, joint)
            for turn in range(2 if first < second < len(sides) else 1):
                head, tail = (second, first) if turn else (first, second)
                _improve(joint, turn == 1, costs[tail], roots, sides[head])


@lean_kernel
def _best(sides: Floats, plain: Floats, rests: Floats, slack: float) -> tuple[float, int, int]:
    best, own, where, cut = 0.0, 0.0, -1, -1
    for first in range(len(sides)):
        rest = rests[first]
        for b in range(BINS - 1):
            gain = sides[first, b, 0] + sides[first, b, 1] - rest
            alone = plain[first, b, 0] + plain[first, b, 1] - rest
            # Of two orders of the same cuts, the one whose first gains more is pruned better.
            if gain > best + slack or (where >= 0 and gain > best - slack and alone > own + slack):
                best, own, where, cut = gain, alone, first, b
    return best, where, cut


@lean_kernel
def _joint(first: Bytes, second: Bytes, scores: Floats, joint: Floats) -> None:
    """Fill `joint[i, j]` with the sums of the rows whose bins are at most i and j."""
    size, _, width = joint.shape  # with BINS here, it takes longer to compile
    for i in range(size):
        for j in range(size):
            for c in range(width):
                joint[i, j, c] = 0.0
    if width == 2:
        for row in range(len(scores)):
            i, j = first[row], second[row]
            joint[i, j, 0] += 1.0
            joint[i, j, 1] += scores[row, 1]
    else:
        for row in range(len(scores)):
            i, j = first[row], second[row]
            for c in range(width):
                joint[i, j, c] += scores[row, c]
    for i in range(size):
        for j in range(1, size):
            for c in range(width):
                joint[i, j, c] += joint[i, j - 1, c]
    for i in range(1, size):
        for j in range(size):
            for c in range(width):
                joint[i, j, c] += joint[i - 1, j, c]


@lean_kernel
def _improve(joint: Floats, swap: bool, cost: float, roots: Floats, sides: Floats) -> None:
    """Try each second cut on both sides of each first cut, which is along the first axis."""
    last = len(joint) - 1
    for b in range(last):
        side = joint[last, b] if swap else joint[b, last]
        rows, others = side[0], joint[last, last, 0] - side[0]
        if rows == 0 or others == 0:
            continue
        left_cost, right_cost = cost * np.sqrt(rows), cost * np.sqrt(others)
        for cut in range(last):
            i, j = (cut, b) if swap else (b, cut)
            k, m = (cut, last) if swap else (last, cut)
            low_low = low_high = high_low = high_high = 0.0
            for c in range(1, joint.shape[2]):
                corner, strip = joint[i, j, c], joint[k, m, c]
                low_low, low_high = max(low_low, corner), max(low_high, side[c] - corner)
                high_low = max(high_low, strip - corner)
                high_high = max(high_high, joint[last, last, c] - side[c] - strip + corner)
            corner, beside = joint[i, j, 0], joint[k, m, 0] - joint[i, j, 0]
            left = low_low + low_high - roots[int(corner)] - roots[int(rows - corner)]
            right = high_low + high_high - roots[int(beside)] - roots[int(others - beside)]
            sides[b, 0] = max(sides[b, 0], left - left_cost)
            sides[b, 1] = max(sides[b, 1], right - right_cost)


def recoded(codes: Bytes, columns: Counts, tables: Bytes) -> Bytes:
    """Return `tables[v, codes[columns[v]]]` for each view v of a column."""
    bins = np.empty((len(columns), codes.shape[1]), np.uint8)
    _look_up(codes, columns, tables, bins)
    return bins


@lean_kernel
def _look_up(codes: Bytes, columns: Counts, tables: Bytes, bins: Bytes) -> None:
    for view in range(len(columns)):
        for row in range(codes.shape[1]):
            bins[view, row] = tables[view, codes[columns[view], row]]
