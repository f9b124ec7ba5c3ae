"""Boards as text, in the letters that they are read from."""

import numpy as np

from rltab.core.arrays import Codes
from rltab.envs.grid.board import FLOOR, Board

ARROWS = {"up": "^", "down": "v", "left": "<", "right": ">"}
# The letters for floor, wall, goal, hole and cliff, and then for a start.
LETTERS = {"grid": " wgo a", "lake": "F#GH S", "maze": " #G  S", "cliff": ".#G CS"}
LETTERS |= {"field": ".#G  S", "corridor": ".#G  S"}


def board_text(board: Board, state: int | None = None, arrows: Codes | None = None) -> str:
    """Draw the board, with an arrow for each state's action, and @ for the agent."""
    legend = LETTERS[board.family]
    letters = np.array(list(legend))[board.cells]
    letters[board.marked_starts] = legend[-1]
    if arrows is not None:
        marks = np.array([*(ARROWS[way] for way in board.directions), "?"])
        letters = np.where(board.cells == FLOOR, marks[board.spread(arrows, -1)], letters)
    if state is not None:
        letters[tuple(board.positions[state])] = "@"
    if board.wall_right is None or board.wall_below is None:
        return "".join("".join(row) + "\n" for row in letters.tolist())
    lines = ["+" + "--+" * board.shape[1]]
    for row, right, below in zip(letters, board.wall_right, board.wall_below, strict=True):
        lines.append("|" + "".join(np.strings.add(row, np.where(right, " |", "  "))))
        lines.append("+" + "".join(np.where(below, "--+", "  +")))
    return "\n".join(lines) + "\n"
