"""Fitting a log that is known only by its counts."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NoReturn, cast

import numpy as np

from rltab.core.caching import cached_property
from rltab.core.errors import InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.log import Log
from rltab.core.tally import CountedLog
from rltab.offline.fitting import fit_log
from rltab.offline.result import Fit
from rltab.offline.validation import Fold, Part
from rltab.ope.estimand import Estimand
from rltab.ope.folds import FEW_EPISODES

GROUPS = 4  # two halves, each with two folds of its own


def fit_counts(log: CountedLog, seed: int, **settings: Any) -> Fit:
    """Do as `fit_log` does, but for the doubly robust estimate, which needs the rows."""
    if not all(len(tally.n) for tally in log.tallies):
        raise InputError(
            "this log is too small to split by its counts; read it into memory with "
            "partitioned=False (--no-partitioned)"
        )
    estimand = replace(Estimand.about(log.extremes, **settings), longest=log.longest)
    return fit_log(cast(Log, log), estimand, seed, _CountedPart)


class _CountedPart(Part):
    @property
    def counts(self) -> CountedLog:
        return cast(CountedLog, self.log)

    @cached_property
    def model(self) -> EstimatedMDP:
        model = self.counts.model()
        vars(model)["log"] = self.log  # for the number of episodes and the range of returns
        return model

    def split(self, folds: int, rng: np.random.Generator) -> list[Fold]:
        """Return two folds. Episodes were dealt at random as they were counted."""
        log, middle = self.counts, len(self.counts.tallies) // 2
        if log.first_states.sum(axis=1).min() < FEW_EPISODES / 2:
            log = replace(log, given_start=log.start)
        first, second = (
            _CountedPart(cast(Log, log.groups(half)), self.menu)
            for half in (slice(middle), slice(middle, None))
        )
        return [_CountedFold(first, second), _CountedFold(second, first)]


class _CountedFold(Fold):
    def walk(self, *arguments: Any, **settings: Any) -> NoReturn:
        raise InputError("a doubly robust estimate needs the rows")
