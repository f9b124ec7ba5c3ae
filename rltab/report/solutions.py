"""A solution and how the solver came to it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rltab.core.solution import Solution
from rltab.report.boards import board_inches, model_and_board, plot_values
from rltab.report.figures import Picture, axes_or_new, tidy
from rltab.report.states import draw_by_state


def plot_convergence(solution: Solution, *, ax: Axes | None = None) -> Picture:
    """Draw the largest change that each iteration made to the values."""
    figure, ax = axes_or_new(ax, 5, 3.4)
    changes = np.array(solution.history, float)
    rounds = np.arange(1, len(changes) + 1)
    moved = changes > 0
    if moved.any():
        # A log scale has no 0, so no change is drawn where rounding would leave one.
        shown = np.where(moved, changes, min(1e-16 * changes.max(), changes[moved].min()))
        ax.semilogy(rounds, shown, "o-" if len(changes) <= 60 else "-", markersize=4)
        if not moved.all():
            ax.plot(rounds[~moved], shown[~moved], "o", color="C0", mfc="white", label="no change")
            ax.legend(frameon=False, loc="lower left")
    else:
        ax.set_yticks([])
        note = "no value had to change" if len(changes) else "no changes were recorded"
        ax.text(0.5, 0.5, note, ha="center", transform=ax.transAxes)
    ax.set(
        xlabel="iteration", ylabel="largest change in value", xlim=(0.5, max(len(rounds), 1) + 0.5)
    )
    ax.locator_params(axis="x", integer=True, min_n_ticks=1, nbins=6)
    ax.set_title(f"{solution.method}\nerror at most {solution.error_bound:.1e}", fontsize=10)
    tidy(ax)
    return figure


def plot_solution(solution: Solution, env: Any = None) -> Picture:
    """Draw the values and the policy, on the environment's board if any, beside the convergence."""
    board = None if env is None else model_and_board(env)[1]
    width, height = (6.0, 3.6) if board is None else board_inches(board)
    figure = Picture(width + 5.4, max(height, 2.6) + 0.9)
    figure.set_layout_engine("constrained", wspace=0.04)
    left, right = figure.subplots(1, 2, width_ratios=(width, 3.2))
    if board is None:
        draw_by_state(
            left, solution.policy, solution.objective.shown(solution.V), solution.policy, "value"
        )
    else:
        plot_values(env, solution, ax=left)
    right.set_box_aspect(min(max(height, 2.6) / 3.2, 1.1))
    steps = "" if solution.horizon is None else f", {solution.horizon:,} steps"
    title = f"value from the start {solution.start_value:.6g} (γ = {solution.gamma:g}{steps})"
    left.set_title(title, fontsize=10)
    plot_convergence(solution, ax=right)
    return figure
