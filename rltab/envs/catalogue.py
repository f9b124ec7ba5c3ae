"""Every environment that can be asked for in one word."""

import os
from inspect import signature
from pathlib import Path
from typing import Any

import gymnasium

from rltab.core.errors import InputError
from rltab.envs import models
from rltab.envs.grid import worlds
from rltab.envs.grid.datasets import NAMESPACE, lake_of_dataset
from rltab.envs.grid.lookup import read_board, size_in
from rltab.envs.grid.maps import DYNA_MAZE, MAPS
from rltab.envs.grid.worlds import CliffWalking, FrozenLake, GridWorld, Maze
from rltab.envs.gym.registration import IDS, TASK_IDS, TASK_NAMES
from rltab.envs.gym.tables import from_gymnasium
from rltab.envs.tabular.model_env import ModelEnv

WORLDS: dict[str, Any] = {
    "lake": FrozenLake,
    "grid": GridWorld,
    "maze": Maze,
    "cliff": CliffWalking,
}
MODELS: dict[str, Any] = {"chain": models.chain, "queue": models.queue, "random": models.random_mdp}
NAMES = (
    "a map file, small, big, readme-holes, readme-walls, 4x4, 8x8, maze, cliff, dyna-maze, windy, "
    "a size such as maze:30x40 (or lake:, grid:, cliff:), chain:N, queue:N, random:N, sepsis, a "
    "task such as gw5s or cartpole_d, or a Gymnasium id"
)


def make(name: str | os.PathLike[str], **settings: Any) -> Any:
    """Return the environment of a map file, a name such as "small" or "maze:30x40", or an id.

    `settings` go to its class. A sized board or model is the one that seed 0 gives.
    """
    name = os.fspath(name)
    if (task := TASK_IDS.get(name, name)) in TASK_NAMES and not os.path.isfile(name):
        from rltab.envs.gym.task_envs import task_env

        return task_env(task, **settings)
    if (found := _world(name)) is None:
        return with_settings(_model_env(name), name, settings)
    world, given = found
    if unknown := sorted(set(settings) - set(signature(world).parameters)):
        raise InputError(f"a {world.__name__} has no setting {unknown[0]}")
    return world(**given | settings)


def _world(name: str) -> tuple[Any, dict[str, Any]] | None:
    """Return the class of a board's environment, and what it must be given."""

    def of(family: str, map: Any) -> tuple[Any, dict[str, Any]]:
        return WORLDS[family], {next(iter(signature(WORLDS[family]).parameters)): map}

    family, _, size = name.partition(":")
    if os.path.isfile(name):
        board = read_board(Path(name))
        return of(board.family, board)
    if name == "dyna-maze":
        return GridWorld, {"text": DYNA_MAZE, "slip": 0, "step_reward": 0, "goal_reward": 1}
    if name == "big":
        name = "rltab/GridWorldBig-v0"  # which has a step limit of its own
    if name in IDS and IDS[name][0] != "ModelEnv":
        world, given, limit = IDS[name]
        return getattr(worlds, world), {**given, "max_steps": limit}
    if name in MAPS["grid"] or size_in(name):
        return of("lake" if size_in(name) else "grid", name)
    if family in WORLDS and not size:
        return WORLDS[family], {}
    if family in WORLDS and (sides := size_in(size) or size_in(f"{size}x{size}")):
        return of(family, size if size in MAPS.get(family, ()) else sides)
    return None


def _model_env(name: str) -> ModelEnv:
    family, _, size = name.partition(":")
    if family in MODELS and (not size or size.isdecimal()):
        return ModelEnv(MODELS[family](*([int(size)] if size else [])))
    if name == "windy":
        return ModelEnv(models.windy_grid())
    if name == "sepsis":
        return ModelEnv(models.sepsis()[0])
    if name.startswith(f"{NAMESPACE}/"):
        return lake_of_dataset(name)
    if name in IDS or name in gymnasium.registry:
        return from_gymnasium(name)
    raise InputError(f"{name!r} is no file and no known environment; give {NAMES}")


def with_settings(env: ModelEnv, name: str, settings: dict[str, Any]) -> ModelEnv:
    """Apply the settings that leave a fixed model as it is, and refuse any other."""
    allowed = {"max_steps", "strict", "render_mode", "cell_size", "tiles"}
    if fixed := set(settings) - allowed:
        raise InputError(f"{name} has a fixed model, so {', '.join(sorted(fixed))} cannot be set")
    if not settings:
        return env
    return ModelEnv(env.mdp, board=env.board, **{"max_steps": env.max_steps, **settings})
