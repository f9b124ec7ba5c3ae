"""A policy's action for each row of a new table of states."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rltab.core.labels import GAP, Labels
from rltab.core.policy import Policy
from rltab.core.result import table
from rltab.io.formats.sources import open_source
from rltab.io.formats.table import Column, Source, load_columns
from rltab.io.schema.labels import Coded, code_columns, combine, with_gaps
from rltab.io.schema.names import USUAL, expected_keys, find, key, named, shown
from rltab.io.schema.options import Columns, Options, option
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
    options = Options(state=known.names if state is None else state, labels=labels, decimal=decimal)
    source = open_source(states, expected_keys(options), encoding, sheet)
    places = _places(source, known, state)
    # A frame keeps its index. A file's other columns, such as ids, are kept beside the action.
    is_frame = hasattr(states, "iloc")
    others = [] if source.typed else [p for p, name in enumerate(source.header) if name]
    if others:
        loaded, _ = load_columns(source, sorted({*places, *others}))
    else:
        cells = source.load(places, (), False)
        loaded = {p: Column(source, p, column) for p, column in zip(places, cells, strict=True)}
    columns = [loaded[place] for place in places]
    if not len(columns[0]):
        raise source.error("there are no rows to apply the policy to")
    parts = [
        _coded(column, ours, name in known.edges, options)
        for column, (name, ours) in zip(columns, known.columns().items(), strict=True)
    ]
    (codes,), given = combine(with_gaps(parts), known.names)
    found = np.append(known.codes_of(given), -1)[codes]
    details = {name: _at(cells.tolist(), found) for name, cells in policy.details().items()}
    if (found < 0).any():
        notes = policy.details().get("note", np.full(len(known), ""))
        details["note"] = np.append(notes, "unknown state")[found].tolist()
    shown_as = dict(zip(places, parts, strict=True))
    frame = table(
        *({column.name: _cells(column, shown_as.get(p))} for p, column in loaded.items()),
        {"action": _at(list(policy.action_labels), np.where(found < 0, -1, actions[found]))},
        details,
    )
    return frame.set_axis(states.index) if is_frame else frame


def _cells(column: Column, coded: Coded | None) -> Any:
    return column.cells.to_pylist() if coded is None else _at(coded.labels.tolist(), coded.codes[0])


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
