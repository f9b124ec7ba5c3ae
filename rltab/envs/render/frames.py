"""Frames of a board, put together from tiles."""

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from rltab.core import checks
from rltab.core.arrays import Codes
from rltab.core.limits import check_dense
from rltab.envs.grid.board import CELL_NAMES, FLOOR, Board
from rltab.envs.render.tiles import COLOURS, SMALLEST_DETAILED, GivenTiles, Pixels, tile_set

Area = tuple[int, int, int, int]  # top, left, rows, columns

LARGEST_FRAME = 800, 1200  # pixels, unless a cell would be smaller than one
SMALLEST_AGENT = 13  # pixels, so that it can be found on any map
FAINT_WALL = "#b9bfca"  # where walls are most of the picture, and would hide the rest
_TURNS = {"right": 0, "up": 90, "left": 180, "down": 270}


def fitting_size(board: Board, frame: tuple[int, int] = LARGEST_FRAME, largest: int = 50) -> int:
    """Return the largest cell, in pixels, at which the board fits. A maze's wall takes one."""
    fitting = min(largest, frame[0] // board.shape[0], frame[1] // board.shape[1])
    return max(fitting, 2 if board.family == "maze" else 1)


class Painter:
    """Draws a board, or an area of it, with an agent and arrows."""

    def __init__(
        self, board: Board, cell_size: int | None = None, tiles: GivenTiles = None
    ) -> None:
        self.board = board
        self.size = size = fitting_size(board)
        if cell_size is not None:
            least = 2 if board.family == "maze" else 1
            self.size = size = checks.whole_number("cell_size", cell_size, least=least)
            check_dense(300 * size**2, f"cell_size={size}", "use a smaller one")
        is_icy = board.family == "lake"
        pictures = tile_set(tiles, is_icy, size)
        self._agent = tile_set(tiles, is_icy, max(size, SMALLEST_AGENT))["agent"]
        floor = Image.alpha_composite(Image.new("RGBA", (size, size), "white"), pictures["floor"])
        grounds = [
            floor if name == "floor" else Image.alpha_composite(floor, pictures[name])
            for name in (*CELL_NAMES, "start")
        ]
        arrows = [pictures["arrow"].rotate(_TURNS[way]) for way in board.directions]
        # Indexed by the ground and then by the action, with no arrow last.
        self._atlas = np.array(
            [[*(Image.alpha_composite(g, arrow) for arrow in arrows), g] for g in grounds]
        )[..., :3]
        self._grounds = np.where(board.marked_starts, len(CELL_NAMES), board.cells)
        self._plain: Pixels | None = None

    def frame(
        self, state: int | None = None, arrows: Codes | None = None, area: Area | None = None
    ) -> Pixels:
        """Return new (height, width, 3) bytes."""
        if arrows is None and area is None:
            self._plain = self.background() if self._plain is None else self._plain
            pixels = self._plain.copy()
        else:
            pixels = self.background(arrows, area)
        if state is not None:
            self.put_agent(pixels, self.board.positions[state] - (area or (0, 0))[:2])
        return pixels

    def background(self, arrows: Codes | None = None, area: Area | None = None) -> Pixels:
        """Return the cells of an area, or of the whole board, with any arrows and no agent."""
        board, size = self.board, self.size
        top, left, rows, columns = area or (0, 0, *board.shape)
        check_dense(3 * rows * columns * size**2, "this frame", "use a smaller cell_size")
        shown = np.s_[top : top + rows, left : left + columns]
        actions = np.array(-1)
        if arrows is not None and size >= SMALLEST_DETAILED:
            actions = np.where(board.cells[shown] == FLOOR, board.spread(arrows, -1)[shown], -1)
        tiled = self._atlas[self._grounds[shown], actions].transpose(0, 2, 1, 3, 4)
        pixels = np.ascontiguousarray(tiled).reshape(rows * size, columns * size, 3)
        if board.wall_right is not None:
            colour = COLOURS["wall"] if size > 3 else FAINT_WALL
            pixels[wall_pixels(board, size, area)] = ImageColor.getrgb(colour)
        if not board.directions and area is None and size >= 7 * len(str(board.cells.size)):
            return self._numbered(pixels)
        return pixels

    def _numbered(self, pixels: Pixels) -> Pixels:
        """Write each state's code in its cell, since a board of bare states shows nothing else."""
        picture, font = Image.fromarray(pixels), ImageFont.load_default(max(10, self.size // 3))
        pen = ImageDraw.Draw(picture)
        for state, (y, x) in enumerate(((self.board.positions + 0.5) * self.size).tolist()):
            pen.text((x, y), str(state), COLOURS["wall"], font, anchor="mm")
        return np.array(picture)

    def put_agent(self, pixels: Pixels, place: np.ndarray) -> None:
        """Draw the agent at a (row, column), which may lie between cells."""
        side = self._agent.width
        corner = np.rint((place + 0.5) * self.size - side / 2).astype(int)
        top, left = np.maximum(np.minimum(corner, np.array(pixels.shape[:2]) - side), 0)
        patch = pixels[top : top + side, left : left + side]
        under = Image.fromarray(patch)
        under.paste(self._agent, (0, 0), self._agent)
        patch[:] = np.asarray(under)


def captioned(pixels: Pixels, lines: list[tuple[str, str, int]], least_width: int) -> Image.Image:
    """Put a bar under a frame, with lines of (text, colour, size)."""
    height, width = pixels.shape[:2]
    bar = 6 + sum(size + 8 for _, _, size in lines)
    picture = Image.new("RGB", (max(width, least_width), height + bar), "#242933")
    picture.paste(Image.fromarray(pixels), ((picture.width - width) // 2, 0))
    for text, colour, size in lines:
        ImageDraw.Draw(picture).text((12, height + 6), text, colour, ImageFont.load_default(size))
        height += size + 8
    return picture


def wall_pixels(board: Board, size: int, area: Area | None = None) -> np.ndarray:
    """Mark the pixels of a maze's walls, which straddle the lines between its cells."""
    assert board.wall_right is not None
    assert board.wall_below is not None
    top, left, rows, columns = area or (0, 0, *board.shape)
    # Lines and cells take turns here: a corner, a wall, a corner, and so on.
    lattice = np.zeros((2 * board.shape[0] + 1, 2 * board.shape[1] + 1), bool)
    lattice[0] = lattice[:, 0] = True
    lattice[1::2, 2::2], lattice[2::2, 1::2] = board.wall_right, board.wall_below
    for near, far in ((np.s_[:-1], np.s_[1:]), (np.s_[1:], np.s_[:-1])):
        lattice[::2][:, near] |= lattice[::2][:, far] & (np.arange(lattice.shape[1])[far] % 2 == 1)
        lattice[:, ::2][near] |= lattice[:, ::2][far] & (
            np.arange(len(lattice))[far, None] % 2 == 1
        )
    thickness = max(1, round(size / 9))

    def places(first: int, count: int) -> np.ndarray:
        cell, within = np.divmod(np.arange(count * size) + first * size + thickness // 2, size)
        found = 2 * cell + (within >= thickness)
        found[:thickness] = 2 * first
        if size > 2:  # or the far wall would cover the last cells
            found[-thickness:] = 2 * (first + count)
        return found

    return lattice[np.ix_(places(top, rows), places(left, columns))]
