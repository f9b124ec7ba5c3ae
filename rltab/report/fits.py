"""A fit, an estimate, a curve of scores and a log's coverage, as figures."""

from textwrap import fill

import numpy as np
from matplotlib.axes import Axes

from rltab.offline.diagnostics.inspection import Inspection
from rltab.offline.fit.estimate_rows import Group, Row, main_groups, side_groups
from rltab.offline.fit.result import Fit
from rltab.offline.fit.wording import Wording, capitalised
from rltab.offline.learners.score_curve import ScoreCurve
from rltab.ope.estimate import Estimate
from rltab.report.figures import BLUE, GREY, Picture, axes_or_new, plain, tidy
from rltab.report.page_charts import NAMES, BudgetChart, budget_chart, scale_of
from rltab.report.page_tables import short


def plot_fit(fit: Fit) -> Picture:
    """Draw what to do and how sure that is, then each estimate with its interval."""
    words, groups = Wording(fit), main_groups(fit) + side_groups(fit)
    said = []
    if words.lists_cases:
        states = words.view.leading(4)
        said = [f"If {case.condition}: {case.action}" for case in words.view.cases(states)]
        said += [words.beyond(states)] * (len(states) < len(words.view.states)) + [""]
    said += [f"{label}: {text}" for label, text in words.facts]
    title, text = _wrapped([words.headline], 72), _wrapped(said, 112, "    ")
    heights = [0.27 * (title.count("\n") + 1), 0.185 * (text.count("\n") + 1)]
    if curve := budget_chart(fit):
        groups.pop()  # its rows, which are drawn as a curve
    sizes = [len(group.rows) + 0.2 for group in groups] + [5.0] * bool(curve)
    heights += [0.6 + 0.4 * size for size in sizes]
    figure = Picture(8.6, sum(heights) + 0.4)
    figure.set_layout_engine("constrained")
    top, middle, bottom = np.ravel(
        figure.subfigures(3, squeeze=False, height_ratios=[*heights[:2], sum(heights[2:])])
    )
    top.text(0.01, 0.95, title, va="top", fontsize=12, weight="bold")
    middle.text(0.01, 0.98, text, va="top", fontsize=9, linespacing=1.4)
    axes = bottom.subplots(len(sizes), height_ratios=sizes)
    for ax, group in zip(axes, groups, strict=False):
        draw_group(ax, group)
    if curve:
        _draw_budget(axes[-1], curve, words)
    bottom.supxlabel(f"Shading shows {fit.value.level} intervals.", fontsize=8.5)
    return figure


def _draw_budget(ax: Axes, curve: BudgetChart, words: Wording) -> None:
    spend, gain, low, high = np.array(curve.points).T
    ax.fill_between(spend, low, high, color=BLUE, alpha=0.25, linewidth=0)
    ax.plot(spend, gain, "o-", color=BLUE, markersize=4)
    ax.axhline(0, color="0.2", linewidth=1)
    if words.fit.budget and words.fit.budget.cap < curve.x.high:
        ax.axvline(words.fit.budget.cap, color="0.2", linewidth=1, linestyle="--", label="budget")
        ax.legend(frameon=False, fontsize=8.5, loc="upper left")
    ax.set_title(f"{words.gain.title()} against spend per {words.unit}", fontsize=9.5, loc="left")
    ax.tick_params(labelsize=8.5)
    tidy(ax, "y")


def _wrapped(lines: list[str], width: int, indent: str = "") -> str:
    return "\n".join(fill(plain(line, 600), width, subsequent_indent=indent) for line in lines)


def plot_estimate(estimate: Estimate) -> Picture:
    """Draw one estimate with its interval."""
    figure, ax = axes_or_new(None, 6, 1.3)
    title = f"{estimate.scope}, {estimate.level} interval{', unreliable' * (not estimate.reliable)}"
    draw_group(ax, Group(title, [Row.of(estimate.method, "new", estimate)]))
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


def draw_group(ax: Axes, group: Group) -> None:
    """Draw some estimates with their intervals."""
    low, high = scale_of(group)
    for place, row in enumerate(group.rows):
        colour = BLUE if row.kind in ("new", "gain") else GREY
        ends = max(row.low, low), min(row.high, high)
        ax.plot(ends, (place, place), color=colour, linewidth=6, alpha=0.35, solid_capstyle="butt")
        ax.plot(row.value, place, "o", color=colour)
    if group.signed:
        ax.axvline(0, color="0.2", linewidth=1)
    labels = [
        f"{plain(row.name, 44)}\n{short(row.value)} [{short(row.low)}, {short(row.high)}]"
        for row in group.rows
    ]
    ax.set_yticks(range(len(labels)), labels, fontsize=8.5)
    ax.set(xlim=(low, high), ylim=(len(labels) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0)
    ax.tick_params(axis="x", labelsize=8.5)
    ax.set_title(_wrapped([capitalised(group.title)], 76), fontsize=9.5, loc="left")
    ax.spines["left"].set_visible(False)
    tidy(ax, "x")
