"""Delimited text: CSV, TSV and their kin."""

import codecs
import csv
import io
import mmap
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.csv

from rltab.core.errors import InputError
from rltab.core.progress import Progress
from rltab.core.result import counted
from rltab.core.threads import parallel_map
from rltab.io.formats.interning import joined, shrunk, shrunk_by_arrow
from rltab.io.formats.scanning import Cells, plain_cells
from rltab.io.formats.table import Source, tidy
from rltab.io.schema.options import option
from rltab.io.schema.roles import key

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
HEADER_ROWS = 50  # how far down the column names may be
HEAD_BYTES = 1 << 20
BLOCK_BYTES = 8 << 20
WORTH_A_KERNEL = 4 << 20  # bytes


Bytes = TypeVar("Bytes", bound=bytes | mmap.mmap)


def file_bytes(path: Path) -> bytes | mmap.mmap:
    """Return a file's contents. A large one is mapped, which is quicker than a copy."""
    with path.open("rb") as file:
        if path.stat().st_size <= BLOCK_BYTES:
            return file.read()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def as_utf8(raw: Bytes, name: str, encoding: str | None = None) -> tuple[Bytes | bytes, str]:
    """Return a file's text as UTF-8, and the encoding that it had."""
    if encoding is not None:
        try:
            return str(raw, encoding).removeprefix("\ufeff").encode(), encoding
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{name}: {error}; check {option('encoding')}") from None
    if _is_plain_utf8(raw):
        return raw, "utf-8"
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(raw[:], user_encodings=["utf-8", "cp1252"])
    if decoded.contains_replacement_characters or decoded.unicode_markup is None:
        raise InputError(
            f"{name} is not text in a usual encoding; name it with {option('encoding')}"
        )
    return decoded.unicode_markup.encode(), str(decoded.original_encoding)


def _is_plain_utf8(raw: bytes | mmap.mmap) -> bool:
    """Check in place, since decoding a large file would take several times its size."""
    parts = [None, pa.py_buffer(np.array([0, len(raw)], np.int64)), pa.py_buffer(raw)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, parts).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return raw[:3] != codecs.BOM_UTF8


def header_rank(cells: Sequence[str], expected: Mapping[str, str]) -> tuple[int, int]:
    """Rank a row as the header: by the roles that it names, or failing that by its width."""
    roles = len({expected[name] for name in map(key, cells) if name in expected})
    return (roles, 0) if roles > 1 else (0, sum(bool(cell.strip()) for cell in cells))


def title_note(rows: int) -> tuple[str, ...]:
    return (f"Skipped {counted(rows, 'row')} above the column names.",) if rows else ()


def open_text(
    raw: bytes | mmap.mmap, name: str, expected: Mapping[str, str], encoding: str | None
) -> Source:
    data, encoding = as_utf8(raw, name, encoding)
    if b"\0" in data[:HEAD_BYTES]:
        raise InputError(
            f"{name} is not text in a usual encoding; save it as CSV, or name the encoding with "
            f"{option('encoding')}"
        )
    headers = list(_possible_headers(data[:HEAD_BYTES].decode(errors="ignore"), expected))
    if not headers:
        raise InputError(f"{name} is empty; it needs column names and at least one row")
    header = max(headers, key=lambda header: header.rank)
    return Source(
        name=name,
        header=header.names,
        load=_Body(data, name, header).load,
        first_row=header.row + 1,
        typed=False,
        separator=header.separator,
        notes=(
            f"Read as {encoding} text, separated by {SEPARATORS[header.separator]}.",
            *title_note(header.row - 1),
        ),
    )


class _Header(NamedTuple):
    rank: tuple[int, int]
    names: list[str]
    separator: str
    row: int  # from 1, as a spreadsheet counts
    stop: int  # the byte after it


def _possible_headers(head: str, expected: Mapping[str, str]) -> Iterator[_Header]:
    for separator in SEPARATORS:
        lines = io.StringIO(head, newline="")
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
        try:
            for row, cells in enumerate(islice(rows, HEADER_ROWS), 1):
                rank = header_rank(cells, expected)
                if rank[0] or (rank[1] and separator != " "):  # any title splits at spaces
                    stop = len(head[: lines.tell()].encode())
                    yield _Header(rank, [cell.strip() for cell in cells], separator, row, stop)
        except csv.Error:  # an endless cell, so this is not the separator
            continue


class _BadRowError(Exception):
    """Holds a row's place in its block, and what is wrong with it."""


