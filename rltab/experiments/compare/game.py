"""The game that weighs environments and rivals (Jordan and others, ICML 2020).

One player picks an algorithm i and gains z[i, j, k]. The other picks an environment and a rival
(j, k), and loses as much. Each moves to any choice that is better for them at rate 1, and to an
equal one at rate 1/50. That is the paper's chain with its factor η taken out, which turns the
damping into a restart at the rate `restart_rate`.

The chain's matrix is never formed. With z as (algorithms, columns), what flows into a state along
its row is a running sum down the sorted row.
"""

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.errors import ConvergenceError
from rltab.core.jit import vector_kernel

TIE_RATE = 1 / 50
MOST_SWEEPS = 100_000


def restart_rate(n: int, columns: int) -> float:
    """Return (1 − g)/(g·η), for the damping g = (S − 1)/S of S joint choices."""
    return (n + columns - 2) / (n * columns - 1)


def equilibrium_weights(z: Floats, tol: float = 1e-11) -> Floats:
    """Return q[j, k], the second player's long-run mixture, for each of a batch of z.

    Its errors sum to at most `tol`.
    """
    games, n, m, _ = z.shape
    gains = z.reshape(games, n, m * n)
    # Weakest first, since that is the way that most of the first player's moves go.
    gains = gains[np.arange(games)[:, None], np.argsort(gains.sum(axis=2), axis=1, kind="stable")]
    shares, leaving = np.full(gains.shape, 1 / gains[0].size), np.zeros(gains.shape)
    restart, inflow = restart_rate(n, m * n), np.empty(m * n)
    # What a sweep leaves unbalanced is its change, carried by at most n − 1 moves a state.
    most_change = tol * restart / (n - 1)
    for game in zip(gains, np.argsort(-gains, axis=2), shares, leaving, strict=True):
        if not _settle(*game, restart, most_change, inflow):
            raise ConvergenceError(f"the game's weights did not settle in {MOST_SWEEPS:,} sweeps")
    found: Floats = shares.sum(axis=1).reshape(games, m, n)
    return found


def aggregate(z: Floats, weights: Floats) -> Floats:
    """Return each algorithm's weighted mean percentile, for one z or a batch."""
    found: Floats = (z * weights[..., None, :, :]).sum(axis=(-2, -1))
    return found


@vector_kernel
def _settle(
    z: Floats,
    falling: Counts,
    share: Floats,
    leaving: Floats,
    restart: float,
    most_change: float,
    inflow: Floats,
) -> bool:
    """Gauss-Seidel by rows. Rescaled after each sweep, it is a positive matrix's power method."""
    n, columns = z.shape
    for own in range(n):
        for other in range(n):
            for column in range(columns if other != own else 0):
                leaving[own, column] += _rate(z[own, column], z[other, column])
    for _ in range(MOST_SWEEPS):
        change = total = 0.0
        for own in range(n):
            for column in range(columns):
                inflow[column] = restart / z.size
            for other in range(n):
                for column in range(columns if other != own else 0):
                    inflow[column] += _rate(z[other, column], z[own, column]) * share[other, column]
            total += _solve_row(z[own], falling[own], restart, leaving[own], inflow)
            for column in range(columns):
                change += abs(inflow[column] - share[own, column])
                share[own, column] = inflow[column]
        if change <= most_change:
            return True
        for own in range(n):
            for column in range(columns):
                share[own, column] *= 1 / total
    return False


@vector_kernel
def _rate(old: float, new: float) -> float:
    return 1.0 if new > old else TIE_RATE if new == old else 0.0


@vector_kernel
def _solve_row(z: Floats, falling: Counts, restart: float, leaving: Floats, flow: Floats) -> float:
    """Turn what flows into a row from outside into the row's shares, and return their sum."""
    above, first = 0.0, 0
    for last in range(z.size):
        if last + 1 < z.size and z[falling[last + 1]] == z[falling[last]]:
            continue
        rate = restart + (z.size - 1 - last)
        if first == last:
            column = falling[last]
            flow[column] = (flow[column] + above) * (1 / (rate + leaving[column]))
            above += flow[column]
        else:  # equal states feed one another, so find their total first
            rate += TIE_RATE * (last + 1 - first)
            fed = kept = 0.0
            for place in range(first, last + 1):
                stay = 1 / (rate + leaving[falling[place]])
                fed += (flow[falling[place]] + above) * stay
                kept += TIE_RATE * stay
            together = fed / (1 - kept)
            for place in range(first, last + 1):
                column = falling[place]
                flow[column] += above + TIE_RATE * together
                flow[column] /= rate + leaving[column]
            above += together
        first = last + 1
    return above
