"""A fit's estimates in titled groups, which the summary, the page and the figure all show."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from rltab.core.result import counted
from rltab.offline.decisions.results import LOGGED_PRACTICE, OUTCOME, BudgetPoint
from rltab.ope.estimate import Estimate, figure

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
    name = fit.baseline_name
    return name if name == LOGGED_PRACTICE or name.startswith("the ") else f"the baseline ({name})"


def unit(fit: Fit) -> str:
    """Return what a value is the mean for."""
    return "decision" if is_single_step(fit) else "episode"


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
    gains = [row(f"over {against}", "gain", "gain")]
    if fit.tailoring is not None and (fit.tailoring.reliable or fit.tailoring.low > 0):
        gains.append(row("over the best single action", "check", "tailoring"))
    groups = [
        Group(measure(fit, fit.value), values),
        Group(f"{gain} of the {NEW}", gains, signed=True),
    ]
    if fit.value_over_log and fit.baseline_over_log and fit.value_over_log.horizon != fit.horizon:
        rows = [row(against, "usual", "baseline_over_log"), row(NEW, "new", "value_over_log")]
        groups.insert(0, Group(measure(fit, fit.value_over_log), rows))
    return groups


def side_groups(fit: Fit) -> list[Group]:
    """Return the estimates that the verdict does not rest on."""
    return [*_by_subgroup(fit), *_by_action(fit), *_by_budget(fit)]


def _by_subgroup(fit: Fit) -> list[Group]:
    rows: dict[str, list[Row]] = {}
    notes: dict[str, dict[str, None]] = {}
    for column, value, episodes, gain in fit.subgroups:
        name = f"{value} ({counted(episodes, unit(fit))}{', unreliable' * (not gain.reliable)})"
        rows.setdefault(column, []).append(Row.of(name, "gain" if gain.reliable else "check", gain))
        # Other warnings give each group's own figures, and would fill the page.
        notes.setdefault(column, {}).update(dict.fromkeys(w for w in gain.warnings if OUTCOME in w))
    if any(each.gain.reliable for each in fit.subgroups):
        last = f"The {fit.gain.level} applies to all the subgroups' intervals at once."
        notes[column][last] = None
    return [
        Group(f"{gain_word(fit)} by {column!r}", own, True, " ".join(notes[column]))
        for column, own in rows.items()
    ]


def _by_action(fit: Fit) -> list[Group]:
    if not fit.effects:
        return []
    rows = [Row.of(f"all get {each.action}", "check", each) for each in fit.effects]
    title = f"change in {fit.value.outcome!r}, against all getting {fit.effects[0].versus}"
    note = "Each interval stands alone, and does not allow for picking the best of them."
    return [Group(title, rows, signed=True, note=note if len(rows) > 1 else "")]


def budget_curve(fit: Fit) -> list[BudgetPoint]:
    """Return one point for each spend, in order. Among equals the new policy's own stands."""
    points = reversed(fit.budget.curve) if fit.budget else ()
    ranked = sorted(points, key=lambda point: point.gain == fit.gain.value)
    return sorted({point.spend: point for point in ranked}.values())


def _by_budget(fit: Fit) -> list[Group]:
    if fit.budget is None:
        return []
    rows = [
        Row(figure(spend) + f" ({NEW})" * is_own, "gain" if is_own else "check", gain, low, high)
        for spend, gain, low, high in budget_curve(fit)
        for is_own in [spend == fit.budget.spend]
    ]
    note = f"Each {gain_word(fit)} is over {baseline_name(fit)}."
    return [Group(f"{gain_word(fit)} by spend per {unit(fit)}", rows, True, note)]
