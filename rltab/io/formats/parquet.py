"""A Parquet file, or a folder of them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from rltab.core.errors import InputError
from rltab.core.progress import Progress
from rltab.core.threads import parallel_map, thread_count
from rltab.io.formats.sources import PARQUET, columns_of, from_columns, natural, unreadable
from rltab.io.formats.table import HEAD_ROWS, PIECE_ROWS, Source, is_text, narrowed


def open_parquet(path: Path, name: str) -> Source:
    files = files_in(path) if path.is_dir() else [str(path)]
    if not files:
        raise InputError(f"{name} is a folder with no Parquet file, Minari dataset or saved log")
    whole = dataset_of(files, path)
    note = "Read as Parquet" + (f", {len(files)} files in order of name." if files[1:] else ".")
    if any(pa.types.is_nested(field.type) for field in whole.schema):
        return from_columns(name, columns_of(whole.to_table()), note)

    def load(places: Sequence[int], numbers: Sequence[int], head: bool) -> list[pa.ChunkedArray]:
        columns = [whole.schema.names[place] for place in places]
        with unreadable(name):
            if head:
                return list(whole.head(HEAD_ROWS, columns, use_threads=False).columns)
            return _read(whole, columns, name)

    return Source(
        name=name, header=[n.strip() for n in whole.schema.names], load=load, notes=(note,)
    )


def files_in(folder: Path) -> list[str]:
    """List the data files, but not those in which writers keep their own records."""
    files = [
        str(file)
        for file in folder.rglob("*")
        if file.suffix.lower() in PARQUET
        and file.is_file()
        and not any(part[0] in "._" for part in file.relative_to(folder).parts)
    ]
    return sorted(files, key=natural)


def dataset_of(files: list[str], path: Path) -> Any:
    folders = {"partitioning": "hive", "partition_base_dir": str(path)} if path.is_dir() else {}
    found = ds.dataset(files, **folders)
    stored = [part.physical_schema for part in found.get_fragments()]
    schema = pa.unify_schemas([found.schema, *stored], promote_options="permissive")
    # Parquet stores text as indices already, so keep them. A folder called state=007 is text too.
    text = [field.name for field in stored[0] if is_text(field.type)]
    padded = set(re.findall(r"([^/\\]+)=0\d", "/".join(files))) - set(stored[0].names)
    kinds = dict.fromkeys(padded, pa.string())
    kinds |= dict.fromkeys(text, pa.dictionary(pa.int32(), pa.string()))
    schema = pa.schema([(field.name, kinds.get(field.name, field.type)) for field in schema])
    form = ds.ParquetFileFormat(dictionary_columns=text, page_checksum_verification=True)
    return ds.dataset(files, schema, form, **folders)


def _read(whole: Any, columns: list[str], name: str) -> list[pa.ChunkedArray]:
    """Read row groups on threads, and narrow their whole numbers while those are in cache."""
    groups = [group for part in whole.get_fragments() for group in part.split_by_row_group()]
    threaded = len(groups) < thread_count()

    def read(group: Any) -> list[list[pa.Array]]:
        batches = group.to_batches(
            whole.schema, columns, batch_size=PIECE_ROWS, use_threads=threaded
        )
        found = [[_narrowed(cells) for cells in batch.columns] for batch in batches]
        progress.advance()
        return found

    with Progress(f"reading {name}", len(groups), "blocks") as progress:
        batches = [batch for found in parallel_map(read, groups) for batch in found]
    joined = []
    for place, column in enumerate(columns):
        chunks, kind = [batch[place] for batch in batches], whole.schema.field(column).type
        if kind == pa.int64() and chunks:
            kind = max((chunk.type for chunk in chunks), key=lambda each: each.bit_width)
        joined.append(pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind))
    return joined


def _narrowed(cells: pa.Array) -> pa.Array:
    is_plain = cells.type == pa.int64() and not cells.null_count
    return pa.array(narrowed(cells.to_numpy())) if is_plain else cells
