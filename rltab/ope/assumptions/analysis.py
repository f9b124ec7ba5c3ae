"""Choosing the estimator whose assumptions the log bears out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.caching import cached_property
from rltab.core.errors import InfiniteValueError
from rltab.core.policy import Policy
from rltab.core.result import counted
from rltab.ope.assumptions.check import LEVEL, Check, worst_of
from rltab.ope.assumptions.collection import dropout_checks, propensity_checks
from rltab.ope.assumptions.confounding import confounding_checks
from rltab.ope.assumptions.markov import behaviour_check, markov_checks
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.crossfit.rows import Rows
from rltab.ope.crossfit.scores import PairedScores, RowScorer, Support, score_units
from rltab.ope.estimand import NEGLIGIBLE, NOTICEABLE, PLANNED_STEPS, Estimand
from rltab.ope.estimators.influence import Influence
from rltab.ope.estimators.model_based import direct_method, direct_scorer, occupancy_scorer
from rltab.ope.estimators.policy_evaluation import PolicyEvaluation
from rltab.ope.estimators.sequential import return_scorer, weighted_scorer, weighted_support
from rltab.ope.intervals.raw_estimate import SMALL_ESS

# Episodes are short if weighting them multiplies the variance by at most this: about twice the
# width, which is a fair price for needing no Markov state. It admits four steps of two actions.
SHORT = 5.0
SHORT_FOR_POLICY = 2 * SHORT  # a policy that takes the rarer actions is allowed some more
# A step that matters is often a sign of a hidden state, so the past is then tested more sternly.
BY_STEP_LEVEL = 2.5 * LEVEL
MOST_STAGES = 200  # steps that get a model each
# Shares stand in for propensities if this part of the rows is in states with this many an action.
THICK_PART, ROWS_AN_ACTION = 0.9, 10
THIN_ROWS_AN_ACTION = 5  # a model by step asks less, but with fewer most of a path is off the log
CHOOSING = ("past", "agreement", "step")  # the checks that choose the estimator
MODEL, MODEL_BY_STEP, WEIGHTS = "model", "model by step", "weights"

# Gives the whole log's policy, from the folded log and whether its episodes are to be weighted.
PolicyOf = Callable[[FoldedLog, bool], Policy]


@dataclass(frozen=True)
class Analysis:
    """A folded log, the estimator to use on it, a policy, and the checks behind that choice.

    Gains are over the `baseline`, or else over logged practice.
    """

    folded: FoldedLog
    weighs: bool
    policy: Policy
    checks: tuple[Check, ...] = ()
    baseline: Policy | None = None

    @property
    def estimator(self) -> str:
        return WEIGHTS if self.weighs else MODEL_BY_STEP if self.folded.by_step else MODEL

    def about(self, policy: Policy) -> "Analysis":
        """Return the analysis of another policy, with the checks that depend on it made again."""
        choosing = CHOOSING if self.folded.summary.has_propensity else (*CHOOSING, "behaviour")
        own = tuple(check for check in self.checks if check.name in choosing)
        return _with_other_checks(replace(self, policy=policy, checks=own))

    def against(self, baseline: Policy, *, checked: bool = True) -> "Analysis":
        """Return the analysis with another baseline, which must then pass the checks too."""
        checks = worst_of(self.checks, self.about(baseline).checks) if checked else self.checks
        other = replace(self, baseline=baseline, checks=checks)
        vars(other).update({k: v for k, v in vars(self).items() if k in ("direct", "weights")})
        return other

    def worth(self, policy: Policy) -> float:
        """Return any policy's value in the whole log's model."""
        return PolicyEvaluation(self.folded.whole, policy, self.folded.estimand).value

    @cached_property
    def direct(self) -> Influence:
        return direct_method(self.folded, self.policy)

    @cached_property
    def logged(self) -> Influence:
        return direct_method(self.folded, self.baseline)

    @cached_property
    def weights(self) -> tuple[Support, float]:
        return weighted_support(self.folded, self.policy)

    def supports(self) -> tuple[Support, Support, Support]:
        """Return how well the log backs the policy's value, the baseline's, and the gain."""
        delta = self.folded.estimand.delta
        logged = Support(*self.logged.error_terms(delta)[2:])
        if self.observes_returns:
            logged = logged._replace(overlap_bias=(0.0, 0.0), uncovered=0.0)
        if self.weighs and self.baseline is not None:
            logged = weighted_support(self.folded, self.baseline)[0]
            return self.weights[0], logged, self.weights[0].less(logged)
        if self.weighs:
            return self.weights[0], logged, self.weights[0]
        own, gain = (
            each.error_terms(delta)[2:] for each in (self.direct, self.direct - self.logged)
        )
        return Support(*own), logged, Support(*gain)

    @property
    def observes_returns(self) -> bool:
        """Say if episodes show all that logged practice earns, or are weighted as if they did."""
        if self.baseline is not None:
            return False
        summary, estimand = self.folded.summary, self.folded.estimand
        horizon = estimand.asked[1] if estimand.asked else estimand.horizon
        # If most were cut off, the model does better, since it uses their late steps in full.
        ends = (
            summary.share_cut(estimand.gamma, horizon) < NOTICEABLE
            and summary.share_cut(1, horizon) < 0.5
        )
        return self.weighs or (ends and summary.given_start is None)

    @cached_property
    def baseline_scorer(self) -> RowScorer:
        if self.observes_returns:
            return return_scorer(self.folded)
        if self.weighs and self.baseline is not None:
            return weighted_scorer(self.folded, [self.baseline] * self.folded.n_splits)
        return direct_scorer(self.folded, self.logged)

    def scorer(self, policies: Sequence[Policy], *, is_fixed: bool = False) -> RowScorer:
        """Return what scores each split's policy on the units that the split holds out."""
        if self.weighs:
            return weighted_scorer(self.folded, policies)
        return occupancy_scorer(self.folded, policies, is_fixed)

    def cross_fit(self, policies: Sequence[Policy], own: RowScorer | None = None) -> PairedScores:
        """Pair the policies' scores, which may be at hand as `own`, with the baseline's.

        A baseline policy is scored as they are, so that what they share with it cancels.
        """
        is_fixed = all(policy is policies[0] for policy in policies)
        own = own or self.scorer(policies, is_fixed=is_fixed)
        if self.baseline is None:
            return score_units(self.folded, own, self.baseline_scorer)
        other = self.scorer([self.baseline] * len(policies), is_fixed=is_fixed)
        return score_units(self.folded, own, other)


