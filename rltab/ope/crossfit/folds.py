"""Splitting a log, so that what is learned from one part is judged on another."""

from dataclasses import replace

import numpy as np

from rltab.core.arrays import Codes, Counts, Mask
from rltab.core.log import Log

FEW_EPISODES = 10  # fewer cannot fill the folds
BLOCKS = 100  # enough for a variance to a seventh, while each stays long
# Further units are joined to earlier ones. A variance from this many is good to half a percent.
MOST_UNITS = 1 << 16
MOST_ACTIONS = 100  # of a log whose folds get models, each of which predicts every action


def units_of(log: Log) -> Codes:
    """Return each episode's independent unit: its cluster, or else itself."""
    codes = log.numbers if log.clusters is None else log.clusters.codes
    return (codes & (MOST_UNITS - 1)).astype(np.int32)


def deal_units(present: Mask, seed: int, folds: int, repeats: int) -> tuple[Counts, Counts]:
    """Deal the marked units into groups. Return each repeat's fold of each group, and the groups.

    The groups form a square, whose rows, columns and diagonals are the ways of making folds.
    """
    (units,) = np.nonzero(present)
    column, row = np.divmod(np.arange(folds if repeats == 1 else folds**2), folds)
    group = np.zeros(units[-1] + 1, np.int64)
    group[units] = np.random.default_rng(seed).permutation(len(units)) % len(row)
    return np.array([row, *(column + r * row for r in range(repeats - 1))]) % folds, group


def needs_blocks(n_transitions: int, n_episodes: int, longest: int) -> bool:
    """Say if a log has too few episodes to deal, or a third of its rows in one."""
    return longest > 1 and (n_episodes < FEW_EPISODES or longest > n_transitions / 3)


def in_blocks(log: Log) -> Log:
    """Return a log of one or a few long episodes as short ones, and any other log as it is.

    A block is cut off like any episode. The start distribution stays that of the real episodes.
    """
    if not needs_blocks(len(log), log.n_episodes, int(log.lengths.max())):
        return log
    offsets = np.union1d(log.offsets, np.arange(0, len(log), max(1, len(log) // BLOCKS)))
    return replace(
        log,
        offsets=offsets,
        episode_labels=None,
        given_start=log.start,
        clusters=None,
        unfinished=None,
        episode_numbers=None,
    )


def deal(n_episodes: int, folds: int, rng: np.random.Generator) -> list[Counts]:
    """Deal episode numbers at random into at most `folds` near-equal folds, none empty."""
    fold = rng.permutation(n_episodes) % folds
    return [np.flatnonzero(fold == k) for k in range(min(folds, n_episodes))]


def without(log: Log, episodes: Counts) -> Log:
    """Return the log of all other episodes."""
    kept = np.ones(log.n_episodes, bool)
    kept[episodes] = False
    return log.select(kept)
