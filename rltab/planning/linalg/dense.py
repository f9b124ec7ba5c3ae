"""Dense elimination, for models so small that a call from Python costs more than the sums."""

import numpy as np

from rltab.core.arrays import Floats, signed, unsigned
from rltab.core.jit import kernel
from rltab.planning.linalg.products import Links

DENSE_STATES = 64


@kernel
def solve_densely(chain: Links, gamma: float, b: Floats, x: Floats) -> None:
    """Solve x = b + gamma·P·x by Gaussian elimination, row by row, skipping each row's margins."""
    row_ptr, columns, weights, _ = chain
    matrix, stops = np.empty((b.size, b.size)), np.empty(b.size, np.int64)
    for state in range(b.size):
        for column in range(b.size):
            matrix[state, column] = 0.0
        matrix[state, state], total, first, stop = 1.0, b[state], state, state + 1
        for k in range(row_ptr[state], row_ptr[state + 1]):
            matrix[state, columns[k]] -= gamma * weights[k]
            first, stop = min(first, signed(columns[k])), max(stop, signed(columns[k]) + 1)
        for earlier in range(first, state):
            if matrix[state, earlier] != 0:
                factor = matrix[state, earlier] / matrix[earlier, earlier]
                total, stop = total - factor * x[earlier], max(stop, stops[earlier])
                for place in range(unsigned(earlier + 1), unsigned(stops[earlier])):
                    matrix[state, place] -= factor * matrix[earlier, place]
        x[state], stops[state] = total, stop
    for state in range(b.size - 1, -1, -1):
        total = x[state]
        for place in range(unsigned(state + 1), unsigned(stops[state])):
            total -= matrix[state, place] * x[place]
        x[state] = total / matrix[state, state]
