"""A board of cells: the geometry that lakes, grid worlds and mazes share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Codes, Mask, frozen
from rltab.core.errors import InputError
from rltab.core.limits import MAX_PAIRS

Cells = NDArray[np.uint8]

FLOOR, WALL, GOAL, HOLE, CLIFF, END = range(6)
CELL_NAMES = ("floor", "wall", "goal", "hole", "cliff", "end")
OFFSETS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
MAX_CELLS = MAX_PAIRS // 4

# Each family keeps the action order that its users know.
DIRECTIONS = {
    "lake": ("left", "down", "right", "up"),
    "grid": ("right", "down", "left", "up"),
    "maze": ("up", "down", "left", "right"),
    "cliff": ("up", "right", "down", "left"),
    "field": ("left", "right", "up", "down"),
    "corridor": ("left", "right"),
}


def check_cells(rows: int, columns: int) -> None:
    """Refuse a map of more than `MAX_CELLS` cells."""
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"a map of {rows:,} x {columns:,} is past the limit of {MAX_CELLS:,} cells; "
            "use a smaller one"
        )


@dataclass(frozen=True, eq=False)
class Board:
    """Every cell but a wall is a state, numbered in reading order. Arrays are (rows, columns).

    A maze's walls lie between cells: to the right of one, or below it.
    """

    family: str
    cells: Cells
    starts: Mask
    wall_right: Mask | None = None
    wall_below: Mask | None = None

    def __post_init__(self) -> None:
        for array in (self.cells, self.starts, self.wall_right, self.wall_below):
            if array is not None:
                frozen(array)

    @classmethod
    def of_states(cls, terminal: Mask) -> "Board":
        """Lay out, in rows, the states of a model that has no geometry of its own."""
        columns = int(np.ceil(np.sqrt(len(terminal))))
        cells = np.full((-(-len(terminal) // columns), columns), WALL, np.uint8)
        cells.flat[: len(terminal)] = np.where(terminal, END, FLOOR)
        return cls("states", cells, np.zeros(cells.shape, bool))

    def __repr__(self) -> str:
        return f"Board({self.family}, {self.shape[0]:,} x {self.shape[1]:,})"

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape[0], self.cells.shape[1]

    @property
    def directions(self) -> tuple[str, ...]:
        """The way that each action leads. A board that only lays states out has none."""
        return DIRECTIONS.get(self.family, ())

    @cached_property
    def positions(self) -> Codes:
        """Each state's (row, column), (S, 2)."""
        return frozen(np.argwhere(self.cells != WALL).astype(np.int32))

    @cached_property
    def kinds(self) -> Cells:
        """Each state's kind of cell."""
        return frozen(self.cells[self.cells != WALL])

    @cached_property
    def marked_starts(self) -> Mask:
        """The starts worth drawing: none, if an episode may start on any of several floors."""
        is_anywhere = self.starts.sum() == (self.cells == FLOOR).sum() > 1
        return frozen(self.starts & (not is_anywhere))

    def spread(self, by_state: NDArray, fill: float) -> NDArray:
        """Lay a number for each state out on the board, with `fill` in the walls."""
        laid = np.full(self.shape, fill, by_state.dtype)
        laid[self.cells != WALL] = by_state
        return laid

    def moves(self) -> Codes:
        """Return the state that each direction leads to, (S, 4). A blocked move stays put."""
        is_state, (rows, columns) = self.cells != WALL, self.shape
        own = np.arange(len(self.kinds), dtype=np.int32)
        states = np.pad(self.spread(own, -1), 1, constant_values=-1)
        moves = np.empty((len(own), 4), np.int32)
        for action, direction in enumerate(self.directions):
            down, right = OFFSETS[direction]
            beyond = states[1 + down : 1 + down + rows, 1 + right : 1 + right + columns]
            walls = self.wall_below if down else self.wall_right
            if walls is not None:
                facing = np.roll(walls, (down < 0, right < 0), axis=(0, 1))
                beyond = np.where(facing, -1, beyond)
            reached = beyond[is_state]
            moves[:, action] = np.where(reached < 0, own, reached)
        return moves
