"""Counts that merge, for a log that is never in memory whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.columns import Objective
from rltab.core.estimated import EstimatedMDP
from rltab.core.labels import Labels
from rltab.core.limits import check_rows
from rltab.core.log import Log
from rltab.core.outcomes import Outcomes


class Tally(NamedTuple):
    """Outcomes, each with its rows, their total weight, and their rewards' mean and squares."""

    state: Codes
    action: Codes
    next_state: Codes  # -1 where an ending has none
    ended: Mask
    n: Counts
    mass: Floats
    mean: Floats
    squares: Floats

    @classmethod
    def of_rows(cls, log: Log, weight: Floats) -> Tally:
        """Count a log's rows, each with a weight."""
        ones, rows = np.ones(len(log), np.int64), (log.state, log.action, log.next_state)
        return merge([cls(*rows, log.terminated, ones, weight, log.reward, np.zeros(len(log)))])

    @classmethod
    def of_model(cls, model: EstimatedMDP, chances: Floats | None = None) -> Tally:
        """Take a model of unweighted rows, and weight each pair by 1 / its one of `chances`.

        A model keeps the spread by pair, so it is shared out, which keeps every sum right.
        """
        outcomes = model.outcomes
        pair = np.repeat(np.arange(model.counts.size, dtype=np.int32), np.diff(outcomes.indptr))
        n = np.rint(outcomes.prob * model.counts.ravel()[pair]).astype(np.int64)
        next_state, ended = model.outcome_arrivals()
        state, action = np.divmod(pair, model.n_actions)
        mass = n / (1.0 if chances is None else chances[pair])
        rewards = outcomes.reward, mass * outcomes.pair_noise[pair]
        return cls(state, action, next_state.astype(np.int32), ended, n, mass, *rewards)

    def model(
        self,
        states: Labels,
        actions: Labels,
        start: Floats,
        reward_range: tuple[float, float],
        objective: Objective = Objective(),  # noqa: B008 (a tuple)
    ) -> EstimatedMDP:
        """Return what `estimate_model` gives for the rows. The tally must have been merged."""
        check_rows(len(self.n), "distinct outcomes")
        shape = n_states, n_actions = len(states), len(actions)
        pairs, pair = n_states * n_actions, self.state.astype(np.int64) * n_actions + self.action
        counts = np.bincount(pair, self.n, pairs).astype(np.int64)
        indptr = np.append(0, np.cumsum(np.bincount(pair, minlength=pairs))).astype(np.uint32)
        target = (self.next_state + self.ended * (n_states + 1)).astype(np.uint32)
        base = np.where(counts > 0, np.append(self.mean, 0.0)[indptr[:-1]], 0.0)
        total = np.bincount(pair, self.mass, pairs)[pair]
        prob = self.mass / total
        excess, ending, noise = (
            np.bincount(pair, terms, pairs).astype(float, copy=False)
            for terms in (prob * (self.mean - base[pair]), prob * self.ended, self.squares / total)
        )
        outcomes = Outcomes(indptr, target, prob, self.mean, base + excess, ending, noise)
        arrived = np.bincount(target, minlength=2 * n_states + 1) > 0
        available = counts.reshape(shape) > 0
        return EstimatedMDP.trusting(
            outcomes=outcomes.freeze(),
            available=available,
            terminal=arrived[n_states + 1 :] & ~arrived[:n_states] & ~available.any(axis=1),
            start=start,
            state_labels=states,
            action_labels=actions,
            counts=counts.reshape(shape),
            reward_range=reward_range,
            log=None,
            objective=objective,
        )


def merge(tallies: Sequence[Tally]) -> Tally:
    """Add up equal outcomes and sort them. Spreads combine as in Chan, Golub and LeVeque (1979)."""
    whole = Tally(*map(np.concatenate, zip(*tallies, strict=True)))
    if not len(whole.n):
        return whole
    key = whole.state.astype(np.int64) * (whole.action.max() + 1) + whole.action
    key = (key * 2 + whole.ended) * (whole.next_state.max() + 2) + whole.next_state + 1
    order = np.argsort(key, kind="stable")
    key, n, mean = key[order], whole.mass[order], whole.mean[order]
    first = np.flatnonzero(np.append(True, key[1:] != key[:-1]))
    total = np.add.reduceat(n, first)
    # Summed about each outcome's first mean, so that equal rewards have no spread.
    gap = mean - np.repeat(mean[first], np.diff(first, append=len(key)))
    excess = np.add.reduceat(n * gap, first)
    squares = np.add.reduceat(whole.squares[order] + n * gap**2, first) - excess**2 / total
    kept = order[first]
    return Tally(
        whole.state[kept], whole.action[kept], whole.next_state[kept], whole.ended[kept],
        np.add.reduceat(whole.n[order], first), total, mean[first] + excess / total,
        np.maximum(squares, 0.0),
    )  # fmt: skip


class RunningTally:
    """Merges only when as much is waiting as is merged, so the cost follows the input."""

    LEAST_BATCH = 1 << 18

    def __init__(self) -> None:
        self._parts: list[Tally] = []
        self._merged = self._waiting = 0

    def add(self, tally: Tally) -> None:
        self._parts.append(tally)
        self._waiting += len(tally.n)
        if self._waiting > max(self._merged, self.LEAST_BATCH):
            self.total()

    def total(self) -> Tally:
        self._parts = [merge(self._parts)]
        self._merged, self._waiting = len(self._parts[0].n), 0
        return self._parts[0]
