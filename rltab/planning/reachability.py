"""Searches backwards from the end of the episode, which is what gamma = 1 rests on.

They read a model's own rows. SciPy's `dijkstra` gives the same distances, but with the graph that
it needs built it took 3 to 4 times as long at 90,000 states, and 20 times at 16.
"""

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask, frozen, signed
from rltab.core.jit import kernel


@kernel
def incoming(
    indptr: Indices, target: Indices, chosen: Mask, n_states: int
) -> tuple[Counts, Indices]:
    """Return, in CSR form, the chosen rows that lead to each state. Row S lists those that end."""
    ptr = np.zeros(n_states + 3, np.int64)
    for row in range(chosen.size):
        if chosen[row]:
            for k in range(indptr[row], indptr[row + 1]):
                ptr[min(signed(target[k]), n_states) + 2] += 1
    for state in range(2, n_states + 3):
        ptr[state] += ptr[state - 1]
    rows = np.empty(ptr[-1], np.uint32)
    for row in range(chosen.size):
        if chosen[row]:
            for k in range(indptr[row], indptr[row + 1]):
                place = min(signed(target[k]), n_states) + 1
                rows[ptr[place]] = row
                ptr[place] += 1
    return ptr[:-1], rows


@kernel
def _search(ptr: Counts, rows: Indices, rows_per_state: int, sinks: Mask) -> Codes:
    n_states = sinks.size
    distance, queue = np.empty(n_states + 1, np.int32), np.empty(n_states + 1, np.int32)
    size = 0
    for state in range(n_states + 1):
        distance[state] = -1
        if state == n_states or sinks[state]:
            distance[state], queue[size] = 0, state
            size += 1
    done = 0
    while done < size:
        state = queue[done]
        done += 1
        for k in range(ptr[state], ptr[state + 1]):
            source = rows[k] // np.uint32(rows_per_state)
            if distance[source] < 0:
                distance[source], queue[size] = distance[state] + 1, source
                size += 1
    return distance


def distances(indptr: Indices, target: Indices, chosen: Mask, sinks: Mask) -> Codes:
    """Return the fewest chosen rows from each state to an ending or a sink, or -1.

    There is one entry more than there are states, for the ending itself.
    """
    # Models are read-only and chains are not; one kind of view spares a second compilation.
    indptr, target = frozen(indptr.view()), frozen(target.view())
    rows_per_state = len(chosen) // len(sinks)
    return _search(*incoming(indptr, target, chosen, len(sinks)), rows_per_state, sinks)


@kernel
def head_for_end(
    indptr: Indices,
    target: Indices,
    prob: Floats,
    counts: Counts,
    chosen: Mask,
    distance: Codes,
    policy: Codes,
) -> None:
    """Where a state can end, pick the chosen action that may get nearer and on average does most.

    Ties go to the most logged.
    """
    n_states = policy.size
    n_actions = chosen.size // n_states
    for state in range(n_states):
        if distance[state] <= 0:
            continue
        best, most = np.inf, -1
        for pair in range(state * n_actions, (state + 1) * n_actions):
            if not chosen[pair]:
                continue
            mean, nears = 0.0, False
            for k in range(indptr[pair], indptr[pair + 1]):
                left = distance[min(signed(target[k]), n_states)]
                nears |= 0 <= left < distance[state]
                mean += prob[k] * (left if left >= 0 else n_states)
            count = counts[pair] if counts.size else 0
            if nears and (mean < best - 1e-9 or (mean <= best + 1e-9 and count > most)):
                best, most, policy[state] = mean, count, pair - state * n_actions


@kernel
def keep_closed(ptr: Counts, rows: Indices, n_states: int, chosen: Mask) -> None:
    """Strike from `chosen` each pair that may reach a state with no chosen pair left."""
    n_actions = chosen.size // n_states
    left, lost = np.zeros(n_states, np.int32), np.empty(n_states, np.int32)
    size = 0
    for state in range(n_states):
        for pair in range(state * n_actions, (state + 1) * n_actions):
            left[state] += chosen[pair]
        if left[state] == 0:
            lost[size] = state
            size += 1
    while size:
        size -= 1
        state = lost[size]
        for k in range(ptr[state], ptr[state + 1]):
            if chosen[rows[k]]:
                chosen[rows[k]] = False
                source = rows[k] // np.uint32(n_actions)
                left[source] -= 1
                if left[source] == 0:
                    lost[size] = source
                    size += 1
