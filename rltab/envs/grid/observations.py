"""What an agent on a board sees, other than the number of its state."""

from typing import Any, Protocol

import numpy as np
from gymnasium import spaces
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rltab.core import checks
from rltab.core.arrays import Counts
from rltab.core.limits import check_dense
from rltab.envs.grid.board import FLOOR, Board


class Observer(Protocol):
    """Turns the latest states, (..., moves) with the newest last, into fresh observations."""

    space: spaces.Space[Any]

    def __call__(self, recent: Counts) -> NDArray[Any]: ...


class Position:
    """The agent's (row, column)."""

    def __init__(self, board: Board) -> None:
        self.space: spaces.Space[Any] = spaces.MultiDiscrete(list(board.shape))
        self._positions = board.positions.astype(np.int64)

    def __call__(self, recent: Counts) -> NDArray[Any]:
        return self._positions.take(recent[..., -1], axis=0)


class LocalWindow:
    """The square within `view` cells of the agent, by rows, after each move, oldest first.

    Floor is 1, a wall or the outside -1, a goal 2 and a hole -2. The agent's own floor is 0.
    """

    def __init__(self, board: Board, view: int, moves: int) -> None:
        view = checks.whole_number("view", view, least=1)
        side = 2 * view + 1
        padded_cells = (board.shape[0] + side) * (board.shape[1] + side)
        check_dense(max(padded_cells, moves * side**2), f"view={view}", "use a smaller view")
        self.space: spaces.Space[Any] = spaces.Box(-2, 2, (moves * side**2,), np.int8)
        seen = np.array([1, -1, 2, -2], np.int8)[board.cells]
        self._windows = sliding_window_view(np.pad(seen, view, constant_values=-1), (side, side))
        self._board, self._view = board, view

    def __call__(self, recent: Counts) -> NDArray[Any]:
        places = self._board.positions[recent]
        windows = self._windows[places[..., 0], places[..., 1]]
        windows[..., self._view, self._view] *= self._board.kinds[recent] != FLOOR
        return windows.reshape(*recent.shape[:-1], -1)
