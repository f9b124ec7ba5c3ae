"""Finding the cells in a block of plain rows, without copying them.

Arrow's parser copies every cell twice, which is most of the time that a large file takes. It
remains the judge of all that is not plain: ragged rows, and quotes with a job to do.
"""

from collections.abc import Sequence
from mmap import mmap
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rltab.core.arrays import Counts, Indices, frozen, unsigned
from rltab.core.jit import kernel
from rltab.io.formats.table import pooled

SPARE_BYTES = 16  # kernels read whole words, and so past a cell's end
MOST_BYTES = 2**31 - 1 - SPARE_BYTES  # Arrow's offsets have 32 bits
WINDOW = 1 << 19  # bytes that stay in cache while they are compared
LINE_FEED, RETURN, QUOTE = b'\n\r"'
Octets = NDArray[np.uint8]
Words = NDArray[np.uint64]

# No two powers of 2 leave the same remainder by 67, so the remainder tells which bit is set.
_BIT_PLACE = np.zeros(67, np.uint8)
_BIT_PLACE[[2**place % 67 for place in range(64)]] = range(64)


class Cells(NamedTuple):
    """Cell i is `data[bounds[i, 0]:bounds[i, 1]]`. They lie in order, before `SPARE_BYTES` more."""

    data: Octets
    bounds: Indices

    @classmethod
    def of(cls, text: Sequence[pa.Array]) -> Self:
        padded = pa.concat_arrays([*text, pa.array([" " * SPARE_BYTES])])
        _, offsets, data = padded.buffers()
        marks = np.frombuffer(offsets, np.uint32, len(padded))
        return cls(frozen(np.frombuffer(data, np.uint8)), np.column_stack((marks[:-1], marks[1:])))

    def text(self, rows: NDArray[Any] | None = None) -> pa.Array:
        """Return a copy of some cells, or all. To Arrow, what lies between two is one more."""
        rows = np.arange(len(self.bounds), dtype=np.uint32) if rows is None else rows
        buffers = [None, pa.py_buffer(self.bounds), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.string(), self.bounds.size - 1, buffers).take(2 * rows)


def plain_cells(
    file: bytes | mmap, start: int, stop: int, separator: str, width: int, places: Sequence[int]
) -> dict[int, Cells] | None:
    """Return the columns at `places` of the rows in `file[start:stop]`, if those are plain.

    Each must have `width` cells, and quotes may only wrap a whole cell that has no need of them.
    """
    if stop - start >= MOST_BYTES:
        return None
    if stop + SPARE_BYTES > len(file):
        file = file[start:stop].removesuffix(b"\n") + b"\n" + bytes(SPARE_BYTES)
        start, stop = 0, len(file) - SPARE_BYTES
    data = frozen(np.frombuffer(file, np.uint8, stop + SPARE_BYTES - start, start))
    block = data[:-SPARE_BYTES]
    marks, (rows, returns, quotes) = _marks(block, ord(separator))
    if rows * width > len(block) or block[-1] != LINE_FEED:
        return None
    slots = np.full(width, -1)
    slots[list(places)] = np.arange(len(places))
    bounds = pooled(len(places) * rows * 2, np.uint32).reshape(-1, rows, 2)
    if _bound(block, marks, slots, returns + quotes > 0, bounds) != returns + quotes:
        return None
    return {place: Cells(data, bounds[slot]) for slot, place in enumerate(places)}


def _marks(block: Octets, separator: int) -> tuple[Words, list[int]]:
    """Return a bit for each byte that closes a cell, and count line feeds, returns and quotes."""
    marks, counts = np.zeros(-(-len(block) // 64), "<u8"), np.zeros(3, np.int64)
    for first in range(0, len(block), WINDOW):
        window = block[first : first + WINDOW]
        found = [window == byte for byte in (LINE_FEED, RETURN, QUOTE)]
        counts += [np.count_nonzero(each) for each in found]
        bits = np.packbits(found[0] | (window == separator), bitorder="little")
        marks.view(np.uint8)[first // 8 :][: len(bits)] = bits
    return marks, counts.tolist()


@kernel
def _bound(block: Octets, marks: Words, slots: Counts, trims: bool, bounds: Indices) -> int:
    """Fill in `bounds`, given a bit for each byte that closes a cell. The last closes a row.

    Return how many returns and quotes were trimmed from the cells, or -1 if a row is ragged.
    """
    row = column = trimmed = 0
    start: Any = 0
    for word in range(marks.size):
        bits = marks[word]
        while bits:
            rest = bits & (bits - np.uint64(1))
            stop: Any = 64 * word + np.int64(_BIT_PLACE[(bits ^ rest) % np.uint64(67)])
            first, closes = start, block[unsigned(stop)] == LINE_FEED
            bits, start = rest, stop + 1
            if closes != (column == slots.size - 1):
                return -1
            if trims:
                if closes and stop > first and block[stop - 1] == RETURN:
                    stop, trimmed = stop - 1, trimmed + 1
                if stop - first > 1 and block[first] == QUOTE and block[stop - 1] == QUOTE:
                    first, stop, trimmed = first + 1, stop - 1, trimmed + 2
            slot = slots[unsigned(column)]
            if slot >= 0:
                bounds[unsigned(slot), unsigned(row), 0] = first
                bounds[unsigned(slot), unsigned(row), 1] = stop
            column += 1
            if closes:
                row, column = row + 1, 0
    return trimmed
