"""A log on its way from rows to transitions."""

from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.io.formats.table import Column, Source
from rltab.io.schema.options import Options, option


@dataclass
class Rows:
    """What the file says of each row. A flag that it has no column for is None."""

    state: Codes
    next_state: Codes | None
    reward: Floats
    bare: Mask  # the row has no action
    ended: Mask | None
    cut: Mask | None
    last: Mask = field(init=False)  # the row closes its episode
    # Where in the file each row, its action and its reward lie, once that is not plain.
    place: Counts | None = None
    action_place: Counts | None = None
    reward_place: Counts | None = None
    episode: Counts | None = None  # its number, once some rows are set aside

    @property
    def decided(self) -> Counts | None:
        """Where in the file each row's action lies; None if the file's order stands."""
        return self.place if self.action_place is None else self.action_place

    def first_places(self) -> Counts:
        """Return where in the file each episode starts."""
        firsts = np.flatnonzero(np.roll(self.last, 1))
        return firsts if self.place is None else self.place[firsts]

    def places(self) -> Counts:
        return np.arange(len(self.state)) if self.place is None else self.place

    def keep(self, rows: Counts | Mask) -> None:
        self.place = self.places()
        for name in (entry.name for entry in fields(self)):
            if (array := getattr(self, name, None)) is not None:
                setattr(self, name, array[rows])

    def following_states(self) -> Codes:
        """Return the state of each row's successor in its episode, or -1."""
        following = np.roll(self.state, -1)
        following[self.last] = -1
        return following

    def breaks(self, arrival: Codes) -> Counts:
        """Return the rows whose episodes go on from a state other than the one arrived in."""
        return np.flatnonzero((arrival[:-1] != self.state[1:]) & ~self.last[:-1])

    def flagged(self) -> Mask:
        flagged = np.zeros(len(self.state), bool)
        for flag in (self.ended, self.cut):
            if flag is not None:
                flagged |= flag
        return flagged


class Transitions(NamedTuple):
    rows: Rows  # with `next_state` and `ended` filled in
    notes: list[str]
    kind: str  # "episodes", "one step" or "loose"
    unfinished: Rows | None = None  # decisions that are no transitions
    cutoffs_marked: bool = True


@dataclass
class Draft:
    """The rows, which each rule may change, and the notes of what the rules inferred."""

    rows: Rows
    columns: dict[str, Column]  # each role's first column, for messages
    labels: Labels
    options: Options
    bounded: bool = False  # whether ids or steps say where episodes stop
    cutoffs_marked: bool = True
    notes: list[str] = field(default_factory=list)

    @property
    def source(self) -> Source:
        return self.columns["action"].source

    def error(self, role: str, row: int, problem: str) -> InputError:
        return self.columns[role].error(self.rows.places()[row], problem)

    def drop(self, unwanted: Mask) -> None:
        if unwanted.all():
            raise self.source.error(
                "no row has an action and either a next state or an ending, so the log is empty. "
                f"If each row is a decision on its own, say {option('one_step', True)}"
            )
        self.rows.keep(~unwanted)
