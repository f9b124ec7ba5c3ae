"""Heat maps on a board: values under a policy's arrows, and visit counts."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm, Normalize, to_rgb
from matplotlib.ticker import LogLocator, NullFormatter

from rltab.core import checks
from rltab.core.arrays import Codes, Floats
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.policy import Policy
from rltab.envs.grid.board import CELL_NAMES, FLOOR, OFFSETS, Board
from rltab.envs.render.tiles import COLOURS
from rltab.envs.tabular.behaviour import model_of, policy_in
from rltab.report.figures import Picture, axes_or_new
from rltab.report.states import draw_by_state

MOST_ARROWS = 60  # along a side; past it, an arrow stands for a block of cells
MOST_NUMBERS = 20
MOST_WALL_LINES = 150
INK = "#1b1f27"
# Neither scale has the green of a goal, the red of a hole or the grey of a wall.
VALUE_COLOURS = LinearSegmentedColormap.from_list(
    "values", ["#4a4fa8", "#6f9bd8", "#c5e1ee", "#fdf6d0", "#f9cf58"]
)
VISIT_COLOURS = LinearSegmentedColormap.from_list(
    "visits", colormaps["BuPu"](np.linspace(0.12, 0.95))
)
KIND_COLOURS = {**COLOURS, "hole": "#c0392b"}


def plot_values(
    env: Any, values: Any = None, policy: Any = None, *, ax: Axes | None = None
) -> Picture:
    """Draw values (an array or a solution) as a heat map, under a policy's arrows.

    A solution brings its own policy. A model with no board gets a chart by state.

    A random policy gets an arrow for each action. Past 60 cells a side, an arrow shows the mean
    direction of a block of cells, and a maze gets none.
    """
    mdp, board = model_and_board(env)
    if hasattr(values, "V"):
        policy = values.policy if policy is None else policy
        values = _in_codes_of(mdp, values.policy, values.V)
    elif values is not None:
        values = checks.finite_floats("values", values, (mdp.n_states,))
    return _draw(mdp, board, values, policy, "value", ax)


def plot_visits(env: Any, visits: Any, policy: Any = None, *, ax: Axes | None = None) -> Picture:
    """Draw how often each state was acted in, given a log or counts, (S,) or (S, A)."""
    mdp, board = model_and_board(env)
    if isinstance(visits, Log):
        counts = np.bincount(visits.state, minlength=visits.n_states)
        counts = np.nan_to_num(_in_codes_of(mdp, visits, counts))
    else:
        shape = mdp.R.shape if np.ndim(visits) == 2 else (mdp.n_states,)
        counts = checks.finite_floats("visits", visits, shape).reshape(mdp.n_states, -1).sum(axis=1)
    return _draw(mdp, board, counts, policy, "visits", ax)


def model_and_board(env: Any) -> tuple[MDP, Board | None]:
    """Return an environment's model, and its board if actions are directions on one."""
    inner: Any = getattr(env, "unwrapped", None)
    if not hasattr(inner, "board"):
        return model_of(env), None
    return inner.move_model, inner.board if inner.board.directions else None


def _in_codes_of(mdp: MDP, source: Log | Policy, by_state: Any) -> Floats:
    """Match numbers to the model's states by label, with NaN for states that they lack."""
    codes = match_labels(mdp.state_labels, source.state_labels)
    return np.where(codes >= 0, by_state[codes], np.nan)


def match_labels(wanted: Labels, among: Labels) -> Codes:
    """Return the code in `among` of each wanted state, or -1."""
    if wanted == among:
        return np.arange(len(wanted), dtype=np.int32)
    if not ((codes := among.codes_of(wanted)) >= 0).any():
        raise InputError(f"these are not the same states: {wanted} and {among}")
    return codes


def board_inches(board: Board) -> tuple[float, float]:
    """Return the width and height at which to draw a board."""
    rows, columns = board.shape
    cell = min(0.85, 9 / columns, 7 / rows)
    return max(cell * columns, 1.5), max(cell * rows, 1.0)


def _draw(
    mdp: MDP, board: Board | None, numbers: Floats | None, policy: Any, name: str, ax: Axes | None
) -> Picture:
    aligned = None if policy is None else policy_in(mdp, policy)
    if board is None:
        figure, ax = axes_or_new(ax, 7.5, 4)
        draw_by_state(ax, mdp, numbers, aligned, name)
        return figure
    width, height = board_inches(board)
    figure, ax = axes_or_new(ax, width + 1.4, height + 0.6)
    colours = np.array([to_rgb(KIND_COLOURS[kind]) for kind in CELL_NAMES], np.float32)[board.cells]
    laid = np.full(board.shape, np.nan) if numbers is None else board.spread(numbers, np.nan)
    known = (board.cells == FLOOR) & ((laid > 0) if name == "visits" else np.isfinite(laid))
    if known.any():
        scale = _colour_bar(ax, board, laid[known], name)
        colours[known] = scale.to_rgba(laid[known])[:, :3]
    is_large = max(board.shape) > 400
    ax.imshow(colours, interpolation="antialiased" if is_large else "nearest")
    ink = np.where(colours @ [0.3, 0.59, 0.11] < 0.45, "white", INK)
    points = 72 * width / board.shape[1]  # the side of a cell
    has_numbers = known.any() and max(board.shape) <= MOST_NUMBERS
    if has_numbers:
        _write_numbers(ax, laid, known, ink, points, 0.0 if aligned is None else 0.29)
    if aligned is not None:
        _draw_arrows(ax, board, aligned, ink, -0.12 * has_numbers)
    _draw_features(ax, board, points)
    ax.set(xlim=(-0.5, board.shape[1] - 0.5), ylim=(board.shape[0] - 0.5, -0.5))
    ax.locator_params(integer=True, min_n_ticks=1)
    ax.tick_params(length=0, labelsize=8, labelcolor="#666666")
    return figure


