"""From cross-fitted scores to the intervals of the delivered policy, and a verdict."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from rltab.core.errors import InputError
from rltab.core.policy import Policy
from rltab.ope.assumptions.analysis import CHOOSING, Analysis
from rltab.ope.assumptions.check import Check
from rltab.ope.assumptions.gaps import Gaps, table_gaps
from rltab.ope.crossfit.adaptation import leak
from rltab.ope.crossfit.scores import (
    ONE_OBSERVATION,
    PairedScores,
    Support,
    UnitScores,
    score_units,
)
from rltab.ope.estimand import NOTICEABLE, Estimand, Range
from rltab.ope.estimate import Estimate, figure
from rltab.ope.estimators.doubly_robust import with_model_doubt
from rltab.ope.estimators.model_based import direct_scorer
from rltab.ope.estimators.policy_evaluation import shrunken_evaluation
from rltab.ope.intervals.raw_estimate import MUCH_UNCOVERED, RawEstimate
from rltab.ope.log_summary import LogSummary

BETTER, WORSE, CANNOT_TELL = "better", "worse", "cannot tell"
RANDOMISED, OBSERVATIONAL = "randomised", "observational"
# The part of delta that a simultaneous interval spends below, for a plain test of two arms. Their
# gains mirror each other, so Bonferroni's half would take a quarter more rows than a t test.
TWO_ARMS_PART = 0.8
ROUNDING = 1e-9  # of the largest reward


class Appraisal(NamedTuple):
    value: Estimate
    baseline: Estimate
    gain: Estimate


def appraise(
    analysis: Analysis,
    policies: Sequence[Policy],
    scores: PairedScores,
    is_single: bool = False,
    ahead: float | None = None,
) -> Appraisal:
    """Return the delivered policy's value and gain, from the `scores` of the splits' `policies`.

    Those learned from two thirds of the log, so the upper ends grow by what the whole log adds.
    That is `ahead`, if it is known.

    If the policy `is_single`, one of A actions for all, the whole log can judge it as it stands,
    with Bonferroni's bound for having chosen among A.
    """
    folded, estimand = analysis.folded, replace(analysis.folded.estimand, range_note=())
    own, logged, paired = analysis.supports()
    doubts = tuple(check.message for check in analysis.checks if check.withholds)
    tails, bounded = (estimand.delta / 2,) * 2, scores
    if is_single:
        tails, bounded = (
            _simultaneous(analysis),
            analysis.cross_fit([analysis.policy] * len(policies)),
        )
    if ahead is None:
        ahead = 0.0 if is_single else learning_curve(analysis, policies)

    def raw(found: UnitScores, support: Support, tail: float, method: str) -> RawEstimate:
        errors = found.error_terms(support._replace(overlap_bias=(0.0, 0.0)), 2 * tail)
        return RawEstimate(
            method=method, errors=errors, estimand=replace(estimand, delta=2 * tail),
            widening=found.variance(2 * tail)[1],
        )  # fmt: skip

    def delivered(place: int, support: Support, centre: float, possible: Range) -> Estimate:
        lower, upper = (raw(bounded[place], support, tail, "cross-fitted") for tail in tails)
        low = lower.errors.interval(2 * tails[0], possible)[0]
        if not is_single and folded.summary.has_propensity and folded.drifts:
            low -= leak(folded.whole) * math.sqrt(lower.errors.variance)
        high = upper.errors.interval(2 * tails[1], possible)[1] + ahead
        gaps = table_gaps(folded, scores.gain) if place else Gaps()
        if place:
            low, high = gaps.widened(*_with_uncovered(analysis, support, low, high))
        ends = max(min(low, centre), possible[0]), min(max(high, centre), possible[1])
        return replace(
            lower, errors=lower.errors._replace(value=centre), estimand=estimand,
            doubts=doubts, is_gain=bool(place), ends=ends, notes=gaps.notes,
        ).estimate(possible=possible)  # fmt: skip

    method = "logged mean" if analysis.observes_returns else "model"
    down, up = (each / ONE_OBSERVATION for each in logged.max_influence)  # as for a given policy
    logged = logged._replace(max_influence=(down, up))
    baseline = raw(scores.baseline, logged, estimand.delta / 2, method)
    if analysis.baseline is not None:
        baseline = replace(baseline, method="cross-fitted", doubts=doubts)
        errors = baseline.errors._replace(overlap_bias=logged.overlap_bias)
        baseline = replace(baseline, errors=errors)
    elif not analysis.observes_returns:
        errors = analysis.logged.error_terms(estimand.delta)
        widest = max(
            errors.variance, baseline.errors.variance if folded.summary.cluster_name else 0
        )
        baseline = replace(baseline, errors=errors._replace(variance=widest), widening=1.0)
    least, most = possible = estimand.possible(may_end=own.uncovered > 0)
    usual = min(max(baseline.errors.value, least), most)
    usual_low, usual_high = baseline.errors.interval(estimand.delta, possible)
    if analysis.baseline is not None:  # whose noise does not fade as the policy nears a bound
        usual_low, usual_high = possible
    centre = scores.value.value
    if is_single and (plain := bounded.value.value) > usual:
        centre = min(max(centre, usual), plain)  # being chosen flatters it, but is no fault
    centre = min(max(centre, least), most)
    return Appraisal(
        delivered(0, own, centre, possible),
        baseline.estimate(),
        delivered(2, paired, centre - usual, (least - usual_high, most - usual_low)),
    )


def appraise_given(analysis: Analysis) -> Appraisal:
    """Return the value and gain of a policy that owes nothing to the log.

    The counted model values it directly. Its variance is the influence function's, or the one
    between units if that is more.
    """
    folded, estimand = analysis.folded, replace(analysis.folded.estimand, range_note=())
    doubts = tuple(check.message for check in analysis.checks if check.withholds)
    if analysis.weighs:
        scores, least = analysis.cross_fit([analysis.policy] * folded.n_splits), [0.0] * 3
    else:
        scores = score_units(
            folded, direct_scorer(folded, analysis.direct), analysis.baseline_scorer
        )
        own, other = analysis.direct, analysis.logged
        least = [each.error_terms(estimand.delta).variance for each in (own, other, own - other)]
    method, found = "dr" if analysis.weighs else "model", []
    for each, support, variance in zip(scores, analysis.supports(), least, strict=True):
        errors, widening = (
            each.error_terms(support, estimand.delta),
            each.variance(estimand.delta)[1],
        )
        if not analysis.weighs:
            errors = errors._replace(max_influence=support.max_influence)
            if not variance < errors.variance < math.inf:
                errors, widening = errors._replace(variance=variance), 1.0
        found.append(RawEstimate(
            method=method, errors=errors, estimand=estimand, widening=widening, doubts=doubts
        ))  # fmt: skip
    if analysis.observes_returns:
        found[1] = replace(found[1], method="logged mean", doubts=())
    span = float(np.ptp(estimand.possible(may_end=True))) if not estimand.unbounded else math.inf
    gain, gaps = replace(found[2], is_gain=True), table_gaps(folded, scores.gain)
    if gaps.bias:
        ends = gaps.widened(*gain.errors.interval(estimand.delta, (-span, span)))
        gain = replace(gain, ends=ends, notes=gaps.notes)
    return Appraisal(
        found[0].estimate(), found[1].estimate(), gain.estimate(possible=(-span, span))
    )


def second_opinion(analysis: Analysis, policies: Sequence[Policy]) -> Estimate | None:
    """Return the splits' policies' value by sequential doubly robust, if that applies."""
    folded, estimand = analysis.folded, replace(analysis.folded.estimand, range_note=())
    if folded.in_blocks or folded.summary.given_start is not None or folded.summary.n_episodes < 2:
        return None
    weighted = replace(analysis, weighs=True, baseline=None)
    try:
        scores = weighted.cross_fit(policies).value
        errors = scores.error_terms(weighted.weights[0], estimand.delta)
    except InputError:  # the weights overflow
        return None
    if (share := folded.summary.share_cut(estimand.gamma, estimand.horizon)) >= NOTICEABLE:
        errors = with_model_doubt(errors, share, analysis.direct.error_terms(estimand.delta))
    widening = scores.variance(estimand.delta)[1]
    doubts = tuple(c.message for c in analysis.checks if c.withholds and c.name not in CHOOSING)
    return RawEstimate(
        method="dr", errors=errors, estimand=estimand, widening=widening, doubts=doubts
    ).estimate()


def nil(gain: Estimate) -> Estimate:
    """Return the gain of a policy over itself, which is exactly 0."""
    return replace(gain, value=0.0, low=0.0, high=0.0, standard_error=0.0)


def verdict_of(gain: Estimate, analysis: Analysis) -> tuple[str, str]:
    """Return the verdict, and its reason in a sentence or two."""
    folded = analysis.folded
    has_choice = bool((folded.pairs.by_state(folded.whole.seen) > 1).any())
    return decide(gain, analysis.checks, folded.summary, folded.estimand, has_choice)


def decide(
    gain: Estimate,
    checks: Sequence[Check],
    summary: LogSummary,
    estimand: Estimand,
    has_choice: bool,
) -> tuple[str, str]:
    """Do as `verdict_of` does. The log `has_choice` if some state shows two actions."""
    if failed := [check for check in checks if check.withholds]:
        return CANNOT_TELL, failed[0].message
    low, high, sure = figure(gain.low), figure(gain.high), f"with {gain.level} confidence"
    rounding = ROUNDING * max(map(abs, estimand.ending))
    basis = (
        "The log is randomised, and"
        if summary.has_propensity
        else "The log is observational. If nothing outside the state swayed its actions,"
    )
    if gain.low > rounding:
        return BETTER, f"{basis} the policy {gain.aim} by at least {low}, {sure}."
    if gain.high < -rounding:
        return WORSE, f"{basis} the policy loses at least {figure(-gain.high)}, {sure}."
    if estimand.unbounded:
        why = "Every logged reward is the same, so nothing bounds the rewards or sets actions apart"
    elif not has_choice:
        why = "The log never tries two actions in one state, so it shows no alternative"
    else:
        why = f"The gain could be anywhere from {low} to {high}"
        if gain.uncovered > MUCH_UNCOVERED:
            why += f", allowing for the {gain.uncovered:.0%} of the path that is not logged"
    return CANNOT_TELL, f"{why}."


def _simultaneous(analysis: Analysis) -> Range:
    """Return the chances of missing below and above, for the best of the log's actions."""
    folded, delta = analysis.folded, analysis.folded.estimand.delta
    choosing = folded.pairs.by_state(folded.whole.seen) > 1
    actions = max(len(set(folded.pairs.action.tolist())), 2)
    part = TWO_ARMS_PART if actions == 2 and choosing.sum() <= 1 else 0.5
    return part * delta / actions, (1 - part) * delta


