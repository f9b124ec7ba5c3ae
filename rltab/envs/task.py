"""A task: an environment that is drawn afresh for each trial, and how long to learn in it."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.core.hooks import provider
from rltab.envs.instances import ContinuousInstance, Dynamics, Instance, TabularInstance
from rltab.envs.tabular.behaviour import model_of, unwrapped
from rltab.envs.tabular.sampling import sampler_of
from rltab.envs.tabular.simulator import DEFAULT_MAX_STEPS, step_limit

Parameters = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Task:
    """What `rltab.trials` runs an algorithm on, for `episodes` episodes a trial.

    `environment` is an MDP, one of rltab's environments, a name that `make` knows, or `Dynamics`.
    It may instead be a function of a NumPy Generator that returns one of those, alone or paired
    with a dict of what it drew. `Dynamics` gets that dict's values, in order, as its parameters.
    `bounds` are the least and most that an episode can return, if they are known. `max_steps`
    is by default the environment's own limit, or 1,000.
    """

    name: str
    environment: Any
    _: KW_ONLY
    episodes: int = 100
    bounds: tuple[float, float] | None = None
    max_steps: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise InputError(f"a task's first argument is its name, got {self.name!r}")
        vars(self)["episodes"] = checks.check_episodes(self.episodes)
        vars(self)["bounds"] = checks.check_range("bounds", self.bounds)
        if self.max_steps is not None:
            checks.whole_number("max_steps", self.max_steps, least=1)
        if not callable(self.environment):
            vars(self)["environment"] = instance_of(self.environment, self.max_steps)

    def draw(self, rng: np.random.Generator) -> tuple[Instance, Parameters]:
        """Return one trial's environment, and the parameters that were drawn for it."""
        if not callable(self.environment):
            return self.environment, {}
        drawn = self.environment(rng)
        found, parameters = drawn if type(drawn) is tuple and len(drawn) == 2 else (drawn, {})
        if not isinstance(parameters, Mapping):
            raise InputError(
                f"the task {self.name} must draw an environment, or (environment, dict of its "
                f"parameters); got {parameters!r} for the dict"
            )
        return instance_of(found, self.max_steps, parameters), parameters

    def __repr__(self) -> str:
        returns = ", returns from {:,g} to {:,g}".format(*self.bounds) if self.bounds else ""
        return f"Task({self.name}, {self.episodes:,} episodes{returns})"


def instance_of(
    source: Any, max_steps: int | None = None, parameters: Parameters | None = None
) -> Instance:
    """Return an environment in the form that compiled learners step, with a step limit."""
    if isinstance(source, TabularInstance | ContinuousInstance):
        instance, limit = source, source.max_steps
    elif isinstance(source, Dynamics):
        instance, limit = ContinuousInstance(source, parameter_vector(parameters or {}), 0), 0
    else:
        if isinstance(source, str | os.PathLike):
            source = provider("make", Task)(source)
        limit = step_limit(source) or 0
        if hasattr(inner := unwrapped(source), "instance"):
            instance = inner.instance()
        elif hasattr(inner, "observation_space"):
            instance = provider("from_gymnasium", Task)(source).instance()
        else:
            instance = TabularInstance(model := model_of(source), sampler_of(model), 0)
    if max_steps is not None:
        limit = checks.whole_number("max_steps", max_steps, least=1)
    limit = min(limit or DEFAULT_MAX_STEPS, 2**63 - 1)
    return instance if limit == instance.max_steps else instance._replace(max_steps=limit)


def parameter_vector(parameters: Parameters) -> Any:
    """Return a dict's numbers as an array, in its order."""
    if not isinstance(parameters, Mapping):
        raise InputError(f"parameters must be a dict of numbers by name, got {parameters!r}")
    return np.array([checks.number(name, value) for name, value in parameters.items()], float)
