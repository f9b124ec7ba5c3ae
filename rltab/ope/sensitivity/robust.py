"""A policy's worst value under Tan's marginal sensitivity model (JASA 101, 2006).

An unlogged cause of strength Λ multiplies the odds of each action, given the state, by between 1/Λ
and Λ. The episodes that did not take an action would then have had its logged outcomes, reweighted
by between 1/Λ and Λ. The worst such weights give Λ to the lowest 1 / (1 + Λ) of the outcomes and
1/Λ to the rest (Dorn and Guo, JASA 118, 2023). With μ the action's chance and y = r + γV(s′),

    V(s) = Σₐ π(a|s)·[μ·E y + (1 − μ)·(E y / Λ + (1 − 1/Λ)·CVaR y)]

Over many steps this is the robust Bellman equation of Bruns-Smith and Zhou (arXiv:2302.00662). It
takes the cause to be drawn afresh at each step, given the state.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats, frozen
from rltab.core.errors import ConvergenceError
from rltab.ope.intervals.analytic import dot
from rltab.planning.chain import Chain

TOLERANCE = 0.02  # of the loss: a round of policy iteration that would add less is only estimated
MOST_ROUNDS = 20
RESIDUAL_BINS = 512  # rows that differ by less than this part of the residuals' ranks are merged


class Steps(NamedTuple):
    """What may follow each state under a policy: an entry for each outcome, in order of `group`.

    A group is a state and action, and groups are in order of state. `chance` is the outcome's given
    the state, of which the part `hidden` is borrowed from episodes that took another action.
    `residual` is r + γV(s′) − V(s) for any fixed V. A `target` past the last state is an ending.
    `noise` is the sum, over the rows behind an outcome, of the square of each one's `hidden`.
    """

    group: Counts
    state: Counts
    target: Counts
    chance: Floats
    hidden: Floats
    residual: Floats
    noise: Floats

    def take(self, entries: Counts) -> "Steps":
        return Steps(*(each[entries] for each in self))  # type: ignore[arg-type]

    def merged(self) -> "Steps":
        """Sort rows, and join those of one group and target whose residuals are nearly equal."""
        some = np.sort(self.residual[:: len(self.residual) // (20 * RESIDUAL_BINS) + 1])
        edges = np.unique(some[:: len(some) // RESIDUAL_BINS + 1])
        near = edges.searchsorted(self.residual, "right")
        keys = (self.group * (self.target.max() + 1) + self.target) * (len(edges) + 1) + near
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        weight = self.hidden + 1e-9 * self.chance + 1e-300
        chance, hidden, noise, total, paid = (
            np.bincount(which, each)
            for each in (self.chance, self.hidden, self.noise, weight, weight * self.residual)
        )
        sums: Any = chance, hidden, paid / total, noise
        return Steps(*self.take(firsts)[:3], *sums)


class Problem(NamedTuple):
    """The steps and discounted `visits` at each stage; if there is one, it repeats for ever."""

    steps_at: Callable[[int], Steps]
    visits: Sequence[Floats]
    start: Floats
    gamma: float

    def mirrored(self) -> "Problem":
        """Return the problem whose worst case is this one's best."""

        def steps_at(stage: int) -> Steps:
            return (steps := self.steps_at(stage))._replace(residual=-steps.residual)

        return self._replace(steps_at=steps_at)


class Loss(NamedTuple):
    """At each strength, how far the value can fall, and the variance of that bound over its own."""

    fall: Floats
    variance_ratio: Floats


def worst_case(problem: Problem, strengths: Floats) -> Loss:
    """Solve the robust Bellman equation at some rising `strengths`, the first of which is 1.

    The result stops short of any strength that could make episodes too long to value.
    """
    solve = _backward_induction if len(problem.visits) > 1 else _policy_iteration
    values, variances = solve(problem, strengths)
    ratio = variances / variances[0] if variances[0] > 0 else np.ones(len(values))
    return Loss(np.maximum(values[0] - values, 0.0), ratio)


