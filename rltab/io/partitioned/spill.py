"""Coded rows in temporary files, sorted by episode, from which pieces are gathered.

It is an external merge sort (Knuth, The Art of Computer Programming, section 5.4). Each chunk is
sorted by episode number, so any range of episodes is one slice of each chunk.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rltab.core.arrays import Counts
from rltab.core.columns import Role
from rltab.core.errors import InputError
from rltab.core.limits import check_pairs
from rltab.core.threads import spans
from rltab.io.episodes.ordering import stable_order
from rltab.io.episodes.steps import last_of_runs
from rltab.io.partitioned.chunks import CALENDAR, RAW, Arrays, Chunk, sharing_labels
from rltab.io.partitioned.numbering import EpisodeNumbers, Vocabulary, recoded
from rltab.io.partitioned.plan import Plan
from rltab.io.partitioned.scratch import scratch_folder
from rltab.io.schema.notes import Notes
from rltab.io.schema.raw_columns import MOST_LEVELS


class ArrayFile(NamedTuple):
    """Arrays laid end to end in a file, of which any slice can be read."""

    path: Path
    layout: dict[str, tuple[np.dtype[Any], int, int]]  # each one's type, first byte and length

    @classmethod
    def write(cls, path: Path, arrays: Arrays) -> "ArrayFile":
        layout = {}
        try:
            with path.open("wb") as file:
                for name, array in arrays.items():
                    layout[name] = array.dtype, file.tell(), len(array)
                    file.write(np.ascontiguousarray(array).view(np.uint8).data)
        except OSError as error:
            raise InputError(
                f"the log's rows cannot be kept in {scratch_folder()} ({error.strerror}); set "
                "TMPDIR to a folder with room for about 50 bytes a row"
            ) from None
        return cls(path, layout)

    def read(self, name: str, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        kind, first_byte, length = self.layout[name]
        count = (length if stop is None else stop) - start
        return np.fromfile(self.path, kind, count, offset=first_byte + start * kind.itemsize)


class SpilledChunk(NamedTuple):
    """Beside the rows, its file has each run's "number", and the rows' "bounds" between runs."""

    name: str
    first_row: int
    file: ArrayFile


class Slice(NamedTuple):
    """Some neighbouring rows of a chunk's file."""

    chunk: int
    start: int
    stop: int
    runs: tuple[int, int]  # the first and the stop of the runs that hold those rows


class Extent(NamedTuple):
    """A piece's rows. If it `overlaps`, the last of them is also the next piece's first."""

    slices: list[Slice]
    overlaps: bool = False


