"""Columns of cells from any source, which know where in it each row lies.

Logs repeat a few values many times. So a column is split into its distinct cells and an index
for each row: cells are parsed once each, and the result is then spread over the rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rltab.core.arrays import Counts, Mask
from rltab.core.errors import InputError
from rltab.core.threads import parallel_map

HEAD_ROWS = 50_000
ERROR_CELL = r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)"
PIECE_ROWS = 1 << 18  # indices are widened before use, and this many stay in cache


@dataclass(frozen=True, kw_only=True)
class Source:
    """A table that has been opened but not yet read.

    `load(places, numbers, head)` returns the columns at `places` in the header. Those also in
    `numbers` are expected to be numeric, and with `head` the first rows are enough.
    """

    name: str
    header: list[str]
    load: Callable[[Sequence[int], Sequence[int], bool], list[pa.ChunkedArray]]
    first_row: int = 0  # the number by which the user knows the first row of data
    typed: bool = True  # false where a number and its spelling are the same thing
    separator: str = ""
    notes: tuple[str, ...] = ()
    kept: Counts | None = None  # the rows that are left once empty ones are dropped
    has_error_cells: bool = False  # as a spreadsheet's formulas leave them
    parts: Sequence[Part] = ()  # the files that it joins, known once they are loaded
    stored: Callable[[], pa.Table] | None = None  # reads it whole, in the file's own types
    is_for_spreadsheets: bool = False  # a workbook, or text in an encoding that they write

    def error(self, problem: str) -> InputError:
        """Return an error about the table as a whole."""
        return InputError(f"{self.name}: {problem}")

    def locate(self, row: int) -> tuple[str, int]:
        """Return the file that holds a loaded row, and the number by which the user knows it."""
        row = int(row if self.kept is None else self.kept[row])
        for start, source in reversed(self.parts):
            if start <= row:
                return source.locate(row - start)
        return self.name, self.first_row + row

    def row_number(self, row: int) -> str:
        """Return what follows "row" in a message: its number, and its file if there are several."""
        name, number = self.locate(row)
        return f"{number} of {name}" if self.parts else str(number)


class Part(NamedTuple):
    """One of several files, and the row of the joined table at which it starts."""

    start: int
    source: Source


class _Split(NamedTuple):
    """Row i of a piece holds `values[slots[offset + indices[i]]]`."""

    values: pa.Array
    slots: NDArray[Any]
    pieces: list[tuple[NDArray[Any], int]]  # (indices, offset)


class Column:
    """A column's cells, with its distinct `values` and a way to `spread` results over the rows."""

    def __init__(self, source: Source, place: int, cells: pa.ChunkedArray) -> None:
        self.source, self.place, self.cells = source, place, cells
        self.name = source.header[place]
        self._known: _Split | None = None

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def _split(self) -> _Split:
        # Not cached_property, whose lock in Python 3.11 makes all columns take turns.
        if self._known is None:
            self._known = self._make_split()
        return self._known

    def _make_split(self) -> _Split:
        try:
            split = _split_integers(self.cells) or _split_any(self.cells, self.source.typed)
        except pa.ArrowNotImplementedError:
            problem = f"column {self.name!r} holds {self.cells.type}; give it one value a cell"
            raise self.source.error(problem) from None
        return split._replace(values=tidy(split.values))

    @property
    def values(self) -> pa.Array:
        """The cells that occur, trimmed and normalised, with null for an empty one."""
        return self._split.values

    def spread(self, per_value: NDArray[Any]) -> NDArray[Any]:
        """Return, for each row, the entry of `per_value` that belongs to its cell."""
        table, pieces = per_value[self._split.slots], self._split.pieces
        result = np.empty(len(self), per_value.dtype)
        is_same = table.dtype.kind == "i" and np.array_equal(table, np.arange(len(table)))
        stops = np.cumsum([len(indices) for indices, _ in pieces])

        def fill(piece: int) -> None:
            indices, offset = pieces[piece]
            out = result[stops[piece] - len(indices) : stops[piece]]
            if is_same and not offset:
                out[:] = indices
            else:
                np.take(table[offset:], indices, out=out, mode="clip")

        parallel_map(fill, range(len(pieces)))
        return result

    def rows_with(self, per_value: Mask) -> Mask:
        """Mark the rows whose cell is one of the marked `values`."""
        return self.spread(per_value) if per_value.any() else np.zeros(len(self), bool)

    def empty(self) -> Mask:
        """Mark the rows whose cell is empty."""
        return self.rows_with(array_of(self.values.is_null()))

    def with_values(self, values: pa.Array) -> Column:
        """Return the column with a replacement for each of `values`."""
        column = Column(self.source, self.place, self.cells)
        column._known = self._split._replace(values=values)
        return column

    def without(self, per_value: Mask) -> Column:
        """Return the column with some of its values made empty."""
        return self.with_values(pc.if_else(per_value, None, self.values))

    def only(self, rows: Counts) -> Column:
        """Return the column with no value but those that `rows` hold."""
        unused = np.ones(len(self.values), bool)
        unused[self.spread(np.arange(len(unused), dtype=np.int32))[rows]] = False
        return self.without(unused)

    def cell(self, row: int) -> Any:
        """Return a row's cell as it was written."""
        return self.cells[int(row)].as_py()

    def error(self, row: int, problem: str) -> InputError:
        """Return an error that names the file, the column and the row."""
        file, number = self.source.locate(row)
        return InputError(f"{file}, column {self.name!r}, row {number}: {problem}")

    def refuse(self, per_value: Mask, problem: str) -> None:
        """Name the first row whose cell is marked, if there is one."""
        if (rows := self.rows_with(per_value)).any():
            row = int(rows.argmax())
            raise self.error(row, f"{self.cell(row)!r} {problem}")


