"""What the policy of a procedure is worth, judged on episodes that it never saw."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.core.threads import Runner
from rltab.offline.validation import Fold, Part
from rltab.ope.doubly_robust import robust, share_past_cut, with_model_doubt
from rltab.ope.estimand import Estimand, Range
from rltab.ope.estimate import Estimate, figure
from rltab.ope.evaluate import is_weighted_bandit
from rltab.ope.importance import importance_sampling, weighted_finding
from rltab.ope.intervals import ErrorTerms, average, student_factor, variance_of_mean
from rltab.ope.raw_estimate import MUCH_UNCOVERED, RawEstimate
from rltab.planning.solvers.spibb import mixed_policy

BETTER, WORSE, CANNOT_TELL = "better", "worse", "cannot tell"
HARDLY_SEEN = 0.9  # of the policy's path off the log
STATE_PRIOR = 10  # rows of the overall mean that steady each state's mean reward


class Judgement(NamedTuple):
    value: ErrorTerms
    gain: ErrorTerms


class Appraisal(NamedTuple):
    value: Estimate
    baseline: Estimate
    gain: Estimate


def judge(policy: Policy, held: Part, train: Log, *, is_whole: bool = False) -> Judgement:
    """Weigh up a policy, and its gain over logged practice, on one part of a log."""
    estimand = held.menu.estimand
    if not is_weighted_bandit(held.log):
        own = held.influence(policy)
        gain = own - held.influence(None)
        if not is_whole:  # what the whole log lacks is charged in full when the whole is judged
            own, gain = own.near(), gain.near()
        return Judgement(*(each.evidence(estimand.delta, held_out=True) for each in (own, gain)))
    finding = robust(held.log, policy, estimand, "wdr", _state_means(train), 0)
    value, reward = finding.evidence, held.log.reward
    assert finding.terms is not None
    variance = variance_of_mean(finding.terms - reward) * student_factor(value.ess, estimand.delta)
    return Judgement(value, value._replace(value=value.value - reward.mean(), variance=variance))


def logged_value(whole: Part) -> Estimate:
    """Return the value of logged practice itself."""
    log, estimand = whole.log, whole.menu.estimand
    if not is_weighted_bandit(log):
        evidence = whole.influence(None).evidence(estimand.delta)
        finding = RawEstimate(
            method="model", evidence=evidence, estimand=estimand, interval="influence"
        )
        return finding.estimate()
    # Weighted by its own clone, every row counts once.
    clone = mixed_policy(whole.model, whole.model.behaviour_policy)
    finding = importance_sampling(replace(log, propensity=None), clone, estimand, "wis")
    return replace(finding, method="logged mean", notes=()).estimate()


def appraise(
    policy: Policy, whole: Part, halves: list[Fold], learned: list[Policy], run: Runner
) -> Appraisal:
    """Return the delivered policy's value and gain, from the policies `learned` on the halves.

    Each of those is judged on the other half. The delivered policy saw more data and may well be
    better, so its in-sample interval can widen theirs, but never narrows it.
    """
    in_sample, *held_out = run(
        partial(judge, policy, whole, whole.log, is_whole=True),
        *(partial(judge, p, f.held, f.train.log) for p, f in zip(learned, halves, strict=True)),
    )
    estimand, baseline = whole.menu.estimand, logged_value(whole)
    low, high = possible = estimand.possible(may_end=in_sample.value.uncovered > 0)
    value = gain = ErrorTerms(0.0, np.inf, (0.0, 0.0), (0.0, 0.0), 0.0, 1.0)
    if halves:
        value, gain = (average(side) for side in zip(*held_out, strict=True))
    # The paired gain is the steadier figure, so the value is built on it.
    centre = min(max(baseline.value + gain.value, low), high)
    value, gain = value._replace(value=centre), gain._replace(value=centre - baseline.value)
    gains = low - baseline.high, high - baseline.low
    own = _widened(value, in_sample.value, estimand, possible)
    paired = _widened(gain, in_sample.gain, estimand, gains)
    if own.uncovered > HARDLY_SEEN:  # the policy was valued as logged practice, so pairing is void
        paired = replace(paired, low=min(paired.low, own.low - baseline.low))
    return Appraisal(own, baseline, paired)


def held_out_doubly_robust(halves: list[Fold], learned: list[Policy]) -> Estimate | None:
    """Score each half's policy on the other half, with its own half's Q."""
    found = []
    try:
        for fold, policy in zip(halves, learned, strict=True):
            walk = fold.walk(policy)
            finding = weighted_finding("dr", walk, walk.terms, walk.faded, walk.estimand)
            if share := share_past_cut(walk):
                model = fold.held.influence(policy).evidence(walk.estimand.delta)
                finding = with_model_doubt(finding, share, model)
            found.append(finding)
    except InputError:  # blocks that do not begin at the start, or weights that overflow
        return None
    if not found:
        return None
    evidence = average([finding.evidence for finding in found])
    return replace(found[0], evidence=evidence, terms=None).estimate()


def verdict_of(gain: Estimate, estimand: Estimand, had_choice: bool) -> tuple[str, str]:
    """Return the verdict, and its reason in a sentence."""
    low, high, sure = figure(gain.low), figure(gain.high), f"with {gain.level} confidence"
    rounding = 1e-9 * max(map(abs, estimand.ending))
    if gain.low > rounding:
        return BETTER, f"Judged on held-out episodes, the gain is at least {low}, {sure}."
    if gain.high < -rounding:
        return WORSE, f"The policy loses at least {figure(-gain.high)}, {sure}."
    if estimand.unbounded:
        why = "Every logged reward is the same, so nothing bounds the rewards or sets actions apart"
    elif not had_choice:
        why = "The log never tries two actions in one state, so it shows no alternative"
    else:
        why = f"The gain could be anywhere from {low} to {high}"
        if gain.uncovered > MUCH_UNCOVERED:
            why += (
                f", and {gain.uncovered:.0%} of the policy's path is not in the held-out episodes"
            )
    return CANNOT_TELL, f"{why}."


def _widened(
    held_out: ErrorTerms, in_sample: ErrorTerms, estimand: Estimand, possible: Range
) -> Estimate:
    finding = RawEstimate(method="cross-fitted", evidence=held_out, estimand=estimand)
    estimate = finding.estimate(possible=possible)
    low, high = in_sample.interval(estimand.delta, possible)
    return replace(
        estimate, low=float(min(estimate.low, low)), high=float(max(estimate.high, high))
    )


def _state_means(log: Log) -> Floats:
    """Return each state's mean reward as an (S, A) table: a Q that adds next to no noise."""
    totals = np.bincount(log.state, log.reward, log.n_states) + STATE_PRIOR * log.reward.mean()
    means = totals / (np.bincount(log.state, minlength=log.n_states) + STATE_PRIOR)
    return np.repeat(means[:, None], log.n_actions, axis=1)
