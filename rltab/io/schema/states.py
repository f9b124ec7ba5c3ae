"""The state columns: their labels, their bins, and the state that each row arrives in."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from rltab.core.arrays import Codes, Floats
from rltab.core.columns import RawColumn
from rltab.core.errors import InputError
from rltab.core.labels import GAP, Labels, bin_label
from rltab.io.formats.table import Column, array_of, is_text, matches
from rltab.io.schema.labels import (
    ANY_NUMBER,
    Coded,
    code_columns,
    combine,
    doubtful_labels,
    with_gaps,
)
from rltab.io.schema.names import key, shown, stem
from rltab.io.schema.notes import Notes
from rltab.io.schema.options import Options, option
from rltab.io.schema.roles import Roles
from rltab.io.schema.values import numbers, spells_nothing

MOST_BINS = 10_000
NEARLY_UNIQUE = 0.9
# Below these many rows, so many different values may be chance.
ROWS_TO_JUDGE, ROWS_TO_JUDGE_DECIMALS = 200, 30


class States(NamedTuple):
    state: Codes
    next_state: Codes | None  # -1 where it is empty
    labels: Labels
    binned: list[Column]
    raw: Mapping[str, RawColumn] = {}  # columns that were read as they are


def all_rows() -> Labels:
    """Return the labels of a log that has one state."""
    return Labels({"state": np.array(["all"], object)})


def read_states(
    by_role: Mapping[str, Sequence[Column]], names: Sequence[str], options: Options, notes: Notes
) -> States:
    """Code each row's state and next state, with the same labels. `names` are the labels' own."""
    columns, arrivals = by_role["state"], by_role["next_state"]
    if not columns:
        notes.add("With no state column, every row is in the state 'all'.")
        return States(np.zeros(len(by_role["action"][0]), np.int32), None, all_rows(), [])
    parts, binned = [], []
    for place, bins in enumerate(_bins_by_column(options.bins, columns, names)):
        column = less_gap_labels(columns[place])
        pair = [
            column,
            *(less_placeholders(less_gap_labels(a), column) for a in arrivals[place : place + 1]),
        ]
        is_for_all = isinstance(options.bins, Integral)
        if bins is None or _is_off(bins) or (is_for_all and not _needs_bins(column, bins)):
            parts.append(code_columns(pair, options))
            notes.add(*doubtful_labels(parts[-1].labels, column, options))
        else:
            parts.append(_binned(pair, bins, options.decimal, notes))
            binned.append(column)
        if (codes := parts[-1].codes[0]).min() < 0:
            note = f"In {{}}, {column.name!r} is empty, which is a value of its own: {GAP!r}."
            notes.count(note, np.count_nonzero(codes < 0), "row")
    coded, labels = combine(with_gaps(parts), names)
    return States(coded[0], coded[1] if arrivals else None, labels, binned)


def less_gap_labels(column: Column) -> Column:
    """Empty the cells that hold the label for a gap, as a log that we wrote does."""
    if (
        is_text(column.values.type)
        and (gaps := array_of(pc.equal(column.values, GAP).fill_null(False))).any()
    ):
        return column.without(gaps)
    return column


def less_placeholders(column: Column, like: Column) -> Column:
    """Empty the cells that say NA or the like, if the labels in `like` are numbers."""
    if not is_text(column.values.type) or not (nothing := spells_nothing(column)).any():
        return column
    is_numbered = not is_text(like.values.type) or _all_numbers(like, like is column)
    return column.without(nothing) if is_numbered else column


def _all_numbers(column: Column, but_for_gaps: bool = False) -> bool:
    numeric = matches(column.values, ANY_NUMBER.replace(r"\.", "[.,]"))
    gaps = spells_nothing(column) if but_for_gaps else array_of(column.values.is_null())
    return bool(numeric.any() and (numeric | gaps).all())


def _is_off(bins: Any) -> bool:
    return isinstance(bins, Integral) and bins == 0


def _needs_bins(column: Column, count: int) -> bool:
    values = column.values
    return len(values) > count and (not is_text(values.type) or _all_numbers(column, True))


def _bins_by_column(bins: Any, columns: Sequence[Column], names: Sequence[str]) -> list[Any]:
    bins = getattr(bins, "policy", bins)
    if hasattr(bins, "state_labels"):  # a policy or a log, whose bins are to be used again
        edges = bins.state_labels.edges
        bins = next(iter(edges.values()), None) if len(bins.state_labels.names) == 1 else edges
    if not isinstance(bins, Mapping):
        return [bins] * len(columns)
    known = [{key(c.name), key(stem(c.name)), key(n)} for c, n in zip(columns, names, strict=True)]
    for name in bins:
        if not any(key(name) in keys for keys in known):
            raise InputError(
                f"{option('bins')} names {name!r}, but the state is in "
                f"{shown(column.name for column in columns)}"
            )
    return [next((bins[name] for name in bins if key(name) in keys), None) for keys in known]


def _binned(pair: Sequence[Column], bins: Any, decimal: str | None, notes: Notes) -> Coded:
    values = [numbers(column, decimal) for column in pair]
    if (infinite := np.isinf(values[0])).any():
        row = int(infinite.argmax())
        raise pair[0].error(row, f"{pair[0].cell(row)!r} cannot be binned; give a finite number")
    edges = _edges(values[0][~np.isnan(values[0])], bins)
    places = [np.where(np.isnan(v), -1, np.searchsorted(edges, v, "right")) for v in values]
    used = np.zeros(len(edges) + 2, bool)  # the last entry stands for an empty cell
    for place in places:
        used[place] = True
    codes = np.append(np.cumsum(used[:-1]) - 1, -1).astype(np.int32)
    bounds = [-np.inf, *edges.tolist(), np.inf]
    labels = np.array([bin_label(*ends) for ends in pairwise(bounds)], object)
    notes.add(f"Binned {pair[0].name!r} into {shown(labels, 12)}.")
    return Coded([codes[place] for place in places], labels[used[:-1]])


def _edges(values: Floats, bins: Any) -> Floats:
    if isinstance(bins, Integral) and not isinstance(bins, bool) and 0 < int(bins) <= MOST_BINS:
        if not len(values):
            return values
        cuts = np.quantile(values, np.arange(1, int(bins)) / int(bins), method="higher")
        # A cut at the least value would leave its bin empty, so it moves to the next value.
        above = values[values > values.min()]
        return np.unique(np.maximum(cuts, above.min())) if len(above) else cuts[:0]
    try:
        edges = np.array(bins, np.float64)
    except (TypeError, ValueError):
        edges = np.array(np.nan)
    if edges.ndim != 1 or np.isnan(edges).any() or not (edges[1:] > edges[:-1]).all():
        raise InputError(
            f"{option('bins')} takes a count of up to {MOST_BINS:,} or rising edges, got {bins!r}"
        )
    return edges[np.isfinite(edges)]


def unique_states_error(
    labels: Labels, acted_in: int, rows: int, roles: Roles, options: Options
) -> InputError | None:
    """Return the error for a state that hardly repeats, if so many are `acted_in` in the rows."""
    settings = options.bins.values() if isinstance(options.bins, Mapping) else [options.bins]
    if acted_in < NEARLY_UNIQUE * rows or any(map(_is_off, settings)):
        return None
    columns = [set(column.tolist()) for column in labels.columns().values()]
    widest = max(range(len(columns)), key=lambda place: len(columns[place]))
    is_decimal = any(isinstance(label, float) for label in columns[widest])
    if rows >= (ROWS_TO_JUDGE_DECIMALS if is_decimal else ROWS_TO_JUDGE):
        name = roles.names("state")[widest]
        return roles.source.error(
            f"the state ({shown(roles.names('state'))}) takes {acted_in:,} values in "
            f"{rows:,} rows, so nothing repeats enough to learn from. Group a measurement "
            f"into bins with bins={{{name!r}: 10}} (--bins '{name}=10'), leave an id out of "
            f"{option('state')}, or keep every value with {option('bins', 0)}"
            + (". With no bins at all, fit learns a state" if options.bins is not None else "")
        )
    return None
