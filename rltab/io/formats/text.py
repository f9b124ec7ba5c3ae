"""Delimited text: CSV, TSV and their kin.

A file is cut into blocks of whole rows. Each is decoded by one call and parsed by another, on
threads. Decoded all at once, it would keep the other threads waiting, and take up to four times
its size.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import compress, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rltab.core.errors import InputError
from rltab.core.result import counted
from rltab.core.threads import parallel_map
from rltab.io.formats.files import File, Hints, decoded
from rltab.io.formats.stacking import load_parts
from rltab.io.formats.table import Source, array_of, narrowed, tidy
from rltab.io.schema.names import key
from rltab.io.schema.options import option

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
HEADER_ROWS = 50  # how far down the column names may be
HEAD_LENGTH = 1 << 20  # bytes, as are the next two
BLOCK_LENGTH = 4 << 20
SMALL_LENGTH = 1 << 18  # up to here every cell keeps its spelling, for messages to quote
_OPEN_QUOTE = 'a quote (") is opened and never closed; close it'
_LINE_END = re.compile(rb"\n|\Z")


def open_text(file: File, hints: Hints, *, is_wide: bool = False) -> Source:
    """Open delimited text, whose header is the row that names the most roles.

    Text that `is_wide` (UTF-16 or 32), or in a given encoding, is recoded so that it can be cut.
    """
    raw, original = file.read(), None
    if is_wide or hints.encoding is not None:
        text, original = decoded(raw, file.name, hints.encoding)
        raw = text.encode()
    blocks = _blocks(memoryview(raw))
    text, encoding = decoded(blocks[0], file.name)
    if (nul := text.find("\0", 0, HEAD_LENGTH)) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise InputError(
            f"{file.name} has a NUL byte on line {line}, so it is not plain text; save it as CSV "
            f"or Parquet, or if it is UTF-16 with no mark, say {option('encoding', 'utf-16-le')}"
        )
    headers = list(_possible_headers(text[:HEAD_LENGTH], hints.expected))
    if not headers:
        raise InputError(f"{file.name} is empty; it needs column names and at least one row")
    header = max(headers, key=lambda header: header.rank)
    return Source(
        name=file.name,
        header=header.names,
        load=_Body(blocks, file.name, header).load,
        first_row=header.row + 1,
        typed=False,
        separator=header.separator,
        is_for_spreadsheets=raw[:3] == codecs.BOM_UTF8 or (original or encoding) != "utf-8",
        notes=(
            f"Read as {original or encoding} text, separated by {SEPARATORS[header.separator]}.",
            *title_note(header.row - 1),
        ),
    )


def _blocks(raw: memoryview) -> list[memoryview]:
    """Cut at line ends, but not inside quotes. The first block is short, to serve as the head."""
    starts = range(min(HEAD_LENGTH, BLOCK_LENGTH), len(raw), BLOCK_LENGTH)
    cuts = sorted({0, len(raw), *(next(_LINE_END.finditer(raw, at)).end() for at in starts)})
    octets = np.frombuffer(raw, np.uint8)
    quotes = parallel_map(
        lambda span: np.count_nonzero(octets[slice(*span)] == ord('"')), pairwise(cuts[:-1])
    )
    cuts = [0, *compress(cuts[1:], np.cumsum(quotes) % 2 == 0), len(raw)]
    return [raw[start:stop] for start, stop in pairwise(cuts)]


def header_rank(cells: Sequence[str], expected: Mapping[str, str]) -> tuple[int, int]:
    """Rank a row as the header: by the roles that it names, or failing that by its width.

    One role could be a cell of data by chance, so it counts only if no other is expected. In the
    width, a word counts for more than a number.
    """
    roles = len({expected[name] for name in map(key, cells) if name in expected})
    if roles > 1:
        return roles, 0
    width = sum(1 + 2 * any(map(str.isalpha, cell)) for cell in cells if cell.strip())
    return roles * (len(set(expected.values())) == 1), width


def title_note(rows: int) -> tuple[str, ...]:
    """Return the note, if one is due, that `rows` rows above the header were skipped."""
    return (f"Skipped {counted(rows, 'row')} above the column names.",) if rows else ()


class _Header(NamedTuple):
    rank: tuple[int, int]
    names: list[str]
    separator: str
    row: int  # from 1, as a spreadsheet counts
    stop: int  # the character after it


def _rows(lines: Any, separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")


def _possible_headers(head: str, expected: Mapping[str, str]) -> Iterator[_Header]:
    for separator in SEPARATORS:
        lines = io.StringIO(head, newline="")
        try:
            for row, cells in enumerate(islice(_rows(lines, separator), HEADER_ROWS), 1):
                rank = header_rank(cells, expected)
                if rank[0] > 1 or (rank[1] and separator != " "):  # any title splits at spaces
                    names = [cell.strip() for cell in cells]
                    yield _Header(rank, names, separator, row, lines.tell())
        except csv.Error:  # an endless cell, so this is not the separator
            continue


class _Body:
    """The rows below the header."""

    def __init__(self, blocks: list[memoryview], name: str, header: _Header) -> None:
        self.blocks, self.name, self.header = blocks, name, header
        names = header.names
        first_named = next(place for place, name in enumerate(names) if name)
        self.nameless = [place for place in range(first_named, len(names)) if not names[place]]

    def load(
        self, places: Sequence[int], numbers: Sequence[int], head: bool
    ) -> list[pa.ChunkedArray]:
        is_large = not head and sum(map(len, self.blocks)) > SMALL_LENGTH
        if self.header.separator == ";":
            numbers = ()  # 1.250 may be a thousand and more, so its spelling must be kept

        def load_block(block: int, places: Sequence[int], numbers: Sequence[int]) -> list[Any]:
            table = self._checked_cells(block, places)
            columns = [_whole(table[str(place)]) for place in places]
            if not is_large:
                return [cells.dictionary_encode() for cells in columns]
            return [_compact(cells, p in numbers) for p, cells in zip(places, columns, strict=True)]

        loaders = [partial(load_block, block) for block in range(1 if head else len(self.blocks))]
        return load_parts(self.name, loaders, places, numbers)

    def _checked_cells(self, block: int, places: Sequence[int]) -> pa.Table:
        """Return a block's columns, with short rows padded. Refuse a value under no name."""
        separator, width = self.header.separator, len(self.header.names)
        table, uneven, is_closed = self._cells(block, sorted({*places, *self.nameless}))
        if not is_closed:
            last = len(table) + len(uneven) - 1
            raise self._error(block, last, _OPEN_QUOTE)
        strays = []
        if uneven:
            try:
                rows = dict(zip(uneven, _rows(uneven.values(), separator), strict=True))
            except (csv.Error, ValueError):
                row = min(uneven, key=lambda row: (uneven[row].count('"') % 2 == 0, row))
                raise self._error(block, row, _OPEN_QUOTE) from None
            strays += [(row, c) for row in rows for c in rows[row][width:] if c.strip()]
            table = _with_rows(table, rows)
        for place in self.nameless:
            if (cells := tidy(table[str(place)].combine_chunks())).null_count < len(cells):
                row = cells.is_valid().index(True).as_py()
                strays.append((row, cells[row].as_py()))
        if strays:
            row, cell = min(strays, key=lambda stray: stray[0])
            raise self._error(
                block,
                row,
                f"{cell!r} is under no column name, so the row's cells may have shifted. Put "
                f"quotes round any value that holds {separator!r}, or name the column",
            )
        return table

    def _cells(self, block: int, places: Sequence[int]) -> tuple[pa.Table, dict[int, str], bool]:
        """Return the rows as wide as the header, the others by place, and whether quotes close."""
        names = [str(place) for place in range(len(self.header.names))]
        uneven: dict[int, str] = {}

        def set_aside(row: Any) -> str:
            uneven[row.number - 1] = row.text
            return "skip"

        # Arrow lets an open quote swallow all that follows, so a last row of ours shows one up.
        last = self.header.separator * len(names)
        text = decoded(self.blocks[block], self.name)[0][0 if block else self.header.stop :]
        data = (text + "\n" * (text[-1:] not in "\n") + last).encode()
        is_quoted = '"' in text
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=min(len(data) + 1, 1 << 30)
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.header.separator,
                quote_char=is_quoted and '"',
                newlines_in_values=is_quoted,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[place] for place in places],
            ),
        )
        return table, uneven, uneven.pop(len(table) + len(uneven) - 1, None) == last

    def _error(self, block: int, row: int, problem: str) -> InputError:
        row += self.header.row + 1
        for earlier in range(block):
            table, uneven, _ = self._cells(earlier, [0])
            row += len(table) + len(uneven)
        return InputError(f"{self.name}, row {row}: {problem}")


