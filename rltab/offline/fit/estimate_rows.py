"""A fit's estimates in titled groups, which the summary, the page and the figure all show."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from rltab.core.result import counted
from rltab.ope.estimate import Estimate

if TYPE_CHECKING:
    from rltab.offline.fit.result import Fit

NEW = "new policy"


class Row(NamedTuple):
    """An estimate with its interval. `field` is its name in the fit, if it has one."""

    name: str
    kind: str  # "usual", "new", "gain" or "check"
    value: float
    low: float
    high: float
    field: str = ""

    @classmethod
    def of(cls, name: str, kind: str, found: Any, field: str = "") -> Row:
        return cls(name, kind, found.value, found.low, found.high, field)


class Group(NamedTuple):
    """Rows that share a scale. They are `signed` if they are differences."""

    title: str
    rows: list[Row]
    signed: bool = False
    note: str = ""


def is_single_step(fit: Fit) -> bool:
    """Say if each episode is one decision."""
    return fit.value.is_single_step or fit.estimator == "means"


def gain_word(fit: Fit) -> str:
    """Return what an improvement is called."""
    return "saving" if fit.value.is_cost else "gain"


def baseline_name(fit: Fit) -> str:
    """Return what the gain is measured against."""
    return fit.baseline_name


def measure(fit: Fit, estimate: Estimate) -> str:
    """Say what a value adds up, as in "total 'profit' per episode, over 10 steps"."""
    if is_single_step(fit):
        return f"mean {estimate.outcome!r} per decision"
    what = f"{'discounted ' * (estimate.gamma < 1)}total {estimate.outcome!r}"
    steps = f" over {counted(estimate.horizon, 'step')}" if estimate.horizon else ""
    if estimate.is_projection:
        return f"{what}{steps}, projected as if episodes ran on past the log"
    return f"{what} per episode{steps}"


def main_groups(fit: Fit) -> list[Group]:
    """Return the values and the gain. What was logged comes before what is projected."""
    against = baseline_name(fit)

    def row(name: str, kind: str, field: str) -> Row:
        return Row.of(name, kind, getattr(fit, field), field)

    values = [row(against, "usual", "baseline"), row(NEW, "new", "value")]
    gain = f"{'projected ' * fit.value.is_projection}{gain_word(fit)}"
    groups = [
        Group(measure(fit, fit.value), values),
        Group(f"{gain} of the {NEW}", [row(f"over {against}", "gain", "gain")], signed=True),
    ]
    if fit.value_over_log and fit.baseline_over_log and fit.value_over_log.horizon != fit.horizon:
        rows = [row(against, "usual", "baseline_over_log"), row(NEW, "new", "value_over_log")]
        groups.insert(0, Group(measure(fit, fit.value_over_log), rows))
    return groups


def side_groups(fit: Fit) -> list[Group]:
    """Return the estimates that the verdict does not rest on."""
    if not fit.effects:
        return []
    rows = [Row.of(f"all get {each.action}", "check", each) for each in fit.effects]
    title = f"change in {fit.value.outcome!r}, against all getting {fit.effects[0].versus}"
    note = "Each interval stands alone, and does not allow for picking the best of them."
    return [Group(title, rows, signed=True, note=note if len(rows) > 1 else "")]
