"""BiCGSTAB (van der Vorst, 1992) for x = b + gamma·P·x, with two preconditioners.

Rough factors suit a chain that is laid out in space. Any other gets Gauss-Seidel sweeps that take
each state after its successors. They carry a value along a whole path at once, and since a sweep
stands for the preconditioner and the product together, a step costs half as much.
"""

from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Floats, Indices, signed, unsigned
from rltab.core.jit import kernel, lean_kernel, vector_kernel
from rltab.planning.linalg.factors import Factors, substitute, successors_first
from rltab.planning.linalg.products import dot, inner

Matrix = tuple[Indices, Indices, Floats, float]  # a chain's rows, and gamma

SHORT_ROWS = 4  # entries on average
RESIDUAL, SHADOW, DIRECTION, IMAGE, PRODUCT, STEP, WORK = range(7)  # rows of the method's vectors


class GaussSeidelRows(NamedTuple):
    """A chain's rows in `order`, each solved for its own state, as entries (row, column, weight).

    They refer to a vector that holds the values before the sweep, and then those after it.
    """

    order: Indices
    indptr: Indices
    rows: Indices
    columns: Indices
    weights: Floats
    scale: Floats  # 1 / (1 - gamma·the chance of staying)


class Krylov:
    """The method's state. With no `factors` it sweeps."""

    def __init__(self, matrix: Matrix, factors: Factors | None) -> None:
        self.matrix, self.factors, self.sweep = matrix, factors, None
        if factors is None:
            self.sweep = _arrange(*matrix, successors_first(*matrix[:2]))
        self.vectors, self.scalars = np.empty((WORK + 2, len(matrix[0]) - 1)), np.empty(3)

    def restart(self, residual: Floats, seed: int) -> None:
        """Start the method afresh from a residual."""
        _restart(self.sweep, residual, seed, self.vectors, self.scalars)

    def advance(self, x: Floats, steps: int, target: float) -> float:
        """Improve x by up to `steps` steps. Return the size that the residual should then have."""
        state = self.vectors, self.scalars
        return _bicgstab(self.matrix, self.factors, self.sweep, x, *state, steps, target)


@kernel
def _arrange(
    indptr: Indices, columns: Indices, weights: Floats, gamma: float, order: Indices
) -> GaussSeidelRows:
    n, room = order.size, signed(indptr[-1])
    rank, scale, ptr = np.empty(n, np.uint32), np.empty(n), np.zeros(n + 1, np.uint32)
    for k in range(n):
        rank[order[k]] = k
    rows = np.empty(room if room < SHORT_ROWS * n else 0, np.uint32)
    new_columns, new_weights, size = np.empty(room, np.uint32), np.empty(room), 0
    for k in range(n):
        stay, first = 0.0, size
        for entry in range(indptr[order[k]], indptr[order[k] + 1]):
            column = signed(rank[columns[entry]])
            stay += weights[entry] * (column == k)
            new_columns[unsigned(size)] = column + n * (column < k)
            new_weights[unsigned(size)] = weights[entry]
            size += column != k
        scale[k], ptr[k + 1] = 1 / (1 - gamma * stay), size
        for entry in range(unsigned(first), unsigned(size)):
            new_weights[entry] *= gamma * scale[k]
            if rows.size:
                rows[entry] = n + k
    return GaussSeidelRows(order, ptr, rows, new_columns, new_weights, scale)


@vector_kernel
def _sweep(sweep: GaussSeidelRows, both: Floats) -> None:
    """Add a sweep from the first half of `both` to the second."""
    order, indptr, rows, columns, weights, _ = sweep
    if rows.size:  # the end of a short row cannot be predicted, so have no loop over rows
        for entry in range(indptr[-1]):
            both[rows[entry]] += weights[entry] * both[columns[entry]]
        return
    for k in range(unsigned(order.size)):
        both[k + unsigned(order.size)] += dot(indptr, columns, weights, k, both)


@kernel
def _restart(
    sweep: GaussSeidelRows | None, residual: Floats, seed: int, vectors: Floats, scalars: Floats
) -> None:
    if sweep is not None:
        for k in range(residual.size):
            vectors[WORK, k], vectors[WORK + 1, k] = 0.0, residual[sweep.order[k]] * sweep.scale[k]
        _sweep(sweep, vectors.reshape(-1)[WORK * residual.size :])
    for k in range(residual.size):
        vectors[RESIDUAL, k] = residual[k] if sweep is None else vectors[WORK + 1, k]
        # An irregular shadow with no zeros avoids breaking down on a sparse residual.
        vectors[SHADOW, k] = ((k + seed) * (k + seed + 1) * 0x9E3779B1 >> 20 & 1023) - 511.5
        vectors[DIRECTION, k] = vectors[IMAGE, k] = 0.0
    scalars[0] = scalars[1] = scalars[2] = 1.0


@lean_kernel
def _apply(
    matrix: Matrix,
    factors: Factors | None,
    sweep: GaussSeidelRows | None,
    source: Floats,
    work: Floats,
    result: Floats,
) -> None:
    """Put the step that `source` stands for at the front of `work`, and its effect in `result`."""
    if factors is not None:
        indptr, columns, weights, gamma = matrix
        substitute(factors, source, work[: source.size])
        for state in range(unsigned(source.size)):
            result[state] = work[state] - gamma * dot(indptr, columns, weights, state, work)
    if sweep is not None:
        after = work[source.size :]
        for k in range(source.size):
            work[k], after[k] = source[k], 0.0
        _sweep(sweep, work)
        for k in range(source.size):
            result[k] = source[k] - after[k]


@kernel
def _bicgstab(
    matrix: Matrix,
    factors: Factors | None,
    sweep: GaussSeidelRows | None,
    x: Floats,
    vectors: Floats,
    scalars: Floats,
    steps: int,
    target: float,
) -> float:
    residual, shadow, direction = vectors[RESIDUAL], vectors[SHADOW], vectors[DIRECTION]
    image, product, moved = vectors[IMAGE], vectors[PRODUCT], vectors[STEP]
    work = vectors.reshape(-1)[WORK * x.size :]
    rho, alpha, omega = scalars[0], scalars[1], scalars[2]
    for i in range(x.size):
        moved[i] = 0.0
    length = largest = 0.0
    for half in range(2 * steps):
        is_first = half % 2 == 0
        if is_first:
            previous, rho = rho, inner(shadow, residual)
            beta = rho / previous * alpha / omega
            for i in range(x.size):
                direction[i] = residual[i] + beta * (direction[i] - omega * image[i])
        source, result = (direction, image) if is_first else (residual, product)
        _apply(matrix, factors, sweep, source, work, result)
        if is_first:
            length = alpha = rho / inner(shadow, image)
        else:
            length = omega = inner(residual, product) / inner(product, product)
        if not np.isfinite(length):
            break
        above = 0
        for i in range(x.size):
            moved[i] += length * work[i]
            residual[i] -= length * result[i]
            above += abs(residual[i]) > target
        if not above:
            break
    scalars[0], scalars[1], scalars[2] = rho, alpha, omega
    for i in range(x.size):
        if sweep is None:
            x[i] += moved[i]
        else:
            x[sweep.order[i]] += moved[i]
        largest = max(largest, abs(residual[i]))
    return largest if np.isfinite(length) else np.nan
