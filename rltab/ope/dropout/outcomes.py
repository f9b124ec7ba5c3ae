"""Weights that keep a counted model's chance of ending true, where next states go unlogged.

A decision that was cut off with no next state is no row of the log, but one that ended its episode
always is. So the endings would seem too common. Within each state and action, the rows that went on
therefore also stand for those that were lost.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.log import Log
from rltab.ope.crossfit.rows import Coder, Rows
from rltab.ope.dropout.risks import NO_NEXT_STATE, Risks
from rltab.ope.log_summary import Source
from rltab.ope.pair_model import Pairs

Reader = Callable[[Log], Rows]


def with_lost_outcomes(
    read: Reader, source: Source, coder: Coder, keys: Counts, pairs: Pairs
) -> Reader:
    """Return a reader whose rows carry those weights, which average 1 in each state.

    `keys` are the `coder`'s, of each outcome.
    """
    summary = coder.summary
    if not (summary.ends_by_itself and (summary.unfinished_at or summary.n_unfinished)):
        return read
    pair_keys = keys[pairs.indptr[:-1]] // (coder.n_states + 1)
    counts = partial(_counts, read, coder, pair_keys)
    went_on, ended, lost = reduce(np.add, source.map(counts))
    if not (lost * went_on * ended).any():
        return read
    rows = np.maximum(pairs.by_state(went_on + ended), 1)
    whole = (rows / (rows + pairs.by_state(lost * (went_on > 0))))[pairs.state]
    of_pair, goes_on = pairs.outcome_pairs(), pairs.target < pairs.n_states
    weights = whole[of_pair] * (1 + goes_on * (lost / np.maximum(went_on, 1))[of_pair])
    return partial(_weighted, read, weights)


def _counts(read: Reader, coder: Coder, pair_keys: Counts, piece: Log) -> Floats:
    """Count each pair's rows that went on, those that ended, and its lost decisions."""
    rows, size = read(piece), len(pair_keys)
    log, lost = rows.log, np.zeros(size)
    if log.unfinished is not None:
        steps = coder.estimand.horizon if coder.by_step else None
        risks, more = Risks.of(log, steps or coder.summary.longest + 1), slice(len(log), None)
        ending = replace(log.unfinished, terminated=np.ones(len(log.unfinished), bool))
        keys = coder.keys(ending, risks.step[more]) // (coder.n_states + 1)
        keys = keys[risks.is_lost[NO_NEXT_STATE, more]]
        place = pair_keys.searchsorted(keys).clip(max=size - 1)
        lost += np.bincount(place[pair_keys[place] == keys], minlength=size)
    ends = log.terminated & (rows.weight > 0)
    return np.array([*(np.bincount(rows.pair, x, size) for x in (~log.terminated, ends)), lost])


def _weighted(read: Reader, weights: Floats, piece: Log) -> Rows:
    return (rows := read(piece))._replace(kept=weights[rows.outcome])
