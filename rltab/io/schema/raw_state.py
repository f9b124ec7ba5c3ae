"""A state that hardly repeats, which is kept as the columns that it came in."""

import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rltab.core.arrays import Codes
from rltab.core.columns import NEXT, RawColumn, Role
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.io.formats.table import Column, array_of, is_number, is_text, matches
from rltab.io.schema.labels import code_columns, doubtful_labels
from rltab.io.schema.names import words
from rltab.io.schema.notes import Notes
from rltab.io.schema.options import Options, option
from rltab.io.schema.raw_columns import FEW_LEVELS, raw_column
from rltab.io.schema.roles import Roles
from rltab.io.schema.states import (
    NEARLY_UNIQUE,
    ROWS_TO_JUDGE,
    ROWS_TO_JUDGE_DECIMALS,
    States,
    all_rows,
    less_gap_labels,
)
from rltab.io.schema.unused_columns import MOST_COLUMNS, first_rows
from rltab.io.schema.values import numbers, spells_nothing

# While rows are chained into episodes, a hash of a raw state stands for it. Only neighbours are
# compared, so one break in a million goes unseen.
HASH_BITS = 20
HASHES = Labels.range(1 << HASH_BITS, "state")
# A grid's coordinates may not repeat in the first rows, and yet do in the whole log.
MOST_COORDINATES = 3
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def settle_raw_columns(roles: Roles, options: Options, *, is_raw: bool = False) -> None:
    """From the first rows, settle if the state is raw, and which raw columns are categories.

    It is raw if it nearly never repeats there, and holds a decimal or more than three columns.
    """
    is_raw |= rules_in(options.bins) is not None
    may_be_raw = is_raw or (options.bins is None and _may_be_raw(roles))
    state = _heads(roles, "state") if may_be_raw else []
    roles.is_raw = is_raw or (may_be_raw and _hardly_repeats(state, options))
    kept = (state if roles.is_raw else []) + _heads(roles, "adjust_for")
    roles.categories = {column.name: _is_category(column, options) for column in kept}
    for column in kept:
        _refuse_id(column, roles)


def rules_in(bins: object) -> Labels | None:
    """Return the leaves of a tree, if `bins` is a policy, a result or a log that has them."""
    labels = getattr(getattr(bins, "policy", bins), "state_labels", None)
    return labels if labels is not None and labels.rules else None


def read_raw_states(
    by_role: Mapping[str, Sequence[Column]], roles: Roles, options: Options, notes: Notes
) -> States:
    """Read the state's columns, and those of the next state, as numbers and categories."""
    arrivals, now, then = by_role["next_state"], {}, {}
    for place, name in enumerate(roles.label_names("state")):
        pair = [by_role["state"][place], *arrivals[place : place + 1]]
        now[name], *following = _read(pair, "state", roles, options)
        if (levels := now[name].levels) is not None:
            notes.add(*doubtful_labels(levels, pair[0], options))
        if following:
            then[NEXT + name] = following[0]._replace(role="next")
    notes.add("The state is kept as raw columns.")
    if not arrivals:
        return States(np.zeros(len(by_role["action"][0]), np.int32), None, HASHES, [], now)
    arrival = _hashes(list(then.values()))
    arrival[np.all([column.gaps for column in then.values()], axis=0)] = -1
    return States(_hashes(list(now.values())), arrival, HASHES, [], now | then)


def read_adjusting(
    columns: Sequence[Column], roles: Roles, options: Options
) -> dict[str, RawColumn]:
    """Read the columns of `adjust_for`."""
    return {column.name: _read([column], "adjust", roles, options)[0] for column in columns}


def logged_labels(labels: Labels) -> Labels:
    """Return the labels of a log whose rows were assembled under `labels`."""
    return all_rows() if labels is HASHES else labels


def _heads(roles: Roles, role: str) -> list[Column]:
    places = roles.places.get(role, [])
    batches = (places[at : at + MOST_COLUMNS] for at in range(0, len(places), MOST_COLUMNS))
    return [column for batch in batches for column in first_rows(roles.source, batch)]


def _may_be_raw(roles: Roles) -> bool:
    """Spare the commonest logs a look: one column called `state` is found out later, if at all."""
    return "state" in roles and roles.label_names("state") != ["state"]


