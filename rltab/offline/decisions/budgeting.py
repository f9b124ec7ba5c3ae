"""Learning within a budget, for a table and for a tree, and the curve of gain against budget."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.offline.decisions.costs import Meter, Spend, spending_estimand
from rltab.offline.decisions.judges import Judge
from rltab.offline.decisions.request import Request
from rltab.offline.decisions.results import Budget, BudgetPoint
from rltab.offline.learners.budget import Spending, blend, bracket, stationary
from rltab.offline.learners.pessimistic import NEARLY_ONE
from rltab.offline.learners.tabular import learn
from rltab.offline.trees.candidates import Scores
from rltab.offline.trees.choosing import Learned, learn_policies
from rltab.ope.assumptions.analysis import Analysis
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.crossfit.modelled_log import ModelledLog
from rltab.ope.estimate import Estimate, figure
from rltab.ope.estimators.policy_evaluation import PolicyEvaluation, shrunken_evaluation
from rltab.ope.estimators.row_scores import states_of

CURVE_POINTS = 5
ROUNDS, CLOSE = 5, 0.01  # of adjusting the plan to the meter, and the part of a budget left unused


class Planner(Protocol):
    """Learns policies that it expects to spend at most some amount, by its own reckoning."""

    cheapest: int  # action

    def spend(self, policy: Policy) -> float: ...

    def plan(self, amount: float, split: int | None = None) -> Policy: ...

    def for_splits(self, amount: float, *, few: bool = False) -> list[Policy]:
        """Return each split's plan. With `few`, those of one deal into folds will do."""


class Plans(NamedTuple):
    """The whole log's policy, each split's, and what the former was measured to spend."""

    policy: Policy
    policies: list[Policy]
    spend: Spend
    amount: float  # that was planned for


class TablePlanner:
    """Prices the table's learner, and reckons spend in the counted model."""

    def __init__(self, analysis: Analysis, costs: Floats) -> None:
        self.folded, self.weighs, self.costs = analysis.folded, analysis.weighs, costs
        self.spending: Callable[[int | None], Spending] = cache(self._spending)
        low, high = self.folded.estimand.returns(self.folded.summary.longest, may_end=True)
        self.unit = (high - low or 1.0) / (np.ptp(costs) or 1.0)
        taken = np.bincount(self.folded.pairs.action, self.folded.whole.counts, len(costs))
        self.cheapest = _cheapest(costs, taken)

    def spend(self, policy: Policy) -> float:
        return self.spending(None).spend(policy)

    def plan(self, amount: float, split: int | None = None) -> Policy:
        """A plan by step cannot be random. So a random policy for all steps is tried too."""
        spending, estimand = self.spending(split), self.folded.estimand
        planned = spending.within(amount)
        if estimand.horizon is None:
            return planned
        steady = replace(spending, at_price=lambda price: stationary(spending.at_price(price)))
        return max(
            planned, steady.within(amount),
            key=lambda each: shrunken_evaluation(self.folded.training(split), each, estimand).value,
        )  # fmt: skip

    def for_splits(self, amount: float, *, few: bool = False) -> list[Policy]:
        count = self.folded.n_folds if few else self.folded.n_splits
        return self.folded.each_split(partial(self.plan, amount), count)

    def _spending(self, split: int | None) -> Spending:
        @cache
        def at_price(price: float) -> Policy:
            found = learn(self.folded, self.weighs, split, price * self.costs).table
            steps = found.actions[None] if found.schedule is None else found.schedule
            steps = np.where(found.informed, steps, self.cheapest).astype(np.int32)
            return replace(found, actions=steps[0], schedule=steps if len(steps) > 1 else None)

        cheapest = _always(at_price(0.0), self.cheapest)
        return Spending(at_price, cache(partial(self._spend, split)), cheapest, self.unit)

    def _spend(self, split: int | None, policy: Policy) -> float:
        model, estimand = self.folded.training(split), spending_estimand(self.folded.estimand)
        if estimand.horizon is None:  # some plan may never end
            estimand = replace(estimand, gamma=min(estimand.gamma, NEARLY_ONE))
        pairs, total = model.pairs, 0.0
        for step, stage in enumerate(PolicyEvaluation(model, policy, estimand).stages()):
            if policy.schedule is None:
                paid = (policy.probs @ self.costs)[pairs.origin]
            else:
                paid = self.costs[
                    policy.schedule[step if pairs.step is None else pairs.step, pairs.origin]
                ]
            total += float((stage.visits * paid).sum())
        return total


