"""`read_log`: from a table as its owner keeps it to a `Log`."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from rltab.core.arrays import Codes
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.core.limits import check_pairs, check_rows
from rltab.core.log import Log
from rltab.core.result import counted
from rltab.io.episodes.assembly import assemble
from rltab.io.episodes.draft import Draft, Rows, Transitions
from rltab.io.episodes.ordering import Order, order_rows
from rltab.io.formats.minari import minari_folder, open_minari
from rltab.io.formats.sources import open_source
from rltab.io.formats.table import Column, Source, load_columns
from rltab.io.schema.fields import (
    check_rewards,
    file_rows,
    has_no_action,
    read_actions,
    read_flags,
    read_ids,
    read_propensities,
    read_start,
)
from rltab.io.schema.options import Columns, Options, option
from rltab.io.schema.roles import Roles, assign_roles, expected_keys
from rltab.io.schema.states import States, read_states
from rltab.io.schema.unused_columns import refuse_placeholder_action, refuse_suspects
from rltab.io.schema.values import numbers, shows_decimal_comma
from rltab.io.store.publish import MANIFEST, as_path


def read_log(
    source: Any,
    *,
    state: Columns = None,
    action: str | None = None,
    reward: str | None = None,
    next_state: Columns = None,
    episode: Columns = None,
    step: Columns = None,
    terminated: str | None = None,
    truncated: str | None = None,
    done: str | None = None,
    propensity: str | None = None,
    ignore: Columns = None,
    one_step: bool | None = None,
    lagged: bool | None = None,
    lagged_reward: bool = False,
    loose: bool | None = None,
    start: Any = None,
    ends: str | None = None,
    bins: Any = None,
    labels: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Log:
    """Read a log of decisions. Its `notes` say what was inferred and what was set aside.

    `source` is a path (CSV or TSV, perhaps gzipped; a Parquet file or folder; xlsx; JSON Lines;
    npz; a Minari dataset; a saved log), a pandas, Polars or Arrow table, or a dict of arrays.

    `state` to `propensity` name columns; usual names are found without them, and "" says that
    there is none. `state`, `next_state`, `episode` and `step` may be lists. The rest settle what
    a file leaves open, and an error asks for them when they are needed:

    ignore: columns that mean nothing here, whatever their name or look.
    one_step: whether each row is a whole episode.
    lagged: whether a row's action and reward led into its state; `lagged_reward`, the reward only.
    loose: whether rows are transitions in no order.
    start: the state that episodes begin in, a list of states, or a dict of their weights.
    ends: "terminated" or "truncated", for episodes that stop with no flag.
    bins: a number of quantiles or a list of edges, or a dict of those by state column, or a
        policy whose bins to use. 0 keeps every value.
    labels: "text" keeps 1, 01 and 1.0 apart; "numbers" makes them one.
    decimal, date_format, encoding, sheet: how the file is written.
    """
    options = Options(**{name: value for name, value in locals().items() if name != "source"})
    if isinstance(source, str | os.PathLike) and os.path.isfile(as_path(source) / MANIFEST):
        from rltab.io.store.kinds import load_log

        source = load_log(source)
    if isinstance(source, Log):
        if given := [name for name, value in vars(options).items() if _is_given(name, value)]:
            raise InputError(f"this log is read already, so {option(given[0])} has no effect")
        return source
    if (folder := minari_folder(source)) is not None:
        table, options = open_minari(folder, source, options)
    else:
        table = open_source(source, expected_keys(options), encoding, sheet)
    log = _read(table, options)
    del table
    pa.default_memory_pool().release_unused()  # so that the model can have the room
    return log


def _is_given(name: str, value: Any) -> bool:
    is_policy = hasattr(value, "state_labels")  # whose bins a log of bins has no need of
    return value is not getattr(Options, name) and not is_policy


def _read(source: Source, options: Options) -> Log:
    roles = assign_roles(source, options)
    columns, blank = load_roles(roles, options)
    action, reward = columns["action"][0], columns["reward"][0]
    check_rows(len(action), "rows")
    if options.decimal is None and shows_decimal_comma(reward):
        options = replace(options, decimal=",")
    states = states_of(columns, roles, options)
    ids, episode_labels = read_ids(columns["episode"], options)
    found = _transitions(columns, roles, states, ids, options)
    refuse_suspects(roles, action.source, found, options)

    rows = found.rows
    assert rows.next_state is not None
    assert rows.ended is not None
    decided = rows.place if rows.action_place is None else rows.action_place
    actions, action_labels, twins = read_actions(columns["action"], decided, roles, options)
    check_pairs(len(states.labels), len(action_labels))
    check_rewards(rows, reward)
    offsets = np.append(0, np.flatnonzero(rows.last) + 1)
    if ids is not None and episode_labels is not None and found.kind != "loose":
        episode_labels = episode_labels[ids[file_rows(rows.place, offsets[:-1])]]
    summary = f"{counted(len(action), 'row')} gave {counted(len(actions), 'transition')}" + (
        f"; skipped {counted(blank, 'empty row')}." if blank else "."
    )
    start, start_notes = read_start(options.start, states.labels, found)
    log = Log(
        state=rows.state,
        action=actions,
        reward=rows.reward,
        next_state=rows.next_state,
        terminated=rows.ended,
        offsets=offsets,
        state_labels=states.labels,
        action_labels=action_labels,
        propensity=read_propensities(columns["propensity"], decided, options),
        episode_labels=None if found.kind == "loose" else episode_labels,
        given_start=start,
        notes=(
            *(*source.notes, roles.describe(), summary, *states.notes),
            *(*twins, *found.notes, *start_notes),
        ),
    )
    if options.lagged is None and rows.reward_place is None and "next_state" not in roles:
        refuse_placeholder_action(log, action)
    return log


def load_roles(roles: Roles, options: Options) -> tuple[dict[str, list[Column]], int]:
    """Return each role's columns, and the number of empty rows."""
    first = ("action", "state")  # a row that has these is not empty, which is quick to see
    order = sorted(roles.places, key=lambda role: role not in first)
    places = list(dict.fromkeys(place for role in order for place in roles.places[role]))
    plain = [place for role in ("reward", "propensity") for place in roles.places.get(role, [])]
    loaded, blank = load_columns(roles.source, places, plain if options.decimal != "," else ())
    names = ("episode", "step", "next_state", "terminated", "truncated", "done", "propensity")
    return {
        role: [loaded[place] for place in roles.places.get(role, [])]
        for role in (*first, "reward", *names)
    }, blank


