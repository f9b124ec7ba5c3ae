"""Putting rows in episode order, by their ids and steps."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Codes, Counts, Mask
from rltab.io.episodes.rows import Origin
from rltab.io.episodes.steps import Steps, best_reading, last_of_runs, refuse_doubtful_sort, rises
from rltab.io.formats.table import HEAD_ROWS
from rltab.io.schema.names import shown
from rltab.io.schema.notes import Notes
from rltab.io.schema.options import option


class Order(NamedTuple):
    notes: Notes
    rows: Counts | None = None  # None if the table's order stands
    last: Mask | None = None  # in that order, the rows that close an episode, if that is known
    steps: tuple[str, ...] = ()  # the columns that were read as the step
    shuffled: bool = False  # whether rows changed places within an episode


def order_rows(ids: Codes | None, steps: Steps, origin: Origin, *, is_piece: bool = False) -> Order:
    """Group rows by their ids, which are codes from 0, and order each episode by its steps.

    Episodes follow their first rows. In a shuffled table that means nothing, so they follow
    their ids. A piece of a log may begin in mid-episode.
    """
    if ids is None:
        return _by_step_alone(steps, origin, is_piece) if steps.keys else Order(Notes())
    order = Order(Notes(), None, last := last_of_runs(ids))
    if np.count_nonzero(last) != ids.max() + 1:
        if _is_plainly_shuffled(ids, steps, origin):  # which spares one sort of two
            ((name, keys),) = steps.keys.items()
            return _by_steps(ids, (name,), keys, origin)
        rows = stable_order(by_first_row(ids)[0])
        note = "Episodes were interleaved; each one's rows are taken in the file's order."
        order = Order(Notes(note), rows, last := last_of_runs(ids[rows]))
    if not steps.keys:
        return order
    names, keys, wraps = best_reading(steps, order.rows, last, origin)
    order = order._replace(steps=names)
    if wraps:
        order.notes.add(f"{names[0]!r} comes round like a clock, so the file's order is kept.")
        return order
    if rises(ordered := keys if order.rows is None else keys[order.rows], last):
        _note_skips(order.notes, names, ordered, last)
        return order
    if order.rows is None and len(names) == 1:
        refuse_doubtful_sort(keys, last, origin)
    return _by_steps(ids, names, keys, origin)


def _by_steps(ids: Codes, names: tuple[str, ...], keys: NDArray[Any], origin: Origin) -> Order:
    rows = _sorted(ids, keys)
    keys, last = keys[rows], last_of_runs(ids[rows])
    _refuse_repeats(keys, rows, last, origin)
    notes = Notes(f"Rows were sorted by episode, then by {shown(names)}.")
    _note_skips(notes, names, keys, last)
    return Order(notes, rows, last, names, shuffled=True)


def stable_order(codes: NDArray[Any]) -> Counts:
    """Return the stable argsort of whole numbers from 0."""
    if (bits := len(codes).bit_length()) + int(codes.max()).bit_length() > 63:
        return np.argsort(codes, kind="stable")
    packed = codes.astype(np.int64) << bits | np.arange(len(codes))
    packed.sort()  # several times as quick as an argsort
    return packed & ((1 << bits) - 1)


def by_first_row(ids: Codes) -> tuple[Codes, Counts]:
    """Return codes from 0 renumbered as they first appear, and the old code of each new one."""
    first = np.full(ids.max() + 1, len(ids))
    np.minimum.at(first, ids, np.arange(len(ids)))
    met, number = stable_order(first), np.empty(len(first), np.int32)
    number[met] = np.arange(len(met))
    return number[ids], met


def _is_plainly_shuffled(ids: Codes, steps: Steps, origin: Origin) -> bool:
    """Do the first rows show that a step with only one reading must sort the rows?"""
    if len(steps.keys) != 1 or steps.others or origin.roles.step_is_tentative:
        return False
    (keys,), rows = steps.keys.values(), stable_order(ids[:HEAD_ROWS])
    return not rises(keys[rows], last_of_runs(ids[rows]))


def _sorted(ids: Codes, keys: NDArray[Any]) -> Counts:
    if keys.dtype.kind == "i" and (span := int(keys.max()) - int(keys.min()) + 1) < 2**31:
        return stable_order(ids.astype(np.int64) * span + (keys - keys.min()))  # one sort, not two
    return np.lexsort((keys, ids))


def _refuse_repeats(keys: NDArray[Any], rows: Counts, last: Mask, origin: Origin) -> None:
    if (repeats := (keys[1:] == keys[:-1]) & ~last[:-1]).any():
        earlier, later = sorted(rows[repeats.argmax() :][:2])
        raise origin.error(
            "step",
            later,
            f"repeated step: its episode has the same in row {origin.row_number(earlier)}. Remove "
            f"one, add a column to {option('step')} or {option('episode')}, or keep the file's "
            f"order with {option('ignore', origin.roles.names('step')[0])}",
        )


def _note_skips(notes: Notes, names: tuple[str, ...], keys: NDArray[Any], last: Mask) -> None:
    """Say so if steps that mostly go up by one sometimes skip."""
    if len(names) > 1 or keys.dtype.kind != "i":
        return
    skips = np.count_nonzero((np.diff(keys) != 1) & ~last[:-1])
    if skips <= (len(keys) - np.count_nonzero(last)) / 2:
        apart = "the rows on either side are taken as one step apart"
        notes.count(f"{names[0]!r} skips a number in {{}}; {apart}.", skips, "place")


def _by_step_alone(steps: Steps, origin: Origin, is_piece: bool) -> Order:
    names, keys, _ = best_reading(steps, None, None, origin)
    stalls, falls, tentative = (
        keys[1:] <= keys[:-1],
        keys[1:] < keys[:-1],
        origin.roles.step_is_tentative,
    )
    # A counter that comes back to its least value starts an episode. A clock may stand still.
    restarts = (falls.any() if tentative else stalls.any()) and (
        keys[1:][stalls] == keys.min()
    ).all()
    if restarts and (is_piece or keys[0] == keys.min() or np.count_nonzero(stalls) > 1):
        note = f"An episode starts wherever {shown(names)} starts again."
        return Order(Notes(note), None, np.append(stalls, True), names)
    if not falls.any():
        return Order(Notes(), steps=names)
    rows, name = np.argsort(keys, kind="stable"), origin.roles.names("step")[0]
    if not tentative and last_of_runs(keys[rows]).all():
        return Order(Notes(f"Rows were sorted by {shown(names)}."), rows, None, names, True)
    sort = f"sort all rows by it with {option('step', ','.join(names))}, " if tentative else ""
    raise origin.error(
        "step",
        int(falls.argmax()) + 1,
        f"the step goes back, and no column says which episode a row is in. Name that column "
        f"with {option('episode')}, {sort}or keep the file's order with {option('ignore', name)}",
    )