def _with_rows(table: pa.Table, rows: dict[int, list[str]]) -> pa.Table:
    """Put the rows that were set aside back in their places."""
    columns = {
        str(place): [cells[place] if place < len(cells) else "" for cells in rows.values()]
        for place in map(int, table.column_names)
    }
    was_aside = np.zeros(len(table) + len(rows), bool)
    was_aside[list(rows)] = True
    places = np.where(was_aside, len(table) + was_aside.cumsum(), (~was_aside).cumsum()) - 1
    return pa.concat_tables([table, pa.table(columns)]).take(places)


def _whole(cells: pa.ChunkedArray) -> pa.Array:
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()  # which copies


def _compact(text: pa.Array, is_numeric: bool) -> pa.Array:
    """Return a block's cells as numbers where nothing is lost, or else as a dictionary."""
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    lengths = np.diff(bounds)
    try:
        if is_numeric:
            gaps = (lengths == 0) | array_of(pc.equal(text, "NA"))
            filled = pc.if_else(gaps, None, text) if gaps.any() else text
            filled[:100].cast(pa.float64())  # Arrow is slow to fail on every cell
            return filled.cast(pa.float64())
        if lengths.all() and pc.all(pc.ascii_is_decimal(text[:100])).as_py():
            first = np.frombuffer(data, np.uint8).take(bounds[:-1])
            if ((first > ord("0")) | (lengths == 1)).all():  # so that 007 and +7 are not 7
                return pa.array(narrowed(text.cast(pa.int64()).to_numpy()))
    except pa.ArrowInvalid:
        pass
    coded = text.dictionary_encode()
    indices = narrowed(coded.indices.to_numpy(), len(coded.dictionary))
    return pa.DictionaryArray.from_arrays(indices, coded.dictionary, safe=False)
