"""Splitting a log, so that what is learned from one part is judged on another."""

from dataclasses import replace

import numpy as np

from rltab.core.arrays import Counts
from rltab.core.log import Log

FEW_EPISODES = 10  # fewer cannot fill the folds
BLOCKS = 100  # enough for a variance to a seventh, while each stays long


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