def analyse(pooled: FoldedLog, policy_of: PolicyOf, *, prefer_weights: bool) -> Analysis:
    """Choose an estimator, and test all that it needs.

    With `prefer_weights`, short episodes are weighted even if the state passes for Markov.
    """
    return _with_other_checks(_choose(pooled, cache(policy_of), prefer_weights))


def collection_checks(folded: FoldedLog, policy: Policy) -> list[Check]:
    """Test what every estimator needs of how the log was made."""
    checks = confounding_checks(folded, policy) + dropout_checks(folded, policy)
    checks += propensity_checks(folded)
    if (
        folded.summary.has_propensity
        and folded.summary.longest > 1
        and not folded.propensities_vary
    ):
        checks.append(behaviour_check(folded))
    return checks


def _with_other_checks(found: Analysis) -> Analysis:
    checks = collection_checks(found.folded, found.policy)
    # In thin states a learned policy copies the logged actions, which alone raises its weights.
    is_heavy = (
        found.weighs and found.weights[1] > 0 and _is_thick(found.folded, THIN_ROWS_AN_ACTION)
    )
    if is_heavy and all(check.passed for check in checks):
        checks.append(Check.of(
            "weights", "the importance weights average 1", 0.0,
            "The policy's importance weights average well above 1, so the propensities do not fit "
            "the log.", "Give each action's chance given all that came before it.",
        ))  # fmt: skip
    return replace(found, checks=(*found.checks, *checks))


def within_reach(pooled: FoldedLog, policy_of: PolicyOf) -> FoldedLog:
    """Do without a horizon that is longer than every episode, if the policy too ends before it.

    If it does not, and the horizon is far, an equal discount stands in.
    """
    estimand = pooled.estimand
    if (
        (estimand.horizon or 0) > estimand.longest
        and estimand.seen_to_end
        and not estimand.is_for_plan
    ):
        endless = pooled.asking(estimand.without_horizon())
        if _ends_in_time(endless, policy_of(endless, False), estimand.horizon or 0):
            return endless
    if estimand.is_far:
        return pooled.asking(estimand.as_discount())
    return pooled


