"""The scores on one environment: distributions, their DKW bands, and how they give percentiles."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rltab.core.arrays import Floats
from rltab.core.checks import whole_number
from rltab.core.errors import InputError
from rltab.core.result import counted
from rltab.experiments.compare.distribution_bounds import TIE_SHARES, dkw_width, placement_values
from rltab.experiments.compare.result import Comparison
from rltab.io.schema.names import listed, shown
from rltab.report.figures import BLUE, ORANGE, Picture, plain, tidy

COLOURS = (
    *(BLUE, ORANGE, "#1b9e77", "#b0479a", "#8c564b", "#17becf"),
    *("#d62728", "#8a9a12", "#6a3d9a", "#222222", "#f08fc0", "#e0b400"),
)
DASHES = ("-", "--", "-.", ":")  # one for each line of a panel, so that equal lines both show
CHANCES = np.linspace(0, 1, 801)
SHOWN_CHANCES = np.array([0.03, 0.97])  # a few outliers would squeeze the rest into a line
BAND_TRIALS = (10, 50, 100, 1_000, 10_000)
Names = str | Sequence[str] | None


def colour_of(algorithm: int) -> str:
    """Return the colour of the algorithm at that place, the same in every plot."""
    return COLOURS[algorithm % len(COLOURS)]


def plot_quantiles(
    comparison: Comparison, environment: Any = None, algorithms: Names = None
) -> Picture:
    """Each algorithm's quantile function in its band, with a panel for each family."""
    return _families(comparison, environment, algorithms, upright=True)


def plot_cdf(comparison: Comparison, environment: Any = None, algorithms: Names = None) -> Picture:
    """Draw each algorithm's distribution function in its band."""
    return _families(comparison, environment, algorithms, upright=False)


def plot_bands(
    comparison: Comparison,
    environment: Any = None,
    algorithm: str | None = None,
    trials: Sequence[int] | None = None,
) -> Picture:
    """One algorithm's band, as some of its trials taken at random would give it."""
    j, (i, *_) = _environment(comparison, environment), _algorithms(comparison, algorithm)
    cell = comparison.scores.cell(i, j)
    if trials is None:
        trials = [*(count for count in BAND_TRIALS if 2 * count <= len(cell)), len(cell)][-4:]
    counts = sorted({whole_number("trials", count, least=1) for count in np.ravel(trials).tolist()})
    if not counts or counts[-1] > len(cell):
        raise InputError(f"trials must list numbers from 1 to {len(cell):,}, got {trials!r}")
    shuffled = np.random.default_rng(comparison.settings.seed).permutation(cell)
    figure, axes = _panels(len(counts), upright=True)
    for ax, count in zip(axes, counts, strict=True):
        _draw(ax, comparison, j, np.sort(shuffled[:count]), colour_of(i), upright=True)
        ax.set_title(counted(count, "trial"), loc="left", fontsize=10)
    _finish(figure, comparison, j, [cell], f"{plain(comparison.algorithms[i])} on ", upright=True)
    return figure


