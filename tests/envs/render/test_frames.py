import numpy as np
import pytest
from PIL import Image

from rltab import InputError
from rltab.envs import GridWorld, Maze
from rltab.envs.render.frames import wall_pixels
from tests.envs.support import ROOM

RED, BLUE = (255, 0, 0), (0, 0, 255)


def cell(frame, row, column, size=50):
    return frame[row * size : (row + 1) * size, column * size : (column + 1) * size]


def test_text_shows_the_agent_or_the_policy():
    env = GridWorld(ROOM, 0, render_mode="ansi")
    env.reset()
    env.step(1)
    assert env.render() == "wwwww\nwa gw\nw@o w\nwwwww\n"
    assert env.text([0, 1, 0, 2, 0, 3]) == "wwwww\nw>vgw\nw<o^w\nwwwww\n"


def test_only_the_cells_left_and_entered_change():
    env = GridWorld(ROOM, 0, render_mode="rgb_array")
    env.reset()
    before = env.render()
    env.step(0)
    changed = (before != env.render()).reshape(4, 50, 5, 150).any(axis=(1, 3))
    assert np.argwhere(changed).tolist() == [[1, 1], [1, 2]]


def test_tiles_can_be_replaced_and_arrows_are_turned(tmp_path):
    Image.new("RGB", (7, 7), RED).save(tmp_path / "wall.png")
    tip = np.zeros((50, 50, 4), np.uint8)
    tip[:, 40:] = (*BLUE, 255)
    Image.fromarray(tip).save(tmp_path / "arrow.png")
    for tiles in (tmp_path, {"wall": tmp_path / "wall.png", "arrow": tip}):
        env = GridWorld(ROOM, tiles=tiles)
        assert (cell(env.screenshot(), 0, 0) == RED).all()
        for action, place in enumerate([(25, 45), (45, 25), (25, 4), (4, 25)]):
            shown = cell(env.screenshot([action] * 6), 1, 2)
            assert tuple(shown[place]) == BLUE
            assert (shown == BLUE).all(axis=2).sum() == 500


@pytest.mark.parametrize(
    "settings",
    [
        {"tiles": {"lava": np.zeros((2, 2))}},
        {"tiles": {"wall": __file__}},
        {"tiles": {"wall": [1, 2]}},
        {"tiles": "no-such-folder"},
        {"cell_size": 0},
        {"cell_size": 10**6},
        {"render_mode": "oil"},
    ],
)
def test_bad_looks_are_refused(settings):
    with pytest.raises(InputError):
        GridWorld(ROOM, **settings)


@pytest.mark.parametrize("size", [2, 5, 50])
def test_drawn_walls_are_the_ones_that_block(size):
    board = Maze.random((6, 9), seed=1).board
    walls, moves = wall_pixels(board, size), board.moves()
    for state, (row, column) in enumerate(board.positions * size + size // 2):
        if row + size < len(walls):
            assert walls[row : row + size, column].any() == (moves[state, 1] == state)
        if column + size < walls.shape[1]:
            assert walls[row, column : column + size].any() == (moves[state, 3] == state)


def test_a_large_map_fits_a_screen_and_still_shows_the_agent():
    env = GridWorld(500)
    empty = env.screenshot()
    env.reset()
    assert empty.shape == (502, 502, 3)
    assert (env.screenshot() != empty).any(axis=2).sum() > 50
