"""The 15 environments of Jordan and others (ICML 2020), and what each trial draws for them."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

from numpy.random import Generator

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.envs.continuous import physics
from rltab.envs.continuous.pinball import pinball
from rltab.envs.grid import lattices
from rltab.envs.instances import ContinuousInstance, Instance
from rltab.envs.task import Parameters, Task

SUITES = ("jordan2020",)
Built = ContinuousInstance | lattices.SlipperyLattice
Distribution = Callable[[float], float]  # of a uniform draw


class TaskRecipe(NamedTuple):
    """How to build one of the 15 tasks, and the length and range of returns of a trial."""

    build: Callable[..., Built]  # takes each parameter and variant by name
    episodes: int
    bounds: tuple[float, float]
    drawn: Mapping[str, Distribution]
    published: Mapping[str, Any]  # the settings under which the paper's figures were made


def _uniform(low: float, high: float) -> Distribution:
    return lambda draw: low + (high - low) * draw


def _chain(length: int, *, slip: float) -> lattices.SlipperyLattice:
    return lattices.SlipperyLattice(lattices.chain(length), slip)


def _grid(side: int, *, slip: float, slip_sideways: bool = True) -> lattices.SlipperyLattice:
    return lattices.SlipperyLattice(lattices.grid(side, bool(slip_sideways)), slip)


def _lattice_benchmarks() -> dict[str, TaskRecipe]:
    found, slip = {}, {"slip": _uniform(0, 0.25)}
    for n in (10, 50):
        bounds = 1 - lattices.STEPS_PER_STATE * n, 2 - n
        found[f"chain{n}d"] = TaskRecipe(partial(_chain, n, slip=0.0), 100, bounds, {}, {})
        found[f"chain{n}s"] = TaskRecipe(partial(_chain, n, slip=0.2), 100, bounds, slip, {})
    for n in (5, 10):
        bounds, published = (-lattices.STEPS_PER_STATE * n * n, 2 - 2 * n), {"slip_sideways": False}
        found[f"gw{n}d"] = TaskRecipe(partial(_grid, n, slip=0.0), 100, bounds, {}, {})
        found[f"gw{n}s"] = TaskRecipe(partial(_grid, n, slip=0.2), 100, bounds, slip, published)
    return found


def _pinball(table: str, episodes: int, **published: bool) -> TaskRecipe:
    drawn = {
        "ball_radius": _uniform(0.018, 0.022),
        "target_radius": _uniform(0.036, 0.044),
        "noise": _uniform(0, 0.25),
        "drag": lambda draw: 1 - math.pow(10, 2 * draw - 3),
        "impulse": _uniform(0.1, 0.3),
    }
    variants = {"random_start": False, **published}
    return TaskRecipe(partial(pinball, table), episodes, (-5000, 10_000), drawn, variants)


_GRAVITY = {"gravity": _uniform(8, 10)}
_CART_POLE = {
    "pole_mass": _uniform(0.025, 0.25),
    "pole_length": _uniform(0.1, 1),
    "cart_mass": _uniform(0.1, 5),
}
_LINKS = dict.fromkeys(("mass1", "mass2", "length1", "length2"), _uniform(0.8, 1.2))

DISCRETE = _lattice_benchmarks()
CONTINUOUS = {
    "cartpole_d": TaskRecipe(physics.cart_pole, 100, (1, 1000), _CART_POLE | _GRAVITY, {}),
    "mntcar_d": TaskRecipe(
        physics.mountain_car, 100, (-5000, -1), {"power": _uniform(0.0008, 0.0012)},
        {"random_start": False},
    ),
    "acrobot_d": TaskRecipe(
        physics.acrobot, 500, (-200, 0), _LINKS | _GRAVITY,
        {"random_start": False, "short_last_stage": True},
    ),
    "pbempt": _pinball("empty", 100),
    "pbbox": _pinball("box", 100),
    "pbmed": _pinball("medium", 100, doubled_obstacle=True),
    "pbsingle": _pinball("single", 200),
}  # fmt: skip
BENCHMARKS = DISCRETE | CONTINUOUS


def tasks(suite: str | None = None) -> dict[str, Task]:
    """Return the 15 tasks by name. The suite "jordan2020" has them as the paper ran them."""
    if suite is not None:
        checks.check_choice("suite", suite, SUITES)
    return {
        name: standard_task(name, **(benchmark.published if suite else {}))
        for name, benchmark in BENCHMARKS.items()
    }


def standard_task(name: str, **settings: Any) -> Task:
    """Return one of the 15 tasks. A parameter that is set here is no longer drawn.

    These are the parameters, with the nominal value and the range that a trial draws uniformly
    from:

    - Chains and grids that end in "s": `slip` 0.2 (0 to 0.25). Half of it stays put, and half goes
      backward on a chain or sideways on a grid.
    - Cart-pole: `pole_mass` 0.1 (0.025 to 0.25), `pole_length` 0.5 (0.1 to 1), `cart_mass` 1 (0.1
      to 5), `gravity` 9.8 (8 to 10).
    - Mountain car: `power` 0.001 (0.0008 to 0.0012).
    - Acrobot: `mass1`, `mass2`, `length1` and `length2` 1 (0.8 to 1.2), `gravity` 9.8 (8 to 10).
    - Pinball: `ball_radius` 0.02 and `target_radius` 0.04 (within 10%), `impulse` 0.2 (0.1 to 0.3),
      `noise`, the chance of a random action, 0 (0 to 0.25), and `drag` 0.995 (0.9 to 0.999,
      uniformly in log(1 - drag)).

    The settings `slip_sideways`, `random_start`, `short_last_stage` and `doubled_obstacle` choose
    between the textbook's rules and the paper's. Two slips of the paper's code are corrected in
    both: acrobot and pinball episodes ran one step past their limit, and pinball's extra move after
    a bounce came in the 19th of a step's 20 moves.

    A chain's last step is free even when the limit ends it. Its `mdp` knows no limit, so
    `simulate`, `statistics` and `VectorEnv` charge for that step.
    """
    benchmark = BENCHMARKS[checks.check_choice("the task", name, tuple(BENCHMARKS))]
    build(name, settings)
    draw = partial(_draw, name, settings)
    return Task(name, draw, episodes=benchmark.episodes, bounds=benchmark.bounds)


def build(name: str, settings: Mapping[str, Any]) -> Built:
    """Return an environment with these settings, and the nominal value of every other."""
    make = BENCHMARKS[name].build
    known = signature(make).parameters
    for setting, value in settings.items():
        if setting not in known:
            raise InputError(f"{name} has no setting {setting}; it has {', '.join(known)}")
        if isinstance(known[setting].default, bool) and value not in (True, False):
            raise InputError(f"{setting} must be True or False, got {value!r}")
    return make(**settings)


def _draw(name: str, settings: Mapping[str, Any], rng: Generator) -> tuple[Instance, Parameters]:
    benchmark = BENCHMARKS[name]
    drawn = {key: spread(rng.random()) for key, spread in benchmark.drawn.items()}
    drawn.update(settings)
    built = benchmark.build(**drawn)
    return (built.instance() if isinstance(built, lattices.SlipperyLattice) else built), drawn
