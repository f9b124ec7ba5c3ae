"""Walking a board with the keyboard."""

from typing import Any, NamedTuple

import numpy as np

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.core.result import counted
from rltab.envs.grid.worlds import BoardEnv
from rltab.envs.render.frames import Area, Painter, captioned, fitting_size
from rltab.envs.render.tiles import COLOURS, Pixels
from rltab.envs.render.window import Window
from rltab.envs.tabular.model_env import ModelEnv

VIEW = 680, 1200  # pixels; a board that does not fit scrolls
SMALLEST_CELL, SCROLLING_CELL, LARGEST_CELL = 16, 30, 110
BAR_WIDTH = 440
HELP = "arrows: move    space: follow    P: policy    R: restart    Esc: quit"


class PlayedEpisode(NamedTuple):
    """One episode, as it was played. `ending` is None if it was left unfinished."""

    steps: int
    total_reward: float
    state: int
    ending: str | None


def play(
    env: Any, policy: Any = None, *, slippery: bool = False, seed: int | None = None
) -> list[PlayedEpisode]:
    """Open a window on the environment's board, and return the episodes played once it closes."""
    game = KeyboardGame(env.unwrapped, policy, slippery, seed)
    window = Window(f"rltab: {env.unwrapped!r}")
    pygame = window.pygame
    try:
        if window.is_unseen:
            raise InputError(
                "there is no screen to open a window on; save a picture instead, with "
                "env.plot(solution) or rltab solve MAP --plot FILE"
            )
        pygame.key.set_repeat(250, 70)
        window.show(game.frame())
        while (event := pygame.event.wait(100)).type != pygame.QUIT:  # it wakes to see Ctrl-C
            if event.type == pygame.KEYDOWN:
                if event.key in (pygame.K_ESCAPE, pygame.K_q):
                    break
                game.press(pygame.key.name(event.key))
            if event.type in (pygame.KEYDOWN, pygame.WINDOWEXPOSED):
                window.show(game.frame())
    finally:
        window.close()
    game.restart()
    return game.walks


class KeyboardGame:
    """What the keys do and what is drawn. It leaves the environment that it is given alone."""

    def __init__(self, env: ModelEnv, policy: Any, slippery: bool, seed: int | None) -> None:
        if not env.board.directions:
            raise InputError("only a map can be played; this model has no board to walk on")
        model = env.move_model if slippery or not isinstance(env, BoardEnv) else env.build(slip=0)
        seed = None if seed is None else checks.whole_number("seed", seed)
        self.env, self.arrows = ModelEnv(model, board=env.board), env.arrows(policy)
        fitting = fitting_size(env.board, VIEW, LARGEST_CELL)
        fitting = fitting if fitting >= SMALLEST_CELL else SCROLLING_CELL
        self.painter = Painter(env.board, env.cell_size or fitting, env.tiles)
        self.shows_arrows, self.walks = True, list[PlayedEpisode]()
        self.walk = PlayedEpisode(0, 0.0, self.env.reset(seed=seed)[0], None)

    def restart(self) -> None:
        """Keep the episode so far, and start another."""
        if self.walk.steps:
            self.walks.append(self.walk)
        self.walk = PlayedEpisode(0, 0.0, self.env.reset()[0], None)

    def press(self, key: str) -> None:
        """Act on a key, given by its name."""
        directions = self.env.board.directions
        if key == "p":
            self.shows_arrows = not self.shows_arrows
        elif key == "r" or (self.walk.ending and key in ("space", "return")):
            self.restart()
        elif key in directions and not self.walk.ending:
            self._move(directions.index(key))
        elif key == "space" and self.arrows is not None and self.arrows[self.walk.state] >= 0:
            self._move(int(self.arrows[self.walk.state]))

    def _move(self, action: int) -> None:
        state, reward, _, _, info = self.env.step(action)
        steps, total = self.walk.steps + 1, self.walk.total_reward + reward
        self.walk = PlayedEpisode(steps, total, state, info.get("ending") or None)

    def status(self) -> str:
        """Return the line that is shown under the board."""
        steps, total, _, ending = self.walk
        score = f"{counted(steps, 'step')}, return {total:.6g}"
        if ending is None:
            return score
        news = {"goal": "Goal reached", "hole": "Fell in a hole"}.get(ending, "Ended")
        return f"{news}: {score}. R to play again"

    def area(self) -> Area:
        """Return the cells in view, with the agent as near their middle as the edges allow."""
        board = self.env.board
        shown = np.clip(np.array(VIEW) // self.painter.size, 1, board.shape)
        corner = np.clip(board.positions[self.walk.state] - shown // 2, 0, board.shape - shown)
        return int(corner[0]), int(corner[1]), int(shown[0]), int(shown[1])

    def frame(self) -> Pixels:
        """Return the board with its caption."""
        arrows = self.arrows if self.shows_arrows else None
        pixels = self.painter.frame(self.walk.state, arrows, self.area())
        colour = {"goal": "#7ddba0", "hole": "#ff9c8f"}.get(self.walk.ending or "", "white")
        lines = [(self.status(), colour, 16), (HELP, COLOURS["end"], 13)]
        return np.asarray(captioned(pixels, lines, BAR_WIDTH))
