"""Writing a log as a Minari dataset, under an id that Minari can list."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.progress import Progress
from rltab.io.formats.minari import EPISODES, METADATA, datasets_folder, imported
from rltab.io.store.folder import labels_to_json, storable_ids
from rltab.io.store.publish import PathLike, as_path, publish_folder, refuse_added

NAMESPACE = "namespace_metadata.json"
DATASET_ID = re.compile(r"([-\w][-\w/]*[-\w]/)?[-\w]+-v\d+")


def write_minari(
    log: Log,
    folder: PathLike,
    *,
    overwrite: bool = False,
    dataset_id: str | None = None,
    env_spec: Any = None,
    description: str | None = None,
) -> None:
    """Write a dataset whose observations and actions are the log's codes.

    The labels go in its metadata, and the propensities in each episode's `infos`. If an ending
    has no next state, its observation is one past the last state.
    """
    minari, spaces = imported("minari"), imported("gymnasium.spaces")
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    arrival = np.where(log.next_state < 0, log.n_states, log.next_state).astype(np.int64)
    truncated = log.truncated

    def episodes() -> Iterator[Any]:
        for episode, rows in enumerate(map(slice, log.offsets[:-1], log.offsets[1:])):
            progress.advance()
            yield EpisodeBuffer(
                id=episode,
                observations=np.append(log.state[rows.start], arrival[rows]),
                actions=log.action[rows].astype(np.int64),
                rewards=log.reward[rows],
                terminations=log.terminated[rows],
                truncations=truncated[rows],
                infos={} if log.propensity is None else {"propensity": log.propensity[rows]},
            )

    ids, clusters = log.episode_labels, log.clusters
    metadata = {
        "dataset_id": (dataset_id := _checked_id(folder, dataset_id)),
        "minari_version": minari.__version__,
        **({"description": description} if description else {}),
        "rltab": {
            "states": labels_to_json(log.state_labels),
            "actions": labels_to_json(log.action_labels),
            "episodes": None if ids is None else storable_ids(ids).tolist(),
            "propensity": log.propensity is not None,
            "clusters": clusters and storable_ids(clusters.labels)[clusters.codes].tolist(),
            "cost": log.objective.is_cost,
            "cutoffs_marked": bool(log.cutoffs_marked),
        },
    }
    if as_path(folder).is_dir():
        refuse_added(folder, (f"data/{METADATA}", f"data/{EPISODES}"))
    with (
        publish_folder(folder, overwrite=overwrite, marker=f"data/{METADATA}") as staged,
        Progress("writing", log.n_episodes, "episodes") as progress,
    ):
        observations = spaces.Discrete(max(log.n_states, int(arrival.max()) + 1))
        storage = MinariStorage.new(
            staged / "data", observations, spaces.Discrete(log.n_actions), env_spec
        )
        storage.update_episodes(episodes())
        storage.update_metadata(metadata)
    _declare_namespaces(as_path(folder).absolute(), dataset_id)


def _checked_id(folder: PathLike, given: str | None) -> str:
    """Return the dataset's id. Among Minari's datasets it must be the path, with a version.

    One folder there that breaks the rule stops Minari from listing any dataset at all.
    """
    path, root = as_path(folder).resolve(), datasets_folder().resolve()
    name = re.sub(r"[^-\w]", "-", path.name)
    name = name if DATASET_ID.fullmatch(name) else f"{name}-v0"
    if given is not None and not (isinstance(given, str) and DATASET_ID.fullmatch(given)):
        raise InputError(f"dataset_id must be like name-v0 or group/name-v0, got {given!r}")
    if not path.is_relative_to(root):
        return given or name
    place = path.relative_to(root)
    if not DATASET_ID.fullmatch(place.as_posix()) or "data" in place.parts:
        raise InputError(
            f"{folder} lies among Minari's datasets, where a folder must be like name-v0 or "
            f"group/name-v0, and none be called data; write to {root / name}"
        )
    if given not in (None, place.as_posix()):
        raise InputError(f"Minari looks for {given} in {root / str(given)}; write it there")
    return place.as_posix()


def _declare_namespaces(path: Path, dataset_id: str) -> None:
    """Minari lists a folder as a namespace only if it holds this file."""
    if path.match(dataset_id):
        for namespace in path.parents[: dataset_id.count("/")]:
            with suppress(FileExistsError), (namespace / NAMESPACE).open("x") as file:
                file.write("{}")