class _Tilt:
    """The worst chances of some steps, given the values `U` to come: a row, or one a strength."""

    def __init__(self, steps: Steps, U: Floats, gamma: float) -> None:
        self.steps, self.n_states = steps, U.shape[1] - 1
        self.y = y = steps.residual + gamma * U.take(steps.target, axis=1)
        is_first = np.diff(steps.group, prepend=-1) > 0
        self.firsts, self.group = np.flatnonzero(is_first), is_first.cumsum() - 1
        # One key sorts by group and then by outcome, several times sooner than two keys do.
        order = (self.group + (y - y.min()) / (2 * np.ptp(y) or 1)).argsort(axis=1)
        self.totals, ranked = np.add.reduceat(steps.hidden, self.firsts), steps.hidden[order]
        before = ranked.cumsum(axis=1) - ranked - (self.totals.cumsum() - self.totals)[self.group]
        self.below = np.empty(y.shape)  # the hidden chance of the group's worse outcomes
        np.put_along_axis(self.below, order, before, axis=1)

    def at(self, strengths: Floats) -> "_Tilt":
        """Set the chances for some strengths."""
        hidden, odds = self.steps.hidden, strengths[:, None]
        self.odds, self.tail = (
            odds,
            (self.totals[self.group] / (1 + odds) - self.below).clip(0, hidden),
        )
        self.chance = self.steps.chance + hidden * (1 / odds - 1) + self.tail * (odds - 1 / odds)
        return self

    def mean(self, values: Floats) -> Floats:
        """Return each state's mean of some values, and 0 for an ending."""
        state, size = self.steps.state, self.n_states + 1
        return np.array([np.bincount(state, each, size) for each in self.chance * values])

    def variance(self, visits: Floats) -> Floats:
        """Return the variance of the hidden part, whose influence is its weight times y − q.

        There q is the quantile at which the weights change (Dorn, Guo and Kallus, JASA 120, 2025).
        """
        steps, firsts, group = self.steps, self.firsts, self.group
        tails = np.where(self.tail > 1e-9 * steps.hidden, self.y, self.y.min())
        gap = self.y - np.maximum.reduceat(tails, firsts, axis=1)[:, group]
        influence = gap * np.where(gap < 0, self.odds, 1 / self.odds)
        totals = np.maximum(self.totals, 1e-300)
        influence -= (np.add.reduceat(steps.hidden * influence, firsts, axis=1) / totals)[:, group]
        return np.einsum("ke,e->k", influence**2, steps.noise * visits[steps.state] ** 2)


def _backward_induction(problem: Problem, strengths: Floats) -> tuple[Floats, Floats]:
    U, variances = np.zeros((1, len(problem.start) + 1)), np.zeros(len(strengths))
    for stage in reversed(range(len(problem.visits))):
        tilt = _Tilt(problem.steps_at(stage), U, problem.gamma).at(strengths)
        U, variances = tilt.mean(tilt.y), variances + tilt.variance(problem.visits[stage])
    return np.einsum("ks,s->k", U[:, :-1], problem.start), variances


def _policy_iteration(problem: Problem, strengths: Floats) -> tuple[Floats, Floats]:
    """Improve the adversary's weights in turn, starting each strength from the one before."""
    steps, (visits,), start, gamma = problem.steps_at(0), *problem[1:]
    if (steps.target >= len(start)).all():
        return _backward_induction(problem, strengths)
    first, each = frozen(np.arange(len(start) + 1)), np.ones(len(start))
    indptr = frozen(steps.state.searchsorted(first).astype(np.uint32))
    target = frozen(steps.target.astype(np.uint32))
    tilt = _Tilt(steps, np.zeros((1, len(start) + 1)), gamma)
    values, variances = list[float](), list[float]()
    for strength in strengths[:, None]:
        tilt.at(strength)
        for _ in range(MOST_ROUNDS):
            chain = Chain.of_pairs(first, indptr, target, frozen(tilt.chance[0].copy()), each)
            try:
                U = np.append(chain.values(tilt.mean(steps.residual)[0, :-1], gamma), 0.0)[None]
            except ConvergenceError:
                return np.array(values or [0.0]), np.array(variances or [0.0])
            tilt = _Tilt(steps, U, gamma).at(strength)
            # What another round would take off, to first order.
            rest = dot(visits, (U - tilt.mean(tilt.y))[0, :-1])
            value = dot(start, U[0, :-1]) - rest
            if not values or rest <= TOLERANCE * (values[0] - value) + 1e-12 * np.abs(U).max():
                break
        values.append(value)
        variances.append(tilt.variance(visits)[0])
    return np.array(values), np.array(variances)
