"""Reading Minari datasets.

It goes straight to the files. That is quicker than Minari's own loader, which may also
import whatever environment a dataset names.
"""

import itertools
import json
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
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
from rltab.core.progress import Progress
from rltab.io.formats.files import natural, unreadable
from rltab.io.formats.frames import as_arrow, from_columns
from rltab.io.formats.table import Source, narrowed
from rltab.io.schema.names import table_names
from rltab.io.schema.options import Options
from rltab.io.store.folder import labels_from_json
from rltab.io.store.publish import as_path

METADATA, EPISODES = "metadata.json", "main_data.hdf5"
CLUSTER = "episode_cluster"  # a name that is taken for the cluster unasked
PROPENSITY = "infos/propensity"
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


def imported(module: str) -> Any:
    """Import a module of the `minari` extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"this needs {module}; run: pip install 'rltab[minari]'") from None


def _read_hdf5(
    folder: Path, episodes: Sequence[int], propensity: bool
) -> tuple[dict[str, Any], NDArray[Any]]:
    h5py = imported("h5py")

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
