"""`evaluate`: one door to every estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.columns import has_role
from rltab.core.errors import InputError
from rltab.core.features import on_leaves
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.core.propensities import check_propensities
from rltab.core.row_policy import (
    IN_SAMPLE,
    RowPolicy,
    fingerprint,
    for_log,
    is_by_row,
    is_in_sample,
    is_modelled,
)
from rltab.ope.assumptions.analysis import Analysis, analyse, collection_checks, within_reach
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.crossfit.scores import score_units
from rltab.ope.dropout.risks import needs_weights
from rltab.ope.estimand import Estimand, Range, for_policy
from rltab.ope.estimate import Estimate
from rltab.ope.estimators.doubly_robust import robust
from rltab.ope.estimators.importance import importance_sampling
from rltab.ope.estimators.model_based import direct_scorer
from rltab.ope.intervals.raw_estimate import RawEstimate, check_interval
from rltab.ope.log_summary import summarise

WEIGHTED = ("is", "pdis", "wis", "dr", "wdr")
METHODS = ("auto", *WEIGHTED, "model", "occupancy_dr")


def evaluate(
    log: Log,
    policy: Any,
    *,
    gamma: float = 0.99,
    method: str = "auto",
    horizon: float | None = None,
    delta: float = 0.05,
    interval: str = "auto",
    reward_range: Range | None = None,
    value_range: Range | None = None,
    q: ArrayLike | None = None,
    resamples: int = 10_000,
    seed: int = 0,
) -> Estimate:
    """Estimate from a log what a policy is worth. The policy must not come from the same log.

    `policy` is a `Policy`, an array or a dict by state, a function, or one action for all. A pandas
    Series gives an action for each row of the table that was read, and a DataFrame a chance for
    each action, in columns named after them. Then `q` too has a row for each row.

    `method` is "is", "pdis" or "wis" (importance sampling: plain, per-decision, weighted), "dr"
    or "wdr" (doubly robust, which take `q`), "model" or "occupancy_dr". "auto" weights a log of
    single steps by its logged propensities, and values any other log in its counted model. It tests
    what that assumes, and if a test fails it moves to an estimator that does without. If there is
    none, the estimate is marked unreliable.

    A time limit in the log is the `horizon` unless another is given; `math.inf` asks for none.

    `interval` is "t", "bootstrap" (by episode), "bernstein" or "influence". "auto" allows for
    outcomes too rare to have been logged, and widens by the part of the path that the log lacks.
    """
    if not isinstance(log, Log):
        raise InputError(f"expected a Log, got {type(log).__name__}; see read_log")
    is_plain, is_row_wise = method == interval == "auto" and q is None, is_by_row(policy, log)
    doubts = (IN_SAMPLE,) * is_in_sample(policy, fingerprint(log))
    policy = policy if is_row_wise else getattr(policy, "policy", policy)
    if hasattr(policy, "as_rules"):  # a network, which acts on each row's own values
        if not is_plain:
            raise InputError("a network over raw columns needs method 'auto' and interval 'auto'")
        log, policy = policy.as_rules(log)
    leaves = (
        policy.state_labels if isinstance(policy, Policy) and policy.state_labels.rules else None
    )
    is_plain |= is_row_wise and (method, interval) == ("dr", "auto") and q is None
    if is_plain and (is_modelled(policy, log) or (horizon is None and needs_weights(log))):
        estimate = _from_columns(
            log, policy, checks.whole_number("seed", seed), gamma=gamma, horizon=horizon,
            delta=delta, reward_range=reward_range, value_range=value_range,
        )  # fmt: skip
        return replace(estimate, warnings=doubts + estimate.warnings)
    if is_row_wise:
        log, policy, horizon, q = _row_wise(log, policy, method, horizon, q)
    if has_role(log.columns, "adjust"):
        raise InputError("adjust_for needs method 'auto' and interval 'auto'")
    log = on_leaves(log, leaves) if leaves and log.raw_state else log
    summary = summarise(log)
    estimand = Estimand.of(
        summary, gamma=gamma, horizon=horizon, delta=delta, reward_range=reward_range,
        value_range=value_range,
    )  # fmt: skip
    checks.check_choice("method", method, METHODS)
    check_interval(interval, resamples)
    seed, policy = checks.whole_number("seed", seed), for_log(policy, log, False)[1]
    estimand = for_policy(estimand, policy)
    if q is not None and method not in ("dr", "wdr"):
        raise InputError(f"q is used by methods dr and wdr only, not by {method!r}")
    check_propensities(log)
    if method == "auto":
        method = {"bernstein": "pdis", "influence": "model"}.get(interval, method)
    if method in ("is", "pdis", "wis"):
        closed = log.closed_at(estimand.horizon) if estimand.horizon else log
        found = importance_sampling(closed, policy, estimand, method, interval)
    elif method in ("dr", "wdr"):
        estimand = estimand.as_discount() if estimand.is_far else estimand
        found = robust(log, summary, policy, estimand, method, q, seed, interval)
    else:
        folded = FoldedLog(log, summary, estimand.centred(), seed)
        found = _checked_estimate(folded, policy, method, by_unit=interval in ("t", "bootstrap"))
    if method in WEIGHTED and (log.propensity is None or log.columns or summary.stops_early):
        folded = FoldedLog(
            log, summary, estimand.as_discount() if estimand.is_far else estimand, seed
        )
        failed = (check.message for check in collection_checks(folded, policy) if check.withholds)
        found = replace(found, doubts=(*found.doubts, *failed))
    if policy.fallback is not None and (guessed := policy.fallback[log.state].mean()):
        note = f"In {guessed:.1%} of rows the policy has no data, and takes its usual action."
        found = replace(found, notes=(*found.notes, note))
    return replace(found, doubts=doubts + found.doubts).estimate(
        interval, resamples=resamples, seed=seed
    )


def doubly_robust(
    log: Log,
    policy: Any,
    *,
    gamma: float = 0.99,
    q: ArrayLike | None = None,
    horizon: float | None = None,
    delta: float = 0.05,
    interval: str = "auto",
    reward_range: Range | None = None,
    value_range: Range | None = None,
    resamples: int = 10_000,
    seed: int = 0,
) -> Estimate:
    """Estimate a policy's value as Jiang and Li (ICML 2016) do, backwards over each episode:

        v ← V̂(s) + ρ·(r + γ·v − Q̂(s, a)),   ρ = π(a|s) / μ(a|s)

    from v = 0 after an ending, and from V̂(s′) after a cut-off. μ is the logged propensity, or
    else the action's share in its state. `q` (S, A) must not come from this log; without it,
    each episode's Q̂ comes from a model of the other folds. With true propensities the estimate
    is unbiased whatever Q̂ is, but over many steps it is very noisy: `evaluate` does better.
    """
    return evaluate(
        log, policy, gamma=gamma, method="dr", horizon=horizon, delta=delta, interval=interval,
        reward_range=reward_range, value_range=value_range, q=q, resamples=resamples, seed=seed,
    )  # fmt: skip


def _from_columns(log: Log, policy: Any, seed: int, **settings: Any) -> Estimate:
    """Estimate through models of the raw columns, as `fit` does."""
    from rltab.ope.estimators.modelled import judge, modelled_log
    from rltab.ope.nuisance.models import one_thread

    check_propensities(log)
    log, policy = for_log(policy, log, True)
    with one_thread():
        modelled = modelled_log(log, seed, **settings)
        for_policy(replace(modelled.estimand, horizon=modelled.steps), policy)
        return judge(modelled, policy).value


def _row_wise(
    log: Log, given: Any, method: str, horizon: Any, q: Any
) -> tuple[Log, Policy, Any, Any]:
    """Recast a policy given by row, and its `q`, for the estimators that weight episodes."""
    if method not in ("is", "pdis", "wis") and (method not in WEIGHTED or q is None):
        raise InputError(
            "a policy given by row needs method 'auto' or 'dr' with interval 'auto'; method 'is', "
            "'pdis' or 'wis'; or 'dr' or 'wdr' with a q for each row"
        )
    if log.propensity is None:
        raise InputError(
            f"method {method!r} needs logged propensities for a policy given by row; method 'auto' "
            "models them"
        )
    summary, (log, policy) = summarise(log), for_log(given, log, True)
    assert isinstance(policy, RowPolicy)
    steps = Estimand.of(
        summary, gamma=1, horizon=horizon, delta=0.05, reward_range=None, value_range=None
    ).horizon
    if q is not None:
        q = checks.finite_floats("q", q, (len(given), log.n_actions))
    closed = log.first_steps(steps) if steps else log
    if q is not None and closed.truncated.any():
        raise InputError("a q for each row says nothing of what follows a cut-off; give a horizon")
    return (
        *policy.as_table(closed, by_row=q is not None),
        steps,
        q if q is None else q[policy.given_rows(closed)],
    )


def _checked_estimate(
    folded: FoldedLog, policy: Policy, method: str, *, by_unit: bool
) -> RawEstimate:
    """Answer "auto", "model" or "occupancy_dr", with a warning for each check that fails."""
    analysis = analyse(folded, lambda *_: policy, prefer_weights=False)
    doubts = tuple(check.message for check in analysis.checks if check.withholds)
    notes = tuple(
        f"{check.finding} So the estimate comes from the {analysis.estimator}."
        for check in analysis.checks
        if not (check.passed or check.needed)
    )
    if method != "auto" and analysis.estimator != "model":
        doubts += tuple(
            check.finding for check in analysis.checks if not (check.passed or check.needed)
        )
        analysis, notes = Analysis(within_reach(folded, lambda *_: policy), False, policy), ()
    folded, estimand = analysis.folded, analysis.folded.estimand
    found = RawEstimate(
        method="model", errors=analysis.direct.error_terms(estimand.delta), estimand=estimand,
        interval="influence", doubts=doubts, notes=notes,
    )  # fmt: skip
    if analysis.weighs or method == "occupancy_dr":
        scores = analysis.cross_fit([policy] * folded.n_splits).value
        found = replace(found, method="dr" if analysis.weighs else method, interval="score")
    elif by_unit or folded.summary.cluster_name:
        own = direct_scorer(folded, analysis.direct)
        scores = score_units(folded, own, own).value
    else:
        return found
    variance, widening = scores.variance(estimand.delta)
    if analysis.weighs:
        errors = scores.error_terms(analysis.weights[0], estimand.delta)
    else:
        errors = found.errors._replace(value=scores.value)
        if np.isfinite(variance) and variance * widening > errors.variance:
            errors = errors._replace(variance=variance * widening)
        else:
            widening = 1.0
    return replace(found, errors=errors, terms=scores.terms(), widening=widening)
