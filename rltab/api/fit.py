"""The public `fit` and `compare_policies`, which also read their log."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rltab.api.partitioned import opened_log
from rltab.core import checks
from rltab.core.columns import has_role
from rltab.core.errors import InputError
from rltab.core.first_run.pacing import job
from rltab.core.log import Log
from rltab.core.row_policy import fingerprint, for_log, is_in_sample, is_modelled
from rltab.offline.decisions.costs import action_costs, net_of
from rltab.offline.decisions.request import Request, name_of_baseline
from rltab.offline.decisions.subgroups import check_subgroups
from rltab.offline.fit.procedure import LCB, METHODS, TREE, fit_log
from rltab.offline.fit.result import Fit
from rltab.offline.fit.routing import needs_models
from rltab.offline.fit.verdict import CANNOT_TELL, WORSE
from rltab.ope.estimand import Range
from rltab.ope.log_summary import Source

if TYPE_CHECKING:
    from rltab.offline.decisions.comparison import PolicyComparison

MOST_POLICIES = 1000
FLATTERED_BASELINE = "The baseline was learned from this very log, which flatters it."
NEEDS = ("fit", "predict")


def fit(
    log: Any,
    *,
    gamma: float = 0.99,
    horizon: float | None = None,
    delta: float = 0.05,
    reward_range: Range | None = None,
    value_range: Range | None = None,
    method: str = "auto",
    max_leaves: int | None = None,
    model: Any = None,
    baseline: Any = None,
    action_cost: Mapping[Any, float] | None = None,
    budget: float | None = None,
    subgroups: str | Sequence[str] | None = None,
    seed: int = 0,
    partitioned: bool | None = None,
    scheduler: Any = None,
    **reading: Any,
) -> Fit:
    """Find a policy from a log, and say how much better it is than what was logged.

    `log` is a `Log`, or anything that `read_log` takes, with its keywords. The policy comes from
    the whole log. Its value, gain and verdict come from learning it again on parts of the log, and
    judging each part's policy on the rest. The result's `checks` test what that assumes.

    gamma: the discount.
    horizon: the steps to count and plan for. By default it is the log's time limit, if it has
        one; `math.inf` asks for a projection past that.
    delta: an interval's chance of missing.
    reward_range, value_range: the least and most that a reward and a return can be.
    method: "auto" is "table" if the states repeat enough to count, and otherwise "tree", which
        learns a few rules from the state's columns. "lcb_vi" is a pessimistic table.
    max_leaves: the most rules that a tree may have; by default 32.
    model: a scikit-learn-style regressor for outcomes and values, in place of boosted trees.
    baseline: a policy to beat, in place of logged practice: anything that `evaluate` takes, such
        as one action for all.
    action_cost: what each action uses, by its label; others use 0. It is taken off the reward,
        unless there is a `budget`.
    budget: the most that an episode may spend, on average. The policy may then be random in places.
    subgroups: columns, within each value of which the gain is given too.
    seed: fixes the splits, and so the fit.
    partitioned, scheduler: a Dask DataFrame, or Parquet of over 30 million rows, is read piece by
        piece, on the Dask `scheduler` if one is given, and is never held whole.
    """
    seed, method = checks.whole_number("seed", seed), checks.check_choice("method", method, METHODS)
    settings = _settings(gamma, horizon, delta, reward_range, value_range)
    if max_leaves is not None:
        max_leaves = checks.whole_number("max_leaves", max_leaves, least=1)
    if model is not None and (isinstance(model, type) or not all(hasattr(model, m) for m in NEEDS)):
        raise InputError(f"model must be a regressor with fit and predict, got {model!r}")
    asks_for_models = max_leaves is not None or model is not None
    if budget is not None:
        budget = checks.number("budget", budget)
        if action_cost is None or method == LCB:
            raise InputError(
                "a budget needs action_cost= (--action-cost) to say what each action uses, and a "
                "method other than 'lcb_vi'"
            )
    with job(), opened_log(log, reading, partitioned, scheduler) as source:
        origin = fingerprint(source)
        looks_further = baseline is not None and is_modelled(baseline, source)
        by_models = method == TREE or (
            method == "auto" and (asks_for_models or looks_further or needs_models(source))
        )
        if not by_models:
            if has_role(source.columns, "state"):
                list(source.map(Log.check_countable))
            if asks_for_models or looks_further or has_role(source.columns, "adjust"):
                raise InputError(
                    f"method {method!r} counts a table, so cannot use max_leaves, model, "
                    "adjust_for or a baseline that looks beyond the state"
                )
        source, request = _request(source, by_models, baseline, action_cost, budget, subgroups)
        if by_models:
            from rltab.offline.fit.raw_procedure import fit_raw

            found = fit_raw(source, seed, max_leaves, model, request, **settings)
        else:
            found = fit_log(source, method, seed, request, **settings)
        notes = (FLATTERED_BASELINE,) * is_in_sample(baseline, origin)
    if notes and found.verdict == WORSE:
        found = replace(found, verdict=CANNOT_TELL, reason=notes[0])
    return replace(
        found, policy=replace(found.policy, learned_from=origin), notes=found.notes + notes
    )


def _request(
    source: Source,
    by_models: bool,
    baseline: Any,
    action_cost: Any,
    budget: float | None,
    subgroups: Any,
) -> tuple[Source, Request]:
    request = Request(subgroups=check_subgroups(source, subgroups), budget=budget)
    if baseline is not None:
        source, policy = for_log(baseline, source, by_models)
        request = request._replace(baseline=policy, baseline_name=name_of_baseline(baseline))
    if action_cost is None:
        return source, request
    costs = action_costs(action_cost, source)
    if budget is None:
        return net_of(source, costs), request
    if not isinstance(source, Log):
        raise InputError(
            "a budget needs the log in memory; say partitioned=False (--no-partitioned)"
        )
    return source, request._replace(costs=costs)


def compare_policies(
    log: Any,
    policies: Mapping[str, Any],
    *,
    baseline: Any = None,
    subgroups: str | Sequence[str] | None = None,
    action_cost: Mapping[Any, float] | None = None,
    gamma: float = 0.99,
    horizon: float | None = None,
    delta: float = 0.05,
    reward_range: Range | None = None,
    value_range: Range | None = None,
    seed: int = 0,
    partitioned: bool | None = None,
    scheduler: Any = None,
    **reading: Any,
) -> PolicyComparison:
    """Estimate what each of some named policies is worth, and its gain over a baseline.

    All are judged on the same episodes, so what two policies share cancels in their difference.
    With k policies each interval is Bonferroni's, at delta / k, so that all hold together.

    policies: by name, anything that `evaluate` takes: a `Policy`, one action for all, or a pandas
        Series or DataFrame with a row for each row. None should have been learned from this log.
    baseline: one of those names, or another policy; by default logged practice.
    subgroups: columns, within each value of which the gains are given too.
    action_cost: what some actions cost, which is taken off the reward.

    The other arguments are as for `fit`.
    """
    from rltab.offline.decisions.comparison import compare_on

    if not (isinstance(policies, Mapping) and policies):
        raise InputError("policies must map names to policies, as in {'mine': policy}")
    if len(policies) > MOST_POLICIES:
        raise InputError(f"{len(policies):,} policies is past the limit of {MOST_POLICIES}")
    seed = checks.whole_number("seed", seed)
    settings = _settings(gamma, horizon, delta, reward_range, value_range)
    with job(), opened_log(log, reading, partitioned, scheduler) as source:
        return compare_on(source, policies, baseline, subgroups, action_cost, seed, **settings)


def _settings(
    gamma: float, horizon: Any, delta: float, reward_range: Any, value_range: Any
) -> dict[str, Any]:
    checks.check_horizon(horizon)  # before a long read
    return {
        "gamma": checks.check_gamma(gamma), "delta": checks.check_delta(delta), "horizon": horizon,
        "reward_range": reward_range, "value_range": value_range,
    }  # fmt: skip
