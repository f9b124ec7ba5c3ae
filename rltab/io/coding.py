"""From a table's cells to codes and numbers: all of reading that looks at one row at a time.

A log in memory and each part of a partitioned one go through these same steps.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Counts
from rltab.core.columns import RawColumn, Role
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.io.episodes.building import Fields
from rltab.io.episodes.rows import Rows
from rltab.io.episodes.steps import Steps
from rltab.io.formats.table import Column, load_columns
from rltab.io.schema.fields import has_no_action, read_actions, read_flags, read_ids
from rltab.io.schema.names import USUAL
from rltab.io.schema.notes import Notes
from rltab.io.schema.options import Options
from rltab.io.schema.raw_columns import raw_column
from rltab.io.schema.raw_state import read_adjusting, read_raw_states
from rltab.io.schema.roles import Roles
from rltab.io.schema.states import States, read_states
from rltab.io.schema.times import time_keys
from rltab.io.schema.values import numbers

ByRole = dict[str, list[Column]]


class FieldLabels(NamedTuple):
    """What the codes of `Fields` stand for."""

    actions: Labels
    clusters: Labels | None


def load_roles(roles: Roles, options: Options) -> tuple[ByRole, int]:
    """Return each role's columns, and the number of empty rows.

    Under "calendar" are the unused columns that may complete a guessed step.
    """
    wanted = {role: roles.places.get(role, []) for role in USUAL} | {"calendar": roles.calendar}
    first = ("action", "state")  # a row that has these is not empty, which is quick to see
    order = sorted(wanted, key=lambda role: role not in first)
    places = list(dict.fromkeys(place for role in order for place in wanted[role]))
    plain = wanted["reward"] + wanted["propensity"]
    plain += [p for p in places if roles.categories.get(roles.source.header[p]) is False]
    if roles.is_raw:  # a next state is parsed as its state is, or the two would not compare
        pairs = zip(wanted["state"], wanted["next_state"], strict=False)
        plain += [then for now, then in pairs if now in plain]
    loaded, blank = load_columns(roles.source, places, plain if options.decimal != "," else [])
    return {role: [loaded[place] for place in wanted[role]] for role in wanted}, blank


def code_rows(columns: ByRole, roles: Roles, options: Options, notes: Notes) -> tuple[Rows, States]:
    """Return what the assembler needs of each row, and the states behind their codes."""
    if roles.is_raw:
        states = read_raw_states(columns, roles, options, notes)
    else:
        states = read_states(columns, roles.label_names("state"), options, notes)
    if adjusting := read_adjusting(columns["adjust_for"], roles, options):
        states = states._replace(raw={**states.raw, **adjusting})
    reward = numbers(columns["reward"][0], options.decimal)
    reward = 0.0 - reward if roles.is_cost else reward
    no_action = has_no_action(columns["action"], reward)
    terminated, truncated = read_flags(columns, no_action, notes)
    return Rows(states.state, states.next_state, reward, no_action, terminated, truncated), states


def code_steps(columns: ByRole, options: Options) -> Steps:
    """Read the step's columns, and those of the calendar that hold a time in every row."""
    steps = Steps({column.name: time_keys(column, options) for column in columns["step"]}, {})
    for column in columns["calendar"]:
        with suppress(InputError):
            steps.others[column.name] = time_keys(column, options)
    return steps


def code_fields(
    columns: ByRole, decided: Counts | None, roles: Roles, options: Options, notes: Notes
) -> tuple[Fields, FieldLabels]:
    """Read each row's action, propensity and cluster. Only `decided` rows hold real actions."""
    action, actions = read_actions(columns["action"], decided, roles, options, notes)
    cluster, clusters = read_ids(columns["cluster"], options, "cluster")
    chance = numbers(columns["propensity"][0], options.decimal) if columns["propensity"] else None
    return Fields(action, chance, cluster, {}), FieldLabels(actions, clusters)


def with_action(rows: Rows) -> Counts | None:
    """Return the rows that have an action, or None if all have."""
    return np.flatnonzero(~rows.no_action) if rows.no_action.any() else None


def code_raw_columns(
    kept: Mapping[int, Role],
    states: States,
    roles: Roles,
    options: Options,
    as_text: Mapping[str, bool] | None = None,
) -> dict[str, RawColumn]:
    """Read the measurements behind the bins, and the spare columns whose places are `kept`.

    A column that cannot be read is left out. `as_text` says by name which ones are text.
    """
    source, columns = roles.source, dict[Column, Role]()
    numeric = [p for p in kept if kept[p] == "unused" and options.decimal != "," and not as_text]
    with suppress(InputError):
        for place, cells in zip(
            kept, source.load(list(kept), numeric, False) if kept else (), strict=True
        ):
            if source.kept is not None and source.kept[-1] < len(cells):
                cells = cells.take(source.kept)
            if len(cells) == len(states.state):
                columns[Column(source, place, cells)] = kept[place]
    for column in states.binned:
        columns[column] = "binned"
    found = {
        column.name: raw_column(column, role, options, as_text=(as_text or {}).get(column.name))
        for column, role in columns.items()
    }
    return {name: column for name, column in found.items() if column is not None}
