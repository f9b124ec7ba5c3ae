"""Inverse probability of censoring weights (Robins and Finkelstein, Biometrics 56, 2000).

A decision that stayed in the log counts 1 / (1 − h), where h is the chance that one like it was
lost. That is right if drop-out is at random given what h is modelled from: the state's columns,
those of `adjust_for`, the step, the latest rewards and actions, and a logged next state. At each
step the weights are scaled to add up to the decisions at risk, so where no column predicts drop-out
they are Kaplan and Meier's.

An action that drives episodes out may be picking them by something unlogged, which would bias the
gain itself. So such drop-out fails the check, unless the user has named columns that explain it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Floats, Mask
from rltab.core.columns import NEXT, RawColumn
from rltab.core.features import PREVIOUS_ACTION, STEPS_TAKEN, state_features
from rltab.core.log import Log
from rltab.ope.assumptions.association import association, bonferroni
from rltab.ope.assumptions.check import LEVEL, Check
from rltab.ope.assumptions.collection import cutoff_check
from rltab.ope.assumptions.markov import COMMON
from rltab.ope.dropout.risks import CUT_OFF, NO_REWARD, Risks, running_product
from rltab.ope.log_summary import Source
from rltab.ope.nuisance.design import Bytes, Coding, Design
from rltab.ope.nuisance.linear import fit_linear
from rltab.ope.nuisance.models import Examples, PropensityModel

PREVIOUS_REWARD = "previous reward"
REWARD, ACTION, ARRIVAL = " reward", " action", " next "  # a column's own name is trimmed
LEAST_MODELLED = 20  # losses, below which they are allowed for by step alone
LEAST_STAYING = 0.02  # so that no one row stands for more than 50
MOST_SCALE = 1e3
MOST_TESTED = 50_000  # decisions
EXPLAINED = "Drop-out depends on the action, and is taken to be explained by the logged columns."

Columns = Callable[[Log], dict[str, RawColumn]]  # gives all that the models may use


class Weights(NamedTuple):
    """By row: one over the chance that it was `kept` whole, and that the `next` decision was made.

    Of `kept`, the factor `by_action` is owed to its action.
    """

    kept: Floats
    next: Floats
    by_action: Floats

    @classmethod
    def none(cls, rows: int) -> Weights:
        return cls(*np.broadcast_to(1.0, (3, rows)))

    def so_far(self, log: Log) -> Floats:
        """Return one over the chance that each row was logged, from its episode's start."""
        return running_product(log, self.kept * self.next) / self.next


class Hazard(NamedTuple):
    """A model of one way of being lost, on the `used` rows of the decisions' codes."""

    model: PropensityModel | None = None
    used: Any = None

    def weights(self, codes: Bytes) -> Floats:
        if self.model is None:
            return np.ones(codes.shape[1])
        return 1 / np.maximum(self.model.predict(codes[self.used])[:, 0], LEAST_STAYING)