def plot_percentiles(
    comparison: Comparison, environment: Any = None, algorithms: Names = None
) -> Picture:
    """The first algorithm's scores, and what they become when mapped through each one's CDF."""
    j, chosen = _environment(comparison, environment), _algorithms(comparison, algorithms)
    chosen = chosen[: 3 if algorithms is None else len(DASHES)]
    own, name = comparison.scores.cell(chosen[0], j), plain(comparison.algorithms[chosen[0]])
    figure = Picture(9, 3.8)
    left, right = figure.subplots(1, 2, sharey=True)
    for k, dashes in zip(chosen, DASHES, strict=False):
        rival, colour = comparison.scores.cell(k, j), colour_of(k)
        left.plot(_quantiles(rival, CHANCES), CHANCES, dashes, color=colour)
        mapped = placement_values(
            _quantiles(own, CHANCES), rival, TIE_SHARES[comparison.settings.ties]
        )
        z = comparison.analysis.z[chosen[0], j, k]
        right.plot(
            CHANCES,
            mapped,
            dashes,
            color=colour,
            label=f"{plain(comparison.algorithms[k])}: {z:.2f}",
        )
        median, height = _quantiles(own, CHANCES)[len(CHANCES) // 2], mapped[len(CHANCES) // 2]
        left.plot([median, median], [0, height], ":", color="0.3", linewidth=1)
        for ax, x in ((left, median), (right, 0.5)):
            ax.plot(x, height, "o", color=colour, markersize=5)
    ends = np.array([_quantiles(comparison.scores.cell(k, j), SHOWN_CHANCES) for k in chosen])
    left.set_xlim(_padded(ends.min(), ends.max()))
    left.set(xlabel=f"score (dots: the median of {name})", ylabel="percentile")
    left.set_title(
        f"Each rival's CDF on {plain(comparison.environments[j])}", loc="left", fontsize=10
    )
    right.set_xlabel(f"the trials of {name}, from worst to best")
    right.set_title("The same scores as percentiles", loc="left", fontsize=10)
    figure.legend(
        *right.get_legend_handles_labels(), loc="outside lower center", ncols=len(chosen),
        title=f"the mean percentile of {name} against", frameon=False, fontsize=9, title_fontsize=9,
    )  # fmt: skip
    for ax in (left, right):
        tidy(ax)
    return figure


def _families(
    comparison: Comparison, environment: Any, algorithms: Names, upright: bool
) -> Picture:
    j, chosen = _environment(comparison, environment), _algorithms(comparison, algorithms)
    groups = _grouped(comparison.algorithms, sorted(chosen))
    figure, axes = _panels(len(groups), upright)
    for ax, group in zip(axes, groups, strict=True):
        cells, alone = [comparison.scores.cell(i, j) for i in group], len(group) == 1
        lines = [
            _draw(ax, comparison, j, cell, colour_of(i), upright, dashes, alone)
            for i, cell, dashes in zip(group, cells, DASHES, strict=False)
        ]
        names = [plain(comparison.algorithms[i]) for i in group]
        ax.legend(lines, names, loc="lower right" if upright else "upper left", fontsize=8)
    _finish(
        figure, comparison, j, [comparison.scores.cell(i, j) for i in chosen], "Scores on ", upright
    )
    return figure


def _grouped(names: Sequence[str], chosen: list[int]) -> list[list[int]]:
    """Put a few algorithms in each panel, keeping together names that start alike."""
    most, families = len(DASHES), dict[str, list[int]]()
    if len(chosen) <= most:
        return [chosen]
    for i in chosen:
        families.setdefault(re.sub(r"\W", "", names[i]).casefold()[:1], []).append(i)
    groups = [family for family in families.values() if len(family) > 1]
    groups.append([family[0] for family in families.values() if len(family) == 1])
    return [
        part.tolist()
        for group in filter(None, groups)
        for part in np.array_split(group, math.ceil(len(group) / most))
    ]


def _panels(count: int, upright: bool) -> tuple[Picture, list[Axes]]:
    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    figure = Picture(2.2 + 3.6 * columns, 1.2 + 2.6 * rows)
    axes = figure.subplots(rows, columns, squeeze=False, sharex=True, sharey=True).ravel()
    for place, ax in enumerate(axes):
        tidy(ax)
        ax.tick_params(labelbottom=place + columns >= count)
        if place >= count:
            ax.remove()
    labels = ("cumulative probability", "score")
    figure.supxlabel(labels[not upright], fontsize=10)
    figure.supylabel(labels[upright], fontsize=10)
    return figure, list(axes[:count])


def _draw(
    ax: Axes, comparison: Comparison, j: int, cell: Floats, colour: str, upright: bool,
    dashes: str = "-", alone: bool = True,
) -> Any:  # fmt: skip
    """Draw a sorted sample's quantiles. Past its ends the band runs to the bounds."""
    width = dkw_width(len(cell), comparison.settings.delta / comparison.scores.sizes.size)
    least, most = comparison.scores.bounds[j]
    low = np.where(width < CHANCES, _quantiles(cell, CHANCES - width), least)
    high = np.where(CHANCES + width <= 1, _quantiles(cell, CHANCES + width), most)
    if alone:  # shades that overlap would mix into grey
        fill = ax.fill_between if upright else ax.fill_betweenx
        fill(CHANCES, low, high, color=colour, alpha=0.16, linewidth=0)

    def line(scores: Floats, **style: Any) -> Any:
        points = (CHANCES, scores) if upright else (scores, CHANCES)
        return ax.plot(*points, color=colour, **style)[0]

    for edge in (low, high):
        line(edge, linewidth=0.6, alpha=0.6)
    return line(_quantiles(cell, CHANCES), linewidth=1.9, linestyle=dashes)


def _finish(
    figure: Picture, comparison: Comparison, j: int, cells: list[Floats], whose: str, upright: bool
) -> None:
    """Show the scores that were seen, since the bounds may lie far outside them."""
    least, most = min(cell[0] for cell in cells), max(cell[-1] for cell in cells)
    ranges = ((0, 1), _padded(least, most))
    figure.axes[0].set(xlim=ranges[not upright], ylim=ranges[upright])
    where = plain(comparison.environments[j], 48)
    figure.suptitle(f"{whose}{where}, with joint {comparison.confidence} DKW bands", fontsize=11)


def _padded(least: float, most: float) -> tuple[float, float]:
    margin = 0.04 * (most - least) or 0.04 * abs(most) or 1
    return least - margin, most + margin


def _quantiles(cell: Floats, chances: Floats) -> Floats:
    return cell[np.ceil(chances * len(cell)).astype(int).clip(1, len(cell)) - 1]


def _environment(comparison: Comparison, name: Any) -> int:
    """By default, the one that the game weighs most."""
    if name is None:
        return int(comparison.analysis.weights.sum(axis=1).argmax())
    return _place("environment", comparison.environments, str(name))


def _algorithms(comparison: Comparison, names: Names) -> list[int]:
    """By default all, best first."""
    chosen = [_place("algorithm", comparison.algorithms, name) for name in listed(names)]
    return chosen or comparison.order


def _place(kind: str, known: tuple[str, ...], name: str) -> int:
    if name not in known:
        raise InputError(f"there is no {kind} {name!r} among {shown(known)}")
    return known.index(name)
