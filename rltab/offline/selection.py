"""Choosing among candidates by their cross-validated scores."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from rltab.core.caching import cached_property
from rltab.core.estimated import discounted_steps
from rltab.offline.candidates import LCB, SHRINKAGE, Menu
from rltab.offline.learners.score_curve import ScoreCurve
from rltab.offline.validation import Fold

MARGIN = 0.25  # standard errors within which a larger cb is as good as the best
MILD = 0.2  # of the range of values: what a mild penalty may take over a typical episode
# Standard errors by which a rival must beat shrinkage: lcb_vi at a mild cb, and any other.
MILD_UPSET, UPSET = 1.5, 3.0


class Contest:
    """The candidates of a menu over some folds. With no folds, all tie."""

    def __init__(self, menu: Menu, folds: Sequence[Fold]) -> None:
        self.menu, self.folds = menu, folds
        self.scores = np.full(len(menu.names), np.nan)
        if folds:
            self.scores = np.mean([fold.scores() for fold in folds], axis=0)
        self._rounding = 1e-9 * np.abs(self.scores).max()

    @cached_property
    def best_cb(self) -> int:
        """The largest mild cb within the margin of the best; failing that, the next one up."""
        count = len(self.menu.cbs)
        order = [*reversed(range(self._mild)), *range(self._mild, count)]
        best = int(self.scores[:count].argmax())
        return next(i for i in order if not self._beats(best, i, MARGIN))

    @cached_property
    def winner(self) -> int:
        """Shrinkage, unless others clearly beat it; then the best of those."""
        default = self.menu.names.index(SHRINKAGE)
        for rival in np.argsort(-self.scores, kind="stable").tolist():
            if self._beats(rival, default, MILD_UPSET if rival < self._mild else UPSET):
                return rival
        return default

    def curve(self, chosen: int, scorer: str) -> ScoreCurve:
        names = self.menu.names
        return ScoreCurve(
            candidates=names,
            cbs=tuple(self.menu.cbs[i] if name == LCB else None for i, name in enumerate(names)),
            scores=tuple(self.scores.tolist()),
            chosen=chosen,
            scorer=scorer,
        )

    @cached_property
    def _mild(self) -> int:
        """How many of the cbs are mild. A larger one drowns the values, so a tie is not enough."""
        if not self.folds:
            return 1
        (rows, endings, pairs), estimand = self.folds[0].training_size, self.menu.estimand
        steps = discounted_steps(estimand.gamma * (1 - endings / rows), estimand.horizon)
        per_step = 2 * np.log(rows / estimand.delta) * pairs / rows
        least, mean, most = self.folds[0].training_returns
        above_worst = (mean - least) / (most - least) if most > least else 1
        return sum(cb <= min(MILD, above_worst) / (per_step * steps) for cb in self.menu.cbs)

    def _beats(self, one: int, other: int, errors: float) -> bool:
        lead = self.scores[one] - self.scores[other]
        if not lead > self._rounding:
            return False
        # The folds share their data, so their errors are not taken to average out.
        return bool(lead > errors * fmean([fold.error(one, other) for fold in self.folds]))
