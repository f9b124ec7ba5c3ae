"""Sparse LU factors of I - gamma·P, exact or rough.

The matrix is an M-matrix, so any order of elimination is stable without pivoting.
"""

from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Floats, Indices, signed, unsigned
from rltab.core.jit import kernel, lean_kernel
from rltab.planning.linalg.products import ONE, dot

FILL = 4  # exact factors may be this many times the size of the matrix,
WORK = 16  # and take this many operations for each of its entries,
ALLOWANCE = 4_000  # with this much more of both for small ones
LONG_ROW = 64
LUMPING = 0.9  # the share of dropped fill that goes onto the diagonal


class Factors(NamedTuple):
    """Row k is state order[k]: L's entries from bounds[2k], then U's from bounds[2k + 1]."""

    order: Indices
    bounds: Indices
    columns: Indices
    values: Floats
    inverse_pivot: Floats
    transposed: bool = False  # whether they stand for the transpose of their product


def factorise(
    indptr: Indices, columns: Indices, weights: Floats, gamma: float, order: Indices, exact: bool
) -> Factors | None:
    """Return exact factors if they stay sparse, or else None; or factors with no fill at all."""
    n, entries = len(order), int(indptr[-1])
    room = min(FILL * entries + ALLOWANCE + n, n * n + n, 2**32 - 1) if exact else entries + n
    factors = Factors(
        order,
        np.zeros(2 * n + 1, np.uint32),
        np.empty(room, np.uint32),
        np.empty(room),
        np.empty(n),
    )
    return factors if _eliminate(indptr, columns, weights, gamma, exact, *factors[:5]) else None


@kernel
def successors_first(indptr: Indices, columns: Indices) -> Indices:
    """Order states depth first, each after those it leads to, so paths and trees need no fill."""
    n = indptr.size - 1
    order, path = np.empty(n, np.uint32), np.empty(n, np.uint32)
    cursor = np.zeros(n, np.uint32)  # 1 + the next entry to look at; 0 until a state is met
    done = 0
    for root in range(n):
        if cursor[root]:
            continue
        path[0], cursor[root], depth = root, indptr[root] + 1, 0
        while depth >= 0:
            state = path[depth]
            k, stop = signed(cursor[state]) - 1, signed(indptr[state + 1])
            while k < stop and cursor[columns[k]]:
                k += 1
            if k < stop:
                cursor[state] = k + 2
                depth += 1
                path[depth] = columns[k]
                cursor[columns[k]] = indptr[columns[k]] + 1
            else:
                order[done] = state
                done += 1
                depth -= 1
    return order


@lean_kernel
def _push(heap: Indices, size: int, item: int) -> None:
    while size and heap[(size - 1) >> 1] > item:
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size] = item


@lean_kernel
def _drop_least(heap: Indices, size: int) -> None:
    """Remove heap[0], leaving `size` items."""
    item, place = heap[size], 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and heap[child + 1] < heap[child]
        if heap[child] >= item:
            break
        heap[place], place = heap[child], child
    heap[place] = item


@kernel
def _eliminate(
    indptr: Indices,
    columns: Indices,
    weights: Floats,
    gamma: float,
    exact: bool,
    order: Indices,
    bounds: Indices,
    out_columns: Indices,
    out_values: Floats,
    inverse_pivot: Floats,
) -> bool:
    """Rewrite each state's equation in terms of later states only. Give up if that costs much."""
    n = order.size
    rank, earlier, later = np.empty(n, np.uint32), np.empty(n, np.uint32), np.empty(n, np.uint32)
    for k in range(n):
        rank[order[k]] = k
    row, met_in = np.zeros(n), np.zeros(n, np.uint32)
    size, credit = 0, ALLOWANCE
    for k in range(n):
        state = order[k]
        met_in[state], row[state] = k + 1, 0.0
        n_earlier = n_later = 0
        # The row starts as the state's own, then takes in the rows of its earlier states in turn.
        first, stop, scale, own = indptr[state], indptr[state + 1], gamma, True
        length = signed(stop) - signed(first) + 1
        credit += length * max(WORK, length // 2)  # a band needs the square of its width
        while True:
            for entry in range(first, stop):
                column = columns[entry] if own else out_columns[entry]
                amount = scale * (weights[entry] if own else out_values[entry])
                if met_in[column] == k + 1:
                    row[column] += amount
                elif own or exact:
                    met_in[column], row[column] = k + 1, amount
                    if rank[column] < k:
                        _push(earlier, n_earlier, rank[column])
                        n_earlier += 1
                    else:
                        later[n_later] = column
                        n_later += 1
                else:
                    row[state] += LUMPING * amount
            credit -= signed(stop) - signed(first) + 2
            if exact and (credit < 0 or size + n_earlier + n_later > out_values.size):
                return False
            if n_earlier == 0:
                break
            source = signed(earlier[0])
            n_earlier -= 1
            _drop_least(earlier, n_earlier)
            scale, own = row[order[source]], False
            out_columns[size], out_values[size] = order[source], scale
            size += 1
            first, stop = bounds[2 * source + 1], bounds[2 * source + 2]
            if not exact and stop - first > LONG_ROW:
                stop = first
        if not row[state] < 1:
            return False
        inverse_pivot[k] = 1 / (1 - row[state])
        bounds[2 * k + 1] = size
        for place in range(n_later):
            out_columns[size], out_values[size] = later[place], row[later[place]] * inverse_pivot[k]
            size += 1
        bounds[2 * k + 2] = size
    return True


@lean_kernel
def _substitute_transposed(factors: Factors, b: Floats, x: Floats) -> None:
    order, bounds, columns, values, inverse_pivot, _ = factors
    for state in range(x.size):
        x[state] = b[state]
    for k in range(order.size):
        for entry in range(bounds[2 * k + 1], bounds[2 * k + 2]):
            x[columns[entry]] += values[entry] * x[order[k]]
    for k in range(order.size - 1, -1, -1):
        x[order[k]] = total = x[order[k]] * inverse_pivot[k]
        for entry in range(bounds[2 * k], bounds[2 * k + 1]):
            x[columns[entry]] += values[entry] * total


@lean_kernel
def substitute(factors: Factors, b: Floats, x: Floats) -> None:
    """Solve LUx = b."""
    order, bounds, columns, values, inverse_pivot, transposed = factors
    if transposed:
        _substitute_transposed(factors, b, x)
        return
    for k in range(unsigned(order.size)):
        x[order[k]] = (b[order[k]] + dot(bounds, columns, values, k + k, x)) * inverse_pivot[k]
    for place in range(order.size - 1, -1, -1):
        k = unsigned(place)
        x[order[k]] += dot(bounds, columns, values, k + k + ONE, x)
