"""Joining a log's pieces in order, with the episodes that cross from one to a later one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rltab.core.arrays import Codes, Counts, Mask
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.core.limits import check_pairs
from rltab.core.log import Log
from rltab.core.result import counted
from rltab.core.tally import CountedLog, RunningTally, Tally
from rltab.io.partitioned.pieces import IN_MEMORY, Piece, Recipe, Table, extremes_of
from rltab.io.schema.fields import given_start
from rltab.io.schema.options import option
from rltab.io.schema.states import NEARLY_UNIQUE, ROWS_TO_JUDGE

UNORDERED = (
    "Partitions are read in order of name, and each episode's rows must follow that order; sort "
    f"the log by episode or by time, or {IN_MEMORY}"
)


class Joiner:
    """Holds the counts so far, and the last row of each episode that may yet go on."""

    def __init__(self, name: str, recipe: Recipe) -> None:
        self.name, self.recipe, self.has_ids = name, recipe, "episode" in recipe.columns
        self.states, self.actions = _Vocabulary(), _Vocabulary()
        self.tallies = [RunningTally() for _ in range(recipe.groups)]
        self.first_states = np.zeros((0, recipe.groups), np.int64)
        self.waiting: list[Table] = []  # each in order of id
        self.begun: list[tuple[Counts, Counts]] = []  # the bounds of runs of consecutive ids
        self.cut_lengths: list[Counts] = [np.zeros(0, np.int64)]
        self.extremes, self.returns = np.full((2, 2), np.inf), (np.inf, 0.0, -np.inf)
        self.rows = self.pieces = self.longest = self.crossings = 0
        self.notes: dict[str, None] = {}

    def add(self, piece: Piece) -> None:
        states, actions = self.states.codes(piece.states), self.actions.codes(piece.actions)
        check_pairs(len(self.states), len(self.actions))
        for running, tally in zip(self.tallies, piece.tallies, strict=True):
            running.add(tally.recoded(states, actions))
        stretches, tails = dict(piece.stretches), dict(piece.tails)
        stretches["first_state"] = states[stretches["first_state"]]
        tails["state"], tails["action"] = states[tails["state"]], actions[tails["action"]]
        tails["next_state"] = np.append(states, np.int32(-1))[tails["next_state"]]

        before, places = (
            self._by_id(stretches, piece.name) if self.has_ids else self._by_order(stretches)
        )
        if len(places):
            self._count(before, stretches["first_state"][places], np.zeros(len(places), bool))
            for name in ("first_state", "first_group"):
                stretches[name][places] = before[name]
            stretches["length"][places] += before["length"] + 1
        if self.has_ids:
            self.begun.append(_runs(np.delete(stretches["id"], places)))
        waits = stretches.pop("waits")
        self._finish(_take(stretches, ~waits))
        if waits.any():
            self.waiting.append(_by_rising_id(_take(stretches, waits) | tails))

        (least, total, most), (low, part, high) = self.returns, piece.returns
        self.returns = min(least, low), total + part, max(most, high)
        self.extremes = np.minimum(self.extremes, piece.extremes)
        self.rows, self.pieces = self.rows + piece.rows, self.pieces + 1
        self.crossings += len(places)
        self.notes |= dict.fromkeys(piece.notes)

    def _by_id(self, stretches: Table, name: str) -> tuple[Table, Counts]:
        """Take the waiting rows whose episodes go on here. Return them and their stretches."""
        ids, near, far = stretches["id"], list[Table](), list[Table]()
        low, high = ids.min(), ids.max()
        for block in self.waiting:
            (near if block["id"][0] <= high and block["id"][-1] >= low else far).append(block)
        if not near:
            return {}, np.zeros(0, np.int64)
        block = _by_rising_id({key: np.concatenate([b[key] for b in near]) for key in near[0]})
        nearest = np.minimum(block["id"].searchsorted(ids), len(block["id"]) - 1)
        places = np.flatnonzero(block["id"][nearest] == ids)
        before, rest = _take(block, nearest[places]), np.ones(len(block["id"]), bool)
        rest[nearest[places]] = False
        self.waiting = [*far, _take(block, rest)] if rest.any() else far
        if "step" in before and (stretches["first_step"][places] <= before["step"]).any():
            raise InputError(f"{name}: an episode goes on here from an earlier step. {UNORDERED}")
        if self._breaks(before, stretches["first_state"][places]).any():
            raise InputError(
                f"{name}: broken chain: an episode goes on here from a state other than the one "
                f"in which it last arrived. {UNORDERED}"
            )
        return before, places

    def _by_order(self, stretches: Table) -> tuple[Table, Counts]:
        if self.waiting:
            before = self.waiting.pop()
            stops = self._breaks(before, stretches["first_state"][:1])
            if "step" in before:
                stops |= self.recipe.restarts(before["step"], stretches["first_step"][:1])
            if not stops[0]:
                return before, np.zeros(1, np.int64)
            self._close(before)
        return {}, np.zeros(0, np.int64)

    def _breaks(self, before: Table, state: Codes) -> Mask:
        return (before["next_state"] != state) & ("next_state" in self.recipe.columns)

    def _close(self, waiting: Table) -> None:
        """Count the last rows of episodes that did not go on, if they are transitions."""
        whole = waiting["ended"] | (waiting["next_state"] >= 0)
        rows = _take(waiting, whole)
        self._count(rows, rows["next_state"], rows["ended"])
        self._finish(waiting | {"length": waiting["length"] + whole})

    def _count(self, rows: Table, arrival: Codes, ended: Mask) -> None:
        columns = rows["state"], rows["action"], rows["reward"], arrival, ended
        for group, running in enumerate(self.tallies):
            running.add(Tally.of_rows(*(column[rows["group"] == group] for column in columns)))
        self.extremes = np.minimum(self.extremes, extremes_of(rows["reward"], ended))

    def _finish(self, episodes: Table) -> None:
        groups, length = self.recipe.groups, episodes["length"]
        if (missing := len(self.states) - len(self.first_states)) > 0:
            self.first_states = np.pad(self.first_states, ((0, missing), (0, 0)))
        place = episodes["first_state"].astype(np.int64) * groups + episodes["first_group"]
        np.add.at(self.first_states.reshape(-1), place[length > 0], 1)
        self.longest = max(self.longest, int(length.max(initial=0)))
        if not self.recipe.options.loose:
            self.cut_lengths.append(length[(length > 0) & ~episodes["ended"]])

    def result(self, notes: Sequence[str]) -> CountedLog:
        while self.waiting:
            self._close(self.waiting.pop())
        if not self.first_states.any():
            raise InputError(f"{self.name}: the log is empty; it needs at least one transition")
        self._refuse_second_beginnings()
        self._refuse_unique_states()
        (states, state_order), (actions, action_order) = self.states.sorted(), self.actions.sorted()
        tallies = tuple(each.total().recoded(state_order, action_order) for each in self.tallies)
        first_states = self.first_states[np.argsort(state_order)].T
        start, transitions = self.recipe.options.start, sum(int(t.n.sum()) for t in tallies)
        if start is not None:
            start = given_start(start, states)
        elif self.recipe.options.loose:
            start = first_states.sum(axis=0) / first_states.sum()
        summary = (
            f"{counted(self.rows, 'row')} in {counted(self.pieces, 'piece')} gave "
            f"{counted(transitions, 'transition')}; {self.crossings:,} of them join two pieces."
        )
        if aside := self.rows - transitions:
            summary += f" Set aside {counted(aside, 'row')} cut off with no next state."
        return CountedLog(
            tallies=tallies,
            first_states=first_states,
            state_labels=states,
            action_labels=actions,
            extremes=self._extreme_rows(),
            returns=(self.returns[0], self.returns[1] / self.rows, self.returns[2]),
            longest=self.longest,
            cut_lengths=np.concatenate(self.cut_lengths),
            given_start=start,
            notes=(*notes, summary, *self.notes),
        )

    def _extreme_rows(self) -> Log:
        # Each twice, so that they do not pass for a few continuous measurements.
        reward = np.repeat(self.extremes * [1, -1], 2)
        ended, seen = np.arange(8) >= 4, np.isfinite(reward)
        zeros = np.zeros(seen.sum(), int)
        return Log.from_arrays(zeros, zeros, reward[seen], zeros, terminated=ended[seen])

    def _refuse_second_beginnings(self) -> None:
        if not self.begun:
            return
        lows, highs = map(np.concatenate, zip(*self.begun, strict=True))
        self.begun.clear()
        lows.sort()
        highs.sort()
        if (lows[1:] <= highs[:-1]).any():
            raise InputError(
                f"{self.name}: an episode has rows in a later partition than its final flag. If "
                f"ids start again in each file, say {option('episode', '')}. {UNORDERED}"
            )

    def _refuse_unique_states(self) -> None:
        is_many = len(self.states) >= NEARLY_UNIQUE * self.rows >= ROWS_TO_JUDGE
        if is_many and self.recipe.options.bins is None:
            raise InputError(
                f"{self.name}: the state takes {len(self.states):,} values in {self.rows:,} rows, "
                f"so nothing repeats enough to learn from. Give {option('bins')} some edges, or "
                f"keep every value with {option('bins', 0)}"
            )


class _Vocabulary:
    """Codes labels in the order met, and at the end in their own order, as `read_log` does."""

    def __init__(self) -> None:
        self._codes: dict[Any, int] = {}
        self._names: tuple[str, ...] = ()
        self._binned: set[str] = set()

    def __len__(self) -> int:
        return len(self._codes)

    def codes(self, labels: Labels) -> Codes:
        known, self._names = self._codes, labels.names
        self._binned |= set(labels.edges)
        return np.fromiter((known.setdefault(x, len(known)) for x in labels), np.int32, len(labels))

    def sorted(self) -> tuple[Labels, Codes]:
        """Return the labels in order, and the new code of each old one."""
        parts = zip(*self._codes, strict=True) if len(self._names) > 1 else [self._codes]
        columns, keys = {}, []
        for name, part in zip(self._names, parts, strict=True):
            kinds = set(map(type, part))
            kind = str if str in kinds else float if float in kinds else kinds.pop()
            columns[name] = labels = list(map(kind, part))
            is_binned = name in self._binned
            keys.append([float(x[1 : x.index(",")]) for x in labels] if is_binned else labels)
        order = sorted(range(len(self)), key=list(zip(*keys, strict=True)).__getitem__)
        ordered = {name: [labels[i] for i in order] for name, labels in columns.items()}
        return Labels.from_lists(ordered), np.argsort(order).astype(np.int32)


def _take(table: Table, rows: Any) -> Table:
    return {name: column[rows] for name, column in table.items()}


def _by_rising_id(table: Table) -> Table:
    return _take(table, np.argsort(table["id"], kind="stable"))


def _runs(ids: Counts) -> tuple[Counts, Counts]:
    """Return the first and last of each run of consecutive numbers."""
    ids = np.sort(ids)
    gaps = np.flatnonzero(np.diff(ids) != 1)
    return np.append(ids[:1], ids[gaps + 1]), np.append(ids[gaps], ids[-1:])
