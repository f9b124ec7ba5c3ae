"""The side of an environment that is looked at: text, frames, windows and figures."""

from __future__ import annotations

import sys
from functools import cached_property
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from rltab.core import checks
from rltab.core.arrays import Codes
from rltab.core.hooks import delegate
from rltab.core.mdp import MDP
from rltab.envs.grid.board import Board
from rltab.envs.render.text import board_text
from rltab.envs.tabular.behaviour import policy_in

if TYPE_CHECKING:
    from rltab.envs.render.frames import Painter
    from rltab.envs.render.tiles import GivenTiles, Pixels
    from rltab.envs.render.window import Window
    from rltab.report.figures import Picture

RENDER_MODES = ("ansi", "rgb_array", "human")


class Rendered(gymnasium.Env[Any, Any]):
    """An environment that renders its `text` or its `screenshot`."""

    metadata = {"render_modes": list(RENDER_MODES), "render_fps": 8}  # noqa: RUF012

    def __init__(self, render_mode: str | None) -> None:
        if render_mode is not None:
            checks.check_choice("render_mode", render_mode, RENDER_MODES)
        self.render_mode = render_mode
        self._window: Window | None = None

    def text(self) -> str:
        """Return the present state as text."""
        raise NotImplementedError

    def screenshot(self) -> Pixels:
        """Return the present frame as (height, width, 3) bytes."""
        raise NotImplementedError

    def render(self) -> Any:
        """Return text or a frame, or draw in a window, as `render_mode` says."""
        if self.render_mode == "ansi":
            return self.text()
        if self.render_mode == "rgb_array":
            return self.screenshot()
        if self.render_mode == "human":
            from rltab.envs.render.window import Window

            self._window = self._window or Window(repr(self))
            self._window.show_at_pace(self.screenshot(), self.metadata["render_fps"])
        else:
            gymnasium.logger.warn("render() draws nothing unless a render_mode was given")
        return None

    def close(self) -> None:
        """Close the window, if one is open."""
        if self._window is not None:
            self._window.close()
            self._window = None


class RenderedBoard(Rendered):
    """An environment with a board to draw, and a model whose states are that board's."""

    move_model: MDP
    mdp: MDP

    def __init__(
        self, board: Board, render_mode: str | None, cell_size: int | None, tiles: GivenTiles
    ) -> None:
        super().__init__(render_mode)
        self.board = board
        self.state: int | None = None
        self.cell_size, self.tiles = cell_size, tiles
        if cell_size is not None or tiles is not None:
            self.painter  # noqa: B018  (so that a bad setting is refused now)

    @cached_property
    def painter(self) -> Painter:
        from rltab.envs.render.frames import Painter

        return Painter(self.board, self.cell_size, self.tiles)

    @property
    def action_names(self) -> tuple[Any, ...]:
        return self.board.directions or tuple(self.move_model.action_labels)

    def arrows(self, policy: Any) -> Codes | None:
        """Return each state's likeliest action, or -1 where the policy only guesses."""
        if policy is None or not self.board.directions:
            return None
        aligned = policy_in(self.move_model, policy)
        guessed = False if aligned.fallback is None else aligned.fallback
        return np.where(guessed, -1, aligned.actions)

    def text(self, policy: Any = None) -> str:
        """Return the map as text: with the agent as @, or else with a policy's arrows."""
        if self.board.directions:
            return board_text(
                self.board, self.state if policy is None else None, self.arrows(policy)
            )
        if self.state is None:
            return f"{self!r}\n"
        allowed = self.move_model.available[self.state]
        names = [
            name for name, is_allowed in zip(self.action_names, allowed, strict=True) if is_allowed
        ]
        return f"state {self.move_model.state_labels[self.state]!r}, actions {names}\n"

    def screenshot(self, policy: Any = None) -> Pixels:
        """Return the current frame as (height, width, 3) bytes, with a policy's arrows."""
        return self.painter.frame(self.state, self.arrows(policy))

    def plot(self, shown: Any = None, policy: Any = None) -> Picture:
        """Draw a solution or values as a heat map under arrows, a policy, or a log's visits."""
        from rltab.core.log import Log
        from rltab.core.policy import Policy

        if isinstance(shown, Log):
            return delegate("plot_visits", self, shown, policy)
        if isinstance(shown, Policy) or (hasattr(shown, "policy") and not hasattr(shown, "V")):
            return delegate("plot_values", self, None, shown)
        return delegate("plot_values", self, shown, policy)

    def show(self, policy: Any = None) -> Picture | None:
        """Open a window with the policy's arrows to walk in; in a notebook, give its figure."""
        if "ipykernel" in sys.modules or not self.board.directions:
            return self.plot(getattr(policy, "V", None), policy)
        delegate("play", self, policy)
        return None