class _Body:
    """The rows below the header. Blocks are parsed on threads, and shrunk as they come."""

    def __init__(self, data: bytes | mmap.mmap, name: str, header: _Header) -> None:
        self.data, self.name, self.header = data, name, header
        self.quoted = data.find(b'"', header.stop) >= 0
        names = header.names
        first_named = next(place for place, name in enumerate(names) if name)
        self.nameless = [place for place in range(first_named, len(names)) if not names[place]]

    def load(
        self, places: Sequence[int], numbers: Sequence[int], head: bool
    ) -> list[pa.ChunkedArray]:
        blocks = list(islice(self._blocks(HEAD_BYTES), 1) if head else self._blocks(BLOCK_BYTES))
        if self.header.separator == ";":
            numbers = ()  # 1.250 may be a thousand and more, so its spelling must be kept

        def shrink(block: tuple[int, int]) -> list[pa.Array] | _BadRowError:
            try:
                columns = self._shrunk(*block, places, numbers, compiled)
            except _BadRowError as error:
                return error
            progress.advance()
            self._release(*block)
            return columns

        compiled = not head and len(self.data) > WORTH_A_KERNEL
        parsed: list[list[pa.Array]] = []
        with Progress(f"reading {self.name}", len(blocks), "blocks") as progress:
            for result in parallel_map(shrink, blocks):
                if isinstance(result, _BadRowError):
                    above = self.header.row + sum(len(block[0]) for block in parsed)
                    row, problem = result.args
                    raise InputError(f"{self.name}, row {above + row + 1}: {problem}")
                parsed.append(result)
        return [
            joined([block[n] for block in parsed], place in numbers)
            for n, place in enumerate(places)
        ]

    def _shrunk(
        self, start: int, stop: int, places: Sequence[int], numbers: Sequence[int], compiled: bool
    ) -> list[pa.Array]:
        wanted = sorted({*places, *self.nameless})
        if not compiled:
            table = self._parse(start, stop, wanted)
            return [shrunk_by_arrow(table[str(place)], place in numbers) for place in places]
        shape = self.header.separator, len(self.header.names)
        cells = plain_cells(self.data, start, stop, *shape, wanted)
        if cells is None or any(np.diff(cells[place].bounds).any() for place in self.nameless):
            table = self._parse(start, stop, wanted)
            cells = {place: Cells.of(table[str(place)].chunks) for place in places}
        return [shrunk(cells[place], place in numbers) for place in places]

    def _blocks(self, size: int) -> Iterator[tuple[int, int]]:
        """Cut at line ends, but not inside quotes."""
        data, start = self.data, self.header.stop
        while start < len(data):
            stop = data.find(b"\n", start + size) + 1 or len(data)
            if self.quoted and self._count(b'"', start, stop) % 2:
                closed = re.compile(rb'[^"]*+"(?:[^"\n]++|"[^"]*+")*+\n').match(data, stop)
                stop = closed.end() if closed else len(data)
            yield start, stop
            start = stop

    def _release(self, start: int, stop: int) -> None:
        """Let go of a mapped file's pages once they are parsed."""
        if isinstance(self.data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            start -= start % mmap.PAGESIZE
            self.data.madvise(mmap.MADV_DONTNEED, start, stop - start)

    def _count(self, byte: bytes, start: int, stop: int) -> int:
        return int(np.count_nonzero(np.frombuffer(self.data, np.uint8)[start:stop] == ord(byte)))

    def _parse(self, start: int, stop: int, wanted: Sequence[int]) -> pa.Table:
        block = memoryview(self.data)[start:stop]
        try:
            table = self._cells(block, wanted)
        except pa.ArrowInvalid:  # some row has too few cells or too many
            table = self._cells(self._squared(block), wanted)
        multiline = self.quoted and len(table) < self._count(b"\n", start, stop - 1) + 1
        if multiline and self._count(b'"', start, stop) % 2:
            for _ in self._rows(block, strict=True):
                pass
        for place in self.nameless:
            if (cells := tidy(table[str(place)].combine_chunks())).null_count < len(cells):
                row = cells.is_valid().index(True).as_py()
                raise _BadRowError(row, self._shifted(cells[row].as_py()))
        return table

    def _cells(self, block: memoryview | bytes, places: Sequence[int]) -> pa.Table:
        names = [str(place) for place in range(len(self.header.names))]
        size = min(len(block) + 1, 1 << 30)  # all at once, since Arrow refuses a longer row
        return pyarrow.csv.read_csv(
            pa.py_buffer(block),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=size),
            pyarrow.csv.ParseOptions(
                delimiter=self.header.separator,
                quote_char=self.quoted and '"',
                newlines_in_values=self.quoted,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[place] for place in places],
            ),
        )

    def _rows(self, block: memoryview, *, strict: bool = False) -> Iterator[list[str]]:
        lines, separator = io.StringIO(str(block, "utf-8"), newline=""), self.header.separator
        done = 0
        try:
            for cells in csv.reader(
                lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict
            ):
                yield cells
                done += 1
        except csv.Error:
            raise _BadRowError(done, 'a quote (") is opened and never closed; close it') from None

    def _squared(self, block: memoryview) -> bytes:
        """Rewrite a block with each row as wide as the header."""
        width, out = len(self.header.names), io.StringIO()
        writer = csv.writer(out, delimiter=self.header.separator)
        for row, cells in enumerate(self._rows(block)):
            if surplus := [cell for cell in cells[width:] if cell.strip()]:
                raise _BadRowError(row, self._shifted(surplus[0]))
            writer.writerow(cells[:width] + [""] * (width - len(cells)))
        return out.getvalue().encode()

    def _shifted(self, cell: str) -> str:
        return (
            f"{cell!r} is under no column name, so the row's cells may have shifted. Put quotes "
            f"round any value that holds {self.header.separator!r}, or name the column"
        )