def load_columns(
    source: Source, places: Sequence[int], numbers: Sequence[int] = (), noun: str = "log"
) -> tuple[dict[int, Column], int]:
    """Return columns by place, less the rows that are empty in all, and how many those were."""
    loaded = dict(zip(places, source.load(places, numbers, False), strict=True))
    columns = {place: Column(source, place, cells) for place, cells in loaded.items()}
    coded = [column for column in columns.values() if pa.types.is_dictionary(column.cells.type)]
    parallel_map(lambda column: column.values, coded)  # merges each one's blocks
    pa.default_memory_pool().release_unused()
    for column in columns.values() if source.has_error_cells else ():
        if is_text(column.values.type):
            problem = "is a spreadsheet's error; mend the formula, or clear the cell for a gap"
            column.refuse(matches(column.values, ERROR_CELL), problem)
    blank = np.ones(len(loaded[places[0]]), bool)
    for column in columns.values():
        if blank.any():
            blank &= column.empty()
    if blank.all():
        raise source.error(f"the {noun} is empty; it needs at least one row below the column names")
    if blank.any():
        source = replace(source, kept=np.flatnonzero(~blank))
        columns = {
            place: Column(source, place, cells.filter(~blank)) for place, cells in loaded.items()
        }
    return columns, int(blank.sum())


def array_of(cells: pa.Array) -> NDArray[Any]:
    """Return Arrow cells as a NumPy array, which may be read-only."""
    return cells.to_numpy(zero_copy_only=False)


def narrowed(numbers: NDArray[Any], largest: int | None = None) -> NDArray[Any]:
    """Return whole numbers from 0 in the narrowest signed type, and any others as they are."""
    if largest is None:  # the bits of them all are as wide as the largest, or negative
        largest = int(np.bitwise_or.reduce(numbers, None)) if numbers.dtype == np.int64 else -1
    if largest < 0:
        return numbers
    kind = np.min_scalar_type(-largest - 1)
    room = pa.allocate_buffer(numbers.size * kind.itemsize)  # unlike NumPy's, it can be handed back
    narrow = np.frombuffer(room, kind).reshape(numbers.shape)
    narrow[:] = numbers
    return narrow


