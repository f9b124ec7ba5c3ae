"""Columns that are kept beside the codes, so that a fit can test its assumptions against them."""

from contextlib import suppress

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.columns import RawColumn, Role
from rltab.core.errors import InputError
from rltab.io.formats.table import Column, is_text, matches
from rltab.io.schema.labels import code_columns
from rltab.io.schema.notes import Notes
from rltab.io.schema.options import Options
from rltab.io.schema.roles import Roles
from rltab.io.schema.times import clock_values, is_time
from rltab.io.schema.unused_columns import MOST_COLUMNS, first_rows
from rltab.io.schema.values import numbers

MOST_CELLS = 250_000_000  # of unused columns in memory: 2 GB
MOST_LEVELS = 10_000
FEW_LEVELS = 50  # text with more, most of which occur once, is free text or an id


def worth_keeping(roles: Roles, rows: int, notes: Notes) -> dict[int, Role]:
    """Return the role of each spare column to keep, by its place, for so many rows at once.

    Free text, ids that hardly repeat and row numbers are left out, judged by the first rows.
    """
    most = min(MOST_COLUMNS, MOST_CELLS // rows)
    if len(roles.spare) > most:
        notes.add(f"Only the first {most} unused columns are kept for checks.")
    kept: dict[int, Role] = {}
    with suppress(InputError):
        for column in first_rows(roles.source, roles.spare[:most]):
            if _can_inform(column):
                kept[column.place] = "unused"
    return kept | dict.fromkeys(roles.clocks, "time")


def _can_inform(column: Column) -> bool:
    values = raw_column(column, "unused", Options())
    if values is None:
        return False
    if values.levels is not None:
        return len(values.levels) <= max(FEW_LEVELS, len(column) / 2)
    return not (
        len(column) > 2 and values.values[0] in (0, 1) and (np.diff(values.values) == 1).all()
    )


def raw_column(
    column: Column, role: Role, options: Options, *, as_text: bool | None = None
) -> RawColumn | None:
    """Return numbers, flags and dates as float64, and text as codes; None for anything else.

    Dates count seconds from 1970. `as_text` settles which it is, for a log that comes in pieces.
    """
    with suppress(InputError):
        if not as_text and (values := _measurements(column, role, options)) is not None:
            is_finite = np.isfinite(values)
            return RawColumn(
                values if is_finite.all() else np.where(is_finite, values, np.nan), role
            )
        if as_text is not False and is_text(column.values.type):
            (codes,), levels = code_columns([column], Options(labels="text"))
            return RawColumn(codes, role, levels) if len(levels) <= MOST_LEVELS else None
    return None


def _measurements(column: Column, role: Role, options: Options) -> Floats | None:
    kind = column.cells.type
    if not is_time(kind):
        with suppress(InputError):
            return numbers(column, options.decimal)
        if role == "unused" and not is_time(column.values.type) and not _has_dates(column):
            return None
    with suppress(InputError):
        return clock_values(column, options)
    return None


def _has_dates(column: Column) -> bool:
    values = column.values
    return is_text(values.type) and bool(matches(values[:10], r".*\d[-/:. ]\w+[-/:. ]\d.*").any())
