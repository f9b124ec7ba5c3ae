"""From an estimator's raw finding to an `Estimate`, with its interval and its warnings."""

import math
from dataclasses import dataclass

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.ope.estimand import UNBOUNDED, Estimand, Range
from rltab.ope.estimate import Estimate
from rltab.ope.intervals.analytic import ErrorTerms, bernstein_interval, t_interval
from rltab.ope.intervals.bootstrap import MAX_RESAMPLES, bootstrap_interval

INTERVALS = ("auto", "t", "bootstrap", "bernstein", "influence")
SMALL_ESS = 20  # below this, a mean is far from normal and its variance is a guess
MUCH_UNCOVERED = 0.05  # as much as an interval may miss by chance
NO_BOUNDS = (
    "Every logged reward is the same, so nothing bounds the rewards or the interval; "
    "give reward_range."
)


@dataclass(frozen=True, kw_only=True)
class RawEstimate:
    method: str
    errors: ErrorTerms
    estimand: Estimand  # as answered, which may be over fewer steps than were asked for
    interval: str = "score"  # the name of the errors' own interval
    terms: Floats | None = None  # one for each episode; their mean is the value
    ratio: tuple[Floats, Floats] | None = None  # what a self-normalised mean averages, and weights
    span: float | None = None  # a bound on the range of a term
    widening: float = 1.0  # by which the errors' variance allows for being an estimate
    doubts: tuple[str, ...] = ()  # the estimator's own warnings
    notes: tuple[str, ...] = ()
    ends: Range | None = None  # the interval, if the errors alone do not give it
    is_gain: bool = False  # a gain has no offset, and is above 0 if a cost falls

    def estimate(
        self,
        interval: str = "auto",
        *,
        resamples: int = 10_000,
        seed: int = 0,
        possible: Range | None = None,
    ) -> Estimate:
        estimand, errors = self.estimand, self.errors
        if not self.is_gain:
            self._check_value_range()
        possible = possible or estimand.possible(may_end=errors.uncovered > 0)
        low, high = self.ends or self._interval(interval, possible, resamples, seed)
        if estimand.unbounded or low > possible[1] or high < possible[0]:
            low, high = UNBOUNDED
        margin = 1e-6 * max(abs(errors.value), *map(abs, estimand.ending))
        inside = min(max(errors.value, possible[0]), possible[1])
        is_outside = abs(inside - errors.value) > margin
        gamma, horizon = estimand.asked or (estimand.gamma, estimand.horizon)
        value = errors.value if is_outside else inside
        figures = np.array([value, max(low, possible[0]), min(high, possible[1])])
        if not self.is_gain:
            figures = estimand.objective.shown(figures + estimand.offset)
        value, *ends = figures.tolist()
        return Estimate(
            value=value,
            low=min(ends),
            high=max(ends),
            standard_error=math.sqrt(errors.variance / self.widening),
            method=self.method,
            interval=self.interval if interval == "auto" else interval,
            gamma=gamma,
            horizon=horizon,
            delta=estimand.delta,
            ess=float(errors.ess),
            uncovered=float(errors.uncovered),
            warnings=self.doubts + self._warnings(is_outside),
            notes=self.notes + estimand.notes + estimand.range_note,
            outcome=estimand.objective.name,
            is_cost=estimand.objective.is_cost,
            is_projection=estimand.is_projection,
            is_single_step=estimand.going_on is None,
        )

    def _check_value_range(self) -> None:
        """Refuse a given range that the log plainly contradicts."""
        found, (low, high) = self.errors, self.estimand.value_range or UNBOUNDED
        doubt = 5 * (math.sqrt(found.variance) + max(found.max_influence)) + 1e-6 * abs(found.value)
        is_solid = found.ess >= SMALL_ESS and found.uncovered <= MUCH_UNCOVERED and not self.doubts
        if is_solid and not low - doubt <= found.value <= high + doubt:
            shown, offset = self.estimand.objective.shown, self.estimand.offset
            low, high = sorted((shown(low + offset), shown(high + offset)))
            raise InputError(
                f"the log shows a value of about {shown(found.value + offset):.4g}, outside "
                f"value_range ({low:g}, {high:g}); widen it, or give reward_range if that is what "
                "it bounds"
            )

    def _interval(self, kind: str, possible: Range, resamples: int, seed: int) -> Range:
        delta = self.estimand.delta
        if kind in ("auto", self.interval):
            return self.errors.interval(delta, possible)
        if kind == "t" and self.terms is not None:
            return t_interval(self.terms, delta)
        if kind == "bootstrap" and self.terms is not None:
            terms, weights = self.ratio or (self.terms, None)
            return bootstrap_interval(terms, delta, resamples, seed, weights)
        if kind == "bernstein" and self.terms is not None and self.span is not None:
            return bernstein_interval(self.terms, self.span, delta)
        methods = "is, pdis or dr" if kind == "bernstein" else "model"
        raise InputError(f"interval {kind!r} needs method {methods}, not {self.method!r}")

    def _warnings(self, is_outside: bool) -> tuple[str, ...]:
        ess, uncovered = self.errors.ess, self.errors.uncovered
        reasons = (
            (self.estimand.unbounded, NO_BOUNDS),
            (
                ess < SMALL_ESS,
                f"Little of the log bears on it: the effective size is {ess:.2g}.",
            ),
            (
                uncovered > MUCH_UNCOVERED,
                f"{uncovered:.0%} of the policy's path is not in the log.",
            ),
            (is_outside, "The estimate lies outside the returns that are possible."),
        )
        return tuple(reason for applies, reason in reasons if applies)


def check_interval(interval: str, resamples: int) -> None:
    checks.check_choice("interval", interval, INTERVALS)
    if checks.whole_number("resamples", resamples, least=1) > MAX_RESAMPLES:
        raise InputError(f"{resamples:,} resamples is past the limit of {MAX_RESAMPLES:,}")
