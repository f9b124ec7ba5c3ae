"""Telling models that are laid out in space, such as grids and queues, from those that mix."""

import numpy as np

from rltab.core.arrays import Indices, frozen, signed
from rltab.core.jit import kernel

BLOCK_BITS = 4  # a block is 16 neighbouring states


def is_local(indptr: Indices, target: Indices, n_states: int) -> bool:
    """Tell from a sample whether a block of states leads into only a few other blocks."""
    return _is_local(frozen(indptr.view()), frozen(target.view()), n_states)


@kernel
def _is_local(indptr: Indices, target: Indices, n_states: int) -> bool:
    n_blocks = n_states >> BLOCK_BITS
    width = ((indptr.size - 1) // n_states) << BLOCK_BITS
    most, samples, votes = min(12, n_blocks // 2 + 1), min(n_blocks, 9), 0
    seen = np.empty(most + 1, np.int64)
    for sample in range(samples):
        block, size, entries, near = n_blocks * (2 * sample + 1) // (2 * samples), 0, 0, 0
        for k in range(indptr[block * width], indptr[(block + 1) * width]):
            if target[k] >= n_states:
                continue
            seen[size], place = signed(target[k]) >> BLOCK_BITS, 0
            entries, near = entries + 1, near + (4 * (seen[size] - block) ** 2 <= n_blocks + 4)
            while seen[place] != seen[size]:
                place += 1
            size += place == size
            if size > most:
                break
        # A few entries reach few blocks wherever they lead, so they must also stay near.
        if entries:
            votes += 1 if size <= most and (entries >= 4 * most or 2 * near > entries) else -1
    return votes > 0
