"""The chance with which each logged action was taken: from a column, or from the design."""

from functools import partial, reduce
from math import lgamma
from typing import Any

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.columns import has_role
from rltab.core.log import Log
from rltab.core.partitioned import PartitionedLog
from rltab.io.schema.notes import Notes
from rltab.io.schema.options import Options, option

STAGES = 6  # steps that may each offer their own actions, where the state is raw
FALSE_ALARM = 1e-3  # the chance of concluding that actions differ by state when they do not


def designed_propensity(options: Options) -> float | str | None:
    """Return the number or "uniform" that `propensity=` gives, if it is no column's name."""
    if options.propensity == "uniform":
        return "uniform"
    if options.propensity is None or isinstance(options.propensity, bool):
        return None
    try:
        return float(options.propensity)
    except (TypeError, ValueError, OverflowError):
        return None


def by_state(design: float | str, log: Log | PartitionedLog, notes: Notes) -> Floats:
    """Return the propensity that a number or "uniform" gives to any action in each state.

    Where the state is raw, the step stands in for it. See `strata`.
    """
    is_raw = has_role(log.columns, "state")
    size = STAGES if is_raw else log.n_states
    if not isinstance(design, str):
        return np.full(size, design)
    chances, note = _uniform(reduce(np.add, log.map(partial(_pair_counts, size))))
    note = note.replace("state", "step") if is_raw else note
    notes.add(note)
    return chances


def strata(log: Log) -> list[Any]:
    """Return what a design's propensity may depend on, for the rows and any unfinished ones."""
    last = log.unfinished
    if not log.raw_state:
        return [log.state, last and last.state]
    steps = np.zeros(len(last or ()), np.int64)
    if last is not None:
        _, rows, episodes = np.intersect1d(last.numbers, log.numbers, return_indices=True)
        steps[rows] = log.lengths[episodes]
    return [np.minimum(each, STAGES - 1) for each in (log.steps, steps)]


def _pair_counts(size: int, log: Log) -> Counts:
    """Return how often each action was taken in each state, (S, A), unfinished rows included."""
    counts = np.zeros(size * log.n_actions, np.int64)
    for part, state in zip((log, log.unfinished), strata(log), strict=True):
        if part is not None:
            pairs = state.astype(np.int64) * log.n_actions + part.action
            np.add.at(counts, pairs[part.action >= 0], 1)
    return counts.reshape(size, log.n_actions)


def _uniform(counts: Counts) -> tuple[Floats, str]:
    """Return each state's propensity under a uniform choice among the actions on offer, and a note.

    If all A actions are on offer, n visits to a state show only k of them with a chance of at
    most C(A, k) (k / A)^n. Where that is too small for any of the S states, by Bonferroni's
    inequality, the actions on offer in a state are taken to be those seen in it.
    """
    (n_states, n_actions), visits = counts.shape, counts.sum(axis=1)
    seen = np.maximum(np.count_nonzero(counts, axis=1), 1)
    log_factorial = np.array([lgamma(k + 1) for k in range(n_actions + 1)])
    log_ways = log_factorial[n_actions] - log_factorial[seen] - log_factorial[n_actions - seen]
    if (log_ways + visits * np.log(seen / n_actions)).min() > np.log(FALSE_ALARM / n_states):
        return np.full(n_states, 1 / n_actions), f"Each action had a propensity of 1/{n_actions}."
    return 1 / seen, (
        f"The actions on offer differ by state, so {option('propensity', 'uniform')} is taken as "
        "1 / the number of actions seen in the row's state."
    )
