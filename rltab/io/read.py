"""`read_log`: from a table as its owner keeps it to a `Log`."""

import os
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rltab.core.arrays import Codes
from rltab.core.columns import RawColumn
from rltab.core.errors import InputError
from rltab.core.features import on_leaves
from rltab.core.labels import GAP
from rltab.core.limits import check_pairs, check_rows
from rltab.core.log import Log
from rltab.core.result import counted
from rltab.core.row_policy import counts_rows
from rltab.io.coding import (
    ByRole,
    code_fields,
    code_raw_columns,
    code_rows,
    code_steps,
    load_roles,
    with_action,
)
from rltab.io.episodes.assembly import assemble
from rltab.io.episodes.building import (
    LogLabels,
    build_log,
    empty_log,
    with_propensities,
    with_table_rows,
)
from rltab.io.episodes.ordering import order_rows
from rltab.io.episodes.rows import Assembly, Origin, Rows, Transitions
from rltab.io.episodes.steps import Starts, Steps, is_clock
from rltab.io.formats.minari import minari_folder, open_minari
from rltab.io.formats.sources import open_source
from rltab.io.formats.table import Source
from rltab.io.schema.fields import action_labels, one_column, read_ids, start_distribution
from rltab.io.schema.names import expected_keys, shown, sounds_new, words
from rltab.io.schema.notes import Notes
from rltab.io.schema.options import Columns, Options, option
from rltab.io.schema.propensities import by_state
from rltab.io.schema.raw_columns import worth_keeping
from rltab.io.schema.raw_state import logged_labels, rules_in, settle_raw_columns
from rltab.io.schema.roles import Roles, assign_roles
from rltab.io.schema.stages import by_stage, is_staged
from rltab.io.schema.states import NEARLY_UNIQUE, unique_states_error
from rltab.io.schema.times import as_floats
from rltab.io.schema.totals import less_totals
from rltab.io.schema.unused_columns import refuse_missed_roles, refuse_placeholder_action
from rltab.io.schema.values import shows_decimal_comma
from rltab.io.store.publish import MANIFEST, as_path


