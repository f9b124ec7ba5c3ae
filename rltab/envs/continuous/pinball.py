"""Pinball (Konidaris and Barto, 2009): steer a ball among polygons to a target.

The tables are RLPy's, as Jordan and others (ICML 2020) used them.
"""

import math
from functools import cache

import numpy as np
from numpy.random import Generator

from rltab.core import checks
from rltab.core.arrays import Floats, frozen, signed, unsigned
from rltab.core.jit import lean_kernel
from rltab.core.numba_internals import trailing_zeros
from rltab.envs.instances import BuiltIn, ContinuousInstance

START, TARGET = (0.2, 0.9), (0.9, 0.2)
MOVES, TOP_SPEED, IDLE = 20, 2.0, 4
GRAZING = math.cos(math.pi / 1.99) ** 2  # a ball that leaves an edge this slowly still hits it

# Each polygon's corners, x then y, in thousandths.
BORDERS = (
    (0, 0, 0, 10, 1000, 10, 1000, 0),
    (0, 0, 10, 0, 10, 1000, 0, 1000),
    (0, 1000, 0, 990, 1000, 990, 1000, 1000),
    (1000, 1000, 990, 1000, 990, 0, 1000, 0),
)
TABLES: dict[str, tuple[tuple[int, ...], ...]] = {
    "empty": (),
    "box": ((450, 450, 550, 450, 550, 550, 450, 550),),
    "medium": (
        (334, 14, 278, 38, 368, 254, 700, 200, 764, 108, 526, 158),
        (90, 228, 242, 76, 106, 30, 22, 178),
        (34, 852, 106, 708, 332, 674, 176, 618, 28, 718),
        (450, 392, 614, 258, 734, 438),
        (294, 584, 478, 626, 482, 574, 324, 434, 350, 390, 572, 520, 588, 722, 456, 668),
    ),
    "single": (
        (350, 400, 450, 550, 430, 650, 300, 700, 450, 700, 500, 600, 450, 350),
        (200, 600, 250, 550, 150, 500, 150, 450, 200, 300, 120, 270, 75, 350, 90, 550),
        (300, 800, 600, 750, 800, 800, 800, 900, 600, 850, 300, 900),
        (800, 700, 975, 650, 750, 500, 900, 300, 700, 350, 630, 650),
        (600, 250, 300, 70, 150, 175, 150, 200, 300, 175, 600, 300),
        (750, 25, 800, 240, 725, 270, 700, 25),
    ),
}

# The parameters are these numbers, and then six runs that hold a fact about each edge.
BALL, TARGET_SIZE, NOISE, DRAG, IMPULSE, SPREAD, EDGES = range(7)
X, Y, ALONG_X, ALONG_Y, INVERSE_SQUARE, POLYGON = range(6)


def pinball(
    table: str,
    *,
    ball_radius: float = 0.02,
    target_radius: float = 0.04,
    noise: float = 0.0,
    drag: float = 0.995,
    impulse: float = 0.2,
    random_start: bool = True,
    doubled_obstacle: bool = False,
) -> ContinuousInstance:
    """The state is (x, y, ẋ, ẏ). Actions are 0 +x, 1 -y, 2 -x, 3 +y, 4 nothing.

    With `doubled_obstacle` the first obstacle is there twice, so it sends the ball straight back.
    """
    numbers = (
        checks.positive("ball_radius", ball_radius),
        checks.positive("target_radius", target_radius),
        checks.number("noise", noise, 0, 1),
        checks.number("drag", drag, 0, 1),
        checks.positive("impulse", impulse),
        0.02 * bool(random_start),
    )
    edges = _edges(table, bool(doubled_obstacle))
    return ContinuousInstance(PINBALL, np.concatenate((numbers, edges)), 1000)


@cache
def _edges(table: str, doubled_obstacle: bool) -> Floats:
    rows = []
    for polygon, flat in enumerate(BORDERS + TABLES[table] + TABLES[table][:doubled_obstacle]):
        corners = np.reshape(flat, (-1, 2)) / 1000
        for corner, along in zip(corners, np.roll(corners, -1, axis=0) - corners, strict=True):
            rows.append((*corner, *along, 1 / (along @ along), polygon))
    assert len(rows) <= 64  # a step keeps the near ones as the bits of one word
    return frozen(np.array(rows).T.ravel())


def polygons(parameters: Floats) -> list[Floats]:
    """Return the corners of each polygon of an instance."""
    edges = parameters[EDGES:].reshape(6, -1)
    return [edges[:2, edges[POLYGON] == polygon].T for polygon in np.unique(edges[POLYGON])]


