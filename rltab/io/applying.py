"""A policy's action for each row of a new table, beside the table's own columns."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rltab.core import checks
from rltab.core.arrays import Codes, Floats, Mask
from rltab.core.policy import FALLBACK_NOTE, TERMINAL_NOTE, Policy
from rltab.core.result import counted, table
from rltab.io.formats.sources import open_source
from rltab.io.formats.table import Column, Source
from rltab.io.formats.write_cells import plain, typed
from rltab.io.placing import (
    Step,
    header_keys,
    place_rows,
    read_steps,
    state_places,
    step_place,
    varies_by_step,
)
from rltab.io.schema.options import Columns, Options, option

if TYPE_CHECKING:
    import pandas as pd

NO_STEP_NOTE, LATE_NOTE = "no step: first step's action", "past the plan: last step's action"
ORIGINAL = "original_"  # before the name of a column that gives way to one of ours


class Spread(NamedTuple):
    """A column whose rows hold `values[codes]`."""

    values: NDArray[Any]
    codes: NDArray[Any]


class Scored(NamedTuple):
    """A table's `own` columns by place, those `added` by name, and what the user should know."""

    source: Source
    own: dict[int, pa.ChunkedArray]
    added: dict[str, Spread]
    remarks: list[str]


def apply_policy(policy: Policy, rows: Any, **how: Any) -> pd.DataFrame:
    """Do as `Policy.apply` describes."""
    is_frame = hasattr(rows, "iloc") and hasattr(rows, "columns") and not hasattr(rows, "compute")
    found = score(policy, rows, keep=not is_frame, **how)
    if is_frame:
        own, names = rows.copy(), list(rows.columns)
    else:
        columns = own_columns(found)
        names = [name for name, _ in columns]
        cells = [each if found.source.typed else typed(each) for _, each in columns]
        own = pa.table(cells, names=list(map(str, range(len(cells))))).to_pandas()
    own.columns, ours = settled_names(names, found.added)
    for name, (values, codes) in zip(ours, found.added.values(), strict=True):
        own[name] = table({name: values.tolist()})[name].array.take(codes)
    return own


def score(
    policy: Policy,
    rows: Any,
    *,
    state: Columns = None,
    step: Step = None,
    first_step: int | None = None,
    seed: int | None = None,
    labels: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    keep: bool = True,
) -> Scored:
    """Choose each row's action. Unless told to `keep` them, other columns are not even read."""
    options = Options(labels=labels, decimal=decimal, encoding=encoding, sheet=sheet)
    source = open_source(rows, header_keys(policy, state), encoding, sheet)
    places, counter = state_places(source, policy, state), step_place(source, policy, step)
    needed = [*places.values(), *([] if counter is None else [counter])]
    source, columns, remarks = _load(source, needed, keep)
    size = len(next(iter(columns.values())))
    if counter is not None:
        steps = read_steps(columns[counter], first_step, options)
        remarks.append(f"Each row's step was read from {columns[counter].name!r}.")
    else:
        steps = np.full(size, float(checks.whole_number("step", step or 0)))
        if step is None and varies_by_step(policy):
            remarks.append(
                "The policy depends on the step, and every row was taken as a first step. If some "
                f"are not, give the step or its column with {option('step')}."
            )
    lacks_step, steps = np.isnan(steps), np.nan_to_num(steps)
    placed = place_rows(policy, source, {n: columns[p] for n, p in places.items()}, steps, options)
    added = _chosen(policy, placed.state, steps, seed)
    last = np.inf if policy.schedule is None else len(policy.schedule) - 1
    notes = {
        placed.note: placed.fell_back,
        LATE_NOTE: steps > last,
        NO_STEP_NOTE: lacks_step & varies_by_step(policy),
    }
    for note, states in ((TERMINAL_NOTE, policy.terminal), (FALLBACK_NOTE, policy.fallback)):
        notes |= {} if states is None else {note: states[placed.state]}
    if "note" in policy.details() or any(marked.any() for marked in notes.values()):
        codes = np.select(list(notes.values()), range(1, len(notes) + 1))
        added["note"] = Spread(np.array(["", *notes], object), codes)
    return Scored(source, {place: each.cells for place, each in columns.items()}, added, remarks)


def own_columns(found: Scored) -> list[tuple[str, pa.ChunkedArray]]:
    """Return the table's columns with their names, and with the types that its file gave them."""
    source = found.source
    if source.stored is not None:
        stored = source.stored()
        return list(zip(stored.column_names, stored.columns, strict=True))
    return [
        (source.header[place], cells if source.separator else plain(cells))
        for place, cells in found.own.items()
    ]


def settled_names(own: list[Any], ours: Iterable[str]) -> tuple[list[Any], list[str]]:
    """Return names for a table's columns and for ours, so that none is lost.

    `action` and `propensity` are always ours, since `read_log` takes them for what was done.
    """
    own, added = list(own), []
    for name in ours:
        free = name
        while free in own:
            free = f"action_{free}" if name == "note" else ORIGINAL + free
        if name != "note":
            own = [free if each == name else each for each in own]
        added.append(free if name == "note" else name)
    return own, added


def _load(
    source: Source, needed: list[int], keep: bool
) -> tuple[Source, dict[int, Column], list[str]]:
    """Load columns, less a file's empty rows. Those stay if they could be states of all gaps."""
    keeps_all = keep and source.stored is None
    places = list(range(len(source.header))) if keeps_all else sorted(set(needed)) or [0]
    loaded = source.load(places, (), False) if source.header else [[]]
    columns = {p: Column(source, p, cells) for p, cells in zip(places, loaded, strict=False)}
    named = [place for place in places if source.header and source.header[place]]
    blank: Mask = np.full(len(loaded[0]), not source.typed and set(named) != set(needed))
    for place in (*needed, *places):
        if blank.any():
            blank &= columns[place].empty()
    if blank.all():
        raise source.error("there are no rows to apply the policy to")
    if not blank.any():
        return source, columns, []
    source = replace(source, kept=np.flatnonzero(~blank))
    columns = {p: Column(source, p, each.cells.filter(~blank)) for p, each in columns.items()}
    return source, columns, [f"Left out {counted(blank.sum(), 'empty row')}."]


def _chosen(policy: Policy, state: Codes, steps: Floats, seed: int | None) -> dict[str, Spread]:
    """Return each row's action and, if it was drawn, its chance. State -1 acts as most do."""
    labels = np.fromiter(policy.action_labels, object, policy.n_actions)
    seed = None if seed is None else checks.whole_number("seed", seed)
    if policy.mixture is None:
        plan = policy.actions[None] if policy.schedule is None else policy.schedule
        step = np.minimum(steps, len(plan) - 1).astype(np.intp)
        usual = np.array([np.bincount(actions[policy.informed]).argmax() for actions in plan])
        return {"action": Spread(labels, np.where(state < 0, usual[step], plan[step, state]))}
    chances = np.vstack((policy.mixture, policy.mixture[policy.informed].mean(axis=0)))
    # One seed on tomorrow's table must not repeat today's luck row by row.
    table_key = [zlib.crc32(each.tobytes()) for each in (state, steps)]
    luck = np.random.default_rng(None if seed is None else [seed, *table_key]).random(len(state))
    bounds, action = chances.cumsum(axis=1), np.zeros(len(state), np.intp)
    for bound in (bounds / bounds[:, -1:]).T[:-1]:
        action += luck >= bound[state]
    values, codes = np.unique(chances[state, action], return_inverse=True)
    return {"action": Spread(labels, action), "propensity": Spread(values, codes)}
