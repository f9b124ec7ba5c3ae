"""Telling models that are laid out in space, such as grids and queues, from those that mix."""

import numpy as np

from rltab.core.arrays import Indices, frozen, signed
from rltab.core.jit import kernel
from rltab.planning.kernels import BLOCK_BITS


def is_local(indptr: Indices, target: Indices, n_states: int) -> bool:
    """Tell from a sample whether a block of states leads into only a few other blocks."""
    return _is_local(frozen(indptr.view()), frozen(target.view()), n_states)


@kernel
def _is_local(indptr: Indices, target: Indices, n_states: int) -> bool:
    n_blocks = n_states >> BLOCK_BITS
    width = ((indptr.size - 1) // n_states) << BLOCK_BITS
    most, samples, narrow = min(12, n_blocks // 2 + 1), min(n_blocks, 9), 0
    seen = np.empty(most + 1, np.int64)
    for sample in range(samples):
        block, size = n_blocks * (2 * sample + 1) // (2 * samples), 0
        for k in range(indptr[block * width], indptr[(block + 1) * width]):
            seen[size], place = signed(target[k]) >> BLOCK_BITS, 0
            while seen[place] != seen[size]:
                place += 1
            size += place == size and target[k] < n_states
            if size > most:
                break
        narrow += size <= most
    return 2 * narrow > samples
