"""Spreadsheets: finding the sheet and the row that hold the column names."""

import logging
import re
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from rltab.core.errors import InputError
from rltab.io.formats.sources import from_columns
from rltab.io.formats.table import Source
from rltab.io.formats.text import HEADER_ROWS, header_rank, title_note
from rltab.io.schema.options import option
from rltab.io.schema.roles import shown

MOST_CELLS = 100_000_000  # of a sheet

logging.getLogger("fastexcel").addHandler(logging.NullHandler())  # it remarks on empty columns


def open_workbook(path: Path, name: str, expected: Mapping[str, str], sheet: str | None) -> Source:
    if zipfile.is_zipfile(path):
        _refuse_stray_cells(path, name)
    try:
        book = fastexcel.read_excel(path)
        texts = {
            title: book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string").to_arrow()
            for title in book.sheet_names
            if sheet in (None, title)
        }
        headers = {title: _best_header(text, expected) for title, text in texts.items()}
        ranks = {title: rank for title, (rank, _) in headers.items() if any(rank)}
        titles = [title for title, rank in ranks.items() if rank[0]] or list(ranks)
        if len(titles) != 1:
            raise InputError(
                f"{name}: {'several sheets hold' if titles else 'found no'} data; choose among "
                f"{shown(titles or book.sheet_names)} with {option('sheet')}"
            )
        title, row = titles[0], headers[titles[0]][1]
        # Loaded anew, because numbers that pass through text lose digits.
        typed = book.load_sheet(title, header_row=row, schema_sample_rows=None).to_arrow()
    except fastexcel.FastExcelError as error:
        raise InputError(f"{name} cannot be read: {str(error).splitlines()[0]}") from None
    columns = [
        (text[row].as_py() or "", _with_words(cells, text[row + 1 :]))
        for cells, text in zip(typed.columns, texts[title].columns, strict=True)
    ]
    source = from_columns(name, columns, f"Read sheet {title!r}.", *title_note(row))
    return replace(source, first_row=row + 2, typed=False)


def _refuse_stray_cells(path: Path, name: str) -> None:
    """The reader makes room for the rectangle round all values, and aborts Python if it cannot."""
    with zipfile.ZipFile(path) as book:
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


def _best_header(text: pa.RecordBatch, expected: Mapping[str, str]) -> tuple[tuple[int, int], int]:
    rows = zip(*(column.to_pylist() for column in text[:HEADER_ROWS].columns), strict=True)
    ranks = [header_rank([cell or "" for cell in row], expected) for row in rows] or [(0, 0)]
    return max(ranks), ranks.index(max(ranks))


def _with_words(typed: pa.Array, text: pa.Array) -> pa.Array:
    """Put back the NA and None that the typed load takes for empty, since they may be labels."""
    if typed.null_count <= text.null_count:
        return typed
    return pc.coalesce(typed.cast(pa.string()), text)
