"""Shrinking a block of text cells to numbers, or to indices into the distinct cells.

Arrow's `dictionary_encode` takes as long as parsing the file. Labels are short, so a kernel
that compares them a word at a time is over twice as quick.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rltab.core.arrays import Codes, Indices, unsigned
from rltab.core.jit import kernel, lean_kernel
from rltab.io.formats.scanning import Cells, Octets, Words
from rltab.io.formats.table import narrowed, pooled

FEW_CELLS = 8192  # past this many distinct ones, numbers are quicker to convert than to look up


def shrunk(cells: Cells, numeric: bool) -> pa.Array:
    """Shrink one block of a column. Unless it is `numeric`, every cell keeps its spelling."""
    small = interned(cells, FEW_CELLS)
    if small is None and (numbers := _numbers(cells, numeric)) is not None:
        return numbers
    return interned(cells) if small is None else small


def shrunk_by_arrow(cells: pa.ChunkedArray, numeric: bool) -> pa.Array:
    """Do so for a small file, which should not wait for compiling."""
    coded = (text := cells.combine_chunks()).dictionary_encode()
    is_varied = numeric and len(coded.dictionary) > FEW_CELLS
    return numbers if is_varied and (numbers := _decimals(text)) is not None else coded


def joined(blocks: list[pa.Array], numeric: bool) -> pa.ChunkedArray:
    """Bring a column's blocks to one type."""
    coded = [block for block in blocks if pa.types.is_dictionary(block.type)]
    if len(coded) < len(blocks):
        plain = [_decoded(b, numeric) if pa.types.is_dictionary(b.type) else b for b in blocks]
        if all(block is not None for block in plain):
            return pa.chunked_array(plain)
        coded = [block.dictionary_encode() for block in blocks]
    if not coded:
        return pa.chunked_array([], pa.string())
    widest = max((block.type.index_type for block in coded), key=lambda kind: kind.bit_width)
    return pa.chunked_array([block.cast(pa.dictionary(widest, pa.string())) for block in coded])


def _decoded(block: pa.DictionaryArray, numeric: bool) -> pa.Array | None:
    distinct = block.dictionary
    numbers = _decimals(distinct) if numeric else _numbers(Cells.of([distinct]), numeric)
    return None if numbers is None else numbers.take(block.indices)


def _numbers(cells: Cells, numeric: bool) -> pa.Array | None:
    if numeric:
        return _decimals(cells.text())
    numbers = pooled(len(cells.bounds), np.int32)
    return pa.array(numbers) if _whole_numbers(*cells, numbers) else None


def _decimals(text: pa.Array) -> pa.Array | None:
    lengths = pc.binary_length(text)
    if pc.min(lengths).as_py() == 0:
        text = pc.if_else(pc.equal(lengths, 0), None, text)
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def interned(cells: Cells, most: int | None = None) -> pa.DictionaryArray | None:
    """Return cells as indices into the distinct ones; None if there are over `most`."""
    data, bounds = cells
    words = np.ndarray(data.size - 7, "<u8", data, strides=(1,))  # one that starts at each byte
    codes, bits = pooled(len(bounds), np.int32), 15
    while True:
        first = np.empty(1 << (bits - 2), np.int32)  # a table a quarter full seldom collides
        count = _intern(bounds, words, bits, codes, first)
        if most is not None and (len(first) + 1 if count < 0 else count) > most:
            return None
        if count >= 0:
            indices = pa.array(narrowed(codes, count))
            return pa.DictionaryArray.from_arrays(indices, cells.text(first[:count]), safe=False)
        bits = min(bits + 4, len(bounds).bit_length() + 2)


@kernel
def _whole_numbers(data: Octets, bounds: Indices, numbers: Codes) -> bool:
    """Fill in `numbers`, if each cell is a count that would be printed the same again."""
    for row in range(numbers.size):
        start, stop = bounds[row, 0], bounds[row, 1]
        if stop == start or stop > start + 9 or (data[start] == 48 and stop > start + 1):
            return False
        number: Any = 0
        for byte in range(unsigned(start), unsigned(stop)):
            if not 48 <= data[byte] <= 57:
                return False
            number = 10 * number + np.int64(data[byte]) - 48
        numbers[row] = number
    return True


@lean_kernel
def _first_bytes(word: np.uint64, count: int) -> np.uint64:
    """Keep `count` of a word's bytes: at least none, and at most seven."""
    return word & ((np.uint64(1) << np.uint64(8 * max(0, min(count, 7)))) - np.uint64(1))


@kernel
def _intern(bounds: Indices, words: Words, bits: int, codes: Codes, first: Codes) -> int:
    """Fill in each row's code and each code's first row. Return their count, or -1 if too many."""
    mixer, mask = np.uint64(0x9E3779B97F4A7C15), np.uint64((1 << bits) - 1)
    slots = np.zeros(1 << bits, np.uint32)  # 1 + a code
    heads = np.empty((first.size + 1, 2), np.uint64)  # a cell's first 14 bytes, and its length
    count = 0
    for row in range(codes.size):
        start: Any = np.int64(bounds[row, 0])
        length: Any = np.int64(bounds[row, 1]) - start
        one = _first_bytes(words[np.uint64(start)], length) | np.uint64(min(length, 127) << 56)
        two = _first_bytes(words[np.uint64(start + 7)], length - 7)
        mixed = (one * mixer) ^ two
        for done in range(14, length, 7):
            mixed = (mixed * mixer) ^ _first_bytes(words[np.uint64(start + done)], length - done)
        slot = ((mixed ^ (mixed >> np.uint64(29))) * mixer) >> np.uint64(64 - bits)
        while slots[slot]:
            same = heads[slots[slot], 0] == one and heads[slots[slot], 1] == two
            if same and length > 14:
                other = first[slots[slot] - 1]
                seen = np.int64(bounds[other, 0])
                same = bounds[other, 1] - seen == length
                for done in range(14, length * same, 7):
                    differs = words[np.uint64(start + done)] ^ words[np.uint64(seen + done)]
                    same &= _first_bytes(differs, length - done) == 0
            if same:
                break
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot]:
            if count == first.size:
                return -1
            first[count] = row
            count += 1
            slots[slot], heads[count, 0], heads[count, 1] = count, one, two
        codes[row] = slots[slot] - 1
    return count
