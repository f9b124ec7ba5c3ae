"""In-place sweeps that visit only the states whose successors have changed.

On grids and chains, good news spreads from a few states. A sweep in the right direction
carries it a long way at once, and most of the model has nothing new to learn.
"""

import numpy as np

from rltab.core.arrays import Counts, Floats, Indices, signed, unsigned
from rltab.core.jit import kernel
from rltab.planning.linalg.locality import BLOCK_BITS
from rltab.planning.operators import kernels
from rltab.planning.solvers.iterate import Iterate


class Wavefront:
    """Knows which blocks of states lead into each block, and so whom a change affects."""

    def __init__(self, iterate: Iterate) -> None:
        self.iterate = iterate
        pairs = iterate.problem.mdp.pairs
        self.readers = _readers(pairs.state_ptr, pairs.outcomes.target)

    def spread(self, threshold: float, budget: float) -> bool:
        """Go on from a backup for the cost of `budget` more. Return whether everything settled."""
        iterate = self.iterate
        owed = _block_changes(iterate.V, iterate.TV)
        holds, margin = np.zeros(len(owed), np.int32), iterate.margin
        rest = (*iterate.arguments, iterate.v, margin, iterate.policy, *self.readers, owed, holds)
        left, overhead = budget * len(iterate.q), 300 + len(owed) / 8
        moved = [np.inf, np.inf]  # by the last sweep forward, and backward
        while left > 0:
            iterate.tick()
            backward = moved[1] >= moved[0]
            work, moved[backward] = kernels.sweep(backward, *rest, threshold)
            if not work:
                return True
            moved[not backward] *= 1.05  # so that the poorer direction gets another try
            left -= work + overhead
        return False


def share_changing(iterate: Iterate, threshold: float) -> float:
    """Return the share of blocks that the last backup changed by more than `threshold`."""
    changes = _block_changes(iterate.V, iterate.TV)
    return np.count_nonzero(changes > threshold) / len(changes)


@kernel
def _block_changes(V: Floats, TV: Floats) -> Floats:
    changes = np.zeros(((V.size - 1) >> BLOCK_BITS) + 1)
    for block in range(changes.size):
        change = 0.0
        for state in range(block << BLOCK_BITS, min((block + 1) << BLOCK_BITS, V.size)):
            change = max(change, abs(TV[unsigned(state)] - V[unsigned(state)]))
        changes[block] = change
    return changes


@kernel
def _readers(indptr: Indices, target: Indices) -> tuple[Counts, Indices]:
    """Return, in CSR form, the blocks of states that lead into each block."""
    n_states, width = indptr.size - 1, 1 << BLOCK_BITS
    n_blocks = ((n_states - 1) >> BLOCK_BITS) + 1
    ptr, readers = np.zeros(n_blocks + 2, np.int64), np.empty(0, np.uint32)
    last_reader = np.zeros(n_blocks, np.int64)
    for filling in range(2):
        for block in range(n_blocks):
            stamp = 1 + block + filling * n_blocks
            for k in range(indptr[block * width], indptr[min((block + 1) * width, n_states)]):
                read = signed(target[k]) >> BLOCK_BITS
                if target[k] < n_states and last_reader[read] != stamp:
                    last_reader[read] = stamp
                    if filling:
                        readers[ptr[read + 1]] = block
                    ptr[read + 2 - filling] += 1
        if not filling:
            for block in range(n_blocks):
                ptr[block + 2] += ptr[block + 1]
            readers = np.empty(ptr[-1], np.uint32)
    return ptr[:-1], readers
