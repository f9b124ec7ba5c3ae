"""`value` and `add` for a batch of stored states at once."""

from rltab.core.arrays import Counts, Floats
from rltab.core.jit import vector_kernel
from rltab.online.compiling import table_or_features

# Features go by in blocks, of four states at a time, that stay in the processor's first cache.
BLOCK = 512


def _keep_code(x: int, states: Counts, row: int) -> None:
    states[row] = x


def _keep_features(x: Floats, states: Floats, row: int) -> None:
    for j in range(x.size):
        states[row, j] = x[j]


def _table_values(x: int, states: Counts, rows: Counts, weights: Floats, out: Floats) -> None:
    for i in range(rows.size):
        found = weights[states[rows[i]]]
        for output in range(found.size):
            out[i, output] = found[output]


def _table_add(x: int, states: Counts, rows: Counts, weights: Floats, amounts: Floats) -> None:
    for i in range(rows.size):
        found = weights[states[rows[i]]]
        for output in range(found.size):
            found[output] += amounts[i, output]


@vector_kernel
def _block_values(states: Floats, rows: Counts, weights: Floats, out: Floats) -> None:
    """Fill in `out` up to a multiple of four rows, by repeating the last state."""
    last = rows.size - 1
    for i in range(0, rows.size, 4):
        for output in range(len(weights)):
            out[i, output] = out[i + 1, output] = out[i + 2, output] = out[i + 3, output] = 0.0
        for first in range(0, states.shape[1], BLOCK):
            a, b = states[rows[i], first:], states[rows[min(i + 1, last)], first:]
            c, d = states[rows[min(i + 2, last)], first:], states[rows[min(i + 3, last)], first:]
            for output in range(len(weights)):
                block = weights[output, first : first + BLOCK]
                by_a = by_b = by_c = by_d = 0.0
                for j in range(block.size):
                    by_a += block[j] * a[j]
                    by_b += block[j] * b[j]
                    by_c += block[j] * c[j]
                    by_d += block[j] * d[j]
                out[i, output] += by_a
                out[i + 1, output] += by_b
                out[i + 2, output] += by_c
                out[i + 3, output] += by_d


@vector_kernel
def _block_add(states: Floats, rows: Counts, weights: Floats, amounts: Floats) -> None:
    last = rows.size - 1
    for i in range(rows.size, rows.size + 3):
        for output in range(len(weights)):
            amounts[i, output] = 0.0
    for first in range(0, states.shape[1], BLOCK):
        for i in range(0, rows.size, 4):
            a, b = states[rows[i], first:], states[rows[min(i + 1, last)], first:]
            c, d = states[rows[min(i + 2, last)], first:], states[rows[min(i + 3, last)], first:]
            for output in range(len(weights)):
                block = weights[output, first : first + BLOCK]
                of_a, of_b = amounts[i, output], amounts[i + 1, output]
                of_c, of_d = amounts[i + 2, output], amounts[i + 3, output]
                for j in range(block.size):
                    block[j] += of_a * a[j] + of_b * b[j] + of_c * c[j] + of_d * d[j]


def _feature_values(x: Floats, states: Floats, rows: Counts, weights: Floats, out: Floats) -> None:
    _block_values(states, rows, weights, out)


def _feature_add(x: Floats, states: Floats, rows: Counts, weights: Floats, amounts: Floats) -> None:
    _block_add(states, rows, weights, amounts)


# Each takes a state first, for its kind. `out` and `amounts` need three spare rows.
keep = table_or_features(_keep_code, _keep_features)
batch_values = table_or_features(_table_values, _feature_values)
batch_add = table_or_features(_table_add, _feature_add)
