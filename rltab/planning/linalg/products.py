"""The dot products, sparse and dense, at the heart of every planning kernel."""

from rltab.core.arrays import Floats, Indices, unsigned
from rltab.core.jit import lean_kernel, vector_kernel

Links = tuple[Indices, Indices, Floats, Floats]  # the fields of a Chain
ONE, TWO, THREE, FOUR = (unsigned(n) for n in (1, 2, 3, 4))  # a signed index would be checked


@lean_kernel
def dot(indptr: Indices, columns: Indices, weights: Floats, row: int, x: Floats) -> float:
    """Return a row's product with x. Unrolled, so that additions do not wait for one another."""
    total, k, stop = 0.0, unsigned(indptr[row]), unsigned(indptr[row + ONE])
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
