"""Splitting a log, so that what is learned from one part is judged on another."""

from dataclasses import replace

import numpy as np

from rltab.core.arrays import Counts
from rltab.core.log import Log

FEW_EPISODES = 10
BLOCKS = 100


def in_blocks(log: Log) -> Log:
    """Return a log of one or a few long episodes as short ones, and any other log as it is.

    A block is cut off like any episode. The start distribution stays that of the real episodes.
    """
    longest = int(log.lengths.max())
    if longest == 1 or (log.n_episodes >= FEW_EPISODES and longest <= len(log) / 3):
        return log
    offsets = np.union1d(log.offsets, np.arange(0, len(log), max(1, len(log) // BLOCKS)))
    return replace(log, offsets=offsets, episode_labels=None, given_start=log.start)


def deal(n_episodes: int, folds: int, rng: np.random.Generator) -> list[Counts]:
    """Deal episode numbers at random into at most `folds` near-equal folds, none empty."""
    fold = rng.permutation(n_episodes) % folds
    return [np.flatnonzero(fold == k) for k in range(min(folds, n_episodes))]


def without(log: Log, episodes: Counts) -> Log:
    """Return the log of all other episodes."""
    kept = np.ones(log.n_episodes, bool)
    kept[episodes] = False
    return log.select(kept)
