"""`read_log`: from a table as its owner keeps it to a `Log`."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from rltab.core.arrays import Codes
from rltab.core.columns import Clusters, Role
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.core.limits import check_pairs, check_rows
from rltab.core.log import Log
from rltab.core.result import counted
from rltab.io.episodes.assembly import assemble
from rltab.io.episodes.building import Fields, build_log, with_propensities
from rltab.io.episodes.draft import Draft, Rows, Transitions
from rltab.io.episodes.ordering import Order, order_rows
from rltab.io.formats.minari import minari_folder, open_minari
from rltab.io.formats.sources import open_source
from rltab.io.formats.table import Column, Source, load_columns
from rltab.io.schema.fields import (
    has_no_action,
    read_actions,
    read_flags,
    read_ids,
    read_start,
)
from rltab.io.schema.options import Columns, Options, option
from rltab.io.schema.propensities import pair_counts, uniform_propensities
from rltab.io.schema.raw_columns import raw_columns, worth_keeping
from rltab.io.schema.roles import CLOCKS, Roles, assign_roles, expected_keys, key
from rltab.io.schema.states import States, read_states
from rltab.io.schema.times import step_keys
from rltab.io.schema.unused_columns import refuse_placeholder_action, refuse_suspects
from rltab.io.schema.values import numbers, shows_decimal_comma
from rltab.io.store.publish import MANIFEST, as_path


def read_log(
    source: Any,
    *,
    state: Columns = None,
    action: str | None = None,
    reward: str | None = None,
    cost: str | None = None,
    next_state: Columns = None,
    episode: Columns = None,
    step: Columns = None,
    terminated: str | None = None,
    truncated: str | None = None,
    done: str | None = None,
    propensity: str | float | None = None,
    cluster: Columns = None,
    ignore: Columns = None,
    maximise: bool = False,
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

    `state` to `cluster` name columns; usual names are found without them, and "" says that there
    is none. `state`, `next_state`, `episode`, `step` and `cluster` may be lists.

    cost: in place of `reward`, a column to lower.
    propensity: or, for a randomised design, the chance of every logged action, or "uniform".
    cluster: what groups episodes that are not independent, such as a user or a clinic.

    The rest settle what a file leaves open, and an error asks for them when they are needed:

    ignore: columns that mean nothing here, whatever their name or look.
    maximise: that more reward is better, though its column is named like a cost.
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
    return read_with(source, options)


def read_with(source: Any, options: Options, *, keep_columns: bool = True) -> Log:
    """Do as `read_log` does. A model has no use for `Log.columns`, so it may spare them."""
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
        table = open_source(source, expected_keys(options), options.encoding, options.sheet)
    log = _read(table, options, keep_columns)
    del table
    pa.default_memory_pool().release_unused()  # so that the model can have the room
    return log


def _is_given(name: str, value: Any) -> bool:
    is_policy = hasattr(value, "state_labels")  # whose bins a log of bins has no need of
    return value is not getattr(Options, name) and not is_policy


def _read(source: Source, options: Options, keep_columns: bool) -> Log:
    roles = assign_roles(source, options)
    columns, blank = load_roles(roles, options)
    action, reward = columns["action"][0], columns["reward"][0]
    check_rows(len(action), "rows")
    if options.decimal is None and shows_decimal_comma(reward):
        options = replace(options, decimal=",")
    roles.source = action.source  # which knows the empty rows
    states = states_of(columns, roles, options)
    ids, episode_labels = read_ids(columns["episode"], options)
    found = _transitions(columns, roles, states, ids, options)
    refuse_suspects(roles, action.source, found, options)

    rows, decided = found.rows, found.rows.decided
    if found.unfinished is not None:
        decided = np.append(decided, found.unfinished.decided)
    actions, action_labels, twins = read_actions(columns["action"], decided, roles, options)
    check_pairs(len(states.labels), len(action_labels))
    codes, names = read_ids(columns["cluster"], options, "cluster")
    kept, kept_notes = _kept(columns, roles, states, found, options) if keep_columns else ({}, [])
    fields = Fields(
        actions,
        numbers(columns["propensity"][0], options.decimal) if columns["propensity"] else None,
        None if codes is None else Clusters(", ".join(roles.names("cluster")), codes, names),
        raw_columns(kept, options),
    )
    origin = {role: found[0] for role, found in columns.items() if found}
    log = build_log(found, fields, states.labels, action_labels, origin)
    if roles.design == "uniform":
        by_state, note = uniform_propensities(pair_counts(log))
        log, kept_notes = with_propensities(log, by_state), [*kept_notes, note]
    elif roles.design is not None:
        log = with_propensities(log, np.full(log.n_states, roles.design))
    if ids is not None and episode_labels is not None and found.kind != "loose":
        log = replace(log, episode_labels=episode_labels[ids[rows.first_places()]])
    summary = f"{counted(len(action), 'row')} gave {counted(len(log), 'transition')}" + (
        f"; skipped {counted(blank, 'empty row')}." if blank else "."
    )
    start, start_notes = read_start(options.start, states.labels, found)
    log = replace(
        log,
        objective=roles.objective,
        unfinished=log.unfinished and replace(log.unfinished, objective=roles.objective),
        given_start=start,
        notes=(
            *(*source.notes, roles.describe(), summary, *roles.notes, *states.notes),
            *(*twins, *found.notes, *start_notes, *kept_notes),
        ),
    )
    if options.lagged is None and rows.reward_place is None and "next_state" not in roles:
        refuse_placeholder_action(log, action)
    return log


def _kept(
    columns: dict[str, list[Column]],
    roles: Roles,
    states: States,
    found: Transitions,
    options: Options,
) -> tuple[dict[Column, Role], list[str]]:
    """Return the columns to keep raw, each with its role, and any note on those left out."""
    source = roles.source
    places, notes = worth_keeping(roles, len(states.state))
    clocks = [
        p
        for p in roles.clocks
        if found.kind == "one step" or key(source.header[p]) in CLOCKS.split()
    ]
    places = list(dict.fromkeys([*clocks, *places]))
    kept: dict[Column, Role] = {}
    with suppress(InputError):
        for place, cells in zip(
            places, source.load(places, (), False) if places else (), strict=True
        ):
            cells = (
                cells if source.kept is None else cells.take(source.kept[source.kept < len(cells)])
            )
            if len(cells) == len(states.state):
                kept[Column(source, place, cells)] = "time" if place in clocks else "unused"
    if "step" in roles:
        starts = step_keys(columns["step"], options)[found.rows.first_places()]
        if np.count_nonzero(starts == starts.min()) < 0.9 * len(starts):
            kept |= dict.fromkeys(columns["step"], "time")
    return kept | dict.fromkeys(states.binned, "binned"), notes


def load_roles(roles: Roles, options: Options) -> tuple[dict[str, list[Column]], int]:
    """Return each role's columns, and the number of empty rows."""
    first = ("action", "state")  # a row that has these is not empty, which is quick to see
    order = sorted(roles.places, key=lambda role: role not in first)
    places = list(dict.fromkeys(place for role in order for place in roles.places[role]))
    plain = [place for role in ("reward", "propensity") for place in roles.places.get(role, [])]
    loaded, blank = load_columns(roles.source, places, plain if options.decimal != "," else ())
    names = (
        "episode",
        "step",
        "next_state",
        "terminated",
        "truncated",
        "done",
        "propensity",
        "cluster",
    )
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
    return States(
        codes, None, labels, ["With no state column, every row is in the state 'all'."], []
    )


def _transitions(
    columns: dict[str, list[Column]],
    roles: Roles,
    states: States,
    ids: Codes | None,
    options: Options,
) -> Transitions:
    reward = numbers(columns["reward"][0], options.decimal)
    reward = 0.0 - reward if roles.is_cost else reward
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
