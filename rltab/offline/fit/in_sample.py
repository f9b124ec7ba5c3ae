"""What naive and pessimistic value iteration make of the same log, for comparison."""

from dataclasses import replace
from functools import partial

import numpy as np

from rltab.core.arrays import Codes
from rltab.core.errors import InfiniteValueError
from rltab.core.labels import Labels
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.core.solution import Solution
from rltab.offline.learners.pessimistic import choose_cb, planned, planned_path
from rltab.offline.learners.tabular import table_policy
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.crossfit.rows import Rows
from rltab.ope.pair_model import PairModel
from rltab.planning.solvers.exact import solve


class Planner:
    """Runs the solvers on a folded log's models.

    They see each state's logged actions as its actions 0, 1, ..., so that their tables are no wider
    than the most that one state saw. The log's sample chooses cb.
    """

    def __init__(self, folded: FoldedLog) -> None:
        self.folded = folded
        self._sample = _by_slot(folded.pairs.slots(), folded.sample)
        whole, estimand = folded.whole.rectangular(self._sample), folded.estimand
        self.naive: Solution = planned(partial(solve, whole), estimand)
        self.cb, self.curve = choose_cb(self._sample, estimand, seed=folded.seed)
        (self.pessimistic,) = planned_path(whole, [self.cb], estimand)

    def policy(self, solution: Solution, model: PairModel | None = None) -> Policy:
        """Return a solution's policy in the log's own actions."""
        model, found = model or self.folded.whole, solution.policy
        slots = found.actions[None] if found.schedule is None else found.schedule
        choices = np.where(model.live, model.pairs.first[:-1] + slots, -1)
        return table_policy(self.folded, model, choices)

    def pessimistic_policy(self, split: int) -> Policy:
        """Return `lcb_vi`'s policy on a split's training part, or else the usual actions."""
        model, estimand = self.folded.training(split), self.folded.estimand
        if model.n_transitions:
            try:
                (found,) = planned_path(model.rectangular(self._sample), [self.cb], estimand)
                return self.policy(found, model)
            except InfiniteValueError:  # part of a log can hold a loop that the whole does not
                pass
        usual = model.pairs.argmax(np.where(model.seen, model.counts, -np.inf))
        return table_policy(self.folded, model, usual[None])


def _by_slot(slots: Codes, rows: Rows) -> Log:
    """Recode the actions, and cut episodes off before the rows that a time limit hides."""
    labels = Labels.of(None, int(slots.max()) + 1, "action")
    log = replace(
        rows.log, action=slots[rows.pair], action_labels=labels, columns={}, unfinished=None
    )
    if (kept := rows.weight > 0).all():
        return log
    return replace(log.take(kept), offsets=np.append(0, kept.cumsum())[log.offsets])
