"""Cross-validation by episode: candidates learned on some folds are scored on the other."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.caching import cached_property
from rltab.core.counting import estimate_model
from rltab.core.estimated import EstimatedMDP
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.offline.candidates import Menu
from rltab.ope.doubly_robust import stacked_Q
from rltab.ope.estimand import Estimand
from rltab.ope.evaluate import is_weighted_bandit
from rltab.ope.folds import deal, in_blocks, without
from rltab.ope.influence import Influence, influence
from rltab.ope.intervals import ErrorTerms, variance_of_mean
from rltab.ope.policy_evaluation import PolicyEvaluation
from rltab.ope.weights import Weighted, pair_of

SCORERS = ("model", "dr")
TWO_ERRORS = 0.0455  # the chance of missing by two standard errors


class Part:
    """Some episodes of a log, with their model and what can be learned from it."""

    def __init__(self, log: Log, menu: Menu) -> None:
        self.log, self.menu = log, menu
        self._courses: dict[bytes, PolicyEvaluation] = {}
        self._influences: dict[int, Influence] = {}

    @cached_property
    def model(self) -> EstimatedMDP:
        return estimate_model(unconfounded(self.log) if self.menu.weighs else self.log)

    @cached_property
    def policies(self) -> list[Policy]:
        return self.menu.policies(self.model)

    def asked(self, estimand: Estimand) -> Part:
        """Return the same episodes and model under another estimand."""
        part = Part(self.log, replace(self.menu, estimand=estimand))
        part.model = self.model
        return part

    def course(self, policy: Policy | None) -> PolicyEvaluation:
        """Return a policy's course in this model. Candidates often agree, so each is kept."""
        key = b""
        if policy is not None:
            parts = (policy.mixture, policy.schedule, policy.actions)
            key = next(part for part in parts if part is not None).tobytes()
        if key not in self._courses:
            self._courses[key] = PolicyEvaluation(self.model, policy, self.menu.estimand)
        return self._courses[key]

    def influence(self, policy: Policy | None) -> Influence:
        course = self.course(policy)
        if id(course) not in self._influences:
            self._influences[id(course)] = influence(course)
        return self._influences[id(course)]

    def split(self, folds: int, rng: np.random.Generator) -> list[Fold]:
        """Return the folds, or none if the log is a single transition."""
        blocks = in_blocks(self.log)
        if len(dealt := deal(blocks.n_episodes, folds, rng)) < 2:
            return []
        held = [Part(blocks.select(episodes), self.menu) for episodes in dealt]
        if len(held) == 2:
            return [Fold(*held), Fold(*held[::-1])]
        rest = (Part(without(blocks, episodes), self.menu) for episodes in dealt)
        return [Fold(*parts) for parts in zip(rest, held, strict=True)]


class Fold:
    """Scores the candidates of `train` by their value in the model of `held`."""

    def __init__(self, train: Part, held: Part) -> None:
        self.train, self.held = train, held

    @property
    def training_size(self) -> tuple[int, float, int]:
        """The rows, endings and distinct pairs that the candidates learn from."""
        model = self.train.model
        endings = float((model.counts.ravel() * model.outcomes.pair_ending).sum())
        return model.n_transitions, endings, int(model.available.sum())

    @property
    def training_returns(self) -> tuple[float, float, float]:
        """The least, mean and greatest of those rows' returns-to-go."""
        return self.train.log.return_range(self.train.menu.estimand.gamma)

    def scores(self) -> list[float]:
        return [self.held.course(policy).value for policy in self.train.policies]

    def error(self, first: int, second: int) -> float:
        """Return the standard error of one candidate's lead over another.

        It is read off the score interval, so it allows for outcomes too rare to have been seen.
        """
        one, other = (self.held.influence(self.train.policies[i]) for i in (first, second))
        return error_of_lead((one - other).evidence(TWO_ERRORS))

    def walk(self, policy: Policy, log: Log | None = None) -> Weighted:
        """Return the doubly robust terms of the held-out episodes, with Q from `train`."""
        walk = Weighted(log or self.held.log, policy, self.held.menu.estimand)
        walk.walk(stacked_Q(self.train.course(policy), walk))
        return walk


class RobustFold(Fold):
    """Scores them by Jiang and Li's doubly robust estimator."""

    @cached_property
    def _terms(self) -> list[Floats]:
        log = replace(self.held.log, given_start=None)  # a block counts as an episode
        return [self.walk(policy, log).terms for policy in self.train.policies]

    def scores(self) -> list[float]:
        return [float(terms.mean()) for terms in self._terms]

    def error(self, first: int, second: int) -> float:
        return math.sqrt(variance_of_mean(self._terms[first] - self._terms[second]))


def error_of_lead(lead: ErrorTerms) -> float:
    return (lead.value - lead._replace(overlap_bias=(0.0, 0.0)).interval(TWO_ERRORS)[0]) / 2


def unconfounded(log: Log) -> Log:
    """Return a log whose plain means are those that the logged propensities give.

    Where the chance of an action varies within a state, something outside the state set it. In
    a log of single steps, weighting undoes that. Each reward is moved so that a pair's mean and
    variance become those of its weighted mean.
    """
    if log.propensity is None or not is_weighted_bandit(log):
        return log
    pair, weight = pair_of(log), 1 / log.propensity
    totals = np.bincount(pair, weight)[pair]
    relative = weight * np.bincount(pair)[pair] / totals
    if np.abs(relative - 1).max() < 1e-6:
        return log
    mean = np.bincount(pair, weight * log.reward)[pair] / totals
    return replace(log, reward=mean + relative * (log.reward - mean))
