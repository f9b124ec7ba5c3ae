"""Does the previous state help predict the next? If so, the state leaves something out."""

from dataclasses import dataclass

import numpy as np

from rltab.core.arrays import Counts
from rltab.core.log import Log

MOST_ROWS = 40_000
LEAST_ROWS = 30
SHUFFLES = 199
LEVEL = 0.01
ENOUGH_TO_CLEAR = (
    10  # once this many shuffles do as well as the log, more cannot change the verdict
)


@dataclass(frozen=True)
class MemoryCheck:
    """`gain` is the share of the uncertainty about the next state that the previous one removes,
    beyond what chance alone would seem to. It and `p_value` are None if the log cannot tell.
    """

    rows: int
    p_value: float | None = None
    gain: float | None = None

    @property
    def helps(self) -> bool:
        return self.p_value is not None and self.p_value <= LEVEL

    def __str__(self) -> str:
        if self.p_value is None or self.gain is None:
            return "cannot tell: too few pairs are reached from more than one previous state"
        if not self.helps:
            return f"no sign that it helps predict the next (p = {self.p_value:.2f})"
        return (
            f"it helps predict the next, removing {self.gain:.1%} of the uncertainty "
            f"(p = {self.p_value:.3f}). Estimates assume that it does not; add what the state "
            "leaves out"
        )


def check_memory(log: Log, seed: int = 0) -> MemoryCheck:
    """Test whether the next state is independent of the previous, given the state and action.

    The statistic is their conditional mutual information. It is compared with shuffles of the
    previous state within each pair, since a chi-squared table misleads on sparse counts.
    """
    rng = np.random.default_rng(seed)
    rows = _rows(log, rng)
    pair = _dense(log.state[rows].astype(np.int64) * log.n_actions + log.action[rows])
    order = np.argsort(pair, kind="stable")
    rows, pair = rows[order], pair[order]
    before = _dense(pair * log.n_states + log.state[rows - 1])
    outcome = np.where(log.terminated[rows], log.n_states, 0) + log.next_state[rows] + 1
    after = _dense(pair * (2 * log.n_states + 1) + outcome)
    varied = np.bincount(pair[np.unique(before, return_index=True)[1]]) > 1
    if (usable := int(varied[pair].sum())) < LEAST_ROWS:
        return MemoryCheck(usable)

    observed = _concentration(before * len(rows) + after)
    shuffled: list[float] = []
    as_good = 0
    while len(shuffled) < SHUFFLES and as_good < ENOUGH_TO_CLEAR:
        mixed = before[np.argsort(pair + rng.random(len(rows)))]
        shuffled.append(_concentration(mixed * len(rows) + after))
        as_good += shuffled[-1] >= observed * (1 - 1e-12)
    chance = float(np.mean(shuffled))
    room = _concentration(before) - chance  # the most that the statistic could gain
    gain = max(observed - chance, 0) / room if room > 1e-9 else 0.0
    return MemoryCheck(usable, (as_good + 1) / (len(shuffled) + 1), gain)


def _rows(log: Log, rng: np.random.Generator) -> Counts:
    """Return rows that have a row before them in their episode: all, or a sample."""
    follows = np.ones(len(log), bool)
    follows[log.offsets[:-1]] = False
    rows = np.flatnonzero(follows)
    return rows if len(rows) <= MOST_ROWS else rng.choice(rows, MOST_ROWS, replace=False)


def _dense(keys: Counts) -> Counts:
    return np.unique(keys, return_inverse=True)[1]


def _concentration(keys: Counts) -> float:
    """Return the sum of n log n over the distinct keys."""
    counts = np.unique(keys, return_counts=True)[1]
    return float(counts @ np.log(counts))
