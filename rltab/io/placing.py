"""Which of a policy's states, and which step, each row of a new table is in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Codes, Floats, Mask
from rltab.core.columns import RawColumn
from rltab.core.errors import InputError
from rltab.core.features import PREVIOUS_ACTION, STEPS_TAKEN
from rltab.core.labels import GAP, Labels
from rltab.core.policy import NEAREST_NOTE, NO_RULE_NOTE, UNKNOWN_NOTE, Policy
from rltab.core.rules import Rule, columns_of, route
from rltab.io.formats.table import Column, Source, is_number
from rltab.io.schema.labels import Coded, code_columns, combine, with_gaps
from rltab.io.schema.names import COUNTERS, USUAL, find, key, listed, named, shown
from rltab.io.schema.options import Columns, Options, option, split_commas
from rltab.io.schema.raw_state import read_measurement
from rltab.io.schema.states import less_gap_labels
from rltab.io.schema.values import numbers, value_numbers

Step = int | str | None


class Placed(NamedTuple):
    """Each row's state, or -1 if there is none like it. Rows that `fell_back` get the `note`."""

    state: Codes
    fell_back: Mask
    note: str


def header_keys(policy: Policy, given: Columns) -> dict[str, str]:
    """Return the role of each name by which a table's header may be found."""
    known = policy.state_labels
    names = (policy.columns or columns_of(known.rules)) if known.rules else known.names
    names = names if given is None else split_commas(listed(given)) + listed(given)
    keys = {key(name): key(name) for name in names if key(name)}
    return dict.fromkeys(USUAL["state"] if "state" in keys else (), "state") | keys


def varies_by_step(policy: Policy) -> bool:
    """Say if a policy needs to know how many steps were taken."""
    if policy.schedule is not None:
        return bool((policy.schedule != policy.actions).any())
    used = columns_of(policy.state_labels.rules or ())
    return STEPS_TAKEN in used and STEPS_TAKEN not in policy.columns


def step_place(source: Source, policy: Policy, step: Step) -> int | None:
    """Find the column that `step` names or, if it is None, one with a step's usual name."""
    if isinstance(step, str):
        if len(places := named(source, "step", step)) != 1:
            raise source.error(f"{option('step')} takes one column, or a number")
        return places[0]
    if step is not None or not varies_by_step(policy):
        return None
    own = {key(name) for name in (*policy.columns, *policy.state_labels.names)}
    names = (name for name in (STEPS_TAKEN, *COUNTERS.split()) if key(name) not in own)
    return next((place for name in names for place in find(source, name)), None)


def read_steps(column: Column, first: int | None, options: Options) -> Floats:
    """Return the steps taken before each row, or NaN. The column numbers the `first` step so."""
    try:
        steps = numbers(column, options.decimal)
    except InputError as error:
        raise InputError(f"{error}. A step is the count of earlier decisions, not a date") from None
    is_doubtful = (steps > 0).any() and not (steps == 0).any()
    if first is None and is_doubtful and key(column.name) != key(STEPS_TAKEN):
        raise column.source.error(
            f"column {column.name!r} has no 0, so may count steps from 0 or from 1; say "
            f"{option('first_step', 1)} or {option('first_step', 0)}"
        )
    first = checks.whole_number("first_step", first or 0)
    if (wrong := (steps < first) | (steps > np.floor(steps)) | np.isinf(steps)).any():
        row = int(wrong.argmax())
        raise column.error(row, f"{column.cell(row)!r} is not a step; count them from {first}")
    return steps - first


def state_places(source: Source, policy: Policy, given: Columns) -> dict[str, int]:
    """Find the table's place of each column that the policy looks at, but for its history."""
    known = policy.state_labels
    if known.rules:
        return _rule_places(source, policy, given)
    if given is not None:
        places = named(source, "state", given)
    else:
        places = [place for name in known.names for place in _find(source, name)]
    if not places and len(known) == 1:  # one action for all needs no column
        return {}
    if not places and len(known.names) == len(source.header) == 1:
        places = [0]
    if len(places) != len(known.names):
        raise source.error(
            f"the policy's state is {shown(known.names)}, and the columns are "
            f"{shown(source.header)}; name one for each, in that order, with {option('state')}"
        )
    return dict(zip(known.names, places, strict=True))


