"""A policy's action for each row of a new table of states."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Codes
from rltab.core.columns import RawColumn
from rltab.core.features import PREVIOUS_ACTION, STEPS_TAKEN
from rltab.core.labels import GAP, Labels
from rltab.core.policy import NEAREST_NOTE, NO_RULE_NOTE, UNKNOWN_NOTE, Policy
from rltab.core.result import table
from rltab.core.rules import Rule, columns_of, route
from rltab.io.formats.sources import open_source
from rltab.io.formats.table import Column, Source, is_number, load_columns
from rltab.io.schema.labels import Coded, code_columns, combine, with_gaps
from rltab.io.schema.names import USUAL, expected_keys, find, key, named, shown
from rltab.io.schema.options import Columns, Options, option
from rltab.io.schema.raw_state import read_measurement
from rltab.io.schema.states import less_gap_labels
from rltab.io.schema.values import value_numbers

if TYPE_CHECKING:
    import pandas as pd


def apply_policy(
    policy: Policy,
    states: Any,
    *,
    state: Columns = None,
    step: int = 0,
    labels: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Do as `Policy.apply` describes: return the table's states, each with its action."""
    known, actions = policy.state_labels, policy.actions_at(step)
    names = columns_of(known.rules) if known.rules else known.names
    options = Options(state=names if state is None else state, labels=labels, decimal=decimal)
    source = open_source(states, expected_keys(options), encoding, sheet)
    if known.rules:
        places = _rule_places(source, policy, state, step)
    else:
        places = dict(zip(names, _places(source, known, state), strict=True))
    # A frame keeps its index. A file's other columns, such as ids, are kept beside the action.
    is_frame, wanted = hasattr(states, "iloc"), list(places.values()) or [0]
    others = [] if source.typed else [p for p, name in enumerate(source.header) if name]
    if others:
        loaded, _ = load_columns(source, sorted({*wanted, *others}))
    else:
        arrays = source.load(wanted, (), False)
        loaded = {p: Column(source, p, column) for p, column in zip(wanted, arrays, strict=True)}
    if not (size := len(loaded[wanted[0]])):
        raise source.error("there are no rows to apply the policy to")
    columns = {name: loaded[place] for name, place in places.items()}
    if known.rules:
        found, notes, cells = _leaves(known.rules, columns, size, step, options)
    else:
        found, notes, cells = _states(policy, columns, options)
    details = {name: column[found].tolist() for name, column in policy.details().items()}
    if notes.any():
        details["note"] = np.where(notes != "", notes, details.get("note", "")).tolist()
    shown_as = {places[name]: cells[name] for name in places}
    frame = table(
        *(
            {c.name: shown_as[p] if p in shown_as else c.cells.to_pylist()}
            for p, c in loaded.items()
        ),
        {"action": _at(list(policy.action_labels), actions[found])},
        details,
    )
    return frame.set_axis(states.index) if is_frame else frame


class _Placed(NamedTuple):
    """Each row's state, a note where that is a fall-back, and its cells as they were read."""

    state: Codes
    notes: NDArray[Any]
    cells: dict[str, Any]


def _states(policy: Policy, columns: dict[str, Column], options: Options) -> _Placed:
    """An unknown state acts as the nearest bins do, or else takes the policy's commonest action."""
    known, informed = policy.state_labels, np.flatnonzero(policy.informed)
    parts = {
        name: _coded(columns[name], ours, name in known.edges, options)
        for name, ours in known.columns().items()
    }
    (codes,), given = combine(with_gaps(list(parts.values())), known.names)
    found, notes = known.codes_of(given), np.full(len(given), "", object)
    unknown, taken = np.flatnonzero(found < 0), policy.actions[informed]
    notes[unknown] = NEAREST_NOTE if known.edges else UNKNOWN_NOTE
    if known.edges:
        found[unknown] = [known.nearest(given[code], policy.informed) for code in unknown.tolist()]
    else:
        found[unknown] = informed[(taken == np.bincount(taken).argmax()).argmax()]
    cells = {name: _at(part.labels.tolist(), part.codes[0]) for name, part in parts.items()}
    return _Placed(found[codes], notes[codes], cells)


