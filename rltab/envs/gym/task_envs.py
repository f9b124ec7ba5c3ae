"""The 15 tasks as Gymnasium environments."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rltab.core.errors import InputError
from rltab.envs.continuous import physics, pinball
from rltab.envs.continuous.continuous_env import ContinuousEnv
from rltab.envs.grid.lattices import SlipperyLattice
from rltab.envs.grid.worlds import BoardEnv
from rltab.envs.instances import Dynamics, TabularInstance
from rltab.envs.standard_tasks import build
from rltab.envs.tabular.model_env import Step

OWN_LIMIT: Any = "its own"
# How far past its usual range a state can go. A cart and its pole have no top speed.
MARGINS: dict[Dynamics, tuple[float, ...]] = {
    physics.MOUNTAIN_CAR: (physics.TOP_SPEED, 0),
    physics.ACROBOT: (0, 0, 0, 0),
    pinball.PINBALL: (1, 1, 1, 1),
}


class LatticeEnv(BoardEnv):
    """A chain or an open grid. On a chain, the step that the limit ends is free."""

    def __init__(self, built: SlipperyLattice, **settings: Any) -> None:
        super().__init__(built.lattice.board, built.lattice.model, built.slip, **settings)
        self.last_reward = built.lattice.last_reward

    def step(self, action: Any) -> Step:
        """Step as `ModelEnv` does, but for the free last step of a chain."""
        state, reward, ended, is_cut, info = super().step(action)
        return state, 0.0 if is_cut and self.last_reward == 0 else reward, ended, is_cut, info

    def instance(self) -> TabularInstance:
        """Return what compiled learners step, with the reward of a step that the limit ends."""
        return super().instance()._replace(last_reward=self.last_reward)


def task_env(
    name: str, *, max_steps: int | None = OWN_LIMIT, render_mode: str | None = None, **settings: Any
) -> LatticeEnv | ContinuousEnv:
    """Return a task's environment with these settings, and the nominal value of every other."""
    looks: dict[str, Any] = {
        key: settings.pop(key) for key in ("cell_size", "tiles") if key in settings
    }
    built = build(name, settings)
    if isinstance(built, SlipperyLattice):
        limit = built.lattice.max_steps if max_steps == OWN_LIMIT else max_steps
        return LatticeEnv(built, max_steps=limit, render_mode=render_mode, **looks)
    if given := [key for key, value in looks.items() if value is not None]:
        raise InputError(f"{name} is not drawn in cells, so it has no setting {given[0]}")
    limit = built.max_steps if max_steps == OWN_LIMIT else max_steps
    env, rules = ContinuousEnv(built, max_steps=limit, render_mode=render_mode), built.dynamics
    if margin := MARGINS.get(rules):
        env.observation_space = Box(rules.low - margin, rules.high + margin, dtype=np.float64)
    return env


task_env.metadata = ContinuousEnv.metadata  # type: ignore[attr-defined]