def is_text(kind: pa.DataType) -> bool:
    """Is it one of Arrow's string types?"""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_number(kind: pa.DataType) -> bool:
    """Is it an integer, floating or decimal type?"""
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def matches(text: pa.Array, pattern: str) -> Mask:
    """Mark the cells that fit `pattern` from end to end."""
    return array_of(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))


def tidy(values: pa.Array) -> pa.Array:
    """Return text trimmed and normalised (NFKC), with null for empty text and for NaN."""
    if pa.types.is_floating(values.type):
        return pc.if_else(pc.is_nan(values), None, values)
    if not is_text(values.type):
        return values
    text = values.cast(pa.string())
    if pc.all(pc.ascii_is_alnum(text)).as_py():
        return text
    # Zero-width marks come with pasted text. Quotes after a space are not seen as quotes by
    # the CSV parser.
    text = pc.replace_substring_regex(text, r"[\x{200B}\x{FEFF}]", "")
    text = pc.replace_substring_regex(text, r'^ +"(.*)" *$', r"\1")
    text = pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC"))
    return pc.if_else(pc.equal(text, ""), None, text)


def _pieces(indices: NDArray[Any], offset: int) -> list[tuple[NDArray[Any], int]]:
    starts = range(0, len(indices), PIECE_ROWS)
    return [(indices[start : start + PIECE_ROWS], offset) for start in starts]


def _used(pieces: list[tuple[NDArray[Any], int]], size: int, slots: Any = None) -> Mask:
    """Mark the values that some row holds. Often the first rows show that all are."""
    used = np.zeros(size, bool)

    def mark(piece: tuple[NDArray[Any], int]) -> None:
        if not used.all():
            indices, offset = piece[0].astype(np.intp), piece[1]
            used[indices if slots is None else slots[offset:][indices]] = True

    parallel_map(mark, pieces)
    return used


def _split_integers(cells: pa.ChunkedArray) -> _Split | None:
    """Small whole numbers are their own indices, which spares hashing them."""
    if not pa.types.is_signed_integer(cells.type) or cells.null_count or not len(cells):
        return None
    pieces = [piece for chunk in cells.chunks for piece in _pieces(chunk.to_numpy(), 0)]
    lows, highs = zip(*parallel_map(lambda p: (p[0].min(), p[0].max()), pieces), strict=True)
    if min(lows) < 0 or max(highs) > len(cells):
        return None
    used = _used(pieces, int(max(highs)) + 1)
    return _Split(pa.array(np.flatnonzero(used)), np.maximum(np.cumsum(used) - 1, 0), pieces)


def _split_any(cells: pa.ChunkedArray, may_list_unused: bool) -> _Split:
    chunks = cells.chunks
    if not pa.types.is_dictionary(cells.type):
        kind = pa.string() if cells.type in (pa.null(), pa.string_view()) else cells.type
        chunks = parallel_map(lambda chunk: chunk.cast(kind).dictionary_encode(), chunks)
        may_list_unused = False
    pieces, listed, size = [], [], 0
    for chunk in chunks:
        indices, dictionary = chunk.indices, chunk.dictionary
        if dictionary.type == pa.string_view():
            dictionary = dictionary.cast(pa.string())
        if indices.null_count:
            indices = indices.cast(pa.int32()).fill_null(len(dictionary))
            dictionary = pa.concat_arrays([dictionary, pa.nulls(1, dictionary.type)])
        pieces += _pieces(indices.to_numpy(), size)
        listed.append(dictionary)
        size += len(dictionary)
    merged = pa.concat_arrays(listed).dictionary_encode(null_encoding="encode")
    values, slots = merged.dictionary, merged.indices.to_numpy()
    if may_list_unused:  # as a categorical column does
        used = _used(pieces, len(values), slots)
        values, slots = values.filter(used), np.maximum(np.cumsum(used) - 1, 0)[slots]
    return _Split(values, slots, pieces)
