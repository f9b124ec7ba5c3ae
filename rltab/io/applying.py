"""A policy's action for each row of a new table of states."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rltab.core.labels import Labels
from rltab.core.policy import Policy
from rltab.core.result import table
from rltab.io.coding import Coded, code_columns, combine
from rltab.io.names import USUAL, expected_keys, find, key, named, shown
from rltab.io.options import Columns, Options, option
from rltab.io.sources import open_source
from rltab.io.table import Column, Source
from rltab.io.values import value_numbers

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
    known, actions = policy.state_labels, policy.actions_at(step)
    options = Options(state=known.names if state is None else state, labels=labels, decimal=decimal)
    source = open_source(states, expected_keys(options), encoding, sheet)
    places = _places(source, known, state)
    loaded = zip(places, source.load(places, (), False), strict=True)
    columns = [Column(source, place, cells) for place, cells in loaded]
    if not len(columns[0]):
        raise source.error("there are no rows to apply the policy to")
    parts = [
        _coded(column, ours, name in known.edges, options)
        for column, (name, ours) in zip(columns, known.columns().items(), strict=True)
    ]
    (codes,), given = combine(parts, [column.name for column in columns])
    found = np.append(known.codes_of(given), -1)[codes]
    details = {name: np.where(found < 0, None, a[found]) for name, a in policy.details().items()}
    if (found < 0).any():
        details["note"] = np.where(found < 0, "unknown state", details.get("note", ""))
    frame = table(
        *(
            Labels({c.name: p.labels}).columns(p.codes[0])
            for c, p in zip(columns, parts, strict=True)
        ),
        {"action": _labels_of(policy.action_labels, np.where(found < 0, -1, actions[found]))},
        details,
    )
    return frame.set_axis(states.index) if hasattr(states, "iloc") else frame


def _labels_of(labels: Labels, codes: Any) -> Any:
    return np.fromiter([*labels, None], object, len(labels) + 1)[codes].tolist()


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
    others = USUAL["state"] if key(name) == "state" else (name.removeprefix("state_"),)
    return next(filter(None, (find(source, other) for other in (name, *others))), [])


def _coded(column: Column, ours: Any, binned: bool, options: Options) -> Coded:
    """Read a column as the kind of label that the policy has there."""
    if binned and not str(column.cell(0)).startswith("["):
        values = value_numbers(column, options.decimal)
        codes = np.where(np.isnan(values), -1, np.arange(len(values))).astype(np.int32)
        return Coded([column.spread(codes)], values)
    kind = options.labels or ("text" if ours.dtype == object else "numbers")
    return code_columns([column], Options(labels=kind, decimal=options.decimal))
