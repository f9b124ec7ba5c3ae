"""Where the marks of a fit's charts go: the intervals of its values, and its curve of scores."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rltab.ope.estimate import Estimate

if TYPE_CHECKING:
    from rltab.offline.fit.result import Fit

NAMES = {"behaviour cloning": "as logged", "spibb": "SPIBB"}
WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 760, 240, 64, 24, 52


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
        rough = (self.high - self.low) / 6
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough)
        first, last = math.ceil(self.low / step), math.floor(self.high / step)
        return [float(f"{k * step:.12g}") for k in range(first, last + 1)]


class Row(NamedTuple):
    name: str
    kind: str  # "usual", "new", "gain" or "check"
    estimate: Estimate


class Group(NamedTuple):
    title: str
    rows: list[Row]
    scale: Scale


def value_groups(fit: Fit) -> list[Group]:
    """Return the estimates in groups that each share a scale."""

    def group(title: str, rows: list[Row], *also: float) -> Group:
        shown = [row.estimate for row in rows]
        ends = [end for each in shown for end in (each.low, each.value, each.high)]
        return Group(title, rows, Scale.around([*ends, *also]))

    values = [Row("Current practice", "usual", fit.baseline), Row("New policy", "new", fit.value)]
    if not fit.estimator.endswith("weights") and fit.doubly_robust and fit.doubly_robust.reliable:
        values.append(Row("Cross-check, doubly robust", "check", fit.doubly_robust))
    total = "Projected" if fit.value.is_projection else "Total"
    groups = [
        group(f"{total} {fit.value.outcome} of an episode", values),
        group(
            "The difference, paired",
            [Row("Saving" if fit.value.is_cost else "Gain", "gain", fit.gain)],
            0.0,
        ),
    ]
    if fit.value_over_log and fit.baseline_over_log and fit.value_over_log.horizon != fit.horizon:
        rows = [
            Row("Current practice", "usual", fit.baseline_over_log),
            Row("New policy", "new", fit.value_over_log),
        ]
        groups.append(group(f"Over the {fit.value_over_log.horizon:,} steps logged", rows))
    return groups


def curve_chart(fit: Fit) -> dict[str, Any] | None:
    """Return the points of the cb curve and of the other candidates, unless none was scored."""
    curve = fit.curve
    if not np.isfinite(curve.scores).all():
        return None
    scale, step = Scale.around(curve.scores), (WIDTH - LEFT) / (len(curve.scores) + 0.5)

    def height(score: float) -> float:
        return round(HEIGHT - BOTTOM - scale(score) * (HEIGHT - BOTTOM - TOP) / 100, 1)

    points = [
        {
            "x": round(LEFT + step * (place + 0.5 + 0.5 * (cb is None)), 1),
            "y": height(score),
            "name": NAMES.get(name, name) if cb is None else f"{cb:g}",
            "score": score,
            "on_curve": cb is not None,
            "chosen": place == curve.chosen,
        }
        for place, (name, cb, score) in enumerate(
            zip(curve.candidates, curve.cbs, curve.scores, strict=True)
        )
    ]
    ticks = [(tick, height(tick)) for tick in scale.ticks()]
    return {"points": points, "ticks": ticks, "size": (WIDTH, HEIGHT), "left": LEFT}
