"""`read_log`: from a table as its owner keeps it to a `Log`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rltab.core import checks
from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.core.limits import check_pairs, check_rows
from rltab.core.log import Log
from rltab.core.result import counted
from rltab.io.coding import code_columns, combine, near_twins
from rltab.io.episodes import Assembler, Rows, Transitions
from rltab.io.minari import minari_folder, open_minari
from rltab.io.names import Roles, assign_roles, expected_keys
from rltab.io.options import ENDS, LABELS, Columns, Options, option
from rltab.io.ordering import Order, order_rows
from rltab.io.publish import MANIFEST
from rltab.io.sources import open_source
from rltab.io.states import States, read_states
from rltab.io.suspects import refuse_suspects
from rltab.io.table import Column, Source, load_columns
from rltab.io.values import flags, numbers, shows_decimal_comma, spells_nothing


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
    for name, choices in (("ends", ENDS), ("labels", LABELS), ("decimal", (".", ","))):
        if (value := getattr(options, name)) is not None:
            checks.check_choice(option(name), value, choices)
    if isinstance(source, str | os.PathLike) and (Path(source) / MANIFEST).is_file():
        from rltab.io.stored import load_log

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
    columns, blank = _load(roles, options)
    action, reward = columns["action"][0], columns["reward"][0]
    check_rows(len(action), "rows")
    if options.decimal is None and shows_decimal_comma(reward):
        options = replace(options, decimal=",")
    states = _states(columns, roles, options)
    ids, episode_labels = _episode_ids(columns["episode"], options)
    found = _transitions(columns, roles, states, ids, options)
    refuse_suspects(roles, action.source, found, options)

    rows = found.rows
    assert rows.next_state is not None
    assert rows.ended is not None
    decided = rows.place if rows.action_place is None else rows.action_place
    actions, action_labels, twins = _actions(columns["action"], decided, roles, options)
    check_pairs(len(states.labels), len(action_labels))
    _check_rewards(rows, reward)
    offsets = np.append(0, np.flatnonzero(rows.last) + 1)
    if ids is not None and episode_labels is not None and found.kind != "loose":
        episode_labels = episode_labels[ids[_at(rows.place, offsets[:-1])]]
    summary = f"{counted(len(action), 'row')} gave {counted(len(actions), 'transition')}" + (
        f"; skipped {counted(blank, 'empty row')}." if blank else "."
    )
    start, start_notes = _start(options.start, states.labels, found)
    return Log(
        state=rows.state,
        action=actions,
        reward=rows.reward,
        next_state=rows.next_state,
        terminated=rows.ended,
        offsets=offsets,
        state_labels=states.labels,
        action_labels=action_labels,
        propensity=_propensities(columns["propensity"], decided, options),
        episode_labels=None if found.kind == "loose" else episode_labels,
        given_start=start,
        notes=(
            *(*source.notes, roles.describe(), summary, *states.notes),
            *(*twins, *found.notes, *start_notes),
        ),
    )


def _at(places: Counts | None, rows: Any) -> Any:
    return rows if places is None else places[rows]


def _load(roles: Roles, options: Options) -> tuple[dict[str, list[Column]], int]:
    """Return each role's columns, and the number of empty rows."""
    if options.one_step or options.loose:
        for role in ("episode", "step"):
            roles.spare += roles.places.pop(role, [])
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


def _states(columns: dict[str, list[Column]], roles: Roles, options: Options) -> States:
    if columns["state"]:
        names = roles.label_names("state")
        return read_states(columns["state"], columns["next_state"], names, options)
    labels = Labels({"state": np.array(["all"], object)})
    codes = np.zeros(len(columns["action"][0]), np.int32)
    return States(codes, None, labels, ["With no state column, every row is in the state 'all'."])


def _episode_ids(
    columns: list[Column], options: Options
) -> tuple[Codes, NDArray[Any]] | tuple[None, None]:
    if not columns:
        return None, None
    for column in columns:
        if (empty := column.empty()).any():
            raise column.error(int(empty.argmax()), "the episode id is empty; give every row one")
    parts = [code_columns([column], options) for column in columns]
    (ids,), labels = combine(parts, [column.name for column in columns])
    return ids, _single(labels)


def _single(labels: Labels) -> NDArray[Any]:
    """Return labels as one column, joining the parts of those that have several."""
    if len(labels.names) == 1:
        return labels.columns()[labels.names[0]]
    return np.array([str(label) for label in labels], object)