def read_log(
    source: Any,
    *,
    state: Columns = None,
    action: Columns = None,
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
    adjust_for: Columns = None,
    ignore: Columns = None,
    maximise: bool = False,
    one_step: bool | None = None,
    lagged: bool | None = None,
    lagged_reward: bool = False,
    loose: bool | None = None,
    start: Any = None,
    ends: str | None = None,
    missing: str | None = None,
    bins: Any = None,
    labels: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Log:
    """Read a log of decisions. Its `notes` say what was inferred and what was set aside.

    `source` is a path (CSV, Parquet, xlsx, JSON, Arrow, Stata or npz, perhaps packed; a Minari
    dataset; a saved log), several as a list, a pattern or a folder, an open file, a pandas, Polars
    or Arrow table, or a dict of arrays.

    `state` to `cluster` name columns; usual names are found without them, and "" says that there
    is none. `state`, `action`, `next_state`, `episode`, `step` and `cluster` may be lists, or
    patterns such as "x*". For a trial kept one row a patient, `{}` in a name stands for the
    stage's number, as in action="arm{}".

    state: any number of columns: numbers, categories, gaps. If it hardly repeats it is kept raw,
        and `fit` learns the states.
    adjust_for: columns known before the decision, which estimates use and the policy may not.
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
    missing: "drop" cuts an episode off at a row that lacks its action or reward.
    bins: a number of quantiles or a list of edges, or a dict of those by state column, or a
        policy whose bins or leaves to use. 0 keeps every value.
    labels: "text" keeps 1, 01 and 1.0 apart; "numbers" makes them one.
    decimal, date_format, encoding, sheet: how the file is written.

    An unused column is asked about if it looks like an episode id, a flag or a step in the first
    50,000 rows, and taking it for one would change the log. `NewLevel` is taken for the next
    `Level` only if every state column has such a partner, and some order of each episode's rows
    makes it one.

    "uniform" is 1 / the number of actions. If some state lacks actions that chance would have shown
    (p < 0.001 over all states), it is 1 / the actions seen in each state, which is too high for a
    state with few visits. For a raw state the step stands in for the state. A column that is really
    called `uniform` or `0.25` wins.

    Episodes are in order of their first rows, or of their ids if rows had to be sorted within one.
    """
    options = Options(**{name: value for name, value in locals().items() if name != "source"})
    return read_with(source, options)


def read_with(source: Any, options: Options, *, keep_columns: bool = True) -> Log:
    """Do as `read_log` does. A model has no use for `Log.columns`, so it may spare them."""
    leaves = rules_in(options.bins)
    if isinstance(source, str | os.PathLike) and os.path.isfile(as_path(source) / MANIFEST):
        from rltab.io.store.kinds import load_log

        source = load_log(source)
    if isinstance(source, Log):
        if given := [name for name, value in vars(options).items() if _is_given(name, value)]:
            raise InputError(f"this log is read already, so {option(given[0])} has no effect")
        return on_leaves(source, leaves) if leaves else source
    if (folder := minari_folder(source)) is not None:
        table, options = open_minari(folder, source, options)
    else:
        table = open_source(source, expected_keys(options), options.encoding, options.sheet)
    if is_staged(options):
        table, options = by_stage(table, options)
    log = _read(table, options, keep_columns)
    index = getattr(source, "index", None)  # Dask's is lazy, and has no `equals`
    if hasattr(index, "equals") and not counts_rows(index):
        log = replace(log, table_index=index)
    del table
    pa.default_memory_pool().release_unused()  # so that the model can have the room
    return on_leaves(log, leaves) if leaves else log


def _is_given(name: str, value: Any) -> bool:
    is_policy = hasattr(getattr(value, "policy", value), "state_labels")
    return value is not getattr(Options, name) and not is_policy


def _read(source: Source, options: Options, keep_columns: bool, *, is_raw: bool = False) -> Log:
    roles, notes = assign_roles(source, options), Notes()
    settle_raw_columns(roles, options, is_raw=is_raw)
    columns, blank = load_roles(roles, options)
    check_rows(size := len(columns["action"][0]), "rows")
    if options.decimal is None and shows_decimal_comma(columns["reward"][0]):
        options = replace(options, decimal=",")
    columns = less_totals(columns, options.decimal, notes)
    roles.source = columns["action"][0].source  # which knows the rows that were left out
    rows, states = code_rows(columns, roles, options, notes)
    if (
        len(columns["state"]) == 1
        and not roles.is_raw
        and len(states.labels) == 1
        and states.labels[0] == GAP
    ):
        raise columns["state"][0].error(
            0, f"the whole column is empty. Name another, or say {option('state', '')} for none"
        )
    ids, episode_ids = read_ids(columns["episode"], options)
    if ids is not None and _is_no_next_state(rows, ids, roles):
        notes.add(f"{shown(roles.names('next_state'))} does not follow the state, so is not used.")
        roles.reassign("next_state", [])
        rows, states = code_rows(columns | {"next_state": []}, roles, options, Notes())
    if not roles.is_raw and len(states.labels) >= NEARLY_UNIQUE * len(rows.state):
        acted_in = int(np.count_nonzero(np.bincount(rows.state)))
        if error := unique_states_error(states.labels, acted_in, len(rows.state), roles, options):
            is_id = states.labels.names == ("state",) and not isinstance(states.labels[0], float)
            if is_id or options.bins is not None:
                raise error
            return _read(source, options, keep_columns, is_raw=True)
    decided = with_action(rows)
    found, steps = _assembled(Assembly(rows, Origin(roles), states.labels, options), ids, columns)
    if not len((rows := found.rows).state):
        raise empty_log(roles)
    refuse_missed_roles(roles, found, options)
    notes.update(found.notes)

    decided = decided if rows.action_place is None else rows.action_place
    fields, (actions, clusters) = code_fields(columns, decided, roles, options, notes)
    actions = action_labels(actions, len(rows.state), roles)
    check_pairs(len(logged_labels(states.labels)), len(actions))
    raw = dict(states.raw)
    if keep_columns:
        raw |= code_raw_columns(worth_keeping(roles, size, notes), states, roles, options)
        for name, keys in steps.items():
            if is_clock([Starts.of(keys[rows.first_places()])]):
                raw[name] = RawColumn(as_floats(keys), "time")
    fields = fields._replace(columns=raw | dict(states.raw))
    labels = LogLabels(states.labels, actions, None if clusters is None else one_column(clusters))
    log = build_log(found, fields, labels, Origin(roles))
    if keep_columns and not is_staged(options):
        log = with_table_rows(log, found, roles.source.kept, size + blank)
    if options.lagged is None and rows.reward_place is None and "next_state" not in roles:
        refuse_placeholder_action(log, roles)

    if roles.design is not None:
        log = with_propensities(log, by_state(roles.design, log, notes))
    if ids is not None and episode_ids is not None and found.kind != "loose":
        log = replace(log, episode_labels=one_column(episode_ids)[ids[rows.first_places()]])
    if options.start is not None or found.kind == "loose":
        start = start_distribution(options.start, log.state_labels, log.start, notes)
        log = replace(log, given_start=start)
    notes.add(*_repeated_ids(log))
    summary = f"{counted(size, 'row')} gave {counted(len(log), 'transition')}" + (
        f"; skipped {counted(blank, 'empty row')}." if blank else "."
    )
    return replace(
        log, notes=(*source.notes, roles.describe(), summary, *roles.notes, *notes.sentences())
    )


def _repeated_ids(log: Log) -> list[str]:
    """Say so if rows that were taken as independent share an id."""
    if log.clusters is not None or log.n_episodes < len(log) or log.given_start is not None:
        return []
    return [
        f"Rows share their {name!r}, but were taken as independent. If they are one unit's "
        f"decisions in turn, say {option('episode', name)}; if just alike, "
        f"{option('cluster', name)}."
        for name, column in log.columns.items()
        if column.role == "unused" and "id" in words(name)
        if 1 < len(np.unique(column.values)) < NEARLY_UNIQUE * len(log)
    ]


def _is_no_next_state(rows: Rows, ids: Codes, roles: Roles) -> bool:
    """Was a column such as `NewLevel` taken for the next state, though no order makes it one?

    In any order of an episode's rows, all but one arrive in a state that another row leaves.
    """
    if rows.next_state is None or "next_state" not in roles.guessed:
        return False
    if not all(map(sounds_new, roles.names("next_state"))):
        return False
    width = int(max(rows.state.max(), rows.next_state.max())) + 2
    visits = np.append(rows.state, rows.next_state) + np.tile(ids.astype(np.int64) * width, 2)
    signs = np.repeat([1, -1], len(ids))
    unmatched = np.bincount(np.unique(visits, return_inverse=True)[1], signs)
    return bool(unmatched.clip(0).sum() > ids.max() + 1)


def _assembled(
    work: Assembly, ids: Codes | None, columns: ByRole
) -> tuple[Transitions, dict[str, NDArray[Any]]]:
    """Return the transitions, and the keys of the columns that were read as the step."""
    roles, rows = work.roles, work.rows
    # A column that only sounds like a step is let go if the rows fit together better without it.
    has_flags = rows.terminated is not None or rows.truncated is not None
    may_let_go = rows.next_state is not None or (ids is None and not has_flags)
    spare = None
    try:
        steps = code_steps(columns, work.options)
        order = order_rows(ids, steps, work.origin)
        may_let_go |= order.shuffled and bool(rows.flagged().any())
        if roles.step_is_tentative and may_let_go:
            spare = replace(work, rows=deepcopy(rows), notes=Notes())
        found = assemble(work, order)
    except InputError as error:
        if not (roles.step_is_tentative and may_let_go):
            raise
        try:
            steps = Steps({}, {})
            order = order_rows(ids, steps, work.origin)
            found = assemble(spare or work, order)
        except InputError:
            raise error from None
    roles.reassign("step", order.steps)
    return found, {name: (steps.keys | steps.others)[name] for name in order.steps}
