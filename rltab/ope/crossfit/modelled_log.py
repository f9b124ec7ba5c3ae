"""Cross-fitting for a log of raw columns, whose values and propensities come from models.

Each fold gets models of its own. A held-out row is scored by the mean of the other two folds'
models, and a row that a policy learns from by the model of the other training fold. So nothing that
a split learns has seen the fold that judges it, and all the models together read the log once.

Models learn from a sample of a large log, and every row is scored.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.caching import cached_property
from rltab.core.columns import RawColumn
from rltab.core.errors import InputError
from rltab.core.features import policy_features, state_features
from rltab.core.log import Log
from rltab.core.partitioned import sample_of
from rltab.core.threads import parallel_map, spans, stop_if_abandoned
from rltab.ope.crossfit.folded_log import FOLDS
from rltab.ope.crossfit.folds import MOST_ACTIONS, MOST_UNITS, deal_units, units_of
from rltab.ope.dropout.weights import PREVIOUS_REWARD, Dropout, Weights
from rltab.ope.estimand import Estimand
from rltab.ope.log_summary import LogSummary, Source, summarise
from rltab.ope.nuisance.design import Coding, Design
from rltab.ope.nuisance.models import (
    Examples,
    OutcomeModel,
    OwnModel,
    PropensityModel,
    one_thread,
    warnings_held,
)
from rltab.ope.nuisance.values import (
    MOST_STAGES,
    ByStage,
    Episodes,
    Values,
    backward_values,
    by_stage,
    iterated_values,
)

LEARNING_ROWS, LEARNING_CELLS = 250_000, 2_500_000  # at most, of rows and of rows × actions
SCORING_ROWS = 50_000  # at a time
REPEATS = {3_000: 4, 20_000: 2}  # by the most rows: one deal of a small log would be a lottery
LEAST_UNITS = 2 * FOLDS
HELD_BACK = 6  # one unit in so many tells boosting when to stop
# An action has no support in a row if its chance there is under this part of an equal share.
UNSUPPORTED = 0.04

Answer = TypeVar("Answer")


class Predicted(NamedTuple):
    """What models say of each row's actions, (rows, actions).

    `Q` is the return under the best play, and `control` the Q that estimates use. `chances` are
    the behaviour policy's.
    """

    Q: Floats
    control: Floats
    chances: Floats

    def take(self, rows: Mask | Counts) -> Predicted:
        return Predicted(*(each[rows] for each in self))


@dataclass(frozen=True)
class ModelledRows:
    """A piece of the log, with what is `held_out` of its rows for each way of making folds."""

    log: Log
    step: Counts
    unit: Codes
    episodes: Episodes
    presence: Floats  # what a row counts for at the start: γᵗ over its chance of being logged
    fold: Counts  # (repeats, rows)
    held_out: list[Predicted]
    staying: Weights

    @property
    def firsts(self) -> Counts:
        return self.log.offsets[:-1]

    starting = firsts

    @cached_property
    def returns(self) -> Floats:
        return self.episodes.returns()

    @cached_property
    def features(self) -> dict[str, RawColumn]:
        return policy_features(self.log)

    def propensity(self, chances: Floats, least: float = UNSUPPORTED / 2) -> Floats:
        """Return the logged action's chance: as logged, or as modelled and at `least` so much."""
        if self.log.propensity is not None:
            return self.log.propensity
        # The models saw only the rows that were kept, which some actions' seldom are.
        modelled = chances[np.arange(len(chances)), self.log.action] * self.staying.by_action
        return np.maximum(modelled, least / chances.shape[1], dtype=np.float64)

    def supported(self, chances: Floats) -> Mask:
        """Mark the actions that had a fair chance in each row."""
        is_logged = self.log.propensity is not None
        supported = chances >= UNSUPPORTED / (1 + is_logged) / chances.shape[1]
        return supported | (chances == chances.max(axis=1, keepdims=True))


