"""One environment with all its parameters fixed, in the form that compiled learners step."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import cfunc, types
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.arrays import Floats, frozen
from rltab.core.caching import cached_property
from rltab.core.errors import InputError
from rltab.core.mdp import MDP
from rltab.envs.sampling import Sampler

Reset = Callable[[Floats, Floats, np.random.Generator], None]
Step = Callable[[Floats, Floats, int, np.random.Generator], tuple[float, bool]]

_VECTOR = types.float64[::1]
_GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
RESET = types.void(_VECTOR, _VECTOR, _GENERATOR)
STEP = types.Tuple((types.float64, types.boolean))(_VECTOR, _VECTOR, types.int64, _GENERATOR)


class Dynamics:
    """The rules of an environment whose state is a few numbers, as two functions for Numba.

    `reset(parameters, state, rng)` fills in `state`. `step(parameters, state, action, rng)` moves
    it in place, and returns the reward and whether the episode ended. `low` and `high` are the
    usual range of each number.
    """

    def __init__(
        self, reset: Reset, step: Step, *, low: ArrayLike, high: ArrayLike, n_actions: int
    ) -> None:
        self.reset, self.step = reset, step
        self.low = frozen(checks.finite_floats("low", low, (np.size(low),)))
        self.high = frozen(checks.finite_floats("high", high, self.low.shape))
        if not self.low.size or (self.low >= self.high).any():
            raise InputError(f"each of low must be below high, got {low} and {high}")
        self.n_actions = checks.whole_number("n_actions", n_actions, least=1)

    @cached_property
    def compiled(self) -> tuple[Any, Any]:
        """`reset` and `step` as function pointers, so that one compiled learner runs on any."""
        return (
            cfunc(RESET, error_model="numpy")(self.reset),
            cfunc(STEP, error_model="numpy")(self.step),
        )


class ContinuousInstance(NamedTuple):
    dynamics: Dynamics
    parameters: Floats  # writable, contiguous and one-dimensional
    max_steps: int
    last_reward: float = math.nan  # unless NaN, paid instead by a step that only the limit ends


class TabularInstance(NamedTuple):
    model: MDP  # for the sizes, labels and available actions
    sampler: Sampler  # of that model's outcomes, with this instance's chances; all read-only
    max_steps: int
    last_reward: float = math.nan


Instance = TabularInstance | ContinuousInstance
