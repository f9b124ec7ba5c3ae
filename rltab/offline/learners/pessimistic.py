"""Choosing the weight cb of `lcb_vi`'s penalty, by cross-validation over episodes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import TypeVar

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.counting import estimate_model
from rltab.core.errors import InfiniteValueError
from rltab.core.estimated import EstimatedMDP, discounted_steps
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.core.solution import Solution
from rltab.offline.learners.score_curve import ScoreCurve
from rltab.ope.crossfit.folds import deal, in_blocks
from rltab.ope.estimand import Estimand
from rltab.ope.estimators.influence import Influence, influence
from rltab.ope.estimators.policy_evaluation import PolicyEvaluation
from rltab.ope.estimators.weights import Weighted
from rltab.ope.intervals.analytic import ErrorTerms
from rltab.ope.pair_model import PairModel
from rltab.planning.solvers.pessimistic import lcb_path
from rltab.planning.solvers.spibb import mixed_policy

CB_GRID = (0.0, 0.001, 0.004, 0.016, 0.064, 0.25, 1.0)  # from no penalty to the theory's
SCORERS = ("model", "dr")
MARGIN = 0.25  # standard errors within which a larger cb is as good as the best
MILD = 0.2  # of the range of values: what a mild penalty may take over a typical episode
TWO_ERRORS = 0.0455  # the chance of missing by two standard errors
PRECISION = 1e-6  # of the largest reward, so that no answer depends on the rewards' unit
NEARLY_ONE = 0.999

Plan = TypeVar("Plan")
Path = Callable[[EstimatedMDP, Sequence[float]], list[Solution]]


def choose_cb(
    log: Log,
    estimand: Estimand,
    *,
    path: Path | None = None,
    cbs: Sequence[float] = CB_GRID,
    scorer: str = "model",
    folds: int = 2,
    seed: int = 0,
) -> tuple[float, ScoreCurve]:
    """Return the chosen one of the rising `cbs`, and each one's held-out score.

    Episodes are dealt into `folds`. `path(model, cbs)` solves for each cb on all folds but one;
    by default it is `planned_path`. The `scorer` values those policies on the remaining fold:
    "model" in its counted model, "dr" by the doubly robust estimator. `best_cb` then chooses.
    A log of one transition cannot be split, and gets the least cb.
    """
    path = path or partial(planned_path, estimand=estimand)
    scores, chosen = np.full(len(cbs), np.nan), 0
    if splits := _splits(log, folds, np.random.default_rng(seed)):
        kind = ModelScorer if scorer == "model" else DoublyRobustScorer
        scorers = [
            kind(_policies(path, train, cbs), train, held, estimand) for train, held in splits
        ]
        scores = np.mean([each.scores for each in scorers], axis=0)

        def error(first: int, second: int) -> float:
            # The folds share their data, so their errors are not taken to average out.
            return fmean([each.error(first, second) for each in scorers])

        limit = _mild_limit(splits[0][0], estimand)
        chosen = best_cb(scores, error, sum(cb <= limit for cb in cbs))
    curve = ScoreCurve(
        candidates=("lcb_vi",) * len(cbs),
        cbs=tuple(cbs),
        scores=tuple(scores.tolist()),
        chosen=chosen,
        scorer=scorer,
    )
    return cbs[chosen], curve


def best_cb(scores: Floats, error: Callable[[int, int], float], n_mild: int) -> int:
    """Return the place of the cb to use. `error(i, j)` is the standard error of i's lead over j.

    Among the first `n_mild` that score within a quarter of a standard error of the best, take the
    largest. If none does, take the least of the others that does: a harsh penalty drowns the
    values, so a tie is no reason to prefer it.
    """
    best, rounding = int(scores.argmax()), 1e-9 * np.abs(scores).max()

    def is_beaten(place: int) -> bool:
        lead = scores[best] - scores[place]
        return bool(lead > rounding and lead > MARGIN * error(best, place))

    order = [*reversed(range(n_mild)), *range(n_mild, len(scores))]
    return next(place for place in order if not is_beaten(place))


def planned(planner: Callable[..., Plan], estimand: Estimand) -> Plan:
    """Call a solver with the estimand's gamma and horizon, and a tolerance in the rewards' unit.

    If gamma = 1 meets a loop whose end the log may have missed, use `NEARLY_ONE` instead.
    """
    tol = PRECISION * (max(map(abs, estimand.ending)) or 1.0)
    try:
        return planner(gamma=estimand.gamma, horizon=estimand.horizon, tol=tol)
    except InfiniteValueError:
        if not estimand.seen_to_end:
            raise
        return planner(gamma=NEARLY_ONE, tol=tol)


def planned_path(model: EstimatedMDP, cbs: Sequence[float], estimand: Estimand) -> list[Solution]:
    """Solve `lcb_vi` for each cb, with the settings that `planned` takes from the estimand."""
    return planned(partial(lcb_path, model, cbs, delta=estimand.delta), estimand)


class ModelScorer:
    """Scores policies by the direct method: their values in the held-out episodes' model."""

    def __init__(
        self, policies: list[Policy], train: EstimatedMDP, held: EstimatedMDP, estimand: Estimand
    ) -> None:
        self._evaluations = _evaluations(held, policies, estimand)
        self._influences: dict[PolicyEvaluation, Influence] = {}
        self.scores = np.array([evaluation.value for evaluation in self._evaluations])

    def error(self, first: int, second: int) -> float:
        """Return the standard error of one policy's lead over another."""
        return error_of_lead(
            (self._influence(first) - self._influence(second)).error_terms(TWO_ERRORS)
        )

    def _influence(self, place: int) -> Influence:
        if (evaluation := self._evaluations[place]) not in self._influences:
            self._influences[evaluation] = influence(evaluation)
        return self._influences[evaluation]


