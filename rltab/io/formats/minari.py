"""Minari datasets, in and out.

Reading goes straight to the files. That is quicker than Minari's own loader, which may also
import whatever environment a dataset names.
"""

import itertools
import json
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.core.log import Log
from rltab.core.progress import Progress
from rltab.io.formats.files import natural, unreadable
from rltab.io.formats.frames import as_arrow, from_columns
from rltab.io.formats.table import Source, narrowed
from rltab.io.schema.names import table_names
from rltab.io.schema.options import Options
from rltab.io.store.folder import labels_from_json, labels_to_json, storable_ids
from rltab.io.store.publish import PathLike, as_path, publish_folder, refuse_added

METADATA, EPISODES, NAMESPACE = "metadata.json", "main_data.hdf5", "namespace_metadata.json"
CLUSTER = "episode_cluster"  # a name that is taken for the cluster unasked
PROPENSITY = "infos/propensity"
DATASET_ID = re.compile(r"([-\w][-\w/]*[-\w]/)?[-\w]+-v\d+")
STEP_FIELDS = {"rewards": "reward", "terminations": "terminated", "truncations": "truncated"}


def datasets_folder() -> Path:
    """Return the folder in which Minari looks for local datasets."""
    return as_path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets"))


def minari_folder(source: Any) -> Path | None:
    """Return the `data` folder of a dataset given as an object, a path or a local id."""
    if hasattr(source, "iterate_episodes"):
        return Path(source.spec.data_path)
    if not isinstance(source, str | os.PathLike):
        return None
    path = as_path(source)
    if not os.path.exists(path) and re.search(r"-v\d+$", path.name):
        path = datasets_folder() / path
    for folder in (path / "data", path):
        has_episodes = os.path.isfile(folder / EPISODES) or os.path.isdir(folder / "0")
        if has_episodes and (folder / METADATA).is_file():
            return folder
    return None


def open_minari(folder: Path, given: Any, options: Options) -> tuple[Source, Options]:
    """Lay a dataset out as a table of transitions, so that it gets the same checks as any."""
    name = str(folder.parent if folder.name == "data" else folder)
    with unreadable(name):
        try:
            metadata = json.loads((folder / METADATA).read_bytes())
            episodes = getattr(given, "episode_indices", range(metadata["total_episodes"]))
            if not len(episodes):
                raise InputError(f"{name}: the log is empty; the dataset has no episode")
            read = _read_hdf5 if metadata.get("data_format", "hdf5") == "hdf5" else _read_arrow
            ours = metadata.get("rltab", {})
            fields, lengths = read(folder, episodes, ours.get("propensity", False))
            columns = _table(fields, lengths, np.asarray(episodes), ours)
        except (LookupError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"{name} is not a whole Minari dataset: {error!r}") from None
    notes = ["Read as a Minari dataset; rows count its steps from 0."]
    if ours.get("propensity") and "propensity" not in columns:
        notes.append("Episodes were added that have no propensities, so none are used.")
        warnings.warn(f"{name}: {notes[-1]}", stacklevel=4)
    if ours.get("cost") and options.reward is None:
        options = replace(options, cost=options.cost or "cost")
    if "truncated" in columns:
        options = replace(options, ends=options.ends or "truncated")
    return from_columns(name, list(columns.items()), *notes), options


def _needs(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"this needs {module}; run: pip install 'rltab[minari]'") from None


def _read_hdf5(
    folder: Path, episodes: Sequence[int], propensity: bool
) -> tuple[dict[str, Any], NDArray[Any]]:
    h5py = _needs("h5py")

    def leaves(group: Any, path: str) -> Iterator[str]:
        if not isinstance(group[path], h5py.Group):
            yield path
            return
        for part in sorted(group[path], key=natural):
            yield from leaves(group, f"{path}/{part}")

    def values(episode: int, path: str) -> NDArray[Any]:
        # h5py's low-level calls, since making its objects costs more than reading the data.
        stored = h5py.h5d.open(file.id, f"episode_{episode}/{path}".encode())
        array = np.empty(stored.shape, stored.dtype)
        stored.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
        return (
            np.array([text.decode() for text in array], object) if array.dtype == object else array
        )

    with (
        h5py.File(folder / EPISODES, "r") as file,
        Progress("reading", len(episodes), "episodes") as progress,
    ):
        names = ["observations", "actions", *STEP_FIELDS]
        if propensity and all(f"episode_{episode}/{PROPENSITY}" in file for episode in episodes):
            names.append(PROPENSITY)
        first = file[f"episode_{episodes[0]}"]
        parts: dict[str, list[Any]] = {path: [] for name in names for path in leaves(first, name)}
        for episode in episodes:
            for path, found in parts.items():
                found.append(values(episode, path))
            progress.advance()
    lengths = np.array([len(rewards) for rewards in parts["rewards"]])
    fields: dict[str, Any] = {}
    for path, found in parts.items():
        extra = path.startswith("observations")
        if path == PROPENSITY:  # Minari's collector adds an entry for the reset
            found = [
                each[1:] if len(each) > n else each for each, n in zip(found, lengths, strict=True)
            ]
        if not np.array_equal([len(array) for array in found], lengths + extra):
            raise ValueError(f"an episode's {path} and rewards differ in length")
        *groups, leaf = path.replace("_index_", "").removeprefix("infos/").split("/")
        home = fields
        for group in groups:
            home = home.setdefault(group, {})
        home[leaf] = narrowed(np.concatenate(found))
    return fields, lengths


