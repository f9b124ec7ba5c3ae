"""How trials are stored: trials.csv, the sums behind the learning curves, and the runs' records."""

import numpy as np
import pyarrow as pa
import pyarrow.csv

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.experiments.runner.journal import refuse_unfinished
from rltab.experiments.trials.cells import KEYS, RESULTS, Cell, Key
from rltab.experiments.trials.result import Trials
from rltab.io.store.folder import Writer, reading
from rltab.io.store.layout import Kind, Layout, Part, require, setting, unstored
from rltab.io.store.publish import PathLike
from rltab.io.store.typed import typed

TABLE = "trials.csv"


def _write_cells(result: Trials, writer: Writer) -> None:
    pyarrow.csv.write_csv(table := result.to_arrow(), writer.path / TABLE)
    writer.array("curve_sums", np.hstack([cell.sums for cell in result.cells.values()]))
    writer.meta["columns"] = {column.name: str(column.type) for column in table.schema}
    writer.meta["cells"] = [
        key._asdict()
        | {"trials": len(cell), "episodes": cell.sums.shape[1], "settings": cell.fingerprint}
        for key, cell in result.cells.items()
    ]


def _read_cells(part: Part) -> dict[Key, Cell]:
    table, sums = _read_table(part), part.array("curve_sums", np.float64, "3 episodes")
    cells, row, episode = {}, 0, 0
    for entry in part.settings["cells"]:
        size, width = (checks.whole_number(n, entry[n], least=1) for n in ("trials", "episodes"))
        rows, own = table.slice(row, size), sums[:, episode : episode + width]
        cells[typed("cells", Key, entry)] = Cell(str(entry["settings"]), rows, own)
        row, episode = row + size, episode + width
    is_whole = bool(cells) and (row, episode) == (len(table), sums.shape[1])
    require(is_whole, f"{TABLE} does not hold the trials that meta.json lists")
    return cells


def _read_table(part: Part) -> pa.Table:
    kinds = {name: pa.type_for_alias(kind) for name, kind in part.settings["columns"].items()}
    options = pyarrow.csv.ConvertOptions(
        column_types=kinds, null_values=[""], strings_can_be_null=True,
        quoted_strings_can_be_null=False, include_columns=[n for n in kinds if n not in KEYS],
    )  # fmt: skip
    table = pyarrow.csv.read_csv(part.folder.path / part.present(TABLE), convert_options=options)
    require([not table[name].null_count for name in RESULTS], f"{TABLE} lacks some results")
    return table


_TRIALS = {
    "cells": unstored(_read_cells),
    "tasks": setting(key="environments"),
    "folder": unstored(lambda part: part.folder.path),
}
TRIALS = Kind("trials", Layout(Trials, _TRIALS), _write_cells, part="")


def load_trials(folder: PathLike) -> Trials:
    """Return the trials that were saved in a folder, and refuse any other kind."""
    refuse_unfinished(folder)
    if (reader := reading(folder)).kind != TRIALS.name:
        raise InputError(f"{folder} holds a {reader.kind}, not trials; choose another folder")
    return TRIALS(reader)