def _leaves(
    rules: Sequence[Rule], columns: dict[str, Column], size: int, step: int, options: Options
) -> _Placed:
    measured = {each.column for rule in rules for each in rule if each.levels is None}
    raw = {
        STEPS_TAKEN: RawColumn(np.full(size, float(step)), "state"),
        PREVIOUS_ACTION: RawColumn(np.full(size, np.nan), "state"),
    }
    raw |= {name: raw_values(column, name in measured, options) for name, column in columns.items()}
    leaf, lost = route(rules, raw, size)
    notes = np.array(["", NO_RULE_NOTE], object)[lost.astype(int)]
    return _Placed(leaf, notes, {name: raw[name].cells() for name in columns})


def raw_values(column: Column, is_measured: bool, options: Options) -> RawColumn:
    """Read a column as the numbers, or else the categories, that a policy expects there."""
    if is_measured:
        return read_measurement(column, "state", options)
    how = Options(labels=None if is_number(column.cells.type) else "text")
    (codes,), levels = code_columns([less_gap_labels(column)], how)
    return RawColumn(codes, "state", levels)


def _rule_places(source: Source, policy: Policy, given: Columns, step: int) -> dict[str, int]:
    """Find the columns that the rules use. At the first step the history needs none."""
    used, renamed = columns_of(policy.state_labels.rules or ()), {}
    if given is not None:
        names, places = policy.columns or used, named(source, "state", given)
        if len(places) != len(names):
            raise source.error(f"{option('state')} needs a column for each of {shown(names)}")
        renamed = {name: [place] for name, place in zip(names, places, strict=True)}
    found = {name: renamed.get(name) or _find(source, name) for name in used}
    optional = (STEPS_TAKEN,) if step else (STEPS_TAKEN, PREVIOUS_ACTION)
    if absent := [name for name in used if not found[name] and name not in optional]:
        raise source.error(
            f"the policy's rules use {shown(absent)}, and the columns are {shown(source.header)}; "
            f"add them, or name the state's columns in the log's order with {option('state')}"
        )
    return {name: places[0] for name, places in found.items() if places}


def _at(labels: list[Any], codes: Any) -> Any:
    """Beside a None, labels stay objects, or pandas would show 1 as 1.0."""
    found = np.fromiter([*labels, None], object, len(labels) + 1)[codes]
    return found if (codes < 0).any() else found.tolist()


def _places(source: Source, known: Labels, given: Columns) -> list[int]:
    if given is not None:
        places = named(source, "state", given)
    else:
        places = [place for name in known.names for place in _find(source, name)]
    if not places and len(known.names) == len(source.header) == 1:
        return [0]
    if len(places) != len(known.names):
        raise source.error(
            f"the policy's state is {shown(known.names)}, and the columns are "
            f"{shown(source.header)}; name one for each, in that order, with {option('state')}"
        )
    return places


def _find(source: Source, name: str) -> list[int]:
    others = USUAL["state"] if key(name) == "state" else ()
    return next(filter(None, (find(source, other) for other in (name, *others))), [])


def _coded(column: Column, ours: Any, binned: bool, options: Options) -> Coded:
    """Read a column as the kind of label that the policy has there."""
    column = less_gap_labels(column)
    if binned and not any(str(cell).startswith("[") for cell in column.values.drop_null()[:1]):
        values = value_numbers(column, options.decimal)
        codes = np.where(np.isnan(values), -1, np.arange(len(values))).astype(np.int32)
        return Coded([column.spread(codes)], values)
    kind = options.labels or (
        "text" if any(isinstance(x, str) and x != GAP for x in ours) else "numbers"
    )
    return code_columns([column], Options(labels=kind, decimal=options.decimal))
