"""What is asked of a log: the discount, the horizon, the confidence, and what returns can be."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.core.estimated import discounted_steps
from rltab.core.log import Log
from rltab.core.policy import Policy, as_policy

Range = tuple[float, float]
UNBOUNDED = (-np.inf, np.inf)
FEW_REWARDS = 100
LONGEST_CUT = 2000  # steps; each costs a backup
NOTICEABLE = 0.01


@dataclass(frozen=True, kw_only=True)
class Estimand:
    """Checked settings, with the rewards that a step may pay as it goes on and as it ends."""

    gamma: float
    horizon: int | None
    delta: float
    going_on: Range | None  # None if every step ends its episode
    ending: Range
    seen_to_end: bool
    longest: int  # logged episode
    value_range: Range | None  # as given, or UNBOUNDED if nothing bounds the rewards
    notes: tuple[str, ...]

    @classmethod
    def about(
        cls,
        log: Log,
        *,
        gamma: float,
        horizon: int | None,
        delta: float,
        reward_range: Range | None,
        value_range: Range | None,
    ) -> Self:
        if not isinstance(log, Log):
            raise InputError(f"expected a Log, got {type(log).__name__}; see read_log")
        gamma, horizon = checks.check_gamma(gamma), checks.check_horizon(horizon)
        given = checks.check_range("reward_range", reward_range)
        value_range = checks.check_range("value_range", value_range)
        on_low, on_high, end_low, end_high = log.reward_extremes
        goes_on, ends = on_low <= on_high, end_low <= end_high
        low, high = min(on_low, end_low), max(on_high, end_high)
        if given is not None and not given[0] <= low <= high <= given[1]:
            raise InputError(
                f"the log's rewards run from {low:g} to {high:g}, outside reward_range "
                f"({given[0]:g}, {given[1]:g}); widen it"
            )
        notes: tuple[str, ...] = ()
        rewards = given or _likely_rewards(log, low, high)
        if given is None and value_range is None:
            notes = (
                f"Rewards are taken to lie between {rewards[0]:.4g} and {rewards[1]:.4g}, judging "
                "by the log; give reward_range if others can occur.",
            )
            # A constant cost per step still says how long episodes take; nothing else does.
            if low == high and not (low and goes_on and ends and gamma and horizon != 1):
                value_range, notes = UNBOUNDED, ()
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
            longest=int(log.lengths.max()),
            value_range=value_range,
            notes=notes,
        )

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


def over_logged_steps(log: Log, estimand: Estimand) -> Estimand | None:
    """Return the estimand over the one length at which episodes were cut off, if that matters."""
    cut = log.cut_lengths
    if estimand.horizon or log.given_start is not None or not len(cut):
        return None
    steps, share = int(cut.max()), len(cut) / log.n_episodes
    if not 1 < cut.min() == steps <= LONGEST_CUT or share * estimand.gamma**steps < NOTICEABLE:
        return None
    return replace(estimand, horizon=steps, value_range=UNBOUNDED if estimand.unbounded else None)


def policy_for(log: Log, policy: Any, estimand: Estimand) -> Policy:
    """Align a policy, an array or a result's policy with the log, and check a plan's length."""
    aligned = as_policy(policy, log)
    if aligned.schedule is not None and len(aligned.schedule) < (estimand.horizon or np.inf):
        steps = len(aligned.schedule)
        raise InputError(f"this policy plans {steps} steps; give a horizon of at most {steps}")
    return aligned


def _likely_rewards(log: Log, low: float, high: float) -> Range:
    """Return the logged range, widened if it is that of a few continuous measurements."""
    reward = log.reward
    if 1 < len(log) <= FEW_REWARDS and (reward % 0.25).all() and len(set(reward)) == len(log):
        margin = (high - low) * min(6.0, 24 / len(log) ** 2)
        return low - margin, high + margin
    return low, high
