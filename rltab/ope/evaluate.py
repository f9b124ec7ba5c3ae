"""`evaluate`: one door to every estimator."""

from dataclasses import replace

from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.ope.doubly_robust import robust
from rltab.ope.estimand import Estimand, Range, policy_for
from rltab.ope.estimate import Estimate
from rltab.ope.importance import importance_sampling
from rltab.ope.model_based import model_value, occupancy_dr
from rltab.ope.raw_estimate import RawEstimate, check_interval

METHODS = ("auto", "is", "pdis", "wis", "dr", "wdr", "model", "occupancy_dr")


def evaluate(
    log: Log,
    policy: Policy | ArrayLike,
    *,
    gamma: float = 0.99,
    method: str = "auto",
    horizon: int | None = None,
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
    single steps by its logged propensities, and values any other log in its counted model.

    `interval` is "t", "bootstrap" (by episode), "bernstein" or "influence". "auto" allows for
    outcomes too rare to have been logged, and widens by the part of the path that the log lacks.
    """
    estimand = Estimand.about(
        log, gamma=gamma, horizon=horizon, delta=delta, reward_range=reward_range,
        value_range=value_range,
    )  # fmt: skip
    checks.check_choice("method", method, METHODS)
    check_interval(interval, resamples)
    seed, policy = checks.whole_number("seed", seed), policy_for(log, policy, estimand)
    if q is not None and method not in ("dr", "wdr"):
        raise InputError(f"q is used by methods dr and wdr only, not by {method!r}")
    if method == "auto" and interval == "bernstein":
        method = "pdis"
    if method in ("is", "pdis", "wis"):
        finding = importance_sampling(log, policy, estimand, method, interval)
    elif method in ("dr", "wdr"):
        finding = robust(log, policy, estimand, method, q, seed, interval)
    elif method == "occupancy_dr":
        finding = occupancy_dr(log, policy, estimand, seed)
    elif method == "auto" and is_weighted_bandit(log) and interval != "influence":
        finding = _by_propensity(log, policy, estimand, seed)
    else:
        finding = model_value(log, policy, estimand, by_episode=interval in ("t", "bootstrap"))
    if policy.fallback is not None and (guessed := policy.fallback[log.state].mean()):
        note = f"In {guessed:.1%} of rows the policy has no data, and takes its usual action."
        finding = replace(finding, notes=(*finding.notes, note))
    return finding.estimate(interval, resamples=resamples, seed=seed)


def is_weighted_bandit(log: Log) -> bool:
    """Say if every episode is one decision with a logged propensity."""
    return log.propensity is not None and log.given_start is None and bool(log.terminated.all())


def _by_propensity(log: Log, policy: Policy, estimand: Estimand, seed: int) -> RawEstimate:
    """Return the weighted mean, with a model to steady it if that clearly does."""
    plain = importance_sampling(log, policy, estimand, "wis")
    steadied = robust(log, policy, estimand, "wdr", None, seed)
    low, high = estimand.possible()
    helps = steadied.evidence.variance < 0.9 * plain.evidence.variance
    return steadied if helps and low <= steadied.evidence.value <= high else plain