@dataclass(frozen=True)
class Dropout:
    """For each way of being lost, a `full` hazard, one that is `blind` to the action, and `scales`.

    `check` says if they can be trusted.
    """

    columns: Columns
    design: Design
    steps: int
    full: list[Hazard]
    blind: list[Hazard]
    check: Check
    scales: Any = None  # (ways, steps)

    @classmethod
    def fit(
        cls, source: Source, sample: Log, columns: Columns, design: Design, steps: int
    ) -> Dropout:
        """Model the `sample`, whose `columns` have that `design`, and scale to the whole log."""
        risks = Risks.of(sample, steps)
        cells = _cells(sample, risks, columns)
        design = Design.of(
            [*design.codings, *(Coding.of(n, cells[n]) for n in cells if n[0] == " ")]
        )
        adjusted = [f"{name} " for name, c in sample.columns.items() if c.role == "adjust"]
        tests = partial(_Way, sample, risks, design, design.codes(cells), adjusted)
        ways = [tests(way) for way in range(len(risks.at_risk))]
        check = cutoff_check(np.concatenate([way.p_by_action for way in ways]))
        full = blind = [way.blind for way in ways]
        if not check.passed:
            swayed = [way for way in ways if _rejects(way.p_by_action)]
            if all(way.is_explained() for way in swayed):
                full = [way.hazard(by_action=True) if way in swayed else way.blind for way in ways]
                check = replace(check, needed=False, finding=EXPLAINED)
        found = cls(columns, design, steps, full, blind, check)
        at_risk, weights = reduce(np.add, source.map(found._totals))
        scales = np.clip(at_risk / np.where(weights > 0, weights, 1), 1 / MOST_SCALE, MOST_SCALE)
        scales[NO_REWARD, 0] *= source.n_episodes / at_risk[NO_REWARD, 0]  # some left no row
        return replace(found, scales=scales)

    @property
    def is_modelled(self) -> bool:
        """Say if any column was found to matter."""
        return any(hazard.model is not None for hazard in self.full)

    def weights(self, log: Log) -> Weights:
        """Return the weights of a piece's rows."""
        log = replace(log, unfinished=None)
        risks = Risks.of(log, self.steps)
        full, blind = self._unscaled(log, risks, self.full, self.blind)
        scaled = np.where(risks.at_risk, full * self.scales[:, risks.step], 1.0)
        own = slice(CUT_OFF)
        return Weights(scaled[own].prod(axis=0), scaled[CUT_OFF], (full / blind)[own].prod(axis=0))

    def _unscaled(self, log: Log, risks: Risks, *hazards: list[Hazard]) -> list[Floats]:
        codes = np.empty((0, len(risks.step)), np.uint8)
        if self.is_modelled:
            codes = self.design.codes(_cells(log, risks, self.columns))
        return [np.where(risks.at_risk, [h.weights(codes) for h in each], 1.0) for each in hazards]

    def _totals(self, piece: Log) -> Floats:
        """Add up by step the decisions at risk, and the weights of those that stayed."""
        risks = Risks.of(log := piece.first_steps(self.steps), self.steps)
        (weights,) = self._unscaled(log, risks, self.full)
        stayed = weights * (risks.at_risk & ~risks.is_lost)
        totals = [
            np.bincount(risks.step, each, self.steps + 1) for each in (*risks.at_risk, *stayed)
        ]
        return np.reshape(totals, (2, len(stayed), -1))


