"""Reading boards from text drawings. A fault is refused by line and column, counted from 1."""

import re
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Mask
from rltab.core.errors import InputError
from rltab.envs.grid.board import FLOOR, GOAL, HOLE, WALL, Board, Cells, check_cells

GRID_LETTERS = {"w": WALL, "a": FLOOR, "g": GOAL, "o": HOLE, " ": FLOOR}
LAKE_LETTERS = {"s": FLOOR, "f": FLOOR, "h": HOLE, "g": GOAL}


@dataclass(frozen=True)
class Drawing:
    """A rectangle of characters, less its margins, and where it lay in its source."""

    letters: NDArray[np.str_]
    source: str
    top: int
    left: int

    @classmethod
    def of(cls, text: str, source: str) -> "Drawing":
        """Take a drawing from text. `source` names it in errors."""
        lines = [line.rstrip().replace("\xa0", " ") for line in re.split(r"\r\n?|\n", text)]
        drawn = [n for n, line in enumerate(lines) if line and not line.lstrip().startswith("```")]
        if not drawn:
            raise InputError(f"{source} is empty; draw a map in it")
        rows = lines[drawn[0] : drawn[-1] + 1]
        left = min(len(row) - len(row.lstrip()) for row in rows if row)
        lengths, counts = np.unique([len(row) for row in rows if row], return_counts=True)
        width = len(rows[0]) if counts[lengths == len(rows[0])] == counts.max() else None
        width = width or int(lengths[counts.argmax()])
        check_cells(len(rows) // 2, (width - left) // 3)  # loose: a maze takes room to draw
        for number, row in enumerate(rows, drawn[0] + 1):
            if len(row) != width:
                raise InputError(
                    f"{source}, line {number}, column {min(len(row), width) + 1}: the map is "
                    f"ragged: this row is {max(len(row) - left, 0)} wide, where others are "
                    f"{width - left}; make every row the same width"
                )
        letters = np.array([row[left:] for row in rows], f"U{width - left}")
        return cls(letters.view("U1").reshape(len(rows), -1), source, drawn[0], left)

    def has(self, letters: str) -> Mask:
        """Mark where any of the letters is, in either case."""
        codes = [ord(letter) for letter in letters.lower() + letters.upper()]
        return np.isin(self.letters.view(np.uint32), codes, kind="table")

    def refuse(self, faults: Mask, problem: str) -> None:
        """Refuse the first marked place, if any. `{}` stands for what is drawn there."""
        if faults.any():
            row, column = np.unravel_index(faults.argmax(), faults.shape)
            raise InputError(
                f"{self.source}, line {self.top + row + 1}, column {self.left + column + 1}: "
                + problem.format(repr(str(self.letters[row, column])))
            )

    def refuse_whole(self, problem: str) -> NoReturn:
        """Raise an error that names the corners of the drawing."""
        rows, columns = self.letters.shape
        raise InputError(
            f"{self.source}, line {self.top + 1}, column {self.left + 1} to line "
            f"{self.top + rows}, column {self.left + columns}: {problem}"
        )

    def cells(self, kinds: dict[str, int], legend: str) -> Cells:
        """Return each letter's kind of cell. An unknown letter is refused, with the `legend`."""
        check_cells(*self.letters.shape)
        self.refuse(~self.has("".join(kinds)), f"unknown letter {{}}; use {legend}")
        cells = np.zeros(self.letters.shape, np.uint8)
        for letter, kind in kinds.items():
            cells[self.has(letter)] = kind
        return cells

    def border(self) -> Mask:
        """Mark the outermost rows and columns."""
        border = np.ones(self.letters.shape, bool)
        border[1:-1, 1:-1] = False
        return border


def family_of(text: str) -> str:
    """Tell a maze, a grid world and a lake apart, by the marks that only one of them uses."""
    marks = {"maze": "+|", "grid": "wW", "lake": "fFhHsS"}
    return max(marks, key=lambda family: sum(map(text.count, marks[family])))


def read_grid(drawing: Drawing) -> Board:
    """Read a grid world: w wall, a start, g goal, o hole, and a space for floor."""
    cells = drawing.cells(GRID_LETTERS, "w (wall), a (start), g (goal), o (hole) or a space")
    if not (starts := drawing.has("a")).any():
        drawing.refuse_whole("the map has no start; put an a on a floor cell")
    drawing.refuse(drawing.border() & (cells != WALL), "{} is on the edge; enclose the map with w")
    return Board("grid", cells, starts)


def read_lake(drawing: Drawing) -> Board:
    """Read Gymnasium's letters. A lake needs no S, since episodes may start on any ice."""
    cells = drawing.cells(LAKE_LETTERS, "S (start), F (frozen), H (hole) or G (goal)")
    if not (cells == FLOOR).any():
        drawing.refuse_whole("the map has no start; it needs an S or an F")
    return Board("lake", cells, drawing.has("s"))


def read_maze(drawing: Drawing) -> Board:
    """Read corners `+`, walls `-` and `|`, `S` and `G`. The first line fixes the cells' widths."""
    drawing.refuse(~drawing.has("+-| sg"), "unknown letter {}; use +, -, |, S, G or a space")
    height, width = drawing.letters.shape
    corners = np.flatnonzero(drawing.letters[0] == "+")
    on_line = np.broadcast_to(np.arange(height)[:, None] % 2 == 0, (height, width))
    on_post = np.broadcast_to(np.isin(np.arange(width), corners), (height, width))
    is_top = len(corners) > 1 and corners[0] == 0 and corners[-1] == width - 1
    if not is_top or height < 3 or height % 2 == 0 or (np.diff(corners) < 2).any():
        drawing.refuse_whole(
            "a maze starts and ends with a line like +--+--+, and rows of cells take turns "
            "with rows of walls"
        )
    check_cells(height // 2, len(corners) - 1)
    for place, allowed, wanted in (
        (on_line & on_post, "+", "a corner, +"),
        (on_line & ~on_post, "- ", "a wall, -, or a gap"),
        (~on_line & on_post, "| ", "a wall, |, or a gap"),
        (~on_line & ~on_post, "sg ", "S, G or an empty cell"),
    ):
        drawing.refuse(place & ~drawing.has(allowed), f"{{}} is where there should be {wanted}")
    drawing.refuse(drawing.border() & drawing.has(" "), "the outer wall has a gap; close it")
    dashes = drawing.has("-")
    half_drawn = np.zeros_like(dashes)
    half_drawn[:, 1:] = (dashes[:, 1:] != dashes[:, :-1]) & ~on_post[:, 1:] & ~on_post[:, :-1]
    drawing.refuse(half_drawn, "this wall is half drawn; fill it or clear it")

    def in_cells(marks: Mask) -> Mask:
        return np.logical_or.reduceat(marks[1::2], corners[:-1], axis=1)

    starts, goals = in_cells(drawing.has("s")), in_cells(drawing.has("g"))
    if not starts.any():
        drawing.refuse_whole("the maze has no start; put an S in a cell")
    shared = np.zeros_like(dashes)
    shared[1::2, corners[:-1] + 1] = starts & goals
    drawing.refuse(shared, "this cell is both start and goal; move one of them")
    cells = np.where(goals, GOAL, FLOOR).astype(np.uint8)
    right, below = drawing.has("|")[1::2, corners[1:]], dashes[2::2, corners[:-1] + 1]
    return Board("maze", cells, starts, right, below)


READERS = {"grid": read_grid, "lake": read_lake, "maze": read_maze}