def _read_arrow(
    folder: Path, episodes: Sequence[int], propensity: bool
) -> tuple[dict[str, Any], NDArray[Any]]:
    import pyarrow.parquet as pq

    def episode_table(episode: int) -> pa.Table:
        file = folder / str(episode) / "part-0.arrow"
        progress.advance()
        if file.exists():
            return pa.ipc.open_file(pa.py_buffer(file.read_bytes())).read_all().select(names)
        return pq.ParquetFile(file.with_suffix(".parquet")).read(names, use_threads=False)

    names = ["observations", "actions", *STEP_FIELDS]
    with Progress("reading", len(episodes), "episodes") as progress:
        tables = [episode_table(episode) for episode in episodes]
    lengths = np.array([len(table) - 1 for table in tables])  # a last row has only an observation
    whole = pa.concat_tables(tables).combine_chunks()
    steps = whole.take(_departures(lengths))
    return {name: steps[name] for name in names} | {"observations": whole["observations"]}, lengths


def _departures(lengths: NDArray[Any]) -> NDArray[Any]:
    """Return the place among all observations of each one that was acted in."""
    return np.arange(lengths.sum()) + np.repeat(np.arange(len(lengths)), lengths)


def _rows(field: Any, rows: NDArray[Any]) -> Any:
    if isinstance(field, Mapping):
        return {name: _rows(part, rows) for name, part in field.items()}
    return field[rows] if isinstance(field, np.ndarray) else field.take(rows)


def _table(
    fields: dict[str, Any], lengths: NDArray[Any], episodes: NDArray[Any], ours: dict[str, Any]
) -> dict[str, Any]:
    rows = _departures(lengths)
    state, arrival = (_rows(fields["observations"], rows + ahead) for ahead in (0, 1))
    columns = {"observation": state, "next_observation": arrival, "action": fields["actions"]}
    columns |= {name: fields[field] for field, name in STEP_FIELDS.items()}
    if "propensity" in fields:
        columns["propensity"] = fields["propensity"]
    columns = {"episode": np.repeat(narrowed(episodes), lengths)} | columns
    return _in_our_terms(columns, ours) if ours else columns


def _in_our_terms(columns: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    """Restore what `write_minari` kept in the metadata. Minari may have added episodes since."""
    states, actions = (labels_from_json(ours[name]) for name in ("states", "actions"))
    episode, arrival = columns.pop("episode"), np.asarray(columns.pop("next_observation"))
    names, count = state_columns(states, ours.get("cost", False)), int(episode.max()) + 1
    ids = ours["episodes"]
    restored = {
        "episode": episode if ids is None else extended_ids(ids, count).take(episode),
        **_labelled(names, states, columns.pop("observation")),
        **_labelled(
            [f"next_{n}" for n in names], states, np.where(arrival == len(states), -1, arrival)
        ),
        **_labelled(["action"], actions, columns.pop("action")),
    }
    if ours.get("clusters") is not None:
        restored[CLUSTER] = extended_ids(ours["clusters"], count).take(episode)
    if ours.get("cost"):
        restored["cost"] = 0.0 - np.asarray(columns.pop("reward"))
    if not ours.get("cutoffs_marked", True):
        del columns["truncated"]
    return restored | columns


def state_columns(states: Labels, is_cost: bool) -> list[str]:
    """Return the names of the state's columns in a table of ours, which may have a `cost` too."""
    return [f"state_{n}" if is_cost and n == "cost" else n for n in table_names(states.names)]


def extended_ids(ids: Any, count: int) -> pa.ChunkedArray:
    """Return `ids`, followed by new and distinct ones if they are fewer than `count`."""
    known = as_arrow(ids)
    if (more := count - len(known)) <= 0:
        return known
    if pa.types.is_integer(known.type) and (top := pc.max(known).as_py()) + more < 2**63:
        return as_arrow(np.append(known.to_numpy().astype(np.int64), top + 1 + np.arange(more)))
    text = known.cast(pa.string()).to_pylist()
    taken = set(text)
    fresh = (name for n in itertools.count(len(text)) if (name := f"episode {n}") not in taken)
    return as_arrow([*text, *itertools.islice(fresh, more)])


def _labelled(names: Sequence[str], labels: Labels, codes: NDArray[Any]) -> dict[str, Any]:
    codes = checks.codes(names[0], codes, len(codes), len(labels), least=-1)
    places = pa.array(codes, mask=codes < 0 if codes.min(initial=0) < 0 else None)
    if labels.is_range:
        return {names[0]: places}
    columns = (as_arrow(column).chunk(0) for column in labels.columns().values())
    return {name: column.take(places) for name, column in zip(names, columns, strict=True)}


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
    minari, spaces = _needs("minari"), _needs("gymnasium.spaces")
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
