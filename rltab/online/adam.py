"""Adam (Kingma and Ba, ICLR 2015), at a cost that does not grow with the size of a table.

Weights are cut into blocks. A block that has had no gradient for `PATIENCE` steps has spent its
momentum, so it sleeps, and its mean squares are decayed at once when it next wakes.
"""

import math
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.jit import lean_kernel, vector_kernel

MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-5
TINY = 1e-100  # a moment below this is zero, since subnormal numbers are slow
PATIENCE = 200  # MEAN_DECAY to this power is below 1e-9
BLOCK = 8  # a cache line
MOST_IN_ONE_BLOCK = 2**16  # up to here, moving all weights is quicker than keeping track


class Adam(NamedTuple):
    """The caller adds to `totals`, says where with `wake`, and then calls `ascend`."""

    weights: Floats
    totals: Floats
    means: Floats
    squares: Floats
    block: int
    awake: Counts  # the first `n_awake` are the blocks that move
    bedtime: Counts  # each block's last step before it sleeps
    n_awake: Counts
    steps: Counts
    decays: Floats  # each of the two, to the power of the steps


def new_adam(size: int, *, is_sparse: bool) -> Adam:
    """Return Adam over `size` zeros. Unless gradients are sparse, they are all one block."""
    block = BLOCK if is_sparse and size > MOST_IN_ONE_BLOCK else size
    blocks = -(-size // block)
    counts = np.zeros(blocks, np.int64), np.full(blocks, -1), *np.zeros((2, 1), np.int64)
    return Adam._make((*np.zeros((4, size)), block, *counts, np.ones(2)))


@lean_kernel
def wake(adam: Adam, first: int, count: int) -> None:
    """Note that `count` weights, from `first` on, have a gradient in the coming step."""
    for block in range(first // adam.block, (first + count - 1) // adam.block + 1):
        slept = adam.steps[0] - adam.bedtime[block] - 1
        if slept >= 0:
            adam.awake[adam.n_awake[0]] = block
            adam.n_awake[0] += 1
            left = SQUARE_DECAY ** float(slept)
            for j in range(block * adam.block, min((block + 1) * adam.block, adam.weights.size)):
                adam.means[j] = 0.0
                adam.squares[j] *= left
        adam.bedtime[block] = adam.steps[0] + PATIENCE


@lean_kernel
def ascend(adam: Adam, share: float, alpha: float) -> None:
    """Take one step of size `alpha` up `share` of the summed gradients, and clear them."""
    adam.decays[0] *= MEAN_DECAY
    adam.decays[1] *= SQUARE_DECAY
    step, kept = alpha * math.sqrt(1 - adam.decays[1]) / (1 - adam.decays[0]), 0
    for block in adam.awake[: adam.n_awake[0]]:
        part = slice(block * adam.block, (block + 1) * adam.block)
        _ascend(
            adam.weights[part], adam.totals[part], adam.means[part], adam.squares[part], share, step
        )
        adam.awake[kept] = block
        kept += adam.bedtime[block] > adam.steps[0]
    adam.n_awake[0] = kept
    adam.steps[0] += 1


@vector_kernel
def _ascend(
    weights: Floats, totals: Floats, means: Floats, squares: Floats, share: float, step: float
) -> None:
    for j in range(weights.size):
        gradient = totals[j] * share
        mean = MEAN_DECAY * means[j] + (1 - MEAN_DECAY) * gradient
        square = SQUARE_DECAY * squares[j] + (1 - SQUARE_DECAY) * gradient * gradient
        weights[j] += step * mean / (math.sqrt(square) + EPSILON)
        totals[j] = 0.0
        means[j] = 0.0 if abs(mean) < TINY else mean
        squares[j] = 0.0 if square < TINY else square
