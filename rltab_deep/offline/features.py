"""A row of numbers for each state, from which a network can generalise."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.core.features import as_column
from rltab.core.labels import Labels
from rltab.core.relabelling import extended
from rltab_deep.offline.encoding import Encoding


def features_of(given: Any, states: Labels, env: Any) -> tuple[Labels, Floats | None]:
    """Return the states, with any that a table adds, and their features or None for one-hot."""
    if isinstance(given, np.ndarray | list):
        shape = checks.numeric("features", given).shape
        if len(shape) != 2 or shape[0] != len(states) or not shape[1]:
            raise InputError(f"features need a row for each of {len(states):,} states, got {shape}")
        return states, checks.finite_floats("features", given, shape)
    word = "one-hot" if given is None else given if isinstance(given, str) else None
    if word == "one-hot":
        return states, None
    if word == "columns":
        return states, _encoded(states.columns().values())
    if word != "coordinates":
        return _from_table(given, states)
    board = getattr(getattr(env, "unwrapped", None), "board", None)
    if board is None or not board.directions:
        raise InputError("features 'coordinates' need an environment on a map, as env= (--env)")
    return states, _encoded(board.positions.T)


def _from_table(given: Any, states: Labels) -> tuple[Labels, Floats]:
    from rltab.io.formats.sources import open_source
    from rltab.io.formats.table import load_columns

    source = open_source(given, {})
    header = [name.casefold() for name in source.header]
    if missing := [name for name in states.names if name.casefold() not in header]:
        raise source.error(f"the features need a column {missing[0]!r} to say whose they are")
    loaded, _ = load_columns(source, range(len(header)))
    cells = {place: _cells(column) for place, column in loaded.items()}
    keys = {name: cells.pop(header.index(name.casefold())) for name in states.names}
    listed = Labels(keys)
    if len(set(listed)) < len(listed):
        raise source.error("a state has two rows of features; keep one")
    if ((rows := listed.codes_of(states)) < 0).any():
        raise source.error(f"state {states[int(rows.argmin())]!r} has no features; add its row")
    states = extended(states, listed)
    return states, _encoded((cells or keys).values())[listed.codes_of(states)]


def _cells(column: Any) -> NDArray[Any]:
    """Return a column as numbers if most of it is numbers, and otherwise as text."""
    from rltab.io.formats.table import array_of, is_text, matches
    from rltab.io.schema.values import numbers

    column.refuse(array_of(column.values.is_null()), "is empty; fill it in")
    if is_text(column.values.type) and matches(column.values, r"[-+]?[\d.,]+(e.*)?").mean() <= 0.5:
        return column.spread(array_of(column.values))
    found = numbers(column, None)
    if not (finite := np.isfinite(found)).all():
        raise column.error(int(finite.argmin()), "the cell is not a finite number; correct it")
    return found.astype(np.int64) if (found % 1 == 0).all() and abs(found).max() < 2**53 else found


def _encoded(columns: Iterable[NDArray[Any]]) -> Floats:
    """Standardise each column of numbers, and make any other one-hot."""
    named = {str(place): as_column(column) for place, column in enumerate(columns)}
    return Encoding.of(named).inputs(named, np.float64)[0]
