"""How every part of a partitioned log is read, as settled from its first rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral

import pyarrow as pa

from rltab.core.columns import Role
from rltab.core.errors import InputError
from rltab.io.formats.table import Column, Source, is_text, matches
from rltab.io.schema.names import sounds_earlier
from rltab.io.schema.notes import Notes
from rltab.io.schema.options import Options, option
from rltab.io.schema.raw_columns import raw_column, worth_keeping
from rltab.io.schema.raw_state import settle_raw_columns
from rltab.io.schema.roles import Roles, assign_roles
from rltab.io.schema.stages import is_staged
from rltab.io.schema.times import is_time
from rltab.io.schema.unused_columns import first_rows

PIECE_ROWS = 1 << 20
IN_MEMORY = f"read the log into memory with {option('partitioned', False)}"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """It travels to workers, so its `roles` hold a header and no cells."""

    roles: Roles
    options: Options
    kept: dict[int, Role] | None  # the spare columns to keep raw; None to keep no raw column
    as_text: dict[str, bool]
    piece_rows: int

    @property
    def names(self) -> set[str]:
        """The columns that are read. A column of vectors is known by its parts, name[0], ..."""
        roles = self.roles
        places = {*roles.calendar, *(self.kept or ())}.union(*roles.places.values())
        names = {roles.source.header[place] for place in places}
        return names | {name.partition("[")[0] for name in names}

    @property
    def stride(self) -> int:
        """One row in so many is sampled, to choose where pieces end."""
        return max(1, self.piece_rows >> 10)


def plan_for(head: Source, options: Options, keep_columns: bool, notes: Notes) -> Plan:
    """Find the columns as `read_log` does. What only the whole log could tell is asked for."""
    _check_options(options)
    roles = assign_roles(head, options)
    _check_roles(roles, options)
    settle_raw_columns(roles, options)
    for column in first_rows(head, roles.places.get("step", [])):
        options = _comparable(column, options)
    kept = worth_keeping(roles, PIECE_ROWS, notes) if keep_columns else None
    as_text = {
        column.name: raw.levels is not None
        for column in first_rows(head, list(kept or ()))
        if kept and (raw := raw_column(column, kept[column.place], options)) is not None
    }
    bare = Source(name=head.name, header=head.header, load=_no_cells)
    return Plan(
        roles=replace(roles, source=bare), options=options, kept=kept, as_text=as_text,
        piece_rows=PIECE_ROWS,
    )  # fmt: skip


def _no_cells(*request: object) -> list[pa.ChunkedArray]:
    return []


def _check_options(options: Options) -> None:
    if is_staged(options):
        raise InputError(f"stages are laid out in memory; {IN_MEMORY}")
    for name in ("lagged", "lagged_reward"):
        if getattr(options, name):
            raise InputError(f"{option(name, True)} needs the rows together; {IN_MEMORY}")
    bins = options.bins.values() if isinstance(options.bins, Mapping) else [options.bins]
    if any(isinstance(each, Integral) and each != 0 for each in bins):
        raise InputError(
            f"quantiles need the whole log; give {option('bins')} edges, or {IN_MEMORY}"
        )


def _check_roles(roles: Roles, options: Options) -> None:
    action = next(first_rows(roles.source, roles.places["action"]))
    opens_empty = "episode" not in roles and not options.one_step and action.empty()[0]
    if options.lagged is None and (sounds_earlier(action.name) or opens_empty):
        raise may_be_lagged(roles)
    if not ("terminated" in roles or "done" in roles or options.ends or options.one_step):
        raise roles.source.error(
            f"no flag says which episodes ended. Name it with {option('terminated')}, say what a "
            f"stop means with {option('ends', 'terminated')} or {option('ends', 'truncated')}, or "
            f"say {option('one_step', True)} if each row is a decision on its own"
        )


def may_be_lagged(roles: Roles) -> InputError:
    """Return the error for a log whose actions seem to be logged on arrival."""
    return roles.source.error(
        f"{roles.names('action')[0]!r} may be the action that led into its row. If so, "
        f"{IN_MEMORY}; if not, say {option('lagged', False)}"
    )


def _comparable(step: Column, options: Options) -> Options:
    """Return the options under which a step reads the same way in every part."""
    kind = step.values.type
    is_whole = pa.types.is_integer(kind) or getattr(kind, "scale", None) == 0
    if is_whole or pa.types.is_floating(kind) or is_time(kind):
        return options
    if is_text(kind) and (options.date_format or matches(step.values, r"\d{4}-\d\d.*").any()):
        return replace(options, date_format=options.date_format or "ISO8601")
    raise step.source.error(
        f"{option('step')} must be numbers, times or dates with a {option('date_format')}, to "
        f"compare across partitions. Keep the log's order with {option('step', '')}, or {IN_MEMORY}"
    )
