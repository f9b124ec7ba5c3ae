"""States and actions as the builder of a model names them: by codes, or by any hashable labels."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltab.core import checks
from rltab.core.arrays import Codes, Floats, Mask
from rltab.core.errors import InputError, RowError
from rltab.core.labels import Labels
from rltab.core.limits import MAX_PAIRS

GivenLabels = Labels | Sequence[Any] | None


def start_chances(start: Any, states: Labels) -> Floats:
    """Return a chance for each state, given those, one state, or a mapping of states to chances."""
    if isinstance(start, Mapping):
        chances = np.zeros(len(states))
        np.add.at(
            chances,
            _named(list(start), states, "start"),
            checks.numeric("start", [*start.values()]),
        )
        start = chances
    elif np.isscalar(start) or getattr(start, "ndim", 1) == 0 or _is_label(start, states):
        start = _named([start], states, "start")[0]
    elif isinstance(start, tuple) and len(states) != len(start) == len(states.names):
        start = states.code(start)  # which names the fault
    return checks.start_distribution(start, len(states))


def terminal_mask(terminal: Any, states: Labels) -> Mask:
    """Return a mask, given one, a state or some states."""
    mask = np.zeros(len(states), bool)
    if terminal is None:
        return mask
    if isinstance(terminal, np.ndarray) and terminal.dtype == bool:
        return checks.flags("terminal", terminal, mask.shape)
    is_one = not np.iterable(terminal) or isinstance(terminal, str) or _is_label(terminal, states)
    given = [terminal] if is_one else _listed(terminal)
    if given and all(isinstance(flag, bool | np.bool_) for flag in given):
        return checks.flags("terminal", given, mask.shape)
    mask[_named(given, states, "terminal")] = True
    if mask.sum() < len(given):
        raise InputError("terminal lists a state twice; if it is a mask, give it as booleans")
    return mask


def _is_label(value: Any, states: Labels) -> bool:
    return isinstance(value, Hashable) and not states.is_range and states.find(value) >= 0


def _named(given: list[Any], states: Labels, name: str) -> Codes:
    """Return the codes of some states. Numbers are labels if the model has them, or else codes."""
    found = np.array([-1 if states.is_range else states.find(x) for x in given], np.int32)
    if (found < 0).all() and (states.is_range or all(isinstance(x, Real) for x in given)):
        flat = checks.numeric(name, given).ravel()
        return checks.codes(name, flat, len(flat), len(states))
    if (found < 0).any():
        raise InputError(f"{name} names {given[found.argmin()]!r}, which is not a state: {states}")
    return found


def _listed(column: Any) -> list[Any]:
    """Return a column's cells. The rows of a table of numbers are tuples."""
    if getattr(column, "ndim", 1) == 2:
        return list(map(tuple, np.asarray(column).tolist()))
    return list(column.tolist() if hasattr(column, "tolist") else column)


def coded(
    name: str,
    column: Any,
    size: int,
    count: int | None,
    labels: GivenLabels,
    arrivals: tuple[Any, Mask] | None = None,
) -> tuple[Codes, Codes, Labels]:
    """Return the codes of a column and of any next states, and their labels.

    Whole numbers from 0 are codes, and anything else is a label. `arrivals` holds the next
    states, and marks the endings, which need none: their code is then -1.
    """
    count = checks.declared_count(f"n_{name}s", count, labels)
    if count is not None and count > MAX_PAIRS:
        raise InputError(f"n_{name}s={count:,} is past the limit of {MAX_PAIRS:,}")
    following, ends = arrivals or ((), np.zeros(0, bool))
    if np.iterable(following) and not hasattr(following, "dtype"):
        following = list(following)
    first, second = _numbers(column), _numbers(following, ends)
    if first is not None and second is not None:
        try:
            own = checks.codes(name, first, size, count)
            after = checks.arrivals(second, ends, count)
            count = count or int(max(own.max(), after.max(initial=0))) + 1
            return own, after, Labels.of(labels, count, name)
        except RowError as error:
            # Among codes, a next state that is none is a slip, and does not make them labels.
            if labels is None and (count is not None or error.column == "next_state"):
                raise
    cells = _cells(name, column, size), _cells("next_state", following, len(ends))
    present = dict.fromkeys(cells[0])
    # Beside states that are not negative, -1 at an ending is "none", as it is among codes.
    has_none = [
        end and x not in present and (x is None or x != x or x == -1)
        for x, end in zip(cells[1], ends.tolist(), strict=True)
    ]
    present.update(dict.fromkeys(x for x, no in zip(cells[1], has_none, strict=True) if not no))
    labels = in_order(present) if labels is None else labels
    known = Labels.of(labels, count or len(labels), name)
    code = {label: -1 if label != label else known.find(label) for label in present}
    found = [np.array([code.get(x, -1) for x in part], np.int32) for part in cells]
    for title, part, codes, excused in zip(
        (name, "next_state"), cells, found, (False, np.array(has_none, bool)), strict=True
    ):
        if (unknown := (codes < 0) & ~np.asarray(excused)).any():
            row = int(unknown.argmax())
            raise RowError(title, row, f"{part[row]!r} is not among the {name}s: {known}")
    if None in code and None not in cells[0]:
        row = next(k for k, x in enumerate(cells[1]) if x is None and not has_none[k])
        raise RowError("next_state", row, "only a terminated row may have no next state")
    return found[0], found[1], known


def _numbers(column: Any, ends: Mask | None = None) -> NDArray[Any] | None:
    """Return a column of numbers as an array, with -1 for an ending's gap; otherwise None."""
    if not hasattr(column, "dtype") and ends is not None and np.iterable(column):
        column = [-1 if cell is None else cell for cell in column]
    try:
        array = np.asarray(column)
    except ValueError:  # tuples of several lengths
        return None
    if array.dtype.kind == "f" and ends is not None and array.shape == ends.shape:
        array = np.where(ends & np.isnan(array), -1, array)
    return array if array.ndim == 1 and array.dtype.kind in "iuf" else None


def _cells(name: str, column: Any, size: int) -> list[Any]:
    if not np.iterable(column) or len(cells := _listed(column)) != size:
        raise InputError(f"{name} must have an entry for each of the {size:,} outcomes")
    for row, cell in enumerate(cells):
        require_hashable(cell, f"{name}, row {row}")
    return cells


def require_hashable(label: Any, where: str) -> None:
    try:
        hash(label)
    except TypeError:
        raise InputError(
            f"{where}: {label!r:.60} cannot be a label, since it is not hashable; use a tuple"
        ) from None


def in_order(labels: Iterable[Any]) -> list[Any]:
    """Return labels sorted, or as they come if their kinds cannot be compared."""
    listed = list(labels)
    with suppress(TypeError):
        return sorted(listed)
    return listed
