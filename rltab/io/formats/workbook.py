"""Spreadsheets: finding the sheet and the row that hold the column names."""

import io
import logging
import re
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rltab.core.errors import InputError
from rltab.io.formats.files import File, Hints
from rltab.io.formats.frames import Columns, from_columns
from rltab.io.formats.table import ERROR_CELL, Source, is_text, matches
from rltab.io.formats.text import HEADER_ROWS, header_rank, title_note
from rltab.io.schema.names import shown
from rltab.io.schema.options import option

MOST_CELLS = 100_000_000  # of a sheet
ERRORS = {  # as the reader names them, and as a spreadsheet shows them
    "(Div0)": "#DIV/0!", "(NA)": "#N/A", "(Name)": "#NAME?", "(Null)": "#NULL!", "(Num)": "#NUM!",
    "(Ref)": "#REF!", "(Value)": "#VALUE!",
}  # fmt: skip

logging.getLogger("fastexcel").addHandler(logging.NullHandler())  # it remarks on empty columns


def open_workbook(file: File, hints: Hints) -> Source:
    """Open the sheet that `hints` names, or else the one that holds the expected column names."""
    import fastexcel

    name, data = file.name, bytes(file.read())
    if zipfile.is_zipfile(io.BytesIO(data)):
        _refuse_stray_cells(data, name)
    try:
        book = fastexcel.read_excel(data)
        texts = {t: _sheet_text(book, t) for t in book.sheet_names if hints.sheet in (None, t)}
        headers = {title: _best_header(text, hints.expected) for title, text in texts.items()}
        ranks = {title: rank for title, (rank, _) in headers.items() if any(rank)}
        titles = [title for title, rank in ranks.items() if rank[0]] or list(ranks)
        if len(titles) != 1:
            raise InputError(
                f"{name}: {'several sheets hold' if titles else 'found no'} data; choose among "
                f"{shown(titles or book.sheet_names)} with {option('sheet')}"
            )
        title, row = titles[0], headers[titles[0]][1]
        columns = _typed_columns(book, title, row, texts[title])
    except fastexcel.FastExcelError as error:
        raise InputError(f"{name} cannot be read: {str(error).splitlines()[0]}") from None
    source = from_columns(name, columns, f"Read sheet {title!r}.", *title_note(row))
    has_errors = any(matches(cells, ERROR_CELL).any() for cells in texts[title])
    return replace(
        source, first_row=row + 2, typed=False, has_error_cells=has_errors, is_for_spreadsheets=True
    )


def _sheet_text(book: Any, title: str) -> list[pa.Array]:
    """Return every cell as text. An error cell, which the reader empties, gets its spelling."""
    sheet = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
    text, report = sheet.to_arrow_with_errors()
    columns, damaged = list(text.columns), {}
    for error in report.errors if report else ():
        row, place = error.offset_position
        if place not in damaged:
            damaged[place] = columns[place].to_pylist()
        damaged[place][row] = next((ERRORS[e] for e in ERRORS if e in error.detail), "#VALUE!")
    return [pa.array(damaged[p]) if p in damaged else cells for p, cells in enumerate(columns)]


def _typed_columns(book: Any, title: str, header: int, text: list[pa.Array]) -> Columns:
    """Return the columns below the header, typed where all of a column's cells have one type."""
    spelled = [cells[header + 1 :] for cells in text]
    load = partial(book.load_sheet, title, header_row=header, schema_sample_rows=None)
    numbers = load(dtypes="float").to_arrow()
    # The reader cannot infer the type of a column that holds an error.
    named = zip(numbers.schema.names, spelled, strict=True)
    broken = {name: "string" for name, cells in named if matches(cells, ERROR_CELL).any()}
    columns = list(load(dtypes=broken).to_arrow().columns)
    for place, cells in enumerate(columns):
        # It also takes NA and None for empty, though they may be labels.
        if is_text(cells.type) or cells.null_count > spelled[place].null_count:
            columns[place] = _with_all_digits(spelled[place], numbers.column(place))
    return [
        (cells[header].as_py() or "", column) for cells, column in zip(text, columns, strict=True)
    ]


def _with_all_digits(text: pa.Array, numbers: pa.Array) -> pa.Array:
    """Mend the numbers in a column of text, which the reader rounds to nine decimals."""
    printed = pc.if_else(matches(text, r"-?\d+(\.\d+)?"), text, None).cast(pa.float64())
    is_rounded = pc.not_equal(printed, numbers).fill_null(False)
    return pc.if_else(is_rounded, numbers.cast(pa.string()), text)


def _refuse_stray_cells(data: bytes, name: str) -> None:
    """The reader makes room for the rectangle round all values, and aborts Python if it cannot."""
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        for part in (part for part in book.namelist() if part.startswith("xl/worksheets/")):
            with book.open(part) as sheet:
                head = sheet.read(4096)
                declared = re.findall(rb'<dimension ref="\w+:([A-Z]{1,3})(\d+)"', head)
                if declared and _area(declared) <= MOST_CELLS:  # it counts mere formatting too
                    continue
                filled = re.findall(rb'<c r="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>', head + sheet.read())
            if filled and (area := _area(filled)) > MOST_CELLS:
                raise InputError(
                    f"{name}: a sheet's values span {area:,} cells, past the limit of "
                    f"{MOST_CELLS:,}; delete any stray cell far from the table, or save it as CSV"
                )


def _area(cells: list[tuple[bytes, bytes]]) -> int:
    letters = max({column for column, _ in cells}, key=lambda column: (len(column), column))
    width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    return width * max(int(row) for _, row in cells)


def _best_header(text: list[pa.Array], expected: Mapping[str, str]) -> tuple[tuple[int, int], int]:
    rows = zip(*(column[:HEADER_ROWS].to_pylist() for column in text), strict=True)
    ranks = [header_rank([cell or "" for cell in row], expected) for row in rows] or [(0, 0)]
    return max(ranks), ranks.index(max(ranks))
