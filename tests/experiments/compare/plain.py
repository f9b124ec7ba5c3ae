"""The paper's method as it is written, with dense matrices, and tables of scores to try it on."""

import numpy as np
import pandas as pd


def table_of(cells):
    """cells[i][j] holds the scores of algorithm a{i} on environment e{j}."""
    rows = [
        (f"a{i}", f"e{j}", float(score))
        for i, row in enumerate(cells)
        for j, cell in enumerate(row)
        for score in cell
    ]
    return pd.DataFrame(rows, columns=["algorithm", "environment", "score"])


def percentiles(cells, tie=0.5):
    n, m = len(cells), len(cells[0])
    z = np.full((n, m, n), 0.5)
    for i, j, k in np.ndindex(z.shape):
        if i != k:
            gaps = np.subtract.outer(cells[i][j], cells[k][j])
            z[i, j, k] = ((gaps > 0).sum() + tie * (gaps == 0).sum()) / gaps.size
    return z


def move_bounds(low, high):
    """Return the least and the most chance of each move, less the diagonal."""
    n, m, _ = low.shape
    algorithm, column = np.divmod(np.arange(low.size), n * m)
    first, second = column[:, None] == column, algorithm[:, None] == algorithm
    first, second = first & ~second, second & ~first
    low, high, eta = low.ravel(), high.ravel(), 1 / (n + n * m - 2)
    rises = low > high[:, None]
    exact = low == high
    tied = (first | second) & exact & exact[:, None] & (low == low[:, None])
    better, worse = (first & rises) | (second & rises.T), (first & rises.T) | (second & rises)
    least = eta * (better + tied / 50)
    return least, np.where(tied, least, eta * ((first | second) & ~worse))


def damped(moves):
    chain = moves + np.diag(1 - moves.sum(axis=1))
    return np.eye(len(chain)) - (1 - 1 / len(chain)) * chain


def weights(z):
    share = np.linalg.solve(damped(move_bounds(z, z)[0]).T, np.full(z.size, 1 / z.size**2))
    return share.reshape(z.shape).sum(axis=0)


def aggregate(z):
    return (z * weights(z)).sum(axis=(1, 2))


def propagate(low, high):
    least, most = move_bounds(low, high)

    def largest(gain):
        reward, value = np.tile(gain.ravel(), len(low)), np.zeros(low.size)
        for _ in range(400):
            moves = np.where(value > value[:, None], most, least)
            value, before = np.linalg.solve(damped(moves), reward) / low.size, value
            if np.abs(value - before).max() < 1e-12:
                return value.mean()
        raise AssertionError("policy iteration did not stop")

    return np.array([(-largest(-down), largest(up)) for down, up in zip(low, high, strict=True)])
