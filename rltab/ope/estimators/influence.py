"""How each observation sways the value that a counted model gives a policy.

To first order, the error of that value is the sum over logged rows of
occupancy(s, a) / n(s, a) · (r + γV(s′) − Q(s, a)), plus the error of the start distribution.
This is the efficient influence function of Kallus and Uehara (JMLR 21, 2020).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Floats, Indices
from rltab.core.jit import lean_kernel
from rltab.ope.estimators.policy_evaluation import PolicyEvaluation, Stage
from rltab.ope.intervals.analytic import ErrorTerms, dot, student_factor
from rltab.ope.pair_model import PairModel
from rltab.planning.operators.problem import padded


class RowWeights(NamedTuple):
    """A row of weight 1 moves the value by `weight[pair] · reward + shift[outcome]`."""

    weight: Floats
    shift: Floats

    @classmethod
    def none(cls, model: PairModel) -> "RowWeights":
        return cls(np.zeros(len(model.counts)), np.zeros(len(model.prob)))

    def add(
        self,
        evaluation: PolicyEvaluation,
        stage: Stage,
        own: Floats,
        rest: Floats,
        whole: PairModel,
    ) -> tuple[Floats, Floats]:
        """Add a stage's terms, for rows that together make up the model `whole`.

        The policy takes each pair with chance `own`, and goes on as logged for the `rest`. What
        is done as logged is measured against the state's mean and not the pair's, since the shares
        of the actions are estimates too. Return each pair's weight, and that times its Q.
        """
        pairs = whole.pairs
        trust = np.divide(stage.moves.own, own, np.zeros(len(own)), where=own > 0)
        logged = rest[pairs.state] * whole.behaviour_policy
        chance = own + logged
        trust *= np.divide(own, chance, np.zeros(len(own)), where=chance > 0)
        weight = stage.visits[pairs.state] * chance / np.where(whole.seen, whole.mass, 1)
        centre = weight * evaluation.action_values(stage.V, stage.V_next, trust)
        V = evaluation.estimand.gamma * padded(stage.V_next)
        _add_outcomes(pairs.indptr, pairs.target, V, weight, centre, self.shift)
        self.weight[:] += weight
        return weight, centre


@dataclass(frozen=True)
class Influence:
    """A value, and its change for each observation. A difference of two is a paired gain."""

    model: PairModel
    V: Floats  # at the first step
    rows: RowWeights
    worst: Floats  # by pair: the change if the observation were as bad as can be
    best: Floats
    spread: float  # the variance of r + γV(s′) within a pair, pooled over all pairs
    overlap_bias: Floats  # how far down and up leaving the log could move it
    uncovered: float
    ess: float

    def __sub__(self, other: "Influence") -> "Influence":
        return Influence(
            self.model,
            self.V - other.V,
            RowWeights(self.rows.weight - other.rows.weight, self.rows.shift - other.rows.shift),
            self.worst - other.worst,
            self.best - other.best,
            max(self.spread, other.spread),
            self.overlap_bias + other.overlap_bias[::-1],
            max(self.uncovered, other.uncovered),
            min(self.ess, other.ess),
        )

    def error_terms(self, delta: float) -> ErrorTerms:
        """Add up the influences. Each pair counts one more observation, of the pooled spread."""
        model, (weight, shift) = self.model, self.rows
        row_mass = model.mass / np.where(model.seen, model.effective, 1)  # Σw² / Σw
        squares = model.mass * row_mass
        variance = _sum_of_squares(
            model.pairs.indptr, model.prob, model.reward, squares, weight, shift
        )
        variance += dot(weight**2, squares * model.pair_noise + self.spread * row_mass**2)
        extremes = np.array([self.worst, self.best]) * row_mass
        down, up = -min(extremes.min(), 0.0), max(extremes.max(), 0.0)
        value, starts = dot(model.start, self.V), model.n_starts
        if starts is not None and np.count_nonzero(model.start) > 1:
            gaps = self.V - value
            variance += dot(model.start, gaps**2) / (starts - 1) * student_factor(starts, delta)
            down = max(down, -gaps[model.start > 0].min() / starts)
            up = max(up, gaps[model.start > 0].max() / starts)
        bias = tuple(self.overlap_bias.tolist())
        return ErrorTerms(value, variance, (down, up), bias, self.ess, self.uncovered)


def influence(evaluation: PolicyEvaluation) -> Influence:
    """Return the influence function of a policy's value, and what it risks off the log.

    Where the policy first leaves the log, the worst or the best return that is possible may follow.
    """
    model, estimand = evaluation.model, evaluation.estimand
    live, rows = ~model.terminal, RowWeights.none(model)
    (worst, best), bias, uncovered = np.zeros((2, len(model.counts))), np.zeros(2), 0.0
    is_given, leaves = evaluation.policy is not None, False
    for stage in evaluation.stages():
        weight, centre = rows.add(evaluation, stage, *stage.moves, model)
        lowest, highest = estimand.targets(stage.V_next[live])
        worst += weight * lowest - centre
        best += weight * highest - centre
        leaves |= dot(stage.visits, evaluation.unknown + stage.moves.rest * is_given) > 0
    for stage in evaluation.stages(on_the_log=is_given) if leaves else ():
        leaving = stage.visits * (evaluation.unknown + stage.moves.rest * is_given)
        Q = evaluation.action_values(stage.V, stage.V_next, model.seen)
        as_logged = model.pairs.by_state(model.behaviour_policy * Q)
        as_logged = np.where(evaluation.unknown, stage.V, as_logged)
        low, high = estimand.off_the_log(stage.steps_left, stage.V[live])
        for side, risk in enumerate((as_logged - low, high - as_logged)):
            bias[side] += dot(leaving, np.maximum(risk, 0))
        if (evaluation.loops & (leaving > 0)).any():
            bias[np.isinf(estimand.possible())] = np.inf
        uncovered += leaving.sum()
    uncovered, pair_weight = min(uncovered, 1.0), rows.weight * model.mass
    squares = dot(pair_weight, pair_weight / np.where(model.seen, model.effective, 1))
    ess = (1 - uncovered) * pair_weight.sum() / squares if squares else 0.0
    spread = _pooled_spread(evaluation)
    return Influence(model, evaluation.V[0], rows, worst, best, spread, bias, uncovered, ess)


def _pooled_spread(evaluation: PolicyEvaluation) -> float:
    """Pool the pairs' variances, with one degree of freedom for the widest that is possible."""
    model, estimand = evaluation.model, evaluation.estimand
    V = evaluation.V[min(1, len(evaluation.V) - 1)]
    variances = model.moments(V, estimand.gamma)[1]
    low, high = estimand.targets(V[~model.terminal])
    freedom = model.n_transitions - np.count_nonzero(model.seen)
    return (dot(model.counts, variances) + (high - low) ** 2 / 4) / (freedom + 1)


@lean_kernel
def _add_outcomes(
    indptr: Indices, target: Indices, V: Floats, weight: Floats, centre: Floats, shift: Floats
) -> None:
    for pair in range(weight.size):
        if weight[pair] > 0:
            for k in range(indptr[pair], indptr[pair + 1]):
                shift[k] += weight[pair] * V[target[k]] - centre[pair]


@lean_kernel
def _sum_of_squares(
    indptr: Indices, prob: Floats, reward: Floats, squares: Floats, weight: Floats, shift: Floats
) -> float:
    total = 0.0
    for pair in range(squares.size):
        for k in range(indptr[pair], indptr[pair + 1]):
            change = weight[pair] * reward[k] + shift[k]
            total += squares[pair] * prob[k] * change * change
    return total