def _ends_in_time(folded: FoldedLog, policy: Policy, horizon: int) -> bool:
    model, gamma = folded.whole, folded.estimand.gamma
    if folded.summary.share_cut(gamma, None) >= NOTICEABLE:
        return False
    try:
        evaluation = PolicyEvaluation(model, policy, folded.estimand)
        evaluation.check_finite()
    except InfiniteValueError:
        return False
    going, steps = np.ones(len(model.start)), min(horizon, PLANNED_STEPS)
    for _ in range(steps):
        going = gamma * evaluation.chain.step(going)
        if going.max() < NEGLIGIBLE:
            return True
    return bool(going.max() ** (horizon // steps) < NEGLIGIBLE)


def _choose(pooled: FoldedLog, policy_of: PolicyOf, prefer_weights: bool) -> Analysis:
    summary, estimand = pooled.summary, pooled.estimand
    if summary.is_single_step:
        weighs = summary.has_propensity and summary.given_start is None
        return Analysis(pooled, weighs, policy_of(pooled, weighs))
    steps = min(summary.longest, estimand.horizon or summary.longest)
    can_stage = summary.given_start is None and not pooled.in_blocks and steps <= MOST_STAGES
    can_stage &= not (estimand.is_projection and estimand.is_asked_for)
    staged = cache(partial(_by_step, pooled, steps))

    @cache
    def weighting() -> tuple[bool, list[Check]]:
        """Say if the log has propensities, or shares to stand in for them, and by what test."""
        if summary.has_propensity or not _is_thick(staged()):
            return summary.has_propensity, []
        check = behaviour_check(staged())
        return check.passed, [check]

    wants_weights = (prefer_weights or pooled.propensities_vary) and not estimand.is_projection
    if can_stage and wants_weights and _is_short(pooled) and weighting()[0]:
        policy = policy_of(staged(), True)
        if _is_short(staged(), policy):
            return Analysis(staged(), True, policy, tuple(weighting()[1]))

    pooled = within_reach(pooled, policy_of)
    policy = policy_of(pooled, False)
    checks = markov_checks(pooled, policy) if summary.longest > 1 else []
    if can_stage and not all(check.passed for check in checks):
        *_, step = checks
        if not step.passed and _is_thick(staged(), THIN_ROWS_AN_ACTION):
            by_step = Analysis(staged(), False, policy_of(staged(), False))
            again = markov_checks(staged(), by_step.policy, BY_STEP_LEVEL)
            if all(check.passed for check in again):
                return replace(by_step, checks=(replace(step, needed=False), *again))
        if weighting()[0]:
            unneeded = (replace(check, needed=False) for check in checks)
            weighted = Analysis(
                staged(), True, policy_of(staged(), True), (*unneeded, *weighting()[1])
            )
            if weighted.weights[0].ess >= SMALL_ESS:
                return weighted
    return Analysis(pooled, False, policy, tuple(checks))


def _by_step(pooled: FoldedLog, steps: int) -> FoldedLog:
    estimand, summary = pooled.estimand, pooled.summary
    if estimand.is_projection:
        note = (
            "A projection past the log needs a Markov state, so values are over the "
            f"{counted(steps, 'step')} logged."
        )
        estimand = replace(estimand.over(steps), notes=(note,))
    elif estimand.horizon != steps:
        # No logged episode is longer, so this horizon changes no value.
        estimand = replace(
            estimand.over(steps), asked=estimand.asked or (estimand.gamma, estimand.horizon)
        )
    return FoldedLog(pooled.source, summary, estimand, pooled.seed, by_step=True)


def _is_short(folded: FoldedLog, policy: Policy | None = None) -> bool:
    """Compare the variance of weighting whole episodes with that of weighting single steps.

    They go as Σ γ²ᵗ Π ρ² and Σ γ²ᵗ ρₜ², for ρ = π/μ. With no policy, the logger's own choices stand
    in, for which ρ² averages the number of actions on offer.
    """
    pairs, shares = folded.pairs, folded.whole.behaviour_policy
    shares = np.where(shares > 0, shares, 1.0)  # a pair that only a time limit's rows have
    chances = None if policy is None else pairs.chances(policy)
    whole, single = folded.sum(partial(_variances, chances, shares, folded.estimand))
    return bool(whole <= (SHORT if policy is None else SHORT_FOR_POLICY) * single)


def _variances(
    chances: Floats | None, shares: Floats, estimand: Estimand, rows: Rows
) -> tuple[float, float]:
    log, steps = rows.log, np.arange(estimand.longest)
    squares = 1 / (shares[rows.pair] if log.propensity is None else log.propensity)
    if chances is not None:
        squares = (chances[rows.pair] * squares) ** 2
    so_far = np.cumsum(logs := np.log(np.maximum(squares, 1e-30)))
    so_far -= np.repeat((so_far - logs)[rows.firsts], log.lengths)
    discount = (estimand.gamma ** (2 * steps) * (steps < (estimand.horizon or np.inf)))[rows.step]
    return (discount * np.exp(np.minimum(so_far, 300))).sum(), (discount * squares).sum()


def _is_thick(folded: FoldedLog, rows_an_action: int = ROWS_AN_ACTION) -> bool:
    rows = folded.whole.state_counts
    is_thick = rows >= rows_an_action * folded.pairs.by_state(folded.whole.seen)
    return bool(rows[is_thick].sum() >= THICK_PART * rows.sum())
