"""A Parquet folder or a Dask DataFrame, as parts that can be read anywhere."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from rltab.core.errors import InputError
from rltab.io.formats.files import unreadable
from rltab.io.formats.frames import columns_of, from_columns
from rltab.io.formats.parquet import PARQUET, dataset_of, parquet_files
from rltab.io.formats.table import HEAD_ROWS, Source
from rltab.io.partitioned.chunks import Chunk, code_chunk
from rltab.io.partitioned.plan import Plan
from rltab.io.store.publish import as_path

SPAN_ROWS = 1 << 19  # at the least, unless the file ends


class Span(NamedTuple):
    """Neighbouring row groups of one Parquet file."""

    fragment: Any
    schema: pa.Schema
    first_row: int
    rows: int


def is_dask_frame(source: Any) -> bool:
    """Tell one without importing Dask."""
    return hasattr(source, "npartitions") and hasattr(source, "columns")


def parquet_spans(source: Any) -> list[Span]:
    """Return the spans of a Parquet file or folder from its metadata; of anything else, none."""
    if not isinstance(source, str | os.PathLike) or not (path := as_path(source)).exists():
        return []
    path, spans = path.absolute(), []  # workers have folders of their own
    is_parquet = path.suffix.lower() in PARQUET
    if not (files := parquet_files(path) if path.is_dir() else [str(path)] * is_parquet):
        return []
    with unreadable(os.fspath(source)):
        dataset = dataset_of(files, path)
        for fragment in dataset.get_fragments():
            groups, first_row, rows = [], 0, 0
            for group in (every := fragment.row_groups):
                groups.append(group.id)
                rows += group.num_rows
                if rows and (rows >= SPAN_ROWS or group is every[-1]):
                    part = fragment.subset(row_group_ids=groups)
                    spans.append(Span(part, dataset.schema, first_row, rows))
                    groups, first_row, rows = [], first_row + rows, 0
    return spans


def head_of(name: str, source: Any, spans: list[Span]) -> Source:
    """Return the first rows of some spans or, if there are none, of a Dask DataFrame."""
    if spans:
        with unreadable(name):
            batch = next(_batches(spans[0], spans[0].schema.names, HEAD_ROWS))
        return from_columns(spans[0].fragment.path, columns_of(pa.table(batch)))
    for partition in source.partitions:
        if len(head := partition.head(HEAD_ROWS, npartitions=-1, compute=False).compute()):
            return from_columns(name, columns_of(head))
    raise InputError(f"{name}: the log is empty; it needs at least one row")


def span_chunks(span: Span, plan: Plan) -> list[Chunk]:
    """Read and code a span, a piece's rows at a time."""
    name, first_row, chunks = span.fragment.path, span.first_row, list[Chunk]()
    columns = [column for column in span.schema.names if column.strip() in plan.names]
    batches: list[pa.RecordBatch] = []
    with unreadable(name):
        for batch in _batches(span, columns, plan.piece_rows):
            batches.append(batch)
            rows = sum(map(len, batches))
            if rows >= plan.piece_rows // 2 or first_row + rows == span.first_row + span.rows:
                table = from_columns(name, columns_of(pa.Table.from_batches(batches)))
                chunks.append(code_chunk(replace(table, first_row=first_row), plan))
                batches, first_row = [], first_row + rows
    return chunks


def frame_chunks(frame: Any, plan: Plan, number: int) -> list[Chunk]:
    """Code one partition of a Dask DataFrame, a piece's rows at a time."""
    chunks = []
    for first in range(0, len(frame), plan.piece_rows):
        part = columns_of(frame.iloc[first : first + plan.piece_rows])
        chunks.append(
            code_chunk(replace(from_columns(f"partition {number}", part), first_row=first), plan)
        )
    return chunks


def _batches(span: Span, columns: list[str], size: int) -> Iterator[pa.RecordBatch]:
    batches = span.fragment.to_batches(
        span.schema, columns, batch_size=size, batch_readahead=1, use_threads=False
    )
    return (batch for batch in batches if len(batch))
