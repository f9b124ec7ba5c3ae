"""The public `fit`, which also reads its log."""

from typing import Any

from rltab.api.partitioned import opened_log
from rltab.core import checks
from rltab.core.log import Log
from rltab.offline.fit.procedure import METHODS, fit_log
from rltab.offline.fit.result import Fit
from rltab.ope.estimand import Range


def fit(
    log: Any,
    *,
    gamma: float = 0.99,
    horizon: float | None = None,
    delta: float = 0.05,
    reward_range: Range | None = None,
    value_range: Range | None = None,
    method: str = "auto",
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
    method: "auto" takes shrinkage or the best single action; "lcb_vi" is pessimistic.
    seed: fixes the splits, and so the fit.
    partitioned, scheduler: a Dask DataFrame, or Parquet of over 30 million rows, is read piece by
        piece, on the Dask `scheduler` if one is given, and is never held whole.
    """
    seed, method = checks.whole_number("seed", seed), checks.check_choice("method", method, METHODS)
    checks.check_horizon(horizon)  # before a long read
    settings = {"gamma": checks.check_gamma(gamma), "delta": checks.check_delta(delta)}
    with opened_log(log, reading, partitioned, scheduler) as source:
        if any(column.role == "state" for column in source.columns.values()):
            list(source.map(Log.check_countable))
        return fit_log(
            source, method, seed, horizon=horizon, reward_range=reward_range,
            value_range=value_range, **settings,
        )  # fmt: skip
