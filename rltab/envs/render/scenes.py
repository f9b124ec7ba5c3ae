"""Frames of the environments whose state is continuous."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from PIL import Image, ImageDraw

from rltab.core.arrays import Floats
from rltab.envs.continuous import physics, pinball
from rltab.envs.instances import Dynamics
from rltab.envs.render.tiles import COLOURS, Pixels

Point = tuple[float, float]
FINE = 2  # drawn this much larger and scaled down, which smooths the edges
GROUND, SOLID, BODY, GOAL = (COLOURS[name] for name in ("end", "wall", "agent", "goal"))


class _Canvas:
    """A picture in the world's own units, with y upward."""

    def __init__(self, width: int, height: int, left: float, right: float, bottom: float) -> None:
        self._image = Image.new("RGB", (FINE * width, FINE * height), COLOURS["floor"])
        self._pen, self._corner = ImageDraw.Draw(self._image), (left, bottom)
        self._scale = FINE * width / (right - left)

    def _place(self, point: Point) -> Point:
        x, y = ((a - b) * self._scale for a, b in zip(point, self._corner, strict=True))
        return x, self._image.height - y

    def polygon(self, corners: Iterable[Point], colour: str) -> None:
        self._pen.polygon([self._place(corner) for corner in corners], colour)

    def disc(self, centre: Point, radius: float, colour: str) -> None:
        (x, y), r = self._place(centre), radius * self._scale
        self._pen.ellipse((x - r, y - r, x + r, y + r), colour)

    def rod(self, start: Point, end: Point, thickness: float, colour: str) -> None:
        width = round(thickness * self._scale)
        self._pen.line([self._place(start), self._place(end)], colour, width)
        for point in (start, end):
            self.disc(point, thickness / 2, colour)

    def pixels(self) -> Pixels:
        return np.array(self._image.reduce(FINE))


def _cart_pole(parameters: Floats, state: Floats) -> Pixels:
    canvas, x, angle, pole = _Canvas(600, 300, -3, 3, -0.6), state[0], state[2], 2 * parameters[1]
    canvas.rod((-physics.TRACK, -0.24), (physics.TRACK, -0.24), 0.03, GROUND)
    for end in (-physics.TRACK, physics.TRACK):
        canvas.rod((end, -0.36), (end, -0.12), 0.03, GROUND)
    canvas.polygon([(x - 0.3, -0.15), (x + 0.3, -0.15), (x + 0.3, 0.1), (x - 0.3, 0.1)], SOLID)
    for wheel in (x - 0.18, x + 0.18):
        canvas.disc((wheel, -0.15), 0.075, SOLID)
    canvas.rod((x, 0), (x + pole * math.sin(angle), pole * math.cos(angle)), 0.08, BODY)
    return canvas.pixels()


def _mountain_car(parameters: Floats, state: Floats) -> Pixels:
    def road(x: float) -> Point:
        return x, 0.35 * math.sin(3 * x)

    canvas, (flag, top) = _Canvas(600, 340, -1.26, 0.66, -0.45), road(physics.SUMMIT)
    canvas.polygon([(-1.26, -1), *map(road, np.linspace(-1.26, 0.66, 100)), (0.66, -1)], GROUND)
    canvas.rod((flag, top), (flag, top + 0.2), 0.008, SOLID)
    canvas.polygon([(flag, top + 0.2), (flag + 0.1, top + 0.165), (flag, top + 0.13)], GOAL)
    (x, y), tilt = road(state[0]), math.atan(1.05 * math.cos(3 * state[0]))

    def on_car(along: float, up: float) -> Point:
        sin, cos = math.sin(tilt), math.cos(tilt)
        return x + along * cos - up * sin, y + along * sin + up * cos

    canvas.rod(on_car(-0.04, 0.05), on_car(0.04, 0.05), 0.055, BODY)
    for wheel in (-0.035, 0.035):
        canvas.disc(on_car(wheel, 0.018), 0.018, SOLID)
    return canvas.pixels()


def _acrobot(parameters: Floats, state: Floats) -> Pixels:
    first, second = parameters[2:4]
    reach, outer = 1.1 * (first + second), state[0] + state[1]
    canvas = _Canvas(400, 400, -reach, reach, -reach)
    elbow = first * math.sin(state[0]), -first * math.cos(state[0])
    tip = elbow[0] + second * math.sin(outer), elbow[1] - second * math.cos(outer)
    canvas.rod((-reach, first), (reach, first), reach / 100, GOAL)
    canvas.rod((0, 0), elbow, reach / 16, BODY)
    canvas.rod(elbow, tip, reach / 16, BODY)
    for joint in ((0, 0), elbow):
        canvas.disc(joint, reach / 24, SOLID)
    return canvas.pixels()


def _pinball(parameters: Floats, state: Floats) -> Pixels:
    canvas = _Canvas(500, 500, 0, 1, 0)
    for corners in pinball.polygons(parameters):
        canvas.polygon(corners.tolist(), SOLID)
    canvas.disc(pinball.TARGET, parameters[pinball.TARGET_SIZE], GOAL)
    canvas.disc((state[0], state[1]), parameters[pinball.BALL], BODY)
    return canvas.pixels()


def _gauges(dynamics: Dynamics, parameters: Floats, state: Floats) -> Pixels:
    """A slider for each number, from its low to its high."""
    canvas = _Canvas(400, 40 * len(state), -0.5, 9.5, -len(state) + 0.5)
    for row, share in enumerate((state - dynamics.low) / (dynamics.high - dynamics.low)):
        canvas.rod((0, -row), (9, -row), 0.1, GROUND)
        canvas.disc((9 * min(max(share, -0.03), 1.03), -row), 0.22, BODY)
    return canvas.pixels()


def painter_of(dynamics: Dynamics) -> Callable[[Floats, Floats], Pixels]:
    """Return the function that draws these dynamics from their parameters and a state."""
    known = {
        physics.CART_POLE.step: _cart_pole,
        physics.MOUNTAIN_CAR.step: _mountain_car,
        physics.ACROBOT.step: _acrobot,
        pinball.PINBALL.step: _pinball,
    }
    return known.get(dynamics.step) or partial(_gauges, dynamics)
