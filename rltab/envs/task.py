"""A task: an environment that is drawn afresh for each trial, and how long to learn in it."""

import os
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.core.hooks import provider
from rltab.envs.instances import (
    ContinuousInstance,
    Dynamics,
    Instance,
    SteppedInstance,
    TabularInstance,
)
from rltab.envs.tabular.behaviour import model_of
from rltab.envs.tabular.sampling import sampler_of
from rltab.envs.tabular.simulator import DEFAULT_MAX_STEPS

Parameters = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Task:
    """What `rltab.trials` runs an algorithm on, for `episodes` episodes a trial.

    `environment` is an MDP, a Gymnasium environment or id, a name that `make` knows, or `Dynamics`.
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
        if isinstance(self.environment, SteppedInstance):  # which trials must not share
            return self.environment._replace(env=deepcopy(self.environment.env)), {}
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
    if max_steps is not None:
        max_steps = checks.whole_number("max_steps", max_steps, least=1)
    instance: Instance
    if isinstance(source, Instance):
        instance = source
    elif isinstance(source, Dynamics):
        instance = ContinuousInstance(source, parameter_vector(parameters or {}), 0)
    elif isinstance(source, str | os.PathLike) or hasattr(source, "observation_space"):
        named = os.fspath(source) if isinstance(source, os.PathLike) else source
        instance = provider("instance", Task)(named, max_steps)
    elif hasattr(source, "instance"):
        instance = source.instance()
    else:
        instance = TabularInstance(model := model_of(source), sampler_of(model), 0)
    limit = min(max_steps or instance.max_steps or DEFAULT_MAX_STEPS, 2**63 - 1)
    return instance if limit == instance.max_steps else instance._replace(max_steps=limit)


def parameter_vector(parameters: Parameters) -> Any:
    """Return a dict's numbers as an array, in its order."""
    if not isinstance(parameters, Mapping):
        raise InputError(f"parameters must be a dict of numbers by name, got {parameters!r}")
    return np.array([checks.number(name, value) for name, value in parameters.items()], float)
