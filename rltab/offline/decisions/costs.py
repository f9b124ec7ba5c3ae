"""What actions use: taking it off the rewards, and measuring what a policy spends."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.columns import Objective
from rltab.core.errors import InfiniteValueError, InputError
from rltab.core.features import leaves_of, policy_features
from rltab.core.log import Log
from rltab.core.partitioned import MappedLog
from rltab.core.policy import Policy
from rltab.ope.crossfit.folds import units_of
from rltab.ope.crossfit.scores import UnitScores
from rltab.ope.estimand import Estimand
from rltab.ope.evaluate import evaluate
from rltab.ope.log_summary import Source

# A policy that the log never shows to end is charged for this many of the longest episode.
ENDLESS = 10


def action_costs(given: Any, source: Source) -> Floats:
    """Return what each action uses, from a mapping by label. The others use 0."""
    if not (isinstance(given, Mapping) and given):
        raise InputError(
            f"action_cost maps actions to what each uses, as in "
            f"{{{source.action_labels[0]!r}: 0.5}}; got {given!r}"
        )
    costs = np.zeros(source.n_actions)
    for action, amount in given.items():
        costs[source.action_labels.code(action)] = checks.number(f"the cost of {action!r}", amount)
    return costs


def net_of(source: Source, costs: Floats) -> Source:
    """Return the log whose rewards have each action's cost taken off."""
    name, is_cost = source.objective
    objective = Objective(f"{name} {'plus' if is_cost else 'less'} action costs", is_cost)
    change = partial(_with_rewards, 1.0, -costs, objective)
    return change(source) if isinstance(source, Log) else MappedLog(source, change, objective)


def spending_estimand(estimand: Estimand) -> Estimand:
    """An episode's spend is a plain total, unless episodes have neither an end nor a horizon."""
    is_finite = estimand.horizon is not None or (
        estimand.seen_to_end and not estimand.is_projection
    )
    return replace(estimand, gamma=1.0) if is_finite else estimand


class Spend(NamedTuple):
    """An episode's expected spend, and a one-sided bound on it."""

    value: float
    most: float


class Meter(NamedTuple):
    """Estimates what policies spend, as `evaluate` would if the costs were the rewards."""

    log: Log
    costs: Floats
    estimand: Estimand
    seed: int

    @classmethod
    def of(cls, log: Log, costs: Floats, estimand: Estimand, seed: int) -> Meter:
        return cls(
            _with_rewards(0.0, costs, Objective("spend"), log),
            costs,
            spending_estimand(estimand),
            seed,
        )

    @property
    def logged(self) -> float:
        """What the logged episodes spent, on average."""
        log = self.log.first_steps(self.estimand.horizon) if self.estimand.horizon else self.log
        return float(log.returns(self.estimand.gamma).mean())

    def __call__(self, policy: Policy) -> Spend:
        log, estimand = self.log, self.estimand
        by_state = (
            policy.probs @ self.costs if policy.schedule is None else self.costs[policy.schedule]
        )
        if not by_state.any():
            return Spend(0.0, 0.0)
        if estimand.going_on is None or estimand.horizon == 1:  # so only the states are estimated
            value, error = _mean_at_start(log, policy, np.atleast_2d(by_state)[0])
        else:
            horizon = estimand.horizon or (math.inf if estimand.is_projection else None)
            measure = partial(evaluate, log, policy, horizon=horizon, seed=self.seed)
            try:
                found = measure(gamma=estimand.gamma)
            except InfiniteValueError:
                found = measure(gamma=1 - 1 / (ENDLESS * estimand.longest))
            value, error = found.value, found.standard_error
        return Spend(value, value + NormalDist().inv_cdf(1 - estimand.delta) * error)


def _mean_at_start(log: Log, policy: Policy, by_state: Floats) -> tuple[float, float]:
    state = log.state
    if policy.state_labels != log.state_labels:
        state = leaves_of(policy.state_labels, policy_features(log), len(log))[0]
    spent, unit = by_state[state[log.offsets[:-1]]] / log.n_episodes, units_of(log)
    scores = UnitScores(
        np.bincount(unit, spent)[None].astype(float), np.bincount(unit) / len(unit), (0.0, 0.0)
    )
    return scores.value, math.sqrt(math.prod(scores.variance(0.05))) if np.ptp(spent) else 0.0


def _with_rewards(kept: float, added: Floats, objective: Objective, log: Log) -> Log:
    return replace(
        log, reward=kept * log.reward + added[log.action], objective=objective,
        unfinished=log.unfinished and _with_rewards(kept, added, objective, log.unfinished),
    )  # fmt: skip
