"""Putting rows in episode order, by their ids and steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Codes, Counts, Mask
from rltab.core.result import counted
from rltab.io.formats.table import Column
from rltab.io.schema.options import Options, option
from rltab.io.schema.roles import shown
from rltab.io.schema.times import step_keys


class Order(NamedTuple):
    rows: Counts | None = None  # None if the file's order stands
    last: Mask | None = None  # in that order, the rows that close an episode, if that is known
    notes: tuple[str, ...] = ()


def order_rows(
    ids: Codes | None, steps: Sequence[Column], options: Options, *, hunch: bool
) -> Order:
    """Order by id and step. `hunch` says that only its name made a column the step."""
    keys = step_keys(steps, options) if steps else None
    if ids is not None:
        return _by_episode(ids, keys, steps)
    return Order() if keys is None else _by_step_alone(keys, steps, hunch)


def last_of_runs(ids: NDArray[Any]) -> Mask:
    last = np.ones(len(ids), bool)
    np.not_equal(ids[1:], ids[:-1], out=last[:-1])
    return last


def by_first_row(ids: Codes) -> Codes:
    """Return the codes renumbered in the order in which they first appear."""
    first = np.full(ids.max() + 1, len(ids))
    np.minimum.at(first, ids, np.arange(len(ids)))
    number = np.empty(len(first), np.int32)
    number[np.argsort(first)] = np.arange(len(first))
    return number[ids]


def _by_episode(ids: Codes, keys: NDArray[Any] | None, steps: Sequence[Column]) -> Order:
    last = last_of_runs(ids)
    together = np.count_nonzero(last) == ids.max() + 1
    if keys is None:
        if together:
            return Order(None, last)
        rows = np.argsort(by_first_row(ids), kind="stable")
        note = "Episodes were interleaved; each one's rows are taken in the file's order."
        return Order(rows, last_of_runs(ids[rows]), (note,))
    if together and ((keys[1:] > keys[:-1]) | last[:-1]).all():
        return Order(None, last, _gaps(keys, last, steps))
    if not together:
        rows = np.argsort(by_first_row(ids), kind="stable")
    if together or not ((np.diff(keys[rows]) > 0) | last_of_runs(ids[rows])[:-1]).all():
        rows = _sorted(ids, keys)  # a shuffled file's order means nothing, so ids give it
    keys, last = keys[rows], last_of_runs(ids[rows])
    if (repeats := (keys[1:] == keys[:-1]) & ~last[:-1]).any():
        earlier, later = sorted(rows[repeats.argmax() :][:2])
        raise steps[0].error(
            later,
            f"repeated step: its episode has {steps[0].cell(later)!r} in row "
            f"{steps[0].source.row_number(earlier)} too. Remove one, add a column to "
            f"{option('step')} or {option('episode')}, or keep the file's order with "
            f"{option('ignore', steps[0].name)}",
        )
    note = f"Rows were sorted by episode, then by {shown(step.name for step in steps)}."
    return Order(rows, last, (note, *_gaps(keys, last, steps)))


def _sorted(ids: Codes, keys: NDArray[Any]) -> Counts:
    if keys.dtype.kind == "i" and (span := int(keys.max()) - int(keys.min()) + 1) < 2**31:
        return np.argsort(ids.astype(np.int64) * span + (keys - keys.min()))  # one sort, not two
    return np.lexsort((keys, ids))


def _gaps(keys: NDArray[Any], last: Mask, steps: Sequence[Column]) -> tuple[str, ...]:
    """Say so if steps that mostly go up by one sometimes skip."""
    if keys.dtype.kind != "i" or len(steps) > 1:
        return ()
    skips = np.count_nonzero((np.diff(keys) != 1) & ~last[:-1])
    if not 0 < skips <= (len(keys) - np.count_nonzero(last)) / 2:
        return ()
    return (
        f"{steps[0].name!r} skips a number in {counted(skips, 'place')}; the rows on either "
        "side are taken as one step apart.",
    )


def _by_step_alone(keys: NDArray[Any], steps: Sequence[Column], hunch: bool) -> Order:
    column, stalls = steps[0], keys[1:] <= keys[:-1]
    if not stalls.any():
        return Order()
    falls = keys[1:] < keys[:-1]
    # A counter that comes back to its least value starts an episode. A clock may stand still.
    if (keys[1:][stalls] == keys.min()).all() and (falls.any() or not hunch):
        note = f"An episode starts wherever {column.name!r} starts again."
        if keys[0] == keys.min() or np.count_nonzero(stalls) > 1:
            return Order(None, np.append(stalls, True), (note,))
    if not falls.any():
        return Order()
    rows = np.argsort(keys, kind="stable")
    if not hunch and last_of_runs(keys[rows]).all():
        return Order(rows, None, (f"Rows were sorted by {column.name!r}.",))
    sort = f"sort all rows by it with {option('step', column.name)}, " if hunch else ""
    raise column.error(
        int(falls.argmax()) + 1,
        f"the step goes back, and no column says which episode a row is in. Name that column "
        f"with {option('episode')}, {sort}or keep the file's order with "
        f"{option('ignore', column.name)}",
    )
