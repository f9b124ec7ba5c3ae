"""The pictures of cells, the agent and the arrow: drawn here, or given by the user."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from rltab.core.errors import InputError
from rltab.envs.grid.board import CELL_NAMES

Pixels = NDArray[np.uint8]
GivenTiles = Mapping[str, Any] | str | os.PathLike[str] | None

TILE_NAMES = (*CELL_NAMES, "start", "agent", "arrow")
COLOURS = {
    "floor": "#f4f1ea", "ice": "#e2f1fa", "wall": "#3b4252", "goal": "#2e9e5b", "hole": "#14171f",
    "water": "#1d4f8c", "cliff": "#a8503a", "end": "#9aa1ad", "start": "#e8871e",
    "agent": "#e8871e", "arrow": "#5b6578",
}  # fmt: skip
SMALLEST_DETAILED = 8  # pixels; smaller cells are plain colours
_SIDE = 200  # drawn this large and scaled down, which smooths the edges


def tile_set(given: GivenTiles, is_icy: bool, size: int) -> dict[str, Image.Image]:
    """Return every tile as an RGBA square of that size."""
    pictures = {name: _drawn(name, is_icy, size) for name in TILE_NAMES} | user_tiles(given)
    return {
        name: picture.resize((size, size), Image.Resampling.LANCZOS)
        for name, picture in pictures.items()
    }


def user_tiles(given: GivenTiles) -> dict[str, Image.Image]:
    """Open pictures given by name (files, arrays or images), or a folder of NAME.png files."""
    names = ", ".join(TILE_NAMES)
    if given is not None and not isinstance(given, Mapping):
        folder = Path(given)
        files = sorted(folder.iterdir()) if folder.is_dir() else []
        given = {file.stem.lower(): file for file in files if file.stem.lower() in TILE_NAMES}
        if not given:
            raise InputError(f"{folder} holds no tile such as wall.png; the tiles are {names}")
    pictures = {}
    for name, source in (given or {}).items():
        if name not in TILE_NAMES:
            raise InputError(f"there is no tile {name!r}; the tiles are {names}")
        try:
            pictures[name] = _opened(source)
        except (OSError, TypeError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(
                f"the {name} tile is not a picture ({error}); give an image file or an array"
            ) from None
    return pictures


def _opened(source: Any) -> Image.Image:
    if isinstance(source, str | os.PathLike):
        with Image.open(source, formats=("PNG", "JPEG", "GIF", "BMP", "WEBP")) as picture:
            return picture.convert("RGBA")
    if isinstance(source, Image.Image):
        return source.convert("RGBA")
    array = np.asarray(source)
    if array.ndim not in (2, 3) or not array.size:
        raise ValueError(f"its shape is {array.shape}")
    scale = 255 if array.dtype.kind == "f" and array.max() <= 1 else 1
    return Image.fromarray(np.clip(array * scale, 0, 255).astype(np.uint8)).convert("RGBA")


def _drawn(name: str, is_icy: bool, size: int) -> Image.Image:
    colour = COLOURS[{"floor": "ice", "hole": "water"}.get(name, name) if is_icy else name]
    is_plain = size < SMALLEST_DETAILED and name not in ("agent", "arrow")
    is_filled = is_plain or name in ("floor", "wall", "goal", "cliff")
    picture = Image.new("RGBA", (_SIDE, _SIDE), colour if is_filled else (0, 0, 0, 0))
    if is_plain:
        return picture
    pen = ImageDraw.Draw(picture)
    if name == "floor":
        edge = "#c6deee" if is_icy else "#e0dbd0"
        pen.rectangle((0, 0, _SIDE - 1, _SIDE - 1), outline=edge, width=max(3, 100 // size))
    elif name == "goal":
        pen.rounded_rectangle((58, 38, 70, 166), 5, fill="white")
        pen.polygon([(68, 40), (154, 74), (68, 108)], fill="white")
    elif name == "hole":
        pen.ellipse((16, 16, 184, 184), fill="#8fbbe0" if is_icy else "#c9564a")
        pen.ellipse((32, 32, 168, 168), fill=colour)
    elif name == "cliff":
        for top in (55, 120):
            zigzag = [(x, top + 25 * (x // 50 % 2)) for x in range(0, 201, 50)]
            pen.line(zigzag, fill="#7a3524", width=12, joint="curve")
    elif name == "end":
        pen.rounded_rectangle((40, 40, 160, 160), 16, fill=colour)
    elif name == "start":
        pen.rounded_rectangle((12, 12, 188, 188), 26, fill="#fbe3c4", outline=colour, width=9)
    elif name == "agent":
        pen.ellipse((28, 28, 172, 172), fill="white")
        pen.ellipse((38, 38, 162, 162), fill=colour, outline="#8a4a08", width=6)
        for left in (72, 112):
            pen.ellipse((left, 76, left + 16, 100), fill="#3a2005")
        pen.arc((72, 90, 128, 134), 30, 150, fill="#3a2005", width=7)
    elif name == "arrow":  # pointing right
        shape = [(46, 91), (104, 91), (104, 62), (158, 100), (104, 138), (104, 109), (46, 109)]
        pen.polygon(shape, fill=colour)
    return picture
