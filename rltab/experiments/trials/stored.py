"""A folder of trials: trials.csv, the sums behind the learning curves, and the runs' records."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.experiments.runner.journal import refuse_unfinished
from rltab.experiments.trials.cells import KEYS, RESULTS, Cell, Key
from rltab.experiments.trials.result import Trials
from rltab.io.store.folder import Reader, reading, writing
from rltab.io.store.publish import PathLike, as_path

KIND, TABLE = "trials", "trials.csv"


def save_trials(result: Trials, folder: PathLike, *, overwrite: bool = False) -> Path:
    table = result.to_arrow()
    with writing(folder, KIND, overwrite=overwrite) as writer:
        pyarrow.csv.write_csv(table, writer.path / TABLE)
        writer.array("curve_sums", np.hstack([cell.sums for cell in result.cells.values()]))
        cells = [
            key._asdict()
            | {"trials": len(cell), "episodes": cell.sums.shape[1], "settings": cell.fingerprint}
            for key, cell in result.cells.items()
        ]
        writer.meta.update(
            bounds=dict(result.bounds), environments=dict(result.tasks), runs=result.runs,
            notes=result.notes, columns={c.name: str(c.type) for c in table.schema}, cells=cells,
        )  # fmt: skip
    return as_path(folder)


def load_trials(folder: PathLike) -> Trials:
    refuse_unfinished(folder)
    if (reader := reading(folder)).kind != KIND:
        raise InputError(f"{folder} holds a {reader.kind}, not trials; choose another folder")
    return read_trials(reader)


def read_trials(reader: Reader) -> Trials:
    with reader.checking():
        meta, table = reader.meta, _table(reader)
        sums = reader.array("curve_sums", np.float64, (3, None))
        cells, row, episode = {}, 0, 0
        for entry in meta["cells"]:
            key = Key(str(entry["algorithm"]), str(entry["environment"]), int(entry["seed"]))
            size, width = (
                checks.whole_number(name, entry[name], least=1) for name in ("trials", "episodes")
            )
            rows, own = table.slice(row, size), sums[:, episode : episode + width]
            cells[key] = Cell(str(entry["settings"]), rows, own)
            row, episode = row + size, episode + width
        if not cells or (row, episode) != (len(table), sums.shape[1]):
            raise ValueError(f"{TABLE} does not hold the trials that meta.json lists")
        bounds = {name: (float(low), float(high)) for name, (low, high) in meta["bounds"].items()}
        return Trials(
            cells, dict(meta["environments"]), bounds, tuple(meta["runs"]),
            tuple(map(str, meta["notes"])), reader.path,
        )  # fmt: skip


def _table(reader: Reader) -> pa.Table:
    if not reader.has(TABLE):
        raise ValueError(f"it has no {TABLE}")
    kinds = {name: pa.type_for_alias(kind) for name, kind in reader.meta["columns"].items()}
    options = pyarrow.csv.ConvertOptions(
        column_types=kinds, null_values=[""], strings_can_be_null=True,
        quoted_strings_can_be_null=False, include_columns=[n for n in kinds if n not in KEYS],
    )  # fmt: skip
    table = pyarrow.csv.read_csv(reader.path / TABLE, convert_options=options)
    if any(table[name].null_count for name in RESULTS):
        raise ValueError(f"{TABLE} lacks some results")
    return table
