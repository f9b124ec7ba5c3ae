"""One learner's curve of returns, and a safe learner's curve of risk."""

from typing import Any

import numpy as np
import pandas as pd

from rltab.core import checks
from rltab.online.result import Learned
from rltab.report.figures import BLUE, GREY, ORANGE, Picture, plain, tidy

LONGEST_WINDOW = 500
MOST_POINTS = 2000


def plot_learning(result: Learned, window: int | None = None) -> Picture:
    """Draw the mean and deviation of the last `window` returns, and any risk at the start."""
    episodes = len(result.returns)
    if window is None:
        window = min(max(episodes // 20, 1), LONGEST_WINDOW)
    window = checks.whole_number("window", window, least=1)
    shown = np.linspace(0, episodes - 1, min(episodes, MOST_POINTS)).round().astype(int)
    recent = pd.Series(result.returns).rolling(window, min_periods=1)
    mean, deviation = recent.mean().to_numpy()[shown], recent.std(ddof=0).to_numpy()[shown]
    panels = 1 if result.start_risk is None else 2
    figure = Picture(5.6 * panels, 3.6)
    axes: Any = figure.subplots(1, panels, squeeze=False)[0]
    band = np.clip([mean - deviation, mean + deviation], result.returns.min(), result.returns.max())
    axes[0].fill_between(shown + 1, *band, color=BLUE, alpha=0.2, linewidth=0)
    axes[0].plot(shown + 1, mean, color=BLUE, marker="o" if episodes == 1 else None)
    smoothing = f"\nmean ± deviation of the last {window:,}" if window > 1 else ""
    axes[0].set_ylabel(f"return{smoothing}")
    if result.start_risk is not None:
        for column, (name, colour) in enumerate([("mean", ORANGE), ("safest action", BLUE)]):
            axes[1].plot(shown + 1, result.start_risk[shown, column], color=colour, label=name)
        axes[1].set(ylabel="risk at the start", ylim=(0, 1.02))
        if (limit := getattr(result.learner, "risk_limit", None)) is not None:
            axes[1].axhline(limit, color=GREY, linestyle="--", label=f"limit, {limit:g}")
        axes[1].legend(frameon=False)
    for ax in axes:
        ax.set_xlabel("episode")
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.locator_params(axis="x", integer=True, nbins=6)
        tidy(ax)
    figure.suptitle(plain(result.learner, 60 * panels), fontsize=10)
    return figure
