"""Counts that merge, for a log that is never in memory whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.estimated import EstimatedMDP
from rltab.core.labels import Labels
from rltab.core.limits import check_rows
from rltab.core.log import Log
from rltab.core.outcomes import Outcomes


class Tally(NamedTuple):
    """Outcomes, each with its count, its mean reward and the squares of rewards about that."""

    state: Codes
    action: Codes
    next_state: Codes  # -1 where an ending has none
    ended: Mask
    n: Counts
    mean: Floats
    squares: Floats

    @classmethod
    def of_rows(
        cls, state: Codes, action: Codes, reward: Floats, next_state: Codes, ended: Mask
    ) -> Tally:
        n = np.ones(len(state), np.int64)
        return cls(state, action, next_state, ended, n, reward, np.zeros(len(state)))

    @classmethod
    def of_model(cls, model: EstimatedMDP) -> Tally:
        """A model keeps the spread by pair, so it is shared out, which keeps every sum right."""
        outcomes = model.outcomes
        pair = np.repeat(np.arange(model.counts.size, dtype=np.int32), np.diff(outcomes.indptr))
        n = np.rint(outcomes.prob * model.counts.ravel()[pair]).astype(np.int64)
        next_state, ended = model.outcome_arrivals()
        state, action = np.divmod(pair, model.n_actions)
        squares = n * outcomes.pair_noise[pair]
        return cls(state, action, next_state.astype(np.int32), ended, n, outcomes.reward, squares)

    def recoded(self, states: Codes, actions: Codes) -> Tally:
        return self._replace(
            state=states[self.state],
            action=actions[self.action],
            next_state=np.append(states, np.int32(-1))[self.next_state],
        )


def merge(tallies: Sequence[Tally]) -> Tally:
    """Add up equal outcomes and sort them. Spreads combine as in Chan, Golub and LeVeque (1979)."""
    whole = Tally(*map(np.concatenate, zip(*tallies, strict=True)))
    if not len(whole.n):
        return whole
    key = whole.state.astype(np.int64) * (whole.action.max() + 1) + whole.action
    key = (key * 2 + whole.ended) * (whole.next_state.max() + 2) + whole.next_state + 1
    order = np.argsort(key, kind="stable")
    key, n, mean = key[order], whole.n[order], whole.mean[order]
    first = np.flatnonzero(np.append(True, key[1:] != key[:-1]))
    total = np.add.reduceat(n, first)
    # Summed about each outcome's first mean, so that equal rewards have no spread.
    gap = mean - np.repeat(mean[first], np.diff(first, append=len(key)))
    excess = np.add.reduceat(n * gap, first)
    squares = np.add.reduceat(whole.squares[order] + n * gap**2, first) - excess**2 / total
    kept = order[first]
    return Tally(
        whole.state[kept], whole.action[kept], whole.next_state[kept], whole.ended[kept], total,
        mean[first] + excess / total, np.maximum(squares, 0.0),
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


@dataclass(frozen=True, kw_only=True)
class CountedLog:
    """What is kept of a log that was counted in passing: a tally for each of its random groups.

    It answers what fitting asks of a `Log`, short of its rows.
    """

    tallies: tuple[Tally, ...]
    first_states: Counts  # (groups, S): how many episodes began there
    state_labels: Labels
    action_labels: Labels
    extremes: Log  # rows with the least and greatest reward, of those that go on and that end
    returns: tuple[float, float, float]  # the least, mean and greatest return-to-go
    longest: int
    cut_lengths: Counts
    given_start: Floats | None
    notes: tuple[str, ...]

    propensity = None

    def __len__(self) -> int:
        return sum(int(tally.n.sum()) for tally in self.tallies)

    @property
    def n_episodes(self) -> int:
        return int(self.first_states.sum())

    @property
    def start(self) -> Floats:
        if self.given_start is not None:
            return self.given_start
        return self.first_states.sum(axis=0) / self.n_episodes

    def return_range(self, gamma: float) -> tuple[float, float, float]:
        """Return that of the whole log, at the gamma with which it was counted."""
        return self.returns

    def groups(self, chosen: slice) -> CountedLog:
        return replace(self, tallies=self.tallies[chosen], first_states=self.first_states[chosen])

    def model(self) -> EstimatedMDP:
        """Return what `estimate_model` gives for the rows."""
        tally, shape = merge(self.tallies), (len(self.state_labels), len(self.action_labels))
        check_rows(len(tally.n), "distinct outcomes")
        n_states, pairs = shape[0], shape[0] * shape[1]
        pair = tally.state.astype(np.int64) * shape[1] + tally.action
        counts = np.bincount(pair, tally.n, pairs).astype(np.int64)
        indptr = np.append(0, np.cumsum(np.bincount(pair, minlength=pairs))).astype(np.uint32)
        target = (tally.next_state + tally.ended * (n_states + 1)).astype(np.uint32)
        base = np.where(counts > 0, np.append(tally.mean, 0.0)[indptr[:-1]], 0.0)
        excess, ending, noise = (
            np.bincount(pair, terms, pairs) / np.maximum(counts, 1)
            for terms in (tally.n * (tally.mean - base[pair]), tally.n * tally.ended, tally.squares)
        )
        prob = tally.n / counts[pair]
        outcomes = Outcomes(indptr, target, prob, tally.mean, base + excess, ending, noise)
        arrived = np.bincount(target, minlength=2 * n_states + 1) > 0
        available = counts.reshape(shape) > 0
        return EstimatedMDP.trusting(
            outcomes=outcomes.freeze(),
            available=available,
            terminal=arrived[n_states + 1 :] & ~arrived[:n_states] & ~available.any(axis=1),
            start=self.start,
            state_labels=self.state_labels,
            action_labels=self.action_labels,
            counts=counts.reshape(shape),
            reward_range=(float(self.extremes.reward.min()), float(self.extremes.reward.max())),
            log=None,
        )
