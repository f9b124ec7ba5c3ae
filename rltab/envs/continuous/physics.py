"""Cart-pole, mountain car and acrobot, as Jordan and others (ICML 2020) set them."""

import math

import numpy as np
from numpy.random import Generator

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.jit import lean_kernel
from rltab.envs.instances import ContinuousInstance, Deterministic

PI = math.pi
TICK = 0.02  # seconds
TRACK, TILT, PUSH = 2.4, PI / 15, 10.0
CART_FRICTION, POLE_FRICTION = 5e-4, 2e-6
VALLEY_LEFT, SUMMIT, TOP_SPEED = -1.2, 0.5, 0.07
SWING_TICKS, TOP_SPIN, TOP_ELBOW_SPIN = 10, 4 * PI, 9 * PI
Four = tuple[float, float, float, float]


def cart_pole(
    *,
    pole_mass: float = 0.1,
    pole_length: float = 0.5,
    cart_mass: float = 1.0,
    gravity: float = 9.8,
) -> ContinuousInstance:
    """The state is (x, ẋ, θ, ω). `pole_length` is from the hinge to the pole's centre."""
    numbers = _positive(
        pole_mass=pole_mass, pole_length=pole_length, cart_mass=cart_mass, gravity=gravity
    )
    return ContinuousInstance(CART_POLE, np.array(numbers), 1000)


def mountain_car(*, power: float = 0.001, random_start: bool = True) -> ContinuousInstance:
    """The state is (x, ẋ). Actions are 0 left, 1 coast, 2 right."""
    numbers = [*_positive(power=power), 0.1 * bool(random_start)]
    return ContinuousInstance(MOUNTAIN_CAR, np.array(numbers), 5000)


def acrobot(
    *,
    mass1: float = 1.0,
    mass2: float = 1.0,
    length1: float = 1.0,
    length2: float = 1.0,
    gravity: float = 9.8,
    random_start: bool = True,
    short_last_stage: bool = False,
) -> ContinuousInstance:
    """The state is (θ₁, θ₂, ω₁, ω₂), and the torque is the action less 1.

    With `short_last_stage`, Runge-Kutta's fourth stage looks only half a tick ahead.
    """
    numbers = _positive(mass1=mass1, mass2=mass2, length1=length1, length2=length2, gravity=gravity)
    numbers += [math.radians(5) * bool(random_start), TICK / 2 if short_last_stage else TICK]
    return ContinuousInstance(ACROBOT, np.array(numbers), 2000, last_reward=0.0)


def _positive(**numbers: float) -> list[float]:
    return [checks.positive(name, value) for name, value in numbers.items()]


@lean_kernel
def _wrapped(angle: float) -> float:
    return angle if -PI <= angle < PI else (angle + PI) % (2 * PI) - PI


@lean_kernel
def _clipped(value: float, most: float) -> float:
    return min(max(value, -most), most)


def _reset_cart_pole(parameters: Floats, state: Floats, rng: Generator) -> None:
    state[0] = state[1] = state[2] = state[3] = 0.0


def _step_cart_pole(
    parameters: Floats, state: Floats, action: int, rng: Generator
) -> tuple[float, bool]:
    mass, length, gravity = parameters[0], parameters[1], parameters[3]
    total = mass + parameters[2]
    speed, angle, spin = state[1], state[2], state[3]
    sin, cos = math.sin(angle), math.cos(angle)
    force = (PUSH if action else -PUSH) - CART_FRICTION * np.sign(speed)
    force += mass * length * spin * spin * sin
    torque = gravity * sin - cos * force / total - POLE_FRICTION * spin / (mass * length)
    turning = torque / (length * (4 / 3 - mass * cos * cos / total))
    state[0] += TICK * speed
    state[1] += TICK * (force - mass * length * turning * cos) / total
    state[2] = _wrapped(angle + TICK * spin)
    state[3] += TICK * turning
    return 1.0, abs(state[2]) > TILT or abs(state[0]) >= TRACK


def _reset_mountain_car(parameters: Floats, state: Floats, rng: Generator) -> None:
    state[0], state[1] = -0.5 + parameters[1] * (2 * rng.random() - 1), 0.0


def _step_mountain_car(
    parameters: Floats, state: Floats, action: int, rng: Generator
) -> tuple[float, bool]:
    pull = parameters[0] * (action - 1) - 0.0025 * math.cos(3 * state[0])
    state[1] = _clipped(state[1] + pull, TOP_SPEED)
    state[0] += state[1]
    if state[0] < VALLEY_LEFT:
        state[0], state[1] = VALLEY_LEFT, 0.0
    return -1.0, state[0] >= SUMMIT


