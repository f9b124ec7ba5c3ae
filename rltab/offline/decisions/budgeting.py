"""Learning within a budget, for a table and for a tree, and the curve of gain against budget."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, Protocol

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.offline.decisions.costs import Meter, Spend, spending_estimand
from rltab.offline.decisions.judges import Judge
from rltab.offline.decisions.request import Request
from rltab.offline.decisions.results import Budget, BudgetPoint
from rltab.offline.learners.budget import Spending, bracket, stationary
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

    spending: Callable[[int | None], Spending]

    def plan(self, amount: float, split: int | None = None) -> Policy: ...

    def for_splits(self, amount: float, *, few: bool = False) -> list[Policy]:
        """Return each split's plan. With `few`, those of one deal into folds will do."""

    def about(self, amount: float) -> Planner:
        """Return the planner whose states suit an amount."""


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

    def about(self, amount: float) -> TablePlanner:
        return self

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
        pairs = self.folded.pairs
        action = _cheapest(
            self.costs, np.bincount(pairs.action, self.folded.whole.counts, len(self.costs))
        )

        @cache
        def at_price(price: float) -> Policy:
            found = learn(self.folded, self.weighs, split, price * self.costs).table
            steps = found.actions[None] if found.schedule is None else found.schedule
            steps = np.where(found.informed, steps, action).astype(np.int32)
            return replace(found, actions=steps[0], schedule=steps if len(steps) > 1 else None)

        return Spending(
            at_price, cache(partial(self._spend, split)), _always(at_price(0.0), action), self.unit
        )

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
    """Grows trees at the price that an amount implies, and then shares it among their leaves.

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
        self._settings, self.costs, rows = (modelled, names, max_leaves), costs, modelled.sample
        self.spending: Callable[[int | None], Spending] = cache(self._spending)
        gamma = modelled.estimand.gamma
        undone = (
            1.0
            if spending_estimand(modelled.estimand).gamma < 1 or not gamma
            else gamma**-rows.step
        )
        self._rows, self._visits = rows, rows.presence * undone / len(rows.firsts)
        self.unit = float(np.ptp(rows.returns) or 1.0) / (np.ptp(costs) or 1.0)
        scores = Scores.of(rows, rows.held_out[0], modelled.is_long)
        Q = scores.held_to_practice(scores.modelled)
        prices = bracket(
            lambda price: (self._visits * costs[(Q - price * costs).argmax(axis=1)]).sum(),
            lambda spent: spent <= amount, self.unit,
        )  # fmt: skip
        self.learned: Learned = learn_policies(modelled, names, max_leaves, np.mean(prices) * costs)

    def about(self, amount: float) -> TreePlanner:
        return TreePlanner(*self._settings, amount, self.costs)

    def plan(self, amount: float, split: int | None = None) -> Policy:
        return self.spending(split).within(amount)

    def for_splits(self, amount: float, *, few: bool = False) -> list[Policy]:
        return [self.plan(amount, split) for split in range(len(self.learned.policies))]

    def _spending(self, split: int | None) -> Spending:
        place = 0 if split is None else split + 1
        tree = replace((self.learned.policy, *self.learned.policies)[place], schedule=None)
        visits = np.bincount(states_of(tree, self._rows), self._visits, tree.n_states)
        worth, costs = self.learned.worth[place], self.costs

        def at_price(price: float) -> Policy:
            return replace(tree, actions=(worth - price * costs).argmax(axis=1).astype(np.int32))

        cheapest = _always(
            tree, _cheapest(costs, np.bincount(self._rows.log.action, minlength=len(costs)))
        )
        return Spending(
            at_price, lambda policy: float(visits @ policy.probs @ costs), cheapest, self.unit
        )


def hold_to(cap: float, planner: Planner, meter: Meter) -> Plans:
    """Plan for the amount at which the meter's upper bound on the spend just meets the cap."""
    spending, amount, best = planner.spending(None), cap, None
    for done in range(2 * ROUNDS):
        policy = planner.plan(amount)
        spend, planned = meter(policy), spending.spend(policy)
        is_least = planned >= amount or policy is spending.cheapest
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
        spending, like = self.planner.spending(None), self.plans.policy
        cheap = _always(like, int(spending.cheapest.actions[0]))
        return spending.blend(cheap, _always(like, action), spending.spend(like))

    def result(self, judge: Judge, gain: Estimate) -> Budget:
        """Learn and judge afresh, at budgets from the least possible to the most that is of use."""
        free, (policy, _, spend, planned) = self.planner.about(math.inf), self.plans
        least, most = (free.spending(None).spend(free.plan(each)) for each in (-math.inf, math.inf))
        curve = [BudgetPoint(spend.value, gain.value, gain.low, gain.high)]
        for amount in np.unique(np.linspace(least, most, CURVE_POINTS)).tolist():
            if abs(amount - min(planned, most)) > (most - least) / CURVE_POINTS / 4:
                own = free if amount in (least, most) else self.planner.about(amount)
                amount = math.inf if amount == most else amount
                other = own.plan(amount)
                spent = self.meter(other).value
                found = judge.appraise(other, own.for_splits(amount, few=True)).gain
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
