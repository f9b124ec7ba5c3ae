"""A sweep's panels: each metric against the number of episodes, with bands over runs."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from rltab.core.result import counted
from rltab.experiments.sweep.result import METHODS, TITLES, Sweep
from rltab.report.figures import BLUE, ORANGE, Picture, plain, tidy

COLOURS = dict(zip(METHODS, (ORANGE, BLUE), strict=True))
POINTS = 30  # more sizes than this are pooled with their neighbours, or the lines would be fuzz
BAND = (10, 90)


def plot_sweep(sweep: Sweep) -> Picture:
    """Draw four metrics against the number of episodes, with bands over the runs."""
    figure = Picture(10, 6.8)
    figure.set_layout_engine("constrained")
    axes = figure.subplots(2, 2, sharex=True)
    _draw(axes.ravel(), sweep)
    for ax in axes[1]:
        ax.set_xlabel("episodes")
    about = f"{counted(sweep.runs, 'run')}, γ = {sweep.gamma:g}, {sweep.scoring}"
    figure.suptitle(f"{plain(sweep.name, 90)}\n{about}", fontsize=11)
    _legend(figure, axes[0, 1], len(sweep.episodes))
    return figure


def plot_study(sweeps: Sequence[Sweep]) -> Picture:
    """Draw a row of those four panels for each dataset."""
    figure = Picture(13, 2.3 * len(sweeps) + 0.8)
    figure.set_layout_engine("constrained")
    axes = figure.subplots(len(sweeps), 4, squeeze=False)
    for row, sweep in zip(axes, sweeps, strict=True):
        _draw(row, sweep)
        name = plain(sweep.name.rpartition("/")[2])
        row[0].set_ylabel(f"{name}\n(estimated)" if sweep.is_estimated else name, weight="bold")
    for ax in axes[-1]:
        ax.set_xlabel("episodes")
    _legend(figure, axes[0, 1], max(len(sweep.episodes) for sweep in sweeps))
    return figure


def _legend(figure: Picture, ax: Axes, sizes: int) -> None:
    pooled = "; neighbouring sizes are pooled" * (sizes > POINTS)
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False,
        title=f"means, and bands that hold the middle {BAND[1] - BAND[0]}% of runs{pooled}",
        title_fontsize=9,
    )  # fmt: skip


def _draw(axes: Sequence[Axes], sweep: Sweep) -> None:
    sizes = sweep.episodes
    groups = np.arange(len(sizes))[:, None].tolist()
    if len(sizes) > POINTS:
        edges = sizes.searchsorted(np.geomspace(sizes[0], sizes[-1], POINTS + 1)[1:-1])
        groups = [group for group in np.split(np.arange(len(sizes)), edges) if len(group)]
    x = [sizes[group].mean() for group in groups]
    best = "best in the held-out model" if sweep.is_estimated else "optimal"
    for ax, metric in zip(axes, sweep.panels, strict=True):
        for method, colour in COLOURS.items():
            pooled = [getattr(sweep, method)[metric][:, group] for group in groups]
            low, high = np.array([np.percentile(values, BAND) for values in pooled]).T
            ax.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
            style = "o-" if len(x) <= 12 else "-"
            means = [values.mean() for values in pooled]
            ax.plot(x, means, style, color=colour, markersize=4, label=method)
        if metric == "value_error":
            ax.set_ylim(bottom=0)
        else:
            ax.axhline(sweep.optimal[metric], color="0.25", ls="--", lw=1, label=best)
        if metric == "fall_rate":
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        if sizes[-1] >= 10 * sizes[0]:
            ax.set_xscale("log")
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
            ax.xaxis.set_minor_formatter(NullFormatter())
        against = f" against the {'held-out' if sweep.is_estimated else 'optimal'} V"
        ax.set_title(TITLES[metric] + against * (metric == "value_error"), fontsize=10, loc="left")
        tidy(ax)