def _transitions(
    columns: dict[str, list[Column]],
    roles: Roles,
    states: States,
    ids: Codes | None,
    options: Options,
) -> Transitions:
    reward = numbers(columns["reward"][0], options.decimal)
    bare = _has_no_action(columns["action"][0], reward)
    ended, cut, notes = _flags(columns, bare)
    first = {role: found[0] for role, found in columns.items() if found}

    def assemble(order: Order) -> Transitions:
        changed: list[Any] = [states.next_state, ended, cut]
        if hunch:  # a second try must find them as they were
            changed = [None if array is None else array.copy() for array in changed]
        rows = Rows(states.state, changed[0], reward, bare, changed[1], changed[2])
        found = Assembler(rows, first, states.labels, options).assemble(order)
        return found._replace(notes=notes + found.notes)

    hunch = roles.step_is_a_hunch and "step" in roles
    try:
        return assemble(order_rows(ids, columns["step"], options, hunch=hunch))
    except InputError as error:
        # A column that only sounds like a step is let go if the rows need no ordering.
        unrelated = ids is None and ended is None and cut is None
        if not hunch or not (states.next_state is not None or unrelated):
            raise
        try:
            found = assemble(order_rows(ids, [], options, hunch=False))
        except InputError:
            raise error from None
        roles.spare += roles.places.pop("step")
        return found


def _has_no_action(action: Column, reward: Floats) -> Mask:
    """An action called NA or None is an action, unless the reward is missing too."""
    bare, words = action.empty(), spells_nothing(action)
    return bare | (action.spread(words) & np.isnan(reward)) if words.any() else bare


def _flags(
    columns: dict[str, list[Column]], bare: Mask
) -> tuple[Mask | None, Mask | None, list[str]]:
    ended, cut, done = (
        flags(columns[role][0], bare) if columns[role] else None
        for role in ("terminated", "truncated", "done")
    )
    if done is None:
        return ended, cut, []
    name = columns["done"][0].name
    if ended is not None:
        cut = done if cut is None else done | cut
        return ended, cut, [f"{name!r} stops an episode, but only the terminated flag ends it."]
    if cut is not None:
        return done & ~cut, cut, [f"{name!r} is taken as an ending, except at a cut-off."]
    return done, None, [f"{name!r} is taken as an ending, after which nothing follows."]


def _actions(
    columns: list[Column], places: Counts | None, roles: Roles, options: Options
) -> tuple[Codes, Labels, list[str]]:
    if places is not None and len(places) < len(columns[0]):
        columns = [column.only(places) for column in columns]
    parts = [code_columns([column], options) for column in columns]
    (codes,), labels = combine(parts, roles.label_names("action"))
    codes = codes if places is None else codes[places]
    if codes.min() < 0:
        row = _at(places, int(codes.argmin()))
        raise columns[0].error(row, "the action is empty; fill it in or remove the row")
    if len(parts) > 1:
        labels = Labels({"action": _single(labels)})
    if len(labels) > max(100, 0.9 * len(codes)):
        raise columns[0].source.error(
            f"column {columns[0].name!r} has {len(labels):,} actions in {len(codes):,} rows; "
            f"group them into a few choices, or name another column with {option('action')}"
        )
    return codes, labels, near_twins(parts[0].labels, columns[0], options)


def _check_rewards(rows: Rows, column: Column) -> None:
    if (finite := np.isfinite(rows.reward)).all():
        return
    row = int(finite.argmin())
    place = _at(rows.place if rows.reward_place is None else rows.reward_place, row)
    if np.isinf(rows.reward[row]):
        raise column.error(place, "the reward is infinite; give a finite number")
    remedy = ""
    if rows.reward_place is None and np.isnan(rows.reward[np.roll(rows.last, 1)]).all():
        remedy = f". If rewards are logged on arrival, say {option('lagged_reward', True)}"
    raise column.error(place, f"the reward is missing; give a number, or 0 for none{remedy}")


def _propensities(columns: list[Column], places: Counts | None, options: Options) -> Floats | None:
    if not columns:
        return None
    chance = numbers(columns[0], options.decimal)
    chance = chance if places is None else chance[places]
    if not (good := (chance > 0) & (chance <= 1)).all():
        row = int(good.argmin())
        problem = "is missing" if np.isnan(chance[row]) else f"{chance[row]:g} is not in (0, 1]"
        raise columns[0].error(
            _at(places, row),
            f"the propensity {problem}; give the chance with which the logged action was taken, "
            f"or do without by saying {option('ignore', columns[0].name)}",
        )
    return chance


def _start(given: Any, labels: Labels, found: Transitions) -> tuple[Floats | None, list[str]]:
    if given is None:
        if found.kind != "loose":
            return None, []
        visits = np.bincount(found.rows.state, minlength=len(labels))
        return visits / visits.sum(), ["Episodes are taken to begin in any logged row's state."]
    if not isinstance(given, Mapping):
        given = dict.fromkeys(given if isinstance(given, list) else [given], 1)
    weights = np.zeros(len(labels))
    for label, weight in given.items():
        is_joined = isinstance(label, str) and len(labels.names) > 1
        if (code := labels.find(tuple(label.split(",")) if is_joined else label)) < 0:
            raise InputError(f"{option('start')} names {label!r}, but the states are {labels}")
        weights[code] += checks.number("each weight in start", weight, 0)
    return weights / checks.positive("the sum of the weights in start", float(weights.sum())), []
