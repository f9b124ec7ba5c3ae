"""Cross-fitting: what is learned without a fold of the log is scored on that fold.

The method is that of Chernozhukov and others (Econometrics Journal 21, 2018). Independent units are
dealt into nine groups, set in a 3 × 3 grid. Its rows, its columns and its two kinds of diagonal
give four ways to make three folds, so twelve splits cost one count of the log.

More folds would learn from more of the log, but luck that they share would then both choose a
policy and praise it. With a part f of the log for learning, such luck multiplies the variance by up
to the greatest (m + 1)·fᵐ: 1.33 for three folds, and 3.9 for ten.

Every figure is a sum over the log's pieces, so a partitioned log gives the same answer.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask, frozen
from rltab.core.caching import cached_property
from rltab.core.errors import InputError
from rltab.core.jit import lean_kernel
from rltab.core.log import Log
from rltab.core.partitioned import sample_of
from rltab.core.policy import Policy
from rltab.core.threads import parallel_map
from rltab.ope.crossfit.adaptation import early_rows, shares_drift
from rltab.ope.crossfit.folds import BLOCKS, deal_units, needs_blocks
from rltab.ope.crossfit.rows import Coder, Rows, distinct, pairs_of
from rltab.ope.dropout.outcomes import with_lost_outcomes
from rltab.ope.estimand import Estimand
from rltab.ope.log_summary import LogSummary, Source, summarise
from rltab.ope.pair_model import PairModel

FOLDS, REPEATS = 3, 4
MANY_ROWS = 30_000  # past which the folds differ little, and the fourth set is not worth its time
# These show a bias of a thousandth of a reward's spread, and their features take 250 MB.
SAMPLE_ROWS = 4_000_000
THREADED_OUTCOMES = 10_000  # with fewer the work is mostly Python's, which threads take turns at

Answer = TypeVar("Answer")


class FoldedLog:
    """A log in folds, with the model of the whole and of each split's training part.

    Split r · folds + k holds out the units whose `fold[r]` is k. With `by_step`, a state at each
    step counts as a state of its own. Long episodes are dealt in blocks if there are few, unless
    `whole_episodes` is set.
    """

    def __init__(
        self,
        source: Source,
        summary: LogSummary,
        estimand: Estimand,
        seed: int,
        *,
        by_step: bool = False,
        folds: int = FOLDS,
        repeats: int = REPEATS,
        whole_episodes: bool = False,
    ) -> None:
        self.source, self.summary, self.estimand, self.seed = source, summary, estimand, seed
        if summary.n_transitions > MANY_ROWS:
            repeats = min(repeats, REPEATS - 1)
        self.by_step, self.n_folds, self.n_splits = by_step, folds, folds * repeats
        sizes = summary.n_transitions, summary.n_episodes, summary.longest
        self.in_blocks = not (whole_episodes or summary.cluster_name) and needs_blocks(*sizes)
        if by_step and summary.longest * source.n_actions * (source.n_states + 1) ** 2 >= 2**63:
            raise InputError("this log has too many states to count step by step; merge some")
        coder = Coder(summary, estimand, by_step, source.n_actions, self.in_blocks)
        keys, present = reduce(
            lambda one, other: (distinct(np.append(one[0], other[0])), one[1] | other[1]),
            source.map(coder.found_in),
        )
        self.pairs, places = pairs_of(keys, coder)
        self._plain = partial(coder.rows, keys=keys, pairs=self.pairs, places=places)
        self._rows = with_lost_outcomes(self._plain, source, coder, keys, self.pairs)
        self._kept = self._rows(source) if isinstance(source, Log) else None

        self._group_fold, self._group = deal_units(present, seed, folds, repeats)
        self.fold: Counts = self._group_fold[:, self._group]  # (repeats, units)
        self._training: dict[int, PairModel] = {}

    @property
    def n_units(self) -> int:
        return len(self._group)

    def asking(self, estimand: Estimand) -> FoldedLog:
        """Return the same counts under an estimand that needs the same rows."""
        other = copy.copy(self)
        other.estimand = estimand
        return other

    def within(self, log: Log, delta: float) -> FoldedLog:
        """Return some of the episodes, in the folds that they have here."""
        summary = replace(summarise(log), time_limit=self.summary.time_limit)
        other = FoldedLog(
            log,
            summary,
            self.estimand.at(delta),
            self.seed,
            by_step=self.by_step,
            whole_episodes=True,
        )
        other._group_fold, other._group = self._group_fold, self._group
        other.fold, other.n_splits = self.fold, self.n_splits
        return other

    def map(self, function: Callable[[Rows], Answer]) -> Iterator[Answer]:
        """Yield a function's answer for each piece."""
        if self._kept is not None:
            return iter([function(self._kept)])
        return self.source.map(partial(_on_rows, function, self._rows))

    @cached_property
    def sample(self) -> Rows:
        """The rows on which assumptions are tested: all, or episodes spread evenly over the log."""
        every = -(-self.summary.n_transitions // SAMPLE_ROWS)
        if every == 1 and self._kept is not None:
            return self._kept
        by_rows = self.in_blocks or self.summary.longest > SAMPLE_ROWS / BLOCKS
        return self._rows(sample_of(self.source, every, by_rows=by_rows))

    def sum(self, function: Callable[[Rows], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Add up, over the pieces, each of the things that a function returns."""
        return reduce(lambda one, other: tuple(map(np.add, one, other)), self.map(function))

    def each_split(self, function: Callable[[int], Answer], count: int) -> list[Answer]:
        """Return a function's answer for the first splits, from threads if the model is large."""
        if len(self.whole.prob) < THREADED_OUTCOMES:
            return [function(split) for split in range(count)]
        return parallel_map(function, range(count))

    def held_out(self, split: int | None) -> Mask:
        """Mark the units that a split does not learn from; none, given None."""
        if split is None:
            return np.zeros(self.n_units, bool)
        return self.fold[split // self.n_folds] == split % self.n_folds

    def training(self, split: int | None) -> PairModel:
        """Return the model that a split learns from; that of the whole log, given None."""
        if split is None:
            return self.whole
        if split not in self._training:
            groups = np.flatnonzero(self._group_fold[split // self.n_folds] != split % self.n_folds)
            self._training[split] = self._model(self._by_group, groups)
        return self._training[split]

    def held_out_model(self, split: int) -> PairModel:
        """Return the model of the rows that a split does not learn from."""
        groups = np.flatnonzero(self._group_fold[split // self.n_folds] == split % self.n_folds)
        return self._model(self._by_group, groups)

    def held_out_counts(self, split: int) -> PairModel:
        """Return the whole model with a split's held-out counts, scaled up to the whole log."""
        whole, training = self.whole, self.training(split)
        counts = whole.counts - training.counts
        return replace(
            whole, counts=counts, mass=self.n_folds * (whole.mass - training.mass) * (counts > 0)
        )

    def policy(self, model: PairModel, actions: Codes) -> Policy:
        """Label the actions that were learned in a model: (1, S), or a row for each step."""
        known = np.bincount(self.pairs.origin, ~model.unvisited, self.source.n_states) > 0
        return Policy(
            actions=actions[0],
            schedule=actions if len(actions) > 1 else None,
            state_labels=self.source.state_labels,
            action_labels=self.source.action_labels,
            fallback=~known & ~self.terminal,
            terminal=self.terminal,
        )

    @cached_property
    def whole(self) -> PairModel:
        return self._model(self._by_group, np.arange(self._group_fold.shape[1]))

    @cached_property
    def as_logged(self) -> PairModel:
        """The model of unweighted rows, which alone shows what logged practice got."""
        if not self.propensities_vary:
            return self.whole
        return self._model(self._count(weighted=False), np.arange(self._group_fold.shape[1]))

    @cached_property
    def propensities_vary(self) -> bool:
        """Say if something other than the state set the chance of an action."""
        model = self.whole
        counts, effective = model.counts, model.effective
        if self._rows is not self._plain:  # so the model's weights are not those alone
            mass, squares = self.sum(partial(_weight_sums, len(counts)))
            effective = mass**2 / np.maximum(squares, 1e-300)
        return bool((effective < (1 - 1e-6) * counts).any())

    @cached_property
    def drifts(self) -> bool:
        """Say if the logger's choices are seen to change in the course of the log."""
        if self.summary.has_propensity and not self.propensities_vary:
            return False
        (early,) = self.sum(partial(early_rows, len(self.pairs.state), self.summary.n_episodes))
        return shares_drift(self.whole, early)

    @property
    def may_adapt(self) -> bool:
        """Say if the logger may have learned from its rewards. A shuffled log hides any drift."""
        return self.propensities_vary or self.drifts

    @cached_property
    def terminal(self) -> Mask:
        """The log's states that only an ending arrives in."""
        pairs, terminal = self.pairs, self.summary.ends_in.copy()
        terminal[pairs.origin[pairs.state]] = False
        terminal[pairs.origin[pairs.target[pairs.target < pairs.n_states]]] = False
        return terminal

    @cached_property
    def _by_group(self) -> tuple[Floats, ...]:
        return self._count(weighted=True)

    def _count(self, *, weighted: bool) -> tuple[Floats, ...]:
        sizes = self._group_fold.shape[1], len(self.pairs.target), len(self.pairs.state)
        return self.sum(partial(_count, self._group, sizes, self._middle, weighted))

    @property
    def _middle(self) -> float:
        """Rewards are summed about this, so that their squares lose few digits."""
        return sum(self.summary.reward_range) / 2 - self.estimand.offset

    def _model(self, by_group: tuple[Floats, ...], groups: Counts) -> PairModel:
        pairs, summary = self.pairs, self.summary
        by_outcome, by_pair = (_total(each, groups) for each in by_group)
        prob, reward = np.empty((2, len(pairs.target)))
        mass, mean, ending, noise = np.empty((4, len(pairs.state)))
        _normalise(
            pairs.indptr, pairs.target, pairs.n_states, by_outcome, by_pair, self._middle,
            prob, reward, mass, mean, ending, noise,
        )  # fmt: skip
        counts, square_weights = by_pair[:, 0].copy(), by_pair[:, 1]
        at_start = True if pairs.step is None else pairs.step == 0
        return PairModel(
            pairs=pairs, counts=counts, mass=mass,
            effective=np.divide(mass**2, square_weights, np.zeros(len(mass)), where=counts > 0),
            prob=frozen(prob), reward=frozen(reward), pair_reward=frozen(mean), pair_ending=ending,
            pair_noise=noise, start=summary.start[pairs.origin] * at_start,
            n_starts=summary.n_episodes if summary.given_start is None else None,
            terminal=self.terminal[pairs.origin], labels=self.source.state_labels,
        )  # fmt: skip


def _on_rows(function: Callable[[Rows], Answer], rows: Callable[[Log], Rows], piece: Log) -> Answer:
    return function(rows(piece))


def _weight_sums(n_pairs: int, rows: Rows) -> tuple[Any, ...]:
    return tuple(np.bincount(rows.pair, rows.weight**power, n_pairs) for power in (1, 2))


def _total(by_group: Floats, groups: Counts) -> Floats:
    total = by_group[groups[0]].copy()
    for group in groups[1:]:
        total += by_group[group]
    return total


def _count(
    group: Counts, sizes: tuple[int, int, int], middle: float, weighted: bool, rows: Rows
) -> tuple[Floats, Floats]:
    sums = np.zeros((sizes[0], sizes[1], 2)), np.zeros((sizes[0], sizes[2], 3))
    weight = rows.weight if weighted else np.sign(rows.weight)
    if np.ndim(rows.kept):
        weight = weight * rows.kept
    _tally(group, rows.unit, rows.pair, rows.outcome, weight, rows.log.reward, middle, *sums)
    return sums


@lean_kernel
def _tally(
    group: Counts,
    unit: Codes,
    pair: Codes,
    outcome: Codes,
    weight: Floats,
    reward: Floats,
    middle: float,
    by_outcome: Floats,
    by_pair: Floats,
) -> None:
    """Add each row's w and w·r to its outcome, and 1, w² and w·r² to its pair, in its group."""
    for row in range(unit.size):
        k, w, r = group[unit[row]], weight[row], reward[row] - middle
        by_outcome[k, outcome[row], 0] += w
        by_outcome[k, outcome[row], 1] += w * r
        by_pair[k, pair[row], 0] += w > 0
        by_pair[k, pair[row], 1] += w * w
        by_pair[k, pair[row], 2] += w * r * r


@lean_kernel
def _normalise(
    indptr: Indices,
    target: Indices,
    n_states: int,
    by_outcome: Floats,
    by_pair: Floats,
    middle: float,
    prob: Floats,
    reward: Floats,
    mass: Floats,
    mean: Floats,
    ending: Floats,
    noise: Floats,
) -> None:
    for pair in range(mass.size):
        total = paid = ended = explained = 0.0
        for k in range(indptr[pair], indptr[pair + 1]):
            w, each = by_outcome[k, 0], by_outcome[k, 1] / max(by_outcome[k, 0], 1e-300)
            total, paid, explained = total + w, paid + w * each, explained + w * each * each
            ended += w * (target[k] >= n_states)
            reward[k] = middle + each
        scale = 1 / total if total > 0 else 0.0
        for k in range(indptr[pair], indptr[pair + 1]):
            prob[k] = by_outcome[k, 0] * scale
        mass[pair], ending[pair] = total, ended * scale
        mean[pair] = (middle + paid * scale) * (total > 0)
        left = by_pair[pair, 2] - explained
        noise[pair] = left * scale if left > 1e-12 * explained else 0.0  # less is rounding
