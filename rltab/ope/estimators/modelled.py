"""A policy's value and gain on a log of raw columns, with their intervals."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.core.result import counted
from rltab.ope.assumptions.check import Check, worst_of
from rltab.ope.assumptions.gaps import Gaps, row_gaps
from rltab.ope.assumptions.leftover import leftover_bias
from rltab.ope.assumptions.modelled import modelled_checks
from rltab.ope.assumptions.window import Window, choose_window
from rltab.ope.crossfit.folds import needs_blocks
from rltab.ope.crossfit.modelled_log import ModelledLog
from rltab.ope.crossfit.scores import Support, UnitScores
from rltab.ope.estimand import Estimand, Range
from rltab.ope.estimate import Estimate
from rltab.ope.estimators.row_scores import cross_fit, follow, support_of
from rltab.ope.intervals.raw_estimate import MUCH_UNCOVERED, SMALL_ESS, RawEstimate
from rltab.ope.log_summary import LogSummary, Source, summarise

# Luck that three folds share both chooses a policy and praises it, which multiplies the variance by
# up to this. See `FoldedLog`.
SHARED_LUCK = 4 / 3


class Judgement(NamedTuple):
    """The estimates, the checks behind them, and the steps before a row that were weighted."""

    value: Estimate
    baseline: Estimate
    gain: Estimate
    checks: tuple[Check, ...]
    window: int
    drift: float  # how far earlier steps could move the gain
    leftover: float  # by which confounding that the models miss seems to raise the gain


def modelled_log(source: Source, seed: int, model: Any = None, **settings: Any) -> ModelledLog:
    """Deal a log into folds and model each. `settings` are those of `Estimand.of`."""
    summary = summarise(source)
    sizes = summary.n_transitions, summary.n_episodes, summary.longest
    if isinstance(source, Log) and summary.given_start is None and needs_blocks(*sizes):
        summary = summarise(source := _as_episodes(source, settings["gamma"]))
    estimand = _within_the_log(summary, Estimand.of(summary, **settings))
    return ModelledLog(source, summary, estimand, seed, model)


def _within_the_log(summary: LogSummary, estimand: Estimand) -> Estimand:
    """Return the estimand over the steps that were logged, since no model is trusted past them."""
    if summary.given_start is not None:
        raise InputError(
            "raw columns are judged on episodes from their real starts, so not on loose "
            "transitions, from a given start, or in an episode too long for one piece; make the "
            "state a table with bins= (--bins)"
        )
    steps = min(summary.longest, estimand.horizon or summary.longest)
    if estimand.is_projection or (estimand.horizon is None and summary.cut.any()):
        note = f"With raw columns, values are over the {counted(steps, 'step')} logged."
        return replace(estimand.over(steps), notes=(note,))
    return estimand.centred()


def judge(
    modelled: ModelledLog,
    policy: Policy,
    policies: list[Policy] | None = None,
    baseline: Policy | None = None,
    settled: Judgement | None = None,
) -> Judgement:
    """Judge a policy that owes nothing to the log, or one by way of the splits' `policies`.

    Those learned from two thirds of the log. So the interval stretches by what the delivered
    policy scores over or under them, on all rows.

    Where the splits all make one choice, holding rows out undoes none of the luck in it. So a
    policy of one action a stage must also pass Bonferroni's bound for being the best of its like.

    The gain is over the `baseline`, or else over logged practice. The window and the checks are
    made anew, unless they were `settled` by another judgement.
    """
    estimand, delta = replace(modelled.estimand, range_note=()), modelled.estimand.delta
    window = (
        _examined(modelled, policy, policies, baseline)
        if settled is None
        else Window(settled.window, settled.drift, settled.checks)
    )
    checks, support = window.checks, support_of(modelled, policy, window.steps)
    other = None if baseline is None else support_of(modelled, baseline, window.steps)
    scores = own = cross_fit(modelled, [policy], window.steps, baseline)
    luck = 1.0
    if policies is not None:
        scores = cross_fit(modelled, policies, window.steps, baseline)
        luck = SHARED_LUCK
    ahead = own.value.value - scores.value.value
    own_leftover = leftover = _leftover(modelled, policies or [policy], window.steps)
    if baseline is not None:
        leftover = _leftover(modelled, policies or [policy], window.steps, baseline)
    supports = {0: support, 2: support if other is None else support.less(other)}
    doubts = tuple(check.message for check in checks if check.withholds)
    possible = estimand.returns(modelled.steps, may_end=True)
    least, most = possible = estimand.value_range or possible

    def raw(found: UnitScores, backing: Support, method: str) -> RawEstimate:
        errors, widening = found.error_terms(backing, delta), found.variance(delta)[1]
        return RawEstimate(method=method, errors=errors, estimand=estimand, widening=widening)

    def delivered(place: int, possible: Range) -> Estimate:
        found, support, is_gain = scores[place], supports[place], bool(place)
        bias = leftover if is_gain else own_leftover
        each = raw(found, support, "cross-fitted" if policies else "dr")
        centre = min(max(each.errors.value, possible[0]), possible[1])
        errors = each.errors._replace(value=centre, variance=each.errors.variance * luck)
        low, high = errors.interval(delta, possible)
        low, high = low + min(ahead, 0), high + max(ahead, 0)
        if policies and (strict := delta / _rivals(modelled, policy)) < delta:
            low = min(low, own[place].error_terms(support, strict).interval(strict, possible)[0])
        low, high = low - window.bias - max(bias, 0), high + window.bias - min(bias, 0)
        gaps = row_gaps(modelled, found) if is_gain else Gaps()
        low, high = gaps.widened(low, high)
        if is_gain and support.uncovered > MUCH_UNCOVERED:
            # Its sign must outlast the worst and the best that could follow off the log.
            down, up = (support.uncovered * abs(end) for end in possible)
            low, high = min(low, max(low - down, 0.0)), max(high, min(high + up, 0.0))
        if is_gain and support.ess < SMALL_ESS and modelled.steps > 1:
            low, high = min(low, 0.0), max(high, 0.0)  # so few weights show little of their spread
        ends = max(low, possible[0]), min(high, possible[1])
        each = replace(
            each, errors=errors, ends=ends, doubts=doubts, is_gain=is_gain, notes=gaps.notes
        )
        return each.estimate(possible=possible)

    n, returns = modelled.summary.n_episodes, modelled.sample.returns[modelled.sample.firsts]
    reach = float(returns.mean() - returns.min()) / n, float(returns.max() - returns.mean()) / n
    usual = raw(scores.baseline, Support(reach, (0.0, 0.0), n, 0.0), "logged mean")
    usual_low, usual_high = usual.errors.interval(delta, possible)
    if other is not None:  # whose noise does not fade as the policy nears a bound
        usual = replace(raw(scores.baseline, other, "dr"), doubts=doubts)
        usual_low, usual_high = possible
    return Judgement(
        delivered(0, possible),
        usual.estimate(possible=possible),
        delivered(2, (least - usual_high, most - usual_low)),
        checks,
        window.steps,
        window.bias,
        leftover,
    )


def _examined(
    modelled: ModelledLog, policy: Policy, policies: list[Policy] | None, baseline: Policy | None
) -> Window:
    """Return a window that suits both the policy and the baseline, with all the checks of both."""
    window = choose_window(modelled, policies or [policy])
    window = window._replace(checks=(*modelled_checks(modelled, policy), *window.checks))
    if baseline is None:
        return window
    other = _examined(modelled, baseline, None, None)
    steps, checks = max(window.steps, other.steps), worst_of(window.checks, other.checks)
    return Window(steps, window.bias + other.bias, checks)


def _leftover(
    modelled: ModelledLog, policies: list[Policy], window: int, baseline: Policy | None = None
) -> float:
    """Return by how much confounding that the models miss seems to raise the gain."""
    if modelled.summary.has_propensity:
        return 0.0
    found = next(follow(policies, window, modelled.sample))
    surprise = found.before * (found.ratio - 1)
    if baseline is not None:
        other = next(follow([baseline], window, modelled.sample))
        surprise -= other.before * (other.ratio - 1)
    return leftover_bias(modelled, modelled.sample.presence * surprise, found.residual)


def _rivals(modelled: ModelledLog, policy: Policy) -> int:
    """Count the policies of one action a stage, if this is one of them; else return 1."""
    if policy.n_states > modelled.n_stages and np.ptp(policy.actions):
        return 1
    return math.prod(np.maximum(modelled.on_offer.sum(axis=1), 1).tolist())


def _as_episodes(log: Log, gamma: float) -> Log:
    """Cut a few long episodes into stretches of one length, which then count as episodes."""
    length = int(np.clip(min(len(log) / 100, 1 / max(1 - gamma, 1e-9)), 2, 100))
    firsts = np.flatnonzero(log.steps % length == 0)
    clusters = log.clusters and log.clusters._replace(codes=log.clusters.codes[log.episode[firsts]])
    note = (
        f"The log has too few episodes to split, so it was cut into stretches of {length} steps. "
        "Values are those of a stretch, from the states in which they began."
    )
    return replace(
        log, offsets=np.append(firsts, len(log)), clusters=clusters, episode_labels=None,
        unfinished=None, episode_numbers=None, cutoffs_marked=True, notes=(*log.notes, note),
    )  # fmt: skip
