"""Finding the board that a user means: by name, size, drawing or file."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rltab.core.errors import InputError
from rltab.envs.grid.board import FLOOR, MAX_CELLS, Board
from rltab.envs.grid.drawings import READERS, Drawing, family_of
from rltab.envs.grid.maps import MAPS
from rltab.envs.grid.random_boards import Size, random_grid, random_lake, random_maze

Map = str | os.PathLike[str] | Sequence[str] | Size | Board
MAX_FILE_BYTES = 8 * MAX_CELLS
RANDOM = {"lake": random_lake, "grid": random_grid, "maze": random_maze}


def board_of(map: Map, family: str) -> Board:
    """Return a board of one family. A size gives the random board of seed 0."""
    if isinstance(map, Board):
        if map.family != family:
            raise InputError(f"a {family} map is needed here, but this one is a {map.family}")
        return map
    if isinstance(map, str) and map in MAPS[family]:
        return READERS[family](Drawing.of(MAPS[family][map], map))
    if isinstance(map, str) and (size := size_in(map)):
        return RANDOM[family](size)
    if isinstance(map, os.PathLike) or (isinstance(map, str) and os.path.isfile(map)):
        return read_board(Path(map), family)
    if isinstance(map, str):
        if "\n" not in map and not (family == "lake" and re.fullmatch("[A-Z]+", map)):
            raise InputError(
                f"{map!r} is no file and no {family} map; the names are "
                f"{', '.join(MAPS[family])}, or give a size such as 20x30, or a drawing"
            )
        return READERS[family](Drawing.of(map, "the map"))
    rows = map.astype(str).tolist() if hasattr(map, "astype") and map.ndim else map  # type: ignore[union-attr]
    if isinstance(rows, list | tuple) and rows and not hasattr(rows[0], "__index__"):
        try:
            text = "\n".join("".join(row) for row in rows)
        except TypeError:
            raise InputError("a map's rows must be text, and a size whole numbers") from None
        return READERS[family](Drawing.of(text, "the map"))
    return RANDOM[family](map)  # type: ignore[arg-type]


def size_in(name: str) -> tuple[int, int] | None:
    """Return (rows, columns) for a name such as "30x40", or else None."""
    found = re.fullmatch(r"(\d{1,12})x(\d{1,12})", name)
    return (int(found[1]), int(found[2])) if found else None


def read_board(path: Path, family: str | None = None) -> Board:
    """Read a drawing from a file. Its marks tell its family, unless that is given."""
    from rltab.io.formats.files import decoded

    if not path.is_file():
        raise InputError(f"{path} is not a file; check the path")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_FILE_BYTES:,} bytes for a map")
    text = decoded(path.read_bytes(), str(path))[0]
    if "\0" in text:
        raise InputError(f"{path} is not plain text; save the map as a text file")
    return READERS[family or family_of(text)](Drawing.of(text, str(path)))


def lake_board(map: Map, random_start: bool) -> Board:
    """Return a lake's board; with `random_start`, every frozen cell is a start."""
    board = board_of(map, "lake")
    if random_start:
        return replace(board, starts=board.cells == FLOOR)
    if not board.starts.any():
        raise InputError("the map has no start; put an S on it, or use random_start=True")
    return board
