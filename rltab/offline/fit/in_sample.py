"""What naive and pessimistic value iteration make of the same log, for comparison."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rltab.core.arrays import Codes, Counts
from rltab.core.errors import InfiniteValueError
from rltab.core.estimated import EstimatedMDP
from rltab.core.labels import Labels
from rltab.core.log import Log
from rltab.core.outcomes import Outcomes
from rltab.core.policy import Policy
from rltab.core.solution import Solution
from rltab.offline.learners.pessimistic import choose_cb, planned, planned_path
from rltab.offline.learners.tabular import table_policy
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.crossfit.rows import Rows
from rltab.ope.estimators.policy_evaluation import PolicyEvaluation
from rltab.ope.pair_model import PairModel
from rltab.planning.solvers.exact import solve

# The solvers hold a table of states by actions. It may have this many cells for each pair seen,
# or this many in all.
CELLS_A_PAIR, FEW_CELLS = 8, 250_000


class Planner:
    """Runs the solvers on a folded log's models. The log's sample chooses cb.

    They see each state's logged actions as its actions 0, 1, ... If a few states have so many that
    the table would dwarf the log, those keep their most logged and their best-looking.
    """

    def __init__(self, folded: FoldedLog) -> None:
        self.folded, pairs = folded, folded.pairs
        self._kept = _pairs_to_keep(folded)
        state = pairs.state[self._kept]
        self._first = state.searchsorted(np.arange(pairs.n_states))
        self._slots = np.full(len(pairs.state), -1, np.int32)
        self._slots[self._kept] = np.arange(len(state)) - self._first[state]
        self._sample = _by_slot(self._slots, folded.sample)
        whole, estimand = self._rectangular(folded.whole), folded.estimand
        self.naive: Solution = planned(partial(solve, whole), estimand)
        self.cb, self.curve = choose_cb(self._sample, estimand, seed=folded.seed)
        (self.pessimistic,) = planned_path(whole, [self.cb], estimand)

    def policy(self, solution: Solution, model: PairModel | None = None) -> Policy:
        """Return a solution's policy in the log's own actions."""
        model, found = model or self.folded.whole, solution.policy
        slots = found.actions[None] if found.schedule is None else found.schedule
        choices = np.where(model.live, self._kept.take(self._first + slots, mode="clip"), -1)
        return table_policy(self.folded, model, choices)

    def pessimistic_policy(self, split: int) -> Policy:
        """Return `lcb_vi`'s policy on a split's training part, or else the usual actions."""
        model, estimand = self.folded.training(split), self.folded.estimand
        if model.n_transitions:
            try:
                (found,) = planned_path(self._rectangular(model), [self.cb], estimand)
                return self.policy(found, model)
            except InfiniteValueError:  # part of a log can hold a loop that the whole does not
                pass
        usual = model.pairs.argmax(np.where(model.seen, model.counts, -np.inf))
        return table_policy(self.folded, model, usual[None])

    def _rectangular(self, model: PairModel) -> EstimatedMDP:
        pairs, kept, log = model.pairs, self._kept, self._sample
        shape, of_pair = (pairs.n_states, log.n_actions), pairs.outcome_pairs()
        place = pairs.state[kept].astype(np.int64) * shape[1] + self._slots[kept]
        shown = (model.prob > 0) & (self._slots[of_pair] >= 0)

        def spread(values: Any) -> Any:
            table = np.zeros(shape[0] * shape[1], values.dtype)
            table[place] = values[kept]
            return table

        sizes = spread(np.bincount(of_pair[shown], minlength=len(self._slots)))
        by_outcome: Any = (each[shown] for each in (pairs.target, model.prob, model.reward))
        by_pair = map(spread, (model.pair_reward, model.pair_ending, model.pair_noise))
        outcomes = Outcomes(np.append(0, sizes.cumsum()).astype(np.uint32), *by_outcome, *by_pair)
        counts = spread(model.counts.astype(np.int64)).reshape(shape)
        rewards = np.append(outcomes.reward, (log.reward.min(), log.reward.max()))
        return EstimatedMDP.trusting(
            outcomes=outcomes.freeze(), available=counts > 0, terminal=model.terminal,
            start=model.start, state_labels=log.state_labels, action_labels=log.action_labels,
            counts=counts, reward_range=(float(rewards.min()), float(rewards.max())), log=log,
        )  # fmt: skip


def _pairs_to_keep(folded: FoldedLog) -> Counts:
    model, pairs = folded.whole, folded.pairs
    width = max(max(CELLS_A_PAIR * len(pairs.state), FEW_CELLS) // pairs.n_states, CELLS_A_PAIR)
    kept = np.diff(pairs.first)[pairs.state] <= width
    if not kept.all():
        Q = model.backup(PolicyEvaluation(model, None, folded.estimand).V[0], folded.estimand.gamma)
        rank = np.arange(len(kept)) - pairs.first[pairs.state]
        for merit in (model.counts, np.where(model.seen, Q, -np.inf)):
            kept[np.lexsort((-merit, pairs.state))[rank < width // 2]] = True
    return np.flatnonzero(kept)


def _by_slot(slots: Codes, rows: Rows) -> Log:
    """Recode the actions, and leave out the rows that have no slot or that a time limit hides."""
    labels, action = Labels.of(None, int(slots.max()) + 1, "action"), slots[rows.pair]
    log = replace(
        rows.log, action=action, action_labels=labels, columns={}, unfinished=None, clusters=None,
        episode_labels=None, episode_numbers=None,
    )  # fmt: skip
    if (kept := (rows.weight > 0) & (action >= 0)).all():
        return log
    return replace(log.take(kept), offsets=np.unique(np.append(0, kept.cumsum())[log.offsets]))