def states_of(columns: dict[str, list[Column]], roles: Roles, options: Options) -> States:
    if columns["state"]:
        names = roles.label_names("state")
        return read_states(columns["state"], columns["next_state"], names, options)
    labels = Labels({"state": np.array(["all"], object)})
    codes = np.zeros(len(columns["action"][0]), np.int32)
    return States(codes, None, labels, ["With no state column, every row is in the state 'all'."])


def _transitions(
    columns: dict[str, list[Column]],
    roles: Roles,
    states: States,
    ids: Codes | None,
    options: Options,
) -> Transitions:
    reward = numbers(columns["reward"][0], options.decimal)
    bare = has_no_action(columns["action"][0], reward)
    ended, cut, notes = read_flags(columns, bare)
    first = {role: found[0] for role, found in columns.items() if found}

    def in_order(order: Order) -> Transitions:
        changed: list[Any] = [states.next_state, ended, cut]
        if hunch:  # a second try must find them as they were
            changed = [None if array is None else array.copy() for array in changed]
        rows = Rows(states.state, changed[0], reward, bare, changed[1], changed[2])
        found = assemble(Draft(rows, first, states.labels, options), order)
        return found._replace(notes=notes + found.notes)

    hunch = roles.step_is_a_hunch
    try:
        return in_order(order_rows(ids, columns["step"], options, hunch=hunch))
    except InputError as error:
        # A column that only sounds like a step is let go if the rows need no ordering.
        unrelated = ids is None and ended is None and cut is None
        if not hunch or not (states.next_state is not None or unrelated):
            raise
        try:
            found = in_order(order_rows(ids, [], options, hunch=False))
        except InputError:
            raise error from None
        roles.spare += roles.places.pop("step")
        return found
