"""Figures."""

from rltab.report.animation import Animation, animate
from rltab.report.boards import plot_values, plot_visits
from rltab.report.solutions import plot_convergence, plot_solution

__all__ = [
    "Animation",
    "animate",
    "plot_convergence",
    "plot_solution",
    "plot_values",
    "plot_visits",
]
