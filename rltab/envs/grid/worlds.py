"""The environments that are played on a board."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from rltab.core import checks
from rltab.core.mdp import MDP
from rltab.envs import models
from rltab.envs.grid.board import Board
from rltab.envs.grid.lookup import Map, board_of, lake_board
from rltab.envs.grid.observations import LocalWindow, Observer, Position
from rltab.envs.grid.random_boards import Size, cliff_board, random_grid, random_lake, random_maze
from rltab.envs.tabular.model_env import ModelEnv
from rltab.envs.tabular.sampling import Seed

if TYPE_CHECKING:
    from rltab.envs.render.tiles import GivenTiles

MAX_REPEAT = 1000


class BoardEnv(ModelEnv):
    """An environment whose model can be built again with another slip."""

    def __init__(
        self, board: Board, build: Callable[..., MDP], slip: float, **settings: Any
    ) -> None:
        super().__init__(build(slip=slip), board=board, **settings)
        self.build, self.slip = build, float(slip)

    def _observe_with(self, observer: Observer) -> None:
        self.observer, self.observation_space = observer, observer.space


class FrozenLake(BoardEnv):
    """A lake of S (start), F (frozen), H (hole) and G (goal), in Gymnasium's numbering.

    `map` is "4x4", "8x8", a size, rows, a drawing or a file. An episode starts on any frozen
    cell, or on an S if `random_start` is off. A move goes as chosen 70% of the time, and each
    other way 10%. Actions are 0 left, 1 down, 2 right, 3 up.
    """

    def __init__(
        self,
        map: Map = "4x4",
        *,
        slip: float = 0.3,
        step_reward: float = 0.001,
        goal_reward: float = 1.0,
        hole_reward: float = 0.0,
        random_start: bool = True,
        max_steps: int | None = 1000,
        render_mode: str | None = None,
        cell_size: int | None = None,
        tiles: GivenTiles = None,
    ) -> None:
        board = lake_board(map, random_start)
        build = partial(
            models.lake, board, step_reward=step_reward, goal_reward=goal_reward,
            hole_reward=hole_reward, random_start=random_start,
        )  # fmt: skip
        super().__init__(
            board, build, slip, max_steps=max_steps, render_mode=render_mode,
            cell_size=cell_size, tiles=tiles,
        )  # fmt: skip

    @classmethod
    def random(cls, size: Size, *, holes: float = 0.2, seed: Seed = 0, **settings: Any) -> Self:
        """Make a lake with that share of holes, and a way across."""
        return cls(random_lake(size, holes, seed), **settings)


class GridWorld(BoardEnv):
    """A drawing of w (wall), a (start), g (goal), o (hole) and spaces, enclosed by walls.

    `text` may also be a map's name, a size or a file. States are the cells that are not walls,
    in reading order. Actions are 0 right, 1 down, 2 left, 3 up; with chance `slip` a move goes
    one of the other ways. With `view`, the observation is the square within that many cells of
    the agent. With `repeat`, a step makes that many moves, and `mdp` is the model of such steps.

    That square is `int8`, by rows: floor 1, wall or outside -1, goal 2, hole -2, and 0 for the
    floor under the agent. Each repeated move (1,000 at most) has its own slip, and an ending stops
    them. Rewards add up, and the observation is the last `repeat` squares, oldest first.
    `max_steps` counts steps, not moves.
    """

    def __init__(
        self,
        text: Map = "small",
        slip: float = 0.2,
        *,
        step_reward: float = -1.0,
        goal_reward: float = 100.0,
        hole_reward: float = -100.0,
        max_steps: int | None = 1000,
        view: int | None = None,
        repeat: int = 1,
        render_mode: str | None = None,
        cell_size: int | None = None,
        tiles: GivenTiles = None,
    ) -> None:
        board = board_of(text, "grid")
        self.repeat = checks.whole_number("repeat", repeat, least=1)
        checks.number("repeat", repeat, 1, MAX_REPEAT)
        build = partial(
            models.grid, board, step_reward=step_reward, goal_reward=goal_reward,
            hole_reward=hole_reward,
        )  # fmt: skip
        super().__init__(
            board, build, slip, max_steps=max_steps, render_mode=render_mode,
            cell_size=cell_size, tiles=tiles,
        )  # fmt: skip
        if view is not None:
            self._observe_with(LocalWindow(board, view, self.repeat))

    @classmethod
    def random(cls, size: Size, *, holes: float = 0.1, seed: Seed = 0, **settings: Any) -> Self:
        """Make a walled field with that share of holes, and a way across."""
        return cls(random_grid(size, holes, seed), **settings)


class Maze(BoardEnv):
    """A maze with walls between its cells: the 10 x 10 one, or a size, a drawing or a file.

    The observation is (row, column). Actions are 0 up, 1 down, 2 left, 3 right.
    """

    def __init__(
        self,
        map: Map = "maze",
        *,
        slip: float = 0.0,
        step_reward: float = -1.0,
        goal_reward: float = 10.0,
        max_steps: int | None = None,
        render_mode: str | None = None,
        cell_size: int | None = None,
        tiles: GivenTiles = None,
    ) -> None:
        board = board_of(map, "maze")
        build = partial(models.maze, board, step_reward=step_reward, goal_reward=goal_reward)
        super().__init__(
            board, build, slip, max_steps=max_steps, render_mode=render_mode,
            cell_size=cell_size, tiles=tiles,
        )  # fmt: skip
        self._observe_with(Position(board))

    @classmethod
    def random(cls, size: Size, *, loops: float = 0.0, seed: Seed = 0, **settings: Any) -> Self:
        """Make a maze with one path between any two cells, less the share `loops` of its walls."""
        return cls(random_maze(size, loops, seed), **settings)


class CliffWalking(BoardEnv):
    """Cliff walking at any size. Actions are 0 up, 1 right, 2 down, 3 left."""

    def __init__(
        self,
        size: Size = (4, 12),
        *,
        slip: float = 0.0,
        max_steps: int | None = None,
        render_mode: str | None = None,
        cell_size: int | None = None,
        tiles: GivenTiles = None,
    ) -> None:
        super().__init__(
            cliff_board(size), partial(models.cliff, size), slip, max_steps=max_steps,
            render_mode=render_mode, cell_size=cell_size, tiles=tiles,
        )  # fmt: skip
