"""Writing someone's table back with its cells as they were: as text, Parquet or a workbook."""

import gzip
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rltab.core.errors import InputError
from rltab.core.progress import Progress
from rltab.core.threads import parallel_map, thread_count
from rltab.io.formats.table import Source, is_text
from rltab.io.spreadsheet import LONG_NUMBER, RUNS
from rltab.io.store.publish import PathLike, as_path, publish_file

ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
BATCH_ROWS = 1 << 17
SHEET_ROWS, SHEET_COLUMNS, CELL_LENGTH = 1_048_576, 16_384, 32_767  # the most that Excel holds
Named = Sequence[tuple[str, pa.ChunkedArray]]


def ending_of(path: PathLike) -> str:
    """Return the ending by which a table will be written, or refuse the name."""
    name = as_path(path).name.lower()
    if not name.endswith(ENDINGS):
        raise InputError(f"{path}: give the name one of the endings {', '.join(ENDINGS)}")
    return next(filter(name.endswith, ENDINGS))


def write_cells(
    columns: Named, path: PathLike, like: Source, *, overwrite: bool = False, verbatim: bool = False
) -> bool:
    """Write columns in the manner of the table that they came from.

    Unless text is `verbatim`, a cell that a spreadsheet would run gets an apostrophe, the mark of
    text. Return whether any did.
    """
    ending, names = ending_of(path), [name for name, _ in columns]
    table = pa.table([cells for _, cells in columns], names=names)
    with publish_file(path, overwrite=overwrite) as staged:
        if ending in (".parquet", ".xlsx"):
            table = table if like.typed else pa.table(list(map(typed, table.columns)), names=names)
            (_write_parquet if ending == ".parquet" else _write_workbook)(table, staged)
            return False
        separator = like.separator if like.separator in (";", "|") else ","
        with gzip.open(staged, "wb", 4) if ending.endswith(".gz") else staged.open("wb") as file:
            if like.is_for_spreadsheets:  # or Excel garbles accents
                file.write("\ufeff".encode())
            return _write_text(table, file, "\t" if "tsv" in ending else separator, verbatim)


def plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Undo what reading does to save room: dictionaries, and narrow whole numbers."""
    if pa.types.is_dictionary(cells.type):
        return cells.cast(cells.type.value_type)
    return cells.cast(pa.int64()) if pa.types.is_signed_integer(cells.type) else cells


def typed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column of a text file as numbers if that keeps every digit: 7, but not 007."""
    if not is_text((cells := plain(cells)).type):
        return cells
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            cells[:100].cast(kind)  # Arrow is slow to fail on every cell
            numbers = cells.cast(kind)
            spelled = pc.replace_substring_regex(cells, r"\.0$", "")
            is_same = pc.and_(pc.equal(numbers.cast(pa.string()), spelled), pc.is_finite(numbers))
            if pc.all(is_same).as_py():
                return numbers
    return cells


def _write_parquet(table: pa.Table, path: Path) -> None:
    import pyarrow.parquet

    names = table.column_names
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Parquet cannot hold two columns called {repeated[0]!r}; write a .csv")
    pyarrow.parquet.write_table(table, path, write_page_checksum=True)


def _write_text(table: pa.Table, file: Any, separator: str, verbatim: bool) -> bool:
    def lines(batch: pa.RecordBatch) -> tuple[Any, bool]:
        fields, marks = zip(
            *(_fields(_as_text(name, cells), separator, verbatim) for name, cells in _named(batch)),
            strict=True,
        )
        rows = pc.binary_join_element_wise(*fields, separator, null_handling="replace")
        return _bytes_of(pc.binary_join_element_wise(rows, "", "\n")), any(marks)

    header = pa.record_batch([[name] for name in table.column_names], names=table.column_names)
    batches, marked, width = [header, *table.to_batches(BATCH_ROWS)], False, thread_count()
    with Progress("writing", len(batches), "blocks") as progress:
        for start in range(0, len(batches), width):
            for data, is_marked in parallel_map(lines, batches[start : start + width]):
                file.write(data)
                marked |= is_marked
                progress.advance()
    return marked


def _named(batch: pa.RecordBatch) -> Iterator[tuple[str, pa.Array]]:
    return zip(batch.schema.names, batch.columns, strict=True)


def _as_text(name: str, cells: pa.Array) -> pa.Array:
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:
        raise InputError(
            f"column {name!r} holds {cells.type}, which is not text; write a .parquet"
        ) from None


def _bytes_of(text: pa.Array) -> Any:
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return data[int(bounds[0]) : int(bounds[-1])] if data else b""


def _fields(text: pa.Array, separator: str, verbatim: bool) -> tuple[pa.Array, bool]:
    """Quote the cells that need it, which Arrow's writer cannot. Say if any was marked as text."""
    data, is_marked = bytes(_bytes_of(text)), False
    if not verbatim and any(sign.encode() in data for sign in "=(|!＝"):
        safe = pc.replace_substring_regex(text, RUNS, r"\1'\2")
        text, is_marked = safe, not safe.equals(text)
    if any(sign.encode() in data for sign in f'"\r\n{separator}'):
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(pc.match_substring_regex(text, f'["\r\n{separator}]'), quoted, text)
    return text, is_marked


def _write_workbook(table: pa.Table, path: Path) -> None:
    """Text goes in cells of text, which a spreadsheet neither runs nor converts."""
    import xlsxwriter

    if len(table) >= SHEET_ROWS or table.num_columns > SHEET_COLUMNS:
        raise InputError(
            f"a sheet cannot hold {len(table):,} rows of {table.num_columns:,} columns; write a "
            ".csv or a .parquet"
        )
    settings = dict.fromkeys(("constant_memory", "remove_timezone", "nan_inf_to_errors"), True)
    settings |= dict.fromkeys(("strings_to_formulas", "strings_to_urls"), False)
    dates = {"default_date_format": "yyyy-mm-dd hh:mm:ss", "tmpdir": str(path.parent)}
    with (
        xlsxwriter.Workbook(path, settings | dates) as book,
        Progress("writing", len(table), "rows") as progress,
    ):
        sheet, row = book.add_worksheet(), 0
        sheet.add_write_handler(str, _write_string)
        sheet.write_row(0, 0, table.column_names)
        for batch in table.to_batches(10_000):
            for cells in zip(*(_sheet_cells(*each) for each in _named(batch)), strict=True):
                sheet.write_row(row := row + 1, 0, cells)
            progress.advance(len(batch))


def _write_string(sheet: Any, row: int, column: int, text: str, *_: Any) -> int:
    if len(text) > CELL_LENGTH:
        raise InputError(f"row {row + 1} has a cell too long for a sheet; write a .csv")
    return int(sheet.write_string(row, column, text)) if text else 0


def _sheet_cells(name: str, cells: pa.Array) -> list[Any]:
    kind = cells.type
    if pa.types.is_floating(kind):
        return list(pc.if_else(pc.is_nan(cells), None, cells).to_pylist())
    if pa.types.is_integer(kind):
        return [str(x) if x and abs(x) >= LONG_NUMBER else x for x in cells.to_pylist()]
    is_native = pa.types.is_boolean(kind) or pa.types.is_date(kind) or pa.types.is_timestamp(kind)
    return list((cells if is_native else _as_text(name, cells)).to_pylist())
