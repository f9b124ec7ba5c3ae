"""One resample of the aggregate in NumPy, with a dense solve.

It sorts and searches once, counts each pair of algorithms once, and fills only the blocks of the
chain that hold moves.
"""

import numpy as np


class NumpyBootstrap:
    def __init__(self, scores):
        """`scores` is (algorithms, environments, trials), with no ties between algorithms."""
        self.shape = n, m, _ = scores.shape
        cells = np.sort(scores, axis=2)
        self.beaten = {
            (i, j): np.array(
                [cells[k, j].searchsorted(cells[i, j]) + k * (cells.shape[2] + 1) for k in range(i)]
            )
            for i in range(1, n)
            for j in range(m)
        }

    def counts(self, rng):
        n, m, trials = self.shape
        draws = rng.integers(trials, size=(n * m, trials))
        return np.array([np.bincount(row, minlength=trials) for row in draws]).reshape(self.shape)

    def aggregate(self, counts):
        n, m, trials = self.shape
        z, below = np.full((n, m, n), 0.5), np.zeros((n, trials + 1))
        for j in range(m):
            below[:, 1:] = counts[:, j].cumsum(axis=1)
            for i in range(1, n):
                z[i, j, :i] = below.take(self.beaten[i, j]) @ counts[i, j].astype(float) / trials**2
                z[:i, j, i] = 1 - z[i, j, :i]
        gains = z.reshape(n, -1)
        return gains @ _weights(gains)


def _weights(gains):
    n, columns = gains.shape
    size, rows, places = gains.size, np.arange(n), np.arange(columns)
    rate = (1 - 1 / size) / (n + columns - 2)

    def moves(lines):
        old, new = lines[:, :, None], lines[:, None, :]
        return rate * ((new > old) + (new == old) / 50)

    system = np.zeros((n, columns, n, columns))
    system[:, places, :, places] = -moves(gains.T)
    system[rows, :, rows, :] = -moves(-gains)
    system = system.reshape(size, size)
    np.fill_diagonal(system, 0)
    np.fill_diagonal(system, 1 / size - system.sum(axis=1))
    return np.linalg.solve(system.T, np.full(size, 1 / size**2)).reshape(n, columns).sum(axis=0)
