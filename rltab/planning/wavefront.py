"""In-place sweeps that visit only the states whose successors have changed.

On grids and chains, good news spreads from a few states. A sweep in the right direction
carries it a long way at once, and most of the model has nothing new to learn.
"""

from collections.abc import Callable

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Indices
from rltab.core.jit import kernel
from rltab.planning import kernels
from rltab.planning.kernels import BLOCK_BITS
from rltab.planning.problem import Problem


class Wavefront:
    def __init__(self, problem: Problem) -> None:
        self.arguments = problem.arguments()
        self.n_states = problem.mdp.n_states
        self.readers = _readers(*problem.mdp.outcomes[:2], self.n_states)
        self.moved = [np.inf, np.inf]  # by the last sweep forward, and backward

    def spread(
        self,
        v: Floats,
        policy: Codes,
        threshold: float,
        margin: float,
        budget: float,
        tick: Callable[[], None],
    ) -> bool:
        """Sweep for the cost of `budget` whole sweeps. Return whether every change has settled."""
        owed = np.full(len(self.readers[0]) - 1, np.inf)
        left, moved = budget * self.n_states, self.moved
        moved[:] = np.inf, np.inf
        while left > 0:
            tick()
            backward = moved[1] >= moved[0]
            work, moved[backward] = kernels.sweep(
                backward, *self.arguments, v, margin, policy, *self.readers, owed, threshold
            )
            if not work:
                return True
            moved[not backward] *= 1.1  # so that the poorer direction gets another try
            left -= work + self.n_states / 500
        return False


@kernel
def _readers(indptr: Indices, target: Indices, n_states: int) -> tuple[Counts, Indices]:
    """Return, in CSR form, the blocks of states that lead into each block."""
    n_blocks = ((n_states - 1) >> BLOCK_BITS) + 1
    n_pairs = indptr.size - 1
    width = (n_pairs // n_states) << BLOCK_BITS
    ptr, readers = np.zeros(n_blocks + 2, np.int64), np.empty(0, np.uint32)
    last_reader = np.zeros(n_blocks, np.int64)
    for filling in range(2):
        for block in range(n_blocks):
            stamp = 1 + block + filling * n_blocks
            for k in range(indptr[block * width], indptr[min((block + 1) * width, n_pairs)]):
                read = np.int64(target[k]) >> BLOCK_BITS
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
