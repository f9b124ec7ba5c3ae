"""Joining the parts of a table end to end: the blocks of a file, or several files."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from rltab.core.errors import InputError
from rltab.core.progress import Progress
from rltab.core.threads import parallel_map
from rltab.io.formats.table import HEAD_ROWS, Part, Source, is_text
from rltab.io.schema.names import is_nameless, key, shown

Loader = Callable[[Sequence[int], Sequence[int]], list[Any]]  # from places and numbers to columns
FILE_COLUMN = "file"


def load_parts(
    name: str, loaders: Sequence[Loader], places: Sequence[int], numbers: Sequence[int]
) -> list[pa.ChunkedArray]:
    """Load the columns at `places` of each part on threads, and join them. See `Source.load`."""

    def load(loader: Loader) -> list[Any]:
        columns = loader(places, numbers)
        progress.advance()
        return columns

    with Progress(f"reading {name}", len(loaders), "blocks") as progress:
        parts = parallel_map(load, loaders)
    columns = []
    for n, place in enumerate(places):
        pieces = [part[n] for part in parts]
        if place in numbers and len({pa.types.is_floating(piece.type) for piece in pieces}) > 1:
            # A word in one part may show that 1.250 in another is no decimal, so keep spellings.
            pieces = parallel_map(lambda loader, place=place: loader([place], ())[0], loaders)  # type: ignore[misc]
        columns.append(joined([c for piece in pieces for c in getattr(piece, "chunks", [piece])]))
    return columns


def joined(chunks: Sequence[pa.Array]) -> pa.ChunkedArray:
    """Bring chunks to the narrowest type that holds them all exactly, which may be text."""
    kinds = {chunk.type for chunk in chunks if chunk.null_count < len(chunk)}
    try:
        schemas = [pa.schema({"": kind}) for kind in kinds or [pa.string()]]
        (kind,) = pa.unify_schemas(schemas, promote_options="permissive").types
        return pa.chunked_array([_cast(chunk, kind) for chunk in chunks], kind)
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        kind = pa.dictionary(pa.int32(), pa.string())
        return pa.chunked_array([_as_dictionary(chunk).cast(kind) for chunk in chunks], kind)


def _cast(chunk: pa.Array, kind: pa.DataType) -> pa.Array:
    return chunk.cast(kind) if chunk.null_count < len(chunk) else pa.nulls(len(chunk), kind)


def _as_dictionary(chunk: pa.Array) -> pa.Array:
    is_coded = pa.types.is_dictionary(chunk.type) and is_text(chunk.type.value_type)
    return chunk if is_coded else chunk.cast(pa.string()).dictionary_encode()


def stacked(name: str, sources: Sequence[Source], *, with_file: bool = False) -> Source:
    """Return files with the same columns, in any order, as one table.

    `with_file` adds a column that holds the name of each row's file, unless they have one.
    """
    first = sources[0]
    own_places = [_places_in(source, first) for source in sources]
    header = ["" if is_nameless(column) else column for column in first.header]
    header += [FILE_COLUMN] * (with_file and FILE_COLUMN not in map(key, header))
    lengths, parts = [0] * len(sources), list[Part]()

    def load_file(
        n: int, places: Sequence[int], numbers: Sequence[int], head: bool = False
    ) -> list[Any]:
        own = own_places[n]
        wanted = [own[place] for place in places if place in own] or [next(iter(own.values()))]
        loaded = sources[n].load(wanted, [own[place] for place in numbers if place in own], head)
        columns, rows = dict(zip(wanted, loaded, strict=True)), len(loaded[0])
        file = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [sources[n].name])
        lengths[n] = lengths[n] if head else rows
        return [
            columns[own[place]] if place in own else file if header[place] else pa.nulls(rows)
            for place in places
        ]

    def load(places: Sequence[int], numbers: Sequence[int], head: bool) -> list[pa.ChunkedArray]:
        loaders = [partial(load_file, n) for n in range(len(sources))]
        if head:  # only the last may stop short, or rows would be missing between two
            whole = int(np.searchsorted(np.cumsum(lengths), HEAD_ROWS)) if parts else 0
            loaders[whole:] = [partial(loader, head=True) for loader in loaders[whole:][:1]]
        columns = load_parts(name, loaders, places, numbers)
        if not head:
            parts[:] = map(Part, np.cumsum([0, *lengths[:-1]]).tolist(), sources)
        return columns

    notes = dict.fromkeys(note for source in sources for note in source.notes)
    listed = shown((source.name[-60:] for source in sources), 5)
    return replace(
        first,
        name=name,
        header=header,
        load=load,
        typed=all(source.typed for source in sources),
        separator=max((source.separator for source in sources), key=";".__eq__),
        notes=(f"Joined {len(sources):,} files end to end: {listed}.", *notes),
        has_error_cells=any(source.has_error_cells for source in sources),
        parts=parts,
        stored=None,
    )


def _places_in(source: Source, first: Source) -> dict[int, int]:
    """Return, for each named column of `first`, its place in `source`."""
    ours, theirs = (
        sorted((key(name) or name, p) for p, name in enumerate(s.header) if not is_nameless(name))
        for s in (first, source)
    )
    if not ours or [name for name, _ in ours] != [name for name, _ in theirs]:
        raise InputError(
            f"{source.name} has the columns {shown(source.header)}, but {first.name} has "
            f"{shown(first.header)}. Name only the files of one table, as a list or a pattern"
        )
    return {place: other for (_, place), (_, other) in zip(ours, theirs, strict=True)}