def _rule_places(source: Source, policy: Policy, given: Columns) -> dict[str, int]:
    used, renamed = columns_of(policy.state_labels.rules or ()), {}
    used = [name for name in used if name != STEPS_TAKEN or name in policy.columns]
    if given is not None:
        names, places = policy.columns or used, named(source, "state", given)
        if len(places) != len(names):
            raise source.error(f"{option('state')} needs a column for each of {shown(names)}")
        renamed = {name: [place] for name, place in zip(names, places, strict=True)}
    found = {name: renamed.get(name) or _find(source, name) for name in used}
    if absent := [name for name in used if not found[name] and name != PREVIOUS_ACTION]:
        raise source.error(
            f"the policy's rules use {shown(absent)}, and the columns are {shown(source.header)}; "
            f"add them, or name the state's columns in the log's order with {option('state')}"
        )
    return {name: places[0] for name, places in found.items() if places}


def _find(source: Source, name: str) -> list[int]:
    others = USUAL["state"] if key(name) == "state" else ()
    return next(filter(None, (find(source, other) for other in (name, *others))), [])


def place_rows(
    policy: Policy, source: Source, columns: Mapping[str, Column], steps: Floats, options: Options
) -> Placed:
    """Place rows by their state's `columns`, as `state_places` found them."""
    if rules := policy.state_labels.rules:
        if PREVIOUS_ACTION in set(columns_of(rules)) - set(columns) and steps.any():
            raise source.error(
                f"after the first step the policy's rules use {PREVIOUS_ACTION!r}; add a column "
                "of that name, with the action that was taken one step before"
            )
        return _leaves(rules, columns, steps, options)
    if not columns:
        return Placed(np.zeros(len(steps), np.int32), np.zeros(len(steps), bool), "")
    return _states(policy, columns, options)


def _states(policy: Policy, columns: Mapping[str, Column], options: Options) -> Placed:
    """An unknown state acts as the nearest bins do, if there are bins."""
    known = policy.state_labels
    parts = [_coded(columns[name], known, name, options) for name in known.names]
    (codes,), given = combine(with_gaps(parts), known.names)
    found = known.codes_of(given)
    is_unknown = found < 0
    for code in np.flatnonzero(is_unknown).tolist() if known.edges else ():
        found[code] = known.nearest(given[code], policy.informed)
    return Placed(found[codes], is_unknown[codes], NEAREST_NOTE if known.edges else UNKNOWN_NOTE)


def _coded(column: Column, known: Labels, name: str, options: Options) -> Coded:
    """Read a column as the kind of label that the policy has there."""
    column = less_gap_labels(column)
    is_raw = not any(str(cell).startswith("[") for cell in column.values.drop_null()[:1])
    if name in known.edges and is_raw:
        values, edges = value_numbers(column, options.decimal), np.array(known.edges[name])
        codes = np.where(np.isnan(values), -1, edges.searchsorted(values, "right"))
        below = np.nextafter(edges.min(initial=0.0), -np.inf)  # one number stands for each bin
        return Coded([column.spread(codes.astype(np.int32))], np.append(below, edges))
    has_text = any(isinstance(x, str) and x != GAP for x in known.columns()[name])
    kind = options.labels or ("text" if has_text else "numbers")
    return code_columns([column], Options(labels=kind, decimal=options.decimal))


def _leaves(
    rules: Sequence[Rule], columns: Mapping[str, Column], steps: Floats, options: Options
) -> Placed:
    measured = {each.column for rule in rules for each in rule if each.levels is None}
    raw = {
        STEPS_TAKEN: RawColumn(steps, "state"),
        PREVIOUS_ACTION: RawColumn(np.full(len(steps), np.nan), "state"),
    }
    raw |= {name: raw_values(column, name in measured, options) for name, column in columns.items()}
    return Placed(*route(rules, raw, len(steps)), NO_RULE_NOTE)


def raw_values(column: Column, is_measured: bool, options: Options) -> RawColumn:
    """Read a column as the numbers, or else the categories, that a policy expects there."""
    if is_measured:
        return read_measurement(column, "state", options)
    how = Options(labels=None if is_number(column.cells.type) else "text")
    (codes,), levels = code_columns([less_gap_labels(column)], how)
    return RawColumn(codes, "state", levels)
