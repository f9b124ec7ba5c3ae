"""Learning curves: a panel for each environment, and a line for each algorithm."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.special import stdtrit

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.experiments.trials.cells import pooled_curve
from rltab.experiments.trials.result import Trials
from rltab.io.schema.options import split_commas
from rltab.report.figures import Picture, plain, tidy

BANDS = {"mean": "95% intervals of the mean", "std": "one standard deviation of the trials"}
MOST_PANELS, MOST_POINTS = 48, 250
DASHES = ("-", "--", ":", "-.")
Names = Sequence[str] | str | None


def plot_curves(result: Trials, algorithms: Names, environments: Names, band: str) -> Picture:
    """Draw learning curves, with a panel for each environment. See `Trials.plot`."""
    checks.check_choice("band", band, tuple(BANDS))
    lines = _among("an algorithm", algorithms, result.algorithms)
    panels = _among("an environment", environments, result.environments)
    if len(panels) > MOST_PANELS:
        raise InputError(f"{len(panels)} environments are too many to draw; name {MOST_PANELS}")
    columns = len(panels) if len(panels) < 4 else min(math.ceil(math.sqrt(len(panels))), 6)
    rows = math.ceil(len(panels) / columns)
    figure = Picture(max(3.4 * columns, 6.4), max(2.6 * rows, 3.4) + 0.9)
    figure.set_layout_engine("constrained")
    styles: dict[str, dict[str, Any]] = {
        name: {"color": colormaps["tab10"](place % 10), "ls": DASHES[place // 10 % 4], "lw": 1.3}
        for place, name in enumerate(lines)
    }
    cells = result.pooled()
    for place, environment in enumerate(panels):
        ax = figure.add_subplot(rows, columns, place + 1)
        drawn: list[Floats] = []
        for algorithm in lines:
            if found := cells.get((algorithm, environment)):
                mean, std = pooled_curve(found)
                trials = sum(map(len, found))
                half = std if band == "std" else std * stdtrit(trials - 1, 0.975) / trials**0.5
                style = styles[algorithm]
                if any(np.array_equal(mean, other) for other in drawn):  # let its twin show through
                    style, half = style | {"ls": (0, (3, 3))}, half * np.nan
                limits = result.bounds.get(environment, (-np.inf, np.inf))
                _draw(ax, mean, np.clip([mean - half, mean + half], *limits), style)
                drawn.append(mean)
        ax.set_title(plain(environment, 36), fontsize=10, loc="left")
        ax.set_xlabel("episode" * (place + columns >= len(panels)))
        ax.set_ylabel("mean return" * (place % columns == 0))
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10]))
        tidy(ax)
    figure.legend(
        [Line2D([], [], **styles[name]) for name in lines], list(map(plain, lines)),
        loc="outside lower center", ncols=min(len(lines), max(3, 2 * columns - 1)), frameon=False,
        title=f"bands show {BANDS[band]}", title_fontsize=9,
    )  # fmt: skip
    return figure


def _among(what: str, given: Names, known: tuple[str, ...]) -> list[str]:
    names = known if given is None else [given] if isinstance(given, str) else given
    return [
        checks.check_choice(what, name, known)
        for name in split_commas(map(str, names), known) or [""]
    ]


def _draw(ax: Axes, mean: Floats, band: Floats, style: dict[str, Any]) -> None:
    # Long curves are averaged over neighbouring episodes, or they would be fuzz.
    starts = np.arange(0, len(mean), math.ceil(len(mean) / MOST_POINTS))
    sizes = np.diff(starts, append=len(mean))
    episode, mean, low, high = (
        np.add.reduceat(values, starts) / sizes
        for values in (np.arange(1.0, len(mean) + 1), mean, *band)
    )
    ax.plot(episode, mean, marker="o" * (len(mean) == 1), **style)
    ax.fill_between(episode, low, high, color=style["color"], alpha=0.15, lw=0)
