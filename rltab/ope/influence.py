"""How each observation sways the value that a counted model gives a policy.

To first order, the error of that value is the sum over logged rows of
occupancy(s, a) / n(s, a) · (r + γV(s′) − Q(s, a)), plus the error of the start distribution.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats, Indices
from rltab.core.estimated import EstimatedMDP
from rltab.core.jit import kernel, lean_kernel
from rltab.ope.intervals import ErrorTerms, dot, student_factor
from rltab.ope.policy_evaluation import PolicyEvaluation
from rltab.planning.chain import Chain
from rltab.planning.operators.backup import target_moments
from rltab.planning.operators.moves import Moves
from rltab.planning.operators.problem import padded

JOLTS_IN_A_REACH = 4  # about z²: how many extreme observations a score interval allows for


class Stage(NamedTuple):
    """One step of a course, or all steps at once where there is no horizon.

    `visits` are discounted. `fresh` are those made before the policy first left the log.
    """

    moves: Moves
    visits: Floats
    fresh: Floats
    V: Floats
    V_next: Floats
    steps_left: int | None


def stages(course: PolicyEvaluation) -> Iterator[Stage]:
    model, gamma, horizon = course.model, course.estimand.gamma, course.estimand.horizon
    visits = fresh = np.array(model.start)
    if horizon is None:
        visits = fresh = _above_rounding(course.chain.visits(model.start, gamma))
        if course.policy is not None and dot(course.moves.rest, visits) > 0:
            on_the_log = Chain.of_policy(model, course.moves.own)
            fresh = _above_rounding(on_the_log.visits(model.start, gamma))
        yield Stage(course.moves, visits, fresh, course.V[0], course.V[0], None)
        return
    moves = None
    for step in range(horizon):
        course.go_to(step)
        if course.moves is not moves:
            moves = course.moves
            on_the_log = onward = course.chain.transposed()
            if course.policy is not None and moves.rest.any():
                on_the_log = Chain.of_policy(model, moves.own).transposed()
        yield Stage(moves, visits, fresh, course.V[step], course.V[step + 1], horizon - step)
        visits, fresh = gamma * onward.step(visits), gamma * on_the_log.step(fresh)


def _above_rounding(visits: Floats) -> Floats:
    return np.where(visits > 1e-13 * visits.max(), visits, 0.0)


@dataclass(frozen=True)
class Influence:
    """A value, and its change for each observation. A difference of two is a paired gain."""

    model: EstimatedMDP
    V: Floats  # at the first step
    by_outcome: Floats  # the change that one observation of the outcome makes
    weight: Floats  # by pair: the change for each unit of reward
    worst: Floats  # by pair: the change if the observation were as bad as can be
    best: Floats
    spread: float  # the variance of r + γV(s′) within a pair, pooled over all pairs
    overlap_bias: Floats  # (2, S): how far down and up leaving the log in each state could move it
    near_overlap_bias: Floats  # the same, if each such step leads back to a state of the log
    uncovered: float
    ess: float

    def __sub__(self, other: "Influence") -> "Influence":
        return Influence(
            self.model,
            self.V - other.V,
            self.by_outcome - other.by_outcome,
            self.weight - other.weight,
            self.worst - other.worst,
            self.best - other.best,
            max(self.spread, other.spread),
            self.overlap_bias + other.overlap_bias[::-1],
            self.near_overlap_bias + other.near_overlap_bias[::-1],
            max(self.uncovered, other.uncovered),
            min(self.ess, other.ess),
        )

    def near(self) -> "Influence":
        """Take steps off the log to lead back to it, as do those that only a half of it lacks."""
        return replace(self, overlap_bias=np.minimum(self.overlap_bias, self.near_overlap_bias))

    def evidence(self, delta: float, *, held_out: bool = False) -> ErrorTerms:
        """Add up the influences. Each pair counts one more observation, of the pooled spread.

        Off the log, a given policy may meet the worst everywhere. A `held_out` one takes actions
        that another part of the log saw, and that this part lacks by the luck of the split. Those
        gaps are added as independent errors, until they make up much of the path. And a thinly seen
        pair can lose no more than the range of its outcomes, once for each stay in its state.
        """
        model, outcomes = self.model, self.model.outcomes
        counts, log = model.counts.ravel(), model.log
        squares = np.square(self.weight)
        variance = sum_of_squares(outcomes.indptr, outcomes.prob, counts, self.by_outcome)
        variance += dot(squares, counts * outcomes.pair_noise) + self.spread * squares.sum()
        jolts = np.array([self.worst, self.best])
        if held_out:
            jolts *= np.minimum(_departures(model) / JOLTS_IN_A_REACH, 1.0)
        down, up = -min(jolts.min(), 0.0), max(jolts.max(), 0.0)
        value = dot(model.start, self.V)
        if log is not None and log.given_start is None and (model.start > 0).sum() > 1:
            gaps, starts = self.V - value, log.n_episodes
            variance += dot(model.start, gaps**2) / (starts - 1) * student_factor(starts, delta)
            down = max(down, -gaps[model.start > 0].min() / starts)
            up = max(up, gaps[model.start > 0].max() / starts)
        overlap_bias = self.overlap_bias.sum(axis=1)
        if held_out:
            overlap_bias = np.maximum(
                np.linalg.norm(self.overlap_bias, axis=1), overlap_bias * self.uncovered
            )
        return ErrorTerms(
            value, variance, (down, up), tuple(overlap_bias), self.ess, self.uncovered
        )


def influence(course: PolicyEvaluation) -> Influence:
    model, estimand, outcomes = course.model, course.estimand, course.model.outcomes
    counts, live = model.counts.ravel(), ~model.terminal
    by_outcome = np.zeros(len(outcomes.prob))
    weight, worst, best = np.zeros((3, counts.size))
    (overlap_bias, near), uncovered = np.zeros((2, 2, model.n_states)), 0.0
    for stage in stages(course):
        as_logged = np.where(course.unknown, stage.V, 0.0)
        lowest, highest = estimand.targets(stage.V_next[live])
        accumulate(
            outcomes.indptr, outcomes.target, outcomes.prob, outcomes.reward, model.counts,
            *stage.moves, stage.visits, padded(stage.V_next), estimand.gamma,
            lowest, highest, by_outcome, weight, worst, best, as_logged,
        )  # fmt: skip
        off = course.unknown + stage.moves.rest * (course.policy is not None)
        leaving = stage.fresh * off
        if (mass := leaving.sum()) > 0:
            low, high = estimand.off_the_log(stage.steps_left, stage.V[live])
            overlap_bias += leaving * np.maximum([as_logged - low, high - as_logged], 0)
            overlap_bias[np.ix_(np.isinf(estimand.possible()), course.loops & (leaving > 0))] = (
                np.inf
            )
            near += stage.visits * off * np.maximum([as_logged - lowest, highest - as_logged], 0)
            uncovered += mass
    uncovered = min(uncovered, 1.0)
    squares = dot(counts, np.square(weight))
    ess = (1 - uncovered) * dot(counts, weight) / squares if squares else 0.0
    spread = _pooled_spread(course)
    return Influence(
        model,
        course.V[0],
        by_outcome,
        weight,
        worst,
        best,
        spread,
        overlap_bias,
        near,
        uncovered,
        ess,
    )


def _departures(model: EstimatedMDP) -> Floats:
    """Return each pair's rows that left its state, and at least 1."""
    outcomes, pair = model.outcomes, model.outcome_pairs()
    leaves = outcomes.prob * (outcomes.target != pair // model.n_actions)
    return np.maximum(np.bincount(pair, leaves, model.counts.size) * model.counts.ravel(), 1.0)


def _pooled_spread(course: PolicyEvaluation) -> float:
    """Pool the pairs' variances, with one degree of freedom for the widest that is possible."""
    model, estimand = course.model, course.estimand
    V = course.V[min(1, len(course.V) - 1)]
    variances = target_moments(model, V, estimand.gamma)[1]
    low, high = estimand.targets(V[~model.terminal])
    freedom = model.n_transitions - np.count_nonzero(model.available)
    return (dot(model.counts, variances) + (high - low) ** 2 / 4) / (freedom + 1)


@lean_kernel
def sum_of_squares(indptr: Indices, prob: Floats, counts: Counts, by_outcome: Floats) -> float:
    total = 0.0
    for pair in range(counts.size):
        for k in range(indptr[pair], indptr[pair + 1]):
            total += counts[pair] * prob[k] * by_outcome[k] * by_outcome[k]
    return total


@kernel
def accumulate(
    indptr: Indices,
    target: Indices,
    prob: Floats,
    reward: Floats,
    counts: Counts,
    own: Floats,
    rest: Floats,
    visits: Floats,
    V: Floats,
    gamma: float,
    lowest: float,
    highest: float,
    by_outcome: Floats,
    weight: Floats,
    worst: Floats,
    best: Floats,
    as_logged: Floats,
) -> None:
    """Add one stage's influences, and note the value of going on as logged where that is done.

    What is done as logged is measured against the state's mean and not the pair's, since the
    shares of the actions are estimates too.
    """
    n_states, n_actions = counts.shape
    Q = np.zeros(n_actions)
    for s in range(n_states):
        if visits[s] <= 0:
            continue
        rows, mean = 0, 0.0
        for a in range(n_actions):
            pair, total = s * n_actions + a, 0.0
            if own[s, a] > 0 or rest[s] > 0:
                for k in range(indptr[pair], indptr[pair + 1]):
                    total += prob[k] * (reward[k] + gamma * V[target[k]])
            Q[a] = total
            rows += counts[s, a]
            mean += counts[s, a] * total
        share = 0.0
        if rest[s] > 0:
            mean /= rows
            as_logged[s], share = mean, visits[s] * rest[s] / rows
        for a in range(n_actions):
            if counts[s, a] > 0 and (own[s, a] > 0 or share > 0):
                pair, chosen = s * n_actions + a, visits[s] * own[s, a] / counts[s, a]
                unit, centre = chosen + share, chosen * Q[a] + share * mean
                for k in range(indptr[pair], indptr[pair + 1]):
                    by_outcome[k] += unit * (reward[k] + gamma * V[target[k]]) - centre
                weight[pair] += unit
                worst[pair] += unit * lowest - centre
                best[pair] += unit * highest - centre
