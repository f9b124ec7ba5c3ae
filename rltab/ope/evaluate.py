"""`evaluate`: one door to every estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.columns import Role, has_role
from rltab.core.errors import InputError
from rltab.core.features import on_leaves
from rltab.core.log import Log
from rltab.core.policy import Policy, as_policy
from rltab.core.propensities import check_propensities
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
RAW: tuple[Role, ...] = ("state", "binned")


def evaluate(
    log: Log,
    policy: Policy | ArrayLike,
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
    policy = getattr(policy, "policy", policy)
    is_plain = method == interval == "auto" and q is None
    if hasattr(policy, "as_rules"):  # a network, which acts on each row's own values
        if not is_plain:
            raise InputError("a network over raw columns needs method 'auto' and interval 'auto'")
        log, policy = policy.as_rules(log)
    leaves = (
        policy.state_labels if isinstance(policy, Policy) and policy.state_labels.rules else None
    )
    is_modelled = has_role(log.columns, "adjust") or (leaves and has_role(log.columns, *RAW))
    if is_plain and (is_modelled or (horizon is None and needs_weights(log))):
        return _from_columns(
            log, policy, checks.whole_number("seed", seed), gamma=gamma, horizon=horizon,
            delta=delta, reward_range=reward_range, value_range=value_range,
        )  # fmt: skip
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
    seed, policy = checks.whole_number("seed", seed), as_policy(policy, log)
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
    return found.estimate(interval, resamples=resamples, seed=seed)


def doubly_robust(
    log: Log,
    policy: Policy | ArrayLike,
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
    if isinstance(policy, Policy) and policy.state_labels.rules:  # whose states stay its own
        policy = as_policy(policy, replace(log, state_labels=policy.state_labels, columns={}))
    else:
        policy = as_policy(policy, log)
    with one_thread():
        modelled = modelled_log(log, seed, **settings)
        for_policy(replace(modelled.estimand, horizon=modelled.steps), policy)
        return judge(modelled, policy).value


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
