"""Unused columns that look like an episode id, a flag or a step, and would change the reading."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Mask
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.io.episodes.rows import Rows, Transitions
from rltab.io.episodes.steps import last_of_runs
from rltab.io.formats.table import HEAD_ROWS, Column, Source
from rltab.io.schema.labels import code_columns
from rltab.io.schema.names import USUAL, key
from rltab.io.schema.options import Options, option
from rltab.io.schema.roles import Roles
from rltab.io.schema.times import time_keys
from rltab.io.schema.values import flags_if_any

WHO = re.compile(
    "(patient|user|customer|client|subject|participant|person|player|learner|student|account"
    "|machine|device|unit|agent|case|run|trial|match|who|.*episod.*|.*session.*|.*trajector.*|)"
    "(id|no|number|key)?"
)
STOP = re.compile(
    "(is|has|episode|game)?(end|ended|final|finish|finished|last|over|stop|stopped|complete"
    "|completed|closed|dead|died|churn|churned|cut|cutoff|censored|reset|term|trunc|d|.*done)"
)
MOST_COLUMNS = 200


class Head(NamedTuple):
    """The transitions that lie in the file's first rows, in episode order."""

    place: Counts
    last: Mask
    ended: Mask


def refuse_missed_roles(roles: Roles, found: Transitions, options: Options) -> None:
    """Ask about a spare column, if taking it for what it seems would give another log."""
    unordered = "episode" in roles and "step" not in roles and "next_state" not in roles
    unflagged = not ("terminated" in roles or "done" in roles or options.ends)
    if options.one_step or found.kind == "loose" or not roles.spare:
        return
    # A `session` may be a patient's step, and an `episode` may be numbered anew in each run.
    unchained = "episode" in roles.guessed and "next_state" not in roles
    unnamed = "episode" not in roles or (unchained and found.kind == "episodes")
    if not (unordered or unflagged or unnamed):
        return
    for column in first_rows(roles.source, roles.spare):
        head = _head(found, len(column))
        if len(head.place) < 2:
            continue
        flag = flags_if_any(column)
        if flag is not None and _is_flag(column, flag, head, roles, unflagged):
            what = f"{option('terminated', column.name)} or {option('truncated', column.name)}"
            raise _question(column, "marks where episodes stop", what)
        if unnamed and _is_id(column, head, found.kind == "one step"):
            raise _question(column, "is an episode id", option("episode", column.name))
        if unordered and flag is None and _is_step(column, head, options):
            raise _question(column, "orders each episode's rows", option("step", column.name))


def likely_flag(roles: Roles, rows: Rows) -> str | None:
    """Name an unused true/false column that is true only where an episode stops."""
    inside = rows.places()[~rows.last]
    for column in first_rows(roles.source, roles.spare):
        flag = flags_if_any(column)
        if flag is not None and flag.any() and not flag[inside[inside < len(flag)]].any():
            return column.name
    return None


def first_rows(source: Source, places: list[int]) -> Iterator[Column]:
    """Yield the head of each column at `places`, less the rows that are empty in the log."""
    places = places[:MOST_COLUMNS]
    for place, cells in zip(places, source.load(places, (), True) if places else (), strict=True):
        cells = cells[:HEAD_ROWS]
        if source.kept is not None:
            cells = cells.take(source.kept[: np.searchsorted(source.kept, len(cells))])
        yield Column(source, place, cells)


def refuse_placeholder_action(log: Log, roles: Roles) -> None:
    """An unpaid action on every first row and no other may stand for none, in a lagged log."""
    first = log.offsets[:-1]
    opening = log.action[0]
    if not 1 < len(first) < len(log) or (log.action[first] != opening).any():
        return
    if not log.reward[first].any() and np.count_nonzero(log.action == opening) == len(first):
        raise roles.source.error(
            f"every episode opens with {log.action_labels[int(opening)]!r}, which earns nothing "
            f"and is never taken again. If {roles.names('action')[0]!r} is the action that led "
            f"into its row, say {option('lagged', True)}; if not, {option('lagged', False)}"
        )


def _question(column: Column, guess: str, remedy: str) -> InputError:
    return column.source.error(
        f"column {column.name!r} looks as if it {guess}, which would change the reading. "
        f"If so, say {remedy}; if not, {option('ignore', column.name)}"
    )


def _head(found: Transitions, size: int) -> Head:
    rows = found.rows
    assert rows.terminated is not None
    if rows.place is None:
        return Head(np.arange(size), rows.last[:size], rows.terminated[:size])
    inside = rows.place < size
    episode: Counts = (np.cumsum(rows.last) - rows.last)[inside]
    return Head(rows.place[inside], last_of_runs(episode), rows.terminated[inside])


def _is_flag(column: Column, flag: Mask, head: Head, roles: Roles, unflagged: bool) -> bool:
    if not flag.any() or flag.all():
        return False
    named, raised = STOP.fullmatch(key(column.name)) is not None, flag[head.place]
    if head.ended.all():  # each row is an episode
        return named and "episode" not in roles
    if (raised & ~head.last).any():  # it would split episodes, as only a log with no ids allows
        stops = raised[:-1][head.last[:-1]]
        fits = unflagged and len(stops) > 1 and stops.all() and raised.mean() < 0.5
        return "episode" not in roles and (named or bool(fits))
    # A flag on a row that is no transition belongs to the ending before it.
    same = (raised <= head.ended).all() and np.count_nonzero(flag) == head.ended.sum()
    return unflagged and not same


def _is_id(column: Column, head: Head, one_step: bool) -> bool:
    try:
        ids = code_columns([column], Options(labels="text")).codes[0][head.place]
    except InputError:
        return False
    name, distinct = key(column.name), len(np.unique(ids))
    if name in USUAL["step"] or not 1 < distinct <= 0.75 * len(ids):
        return False
    named = bool(name and WHO.fullmatch(name))
    changes = last_of_runs(ids)[:-1]
    in_runs = int(changes.sum()) + 1 == distinct
    if one_step:
        return named or (in_runs and name.endswith("id"))
    missed = int(np.count_nonzero(changes & ~head.last[:-1]))
    return missed > 0 and (named or (in_runs and missed <= 2 / 3 * int(changes.sum())))


def _is_step(column: Column, head: Head, options: Options) -> bool:
    """A step counts each episode's rows off, or dates them, but not in the file's order."""
    try:
        keys = time_keys(column, options)[head.place]
    except InputError:
        return False
    inside = ~head.last[:-1]
    if (keys[1:] > keys[:-1])[inside].all():
        return False
    episode: Counts = np.cumsum(head.last) - head.last
    keys = keys.view(np.int64) if keys.dtype.kind == "m" else keys
    rises = np.diff(keys[np.lexsort((keys, episode))])[inside]
    is_date = re.search(r"\d[-/:]\d", str(column.cell(head.place[0]))) is not None
    # The row that was set aside, or those beyond the head, may leave gaps.
    counts_off = np.ptp(keys) < len(column) and 2 * np.count_nonzero(rises == 1) >= len(rises)
    return bool((rises > 0).all() and (is_date or counts_off))
