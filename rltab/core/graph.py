"""Which states can lead to which."""

import numpy as np

from rltab.core.arrays import Counts, Indices, Mask
from rltab.core.jit import kernel

# A loop seen this few times in all, with no way out, is more likely a cut-off than a trap.
TRAP_TRANSITIONS = 4


@kernel
def thin_loops(indptr: Indices, target: Indices, weight: Counts, logged: int) -> Mask:
    """Mark each closed, communicating class whose weights sum to little, and under half `logged`.

    `indptr` has the same number of rows for every state. A class that can end, or can reach a
    state of no weight, is not closed.
    """
    n_states, most = weight.size, min(TRAP_TRANSITIONS, (logged - 1) // 2)
    rows = (indptr.size - 1) // n_states
    reach = np.zeros(n_states, np.int64)  # how many states it reaches, if those are few and closed
    found = np.empty(most + 1, np.int64)
    marked = np.zeros(n_states, np.bool_)
    # The second visit knows every state's reach: a class is where it is the same for all.
    for visit in range(2):
        for root in range(n_states):
            if not 0 < weight[root] <= most or (visit and not reach[root]):
                continue
            found[0], size, done, total = root, 1, 0, weight[root]
            while done < size and total <= most:
                state = found[done]
                done += 1
                for k in range(indptr[state * rows], indptr[(state + 1) * rows]):
                    known = False
                    for place in range(size):
                        known |= found[place] == target[k]
                    if not known:
                        leaks = target[k] >= n_states or weight[target[k]] == 0
                        total += most + 1 if leaks else weight[target[k]]
                        if total > most:
                            break
                        found[size] = target[k]
                        size += 1
            if total <= most:
                reach[root] = size
                marked[root] = visit == 1
                for place in range(size):
                    marked[root] &= reach[found[place]] == size
    return marked
