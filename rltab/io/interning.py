"""Shrinking a block of text cells to numbers, or to indices into the distinct cells.

Arrow's `dictionary_encode` takes as long as parsing the file. Labels are short, so a kernel
that compares them a word at a time is over twice as quick.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rltab.core.arrays import Codes, Indices
from rltab.core.jit import inline, kernel

WORTH_A_KERNEL = 100_000  # rows; a small file should not wait for compiling
FEW_CELLS = 8192  # past this many distinct ones, numbers are quicker to convert than to look up
Words = NDArray[np.uint64]


def shrunk(cells: pa.ChunkedArray, numeric: bool) -> pa.Array:
    """Shrink one block of a column. Unless it is `numeric`, every cell keeps its spelling."""
    small = interned(cells, FEW_CELLS)
    if small is None and (numbers := _numbers(cells.combine_chunks(), numeric)) is not None:
        return numbers
    return interned(cells) if small is None else small


def joined(blocks: list[pa.Array], numeric: bool) -> pa.ChunkedArray:
    """Bring a column's blocks to one type."""
    coded = [block for block in blocks if pa.types.is_dictionary(block.type)]
    if len(coded) < len(blocks):
        plain = [
            _numbers(b.dictionary_decode(), numeric) if pa.types.is_dictionary(b.type) else b
            for b in blocks
        ]
        if all(block is not None for block in plain):
            return pa.chunked_array(plain)
        coded = [block.cast(pa.string()).dictionary_encode() for block in blocks]
    widest = max(coded, key=lambda block: block.type.bit_width).type if coded else pa.string()
    return pa.chunked_array([block.cast(widest) for block in coded], widest)


def _numbers(text: pa.Array, numeric: bool) -> pa.Array | None:
    lengths = pc.binary_length(text)
    if not numeric:  # only whole numbers that would be printed the same again
        padded = pc.and_(pc.starts_with(text, "0"), pc.greater(lengths, 1))
        if padded.true_count or pc.ascii_is_decimal(text).false_count:
            return None
    elif pc.min(lengths).as_py() == 0:
        text = pc.if_else(pc.equal(lengths, 0), None, text)
    try:
        return text.cast(pa.float64() if numeric else pa.int32())
    except pa.ArrowInvalid:
        return None


def interned(cells: pa.ChunkedArray, most: int | None = None) -> pa.DictionaryArray | None:
    """Return cells, none null, as indices into the distinct ones; None if there are over `most`."""
    if len(cells) < WORTH_A_KERNEL:
        coded = cells.combine_chunks().dictionary_encode()
        if most is not None and len(coded.dictionary) > most:
            return None
        return coded.cast(pa.dictionary(_narrowest(len(coded.dictionary)), pa.string()))
    padded = pa.concat_arrays([*cells.chunks, pa.array([" " * 16])])  # for reads past a cell's end
    _, offsets, data = padded.buffers()
    bounds = np.frombuffer(offsets, np.uint32, len(cells) + 1)
    words = np.ndarray(data.size - 7, "<u8", data, strides=(1,))  # one that starts at each byte
    codes, bits = np.empty(len(cells), np.int32), 15
    while True:
        first = np.empty(1 << (bits - 2), np.int32)  # a table a quarter full seldom collides
        count = _intern(bounds, words, bits, codes, first)
        if most is not None and (len(first) + 1 if count < 0 else count) > most:
            return None
        if count >= 0:
            indices = pa.array(codes).cast(_narrowest(count), safe=False)
            return pa.DictionaryArray.from_arrays(indices, padded.take(first[:count]), safe=False)
        bits = min(bits + 4, len(cells).bit_length() + 2)


def _narrowest(count: int) -> pa.DataType:
    return pa.from_numpy_dtype(np.min_scalar_type(-count - 1))


@inline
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
        start: Any = np.int64(bounds[row])
        length: Any = np.int64(bounds[row + 1]) - start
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
                seen = np.int64(bounds[other])
                same = bounds[other + 1] - seen == length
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
