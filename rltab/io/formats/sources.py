"""Opening each kind of file or table as a `Source`."""

import gzip
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rltab.core.errors import InputError
from rltab.core.limits import check_dense
from rltab.io.formats.table import HEAD_ROWS, Source
from rltab.io.formats.text import as_utf8, file_bytes, open_text
from rltab.io.store.publish import as_path

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MOST_PARTS = 4096  # of a column of vectors
_COMPLAINTS = (
    *(OSError, ValueError, OverflowError, EOFError, pa.ArrowException),
    *(zlib.error, zipfile.error, RuntimeError, SyntaxError, TokenError),  # from .gz and .npz
)


def open_source(
    given: Any, expected: Mapping[str, str], encoding: str | None = None, sheet: str | None = None
) -> Source:
    """Open a path or a table. `expected` gives the role of each name that a header may hold."""
    if not isinstance(given, str | os.PathLike):
        with unreadable("the table"):
            return from_columns("the table", columns_of(given))
    path, name = as_path(given), os.fspath(given)
    if not os.path.exists(path):
        raise InputError(f"{name}: no such file or folder")
    packed = path.suffix.lower() == ".gz"
    suffix = (path.with_suffix("") if packed else path).suffix.lower()
    if suffix in (".pkl", ".pickle"):
        raise InputError(f"{name}: a pickle can run code, so it is never read; save it as Parquet")
    with unreadable(name):
        if path.is_dir() or suffix in PARQUET:
            from rltab.io.formats.parquet import open_parquet

            return open_parquet(path, name)
        if suffix in WORKBOOKS:
            from rltab.io.formats.workbook import open_workbook

            return open_workbook(path, name, expected, sheet)
        if suffix == ".npz":
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                return from_columns(name, list(arrays.items()), "Read as NumPy arrays.")
        raw = gzip.decompress(path.read_bytes()) if packed else file_bytes(path)
        if suffix in (".jsonl", ".ndjson", ".json"):
            return _open_json_lines(raw[:], name, encoding)
        return open_text(raw, name, expected, encoding)


@contextmanager
def unreadable(name: str) -> Iterator[None]:
    """Turn a library's complaint about a file into ours."""
    try:
        yield
    except InputError:
        raise
    except _COMPLAINTS as error:
        raise InputError(f"{name} cannot be read: {error}") from None


def from_columns(name: str, columns: Sequence[tuple[Any, Any]], *notes: str) -> Source:
    """Wrap columns in memory. One of vectors or records becomes `name[0]`, `name[1]`, ..."""
    parts = [part for title, cells in columns for part in _parts(str(title).strip(), cells)]

    def load(places: Sequence[int], numbers: Sequence[int], head: bool) -> list[pa.ChunkedArray]:
        if not head and len({len(parts[place][1]) for place in places}) > 1:
            sizes = ", ".join(f"{parts[place][0]} {len(parts[place][1]):,}" for place in places)
            raise InputError(f"{name}: the columns must be equally long, but they are {sizes}")
        return [parts[place][1][: HEAD_ROWS if head else None] for place in places]

    return Source(name=name, header=[title for title, _ in parts], load=load, notes=notes)


def columns_of(table: Any) -> list[tuple[Any, Any]]:
    if isinstance(table, Mapping):
        return list(table.items())
    if hasattr(table, "npartitions"):  # a Dask DataFrame
        table = table.compute()
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        named = [level for level in table.index.names if level and level not in table.columns]
        return [*((level, table.index.get_level_values(level)) for level in named), *table.items()]
    if isinstance(table, np.ndarray) and table.dtype.names:
        return [(name, table[name]) for name in table.dtype.names]
    if isinstance(table, list) and all(isinstance(record, Mapping) for record in table):
        names = dict.fromkeys(name for record in table for name in record)
        _check_records(len(names), len(table))
        return [(name, [record.get(name) for record in table]) for name in names]
    if hasattr(table, "collect"):  # a lazy Polars frame
        table = table.collect()
    if hasattr(table, "columns") and hasattr(table, "__arrow_c_stream__"):
        arrow = pa.table(table)
        return list(zip(arrow.column_names, arrow.columns, strict=True))
    raise InputError(
        f"a {type(table).__name__} is not a table; give a path, a pandas, Polars or Arrow table, "
        "or a dict of columns"
    )


def _check_records(names: int, records: int) -> None:
    check_dense(names * records, f"a table of {names:,} names", "give each record the same names")


def _parts(name: str, cells: Any) -> Iterator[tuple[str, pa.ChunkedArray]]:
    parts: Mapping[Any, Any]
    if isinstance(cells, Mapping):
        parts = cells
    elif isinstance(cells, str) or not hasattr(cells, "__len__") or getattr(cells, "ndim", 1) == 0:
        return  # a setting stored beside the columns
    elif getattr(cells, "ndim", 1) > 1:
        rows = np.asarray(cells).reshape(len(cells), int(np.prod(cells.shape[1:])))
        parts = dict(enumerate(rows.T)) if rows.shape[1] <= MOST_PARTS else {}
    else:
        cells = as_arrow(cells)
        if not (parts := _nested_parts(cells)):
            yield name, cells
    for title, part in parts.items():
        yield from _parts(name if list(parts) == [0] else f"{name}[{title}]", part)


def natural(name: object) -> str:
    """Return a key that sorts 10 after 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name))


def _nested_parts(cells: pa.ChunkedArray) -> dict[Any, pa.ChunkedArray]:
    if pa.types.is_struct(cells.type):
        parts = zip(cells.type.names, cells.flatten(), strict=True)
        return dict(sorted(parts, key=lambda part: natural(part[0])))
    if isinstance(cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        lengths = pc.unique(pc.list_value_length(cells)).drop_null().to_pylist()
        if len(lengths) == 1 and lengths[0] <= MOST_PARTS:
            return {place: pc.list_element(cells, place) for place in range(lengths[0])}
    return {}


def as_arrow(cells: Any) -> pa.ChunkedArray:
    if hasattr(cells, "to_arrow"):
        cells = cells.to_arrow()
    if not isinstance(cells, pa.Array | pa.ChunkedArray):
        try:
            cells = pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):  # numbers and text in one column
            cells = pa.array([_spelled(cell) for cell in cells], pa.string())
    if isinstance(cells.type, pa.BaseExtensionType):  # such as the intervals of pandas.cut
        cells = pa.array(map(_spelled, cells.to_pandas()), pa.string())
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def _spelled(cell: Any) -> str | None:
    import pandas as pd

    if pd.isna(cell) is True:
        return None
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _open_json_lines(raw: bytes, name: str, encoding: str | None) -> Source:
    data, encoding = as_utf8(raw, name, encoding)
    note = f"Read as {encoding} JSON."
    try:
        if data.lstrip()[:1] == b"[":
            return from_columns(name, columns_of(json.loads(data)), note)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not a list of JSON objects: {error}") from None
    # Not Arrow's reader: it turns text that looks like a date into one, and refuses a column
    # that mixes numbers with text.
    columns: dict[str, list[Any]] = {}
    lines = data.splitlines()
    for row, line in enumerate(lines):
        try:
            cells = (json.loads(line) if line.strip() else {}).items()
        except (ValueError, AttributeError, RecursionError):
            raise InputError(f"{name}, row {row + 1}: each line must be one JSON object") from None
        for title, cell in cells:
            if title not in columns:
                _check_records(len(columns) + 1, len(lines))
                columns[title] = [None] * len(lines)
            columns[title][row] = cell
    return replace(from_columns(name, list(columns.items()), note), first_row=1)
