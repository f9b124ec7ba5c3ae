"""Any `Dynamics` as a Gymnasium environment."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import gymnasium
import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.envs.instances import ContinuousInstance, Dynamics, checked_reset, checked_step
from rltab.envs.render.display import RENDER_MODES, Rendered
from rltab.envs.task import Parameters, parameter_vector

if TYPE_CHECKING:
    from rltab.envs.render.tiles import Pixels


class ContinuousEnv(Rendered):
    """Steps by the same compiled rules as the learners do. The observation is the state.

    The rules get the values of `parameters`, in order. `paint(parameters, state)` returns a frame
    as (height, width, 3) bytes; by default each number is shown within its usual range.
    """

    metadata = {"render_modes": list(RENDER_MODES), "render_fps": 30}  # noqa: RUF012

    def __init__(
        self,
        dynamics: Dynamics | ContinuousInstance,
        parameters: Parameters | None = None,
        *,
        max_steps: int | None = None,
        paint: Callable[[Floats, Floats], Pixels] | None = None,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode)
        if isinstance(dynamics, Dynamics):
            dynamics = ContinuousInstance(dynamics, parameter_vector(parameters or {}), 0)
        elif not isinstance(dynamics, ContinuousInstance) or parameters:
            raise InputError(f"ContinuousEnv needs Dynamics, got {type(dynamics).__name__}")
        if max_steps is not None:
            max_steps = checks.whole_number("max_steps", max_steps, least=1)
        self._instance = dynamics._replace(max_steps=max_steps or 0)
        self.dynamics, self.max_steps, self.paint = dynamics.dynamics, max_steps, paint
        # A state may leave its usual range, as it often does on an episode's last step.
        self.observation_space = gymnasium.spaces.Box(
            -np.inf, np.inf, self.dynamics.low.shape, np.float64
        )
        self.action_space = gymnasium.spaces.Discrete(self.dynamics.n_actions)
        self.state: Floats | None = None
        self.steps, self._is_live = 0, False

    def instance(self) -> ContinuousInstance:
        """Return what compiled learners step. Its `max_steps` is 0 if there is no limit."""
        return self._instance

    @property
    def mdp(self) -> NoReturn:
        raise InputError(
            f"{self!r} has a continuous state, and so no exact model; learn in it with "
            "rltab.learn, which can also give a binned log"
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start an episode, in `options["state"]` if that is given."""
        super().reset(seed=seed)
        state = checked_reset(self._instance, self.np_random)
        if options and set(options) != {"state"}:
            raise InputError(f"the only option of reset is 'state', got {list(options)}")
        self.state = (
            checks.finite_floats("state", options["state"], state.shape) if options else state
        )
        self.steps, self._is_live = 0, True
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        """Take an action by its code, and return Gymnasium's five values."""
        state = self._current()
        if not self._is_live:
            return state.copy(), 0.0, True, False, {}
        count = self.dynamics.n_actions
        is_whole = type(action) is int or (hasattr(action, "__index__") and np.ndim(action) == 0)
        if not (is_whole and 0 <= action < count):
            raise InputError(f"an action is a whole number from 0 to {count - 1}, got {action!r}")
        reward, ended = checked_step(self._instance, state, int(action), self.np_random)
        self.steps, self._is_live = self.steps + 1, not ended
        is_cut = not ended and self.steps >= (self.max_steps or math.inf)
        if is_cut and not math.isnan(self._instance.last_reward):
            reward = self._instance.last_reward
        return self._observe(), reward, ended, is_cut, {}

    def _current(self) -> Floats:
        if self.state is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        return self.state

    def _observe(self) -> Floats:
        if self.render_mode == "human":
            self.render()
        return self._current().copy()

    def text(self) -> str:
        """Return the step and the state as one line."""
        return f"step {self.steps}: {', '.join(f'{value:.4g}' for value in self._current())}\n"

    def screenshot(self) -> Pixels:
        """Return the current frame as (height, width, 3) bytes."""
        from rltab.envs.render.scenes import painter_of

        paint = self.paint or painter_of(self.dynamics)
        return paint(self._instance.parameters, self._current())

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_window": None}

    def __repr__(self) -> str:
        size = f"{self.dynamics.low.size} numbers, {self.dynamics.n_actions} actions"
        return f"ContinuousEnv({size})"
