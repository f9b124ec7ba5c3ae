"""The window is driven by real key events, on pygame's dummy screen."""

import json

import numpy as np
import pytest

from rltab.cli.main import main
from rltab.envs import GridWorld, Maze
from rltab.envs.render.playing import KeyboardGame
from rltab.envs.render.window import Window, load_pygame
from tests.envs.support import ROOM

pygame = load_pygame()


@pytest.fixture
def keyboard(monkeypatch):
    """Queue key presses for the next window, and collect what its screen shows."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    screens, flip = [], pygame.display.flip

    def flip_and_keep():
        flip()
        screens.append(pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1))

    def press(*names):
        pygame.display.init()
        for name in names:
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.key.key_code(name)))
        pygame.event.post(pygame.event.Event(pygame.QUIT))
        return screens

    monkeypatch.setattr(pygame.display, "flip", flip_and_keep)
    return press


def played(capsys, *words):
    assert main(["play", *words, "--json"]) == 0
    return [tuple(walk.values()) for walk in json.loads(capsys.readouterr().out)["episodes"]]


def test_the_arrow_keys_walk_the_maze(keyboard, capsys):
    keyboard("up", *["right"] * 9, "left", "right", *["down"] * 9)
    assert played(capsys, "maze") == [(21, -10, 99, "goal")]


def test_holes_restarts_and_quitting(keyboard, capsys, tmp_path):
    (tmp_path / "room.txt").write_text(ROOM)
    keyboard("down", "right", "right", "r", "right", "x", "escape", "right")
    assert played(capsys, str(tmp_path / "room.txt")) == [(2, -101, 4, "hole"), (1, -1, 1, None)]


def test_space_follows_the_policy(keyboard, capsys):
    keyboard(*["space"] * 18)
    assert played(capsys, "maze") == [(18, -7, 99, "goal")]
    keyboard("space")
    assert played(capsys, "maze", "--policy", "none") == []


def test_moves_slip_only_when_asked(keyboard, capsys):
    for flags, stays in (([], True), (["--slippery"], False)):
        keyboard("up", "up", "up")
        [(_, _, state, _)] = played(capsys, "readme-walls", "--slip", "1", "--seed", "0", *flags)
        assert (state == 0) == stays


def test_show_draws_arrows_that_p_hides(keyboard):
    screens = keyboard("p", "p")
    GridWorld(ROOM).show([0] * 6)
    assert np.array_equal(screens[0], screens[-1])
    assert any(not np.array_equal(screens[0], screen) for screen in screens)
    assert not pygame.display.get_init()


def test_a_large_map_scrolls_with_the_agent():
    game = KeyboardGame(GridWorld(300), None, False, 0)
    for key in ["right"] * 200 + ["down"] * 299:
        game.press(key)
    top, left, rows, columns = game.area()
    assert (top + rows, left + columns // 2) == (302, 201)
    assert game.frame().shape[:2] <= (800, 1200)


def test_human_rendering_shows_the_frames_until_the_window_is_closed(keyboard):
    env = Maze(render_mode="human")
    screens = keyboard()
    env.reset()
    assert np.array_equal(screens[0], env.screenshot())
    env.step(3)
    assert len(screens) == 1


def test_no_screen_and_no_board_are_refused(keyboard, monkeypatch, capsys):
    assert main(["play", "chain"]) == 2
    monkeypatch.setattr(Window, "is_unseen", True)
    assert main(["play"]) == 2
    errors = capsys.readouterr().err
    assert "only a map" in errors
    assert "no screen" in errors
