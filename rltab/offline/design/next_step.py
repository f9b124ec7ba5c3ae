"""About how many more episodes would settle a verdict of "cannot tell", and how to log them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.core.policy import Policy
from rltab.core.result import counted
from rltab.offline.design.allocation import KEPT, Allocation
from rltab.ope.estimate import Estimate, figure
from rltab.ope.intervals.raw_estimate import MUCH_UNCOVERED, SMALL_ESS

PROVE, RULE_OUT, MEND, EXPLORE = "prove", "rule out", "mend", "explore"
POWER = 0.8
LIKELY = 0.9  # the chance of a gain, from which it is worth setting out to prove it
SCEPTICISM = 0.8  # what a prior of mean 0, twice as wide as the error, leaves of an estimate
GROWTH = np.geomspace(1 / 16, 4096, 25)  # more episodes, for each one logged


class Forecast(NamedTuple):
    """How far the gain's interval will reach below its estimate, and the estimate's error."""

    episodes: float
    reach: float
    error: float


@dataclass(frozen=True, eq=False, kw_only=True)
class NextStep:
    """What to do after "cannot tell". The `aim` says what more episodes can achieve:

    "prove": a gain is likely, and `episodes` more would prove it with chance `power`.
    "rule out": the gain may well be nil. With that chance, `episodes` more would either prove one
        or rule out one as large as `gain`.
    "mend": a check failed, so more of the same would not help.
    "explore": the log shows too little to size the next one by.

    `episodes` are to be logged under `policy`. Going on as logged takes `episodes_as_logged`. Fit
    them together with the old log, against `baseline`, which is the old practice as a policy; it is
    None if the policy's states do not describe that practice, or if the advice is to go on with it.
    """

    aim: str
    episodes: int | None = None
    episodes_as_logged: int | None = None
    power: float = POWER
    gain: float | None = None
    policy: Policy | None = None
    baseline: Policy | None = None
    forecast: tuple[Forecast, ...] = ()

    def episodes_for(self, gain: float, power: float = POWER) -> int | None:
        """Return the further episodes under `policy` that would prove a true gain of some size.

        They are as many as would rule it out if the truth were nil. This takes no account of the
        present estimate. It is None if no forecast can be made, or past 4,096 times the log's size.
        """
        if not (isinstance(gain, Real) and 0 < gain < math.inf):
            raise InputError(f"gain must be a number above 0, got {gain!r}")
        if not (isinstance(power, Real) and 0 < power < 1):
            raise InputError(f"power must be a chance between 0 and 1, got {power!r}")
        if not self.forecast:
            return None
        more, reach, error = np.array(self.forecast).T
        needed = reach + NormalDist().inv_cdf(power) * error
        return _first(more, np.log(gain / np.maximum(needed, 1e-300)))

    def to_dict(self) -> dict[str, Any]:
        """Return the figures and the sentences."""
        names = ("aim", "episodes", "episodes_as_logged", "power", "gain")
        return {name: getattr(self, name) for name in names} | {"text": str(self)}

    def __str__(self) -> str:
        if self.aim == MEND:
            return "More episodes of the same kind would not settle this, since a check failed."
        if self.episodes is None:
            how = "the advised logging policy" if self.policy else "a policy that varies actions"
            return (
                "The log shows too little to say how many more episodes would settle this. Log "
                f"some under {how}, and fit again."
            )
        more, chance = counted(self.episodes, "more episode"), f"with a chance of {self.power:.0%}"
        if self.policy is not None:
            usual = f"{self.episodes_as_logged:,}" if self.episodes_as_logged else "far more"
            more += " under the advised logging policy"
            more += f" ({usual} as logged)" * (self.episodes_as_logged != self.episodes)
        if self.aim == PROVE:
            return f"A gain is likely. About {more} would prove it, {chance}."
        return (
            "The gain may well be nil, and then no number of episodes would prove it. About "
            f"{more} would prove a gain or rule out one of {figure(self.gain or 0)}, {chance}."
        )

    def __repr__(self) -> str:
        return f"NextStep({self})"


def sized(gain: Estimate, n_episodes: int, allocation: Allocation | None) -> NextStep:
    """Size the next log. Let g be the present estimate, and s and s′ the errors now and then.

    To prove a gain, the size has predictive power under a sceptical prior (Spiegelhalter, Freedman
    and Blackburn, 1986), since an estimate just short of proof is usually a lucky one. The prior
    shrinks g by k, so with r = s′² / s² the next estimate is normal, with

        mean = r·g + (1 − r)·k·g,    variance = (1 − r)·((1 − r)·k + r)·s²

    Where no gain is likely, the next fit may well choose another policy, of which g says nothing.
    So the size then has its power whatever the true gain, and s is at least the error of a policy
    drawn by its chance of being best.
    """
    more, error, growth = n_episodes * GROWTH, gain.standard_error, 1.0
    is_likely = gain.value > NormalDist().inv_cdf(LIKELY) * error
    ratios = as_logged = n_episodes / (n_episodes + more)
    if allocation is not None:
        now, *then = allocation.variances(np.append(0, more), KEPT * is_likely)
        ratios = np.array(then) / now if now > 0 else ratios
        error = error if is_likely else max(error, math.sqrt(now))
        growth = max(allocation.compounding * now / error**2, 1.0)
    plain = NormalDist().inv_cdf(1 - gain.delta / 2) * error
    down, up = (max(each, plain) for each in (gain.value - gain.low, gain.high - gain.value))
    worth = 0.0 if is_likely else float(f"{(up + max(gain.value, 0)) / 2:.2g}")
    # A gain is not proved while much of the path is off the log, or few episodes bear on it.
    ready = min(MUCH_UNCOVERED / max(gain.uncovered, MUCH_UNCOVERED), max(gain.ess, 1) / SMALL_ESS)

    def reach(ratios: Floats) -> Floats:
        """Standard errors shrink as the root of the variance, and allowances as the variance."""
        return plain * np.sqrt(growth * ratios) + (down - plain) * ratios

    def needed(ratios: Floats) -> int | None:
        from scipy.special import ndtr

        if is_likely:
            fresh = np.maximum(1 - ratios, 1e-12)
            kept = ratios + fresh * SCEPTICISM
            chance = ndtr((kept * gain.value - reach(ratios)) / (error * np.sqrt(fresh * kept)))
        else:  # an estimate can settle nothing only within a gap, and at worst the truth is there
            gap = reach(ratios) + up * np.sqrt(growth * ratios) - worth
            chance = 2 * ndtr(-gap / (2 * error * np.sqrt(growth * ratios)))
        return _first(more, np.minimum(chance - POWER, np.log(ready / ratios)))

    forecast = np.column_stack((more, reach(ratios), error * np.sqrt(growth * ratios)))
    return NextStep(
        aim=PROVE if is_likely else RULE_OUT, episodes=needed(ratios),
        episodes_as_logged=needed(as_logged), gain=gain.value if is_likely else worth,
        forecast=tuple(Forecast(*row) for row in forecast.tolist()),
    )  # fmt: skip


def _first(more: Floats, margin: Floats) -> int | None:
    """Return where a margin first reaches 0, rounded up to two digits."""
    if not (margin >= 0).any():
        return None
    around = slice(max((place := int((margin >= 0).argmax())) - 1, 0), place + 1)
    episodes = math.exp(np.interp(0, margin[around], np.log(more[around])))
    unit = 10 ** max(int(math.log10(episodes)) - 1, 0)
    return math.ceil(episodes / unit) * unit
