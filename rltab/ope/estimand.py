"""What is asked of a log: the discount, the horizon, the confidence, and what returns can be."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.columns import Objective
from rltab.core.errors import InputError
from rltab.core.estimated import discounted_steps
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.core.result import counted
from rltab.ope.log_summary import LogSummary, count_distinct

Range = tuple[float, float]
UNBOUNDED = (-np.inf, np.inf)
NOTICEABLE = 0.01  # a share of the value that is worth a word
NEGLIGIBLE = 1e-6  # and one that no printed figure shows
# Each step of a horizon costs a backup. The first limit holds for any log, and the second if its
# episodes are that long themselves.
PLANNED_STEPS, LOGGED_STEPS = 1000, 10_000


@dataclass(frozen=True, kw_only=True)
class Estimand:
    """Checked settings, with the rewards that a step may pay as it goes on and as it ends.

    Inside, rewards are maximised and have `offset` taken off. `asked` holds the gamma and horizon
    to report, if others stand in for them.
    """

    gamma: float
    horizon: int | None
    delta: float
    going_on: Range | None  # None if every step ends its episode
    ending: Range
    seen_to_end: bool
    longest: int  # logged episode
    value_range: Range | None  # as given, or UNBOUNDED if nothing bounds the rewards
    range_note: tuple[str, ...] = ()  # on the rewards that were taken to be possible
    notes: tuple[str, ...] = ()
    objective: Objective = field(default_factory=Objective)
    offset: float = 0.0
    asked: tuple[float, int | None] | None = None
    is_asked_for: bool = False  # whether the user gave the horizon, so no shorter one will do
    is_for_plan: bool = False  # whether the policy depends on the step, so the horizon must stay
    is_projection: bool = False  # whether the value runs on past what episodes logged

    @classmethod
    def about(cls, log: Log, **settings: Any) -> Self:
        """Take the settings as they are: every ending is one, and every cut-off goes on."""
        if not isinstance(log, Log):
            raise InputError(f"expected a Log, got {type(log).__name__}; see read_log")
        sizes = count_distinct(log), int(log.lengths.max())
        return cls._checked(log.reward_extremes, *sizes, log.objective, **settings)

    @classmethod
    def of(cls, log: LogSummary, *, horizon: float | None, **settings: Any) -> Self:
        """Settle the horizon. A time limit is one, unless the user asks for another.

        So is the longest episode, if it and others stop with no word that they were cut off.
        """
        notes: tuple[str, ...] = ()
        is_asked_for = horizon is not None
        # A few unfinished episodes among many that end are only where the recording stopped.
        stops = log.cut[log.longest :].any() and log.cut.sum() > max(1, NOTICEABLE * log.n_episodes)
        is_unmarked = stops and not log.cutoffs_marked and log.given_start is None
        if horizon is None and (log.time_limit or is_unmarked):
            horizon, steps = log.longest, counted(log.longest, "step")
            why = "Episodes stop with no flag"
            if log.time_limit:
                why = f"Every episode that lasts {steps} stops there, which is a time limit"
            notes = (
                f"{why}, so values are over {steps}. Give horizon=inf (--horizon inf) for a "
                "projection past that.",
            )
        found = cls._checked(
            log.reward_extremes, log.distinct_rewards, log.longest, log.objective,
            horizon=None if horizon == math.inf else horizon, **settings,
        )  # fmt: skip
        share = log.share_cut(found.gamma, found.horizon)
        runs_on = log.time_limit or log.cut[log.longest :].any()  # past even the longest episode
        is_projection = bool(runs_on and (found.horizon or math.inf) > log.longest)
        is_projection &= share >= NOTICEABLE
        if is_projection:
            notes += (
                "Values are projections: they run on past the point at which episodes were cut "
                "off, as if the future followed the same rules.",
            )
        found = replace(
            found,
            seen_to_end=log.ends_by_itself,
            notes=notes,
            is_projection=is_projection,
            is_asked_for=is_asked_for,
        )
        if log.time_limit and found.horizon != log.time_limit:  # so last steps are like any other
            found = replace(found, going_on=found.ending)
        return found._within_reach()

    @classmethod
    def _checked(
        cls,
        extremes: tuple[float, ...],
        distinct: int,
        longest: int,
        objective: Objective,
        *,
        gamma: float,
        horizon: Any,
        delta: float,
        reward_range: Range | None,
        value_range: Range | None,
    ) -> Self:
        gamma, horizon = checks.check_gamma(gamma), checks.check_horizon(horizon)
        given = checks.check_range("reward_range", reward_range)
        value_range = checks.check_range("value_range", value_range)
        on_low, on_high, end_low, end_high = extremes
        goes_on, ends = on_low <= on_high, end_low <= end_high
        low, high = min(on_low, end_low), max(on_high, end_high)
        least, most = oriented((low, high), objective)
        if given is not None and not given[0] <= least <= most <= given[1]:
            raise InputError(
                f"the log's rewards run from {least:g} to {most:g}, outside reward_range "
                f"({given[0]:g}, {given[1]:g}); widen it"
            )
        # A few draws of a measurement understate its range: by 6 widths for two, then ever less.
        margin = (high - low) * 24 / distinct**2 if distinct > 1 else 0.0
        rewards = oriented(given, objective) if given else (low - margin, high + margin)
        value_range = value_range and oriented(value_range, objective)
        note: tuple[str, ...] = ()
        if given is None and value_range is None:
            least, most = oriented(rewards, objective)
            note = (
                f"Rewards are taken to lie between {least:.4g} and {most:.4g}, judging by the log; "
                "give reward_range if others can occur.",
            )
            # A constant cost per step still says how long episodes take; nothing else does.
            if low == high and not (low and goes_on and ends and gamma and horizon != 1):
                value_range, note = UNBOUNDED, ()
        # An extreme that the log only ever pays at an ending is taken to be paid only there.
        going_on = (
            on_low if end_low < on_low else rewards[0],
            on_high if end_high > on_high else rewards[1],
        )
        return cls(
            gamma=gamma,
            horizon=horizon,
            delta=checks.check_delta(delta),
            going_on=going_on if goes_on else None,
            ending=rewards,
            seen_to_end=ends,
            longest=longest,
            value_range=value_range,
            range_note=note,
            objective=objective,
        )

    def _within_reach(self) -> Self:
        """Drop a horizon that no step before it can feel."""
        if self.horizon and (self.going_on is None or self.gamma**self.horizon < NEGLIGIBLE):
            return self.without_horizon()
        return self

    @property
    def is_far(self) -> bool:
        """Say if the horizon is too long to go through step by step."""
        steps = max(PLANNED_STEPS, min(self.longest, LOGGED_STEPS))
        return (self.horizon or 0) > steps and not self.is_for_plan

    def without_horizon(self) -> Self:
        return replace(self, horizon=None, asked=self.asked or (self.gamma, self.horizon))

    def as_discount(self) -> Self:
        """Return the estimand whose discount gives the steps the same total weight."""
        gamma = 1 - 1 / discounted_steps(self.gamma, self.horizon)
        note = (
            f"A horizon of {self.horizon:,} steps is valued as a discount of {gamma:.9g}, which "
            "gives the steps the same total weight."
        )
        return replace(self.without_horizon(), gamma=gamma, notes=(*self.notes, note))

    def over(self, steps: int) -> Self:
        """Return the estimand with a horizon of the `steps` that were logged."""
        return replace(
            self,
            gamma=self.asked[0] if self.asked else self.gamma,
            horizon=steps,
            value_range=self.value_range if self.unbounded or not self.is_projection else None,
            asked=None,
            is_projection=False,
            notes=() if self.is_projection else self.notes,
        )

    def at(self, delta: float) -> Self:
        """Return the estimand for a part of the log, which a given `value_range` need not hold."""
        return replace(self, delta=delta, value_range=self.value_range if self.unbounded else None)

    def centred(self) -> Self:
        """Measure single decisions from their least reward, so that no constant matters."""
        if self.going_on is not None:
            return self
        offset, (low, high), given = self.ending[0], self.ending, self.value_range
        given = given and (given[0] - offset, given[1] - offset)
        return replace(self, offset=offset, ending=(low - offset, high - offset), value_range=given)

    @property
    def unbounded(self) -> bool:
        return self.value_range == UNBOUNDED

    def returns(self, steps: int | None, *, may_end: bool = False) -> Range:
        """Return the least and greatest return over `steps` steps, or over all if None.

        Where the log shows no ending, none is expected unless the episode `may_end` unseen.
        """
        if self.going_on is None or steps == 1:
            return self.ending
        ends = []
        for side, pick in enumerate((min, max)):
            each, last = self.going_on[side], self.ending[side]
            before = discounted_steps(self.gamma, steps and steps - 1)
            longest = each * before if each else 0.0
            if steps is not None:
                longest += self.gamma ** (steps - 1) * last
            elif self.gamma == 1 and not each:
                longest = pick(last, 0.0)
            ends.append(pick(longest, last) if may_end or self.seen_to_end else longest)
        return ends[0], ends[1]

    def possible(self, *, may_end: bool = False) -> Range:
        """Return the range that no value can leave."""
        return self.value_range or self.returns(self.horizon, may_end=may_end)

    def off_the_log(self, steps: int | None, values: Floats) -> Range:
        """Return the worst and best that may follow a step off the log, with `steps` to go.

        Undiscounted rewards for ever have no bound. There the longest logged episode stands in,
        after which comes the worst or best of the model's `values`.
        """
        if self.value_range is not None and not self.unbounded:
            return self.value_range
        low, high = self.returns(steps, may_end=True)
        least, most = self.returns(self.longest + 1, may_end=True)
        return (
            low if np.isfinite(low) else least + min(values.min(), 0.0),
            high if np.isfinite(high) else most + max(values.max(), 0.0),
        )

    def targets(self, values: Floats) -> Range:
        """Return the range of a reward plus the discounted value of one of the states."""
        if self.going_on is None:
            return self.ending
        low = self.going_on[0] + self.gamma * values.min()
        high = self.going_on[1] + self.gamma * values.max()
        if self.seen_to_end:
            return min(low, self.ending[0]), max(high, self.ending[1])
        return low, high


def oriented(ends: Range, objective: Objective) -> Range:
    """Turn a range of costs into one of rewards, or back."""
    return (0.0 - ends[1], 0.0 - ends[0]) if objective.is_cost else ends


def over_logged_steps(log: LogSummary, estimand: Estimand) -> Estimand | None:
    """Return a projection's estimand over the steps logged, if episodes were cut at that length."""
    at_one_length = log.cut[: log.longest].sum() < log.cut[log.longest :].sum() or log.time_limit
    is_whole = log.given_start is None and 1 < log.longest <= 2 * PLANNED_STEPS
    return (
        estimand.over(log.longest)
        if estimand.is_projection and at_one_length and is_whole
        else None
    )


def for_policy(estimand: Estimand, policy: Policy) -> Estimand:
    """Return the estimand with the horizon that a plan needs, or refuse one too short."""
    if policy.schedule is None:
        return estimand
    horizon, steps = estimand.horizon or (estimand.asked or (0, None))[1], len(policy.schedule)
    if horizon is None and estimand.longest <= steps and not estimand.is_projection:
        horizon = steps  # it lasts as long as any logged episode
    if horizon is None or horizon > steps:
        raise InputError(f"this policy plans {steps} steps; give a horizon of at most {steps}")
    return replace(estimand, horizon=horizon, asked=None, is_for_plan=True)