def _colour_bar(ax: Axes, board: Board, shown: Floats, name: str) -> ScalarMappable:
    low, high = shown.min(), shown.max()
    # A few cut-off cells, worth far less than the rest, should not use up the colours.
    fifth = np.quantile(shown, 0.05, method="lower")
    is_cut = name != "visits" and fifth - low > high - fifth > 0
    low = fifth if is_cut else low
    if high - low <= 1e-9 * abs(high):
        low, high = low - 0.5, high + 0.5
    is_wide = name == "visits" and low > 0 and high > 30 * low
    norm = LogNorm(max(low, high * 1e-7), high, clip=True) if is_wide else Normalize(low, high)
    scale = ScalarMappable(norm, VISIT_COLOURS if name == "visits" else VALUE_COLOURS)
    width = board_inches(board)[0]
    place = ax.inset_axes((1 + 0.12 / width, 0, 0.16 / width, 1))
    bar = ax.figure.colorbar(scale, cax=place, label=name, extend="min" if is_cut else "neither")
    if is_wide:
        bar.set_ticks(LogLocator())
        place.yaxis.set_major_formatter(lambda number, _: f"{number:,.10g}")
        place.yaxis.set_minor_formatter(NullFormatter())
    place.tick_params(labelsize=8)
    place.spines[:].set_visible(False)
    return scale


def _write_numbers(
    ax: Axes, laid: Floats, known: Any, ink: Any, points: float, drop: float
) -> None:
    largest = np.abs(laid[known]).max()
    is_whole = (laid[known] % 1 == 0).all()
    decimals = 0 if is_whole or largest >= 100 else 1 if largest >= 10 else 2
    form = f".{decimals}f" if 0.05 <= largest < 1e5 else ".2g"
    for row, column in np.argwhere(known):
        ax.text(
            column, row + drop, format(laid[row, column], form).replace("-", "−"), ha="center",
            va="center", color=ink[row, column], fontsize=min(10, 0.24 * points), in_layout=False,
        )  # fmt: skip


def _draw_arrows(ax: Axes, board: Board, policy: Policy, ink: Any, lift: float) -> None:
    acts = board.kinds == FLOOR
    if policy.fallback is not None:
        acts &= ~policy.fallback
    places, probs = board.positions[acts], policy.probs[acts]
    ways = np.array([OFFSETS[way] for way in board.directions], float)
    block = -(-max(board.shape) // (MOST_ARROWS // 2)) if max(board.shape) > MOST_ARROWS else 1
    if not len(places) or (block > 1 and board.family == "maze"):
        return  # a maze's turns have no useful mean
    pivot, length = "middle", 0.46 if lift else 0.62
    if block > 1:
        keys = (places[:, 0] // block) * board.shape[1] + places[:, 1] // block
        counts = np.bincount(keys)
        sums = np.array([np.bincount(keys, part) for part in (*places.T, *(probs @ ways).T)])
        means = (sums[:, counts > 0] / counts[counts > 0]).T
        places, moves = means[:, :2], means[:, 2:] * 0.8 * block
    elif policy.mixture is None or np.isin(probs, (0, 1)).all():
        moves = length * probs @ ways
    else:  # an arrow for each action, from the middle, as long as the root of its chance
        state, action = np.nonzero(probs > 0.01)
        places, pivot = places[state], "tail"
        moves = 0.8 * length * np.sqrt(probs[state, action])[:, None] * ways[action]
    ax.quiver(
        places[:, 1], places[:, 0] + lift, moves[:, 1], moves[:, 0], pivot=pivot,
        color=ink[tuple(np.rint(places).astype(int).T)], angles="xy", scale_units="xy", scale=1,
        units="xy", width=(0.06 if lift else 0.08) * block * (0.5 if pivot == "tail" else 1),
        headwidth=3.8, headlength=3.6, headaxislength=3.2, minlength=0.5,
    )  # fmt: skip


def _draw_features(ax: Axes, board: Board, points: float) -> None:
    """Mark goals, holes and starts, and draw a maze's walls."""
    for kind, marker in (("goal", "*"), ("hole", "X"), ("cliff", "X")):
        rows, columns = np.nonzero(board.cells == CELL_NAMES.index(kind))
        size = (0.7 if kind == "goal" else 0.42) * points
        if points >= 8:
            ax.scatter(columns, rows, size**2, "white", marker=marker, linewidths=0, zorder=3)
        elif kind == "goal" and len(rows) <= 20:  # too small to see, so drawn larger than life
            ax.scatter(
                columns, rows, 220, COLOURS["goal"], marker="*", edgecolors="white", zorder=4,
                clip_on=False,
            )  # fmt: skip
    rows, columns = np.nonzero(board.marked_starts)
    ax.scatter(
        columns, rows, max(0.84 * points, 8) ** 2, "none", marker="s", edgecolors=COLOURS["start"],
        linewidths=2, zorder=4, clip_on=False, in_layout=False,
    )  # fmt: skip
    if board.wall_right is not None and board.wall_below is not None:
        if max(board.shape) > MOST_WALL_LINES:
            return
        right = np.argwhere(board.wall_right)[:, None, ::-1] + np.array([[0.5, -0.5], [0.5, 0.5]])
        below = np.argwhere(board.wall_below)[:, None, ::-1] + np.array([[-0.5, 0.5], [0.5, 0.5]])
        width = max(0.5, points / 14)
        lines = LineCollection(
            [*right, *below], colors=INK, linewidths=width, capstyle="projecting"
        )
        ax.add_collection(lines)
        ax.spines[:].set(linewidth=width, color=INK)
