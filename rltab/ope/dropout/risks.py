"""The three ways in which a log loses the rest of an episode, and the decisions that ran each risk.

In turn, a decision may lack its reward or action; it may go on, but lack its next state; or it may
be logged whole, and be the last that is. After the first two it is no row of the log, but one of
its `unfinished` decisions.
"""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.log import Log
from rltab.ope.crossfit.folds import FEW_EPISODES, MOST_ACTIONS, units_of
from rltab.ope.log_summary import Source, summarise
from rltab.ope.nuisance.values import MOST_STAGES

NO_REWARD, NO_NEXT_STATE, CUT_OFF = range(3)
BY_STATE_LEVEL = 1e-3
LEAST_LOST = 0.02  # of the episodes; fewer move no figure by much
LEAST_DUE = 2.0  # losses in a state and step, below which χ² is no guide


class Risks(NamedTuple):
    """A log's rows, and after them its unfinished decisions. Masks are (ways, decisions).

    `before` is the row before each unfinished decision, or -1 if it was its episode's first.
    """

    step: Counts
    before: Counts
    at_risk: Mask
    is_lost: Mask

    @classmethod
    def of(cls, log: Log, steps: int) -> "Risks":
        """List the risks within the first `steps` decisions. After the last nothing is lost."""
        step, before, is_cut = log.steps, np.empty(0, np.int64), log.truncated
        lacks, is_row = np.zeros(len(log), bool), np.ones(len(log), bool)
        goes_on = ~log.terminated
        if (last := log.unfinished) is not None:
            _, closing, episodes = np.intersect1d(last.numbers, log.numbers, return_indices=True)
            before, none = np.full(len(last), -1), np.zeros(len(last), bool)
            before[closing] = log.offsets[episodes + 1] - 1
            is_cut[before[closing]] = False
            own = np.where(before < 0, 0, step[before] + 1)
            more = own, none, np.isnan(last.reward) | (last.action < 0), none, ~none
            step, is_cut, lacks, is_row, goes_on = map(
                np.append, (step, is_cut, lacks, is_row, goes_on), more
            )
        goes_on &= ~lacks & (step < steps - 1)
        at_risk = np.array([step < steps, goes_on, goes_on & is_row])
        return cls(step, before, at_risk, at_risk & [~is_row & ~goes_on, ~is_row, is_cut])

    def column(self, log: Log, name: str) -> Any:
        """Return a field of the rows, followed by that of the unfinished decisions."""
        return np.concatenate([getattr(part, name) for part in (log, log.unfinished) if part])

    def units(self, log: Log) -> Codes:
        """Return each decision's independent unit."""
        parts = (part for part in (log, log.unfinished) if part)
        return np.concatenate([np.repeat(units_of(part), part.lengths) for part in parts])


def running_product(log: Log, weights: Any) -> Floats:
    """Return each row's weight times those of the rows before it in its episode."""
    total = (logs := np.log(weights)).cumsum()
    return np.exp(total - np.repeat((total - logs)[log.offsets[:-1]], log.lengths))


def needs_weights(source: Source) -> bool:
    """Say if short episodes lose more decisions in some states, by Pearson's χ² within steps.

    That skews even the states in which they seem to start. A cut-off after a whole row does not,
    so it is left to the counted model, as is a projection past the log.
    """
    from scipy.special import chdtrc

    longest, units, loses = np.max(list(source.map(sizes_of)), axis=0).tolist()
    if not loses or longest > MOST_STAGES or units < FEW_EPISODES:
        return False
    summary = summarise(source)
    steps, runs_on = (
        summary.longest,
        summary.cutoffs_marked and summary.cut[summary.longest :].any(),
    )
    if runs_on or summary.given_start is not None or source.n_actions > MOST_ACTIONS:
        return False
    at_risk, lost = reduce(np.add, source.map(partial(_counts, steps)))
    rate = lost.sum(axis=1, keepdims=True) / np.maximum(at_risk.sum(axis=1, keepdims=True), 1)
    variance = at_risk * rate * (1 - rate)
    tested = variance >= LEAST_DUE
    freedom = np.maximum(tested.sum(axis=1) - 1, 0).sum()
    statistic = ((lost - at_risk * rate)[tested] ** 2 / variance[tested]).sum()
    is_common = lost.sum() >= LEAST_LOST * source.n_episodes
    return bool(is_common and freedom and chdtrc(freedom, statistic) < BY_STATE_LEVEL)


def sizes_of(log: Log) -> tuple[int, int, bool]:
    """Return the longest episode, the independent units, and whether any decision was lost."""
    units = log.n_episodes if log.clusters is None else len(log.clusters.labels)
    return int(log.lengths.max()), units, log.unfinished is not None


def _counts(steps: int, log: Log) -> Floats:
    """Count the decisions at risk and those lost, as (2, ways × steps, states)."""
    risks, size = Risks.of(log := log.first_steps(steps), steps), steps * log.n_states
    place = risks.step * log.n_states + risks.column(log, "state")
    ways = *risks.at_risk[:CUT_OFF], *risks.is_lost[:CUT_OFF]
    counts = [np.bincount(place[each], minlength=size) for each in ways]
    return np.array(counts, np.float64).reshape(2, -1, log.n_states)
