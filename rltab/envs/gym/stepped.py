"""Any Gymnasium environment as an instance: compiled if it has a model, and otherwise stepped."""

import math
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.core.limits import check_pairs
from rltab.envs.catalogue import make
from rltab.envs.gym.spaces import SpaceCodes, is_discrete
from rltab.envs.gym.tables import from_gymnasium, made, why_no_model
from rltab.envs.instances import BoxSpaces, Instance, SteppedBox, SteppedTable, TableSpaces
from rltab.envs.tabular.behaviour import changing_wrapper
from rltab.envs.tabular.simulator import DEFAULT_MAX_STEPS, step_limit

UNBOUNDED = 1e30  # some spaces give the largest float32 for infinity
STEPS_TO_FIND_A_RANGE = 2000
RANGE_MARGIN = 0.25  # of the width seen, on each side, since a learner goes further than chance


def instance_of_environment(env: Any, max_steps: int | None) -> Instance:
    """Return the instance of an environment or a name, with its own step limit or else 0.

    `max_steps` replaces the limit that is registered with a Gymnasium id.
    """
    if isinstance(env, str) and env in gymnasium.registry and not env.startswith("rltab/"):
        env = made(env, max_episode_steps=max_steps)
    elif isinstance(env, str):
        env = make(env)
    inner, limit = made(env).unwrapped, step_limit(env) or 0
    if changing_wrapper(env) is None:
        if hasattr(inner, "instance"):
            return inner.instance()._replace(max_steps=limit)
        if why_no_model(inner, None) is None:
            return from_gymnasium(env).instance()
    if not is_discrete(env.action_space):
        raise InputError(
            f"the learners need discrete actions, got {env.action_space}; bin them with "
            "gymnasium.wrappers.DiscretizeAction"
        )
    if isinstance(env.observation_space, spaces.Box):
        return SteppedBox(env, _box_spaces(env), limit)
    if not is_discrete(env.observation_space):
        raise InputError(
            f"observations must be discrete or a Box, got {env.observation_space}; make them a "
            "Box with gymnasium.wrappers.FlattenObservation"
        )
    states = SpaceCodes(env.observation_space, "state")
    actions = SpaceCodes(env.action_space, "action")
    check_pairs(states.size, actions.size)
    return SteppedTable(env, TableSpaces(states.labels(), actions.labels()), limit)


def _box_spaces(env: Any) -> BoxSpaces:
    """Take each number's range from the space, or where that gives none, from a random walk."""
    if not isinstance(env.action_space, spaces.Discrete) or env.action_space.start:
        raise InputError(
            f"with a continuous state, actions must be Discrete from 0, got {env.action_space}; "
            "number them with gymnasium.wrappers.TransformAction"
        )
    box = env.observation_space
    low, high = box.low.astype(float).ravel(), box.high.astype(float).ravel()
    if (low < -UNBOUNDED).any() or (high > UNBOUNDED).any():
        seen = random_steps(env, STEPS_TO_FIND_A_RANGE)[:, :-1]
        margin = RANGE_MARGIN * np.ptp(seen, axis=0)
        low = np.where(low < -UNBOUNDED, seen.min(axis=0) - margin, low)
        high = np.where(high > UNBOUNDED, seen.max(axis=0) + margin, high)
    return BoxSpaces(low, np.where(high > low, high, low + 1), int(env.action_space.n))


def random_steps(env: Any, steps: int) -> Floats:
    """Act at random in a copy, from a fixed seed. Return a row of state and reward for each."""
    stepper, rows, left = Stepper(deepcopy(env), 0), [], 0
    rng = np.random.default_rng(0)
    for _ in range(steps):
        if not left:
            rows.append([*np.ravel(stepper.reset()), 0.0])
            left = step_limit(env) or DEFAULT_MAX_STEPS
        allowed = np.flatnonzero(stepper.actions.allowed(stepper.mask))
        state, reward, ended, cut_off = stepper.step(int(rng.choice(allowed)))
        rows.append([*np.ravel(state), reward])
        left = 0 if ended or cut_off else left - 1
    return np.array(rows, float)


class Stepper:
    """An environment that takes action codes, and gives checked states: codes, or vectors.

    `mask` is the latest `info["action_mask"]`, or None.
    """

    def __init__(self, env: Any, seed: int) -> None:
        self.env, self.mask = env, None
        self.actions = SpaceCodes(env.action_space, "action")
        self._seed: int | None = seed
        space = env.observation_space
        self._state = SpaceCodes(space, "state").code if is_discrete(space) else self._vector
        self._size = math.prod(space.shape or ())

    def reset(self) -> Any:
        """Begin an episode, and return its first state. Only the first is seeded."""
        observation, info = self.env.reset(seed=self._seed)
        self._seed, self.mask = None, info.get("action_mask")
        return self._state(observation)

    def step(self, action: int) -> tuple[Any, float, bool, bool]:
        """Return the next state, the reward, and whether the episode ended or was cut off."""
        observation, reward, ended, cut_off, info = self.env.step(self.actions.value(action))
        if not math.isfinite(reward):
            raise InputError(f"the environment gave the reward {reward}, which must be finite")
        self.mask = info.get("action_mask")
        return self._state(observation), float(reward), bool(ended), bool(cut_off)

    def _vector(self, observation: Any) -> Floats:
        state = np.asarray(observation, float).ravel()
        if state.size != self._size or not math.isfinite(state.sum()):
            raise InputError(
                f"the environment gave the state {state.tolist()}, which must be {self._size} "
                "finite numbers"
            )
        return state