def _hardly_repeats(columns: list[Column], options: Options) -> bool:
    rows, has_decimals = len(columns[0]), any(map(_has_decimals, columns))
    if rows < (ROWS_TO_JUDGE_DECIMALS if has_decimals else ROWS_TO_JUDGE):
        return False
    if not has_decimals and len(columns) <= MOST_COORDINATES:
        return False
    mixed = np.zeros(rows, np.uint64)
    for column in columns:
        codes = column.spread(np.arange(len(column.values)))
        # Gaps and a commonest value, such as a spend of 0, do not make a measurement discrete.
        counts = np.sort(np.bincount(codes))[:-2]
        is_many = len(counts) >= max(ROWS_TO_JUDGE_DECIMALS, rows / 10)
        if is_many and len(counts) >= NEARLY_UNIQUE * counts.sum() and _has_decimals(column):
            return True
        mixed = _mix(mixed, codes.astype(np.uint64))
    return len(pa.array(mixed).unique()) >= NEARLY_UNIQUE * rows


def _has_decimals(column: Column) -> bool:
    values = column.values
    if is_text(values.type):
        return bool(matches(values[:1000], r"\D?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?").any())
    if not is_number(values.type) or pa.types.is_integer(values.type):
        return False
    found = array_of(values.cast(pa.float64(), safe=False))
    return bool((found[np.isfinite(found)] % 1 != 0).any())


def _is_category(column: Column, options: Options) -> bool:
    """Words are categories, as are codes with a leading zero and a frame's few strings."""
    if is_number(column.cells.type):
        return False
    column = less_gap_labels(column)
    values, given = column.values, ~spells_nothing(column)
    if not is_text(values.type) or not given.any():
        return False
    if not matches(values, r".*\d.*").any() or matches(values, r"0\d+").any():
        return True
    if len(values) <= FEW_LEVELS and (column.source.typed or options.labels == "text"):
        return True
    with suppress(InputError):
        read_measurement(column, "state", options)
        return False
    # A measurement with a slip in it is refused, since as a category it would say nothing.
    is_numeric = matches(values, r"[-+]?[\d.,]+([eE][-+]?\d+)?")
    return len(values) <= FEW_LEVELS or is_numeric.sum() < NEARLY_UNIQUE * given.sum()


def _refuse_id(column: Column, roles: Roles) -> None:
    rows, is_category = len(column), roles.categories[column.name]
    is_named = words(column.name) & {"id", "uuid", "key"}
    may_be_id = rows >= ROWS_TO_JUDGE and (is_category or (is_named and not _has_decimals(column)))
    if may_be_id and len(column.values) >= NEARLY_UNIQUE * rows:
        role = "state" if column.place in roles.places["state"] else "adjust_for"
        raise roles.source.error(
            f"column {column.name!r} takes {len(column.values):,} values in {rows:,} rows, so "
            f"nothing repeats enough to learn from. Leave an id or free text out of {option(role)}"
        )


def _read(pair: list[Column], role: Role, roles: Roles, options: Options) -> list[RawColumn]:
    if roles.categories[pair[0].name]:
        coded = code_columns(list(map(less_gap_labels, pair)), replace(options, labels="text"))
        return [RawColumn(codes, role, coded.labels) for codes in coded.codes]
    return [read_measurement(column, role, options) for column in pair]


def read_measurement(column: Column, role: Role, options: Options) -> RawColumn:
    """Read numbers, or dates as seconds from 1970, and name a cell that is neither."""
    column = column if is_number(column.cells.type) else less_gap_labels(column)
    try:
        values = numbers(column, options.decimal)
    except InputError:
        is_dated = re.search(r"\d[-/:. ]\w+[-/:. ]\d", str(column.values.drop_null()[0]))
        if not is_dated or (found := raw_column(column, role, options, as_text=False)) is None:
            raise
        return found
    if (infinite := np.isinf(values)).any():
        row = int(infinite.argmax())
        raise column.error(row, f"{column.cell(row)!r} is not finite; correct it or leave a gap")
    return RawColumn(values, role)


def _hashes(columns: list[RawColumn]) -> Codes:
    """Return a code for each row that depends on its values alone, so is alike in every part."""
    mixed = np.zeros(len(columns[0].values), np.uint64)
    for values, _, levels in columns:
        if levels is None:
            bits = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
        else:
            bits = np.array([*(zlib.crc32(x.encode()) for x in levels), 0], np.uint64)[values]
        mixed = _mix(mixed, bits)
    return (mixed * _MIXER >> np.uint64(64 - HASH_BITS)).astype(np.int32)


def _mix(mixed: np.ndarray, bits: np.ndarray) -> np.ndarray:
    mixed = (mixed + bits) * _MIXER
    return mixed ^ (mixed >> np.uint64(32))
