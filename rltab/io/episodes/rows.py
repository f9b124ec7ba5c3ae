"""A table's coded rows, on their way to becoming transitions."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.io.formats.table import Column, Source
from rltab.io.schema.notes import Notes
from rltab.io.schema.options import Options
from rltab.io.schema.roles import Roles


@dataclass
class Rows:
    """What the table says of each row. A flag that it has no column for is None."""

    state: Codes
    next_state: Codes | None
    reward: Floats
    no_action: Mask
    terminated: Mask | None
    truncated: Mask | None
    last: Mask = field(init=False)  # the row closes its episode
    incomplete: Mask | None = None  # a decision that lacks its action or reward
    episode: Counts | None = None  # its number, once some rows are set aside
    # Where in the table each row, its action and its reward lie, once that is not plain.
    place: Counts | None = None
    action_place: Counts | None = None
    reward_place: Counts | None = None
    next_place: Counts | None = None  # where a raw next state lies, if no column gives it

    @property
    def decided(self) -> Counts | None:
        """Where in the table each row's action lies; None if the table's order stands."""
        return self.place if self.action_place is None else self.action_place

    @property
    def first(self) -> Mask:
        """The rows that open an episode."""
        return np.roll(self.last, 1)

    def places(self) -> Counts:
        """Return where in the table each row lies."""
        return np.arange(len(self.state)) if self.place is None else self.place

    def first_places(self) -> Counts:
        """Return where in the table each episode starts."""
        firsts = np.flatnonzero(self.first)
        return firsts if self.place is None else self.place[firsts]

    def keep(self, rows: Counts | Mask | slice) -> None:
        """Replace each array with the given rows of it."""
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
        """Return the rows with either flag."""
        flagged = np.zeros(len(self.state), bool)
        for flag in (self.terminated, self.truncated):
            if flag is not None:
                flagged |= flag
        return flagged


class Origin(NamedTuple):
    """Where rows came from, so that a fault can be named by its file, column and row.

    `locate` is for rows gathered from several tables: it gives a place's table and its row there.
    """

    roles: Roles
    locate: Callable[[int], tuple[Source, int]] | None = None

    def _located(self, place: int) -> tuple[Source, int]:
        return (self.roles.source, place) if self.locate is None else self.locate(place)

    def row_number(self, place: int) -> str:
        """Return what follows "row" in a message."""
        source, row = self._located(place)
        return source.row_number(row) + ("" if self.locate is None else f" of {source.name}")

    def error(self, role: str, place: int, problem: str) -> InputError:
        source, row = self._located(place)
        column = Column(source, self.roles.places[role][0], pa.chunked_array([], pa.null()))
        return column.error(row, problem)


class Transitions(NamedTuple):
    """The assembler's result."""

    rows: Rows  # in episode order, with `next_state` and `terminated` filled in
    unfinished: Rows | None  # decisions that are no transitions
    kind: Literal["episodes", "one step", "loose"]
    cutoffs_marked: bool
    goes_on: bool  # the last episode has more rows in another block
    notes: Notes


@dataclass
class Assembly:
    """The rows, which each of the assembler's rules may change, and what the rules inferred."""

    rows: Rows
    origin: Origin
    labels: Labels
    options: Options
    bounded: bool = False  # whether ids or steps say where episodes stop
    cutoffs_marked: bool = True
    notes: Notes = field(default_factory=Notes)

    @property
    def roles(self) -> Roles:
        return self.origin.roles

    def row_number(self, row: int) -> str:
        return self.origin.row_number(self.rows.places()[row])

    def error(self, role: str, row: int, problem: str) -> InputError:
        return self.origin.error(role, self.rows.places()[row], problem)
