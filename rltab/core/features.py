"""A log's rows as named columns, whatever its state was read as, and rules applied to them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Codes, Counts, Mask
from rltab.core.columns import NEXT, RawColumn
from rltab.core.errors import InputError
from rltab.core.labels import GAP, Labels
from rltab.core.log import Log
from rltab.core.rules import columns_of, route

# Two columns that every log of several steps can offer. The first is 0 at the first decision.
STEPS_TAKEN, PREVIOUS_ACTION = "steps_taken", "previous_action"


def state_features(log: Log, *, following: bool = False) -> dict[str, RawColumn]:
    """Return the columns of each row's state, or of the state that it arrived in.

    They are the raw values where the log keeps them, and otherwise its labels.
    """
    labels, found = log.state_labels, {}
    if not (log.raw_state or labels.rules):
        codes = log.next_state if following else log.state
        found = {name: _at(as_column(cells), codes) for name, cells in labels.columns().items()}
    for name, column in log.columns.items():
        if column.role in ("state", "binned"):
            found[name] = log.following(name) if following else column
    return found


def history_features(log: Log) -> dict[str, RawColumn]:
    """Return each row's step, and the action before it, which is a gap at the first step."""
    previous = np.roll(log.action, 1)
    previous[log.offsets[:-1]] = -1
    return _history(log, log.steps, previous)


def policy_features(log: Log) -> dict[str, RawColumn]:
    """Return all the columns that a rule may look at."""
    own = state_features(log)
    return own | {name: each for name, each in history_features(log).items() if name not in own}


def as_column(cells: NDArray[Any]) -> RawColumn:
    """Return labels or values as numbers if all are numbers or gaps, and else as categories."""
    if cells.dtype.kind in "biuf":
        return RawColumn(cells.astype(np.float64), "state")
    given = [None if _is_gap(cell) else cell for cell in cells.tolist()]
    if all(cell is None or isinstance(cell, int | float | np.number | np.bool_) for cell in given):
        return RawColumn(np.array(given, np.float64), "state")
    levels = sorted({str(cell) for cell in given if cell is not None})
    code = {level: place for place, level in enumerate(levels)}
    codes = np.array([-1 if cell is None else code[str(cell)] for cell in given], np.int32)
    return RawColumn(codes, "state", np.array(levels, object))


def leaves_of(labels: Labels, columns: Mapping[str, RawColumn], size: int) -> tuple[Codes, Mask]:
    """Do as `route` does for labels that are rules, matching the columns' names in any case."""
    rules, folded = labels.rules or (), {str(name).casefold(): name for name in columns}
    wanted = {}
    for name in columns_of(rules):
        if (own := name if name in columns else folded.get(name.casefold())) is None:
            raise InputError(
                f"the policy's rules need a column {name!r}, but the state has "
                f"{', '.join(map(repr, columns)) or 'none'}; add it to the state"
            )
        wanted[name] = columns[own]
    return route(rules, wanted, size)


def on_leaves(log: Log, labels: Labels) -> Log:
    """Return the log whose states are the leaves that `labels` spell, keeping the raw columns."""
    if log.state_labels == labels:
        return log
    state = leaves_of(labels, policy_features(log), len(log))[0]
    arrival = state_features(log, following=True) | _history(log, log.steps + 1, log.action)
    next_state = np.where(log.next_state < 0, -1, leaves_of(labels, arrival, len(log))[0])
    start, last = log.given_start, log.unfinished
    if start is not None:  # each row stands for an equal part of its old state's chance
        shares = (start / np.maximum(np.bincount(log.state, minlength=len(start)), 1))[log.state]
        start = np.bincount(state, shares / shares.sum(), len(labels)).astype(np.float64)
    if last is not None:
        _, rows, episodes = np.intersect1d(last.numbers, log.numbers, return_indices=True)
        last = on_leaves(last, labels)
        closing, arrived = last.state.copy(), next_state[log.offsets[episodes + 1] - 1]
        closing[rows] = np.where(arrived < 0, closing[rows], arrived)  # which knows its history
        last = replace(last, state=closing)
    behind = {name: each._replace(role="binned") for name, each in state_features(log).items()}
    return replace(
        log, state=state, next_state=next_state.astype(np.int32), state_labels=labels,
        columns={**log.columns, **behind, **_arrivals(log, behind, arrival)}, given_start=start,
        unfinished=last,
    )  # fmt: skip


def _arrivals(
    log: Log, names: Mapping[str, RawColumn], arrival: Mapping[str, RawColumn]
) -> dict[str, RawColumn]:
    """Keep what only a discrete log's next states held."""
    if log.raw_state or log.state_labels.rules:
        return {}
    return {NEXT + name: arrival[name]._replace(role="next") for name in names}


def _history(log: Log, steps: Counts, previous: Codes) -> dict[str, RawColumn]:
    actions = np.fromiter(log.action_labels, object, log.n_actions)
    return {
        STEPS_TAKEN: RawColumn(steps.astype(np.float64), "state"),
        PREVIOUS_ACTION: RawColumn(previous, "state", actions),
    }


def _at(column: RawColumn, codes: Codes) -> RawColumn:
    padded = np.append(column.values, column.gap).astype(column.values.dtype)
    return column._replace(values=padded[codes])


def _is_gap(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell in ("", GAP)
    return str(cell) in ("None", "nan", "<NA>", "NaT")