class _Way:
    """The decisions that risked one way of being lost: its tests, and its models."""

    def __init__(
        self, log: Log, risks: Risks, design: Design, codes: Bytes, adjusted: list[str], way: int
    ) -> None:
        action = risks.column(log, "action")
        (rows,) = np.nonzero(risks.at_risk[way] & risks.is_lost[way].any())
        self.design, self.adjusted, self.n_actions = design, adjusted, log.n_actions
        self.codes, self.action, self.step = codes[:, rows], action[rows], risks.step[rows]
        self.lost, self.unit = 1.0 * risks.is_lost[way, rows], risks.units(log)[rows]
        self.reward = risks.column(log, "reward")[rows]
        # A gap in the reward, next state or action would give its own loss away.
        self.arrival = {each.name for each in design.codings if each.name.startswith(ARRIVAL)}
        self.unseen = {REWARD} if way == NO_REWARD else set[str]()
        self.unseen |= set() if way == CUT_OFF else self.arrival
        self.unseen |= {ACTION} if (self.action < 0).any() else set()
        self.blind, self.p_by_action = Hazard(), np.empty(0)
        if len(rows):
            self.blind = self.hazard(by_action=False)
            ranks = np.bincount(self.action + 1)[1:].argsort(kind="stable")[::-1][:COMMON]
            left = self.lost - (1 - 1 / self.blind.weights(self.codes))
            self.p_by_action = self._p(self.action[:, None] == ranks, left, self.action >= 0)

    def hazard(self, *, by_action: bool) -> Hazard:
        """Model the chance of being lost, unless no column predicts it."""
        design, used = self._without(self.unseen | (set() if by_action else {ACTION}))
        if min(self.lost.sum(), (1 - self.lost).sum()) < LEAST_MODELLED:
            return Hazard()
        if not (by_action or _rejects(self._p_of_terms(design, self.codes[used]))):
            return Hazard()
        held = np.arange(len(self.lost)) % 6 == 0
        examples = Examples(self.codes[used], self.lost.astype(np.int32), held)
        return Hazard(PropensityModel.fit(design, examples, 2), used)

    def is_explained(self) -> bool:
        """Say if the columns of `adjust_for` predict the losses, and the rewards add nothing.

        Rewards that did would be the trace of something else.
        """
        names = {each.name for each in self.design.codings}
        design, used = self._without(names - set(self.adjusted))
        if ACTION in self.unseen or not _rejects(self._p_of_terms(design, self.codes[used])):
            return False
        if REWARD in self.unseen:
            return True
        design, used = self._without({REWARD, ACTION, PREVIOUS_REWARD} | self.arrival)
        line = fit_linear(design.matrix(self.codes[used]), self.reward, self.action, self.n_actions)
        expected = line.intercepts + design.combine(self.codes[used], line.slopes)
        surprise = self.reward - expected[np.arange(len(self.action)), self.action]
        return not _rejects(self._p(surprise[:, None], self.lost))

    def _without(self, names: set[str]) -> tuple[Design, list[int]]:
        used = [j for j, each in enumerate(self.design.codings) if each.name not in names]
        return Design.of([self.design.codings[j] for j in used]), used

    def _p_of_terms(self, design: Design, codes: Bytes) -> Floats:
        """Test each linear term, and the thirds of each column's range, for a curve."""
        some = np.arange(0, len(self.lost), -(-len(self.lost) // MOST_TESTED))
        if not len(design.term_columns):
            return np.empty(0)
        terms = np.vstack((design.matrix(codes[:, some]), design.binned(codes[:, some], 3) == 1))
        return self._p(terms.T, self.lost[some], rows=some)

    def _p(self, x: Any, y: Floats, used: Mask | None = None, rows: Any = slice(None)) -> Floats:
        features = np.ascontiguousarray(x, np.float32)
        return association(
            features, y[:, None].copy(), self.step[rows], self.unit[rows], used
        ).ravel()


def _rejects(p_values: Floats) -> bool:
    return (p := bonferroni(p_values)) is not None and p < LEVEL


def _cells(log: Log, risks: Risks, columns: Columns) -> dict[str, RawColumn]:
    """Return the columns of the rows and of the unfinished decisions, and what came of each."""

    def known(part: Log) -> dict[str, RawColumn]:
        return columns(part) | {
            ARRIVAL + name: column
            for name, column in state_features(part, following=True).items()
            if name not in part.columns or NEXT + name in part.columns
        }

    found = known(log)
    if (last := log.unfinished) is not None:
        more = {name: each.values for name, each in known(last).items()}
        is_first, own = risks.before < 0, {*log.columns, *log.state_labels.names}
        history = {
            STEPS_TAKEN: risks.step[len(log) :],
            PREVIOUS_ACTION: np.where(is_first, -1, log.action[risks.before]),
            PREVIOUS_REWARD: np.where(is_first, np.nan, log.reward[risks.before]),
        }
        more |= {name: values for name, values in history.items() if name not in own}
        found = {n: c._replace(values=np.append(c.values, more[n])) for n, c in found.items()}
    action: Codes = risks.column(log, "action")
    return found | {
        REWARD: RawColumn(risks.column(log, "reward"), "adjust"),
        ACTION: RawColumn(action, "adjust", np.arange(log.n_actions)),
    }
