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
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.progress import Progress
from rltab.io.formats.frames import as_arrow
from rltab.io.formats.table import array_of
from rltab.io.schema.roles import table_names
from rltab.io.store.publish import PathLike, as_path, publish_file

FORMATS = ("csv", "tsv", "parquet", "jsonl", "npz", "minari")
BATCH_ROWS = 200_000


def write_log(
    log: Log, path: PathLike, *, format: str | None = None, overwrite: bool = False, **minari: Any
) -> None:
    """Write a row for each transition, in the format that the name's ending gives.

    That is .csv, .tsv or .jsonl, each perhaps with .gz, or .parquet or .npz. `format="minari"`
    writes a dataset folder, and takes `dataset_id`, `env_spec` and `description`.
    """
    if not isinstance(log, Log):
        raise InputError(f"write_log needs a Log, got {type(log).__name__}")
    name = as_path(path).name.lower()
    format = format or Path(name.removesuffix(".gz")).suffix[1:]
    checks.check_choice(f"the ending of {path}, or format,", format, FORMATS)
    if (packed := name.endswith(".gz")) and format == "npz":
        raise InputError(f"{path}: an .npz file is packed already; leave out the .gz")
    if format == "minari":
        from rltab.io.formats.minari import write_minari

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
    def labelled(labels: Any, codes: NDArray[Any]) -> pa.ChunkedArray:
        return as_arrow(labels).take(pa.array(codes, mask=codes < 0))

    states = dict(
        zip(table_names(log.state_labels.names), log.state_labels.columns().values(), strict=True)
    )
    episode, columns = log.episode, {}
    if log.given_start is None or log.n_episodes < len(log):  # loose transitions have neither
        ids = log.episode_labels
        columns["episode"] = episode if ids is None else labelled(ids, episode)
        columns["step"] = np.arange(len(log)) - log.offsets[episode]
    columns |= {name: labelled(labels, log.state) for name, labels in states.items()}
    actions = [str(a) if isinstance(a, tuple) else a for a in log.action_labels]
    columns |= {"action": labelled(actions, log.action), "reward": log.reward}
    columns |= {f"next_{name}": labelled(labels, log.next_state) for name, labels in states.items()}
    columns |= {"terminated": log.terminated, "truncated": log.truncated}
    return pa.table(columns | ({} if log.propensity is None else {"propensity": log.propensity}))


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
