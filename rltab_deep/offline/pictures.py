"""Figures of saved metrics."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from rltab.report.figures import GREY, Picture, plain
from rltab_deep.offline.summary import REFERENCES, Metrics

MOST_LABELLED_ACTIONS = 12


def plot_scores(totals: Metrics) -> Picture:
    """Draw agreement, value and the losses, with a standard deviation over seeds."""
    picture = Picture(13, 4.2)
    left, middle, right = picture.subplots(1, 3)
    rows = totals["learners"]
    places = np.arange(len(rows))
    colours = {name: f"C{place}" for place, name in enumerate(totals["losses"])}
    shades = [colours.get(row["learner"], GREY) for row in rows]

    def column(name: str) -> Any:
        return np.array([row[name] for row in rows], float)

    spread = 100 * np.nan_to_num(column("agreement_std"))
    left.barh(places, 100 * column("agreement"), xerr=spread, color=shades)
    for (key, title), style in zip(REFERENCES.items(), (":", "--", "-"), strict=True):
        if (share := totals["audit"]["references"].get(key)) is not None:
            left.axvline(100 * share, color="black", linestyle=style, linewidth=1, label=title)
    left.set_title("Agreement with held-out actions (%)")
    if np.isfinite(column("estimate")).any():
        middle.hlines(places, column("low"), column("high"), shades, linewidth=2)
        middle.scatter(column("estimate"), places, c=shades, label="estimate, 95% interval")
    if np.isfinite(true := column("true_value")).any():
        spread = np.nan_to_num(column("true_value_std"))
        middle.errorbar(true, places + 0.22, xerr=spread, fmt="kx", lw=1, label="true value")
    middle.set_title(f"Value at gamma {totals['gamma']:g}")
    for axes in (left, middle):
        axes.set(yticks=places, ylim=(len(rows) - 0.4, -0.6))
        axes.set_yticklabels([row["learner"] for row in rows])
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.08), ncols=2, frameon=False)
        else:
            axes.text(0.5, 0.5, "not estimated", ha="center", transform=axes.transAxes)
    for name, losses in totals["losses"].items():
        right.semilogy(np.arange(len(losses)) + 1, losses, ".-", color=colours[name], label=name)
    right.set(title="Training loss", xlabel="epoch")
    right.xaxis.set_major_locator(MaxNLocator(integer=True))
    if totals["losses"]:
        right.legend(frameon=False)
    return picture


def plot_confusions(run: Metrics) -> Picture:
    """Draw each learner's counts of logged against chosen actions, shaded by share of the row."""
    scores = {name: score for name, score in run["scores"].items() if "confusion" in score}
    actions = [plain(action, 12) for action in run["audit"]["actions"]]
    lines = max(1, -(-len(scores) // 4))
    picture = Picture(13, 3.4 * lines)
    for place, (name, score) in enumerate(scores.items()):
        axes, counts = picture.add_subplot(lines, 4, place + 1), np.array(score["confusion"])
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set(title=f"{name}: {score['agreement']:.1%}", xlabel="chosen", ylabel="logged")
        if len(actions) > MOST_LABELLED_ACTIONS:
            continue
        axes.set_xticks(range(len(actions)), actions, rotation=45 * (len("".join(actions)) > 24))
        axes.set_yticks(range(len(actions)), actions)
        for (row, column), count in np.ndenumerate(counts):
            ink, size = "white" if shares[row, column] > 0.6 else "black", 11 - len(actions) / 2
            axes.text(column, row, str(count), ha="center", va="center", color=ink, size=size)
    return picture
