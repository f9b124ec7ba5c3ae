"""Writing a log as a table that other programs read, and that `read_log` reads back."""

import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

from rltab.core import checks
from rltab.core.columns import RawColumn
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.progress import Progress
from rltab.io.formats.frames import as_arrow
from rltab.io.formats.minari import CLUSTER, extended_ids, state_columns
from rltab.io.formats.table import array_of
from rltab.io.formats.write_minari import write_minari
from rltab.io.schema.names import table_names
from rltab.io.store.publish import PathLike, as_path, publish_file

FORMATS = ("csv", "tsv", "parquet", "jsonl", "npz", "minari")
BATCH_ROWS = 200_000


def write_log(
    log: Log, path: PathLike, *, format: str | None = None, overwrite: bool = False, **minari: Any
) -> None:
    """Write a row for each transition, in the format that the name's ending gives.

    That is .csv, .tsv or .jsonl, each perhaps with .gz, or .parquet or .npz. `format="minari"`
    writes a dataset folder, and takes `dataset_id`, `env_spec` and `description`.
    Costs go in a column `cost`, to be read back with `cost="cost"`.

    Labels are written as they are, so the files are for programs and not for spreadsheets. Text
    cannot say that `7` is not a number: read such labels back with `labels="text"`. Parquet pages
    get checksums, which `read_log` verifies.

    Clusters go in a column `episode_cluster`. Cut-offs that the source did not mark get no
    `truncated` column. A last decision with no next state is written with that cell empty. A given
    `start`, weights and unused columns are left out; `log.save` keeps everything.

    A Minari dataset holds codes. Its metadata has the labels and clusters, and each episode's
    `infos` the propensities. Costs become negative rewards, and a last decision with no next state
    is left out. Inside Minari's own folder of datasets the path is the id, and must be like
    `visits-v0` or `clinic/visits-v0`, since one folder with no version stops Minari from listing
    any.
    """
    if not isinstance(log, Log):
        raise InputError(f"write_log needs a Log, got {type(log).__name__}")
    name = as_path(path).name.lower()
    format = format or Path(name.removesuffix(".gz")).suffix[1:]
    checks.check_choice(f"the ending of {path}, or format,", format, FORMATS)
    if (packed := name.endswith(".gz")) and format == "npz":
        raise InputError(f"{path}: an .npz file is packed already; leave out the .gz")
    if format == "minari":
        log.check_countable()
        write_minari(log, path, overwrite=overwrite, **minari)
        return
    if minari:
        raise InputError(f"{next(iter(minari))} is a setting of format='minari' only")
    with publish_file(path, overwrite=overwrite) as staged:
        table = _table(log)
        if format == "parquet":
            pyarrow.parquet.write_table(table, staged, write_page_checksum=True)
            return
        with gzip.open(staged, "wb", 4) if packed else staged.open("wb") as file:
            if format == "npz":
                arrays = {name: _plain_array(table[name]) for name in table.column_names}
                np.savez_compressed(file, **arrays)
            else:
                _write_text(table, file, format)


def _table(log: Log) -> pa.Table:
    """Return a row for each decision, with each unfinished one as the last of its episode."""
    episode, rows = log.episode, _decisions(log, log)
    stops = log.truncated
    if (aside := log.unfinished) is not None:
        places = {number: place for place, number in enumerate(log.numbers.tolist())}
        closes = np.array([places.get(number, -1) for number in aside.numbers.tolist()])
        closes[closes < 0] = log.n_episodes + np.arange(np.count_nonzero(closes < 0))
        stops = np.append(stops & ~np.isin(episode, closes), ~aside.terminated)
        order = np.argsort(episode := np.append(episode, closes), kind="stable")
        episode, stops = episode[order], stops[order]
        rows = pa.concat_tables([rows, _decisions(aside, log)]).take(order)
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    is_loose = log.given_start is not None and log.n_episodes == len(log)
    if not is_loose:
        ids = log.episode_labels
        named = episode if ids is None else extended_ids(ids, episode[-1] + 1).take(episode)
        step = np.arange(len(episode)) - np.searchsorted(episode, episode)
        columns = {"episode": named, "step": step} | columns
    # A flag would claim that the future goes on, where the source only stopped.
    if log.cutoffs_marked or is_loose or not stops.any():
        columns["truncated"] = stops
    last = [name for name in ("propensity", CLUSTER) if name in columns]
    return pa.table({name: columns[name] for name in sorted(columns, key=last.__contains__)})


def _decisions(part: Log, log: Log) -> pa.Table:
    """Return the columns of `log`, or of its unfinished `part`, that belong to single rows."""

    def labelled(labels: Any, codes: NDArray[Any]) -> pa.ChunkedArray:
        return as_arrow(labels).take(pa.array(codes, mask=codes < 0))

    def cells(column: RawColumn) -> Any:
        return column.values if column.levels is None else labelled(column.levels, column.values)

    names = state_columns(log.state_labels, log.objective.is_cost)
    states = dict(zip(names, log.state_labels.columns().values(), strict=True))
    actions = [str(a) if isinstance(a, tuple) else a for a in log.action_labels]
    objective = {"cost": 0.0 - part.reward} if log.objective.is_cost else {"reward": part.reward}
    now = {name: labelled(labels, part.state) for name, labels in states.items()}
    then = {name: labelled(labels, part.next_state) for name, labels in states.items()}
    if raw := part.raw_state:
        names = table_names(list(raw))
        now = dict(zip(names, map(cells, raw.values()), strict=True))
        then = dict(zip(names, (cells(part.following(name)) for name in raw), strict=True))
    columns = now | {"action": labelled(actions, part.action)} | objective
    columns |= {f"next_{name}": column for name, column in then.items()}
    columns |= {name: cells(each) for name, each in part.columns.items() if each.role == "adjust"}
    columns["terminated"] = part.terminated
    if log.propensity is not None:
        columns["propensity"] = part.propensity
    if part.clusters is not None:
        columns[CLUSTER] = labelled(part.clusters.labels, part.clusters.codes[part.episode])
    return pa.table({name: as_arrow(each) for name, each in columns.items()})  # NaN is a gap


def _plain_array(cells: pa.ChunkedArray) -> Any:
    """npz has no empty cell, so text uses "" and numbers NaN."""
    if cells.null_count and cells.type != pa.float64():
        numbers = array_of(cells) if pa.types.is_integer(cells.type) else np.inf
        if np.nanmax(np.abs(np.append(numbers, 0))) < 2**53:
            return numbers
        cells = cells.cast(pa.string()).fill_null("")
    return array_of(cells).astype(str) if cells.type == pa.string() else array_of(cells)


def _write_text(table: pa.Table, file: Any, format: str) -> None:
    with Progress("writing", len(table), "rows") as progress:
        for start in range(0, len(table), BATCH_ROWS):
            batch = table.slice(start, BATCH_ROWS)
            if format == "jsonl":
                file.write("".join(json.dumps(row) + "\n" for row in batch.to_pylist()).encode())
            else:
                delimiter = "\t" if format == "tsv" else ","
                pyarrow.csv.write_csv(
                    batch,
                    file,
                    pyarrow.csv.WriteOptions(include_header=not start, delimiter=delimiter),
                )
            progress.advance(len(batch))
