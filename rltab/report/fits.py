"""A fit, an estimate, a curve of scores and a log's coverage, as figures."""

from textwrap import fill

import numpy as np
from matplotlib.axes import Axes

from rltab.offline.diagnostics.inspection import Inspection
from rltab.offline.fit.result import Fit
from rltab.offline.learners.score_curve import ScoreCurve
from rltab.ope.estimate import Estimate
from rltab.report.figures import BLUE, GREY, Picture, axes_or_new, tidy
from rltab.report.page_charts import NAMES, Group, Row, Scale, value_groups


def plot_fit(fit: Fit) -> Picture:
    """Draw the values and the gain with their intervals, beside the candidates' scores."""
    groups = value_groups(fit)
    figure = Picture(11.5, 1.2 + 1.25 * len(groups))
    figure.set_layout_engine("constrained")
    left, right = np.ravel(figure.subfigures(1, 2, squeeze=False))
    axes = left.subplots(len(groups), height_ratios=[len(group.rows) + 0.4 for group in groups])
    for ax, group in zip(axes, groups, strict=True):
        _draw_group(ax, group)
    plot_curve(fit.curve, ax=right.add_subplot())
    failed = ", since a check failed" * any(check.withholds for check in fit.checks)
    figure.suptitle(
        f"Verdict: {fit.verdict}{failed} ({fit.value.scope}, {fit.value.level} intervals)"
    )
    return figure


def plot_estimate(estimate: Estimate) -> Picture:
    figure, ax = axes_or_new(None, 6, 1.3)
    title = f"{estimate.scope}, {estimate.level} interval{', unreliable' * (not estimate.reliable)}"
    scale = Scale.around((estimate.low, estimate.value, estimate.high))
    _draw_group(ax, Group(title, [Row(estimate.method, "new", estimate)], scale))
    return figure


def plot_curve(curve: ScoreCurve, *, ax: Axes | None = None) -> Picture:
    """Draw each cb's held-out score, and those of the other candidates."""
    figure, ax = axes_or_new(ax, 6, 3.4)
    count = sum(cb is not None for cb in curve.cbs)
    places = [place + 0.6 * (place >= count) for place in range(len(curve.scores))]
    ax.plot(places[:count], curve.scores[:count], "o-", color=GREY, markersize=5)
    ax.plot(places[count:], curve.scores[count:], "s", color=GREY, markersize=5)
    chosen = places[curve.chosen], curve.scores[curve.chosen]
    ax.plot(*chosen, "o", color=BLUE, markersize=10)
    ax.annotate("chosen", chosen, (0, 9), textcoords="offset points", ha="center", color=BLUE)
    names = [
        fill(NAMES.get(name, name), 12) if cb is None else f"{cb:g}"
        for name, cb in zip(curve.candidates, curve.cbs, strict=True)
    ]
    ax.set_xticks(places, names, fontsize=8, rotation=30 * (len(names) > 8))
    if count:
        ax.set_xlabel("cb, the weight of pessimism" + "; other methods" * (count < len(names)))
    ax.set_title("Held-out score of each candidate", fontsize=10, loc="left")
    ax.margins(0.05 if count else 1 / len(names), 0.14)
    tidy(ax, "y")
    return figure


def plot_coverage(inspection: Inspection) -> Picture:
    """Draw how many pairs were seen how often, in the states that were acted in."""
    figure, ax = axes_or_new(None, 6, 3.2)
    counts = inspection.counts[inspection.counts.any(axis=1)].ravel()
    edges = 10 ** np.arange(len(str(counts.max())))
    pairs = np.bincount(edges.searchsorted(counts, "right"))
    names = ["never", *(f"{edge:,} to\n{10 * edge - 1:,}" for edge in edges)]
    ax.bar_label(ax.bar(names, pairs, color=[GREY, *[BLUE] * len(edges)]), fmt="{:,.0f}")
    ax.set(xlabel="times seen", ylabel="state-action pairs")
    ax.locator_params(axis="y", integer=True)
    tidy(ax, "y")
    return figure


def _draw_group(ax: Axes, group: Group) -> None:
    low, high = group.scale
    for place, (_, kind, estimate) in enumerate(group.rows):
        colour = BLUE if kind in ("new", "gain") else GREY
        ends = max(estimate.low, low), min(estimate.high, high)
        ax.plot(ends, (place, place), color=colour, linewidth=6, alpha=0.35, solid_capstyle="butt")
        ax.plot(estimate.value, place, "o", color=colour)
        if kind == "gain":
            ax.axvline(0, color="0.2", linewidth=1)
    labels = [f"{row.name}\n{row.estimate.brief()}" for row in group.rows]
    ax.set_yticks(range(len(labels)), labels, fontsize=8.5)
    ax.set(xlim=(low, high), ylim=(len(labels) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0)
    ax.set_title(group.title, fontsize=10, loc="left")
    ax.spines["left"].set_visible(False)
    tidy(ax, "x")
