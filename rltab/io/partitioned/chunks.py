"""Coding one part of a partitioned log, with labels of its own. This can run on any worker."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rltab.core.arrays import Codes, Counts
from rltab.core.columns import NEXT, Role
from rltab.core.labels import Labels
from rltab.io.coding import (
    code_fields,
    code_raw_columns,
    code_rows,
    code_steps,
    load_roles,
    with_action,
)
from rltab.io.episodes.ordering import by_first_row
from rltab.io.episodes.rows import Origin, Rows
from rltab.io.episodes.steps import Steps, best_reading, last_of_runs
from rltab.io.formats.table import Source
from rltab.io.partitioned.plan import Plan
from rltab.io.schema.fields import read_ids
from rltab.io.schema.notes import Notes
from rltab.io.schema.roles import Roles

ROW_ARRAYS = ("state", "next_state", "reward", "no_action", "terminated", "truncated")
# An array's name is a field of `Rows` or `Fields`, or one of these and a column's name.
STEP, CALENDAR, RAW = "step:", "calendar:", "raw:"
Arrays = dict[str, NDArray[Any]]


def sharing_labels(name: str) -> set[str]:
    """Return the names of the arrays whose codes stand for the labels of array `name`."""
    return {name, "next_state" if name == "state" else name.replace(RAW, RAW + NEXT, 1)}


class Chunk(NamedTuple):
    """Coded rows, in runs that no piece's end may split.

    With ids, a run is some rows of one episode. Without, it is one whole episode or more.
    """

    name: str
    first_row: int
    arrays: Arrays
    labels: dict[str, Labels]  # of each array of codes but the next state
    roles: dict[str, Role]  # of each raw column
    run_lengths: Counts
    run_ids: Codes | None  # places in `ids`
    ids: pa.Table | None  # in the order met
    closed: bool  # whether the last run is known to stop in this chunk
    notes: Notes


def code_chunk(source: Source, plan: Plan) -> Chunk:
    """Read the planned columns of a table, as `read_log` would."""
    options, notes = plan.options, Notes()
    moved = {
        place: source.header.index(name)
        for place, name in enumerate(plan.roles.source.header)
        if name in source.header
    }
    for place in set().union(*plan.roles.places.values()) - set(moved):
        raise source.error(f"column {plan.roles.source.header[place]!r} is missing from this part")
    roles = replace(
        plan.roles,
        source=source,
        places={role: [moved[p] for p in places] for role, places in plan.roles.places.items()},
        spare=[moved[place] for place in plan.roles.spare if place in moved],
    )
    columns, _ = load_roles(roles, options)
    roles.source = source = columns["action"][0].source
    rows, states = code_rows(columns, roles, options, notes)
    steps = code_steps(columns, options)
    fields, (actions, clusters) = code_fields(columns, with_action(rows), roles, options, notes)
    raw = {}
    if plan.kept is not None:
        kept = {moved[place]: role for place, role in plan.kept.items() if place in moved}
        raw = code_raw_columns(kept, states, roles, options, plan.as_text)
    raw |= states.raw

    arrays = {name: getattr(rows, name) for name in ROW_ARRAYS} | fields._asdict()
    arrays |= {"columns": None, "place": source.kept}
    arrays |= {STEP + name: keys for name, keys in steps.keys.items()}
    arrays |= {CALENDAR + name: keys for name, keys in steps.others.items()}
    arrays |= {RAW + name: column.values for name, column in raw.items()}
    labels = {"action": actions} | ({} if roles.is_raw else {"state": states.labels})
    labels |= {"cluster": clusters} if clusters else {}
    labels |= {
        RAW + n: Labels({n: c.levels})
        for n, c in raw.items()
        if c.levels is not None and c.role != "next"
    }  # which shares its state's
    ids, id_labels = read_ids(columns["episode"], options)
    last = _stops(rows, steps, roles, plan) if ids is None else last_of_runs(ids)
    closed, last[-1] = bool(last[-1]), True
    run_ids = table = None
    if ids is not None and id_labels is not None:
        run_ids, met = by_first_row(ids[last])
        table = pa.table(id_labels.columns(met))
    return Chunk(
        source.name, source.first_row, {n: a for n, a in arrays.items() if a is not None}, labels,
        {name: column.role for name, column in raw.items()},
        np.diff(np.flatnonzero(last), prepend=-1), run_ids, table, closed, notes,
    )  # fmt: skip


def _stops(rows: Rows, steps: Steps, roles: Roles, plan: Plan) -> NDArray[np.bool_]:
    """With no ids, mark some rows after which an episode must stop, whatever lies elsewhere."""
    rows.last = last = rows.flagged()
    if plan.options.one_step or plan.options.loose:
        last[:] = np.arange(1, len(last) + 1) % plan.stride == 0
        last[-1] = True
        return last
    if steps.keys:
        keys = best_reading(steps, None, None, Origin(roles)).keys
        last[:-1] |= (keys[1:] < keys[:-1]) & (keys[1:] == keys.min())
    elif rows.next_state is not None:
        last[
            rows.breaks(np.where(rows.next_state < 0, np.roll(rows.state, -1), rows.next_state))
        ] = True
    last |= rows.no_action & (not plan.options.missing)  # such a row holds a final state
    last &= ~np.roll(rows.no_action, -1)
    last[-1] = False
    return last