class DoublyRobustScorer:
    """Scores them by Jiang and Li's (ICML 2016) estimator, with Q from the training model."""

    def __init__(
        self, policies: list[Policy], train: EstimatedMDP, held: EstimatedMDP, estimand: Estimand
    ) -> None:
        assert held.log is not None
        log = replace(held.log, given_start=None)  # a block counts as an episode
        self._terms = []
        for policy, fitted in zip(policies, _evaluations(train, policies, estimand), strict=True):
            weighted = Weighted(log, policy, estimand)
            weighted.walk_with(fitted.tables(weighted.layers), np.arange(log.n_episodes))
            self._terms.append(weighted.terms)
        self.scores = np.array([terms.mean() for terms in self._terms])

    def error(self, first: int, second: int) -> float:
        """Return the standard error of the mean of the episodes' paired differences."""
        gaps = self._terms[first] - self._terms[second]
        return math.sqrt(gaps.var(ddof=1) / len(gaps)) if len(gaps) > 1 else math.inf


def error_of_lead(lead: ErrorTerms) -> float:
    """Read a standard error off the score interval, which allows for outcomes too rare to see."""
    return (lead.value - lead._replace(overlap_bias=(0.0, 0.0)).interval(TWO_ERRORS)[0]) / 2


def mild_limit(
    rows: int, pairs: int, ending: float, returns: tuple[float, float, float], estimand: Estimand
) -> float:
    """Return the largest mild cb, for a model of `rows` transitions in `pairs` pairs.

    With n = rows / pairs, the penalty's linear term takes 2·cb·log(rows / delta) / n of the range
    of values at each step, and a step ends its episode with chance `ending`. Over an episode, a
    mild penalty takes at most `MILD` of that range, and no more than separates the mean of the
    `returns` (least, mean, greatest) from the least.
    """
    steps = discounted_steps(estimand.gamma * (1 - ending), estimand.horizon)
    per_step = 2 * math.log(rows / estimand.delta) * pairs / rows
    least, mean, most = returns
    above_worst = (mean - least) / (most - least) if most > least else 1
    return min(MILD, above_worst) / (per_step * steps)


def _mild_limit(model: EstimatedMDP, estimand: Estimand) -> float:
    assert model.log is not None
    pairs, returns = int(np.count_nonzero(model.available)), model.log.return_range(estimand.gamma)
    return mild_limit(model.n_transitions, pairs, model.pooled_step[1], returns, estimand)


def _splits(
    log: Log, folds: int, rng: np.random.Generator
) -> list[tuple[EstimatedMDP, EstimatedMDP]]:
    """Return each fold's training model and held-out model."""
    blocks = in_blocks(log)
    if len(dealt := deal(blocks.n_episodes, folds, rng)) < 2:
        return []
    held = [estimate_model(blocks.select(episodes)) for episodes in dealt]
    if len(held) == 2:
        return [(held[0], held[1]), (held[1], held[0])]
    everything = np.arange(blocks.n_episodes)
    rest = (estimate_model(blocks.select(np.delete(everything, fold))) for fold in dealt)
    return list(zip(rest, held, strict=True))


def _policies(path: Path, model: EstimatedMDP, cbs: Sequence[float]) -> list[Policy]:
    try:
        return [solution.policy for solution in path(model, cbs)]
    except InfiniteValueError:
        # With gamma = 1, part of a log can hold an endless loop that the whole does not.
        return [mixed_policy(model, model.behaviour_policy)] * len(cbs)


def _evaluations(
    model: EstimatedMDP, policies: list[Policy], estimand: Estimand
) -> list[PolicyEvaluation]:
    """Evaluate each policy. Neighbouring cbs often give the same one, which is evaluated once."""
    known: dict[bytes, PolicyEvaluation] = {}
    found, counted = [], PairModel.of(model)
    for policy in policies:
        key = (policy.actions if policy.schedule is None else policy.schedule).tobytes()
        if key not in known:
            known[key] = PolicyEvaluation(counted, policy, estimand)
        found.append(known[key])
    return found
