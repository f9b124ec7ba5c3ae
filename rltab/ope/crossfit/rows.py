"""Giving each row of a log its place in a sparse model, and its independent unit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask, frozen
from rltab.core.jit import lean_kernel
from rltab.core.log import Log
from rltab.ope.crossfit.folds import BLOCKS, MOST_UNITS
from rltab.ope.estimand import Estimand
from rltab.ope.log_summary import LogSummary
from rltab.ope.pair_model import Pairs


class Rows(NamedTuple):
    """A piece of the log, with each row's place in the model and its independent unit.

    `following` is the state arrived in, or the number of states after an ending. `weight` is what
    a row counts for in the model: 1 / propensity, or 0 if a time limit hides what came next.
    """

    log: Log
    step: Counts
    unit: Codes
    state: Codes
    pair: Codes
    outcome: Codes
    following: Codes
    weight: Floats
    start_is_fixed: bool  # if it was given, or the log has too few episodes to show its spread
    kept: Floats | float = 1.0  # a further weight, where drop-out hides some outcomes of a pair

    @property
    def starting(self) -> Counts | slice:
        """The rows that carry the value of the start: each episode's first, or else all alike."""
        return slice(None) if self.start_is_fixed else self.firsts

    def start_values(self, V: Floats, start: Floats, split: Counts) -> Floats:
        """Return that value for those rows, from `V` (splits, states) and each row's `split`."""
        if self.start_is_fixed:
            return np.einsum("ks,s->k", V, start)[split]
        return V[split[self.firsts], self.state[self.firsts]]

    @property
    def firsts(self) -> Counts:
        return self.log.offsets[:-1]


@dataclass(frozen=True)
class Coder:
    """Numbers the outcomes of any piece of a log in the same way."""

    summary: LogSummary
    estimand: Estimand
    by_step: bool
    n_actions: int
    in_blocks: bool

    @property
    def n_states(self) -> int:
        return len(self.summary.ends_in)

    @property
    def closes_episodes(self) -> bool:
        """Say if the horizon makes endings of decisions that have no next state."""
        return self.estimand.horizon in self.summary.unfinished_at

    def prepared(self, log: Log) -> Log:
        horizon, offset = self.estimand.horizon, self.estimand.offset
        if horizon is not None:
            log = log.first_steps(horizon) if self.by_step else log.closed_at(horizon)
        return replace(log, reward=log.reward - offset) if offset else log

    def keys(self, log: Log, step: Counts) -> Counts:
        """Pack each row's step (if that counts), state, action and next state into one number."""
        keys = log.state + step * self.n_states if self.by_step else log.state.astype(np.int64)
        keys *= self.n_actions
        keys += log.action
        keys *= self.n_states + 1
        keys += np.where(log.terminated, self.n_states, log.next_state)
        return keys

    def units(self, log: Log, step: Counts) -> Codes:
        """Return each row's unit: its cluster, or its episode, or a block of a long one."""
        summary = self.summary
        codes: Any = log.numbers if log.clusters is None else log.clusters.codes
        units = np.repeat(codes, log.lengths)
        if self.in_blocks:
            size = max(1, summary.n_transitions // BLOCKS)
            units = units * (summary.longest // size + 1) + step // size
        return (units & (MOST_UNITS - 1)).astype(np.int32)

    def found_in(self, piece: Log) -> tuple[Counts, Mask]:
        """Return a piece's distinct keys, and which units it has."""
        log = self.prepared(piece)
        step = log.steps
        present = np.bincount(self.units(log, step), minlength=MOST_UNITS) > 0
        return distinct(self.keys(log, step)), present

    def rows(self, piece: Log, keys: Counts, pairs: Pairs, places: Counts) -> Rows:
        log, summary = self.prepared(piece), self.summary
        step, state = log.steps, log.state
        if self.by_step:
            state = frozen(places.searchsorted(step * self.n_states + state).astype(np.int32))
        outcome = np.empty(len(log), np.int32)
        _find(self.keys(log, step), state, keys, pairs.indptr[pairs.first], outcome)
        weight = np.ones(len(log)) if log.propensity is None else 1 / log.propensity
        if not self.by_step and (summary.time_limit or self.closes_episodes):
            # Nothing shows whether these would have ended. In some states, episodes always do.
            limits = [summary.time_limit or 0, (self.estimand.horizon or 0) * self.closes_episodes]
            weight[log.terminated & _goes_on(pairs)[state] & np.isin(step + 1, limits)] = 0.0
        following = frozen(pairs.target[outcome].view(np.int32))
        pair = frozen(pairs.outcome_pairs()[outcome])
        is_fixed, unit = self.in_blocks or summary.given_start is not None, self.units(log, step)
        return Rows(log, step, unit, state, pair, outcome, following, weight, is_fixed)


def _goes_on(pairs: Pairs) -> Mask:
    """Mark the states from which some step did not end its episode."""
    going = pairs.state[pairs.outcome_pairs()[pairs.target < pairs.n_states]]
    return np.bincount(going, minlength=pairs.n_states) > 0


def distinct(keys: Counts) -> Counts:
    """Sort in place, which is far quicker than `np.unique`'s hashing."""
    keys.sort()
    return keys[np.append(True, keys[1:] != keys[:-1])]


def pairs_of(keys: Counts, coder: Coder) -> tuple[Pairs, Counts]:
    """Unpack the sorted keys. Also return step · S + state for each of the model's states."""
    n_states = coder.n_states
    pair_keys, target = np.divmod(keys, n_states + 1)
    starts = np.flatnonzero(np.append(True, pair_keys[1:] != pair_keys[:-1]))
    state, action = np.divmod(pair_keys[starts], coder.n_actions)
    places, step = np.arange(n_states), None
    if coder.by_step:
        ends = target == n_states
        arrived = (pair_keys // (coder.n_actions * n_states) + 1) * n_states + target
        places = distinct(np.append(state, arrived[~ends]))
        state, target = places.searchsorted(state), places.searchsorted(arrived)
        target[ends] = len(places)
        step = (places // n_states).astype(np.int32)
    return Pairs(
        first=frozen(state.searchsorted(np.arange(len(places) + 1))),
        state=state.astype(np.int32),
        action=action.astype(np.int32),
        indptr=frozen(np.append(starts, len(keys)).astype(np.uint32)),
        target=frozen(target.astype(np.uint32)),
        origin=(places % n_states).astype(np.int32),
        step=step,
    ), places


@lean_kernel
def _find(wanted: Counts, state: Codes, keys: Counts, bounds: Indices, found: Codes) -> None:
    """Find each key among its state's, by a binary search with no branch to mispredict."""
    for row in range(wanted.size):
        place, left = np.int64(bounds[state[row]]), np.int64(bounds[state[row] + 1])
        left -= place
        while left > 1:
            half = left >> 1
            place += half * (keys[place + half] <= wanted[row])
            left -= half
        found[row] = place
