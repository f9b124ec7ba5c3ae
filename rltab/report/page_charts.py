"""Where the marks of a fit's charts go."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from rltab.offline.decisions.results import BudgetPoint
from rltab.offline.fit.estimate_rows import Group, Row, budget_curve

if TYPE_CHECKING:
    from rltab.offline.fit.result import Fit

NAMES = {"behaviour cloning": "as logged", "spibb": "SPIBB"}


class Scale(NamedTuple):
    """Places numbers from 0 to 100, with a margin. What lies outside goes to the edge."""

    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float]) -> Scale:
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        is_flat = high - low <= 1e-9 * max(abs(low), abs(high))
        margin = (abs(high) / 10 or 1.0) if is_flat else (high - low) / 12
        return cls(low - margin, high + margin)

    def __call__(self, value: float) -> float:
        return round(min(max(100 * (value - self.low) / (self.high - self.low), 0), 100), 2)

    def ticks(self) -> list[float]:
        """Return a few round numbers, as Matplotlib would if saving a fit had to import it."""
        rough = (self.high - self.low) / 5
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough)
        first, last = math.ceil(self.low / step), math.floor(self.high / step)
        return [float(f"{k * step:.12g}") for k in range(first, last + 1)]


def scale_of(group: Group) -> Scale:
    """Return a scale that holds a group's intervals, and 0 if they are differences."""
    ends = [end for row in group.rows for end in (row.low, row.value, row.high)]
    return Scale.around(ends + [0.0] * group.signed)


class BudgetChart(NamedTuple):
    """The curve of gain against spend, with a scale for each."""

    points: list[BudgetPoint]
    x: Scale
    y: Scale


def budget_chart(fit: Fit) -> BudgetChart | None:
    """Return the budget's curve, if it has more than one point."""
    if len(points := budget_curve(fit)) < 2:
        return None
    ends = [end for point in points for end in (point.low, point.high)]
    return BudgetChart(points, Scale.around(p.spend for p in points), Scale.around([0.0, *ends]))


def candidates(fit: Fit) -> list[Group]:
    """Return the score of each candidate policy, if the log could compare them."""
    curve, rows = fit.curve, []
    if len(curve.scores) < 2 or not fit.value.reliable or not all(map(math.isfinite, curve.scores)):
        return []
    for place, (name, cb, score) in enumerate(
        zip(curve.candidates, curve.cbs, curve.scores, strict=True)
    ):
        name, is_chosen = (
            NAMES.get(name, name) if cb is None else f"cb {cb:g}",
            place == curve.chosen,
        )
        rows.append(
            Row(
                name + " (chosen)" * is_chosen, "new" if is_chosen else "check", score, score, score
            )
        )
    note = "The best score wins only if its lead is clear of the noise. Being chosen flatters it."
    return [Group("each candidate's score", rows, note=note)]