class ModelledLog:
    """A log in folds, with each fold's models. Split r · folds + k holds out fold k of repeat r.

    `model` is a user's regressor, in place of the boosted outcome model. The first `n_own` columns
    of the `design` are those that a policy may use.
    """

    n_folds = FOLDS
    knows_chances: bool  # whether the logged propensities give those of the other actions too

    def __init__(
        self, source: Source, summary: LogSummary, estimand: Estimand, seed: int, model: Any = None
    ) -> None:
        self.source, self.summary, self.estimand, self.seed = source, summary, estimand, seed
        self.steps = min(summary.longest, estimand.horizon or summary.longest)
        present = reduce(np.logical_or, source.map(_units_present))
        _check_sizes(source, summary, int(present.sum()))
        repeats = next((n for rows, n in REPEATS.items() if summary.n_transitions <= rows), 1)
        group_fold, group = deal_units(present, seed, FOLDS, repeats)
        self.fold: Counts = group_fold[:, group]
        self.n_units, self.n_splits = len(group), FOLDS * repeats

        most = min(LEARNING_ROWS, LEARNING_CELLS // source.n_actions)
        self.is_sampled = summary.n_transitions > most
        log = sample_of(source, -(-summary.n_transitions // most))
        reader = _Reader(estimand, self.steps, self.fold)
        log = reader.prepared(log)
        own, others = reader.columns(log)
        codings = parallel_map(lambda item: Coding.of(*item), (own | others).items())
        self.design, self.n_own = Design.of(codings), len(own)
        self.dropout: Dropout | None = None
        if summary.cut[: self.steps].any() or summary.n_unfinished:
            self.dropout = Dropout.fit(source, log, reader.all_columns, self.design, self.steps)
        reader = replace(reader, design=self.design, dropout=self.dropout)
        rows = reader.rows(log)
        self._reader = replace(reader, models=(fitted := self._fit(rows, model)))
        # What each fold's models say of every row of the sample, by split.
        with warnings_held():
            self.by_fold: list[Predicted] = parallel_map(
                lambda models: models.predict(rows.episodes, log.propensity), fitted
            )
        self.sample = replace(rows, held_out=_held_out(rows.fold, lambda k, _: self.by_fold[k]))

    @property
    def is_long(self) -> bool:
        return self.steps > MOST_STAGES

    @property
    def n_stages(self) -> int:
        return 1 if self.is_long else self.steps

    @cached_property
    def on_offer(self) -> Mask:
        """The actions that are taken at each stage, (stages, actions)."""
        taken = np.zeros((self.n_stages, self.source.n_actions), bool)
        taken[self.sample.episodes.stage, self.sample.log.action] = True
        return taken

    @cached_property
    def gaps_by_stage(self) -> list[list[bool]]:
        """Which columns have a gap, at each stage."""
        codes, stage = self.sample.episodes.rows.codes, self.sample.episodes.stage
        return [(codes == 0).any(axis=1, where=stage == k).tolist() for k in range(self.n_stages)]

    def within(self, log: Log, delta: float) -> ModelledLog:
        """Return some of the episodes, with the folds and the models that they have here."""
        other = copy.copy(self)
        other.source, other.summary, other.estimand = log, summarise(log), self.estimand.at(delta)
        other.sample, other.is_sampled = self._reader.scored(self._reader.prepared(log)), False
        return other

    def map(self, function: Callable[[ModelledRows], Answer]) -> Iterator[Answer]:
        """Yield a function's answer for each piece."""
        if not self.is_sampled:
            return iter([function(self.sample)])
        if isinstance(self.source, Log):
            return iter(parallel_map(function, self._kept))
        return self.source.map(partial(_on_rows, function, self._reader))

    def sum(self, function: Callable[[ModelledRows], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Add up, over the pieces, each of the things that a function returns."""
        return reduce(lambda one, other: tuple(map(np.add, one, other)), self.map(function))

    @cached_property
    def _kept(self) -> list[ModelledRows]:
        assert isinstance(self.source, Log)
        log = self._reader.prepared(self.source)
        return parallel_map(
            lambda span: self._reader.scored(_view(log, *span)),
            spans(log.n_episodes, -(-len(log) // SCORING_ROWS)),
        )

    def _fit(self, rows: ModelledRows, own: Any) -> list[_FoldModels]:
        n_actions = self.source.n_actions
        sizes, shares = (self.n_stages, n_actions), _designed_shares(rows, self.n_stages)
        fit = OutcomeModel.fit if own is None else partial(OwnModel.fit, own)
        learn = iterated_values if self.is_long else backward_values

        def task(number: int) -> Any:
            is_propensity, split = divmod(number, self.n_splits)
            fold = rows.episodes.take(rows.fold[split // FOLDS] == split % FOLDS)
            with one_thread():
                if not is_propensity:
                    return learn(outcome, fold, sizes)
                return by_stage(
                    lambda x: PropensityModel.fit(self.design, x, n_actions), fold, sizes
                )

        def outcome(examples: Examples, y: Floats) -> Any:
            stop_if_abandoned()
            return fit(self.design, examples, y, n_actions)

        self.knows_chances = shares is not None
        with warnings_held():
            found = parallel_map(task, range(self.n_splits * (1 + (shares is None))))
        behaviour = found[self.n_splits :] or [shares] * self.n_splits
        return [_FoldModels(*each) for each in zip(found, behaviour, strict=False)]


class _FoldModels(NamedTuple):
    values: Values
    behaviour: (
        ByStage | Floats
    )  # or each stage's chances, where NaN is "what the logged one leaves"

    def predict(self, episodes: Episodes, logged: Floats | None) -> Predicted:
        where, values = (episodes.rows.codes, episodes.stage), self.values
        with one_thread():
            Q = values.best.predict(*where)
            control = Q if values.logged is None else values.logged.predict(*where)
            if isinstance(self.behaviour, ByStage):
                return Predicted(Q, control, self.behaviour.predict(*where))
        assert logged is not None
        chances = self.behaviour[episodes.stage]
        chances = np.where(np.isnan(chances), 1 - logged[:, None], chances)
        chances[np.arange(len(logged)), episodes.rows.action] = logged
        return Predicted(Q, control, chances)


@dataclass(frozen=True)
class _Reader:
    """Turns any piece of the log into `ModelledRows`. It travels to workers."""

    estimand: Estimand
    steps: int
    fold: Counts
    design: Design | None = None
    dropout: Dropout | None = None
    models: list[_FoldModels] | None = None

    def prepared(self, log: Log) -> Log:
        log, offset = log.first_steps(self.steps), self.estimand.offset
        return replace(log, reward=log.reward - offset) if offset else log

    def columns(self, log: Log) -> tuple[dict[str, RawColumn], dict[str, RawColumn]]:
        """Return the columns that a policy may use, and those that only the models may."""
        own = policy_features(log) if self.steps > 1 else state_features(log)
        others = {f"{name} ": each for name, each in log.columns.items() if each.role == "adjust"}
        if self.steps > 1:
            earlier = np.roll(log.reward, 1)
            earlier[log.offsets[:-1]] = np.nan
            others[PREVIOUS_REWARD] = RawColumn(earlier, "adjust")
        return own, others

    def all_columns(self, log: Log) -> dict[str, RawColumn]:
        own, others = self.columns(log)
        return own | others

    def rows(self, log: Log) -> ModelledRows:
        assert self.design is not None
        step, unit, gamma = log.steps, np.repeat(units_of(log), log.lengths), self.estimand.gamma
        staying = Weights.none(len(log)) if self.dropout is None else self.dropout.weights(log)
        onward = gamma * staying.next * np.roll(staying.kept, -1)
        onward[log.offsets[1:] - 1] = 0.0
        held = np.repeat(log.numbers * 0.6180339887 % 1 < 1 / HELD_BACK, log.lengths)
        examples = Examples(self.design.codes(self.all_columns(log)), log.action, held)
        stage = (step * (self.steps <= MOST_STAGES)).astype(np.int32)
        presence: Any = (gamma ** np.arange(self.steps))[step]
        if self.dropout is not None:
            presence *= staying.so_far(log)
        episodes = Episodes(examples, log.reward + 0.0, onward, stage)
        return ModelledRows(log, step, unit, episodes, presence, self.fold[:, unit], [], staying)

    def scored(self, piece: Log) -> ModelledRows:
        """Return a `prepared` piece with its held-out predictions."""
        rows, models = self.rows(piece), self.models or []
        logged, shape = rows.log.propensity, (len(rows.log), piece.n_actions)

        def predict(split: int, wanted: Mask) -> Predicted:
            whole = Predicted(*np.zeros((3, *shape)))
            if wanted.any():
                chances = None if logged is None else logged[wanted]
                found = models[split].predict(rows.episodes.take(wanted), chances)
                for array, part in zip(whole, found, strict=True):
                    array[wanted] = part
            return whole

        return replace(rows, held_out=_held_out(rows.fold, predict))


def _held_out(folds: Counts, predict: Callable[[int, Mask], Predicted]) -> list[Predicted]:
    """Average, for each repeat, the models of the folds that a row is not in."""
    found = []
    for repeat, fold in enumerate(folds):
        total: Any = (0.0, 0.0, 0.0)
        for k in range(FOLDS):
            part = (fold != k)[:, None] / (FOLDS - 1)
            said = predict(repeat * FOLDS + k, fold != k)
            total = [so_far + part * each for so_far, each in zip(total, said, strict=True)]
        found.append(Predicted(*total))
    return found


def _designed_shares(rows: ModelledRows, n_stages: int) -> Floats | None:
    """Return each stage's chances, if logged propensities leave no need of a model.

    They do if each action has one chance and those sum to 1, or if there are two actions.
    """
    if (logged := rows.log.propensity) is None:
        return None
    place = rows.episodes.stage, rows.log.action
    low, high = np.ones((n_stages, rows.log.n_actions)), np.zeros((n_stages, rows.log.n_actions))
    np.minimum.at(low, place, logged)
    np.maximum.at(high, place, logged)
    is_fixed = (high - low < 1e-6).all(axis=1) & (np.abs(high.sum(axis=1) - 1) < 0.02)
    if not (is_fixed | (np.count_nonzero(high, axis=1) <= 2)).all():
        return None
    return np.where(is_fixed[:, None] | (high == 0), high, np.nan)


def _view(log: Log, first: int, stop: int) -> Log:
    """Return a range of episodes, with no copy of their rows."""
    offsets, own = log.offsets[first : stop + 1], slice(first, stop)
    return replace(
        log.take(slice(offsets[0], offsets[-1])), offsets=offsets - offsets[0], unfinished=None,
        clusters=log.clusters and log.clusters._replace(codes=log.clusters.codes[own]),
        episode_numbers=log.numbers[own], episode_labels=None,
    )  # fmt: skip


def _units_present(log: Log) -> Mask:
    return np.bincount(units_of(log), minlength=MOST_UNITS) > 0


def _check_sizes(source: Source, summary: LogSummary, units: int) -> None:
    if source.n_actions > MOST_ACTIONS:
        raise InputError(
            f"raw columns can be used with up to {MOST_ACTIONS} actions, and the log has "
            f"{source.n_actions:,}; group them into fewer"
        )
    if units < LEAST_UNITS:
        what = f"clusters in {summary.cluster_name!r}" if summary.cluster_name else "episodes"
        raise InputError(
            f"raw columns need at least {LEAST_UNITS} {what} to learn from some and judge on "
            f"others, and the log has {units}"
        )


def _on_rows(function: Callable[[ModelledRows], Answer], reader: _Reader, piece: Log) -> Answer:
    return function(reader.scored(reader.prepared(piece)))
