"""How strong an unlogged cause would have to be to erase a gain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.ope.estimand import Range
from rltab.ope.estimate import Estimate
from rltab.ope.sensitivity.robust import Loss, Problem, worst_case

STRENGTHS = (1.0, 1.1, 1.25, 1.5, 2.0, 3.0, 5.0, 10.0)


class Bounds(NamedTuple):
    """At a `strength`, the gain is from `least` to `most`; with sampling error, `low` to `high`."""

    strength: float
    least: float
    most: float
    low: float
    high: float


class ColumnStrength(NamedTuple):
    """The factor by which a logged column changes the odds of the policy's action."""

    column: str
    strength: float


@dataclass(frozen=True, kw_only=True)
class Sensitivity:
    """What hidden confounding could do to the gain of an observational log.

    An unlogged cause has strength Λ if it multiplies or divides the odds of an action by at most Λ.
    `strength` is the least that could bring the estimate to 0, and `strength_low` the interval's
    lower end. Each is 1 if that is not above 0 anyway, and at most the `curve`'s last strength,
    which means "that or more". That is 10, unless a cause so strong could make episodes endless.
    `columns` are the logged ones on the same scale, strongest first.

    With `per_step`, the cause acts at each step, and is taken to be drawn afresh each time.
    """

    strength: float
    strength_low: float
    columns: tuple[ColumnStrength, ...]
    curve: tuple[Bounds, ...]
    per_step: bool

    def __post_init__(self) -> None:
        if not (len(self.curve) > 1 and all(each.strength > 1 for each in self.curve[1:])):
            raise InputError("a sensitivity curve needs strengths above 1")

    @classmethod
    def of(
        cls,
        gain: Estimate,
        possible: Range,
        problems: Sequence[Problem],
        columns: dict[str, float],
        *,
        per_step: bool,
    ) -> Sensitivity | None:
        """Widen a gain, the sum of some problems' values, by their worst and best cases."""
        strengths = np.array(STRENGTHS)
        losses = [worst_case(p, strengths) for each in problems for p in (each, each.mirrored())]
        if len(strengths := strengths[: min(len(each.fall) for each in losses)]) < 2:
            return None
        parts = np.array([np.array(each)[:, : len(strengths)] for each in losses])
        down, up = (Loss(p[:, 0].sum(0), p[:, 1].max(0)) for p in (parts[::2], parts[1::2]))
        least, most = gain.value - down.fall, gain.value + up.fall
        low = least - (gain.value - gain.low) * np.sqrt(np.maximum(down.variance_ratio, 1))
        high = most + (gain.high - gain.value) * np.sqrt(np.maximum(up.variance_ratio, 1))
        ends = least, most, np.minimum.accumulate(low), np.maximum.accumulate(high)
        table = strengths, *np.clip(ends, min(possible[0], gain.low), max(possible[1], gain.high))
        ranked = sorted(columns.items(), key=lambda item: -item[1])
        found = cls(
            strength=1.0, strength_low=1.0, per_step=per_step,
            columns=tuple(ColumnStrength(str(name), each) for name, each in ranked),
            curve=tuple(Bounds(*row) for row in np.column_stack(table).tolist()),
        )  # fmt: skip
        return replace(found, strength=found._erasing("least"), strength_low=found._erasing("low"))

    def bounds(self, strength: float) -> Bounds:
        """Return the gain's bounds under a cause of some strength, within the `curve`."""
        most = self.curve[-1].strength
        if not (isinstance(strength, Real) and 1 <= strength <= most):
            raise InputError(f"strength must be an odds ratio from 1 to {most:g}, got {strength!r}")
        at = np.array([float(strength)])
        least, most, low, high = (self._at(name, at).item() for name in Bounds._fields[1:])
        return Bounds(at.item(), least, most, min(low, least), max(high, most))

    def _at(self, name: str, strengths: Floats) -> Floats:
        """Interpolate a bound's shift over 1 − 1/Λ, which is a tail's mean, so changes slowly."""
        known, ends = np.array([(each.strength, getattr(each, name)) for each in self.curve]).T
        if not np.isfinite(ends[0]):
            return np.full(len(strengths), ends[0])
        tails = (ends[1:] - ends[0]) / (1 - 1 / known[1:])
        return ends[0] + (1 - 1 / strengths) * np.interp(
            np.log(strengths), np.log(known[1:]), tails
        )

    def _erasing(self, name: str) -> float:
        strengths = np.geomspace(1, self.curve[-1].strength, 4001)
        erased = np.append(self._at(name, strengths[:-1]) <= 0, True)
        return round(float(strengths[erased.argmax()]), 3)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields and the sentences."""
        tables = {n: [each._asdict() for each in getattr(self, n)] for n in ("columns", "curve")}
        return vars(self) | tables | {"text": str(self)}

    def __str__(self) -> str:
        odds = f"the odds of an action{' at each step' * self.per_step}"
        if self.strength == 1:
            said = "The estimate shows no gain for an unlogged cause to erase."
        else:
            said = (
                f"To erase the gain, an unlogged cause would have to change {odds} by a factor of "
                f"{self._factor(self.strength)}"
            )
            if 1 < self.strength_low < self.curve[-1].strength:
                said += f"; {self._factor(self.strength_low)} would leave it unproved"
            said += "."
        if self.columns and self.strength > 1:
            name, strength = self.columns[0]
            which = "strongest logged column" if len(self.columns) > 1 else "logged column"
            said += f" The {which}, {name!r}, changes them by {float(f'{strength:.3g}'):,g}."
        return said

    def _factor(self, strength: float) -> str:
        most = self.curve[-1].strength
        return f"over {most:g}" if strength >= most else f"{strength:.3g}"
