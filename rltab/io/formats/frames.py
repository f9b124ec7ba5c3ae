"""Tables in memory: data frames, dicts of arrays and lists of records."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rltab.core.errors import InputError
from rltab.core.limits import check_dense
from rltab.io.formats.files import natural
from rltab.io.formats.table import HEAD_ROWS, Source

MOST_PARTS = 4096  # of a column of vectors
Columns = list[tuple[Any, Any]]  # each one's name and cells


def from_columns(name: str, columns: Columns, *notes: str) -> Source:
    """Wrap columns in memory. One of vectors or records becomes `name[0]`, `name[1]`, ..."""
    parts = [part for title, cells in columns for part in _parts(str(title).strip(), cells)]

    def load(places: Sequence[int], numbers: Sequence[int], head: bool) -> list[pa.ChunkedArray]:
        if not head and len({len(parts[place][1]) for place in places}) > 1:
            sizes = ", ".join(f"{parts[place][0]} {len(parts[place][1]):,}" for place in places)
            raise InputError(f"{name}: the columns must be equally long, but they are {sizes}")
        return [parts[place][1][: HEAD_ROWS if head else None] for place in places]

    return Source(name=name, header=[title for title, _ in parts], load=load, notes=notes)


def columns_of(table: Any) -> Columns:
    """Return the columns of a pandas, Polars, Dask or Arrow table, a dict, or a list of dicts."""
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
        return record_columns(table, len(table))
    if hasattr(table, "collect"):  # a lazy Polars frame
        table = table.collect()
    if hasattr(table, "columns") and hasattr(table, "__arrow_c_stream__"):
        arrow = pa.table(table)
        return list(zip(arrow.column_names, arrow.columns, strict=True))
    raise InputError(
        f"a {type(table).__name__} is not a table; give a path, a list of paths, an open file, a "
        "pandas, Polars or Arrow table, or a dict of columns"
    )


def record_columns(records: Iterable[Mapping[Any, Any]], count: int) -> Columns:
    """Return a column for each name in `count` records, with a gap where a record lacks it.

    Until the names are counted against the limit, only the cells that exist take any room.
    """
    found: dict[Any, tuple[array[int], list[Any]]] = defaultdict(lambda: (array("q"), []))
    for row, record in enumerate(records):
        for name, cell in record.items():
            rows, cells = found[name]
            rows.append(row)
            cells.append(cell)
    names = sum(_width(cells) for _, cells in found.values())
    check_dense(names * count, f"a table of {names:,} names", "give each record the same names")
    columns = []
    for name, (rows, cells) in found.items():
        column = as_arrow(cells)
        if len(rows) < count:
            places = np.full(count, -1)
            places[np.asarray(rows)] = np.arange(len(rows))
            column = column.take(pa.array(places, mask=places < 0))
        columns.append((name, column))
    return columns


def _width(cells: list[Any]) -> int:
    """Count the columns that cells become, since each name in a nested record makes one."""
    kinds, inner = set(map(type, cells)), defaultdict(list)
    if list in kinds:
        return _width([part for cell in cells if type(cell) is list for part in cell])
    for cell in cells if dict in kinds else ():
        for name, part in cell.items() if type(cell) is dict else ():
            inner[name].append(part)
    return sum(map(_width, inner.values())) or 1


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
        if not (parts := _nested_parts(cells)) and cells.type != pa.struct([]):
            yield name, cells
    for title, part in parts.items():
        yield from _parts(name if list(parts) == [0] else f"{name}[{title}]", part)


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
    """Return any column as Arrow's. Intervals, periods, UUIDs and mixed kinds become text."""
    if hasattr(cells, "to_arrow"):
        cells = cells.to_arrow()
    if not isinstance(cells, pa.Array | pa.ChunkedArray):
        try:
            cells = pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):  # numbers and text in one column
            cells = pa.array([_spelled(cell) for cell in cells], pa.string())
    cells = cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
    is_coded = pa.types.is_dictionary(cells.type)
    if is_coded and isinstance(cells.type.value_type, pa.BaseExtensionType):  # from pandas.cut
        chunks = (_extension_text(chunk.dictionary).take(chunk.indices) for chunk in cells.chunks)
        return pa.chunked_array(chunks, pa.string())
    if isinstance(cells.type, pa.FixedShapeTensorType | pa.Bool8Type):
        return pa.chunked_array([chunk.storage for chunk in cells.chunks], cells.type.storage_type)
    if isinstance(cells.type, pa.BaseExtensionType):
        return pa.chunked_array(map(_extension_text, cells.chunks), pa.string())
    return cells


def _extension_text(cells: pa.Array) -> pa.Array:
    is_from_pandas = cells.type.extension_name.startswith("pandas.")
    values = cells.to_pandas() if is_from_pandas else cells.to_pylist()
    return pa.array(map(_spelled, values), pa.string())


def _spelled(cell: Any) -> str | None:
    import pandas as pd

    if pd.isna(cell) is True:
        return None
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