class TreePlanner:
    """Grows trees at a few prices, shares an amount among each one's leaves, and takes the best.

    One price would not do: at the very price that an amount implies, those who are only just worth
    treating gain nothing, so no tree would set them apart.

    It charges each action its own cost, and reckons spend by the logged visits.
    """

    def __init__(
        self,
        modelled: ModelledLog,
        names: Sequence[str],
        max_leaves: int,
        amount: float,
        costs: Floats,
    ) -> None:
        self.costs, self._rows = costs, modelled.sample
        rows, gamma = self._rows, modelled.estimand.gamma
        is_discounted = spending_estimand(modelled.estimand).gamma < 1 or not gamma
        undone = 1.0 if is_discounted else gamma**-rows.step
        self._visits = rows.presence * undone / len(rows.firsts)
        self._seen: dict[tuple[Any, ...], Any] = {}
        self.cheapest = _cheapest(costs, np.bincount(rows.log.action, minlength=len(costs)))
        self.unit = float(np.ptp(rows.returns) or 1.0) / (np.ptp(costs) or 1.0)
        scores = Scores.of(rows, rows.held_out[0], modelled.is_long)
        Q = scores.held_to_practice(scores.modelled)

        def spent(price: float) -> float:
            return float((self._visits * costs[(Q - price * costs).argmax(axis=1)]).sum())

        def implied(amount: float) -> float:
            return fmean(bracket(spent, lambda total: total <= amount, self.unit))

        least = costs.min() * self._visits.sum()
        own = implied(amount)
        top = max(own, implied(least + (spent(0.0) - least) / (CURVE_POINTS - 1)))
        self.ladder: list[Learned] = [
            learn_policies(modelled, names, max_leaves, price * costs)
            for price in sorted({0.0, top / 2, own, top})
        ]

    def spend(self, policy: Policy) -> float:
        return float(self._by_leaf(policy)[1] @ policy.probs @ self.costs)

    def plan(self, amount: float, split: int | None = None) -> Policy:
        place = 0 if split is None else split + 1
        plans = (self._within(amount, learned, place) for learned in self.ladder)
        return max(plans, key=lambda each: each[0])[1]

    def for_splits(self, amount: float, *, few: bool = False) -> list[Policy]:
        return [self.plan(amount, split) for split in range(len(self.ladder[0].policies))]

    def _within(self, amount: float, learned: Learned, place: int) -> tuple[float, Policy]:
        """Return a tree's in-sample gain over the cheapest action, and its plan."""
        tree = replace((learned.policy, *learned.policies)[place], schedule=None)
        worth = learned.worth[place] - learned.worth[place][:, [self.cheapest]]

        def at_price(price: float) -> Policy:
            actions = (worth - price * self.costs).argmax(axis=1)
            return replace(tree, actions=actions.astype(np.int32))

        cheapest = _always(tree, self.cheapest)
        policy = Spending(at_price, self.spend, cheapest, self.unit).within(amount)
        return float(self._by_leaf(tree)[0] @ (policy.probs * worth).sum(axis=1)), policy

    def _by_leaf(self, tree: Policy) -> tuple[Counts, Floats]:
        """Return each leaf's rows, and its visits in an episode."""
        if (key := tuple(tree.state_labels)) not in self._seen:
            count = partial(np.bincount, states_of(tree, self._rows), minlength=tree.n_states)
            self._seen[key] = count(), count(self._visits)
        return self._seen[key]


def hold_to(cap: float, planner: Planner, meter: Meter) -> Plans:
    """Plan for the amount at which the meter's upper bound on the spend just meets the cap."""
    amount, best = cap, None
    for done in range(2 * ROUNDS):
        policy = planner.plan(amount)
        spend, planned = meter(policy), planner.spend(policy)
        is_least = planned >= amount or planned <= planner.spend(_always(policy, planner.cheapest))
        if spend.most <= cap + 1e-9 * abs(cap) or (is_least and spend.value <= cap * (1 + 1e-9)):
            best = best if best and best.amount > amount else Plans(policy, [], spend, amount)
            if spend.most >= cap - CLOSE * abs(cap) or planned < amount - CLOSE * abs(amount):
                break
        elif planned > amount and best is None:
            break
        if best is not None and done >= ROUNDS:
            break
        room = cap - spend.most
        amount = (
            planned + room - max(done - 1, 0) * abs(room) / 2 * (room < 0) - CLOSE * abs(cap) / 10
        )
    if best is None:
        raise InputError(
            f"no policy was found within a budget of {figure(cap)} an episode; the cheapest spends "
            f"about {figure(spend.value)}. Raise budget= (--budget)"
        )
    return best._replace(policies=planner.for_splits(best.amount))


class Budgeted(NamedTuple):
    """A learner that was held to a cap."""

    cap: float
    planner: Planner
    meter: Meter
    plans: Plans

    @classmethod
    def of(cls, request: Request, folded: FoldedLog | ModelledLog, planner: Planner) -> Budgeted:
        assert request.costs is not None
        assert request.budget is not None
        assert isinstance(folded.source, Log)
        meter = Meter.of(folded.source, request.costs, folded.estimand, folded.seed)
        return cls(request.budget, planner, meter, hold_to(request.budget, planner, meter))

    def untargeted(self, action: int) -> Policy:
        """Return the policy that gives one action at random, and spends no more than the plan."""
        spend, like = self.planner.spend, self.plans.policy
        cheap = _always(like, self.planner.cheapest)
        return blend(spend, cheap, _always(like, action), spend(like))

    def result(self, judge: Judge, gain: Estimate) -> Budget:
        """Plan and judge afresh, at budgets from the least possible to the most that is of use."""
        planner, (policy, _, spend, planned) = self.planner, self.plans
        least, most = (planner.spend(planner.plan(each)) for each in (-math.inf, math.inf))
        curve = [BudgetPoint(spend.value, gain.value, gain.low, gain.high)]
        for amount in np.unique(np.linspace(least, most, CURVE_POINTS)).tolist():
            if abs(amount - min(planned, most)) > (most - least) / CURVE_POINTS / 4:
                amount = math.inf if amount == most else amount
                other = planner.plan(amount)
                spent = self.meter(other).value
                found = judge.appraise(other, planner.for_splits(amount, few=True)).gain
                curve.append(BudgetPoint(spent, found.value, found.low, found.high))
        costs = zip(policy.action_labels, self.meter.costs.tolist(), strict=True)
        return Budget(
            cap=self.cap, spend=spend.value, most=spend.most, logged=self.meter.logged,
            costs={str(label): cost for label, cost in costs if cost}, curve=tuple(sorted(curve)),
        )  # fmt: skip


def _cheapest(costs: Floats, taken: Counts) -> int:
    """Return the commonest of the cheapest actions."""
    return int(np.lexsort((-taken, costs))[0])


def _always(like: Policy, action: int) -> Policy:
    return replace(
        like, actions=np.full(like.n_states, action, np.int32), schedule=None, mixture=None
    )