class Spill:
    """Takes a log's chunks in order, recodes them with common labels and writes them out."""

    def __init__(self, folder: Path, plan: Plan, episodes: EpisodeNumbers) -> None:
        self.folder, self.plan, self._episodes = folder, plan, episodes
        self.chunks: list[SpilledChunk] = []
        self.vocabularies: dict[str, Vocabulary] = {}
        self.names: list[str] = []  # of the arrays that every chunk has
        self.raw_roles: dict[str, Role] = {}
        self.rows, self.notes = 0, Notes()
        self._samples: list[Counts] = []
        self._next_run = 0

    def add(self, chunk: Chunk) -> None:
        size, arrays = len(chunk.arrays["state"]), self._recoded(chunk)
        numbers, lengths = self._run_numbers(chunk), chunk.run_lengths
        if (numbers[1:] <= numbers[:-1]).any():
            by_row = np.repeat(numbers, lengths)
            order = stable_order(by_row)
            arrays = {"place": order} | {name: array[order] for name, array in arrays.items()}
            ends = np.flatnonzero(last_of_runs(by_row := by_row[order]))
            numbers, lengths = by_row[ends], np.diff(ends, prepend=-1)
        bounds = np.append(0, np.cumsum(lengths))
        sampled = np.arange(-self.rows % self.plan.stride, size, self.plan.stride)
        self._samples.append(numbers[bounds.searchsorted(sampled, "right") - 1])
        arrays |= {"number": numbers, "bounds": bounds}
        file = ArrayFile.write(self.folder / f"chunk-{len(self.chunks)}", arrays)
        self.chunks.append(SpilledChunk(chunk.name, chunk.first_row, file))
        self.rows += size
        self.notes.update(chunk.notes)

    def _recoded(self, chunk: Chunk) -> Arrays:
        """Return the chunk's arrays in common codes, less any column that some chunk lacks."""
        if not self.chunks:
            self.names, self.raw_roles = [n for n in chunk.arrays if n != "place"], chunk.roles
        arrays = dict(chunk.arrays)
        for name in chunk.labels.keys() & self.names:
            vocabulary = self.vocabularies.setdefault(name, Vocabulary())
            codes = vocabulary.codes(chunk.labels[name])
            for each in sharing_labels(name) & arrays.keys():
                arrays[each] = recoded(arrays[each], codes)
            is_unused = name.startswith(RAW) and chunk.roles[name.removeprefix(RAW)] == "unused"
            if is_unused and len(vocabulary) > MOST_LEVELS:
                del arrays[name]
        n_states = 1 if self.plan.roles.is_raw else len(self.vocabularies["state"])
        check_pairs(n_states, len(self.vocabularies["action"]))
        self.names = [n for n in self.names if n in arrays or not n.startswith((RAW, CALENDAR))]
        return {name: arrays[name] for name in (*self.names, "place") if name in arrays}

    def _run_numbers(self, chunk: Chunk) -> Counts:
        if chunk.ids is None:
            numbers = self._next_run + np.arange(len(chunk.run_lengths))
            self._next_run = int(numbers[-1]) + chunk.closed
            return numbers
        numbers, new = self._episodes.numbers(chunk.ids)
        with pa.ipc.new_file(self.folder / f"ids-{len(self.chunks)}", chunk.ids.schema) as file:
            file.write_table(chunk.ids.filter(new))
        return numbers[chunk.run_ids]

    def ids(self) -> pa.Table:
        """Return the episodes' ids, in the order met."""
        paths = (self.folder / f"ids-{number}" for number in range(len(self.chunks)))
        tables = [pa.ipc.open_file(path.read_bytes()).read_all() for path in paths]
        return pa.concat_tables(tables, promote_options="permissive")

    def extents(self) -> list[Extent]:
        """Cut the episodes into ranges of about a piece's rows, and a longer one into blocks."""
        per_piece = self.plan.piece_rows // self.plan.stride
        samples = np.sort(np.concatenate(self._samples))
        distinct, counts = np.unique(samples, return_counts=True)
        long = distinct[counts > per_piece]
        cuts = np.unique([0, *samples[per_piece::per_piece], *long, *(long + 1), 2**62])
        ranges: list[list[Slice]] = [[] for _ in cuts[1:]]
        for number, (_, _, file) in enumerate(self.chunks):
            runs = file.read("number").searchsorted(cuts)
            bounds = file.read("bounds")[runs]
            for piece in np.flatnonzero(np.diff(bounds)):
                start, stop = bounds[piece : piece + 2].tolist()
                ranges[piece].append(Slice(number, start, stop, (runs[piece], runs[piece + 1])))
        extents: list[Extent] = []
        for first, slices in zip(cuts, ranges, strict=False):
            extents += self._blocks(slices) if first in long else [Extent(slices)] * bool(slices)
        return extents

    def _blocks(self, slices: Sequence[Slice]) -> Iterator[Extent]:
        offsets = np.cumsum([0, *(each.stop - each.start for each in slices)]).tolist()
        for start, stop in spans(offsets[-1], -(-offsets[-1] // self.plan.piece_rows)):
            overlaps = stop < offsets[-1]
            block = [
                each._replace(
                    start=each.start + max(start - low, 0),
                    stop=each.start + min(stop + overlaps, high) - low,
                )
                for each, (low, high) in zip(slices, pairwise(offsets), strict=True)
                if low < stop + overlaps and high > start
            ]
            yield Extent(block, overlaps)

    def gather(self, extent: Extent, name: str) -> NDArray[Any]:
        """Return one array's entries for a piece's rows."""
        parts = [
            self.chunks[chunk].file.read(name, start, stop)
            for chunk, start, stop, _ in extent.slices
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def episode_codes(self, extent: Extent) -> NDArray[np.int32]:
        """Return the episode of each of a piece's rows, counted from its first."""
        numbers, lengths = [], []
        for chunk, start, stop, (first, last) in extent.slices:
            file = self.chunks[chunk].file
            numbers.append(file.read("number", first, last))
            lengths.append(np.diff(file.read("bounds", first, last + 1).clip(start, stop)))
        runs = np.concatenate(numbers)
        return np.repeat((runs - runs.min()).astype(np.int32), np.concatenate(lengths))

    def places(self, extent: Extent) -> tuple[Counts, Counts]:
        """Return the chunk of each of a piece's rows, and its row there."""
        chunks, rows = [], []
        for chunk, start, stop, _ in extent.slices:
            file = self.chunks[chunk].file
            is_moved = "place" in file.layout
            rows.append(file.read("place", start, stop) if is_moved else np.arange(start, stop))
            chunks.append(np.full(stop - start, chunk))
        return np.concatenate(chunks), np.concatenate(rows)