def learning_curve(analysis: Analysis, policies: Sequence[Policy]) -> float:
    """Return what the delivered policy has over the splits', in the whole log's shrunken model.

    That includes what a split's policy is not credited with, for want of held-out rows.
    """
    folded, every = analysis.folded, [analysis.policy, *policies[: analysis.folded.n_folds]]

    def worth(place: int) -> float:
        judged = place == 0 or analysis.weighs or folded.held_out_counts(place - 1).seen
        return shrunken_evaluation(folded.whole, every[place], folded.estimand, judged).value

    delivered, *others = folded.each_split(worth, len(every))
    return max(delivered - fmean(others), 0.0)


def _with_uncovered(analysis: Analysis, support: Support, low: float, high: float) -> Range:
    """Widen a gain's interval for the part of the policy's path that the log lacks.

    That part was valued as logged practice. In single decisions it is states that lack the chosen
    action by chance, so it is like the rest. Otherwise it may be anything, and if it is large, the
    interval takes in 0 unless the worst and the best that could follow both leave the sign alone.
    """
    if support.uncovered <= MUCH_UNCOVERED:
        return low, high
    if analysis.folded.summary.is_single_step and not analysis.weighs and support.uncovered < 1:
        return min(low, low / (1 - support.uncovered)), max(high, high / (1 - support.uncovered))
    down, up = support.overlap_bias
    return min(low, max(low - down, 0.0)), max(high, min(high + up, 0.0))
