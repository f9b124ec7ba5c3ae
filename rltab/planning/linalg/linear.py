"""Solving x = b + gamma·P·x, by the cheapest method that works for the chain at hand.

Plain sweeps suit chains that mix quickly, elimination suits paths, trees and bands, and a
Krylov method suits the rest. They are tried in that order, and a failure is remembered.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rltab.core.arrays import Floats, Indices, unsigned
from rltab.core.errors import ConvergenceError
from rltab.core.jit import lean_kernel
from rltab.core.threads import Workers, spans, task_count
from rltab.planning.linalg import factors
from rltab.planning.linalg.krylov import Krylov
from rltab.planning.linalg.products import dot
from rltab.planning.linalg.rounding import TOO_LONG

ENTRIES_PER_CALL = 100_000_000  # keeps a call short enough for Ctrl-C
BATCH = 8  # even, so that a whole batch of sweeps finishes on the side where it began
SLOW_RATE = 0.87
MOST_SWEEPS = 40  # still to go; more cost more than the Krylov method
TINY = 32  # states


def as_matrix(indptr: Indices, columns: Indices, weights: Floats) -> Any:
    """Return a chain as a SciPy array of its own."""
    from scipy.sparse import csr_array

    n, used = len(indptr) - 1, indptr[-1]
    return csr_array((weights[:used], columns[:used], indptr), (n, n), copy=True)


class LinearSolver:
    """Solves with a chain whose arrays may be refilled between calls.

    Factors work well only for rows that sum to at most 1, so a solver for a transposed chain
    takes them from `transpose_of`, the solver of the chain itself.
    """

    def __init__(
        self,
        chain: tuple[Indices, Indices, Floats, Floats],
        gamma: float,
        is_local: bool,
        unit: float,
        workers: Workers,
        tick: Callable[[], None],
        transpose_of: "LinearSolver | None" = None,
    ) -> None:
        self.indptr, self.columns, self.weights, self.ending = chain
        self.gamma, self.unit, self.workers, self.tick = gamma, unit, workers, tick
        self.matrix = (self.indptr, self.columns, self.weights, gamma)
        self.n = len(self.ending)
        self.is_local, self.transpose_of = is_local, transpose_of
        self.mixes = self.n > TINY and not is_local
        self.is_scattered = self.n > 2 * TINY and not is_local
        self.orders = ["depth"] if self.is_scattered else ["given", "depth"]

    def solve(self, b: Floats, x: Floats, target: float = 0.0) -> None:
        """Improve x in place until its residual is below `target`, or is only rounding."""
        if not self.quickly(b, x, target):
            self.by_krylov(b, x, target)

    def quickly(self, b: Floats, x: Floats, target: float, guess: Floats | None = None) -> bool:
        """Try the methods whose cost is bounded. Return whether one got there."""
        return self.by_sweeps(b, x, target, guess) or self.by_elimination(b, x)

    def by_sweeps(self, b: Floats, x: Floats, target: float, guess: Floats | None = None) -> bool:
        """Sweep from `guess` or x while the residual falls quickly. Return whether it got there.

        If not, x is as it was, or else a better start for the Krylov method.
        """
        entries = int(self.indptr[-1])
        if not self.mixes or (self.is_scattered and not target and entries < 3 * self.n):
            return False  # the last digits come slowly where rows are so short
        tasks = spans(self.n, task_count(entries))
        pair, shift, previous = np.empty((2, self.n)), 0.0, math.nan
        pair[0] = x if guess is None else guess
        while True:
            self.tick()
            first, last, goal, side, shift = self._batch(tasks, b, pair, shift, target)
            if last <= goal:
                x[:] = pair[side]
                return True
            fall = last / min(first, previous)
            if not fall < SLOW_RATE ** (BATCH - 1):
                self.mixes = last < 64 * goal  # rounding may stall the last digits
                return False
            # Threads share sweeps, but not the Krylov method.
            if self.is_scattered and last * fall ** (len(tasks) * MOST_SWEEPS / (BATCH - 1)) > goal:
                x[:] = pair[side]
                return False
            previous = last

    def sweep(self, b: Floats, x: Floats, guess: Floats, batches: int) -> None:
        """Make x the result of so many batches of sweeps from `guess`, however near that is."""
        tasks = spans(self.n, task_count(int(self.indptr[-1])))
        pair, shift = np.empty((2, self.n)), 0.0
        pair[0] = guess
        for _ in range(batches):
            self.tick()
            _, last, goal, side, shift = self._batch(tasks, b, pair, shift, 0.0)
            if last <= goal:
                break
        x[:] = pair[side]

    def _batch(
        self, tasks: list[tuple[int, int]], b: Floats, pair: Floats, shift: float, target: float
    ) -> tuple[float, float, float, int, float]:
        """Return the first and last residuals of a batch, its goal, and the new side and shift."""
        if len(tasks) == 1:
            rest = *self.matrix, self.ending, b, pair, 0, shift, BATCH, target, self.unit
            return _sweeps(0, self.n, *rest)[:5]
        residuals, side = [], 0

        def sweep(span: tuple[int, int]) -> tuple[float, ...]:
            rest = *self.matrix, self.ending, b, pair, side, shift, 1, target, self.unit
            return _sweeps(span[0], span[1], *rest)

        for _ in range(BATCH):
            _, lasts, goals, _, _, changes, leaks = zip(
                *self.workers.paced(_sweeps, sweep, tasks), strict=True
            )
            residuals.append(max(lasts))
            side, shift = 1 - side, _shift(sum(changes), sum(leaks), self.n)
            if residuals[-1] <= max(goals):
                shift = 0.0
                break
        return residuals[0], residuals[-1], max(goals), side, shift

    def by_elimination(self, b: Floats, x: Floats) -> bool:
        """Solve exactly, if the factors stay sparse in an order that has not failed before."""
        if self.is_scattered and self.indptr[-1] > 4 * self.n:
            return False  # long rows that lead all over the model fill the factors at once
        while self.orders:
            found = self._factorise(self.orders[0], exact=True)
            if found is not None:
                factors.substitute(found, b, x)
                return True
            del self.orders[0]
        return False

    def _factorise(self, order: str, *, exact: bool) -> factors.Factors | None:
        if self.transpose_of is not None:
            found = self.transpose_of._factorise(order, exact=exact)
            return found and found._replace(transposed=True)
        states = np.arange(self.n, dtype=np.uint32)
        if order == "depth":
            states = factors.successors_first(self.indptr, self.columns)
        return factors.factorise(*self.matrix, states, exact)

    def by_krylov(self, b: Floats, x: Floats, target: float, budget: int | None = None) -> bool:
        """Solve to `target`, or gain what a `budget` of steps can. Return whether it got there."""
        residual, trial = np.empty(self.n), x.copy()
        best, size = _residual(*self.matrix, b, x, residual)
        if best <= max(target, self.unit * size):
            return True
        rough = None if self.is_scattered else self._factorise("given", exact=False)
        method, patience = Krylov(self.matrix, rough), 100 + 2 * math.isqrt(self.n)
        steps = max(1, min(BATCH, budget or BATCH, ENTRIES_PER_CALL // (4 * len(self.weights) + 1)))
        taken, last_gain, restart = 0, 0, True
        while best > (goal := max(target, self.unit * size)):
            if taken >= (budget or math.inf) or taken - last_gain > patience:
                break
            self.tick()
            if restart:
                method.restart(residual, taken)
            claimed = method.advance(trial, steps, goal / 2)
            taken += steps
            actual, trial_size = _residual(*self.matrix, b, trial, residual)
            # It has broken down, or its running residual has drifted from the true one.
            restart = not claimed > max(goal / 2, actual / 4)
            if actual < best:
                last_gain = taken if actual < 0.9 * best else last_gain
                best, size, x[:] = actual, trial_size, trial
            elif restart:
                trial[:] = x
                _residual(*self.matrix, b, x, residual)
        is_solved = best <= 2 * max(target, self.unit * size)
        if budget is None and not is_solved:
            self._by_superlu(b, x)
        return is_solved or budget is None

    def _by_superlu(self, b: Floats, x: Floats) -> None:
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import splu

        P = as_matrix(self.indptr, self.columns, self.weights)
        try:
            lu = splu((eye_array(self.n) - self.gamma * P).tocsc())
        except RuntimeError:
            raise ConvergenceError(TOO_LONG) from None
        x[:] = lu.solve(b)
        residual = np.empty(self.n)
        _residual(*self.matrix, b, x, residual)
        x += lu.solve(residual)

    def longest_expected_run(self) -> float:
        """Return a bound on the discounted number of steps from any state."""
        ones, steps = np.ones(self.n), np.zeros(self.n)
        self.solve(ones, steps, 0.2)
        slack, most = _residual(*self.matrix, ones, steps, np.empty(self.n))
        slack += self.unit * most
        return most / (1 - slack) if slack < 1 and steps.min() > 0 else math.inf


@lean_kernel
def _shift(change: float, leak: float, n: int) -> float:
    """Return the constant that, added after a sweep, cancels the mean residual."""
    return change * (n - leak) / (leak * n) if leak > 0 else 0.0


@lean_kernel
def _sweeps(
    first_state: int,
    stop_state: int,
    indptr: Indices,
    columns: Indices,
    weights: Floats,
    gamma: float,
    ending: Floats,
    b: Floats,
    pair: Floats,
    side: int,
    shift: float,
    count: int,
    target: float,
    unit: float,
) -> tuple[float, float, float, int, float, float, float]:
    """Sweep from pair[side] + shift into the other side, and back, up to `count` times.

    The shift removes the slow, nearly constant part of the error. Return the first and last
    residuals, the goal, the new side and shift, and the sums of the changes and the leaks.
    """
    first = last = goal = change = leak = 0.0
    for turn in range(count):
        x, y = pair[side], pair[1 - side]
        last = size = change = leak = 0.0
        for state in range(unsigned(first_state), unsigned(stop_state)):
            total = dot(indptr, columns, weights, state, x)
            kept = gamma * (1 - ending[state])
            y[state] = value = b[state] + gamma * total + kept * shift
            gap = value - (x[state] + shift)
            change += gap
            leak += 1 - kept
            last, size = max(last, abs(gap)), max(size, abs(value))
        first = first if turn else last
        side, goal = 1 - side, max(target, unit * size)
        if last <= goal:
            return first, last, goal, side, 0.0, change, leak
        shift = _shift(change, leak, b.size)
    return first, last, goal, side, shift, change, leak


@lean_kernel
def _residual(
    indptr: Indices,
    columns: Indices,
    weights: Floats,
    gamma: float,
    b: Floats,
    x: Floats,
    out: Floats,
) -> tuple[float, float]:
    """Fill `out` with b + gamma·P·x - x. Return its largest size, and x's."""
    largest = size = 0.0
    for state in range(unsigned(x.size)):
        out[state] = gap = b[state] + gamma * dot(indptr, columns, weights, state, x) - x[state]
        largest = max(largest, abs(gap) if gap == gap else np.inf)
        size = max(size, abs(x[state]))
    return largest, size
