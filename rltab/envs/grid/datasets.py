"""The lake's Minari datasets, whose ids tell their true model."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.envs.grid.board import Board
from rltab.envs.grid.lookup import Map, board_of
from rltab.envs.grid.worlds import FrozenLake
from rltab.envs.gym.registration import register_with_gymnasium
from rltab.envs.render.text import board_text
from rltab.envs.tabular.behaviour import epsilon_greedy
from rltab.envs.tabular.simulator import simulate
from rltab.io.store.publish import PathLike, as_path, check_destination
from rltab.planning.solvers.exact import solve

NAMESPACE = "custom_frozenlake"
PERCENTS = (0, 20, 40, 60, 80)
GAMMA = 0.99
_ID = re.compile(rf"{NAMESPACE}/(\d+x\d+)(-[0-9a-f]{{8}})?_true\d+-v1")


class Dataset(NamedTuple):
    """A Minari dataset that has been written, and the log that it holds."""

    id: str
    path: Path
    log: Log


def write_lake_datasets(
    map: Map = "4x4",
    *,
    percents: Sequence[int] = PERCENTS,
    episodes: int = 2000,
    seed: int = 0,
    root: PathLike | None = None,
    overwrite: bool = False,
) -> list[Dataset]:
    """Write `custom_frozenlake/<map>_true<P>-v1` for each P, by default where Minari looks.

    A step takes the optimal action P% of the time, and otherwise a uniformly random one. The
    lake has its default settings. A map that is not a plain size is named by its size and a hash.
    """
    from rltab.io.formats.write import write_log

    board, seed = board_of(map, "lake"), checks.whole_number("seed", seed)
    episodes = checks.check_episodes(episodes)
    name, env = map_name(board), FrozenLake(board)
    for percent in percents:
        checks.number("a percentage", checks.whole_number("a percentage", percent), 0, 100)
    ids = {percent: f"{NAMESPACE}/{name}_true{percent}-v1" for percent in percents}
    for id in ids.values():
        place = _root(root) / id
        check_destination(place, overwrite=overwrite, folder=True, marker="data/metadata.json")
    register_with_gymnasium()
    spec = gymnasium.spec("rltab/FrozenLake-v0")
    spec = replace(spec, kwargs={**spec.kwargs, "map": _rows(board)})
    optimal, written = solve(env.mdp, gamma=GAMMA), []
    for percent, id in ids.items():
        policy = epsilon_greedy(env, optimal, 1 - percent / 100)
        log = simulate(env, policy, episodes=episodes, seed=np.random.SeedSequence([seed, percent]))
        description = (
            f"The slippery {name} lake. A step takes the optimal action (gamma {GAMMA}) "
            f"{percent}% of the time, and otherwise a uniformly random one. Seed {seed}."
        )
        write_log(
            log, _root(root) / id, format="minari", overwrite=overwrite, dataset_id=id,
            env_spec=spec, description=description,
        )  # fmt: skip
        written.append(Dataset(id, _root(root) / id, log))
    return written


def lake_of_dataset(id: str, *, root: PathLike | None = None) -> FrozenLake:
    """Return the lake that a dataset came from. A hashed map is read from the dataset itself."""
    if not (parts := _ID.fullmatch(id)):
        raise InputError(f"{id!r} is not an id like {NAMESPACE}/4x4_true60-v1")
    if not parts[2]:
        return FrozenLake(parts[1])
    file = _root(root) / id / "data" / "metadata.json"
    try:
        rows = list(json.loads(json.loads(file.read_bytes())["env_spec"])["kwargs"]["map"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"the map of {id} cannot be read ({error}); generate it again") from None
    if map_name(board := board_of(rows, "lake")) != parts[1] + parts[2]:
        raise InputError(f"the map in {file} is not the one that its id names; generate it again")
    return FrozenLake(board)


def map_name(board: Board) -> str:
    """Return a lake's name in a dataset's id: its size, and a hash if the map is a user's own."""
    size = "{}x{}".format(*board.shape)
    if board.cells.size > 1 and np.array_equal(board.cells, board_of(size, "lake").cells):
        return size
    return f"{size}-{hashlib.sha256(board.cells.tobytes()).hexdigest()[:8]}"


def _rows(board: Board) -> list[str]:
    return board_text(board).split()


def _root(root: PathLike | None) -> Path:
    from rltab.io.formats.minari import datasets_folder

    return as_path(root) if root else datasets_folder()
