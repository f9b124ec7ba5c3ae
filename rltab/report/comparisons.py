"""A comparison's plots across environments, and the choice among all its plots."""

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from rltab.core.checks import check_choice
from rltab.core.errors import InputError
from rltab.experiments.compare.analysis import INTERVALS
from rltab.experiments.compare.notes import caveats
from rltab.experiments.compare.result import Comparison
from rltab.report import distributions
from rltab.report.comparison_tables import iqm_scale
from rltab.report.figures import GREY, Picture, plain, tidy

LABELLED_CELLS = 16  # with more algorithms than this, a number no longer fits a cell


def plot_comparison(comparison: Comparison, kind: str, choices: Mapping[str, Any]) -> Picture:
    """Draw the plot of that kind. `choices` are its keywords."""
    draw = PLOTS[check_choice("the plot", kind, tuple(PLOTS))]
    _, *known = inspect.signature(draw).parameters
    if unknown := [name for name in choices if name not in known]:
        raise InputError(
            f"the plot {kind!r} takes {', '.join(known) or 'nothing'}, not {unknown[0]}"
        )
    return draw(comparison, **choices)


def plot_aggregate(comparison: Comparison) -> Picture:
    """The scores in rank order, with a bar for each kind of interval."""
    order, kinds = comparison.order, comparison.intervals
    figure, ax = _rows([comparison.algorithms[i] for i in order], 0.2 + 0.1 * len(kinds))
    colours = list(map(distributions.colour_of, order))
    for place, ends in enumerate(kinds.values()):
        rows = np.arange(len(order)) + 0.7 * (place - (len(kinds) - 1) / 2) / len(kinds)
        low, high = ends[order].T
        ax.hlines(rows, low, high, colors=colours, lw=2.5, ls=distributions.DASHES[place])
        ax.plot(comparison.analysis.score[order], rows, "o", color="black", markersize=3.5)
    ax.set_xlabel("aggregate score: the chance of beating the rivals that are hardest to beat")
    ax.set_title(comparison.title, loc="left", fontsize=10)
    figure.legend(
        [Line2D([], [], color=GREY, lw=2.5, ls=ls) for ls in distributions.DASHES[: len(kinds)]],
        [INTERVALS[name] for name in kinds], handlelength=3.5,
        loc="outside lower center", ncols=len(kinds), frameon=False, fontsize=9,
        title=f"joint {comparison.confidence} intervals", title_fontsize=9,
    )  # fmt: skip
    return figure


def plot_iqm(comparison: Comparison) -> Picture:
    """Draw each algorithm's interquartile mean with its interval."""
    frame = comparison.iqm()
    figure, ax = _rows(frame["algorithm"], 0.3)
    colours = [distributions.colour_of(comparison.algorithms.index(a)) for a in frame["algorithm"]]
    ax.hlines(frame.index, frame["low"], frame["high"], colors=colours, linewidth=2.5)
    ax.plot(frame["iqm"], frame.index, "o", color="black", markersize=3.5)
    ax.set_xlabel(f"interquartile mean of the {iqm_scale(comparison)}")
    ax.set_title(f"IQM, with {comparison.confidence} intervals", loc="left", fontsize=10)
    if notes := caveats(comparison.notes, "iqm"):
        lines = [plain(line, 100) for note in notes for line in textwrap.wrap(note, 90)]
        figure.supxlabel("\n".join(lines), fontsize=8)
        figure.set_figheight(figure.get_figheight() + 0.15 * len(lines))
    return figure


def plot_improvement(comparison: Comparison) -> Picture:
    """A grid of the chance that a row's algorithm beats a column's."""
    order = comparison.order
    chance, low, high = comparison.analysis.part("improvement")[order][:, order].transpose(2, 0, 1)
    side = min(0.5 * len(order), 9.0)
    figure = Picture(side + 2.8, side + 1.8)
    ax = figure.add_subplot()
    own = np.eye(len(order), dtype=bool)
    image = ax.imshow(np.where(own, np.nan, chance), cmap="RdBu", vmin=0, vmax=1)
    names = [plain(comparison.algorithms[i]) for i in order]
    ax.set_xticks(range(len(order)), names, rotation=40, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(order)), names)
    ax.tick_params(length=0, labelsize=min(9, 500 / len(order)))
    ax.spines[:].set_visible(False)
    labelled = len(order) <= LABELLED_CELLS
    for i, k in np.argwhere(~own) if labelled else ():
        clear = low[i, k] > 0.5 or high[i, k] < 0.5
        ax.text(
            k, i, f"{chance[i, k]:.2f}" if clear else f"({chance[i, k]:.2f})", fontsize=8,
            ha="center", va="center", color="white" if abs(chance[i, k] - 0.5) > 0.3 else "black",
        )  # fmt: skip
    doubt = f"\nin brackets where the {comparison.confidence} interval holds 0.5" * labelled
    figure.suptitle(f"Chance that the row beats the column{doubt}", fontsize=10)
    figure.colorbar(image, shrink=0.7)
    return figure


def _rows(names: Sequence[str], height: float) -> tuple[Picture, Axes]:
    labels = [plain(name, 32) for name in names]
    figure = Picture(6.4 + 0.09 * max(map(len, labels)), 1.5 + min(height * len(names), 40))
    ax = figure.add_subplot()
    ax.set_yticks(range(len(names)), labels)
    ax.set_ylim(len(names) - 0.5, -0.5)
    tidy(ax, "x")
    return figure, ax


PLOTS: dict[str, Callable[..., Picture]] = {
    "aggregate": plot_aggregate,
    "iqm": plot_iqm,
    "improvement": plot_improvement,
    "quantiles": distributions.plot_quantiles,
    "cdf": distributions.plot_cdf,
    "bands": distributions.plot_bands,
    "percentiles": distributions.plot_percentiles,
}
