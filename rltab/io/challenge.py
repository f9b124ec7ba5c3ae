"""A challenge for a learner: a log to train on, and rows that are held out from it."""

from dataclasses import dataclass

import numpy as np

from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.ope.crossfit.folds import deal, in_blocks, without

FOLDS = 5  # one is held out


@dataclass(frozen=True, kw_only=True)
class Split:
    """Two logs in the same codes. Without `has_start`, nothing says where episodes begin."""

    train: Log
    held: Log
    has_start: bool = True
    notes: tuple[str, ...] = ()


def split_log(log: Log, *, has_start: bool = True) -> Split:
    """Hold out a fifth of the episodes, the same ones each time."""
    blocks = in_blocks(log)
    if blocks.n_episodes < 2:
        raise InputError("the log is too short to hold any of it out; it needs two episodes")
    held = deal(blocks.n_episodes, FOLDS, np.random.default_rng(0))[0]
    note = f"Held out {len(held):,} of {blocks.n_episodes:,} episodes, or blocks of rows."
    return Split(
        train=without(blocks, held), held=blocks.select(held), has_start=has_start,
        notes=(*log.notes, note),
    )  # fmt: skip
