"""A Parquet file, or a folder of them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from rltab.core.errors import InputError
from rltab.core.progress import Progress
from rltab.core.threads import parallel_map, thread_count
from rltab.io.formats.files import File, Hints, unreadable, visible_files
from rltab.io.formats.frames import as_arrow, columns_of, from_columns
from rltab.io.formats.stacking import joined
from rltab.io.formats.table import HEAD_ROWS, PIECE_ROWS, Source, is_text, narrowed
from rltab.io.schema.names import shown

PARQUET = (".parquet", ".pq", ".parq")
_ENGINE_ENDING = re.compile(r"|\.(snappy|gz|gzip|zstd?|lz4|c\d+|\d+)")  # as in Hive's 000000_0
VERSIONED = {  # what marks each kind of table, and what reads it
    "a Delta Lake": ("_delta_log", "polars.read_delta"),
    "an Iceberg": ("metadata/[v0-9]*.metadata.json*", "polars.scan_iceberg"),
    "a Hudi": (".hoodie", "the hudi package"),
}


def open_parquet(file: File, hints: Hints) -> Source:
    """Open a Parquet file or folder. Columns are read when they are asked for."""
    import pyarrow.parquet as pq

    name, path, notes = file.name, file.data, ["Read as Parquet."]
    if isinstance(path, bytes):
        _know_pandas_types([pq.read_schema(pa.py_buffer(path))])
        table = pq.ParquetFile(pa.py_buffer(path), page_checksum_verification=True).read()
        return replace(from_columns(name, columns_of(table), *notes), stored=lambda: table)
    files = parquet_files(path) if path.is_dir() else [str(path)]
    if files[1:]:
        notes = [f"Read as Parquet, {len(files)} files in order of name."]
    if path.is_dir() and (others := set(map(str, visible_files(path))) - set(files)):
        notes.append(f"Files not read: {shown(sorted(Path(each).name for each in others), 5)}.")
    whole = dataset_of(files, path)

    def stored() -> pa.Table:
        with unreadable(name):
            return whole.to_table() if path.is_dir() else pq.ParquetFile(path).read()

    if any(map(_has_parts, whole.schema.types)):
        return replace(from_columns(name, columns_of(whole.to_table()), *notes), stored=stored)

    def load(places: Sequence[int], numbers: Sequence[int], head: bool) -> list[pa.ChunkedArray]:
        columns = [whole.schema.names[place] for place in places]
        with unreadable(name):
            if head:
                return [*map(as_arrow, whole.head(HEAD_ROWS, columns, use_threads=False).columns)]
            return [*map(as_arrow, _read(whole, columns, name))]

    header = [column.strip() for column in whole.schema.names]
    return Source(name=name, header=header, load=load, notes=tuple(notes), stored=stored)


def _has_parts(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(getattr(kind, "storage_type", kind)))


def parquet_files(folder: Path) -> list[str]:
    """List a folder's Parquet files in natural order: by their endings, or else by their bytes."""
    files = [
        str(file)
        for file in visible_files(folder)
        if file.suffix.lower() in PARQUET
        or (_ENGINE_ENDING.fullmatch(file.suffix) and File("", file).signature()[:4] == b"PAR1")
    ]
    refuse_versioned(files, str(folder))
    return files


def refuse_versioned(files: Iterable[str | Path], name: str) -> None:
    """Refuse the files of a table that keeps its deleted and replaced rows on disk."""
    homes = {Path(file).absolute().parent for file in files}
    for folder in sorted({parent for home in homes for parent in (home, *home.parents)}):
        for kind, (marker, reader) in VERSIONED.items():
            if any(folder.glob(marker)):
                raise InputError(
                    f"{name}: {folder} is {kind} table, whose files may hold rows that were since "
                    f"deleted or replaced. Read it with {reader} and pass the result, or export "
                    "it as plain Parquet"
                )


def dataset_of(files: list[str], path: Path) -> Any:
    """Return `files`, of the file or folder `path`, as an Arrow dataset with one schema."""
    import pyarrow.dataset as ds

    folders = {"partitioning": "hive", "partition_base_dir": str(path)} if path.is_dir() else {}
    found = ds.dataset(files, **folders)
    stored = [part.physical_schema for part in found.get_fragments()]
    if _know_pandas_types(stored):
        found = ds.dataset(files, **folders)
        stored = [part.physical_schema for part in found.get_fragments()]
    schemas = [pa.schema(map(_plain, schema)) for schema in (found.schema, *stored)]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    # Parquet stores text as indices already, so keep them. A folder called state=007 is text too.
    text = [name for name in stored[0].names if schema.field(name).type == pa.string()]
    padded = set(re.findall(r"([^/\\]+)=0\d", "/".join(files))) - set(stored[0].names)
    kinds = dict.fromkeys(padded, pa.string())
    kinds |= dict.fromkeys(text, pa.dictionary(pa.int32(), pa.string()))
    schema = pa.schema([(field.name, kinds.get(field.name, field.type)) for field in schema])
    form = ds.ParquetFileFormat(dictionary_columns=text, page_checksum_verification=True)
    return ds.dataset(files, schema, form, **folders)


def _plain(field: pa.Field) -> pa.Field:
    """Writers store one column as any of three string types, or as categories."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    return field.with_type(pa.string() if is_text(kind) else kind)


def _know_pandas_types(schemas: Iterable[pa.Schema]) -> bool:
    """Have pandas teach Arrow its periods and intervals, if a schema has one. Say if it did."""
    fields = [field for schema in schemas for field in schema]
    names = {(field.metadata or {}).get(b"ARROW:extension:name") for field in fields}
    if is_needed := bool(names & {b"pandas.period", b"pandas.interval"}):
        import pandas as pd

        pa.array(pd.array([], "period[D]"))
    return is_needed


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
    return [joined([batch[place] for batch in batches]) for place in range(len(columns))]


def _narrowed(cells: pa.Array) -> pa.Array:
    is_plain = cells.type == pa.int64() and not cells.null_count
    return pa.array(narrowed(cells.to_numpy())) if is_plain else cells
