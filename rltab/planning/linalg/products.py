"""The dot products, sparse and dense, at the heart of every planning kernel."""

import numpy as np

from rltab.core.arrays import Floats, Indices, unsigned
from rltab.core.jit import lean_kernel, vector_kernel

Links = tuple[Indices, Indices, Floats, Floats]  # the fields of a Chain
ONE, TWO, THREE, FOUR = (unsigned(n) for n in (1, 2, 3, 4))  # a signed index would be checked
LONG_RUN = unsigned(24)


@vector_kernel
def _run_dot(columns: Indices, weights: Floats, first: int, stop: int, x: Floats) -> float:
    """Return a row's product with x if its columns are consecutive, as in dense rows; else NaN."""
    total, head, strays = 0.0, unsigned(columns[first]), np.uint32(0)
    for step in range(stop - first):
        total += weights[first + step] * x[head + step]
        strays = np.uint32(strays | (columns[first + step] ^ np.uint32(head + step)))
    return np.nan if strays else total


@lean_kernel
def dot(indptr: Indices, columns: Indices, weights: Floats, row: int, x: Floats) -> float:
    """Return a row's product with x. Unrolled, so that additions do not wait for one another."""
    total, k, stop = 0.0, unsigned(indptr[row]), unsigned(indptr[row + ONE])
    if k + LONG_RUN <= stop and columns[k] + (stop - k - ONE) == columns[stop - ONE]:
        total = _run_dot(columns, weights, k, stop, x)
        if total == total:
            return total
        total = 0.0
    while k + FOUR <= stop:
        total += (weights[k] * x[columns[k]] + weights[k + ONE] * x[columns[k + ONE]]) + (
            weights[k + TWO] * x[columns[k + TWO]] + weights[k + THREE] * x[columns[k + THREE]]
        )
        k += FOUR
    if k + TWO <= stop:
        total += weights[k] * x[columns[k]] + weights[k + ONE] * x[columns[k + ONE]]
        k += TWO
    return total + weights[k] * x[columns[k]] if k < stop else total


@vector_kernel
def inner(first: Floats, second: Floats) -> float:
    """Return the dot product of two vectors, without the threads that BLAS would start."""
    total = 0.0
    for i in range(first.size):
        total += first[i] * second[i]
    return total