def _reset(parameters: Floats, state: Floats, rng: Generator) -> None:
    state[0] = START[0] + parameters[SPREAD] * rng.standard_normal()
    state[1] = START[1] + parameters[SPREAD] * rng.standard_normal()
    state[2] = state[3] = 0.0


@lean_kernel
def _fact(parameters: Floats, fact: int, edge: int) -> float:
    return parameters[unsigned(EDGES + fact * ((parameters.size - EDGES) // 6) + edge)]


@lean_kernel
def _toward(parameters: Floats, edge: int, x: float, y: float) -> tuple[float, float]:
    """Return the way from a point to the closest point of an edge."""
    dx, dy = _fact(parameters, X, edge) - x, _fact(parameters, Y, edge) - y
    ex, ey = _fact(parameters, ALONG_X, edge), _fact(parameters, ALONG_Y, edge)
    share = min(max(-(dx * ex + dy * ey) * _fact(parameters, INVERSE_SQUARE, edge), 0.0), 1.0)
    return dx + share * ex, dy + share * ey


@lean_kernel
def _edges_within(parameters: Floats, x: float, y: float, reach: float) -> int:
    near = unsigned(0)
    for edge in range((parameters.size - EDGES) // 6):
        dx, dy = _toward(parameters, edge, x, y)
        near |= unsigned(dx * dx + dy * dy <= reach * reach) << unsigned(edge)
    return near


@lean_kernel
def _bounce(
    parameters: Floats, near: int, x: float, y: float, vx: float, vy: float
) -> tuple[float, float, bool]:
    """Return the velocity after any collision, and whether just one polygon was hit."""
    first = last = -1
    while near:
        edge = signed(trailing_zeros(near))
        near &= near - unsigned(1)
        dx, dy = _toward(parameters, edge, x, y)
        square, closing = dx * dx + dy * dy, dx * vx + dy * vy
        if square <= parameters[BALL] ** 2 and (
            closing >= 0 or closing * closing <= GRAZING * square * (vx * vx + vy * vy)
        ):
            first, last = (edge if first < 0 else first), edge
    if first < 0:
        return vx, vy, False
    if first != last:
        return -vx, -vy, _fact(parameters, POLYGON, first) == _fact(parameters, POLYGON, last)
    ex, ey = _fact(parameters, ALONG_X, first), _fact(parameters, ALONG_Y, first)
    twice = 2 * (vx * ex + vy * ey) * _fact(parameters, INVERSE_SQUARE, first)
    return twice * ex - vx, twice * ey - vy, True


@lean_kernel
def _on_table(place: float) -> float:
    return 0.95 if place > 1 else 0.05 if place < 0 else place


def _step(parameters: Floats, state: Floats, action: int, rng: Generator) -> tuple[float, bool]:
    if rng.random() < parameters[NOISE]:
        action = int(5 * rng.random())
    x, y, impulse = state[0], state[1], parameters[IMPULSE]
    vx = min(max(state[2] + impulse * ((action == 0) - (action == 2)), -TOP_SPEED), TOP_SPEED)
    vy = min(max(state[3] + impulse * ((action == 3) - (action == 1)), -TOP_SPEED), TOP_SPEED)
    # Bounces keep the speed, so no edge further off than this can be touched within the step.
    reach = parameters[BALL] * (1 + math.sqrt(vx * vx + vy * vy)) + 1e-9
    near, tick = _edges_within(parameters, x, y, reach), parameters[BALL] / MOVES
    for move in range(MOVES):
        x, y = x + vx * tick, y + vy * tick
        vx, vy, hit_one = _bounce(parameters, near, x, y, vx, vy)
        if hit_one and move == MOVES - 1:
            x, y = x + vx * tick, y + vy * tick
        if (x - TARGET[0]) ** 2 + (y - TARGET[1]) ** 2 < parameters[TARGET_SIZE] ** 2:
            state[0], state[1], state[2], state[3] = x, y, vx, vy
            return 10_000.0, True
    state[0], state[1] = _on_table(x), _on_table(y)
    state[2], state[3] = vx * parameters[DRAG], vy * parameters[DRAG]
    return (-1.0 if action == IDLE else -5.0), False


PINBALL = BuiltIn(
    _reset, _step, low=(0, 0, -TOP_SPEED, -TOP_SPEED), high=(1, 1, TOP_SPEED, TOP_SPEED),
    n_actions=5,
)  # fmt: skip
