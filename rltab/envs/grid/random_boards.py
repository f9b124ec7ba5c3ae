"""Boards of any size, made from a seed. Each has a way from its start to its goal."""

from typing import Any

import numpy as np

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.envs.grid.board import CLIFF, FLOOR, GOAL, HOLE, WALL, Board, check_cells
from rltab.envs.tabular.sampling import Seed, generator

Size = int | tuple[int, int]


def check_size(size: Any) -> tuple[int, int]:
    """Return (rows, columns), given both or one side."""
    sides = tuple(size) if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise InputError(f"size must be a side or (rows, columns), got {size!r}")
    rows, columns = (checks.whole_number("each side", side, least=1) for side in sides)
    if rows * columns < 2:
        raise InputError("a map needs at least two cells, for its start and its goal")
    check_cells(rows, columns)
    return rows, columns


def random_lake(size: Size, holes: float = 0.2, seed: Seed = 0) -> Board:
    """Scatter holes, sparing one random path from the top left to the bottom right."""
    rows, columns = check_size(size)
    rng = generator(seed)
    is_hole = rng.random((rows, columns)) < checks.number("holes", holes, 0, 1)
    cells = np.where(is_hole, HOLE, FLOOR).astype(np.uint8)
    goes_down = rng.permutation(rows + columns - 2) < rows - 1
    cells[0, 0] = cells[goes_down.cumsum(), (~goes_down).cumsum()] = FLOOR
    cells[-1, -1] = GOAL
    starts = np.zeros(cells.shape, bool)
    starts[0, 0] = True
    return Board("lake", cells, starts)


def random_grid(size: Size, holes: float = 0.0, seed: Seed = 0) -> Board:
    """Put a wall around a field of that size."""
    field = random_lake(size, holes, seed)
    return Board("grid", np.pad(field.cells, 1, constant_values=WALL), np.pad(field.starts, 1))


def random_maze(size: Size, loops: float = 0.0, seed: Seed = 0) -> Board:
    """Open a random spanning tree, and then each remaining wall with chance `loops`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    field, rng = random_lake(size, 0.0), generator(seed)
    cell = np.arange(field.cells.size, dtype=np.int32).reshape(field.shape)
    near = np.concatenate((cell[:, :-1].ravel(), cell[:-1].ravel()))
    far = np.concatenate((cell[:, 1:].ravel(), cell[1:].ravel()))
    weights = rng.permutation(len(near)) + 1.0  # distinct, so there is one lightest tree
    is_open = rng.random(len(near)) < checks.number("loops", loops, 0, 1)
    tree = minimum_spanning_tree(coo_array((weights, (near, far)), (cell.size, cell.size)))
    is_open |= np.isin(weights.astype(int), tree.data.astype(int))
    right, below = np.ones(field.shape, bool), np.ones(field.shape, bool)
    across = cell[:, 1:].size
    right.flat[near[:across]], below.flat[near[across:]] = ~is_open[:across], ~is_open[across:]
    return Board("maze", field.cells, field.starts, right, below)


def cliff_board(size: Size = (4, 12)) -> Board:
    """Start and goal are the bottom corners, and all between them is cliff."""
    rows, columns = check_size(size)
    if min(rows, columns) < 2:
        raise InputError(f"a cliff needs at least 2 rows and 2 columns, got {size!r}")
    cells, starts = np.zeros((rows, columns), np.uint8), np.zeros((rows, columns), bool)
    cells[-1, 1:-1], cells[-1, -1], starts[-1, 0] = CLIFF, GOAL, True
    return Board("cliff", cells, starts)
