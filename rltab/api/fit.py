"""The public `fit`, which also reads its log."""

from typing import Any

from rltab.api.partitioned import opened_log
from rltab.core import checks
from rltab.core.columns import has_role
from rltab.core.errors import InputError
from rltab.core.first_run.pacing import job
from rltab.core.log import Log
from rltab.offline.fit.procedure import METHODS, TREE, fit_log
from rltab.offline.fit.result import Fit
from rltab.offline.fit.routing import needs_models
from rltab.ope.estimand import Range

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
    seed: fixes the splits, and so the fit.
    partitioned, scheduler: a Dask DataFrame, or Parquet of over 30 million rows, is read piece by
        piece, on the Dask `scheduler` if one is given, and is never held whole.
    """
    seed, method = checks.whole_number("seed", seed), checks.check_choice("method", method, METHODS)
    checks.check_horizon(horizon)  # before a long read
    settings = {
        "gamma": checks.check_gamma(gamma), "delta": checks.check_delta(delta), "horizon": horizon,
        "reward_range": reward_range, "value_range": value_range,
    }  # fmt: skip
    if max_leaves is not None:
        max_leaves = checks.whole_number("max_leaves", max_leaves, least=1)
    if model is not None and (isinstance(model, type) or not all(hasattr(model, m) for m in NEEDS)):
        raise InputError(f"model must be a regressor with fit and predict, got {model!r}")
    asks_for_models = max_leaves is not None or model is not None
    with job(), opened_log(log, reading, partitioned, scheduler) as source:
        if method == TREE or (method == "auto" and (asks_for_models or needs_models(source))):
            from rltab.offline.fit.raw_procedure import fit_raw

            return fit_raw(source, seed, max_leaves, model, **settings)
        if has_role(source.columns, "state"):
            list(source.map(Log.check_countable))
        if asks_for_models or has_role(source.columns, "adjust"):
            raise InputError(
                f"method {method!r} counts a table, so cannot use max_leaves, model or adjust_for"
            )
        return fit_log(source, method, seed, **settings)
