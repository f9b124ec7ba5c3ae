"""What an estimator returns."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from rltab.core.hooks import delegate
from rltab.core.result import Tabular, counted, table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, kw_only=True)
class Estimate(Tabular):
    """A value, and an interval [`low`, `high`] meant to miss the truth with chance `delta`.

    `ess` is the effective sample size: how many episodes of the policy itself would tell as
    much. `uncovered` is the discounted chance that the policy leaves what the log shows.
    `warnings` are the reasons not to rely on it, and `notes` say what was assumed.
    """

    value: float
    low: float
    high: float
    standard_error: float
    method: str
    interval: str
    gamma: float
    horizon: int | None
    delta: float
    ess: float
    uncovered: float
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    outcome: str = "reward"  # the column that is added up
    is_cost: bool = False  # if so, less is better
    is_projection: bool = False  # whether it runs on past the steps that episodes logged
    is_single_step: bool = False  # if so, the discount and the horizon play no part

    @property
    def reliable(self) -> bool:
        return not self.warnings

    @property
    def scope(self) -> str:
        """The discount and horizon, in words."""
        if self.is_single_step:
            return "single decisions"
        steps = "no horizon" if self.horizon is None else f"over {counted(self.horizon, 'step')}"
        return f"gamma {self.gamma:g}, {steps}{', projected past the log' * self.is_projection}"

    @property
    def aim(self) -> str:
        """Which way the outcome should go, as in "raises 'spend'"."""
        return f"{'lowers' if self.is_cost else 'raises'} {self.outcome!r}"

    @property
    def level(self) -> str:
        return f"{100 * (1 - self.delta):g}%"

    def brief(self) -> str:
        """Return "0.81 [0.78, 0.84]"."""
        return f"{figure(self.value)} [{figure(self.low)}, {figure(self.high)}]"

    def report(self) -> str:
        """Return the estimate in sentences, with all its warnings and notes."""
        lines = [
            f"Value {figure(self.value)} ({self.scope}), by method {self.method}. A better policy "
            f"{self.aim}.",
            f"{self.level} {self.interval} interval: {figure(self.low)} to {figure(self.high)}.",
            f"Effective sample size {self.ess:,.1f}; {self.uncovered:.1%} of the policy's path is "
            "not in the log.",
        ]
        return "\n".join([*lines, *(f"Unreliable: {why}" for why in self.warnings), *self.notes])

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"reliable": self.reliable}

    def to_frame(self) -> pd.DataFrame:
        """Return the estimate as one row."""
        row = self.to_dict() | {"warnings": " ".join(self.warnings), "notes": " ".join(self.notes)}
        return table({name: [value] for name, value in row.items()})

    def plot(self) -> Any:
        """Draw the value and its interval."""
        return delegate("plot", self)

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        head = (
            f"Estimate({self.brief()} at {self.level}, {self.method}, {self.scope}, "
            f"{f'a cost in {self.outcome!r}, ' * self.is_cost}"
            f"effective sample size {self.ess:,.1f}, {self.uncovered:.1%} uncovered)"
        )
        return "\n".join([head, *(f"  Unreliable: {warning}" for warning in self.warnings)])


def figure(value: float) -> str:
    """Return about four significant digits, with no exponent for everyday sizes."""
    return (
        f"{value:,.0f}" if math.isfinite(value) and 1e4 <= abs(value) < 1e12 else f"{value + 0:.4g}"
    )
