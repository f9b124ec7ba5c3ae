"""A log of raw columns as the trainer takes it: each row is a state, with inputs of its own."""

from dataclasses import replace

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.columns import NEXT, RawColumn
from rltab.core.errors import InputError
from rltab.core.features import state_features
from rltab.core.labels import Labels
from rltab.core.log import Log
from rltab_deep.offline.encoding import Encoding

MOST_LEVELS = 256  # of a column; rarer categories have too few rows to learn from


def has_measurements(log: Log) -> bool:
    """Say whether the log keeps raw values of its state, which its state codes lack."""
    return any(column.role in ("state", "binned") for column in log.columns.values())


def rows_as_states(log: Log) -> tuple[Log, Floats, Encoding]:
    """Return the transitions, the inputs of their states, and the encoding that gave those.

    The states are the rows, and then the arrivals of episodes that were cut off. A last step
    whose arrival is not known has no target, and is left out.
    """
    columns, cut = state_features(log), np.flatnonzero(log.truncated)
    arrivals = {
        name: _arrivals(log, name, each)
        for name, each in state_features(log, following=True).items()
    }
    encoding, n = Encoding.of(columns, MOST_LEVELS), len(log)
    both = {
        name: each._replace(values=np.append(each.values, arrivals[name].values[cut]))
        for name, each in columns.items()
    }
    following = np.arange(1, n + 1, dtype=np.int32)
    following[cut] = n + np.arange(len(cut))
    is_known = np.ones(n, bool)
    is_known[cut] = ~np.all([each.gaps[cut] for each in arrivals.values()], axis=0)
    if not is_known.any():
        raise InputError("no row has an ending or a next state, so there is nothing to learn from")
    rows = replace(
        log, state=np.arange(n, dtype=np.int32), next_state=following, columns={},
        state_labels=Labels.range(n + len(cut), "row"), given_start=None, unfinished=None,
    ).take(is_known)  # fmt: skip
    rows = replace(rows, offsets=np.unique(np.append(0, is_known.cumsum())[log.offsets]))
    return rows, encoding.inputs(both)[0], encoding


def _arrivals(log: Log, name: str, following: RawColumn) -> RawColumn:
    """Fill in a column's value where episodes were cut off, if the log has no next column."""
    if name not in log.columns or NEXT + name in log.columns:
        return following
    own, values, last = log.columns[name], following.values.copy(), log.offsets[1:] - 1
    if own.role == "binned" and own.levels is None:  # the mean of the bin that it arrived in
        state, known = log.state[~own.gaps], own.values[~own.gaps]
        totals, counts = (np.bincount(state, x, log.n_states) for x in (known, None))
        values[last] = (totals / np.where(counts, counts, np.nan))[log.next_state[last]]
    if log.unfinished is not None:
        _, rows, episodes = np.intersect1d(log.unfinished.numbers, log.numbers, return_indices=True)
        values[last[episodes]] = log.unfinished.columns[name].values[rows]
    return following._replace(values=values)
