"""A chart by state, for a model that has no board."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.core.mdp import MDP
from rltab.core.policy import Policy
from rltab.report.figures import plain, tidy

MOST_BARS = 30
MOST_POINTS = 20_000
MOST_COLOURS = 8


def draw_by_state(
    ax: Axes, mdp: MDP | Policy, numbers: Floats | None, policy: Policy | None, name: str
) -> None:
    """Draw each live state's number, coloured by its action: as bars, or as points if many."""
    if numbers is None:
        if policy is None:
            raise InputError("this model has no board to draw; give values or a policy to plot")
        numbers, name = policy.actions.astype(float), "action"
    states = np.flatnonzero(
        np.isfinite(numbers) & (True if mdp.terminal is None else ~mdp.terminal)
    )
    stride = max(1, -(-len(states) // MOST_POINTS))
    states = states[::stride]
    has_bars = len(states) <= MOST_BARS and name != "action"
    places = np.arange(len(states)) if has_bars else states
    drawn: list[Any] = []
    names = []
    for chosen, label, colour in _groups(mdp, policy, states):
        if has_bars:
            drawn.append(ax.bar(places[chosen], numbers[states[chosen]], color=colour))
        else:
            dots = places[chosen], numbers[states[chosen]], 14 if len(states) < 2000 else 3
            drawn.append(ax.scatter(*dots, color=colour, linewidths=0, rasterized=True))
        names.append(label)
    if has_bars:
        labels = [plain(mdp.state_labels[int(state)]) for state in states]
        is_long = sum(map(len, labels)) > 60
        ax.set_xticks(places, labels, rotation=45 * is_long, ha="right" if is_long else "center")
    ax.set_xlabel("state" if stride == 1 else f"state (one in {stride:,} shown)")
    ax.set_ylabel(name)
    tidy(ax, None)
    if policy is not None and drawn:
        ax.legend(
            drawn, names, title="action", frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
        )


def _groups(
    mdp: MDP | Policy, policy: Policy | None, states: np.ndarray
) -> list[tuple[np.ndarray, str, object]]:
    """Return a mask, a name and a colour for each of the commonest actions, and for the rest."""
    palette = colormaps["tab10"]([0, 1, 2, 3, 4, 5, 6, 9])
    if policy is None:
        return [(np.ones(len(states), bool), "", palette[0])]
    actions = policy.actions[states]
    used, counts = np.unique(actions, return_counts=True)
    common = np.sort(used[np.argsort(-counts, kind="stable")[:MOST_COLOURS]])
    groups: list[tuple[np.ndarray, str, object]] = [
        (actions == action, plain(mdp.action_labels[int(action)]), colour)
        for action, colour in zip(common, palette, strict=False)
    ]
    if (rest := ~np.isin(actions, common)).any():
        groups.append((rest, "others", "#b8b8b8"))
    return groups