def _reset_acrobot(parameters: Floats, state: Floats, rng: Generator) -> None:
    state[0] = parameters[5] * (2 * rng.random() - 1)
    state[1] = parameters[5] * (2 * rng.random() - 1)
    state[2] = state[3] = 0.0


@lean_kernel
def _turned(sin: float, cos: float, by: float) -> tuple[float, float]:
    """Return the sine and cosine of an angle that is `by` further on.

    A step needs 80 such pairs, and a small turn's series is exact to rounding at a fraction of
    the library's cost.
    """
    if abs(by) > 0.5:
        s, c = math.sin(by), math.cos(by)
    else:
        u = by * by
        v = u * u
        s = (1 / 362880 - u * (1 / 39916800)) + v * (1 / 6227020800)
        s = by * ((1 - u * (1 / 6)) + v * ((1 / 120 - u * (1 / 5040)) + v * s))
        c = (1 / 40320 - u * (1 / 3628800)) + v * (1 / 479001600 - u * (1 / 87178291200))
        c = (1 - u * 0.5) + v * ((1 / 24 - u * (1 / 720)) + v * c)
    return sin * c + cos * s, cos * c - sin * s


@lean_kernel
def _turned_both(trig: Four, by1: float, by2: float) -> Four:
    return _turned(trig[0], trig[1], by1) + _turned(trig[2], trig[3], by2)


def _step_acrobot(
    parameters: Floats, state: Floats, action: int, rng: Generator
) -> tuple[float, bool]:
    m1, m2, l1, l2 = parameters[0], parameters[1], parameters[2], parameters[3]
    coupling, inertia2 = m2 * l1 * l2 / 2, m2 * l2 * l2 / 4 + 1
    inertia1 = m1 * l1 * l1 / 4 + m2 * l1 * l1 + inertia2 + 1
    weight1, weight2 = (m1 / 2 + m2) * l1 * parameters[4], m2 * l2 / 2 * parameters[4]
    angle1, angle2, spin1, spin2 = state[0], state[1], state[2], state[3]
    trig = math.sin(angle1), math.cos(angle1), math.sin(angle2), math.cos(angle2)
    for _ in range(SWING_TICKS):
        sin1, cos1, sin2, cos2 = trig
        w1, w2 = spin1, spin2
        turn1 = turn2 = gain1 = gain2 = 0.0
        for stage in range(4):  # of Runge-Kutta
            d1, d2 = inertia1 + 2 * coupling * cos2, inertia2 + coupling * cos2
            p2 = weight2 * (sin1 * cos2 + cos1 * sin2)
            p1 = weight1 * sin1 + p2 - coupling * w2 * (w2 + 2 * w1) * sin2
            elbow = action - 1 - p2 - coupling * w1 * w1 * sin2
            inverse = 1 / (d1 * inertia2 - d2 * d2)
            a1, a2 = -(inertia2 * p1 + d2 * elbow) * inverse, (d1 * elbow + d2 * p1) * inverse
            share = TICK / 3 if 0 < stage < 3 else TICK / 6
            turn1, turn2 = turn1 + share * w1, turn2 + share * w2
            gain1, gain2 = gain1 + share * a1, gain2 + share * a2
            if stage < 3:
                ahead = TICK / 2 if stage < 2 else parameters[6]
                sin1, cos1, sin2, cos2 = _turned_both(trig, ahead * w1, ahead * w2)
                w1, w2 = spin1 + ahead * a1, spin2 + ahead * a2
        trig = _turned_both(trig, turn1, turn2)
        angle1, angle2, spin1, spin2 = angle1 + turn1, angle2 + turn2, spin1 + gain1, spin2 + gain2
    state[0], state[1] = _wrapped(angle1), _wrapped(angle2)
    state[2], state[3] = _clipped(spin1, TOP_SPIN), _clipped(spin2, TOP_ELBOW_SPIN)
    is_up = -l1 * trig[1] - l2 * (trig[1] * trig[3] - trig[0] * trig[2]) > l1
    return (0.0 if is_up else -0.1), is_up


def _about_zero(*most: float) -> dict[str, Floats]:
    return {"low": -np.array(most), "high": np.array(most)}


CART_POLE = Deterministic(
    _reset_cart_pole, _step_cart_pole, n_actions=2, **_about_zero(TRACK, 10, PI / 12, PI)
)
MOUNTAIN_CAR = Deterministic(
    _reset_mountain_car, _step_mountain_car, n_actions=3,
    low=(VALLEY_LEFT, -TOP_SPEED), high=(SUMMIT, TOP_SPEED),
)  # fmt: skip
ACROBOT = Deterministic(
    _reset_acrobot, _step_acrobot, n_actions=3, **_about_zero(PI, PI, TOP_SPIN, TOP_ELBOW_SPIN)
)
