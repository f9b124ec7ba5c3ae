"""A Parquet folder or a Dask DataFrame, as pieces that can be counted anywhere."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import pyarrow as pa

from rltab.core.errors import InputError
from rltab.io.episodes.assembly import unlinked
from rltab.io.formats.files import unreadable
from rltab.io.formats.frames import columns_of, from_columns
from rltab.io.formats.parquet import PARQUET, dataset_of, parquet_files
from rltab.io.formats.table import HEAD_ROWS, Source, is_number
from rltab.io.partitioned.pieces import IN_MEMORY, Piece, Recipe, arrange, count_piece
from rltab.io.schema.options import Options, option
from rltab.io.schema.roles import Roles, assign_roles, sounds_earlier
from rltab.io.schema.unused_columns import refuse_suspects
from rltab.io.store.publish import as_path

PIECE_ROWS = 1 << 20
LINKS = ("episode", "next_state", "terminated", "truncated", "done")


class Span(NamedTuple):
    """Neighbouring row groups of one Parquet file."""

    fragment: Any
    schema: pa.Schema
    first_row: int
    rows: int


def is_dask_frame(source: Any) -> bool:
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
                if rows and (rows >= PIECE_ROWS // 2 or group is every[-1]):
                    part = fragment.subset(row_group_ids=groups)
                    spans.append(Span(part, dataset.schema, first_row, rows))
                    groups, first_row, rows = [], first_row + rows, 0
    return spans


def head_of(name: str, source: Any, spans: list[Span]) -> Source:
    if spans:
        with unreadable(name):
            batch = next(_batches(spans[0], spans[0].schema.names, HEAD_ROWS))
        return from_columns(spans[0].fragment.path, columns_of(pa.table(batch)))
    for partition in source.partitions:
        if len(head := partition.head(HEAD_ROWS, npartitions=-1, compute=False).compute()):
            return from_columns(name, columns_of(head))
    raise InputError(f"{name}: the log is empty; it needs at least one row")


def recipe_for(
    head: Source, options: Options, *, groups: int, gamma: float | None, seed: int
) -> tuple[Recipe, Roles]:
    """Settle from the first rows how all are read. What only the whole log could tell is asked."""
    _check_options(options)
    roles = assign_roles(head, options)
    _check_roles(roles, options)
    if gamma is not None and "propensity" in roles and options.one_step:
        raise weights_need_rows(head.name, roles)
    columns = {role: roles.names(role) for role in roles.places if role in roles}
    columns.pop("propensity", None)
    recipe = Recipe(
        columns=columns, options=options, step_is_a_hunch=roles.step_is_a_hunch, groups=groups,
        gamma=gamma, seed=seed,
    )  # fmt: skip
    if not options.loose:
        refuse_suspects(roles, head, found := arrange(roles, recipe).found, options)
        is_linked = any(role in roles for role in LINKS) or found.rows.last[:-1].any()
        if options.one_step is None and not is_linked:
            raise unlinked(head)
    return recipe, roles


def weights_need_rows(name: str, roles: Roles) -> InputError:
    return InputError(
        f"{name}: single decisions are weighted by their propensities, which counts cannot do; "
        f"{IN_MEMORY}, or say {option('ignore', roles.names('propensity')[0])}"
    )


def _check_options(options: Options) -> None:
    for name in ("lagged", "lagged_reward"):
        if getattr(options, name):
            raise InputError(f"{option(name, True)} needs the rows together; {IN_MEMORY}")
    bins = options.bins.values() if isinstance(options.bins, Mapping) else [options.bins]
    if any(isinstance(each, Integral) and each != 0 for each in bins):
        raise InputError(
            f"quantiles need the whole log; give {option('bins')} edges, or {IN_MEMORY}"
        )


def _check_roles(roles: Roles, options: Options) -> None:
    source = roles.source
    if options.lagged is None and sounds_earlier(action := roles.names("action")[0]):
        raise source.error(
            f"{action!r} may be the action that led into its row. If so, {IN_MEMORY}; if not, say "
            f"{option('lagged', False)}"
        )
    if not ("terminated" in roles or "done" in roles or options.ends or options.one_step):
        raise source.error(
            f"no flag says which episodes ended. Name it with {option('terminated')}, say what a "
            f"stop means with {option('ends', 'terminated')} or {option('ends', 'truncated')}, or "
            f"say {option('one_step', True)} if each row is a decision on its own"
        )
    kinds = [cells.type for cells in source.load(roles.places.get("step", []), (), True)]
    if kinds[1:] or not all(is_number(kind) or pa.types.is_temporal(kind) for kind in kinds):
        raise source.error(
            f"{option('step')} must be one column of numbers or times, to compare across "
            f"partitions. Keep the log's order with {option('step', '')}, or {IN_MEMORY}"
        )


def count_span(span: Span, recipe: Recipe, number: int) -> list[Piece]:
    name, first_row, pieces = span.fragment.path, span.first_row, list[Piece]()
    # A column of vectors is known by its parts, name[0] and so on.
    wanted = {column for columns in recipe.columns.values() for column in columns}
    wanted |= {column.partition("[")[0] for column in wanted}
    columns = [column for column in span.schema.names if column.strip() in wanted]
    batches: list[pa.RecordBatch] = []
    with unreadable(name):
        for batch in _batches(span, columns, PIECE_ROWS):
            batches.append(batch)
            rows = sum(map(len, batches))
            if rows >= PIECE_ROWS // 2 or first_row + rows == span.first_row + span.rows:
                table = from_columns(name, columns_of(pa.Table.from_batches(batches)))
                table = replace(table, first_row=first_row)
                pieces.append(count_piece(table, recipe, (number, len(pieces))))
                batches, first_row = [], first_row + rows
    return pieces


def count_frame(frame: Any, recipe: Recipe, number: int) -> list[Piece]:
    pieces = []
    for first in range(0, len(frame), PIECE_ROWS):
        part = columns_of(frame.iloc[first : first + PIECE_ROWS])
        table = replace(from_columns(f"partition {number}", part), first_row=first)
        pieces.append(count_piece(table, recipe, (number, first)))
    return pieces


def _batches(span: Span, columns: list[str], size: int) -> Iterator[pa.RecordBatch]:
    batches = span.fragment.to_batches(
        span.schema, columns, batch_size=size, batch_readahead=1, use_threads=False
    )
    return (batch for batch in batches if len(batch))
