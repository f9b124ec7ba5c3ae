"""What must be known of a whole log before a policy is judged: its lengths, rewards and limit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from rltab.core.arrays import Counts, Floats, Mask
from rltab.core.columns import Objective
from rltab.core.log import Log
from rltab.core.partitioned import PartitionedLog

Source = Log | PartitionedLog
FEW_REWARDS = 100  # past this many draws, the next is unlikely to fall far outside their range
# How unlikely it must be that all the longest episodes end together by chance. A false alarm
# costs little, and a miss makes late states look deadly.
LIMIT_LEVEL = 1e-3


@dataclass(frozen=True, kw_only=True)
class LogSummary:
    """`ended[n]` and `cut[n]` count the episodes that end, or are cut off, after n decisions.

    `time_limit` is the length at which episodes are flagged as ended whatever their state.
    """

    n_transitions: int
    n_episodes: int
    ended: Counts
    cut: Counts
    unfinished_at: frozenset[int]  # the lengths at which a last decision has no next state
    first_states: Counts
    given_start: Floats | None
    reward_extremes: tuple[float, ...]  # least and greatest of steps that go on, then that end
    distinct_rewards: int  # 0 if some reward repeats, or there are many
    ends_in: Mask  # by state: whether an ending ever arrives in it
    has_propensity: bool
    cutoffs_marked: bool
    cluster_name: str | None
    objective: Objective
    n_unfinished: int  # decisions set aside that are not whole, or close no logged episode
    time_limit: int | None = None

    @property
    def longest(self) -> int:
        return max(len(self.ended), len(self.cut)) - 1

    @property
    def reward_range(self) -> tuple[float, float]:
        return min(self.reward_extremes[::2]), max(self.reward_extremes[1::2])

    @property
    def start(self) -> Floats:
        given = self.given_start
        return self.first_states / self.n_episodes if given is None else given

    @property
    def is_single_step(self) -> bool:
        return self.longest == 1 and not self.cut.any()

    @property
    def stops_early(self) -> bool:
        """Say if any episode is cut off before the longest is over, or lacks a reward."""
        return bool(self.cut[: self.longest].any() or self.n_unfinished)

    @property
    def ends_by_itself(self) -> bool:
        """Say if any episode ends other than by the time limit."""
        return bool(self.ended[: self.time_limit].any())

    def share_cut(self, gamma: float, horizon: int | None) -> float:
        """Return the discounted share of episodes that are cut off within the horizon."""
        unseen = self.cut[:horizon] * gamma ** np.arange(len(self.cut[:horizon]))
        share = unseen.sum()
        if self.time_limit is not None and self.time_limit < (horizon or np.inf):
            share += self.ended[self.time_limit] * gamma**self.time_limit
        return float(share / self.n_episodes)


def summarise(source: Source) -> LogSummary:
    """Summarise a log, in one pass, or in two if its longest episodes may have met a limit."""
    summary = reduce(_joined, source.map(_summary_of))
    longest = summary.longest
    if summary.given_start is None and 1 < longest < len(summary.ended) and summary.ended[-1] > 1:
        count = partial(_endings_by_pair, longest=longest, is_whole=isinstance(source, Log))
        _, counts = _merged(list(source.map(count)))
        if _is_time_limit(*counts):
            return replace(summary, time_limit=longest)
    return summary


def _is_time_limit(earlier: Floats, earlier_endings: Floats, last: Floats) -> bool:
    """Test whether the last step's endings are likely at the rate that earlier steps show.

    Only pairs that were seen to go on count. One ending is excused: some episode must be longest.
    """
    informative = (earlier > earlier_endings) & (last > 0)
    surprise = -np.log((earlier_endings + 1) / (earlier + 1))[informative]
    total = (surprise * last[informative]).sum() - surprise.max(initial=0.0)
    return bool(total > -np.log(LIMIT_LEVEL))


def _endings_by_pair(log: Log, longest: int, is_whole: bool) -> tuple[Counts, Floats]:
    """Count by state and action the earlier rows, their endings, and the last step's endings."""
    is_last = np.zeros(len(log), bool)
    is_last[log.offsets[1:][log.lengths == longest] - 1] = True
    rows: Any = slice(None)
    if is_whole:  # only the last step's states matter, and a piece does not know them all
        rows = (np.bincount(log.state[is_last], minlength=log.n_states) > 0)[log.state]
    pair = log.state[rows].astype(np.int64) * log.n_actions + log.action[rows]
    last, ended = is_last[rows], log.terminated[rows]
    return _merged([(pair, np.array([~last, ~last & ended, last & ended], float))])


def _merged(parts: list[tuple[Counts, Floats]]) -> tuple[Counts, Floats]:
    keys, which = np.unique(np.concatenate([keys for keys, _ in parts]), return_inverse=True)
    counts = np.concatenate([counts for _, counts in parts], axis=1)
    return keys, np.array([np.bincount(which, each, len(keys)) for each in counts])


def _summary_of(log: Log) -> LogSummary:
    lasts, lengths, n_states = log.offsets[1:] - 1, log.lengths, log.n_states
    ended, extremes = log.terminated[lasts], list(log.reward_extremes)
    rows, episodes = log.closing_rows()
    if len(rows):
        assert log.unfinished is not None
        lengths[episodes] += 1
        paid = log.unfinished.reward[rows]
        extremes[:2] = min(extremes[0], paid.min()), max(extremes[1], paid.max())
    ends_in = np.zeros(n_states + 1, bool)  # the last is for no state
    ends_in[log.next_state[lasts[ended]]] = True
    return LogSummary(
        n_transitions=len(log),
        n_episodes=log.n_episodes,
        ended=np.bincount(lengths[ended]),
        cut=np.bincount(lengths[~ended]),
        unfinished_at=frozenset(np.flatnonzero(np.bincount(lengths[episodes])).tolist()),
        first_states=np.bincount(log.state[log.offsets[:-1]], minlength=n_states),
        given_start=log.given_start,
        reward_extremes=tuple(extremes),
        distinct_rewards=count_distinct(log),
        ends_in=ends_in[:-1],
        has_propensity=log.propensity is not None,
        cutoffs_marked=log.cutoffs_marked or bool(ended.all()),
        cluster_name=None if log.clusters is None else log.clusters.name,
        objective=log.objective,
        n_unfinished=len(log.unfinished or ()) - len(rows),
    )


def count_distinct(log: Log) -> int:
    """Return the number of rewards, if they are few and all differ, as measurements do; else 0."""
    return len(log) * (len(log) <= FEW_REWARDS and len(set(log.reward)) == len(log))


def _joined(first: LogSummary, second: LogSummary) -> LogSummary:
    def added(name: str) -> Any:
        return getattr(first, name) + getattr(second, name)  # for masks this is "or"

    names = ("n_transitions", "n_episodes", "n_unfinished", "first_states", "ends_in")
    extremes = zip((min, max) * 2, first.reward_extremes, second.reward_extremes, strict=True)
    return replace(
        first,
        **{name: added(name) for name in names},
        ended=padded_sum(first.ended, second.ended),
        cut=padded_sum(first.cut, second.cut),
        reward_extremes=tuple(pick(one, other) for pick, one, other in extremes),
        distinct_rewards=0,
        unfinished_at=first.unfinished_at | second.unfinished_at,
        cutoffs_marked=first.cutoffs_marked and second.cutoffs_marked,
    )


def padded_sum(first: Any, second: Any) -> Any:
    """Add two arrays, as if the shorter went on with zeros."""
    shorter, longer = sorted((first, second), key=len)
    return longer + np.pad(shorter, (0, len(longer) - len(shorter)))
