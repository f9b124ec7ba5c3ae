"""Copies of an environment, stepped together, with observations in the form a network takes."""

from copy import copy, deepcopy
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate
from numpy.typing import NDArray
from torch import Tensor

from rltab.core.arrays import Counts, Floats, Mask
from rltab.core.errors import InputError
from rltab.envs.catalogue import make
from rltab.envs.gym.tables import made
from rltab.envs.tabular.model_env import ModelEnv
from rltab.envs.tabular.simulator import DEFAULT_MAX_STEPS, step_limit
from rltab.envs.tabular.vector import VectorEnv

Observations = NDArray[Any]  # codes (N,), or features (N, F)


def named_environment(name: str, **settings: Any) -> gymnasium.Env[Any, Any]:
    """Return one of rltab's environments, or any that Gymnasium has registered."""
    if name not in gymnasium.registry or name.startswith("rltab/"):
        return make(name, **settings)
    limit, drawing = settings.pop("max_steps", None), settings.pop("render_mode", None)
    if settings:
        raise InputError(f"{name} is Gymnasium's, so {', '.join(settings)} cannot be set")
    return made(name, max_episode_steps=limit, render_mode=drawing)


def with_step_limit(env: Any) -> Any:
    """Return an environment whose episodes all stop, so that a test does."""
    if not isinstance(made(env).action_space, spaces.Discrete):
        raise InputError(f"the deep learners need discrete actions, got {env.action_space}")
    if step_limit(env) is not None:
        return env
    if not isinstance(env, ModelEnv):
        return gymnasium.wrappers.TimeLimit(env, DEFAULT_MAX_STEPS)
    limited = copy(env)
    limited.max_steps = DEFAULT_MAX_STEPS
    return limited


class Encoder:
    """A discrete observation becomes a code, and any other is flattened as Gymnasium does."""

    def __init__(self, space: Any) -> None:
        if not space.is_np_flattenable:
            raise InputError(f"observations must have a fixed size, got {space}")
        self.space, self.width = space, int(spaces.flatdim(space))
        self.is_code = isinstance(space, spaces.Discrete)
        self.shape = () if self.is_code else (self.width,)
        # Bytes are kept as they are, so that a replay buffer of windows or pixels stays small.
        is_bytes = isinstance(space, spaces.Box) and space.dtype in (np.int8, np.uint8)
        self.dtype = np.int64 if self.is_code else space.dtype if is_bytes else np.float32

    def one(self, observation: Any) -> Observations:
        if self.is_code:
            return np.asarray(int(observation) - int(self.space.start), self.dtype)
        return np.asarray(spaces.flatten(self.space, observation), self.dtype)

    def many(self, observations: Any, batch_space: Any) -> Observations:
        if self.is_code:
            return observations.astype(self.dtype, copy=False) - int(self.space.start)
        if isinstance(self.space, spaces.Box):
            return observations.reshape(len(observations), -1).astype(self.dtype)
        return np.stack([self.one(each) for each in iterate(batch_space, observations)])


def as_inputs(seen: Observations, device: torch.device) -> Tensor:
    """Return observations as the input of a stack of one network."""
    inputs = torch.from_numpy(seen[None]).to(device)
    return inputs if seen.ndim == 1 else inputs.float()


def distinct_rows(seen: Observations, width: int) -> tuple[Counts, Counts]:
    """Return the rows that a network must see, and each sample's place among them."""
    everyone = np.arange(len(seen))
    if seen.ndim > 1:
        return everyone, everyone
    if width > 8 * len(seen):
        return np.unique(seen, return_index=True, return_inverse=True)[1:]
    row_of = np.full(width, -1)
    row_of[seen] = everyone
    present = row_of >= 0
    return row_of[present], (present.cumsum() - 1)[seen]


class Step(NamedTuple):
    """A step of each copy. `arrival` is where it led, even if a new episode has begun since."""

    seen: Observations
    action: Counts
    reward: Floats
    arrival: Observations
    terminated: Mask
    over: Mask
    available: Mask
    next_available: Mask


class EnvBatch:
    """Copies of an environment that are stepped together, and reset as their episodes end.

    `seen` and `available` describe the present. `finished` gathers the episodes' returns.
    """

    def __init__(self, env: Any, copies: int, seed: int) -> None:
        self.envs: Any
        if isinstance(env, ModelEnv):
            self.envs = VectorEnv(env, copies, autoreset_mode="SameStep")
        else:
            makers = [lambda: deepcopy(env)] * copies
            self.envs = SyncVectorEnv(makers, autoreset_mode=AutoresetMode.SAME_STEP)
        self.encoder = Encoder(env.observation_space)
        self._first_action = int(env.action_space.start)
        self._anything = np.ones((copies, int(env.action_space.n)), bool)
        self._may_mask = not isinstance(env, ModelEnv) or not env.masks.all()
        self._earned = np.zeros(copies)
        self.finished: list[float] = []
        self._observe(*self.envs.reset(seed=seed))

    def step(self, action: Counts) -> Step:
        seen, available = self.seen, self.available
        observed, reward, terminated, truncated, info = self.envs.step(action + self._first_action)
        self._observe(observed, info)
        self._earned += reward
        arrival, next_available, over = self.seen, self.available, terminated | truncated
        if "final_obs" in info:
            arrival = arrival.copy()
            next_available = np.where(over[:, None], self._mask(info["final_info"]), next_available)
            for place in over.nonzero()[0]:
                arrival[place] = self.encoder.one(info["final_obs"][place])
            self.finished += self._earned[over].tolist()
            self._earned[over] = 0
        return Step(seen, action, reward, arrival, terminated, over, available, next_available)

    def _observe(self, observations: Any, info: dict[str, Any]) -> None:
        self.seen = self.encoder.many(observations, self.envs.observation_space)
        self.available = self._mask(info)

    def _mask(self, info: dict[str, Any]) -> Mask:
        if not self._may_mask or "action_mask" not in info:
            return self._anything
        mask = info["action_mask"]
        if mask.dtype == object:  # Gymnasium's batch of lists, with None where a copy gave none
            mask = np.array([self._anything[0] if each is None else each for each in mask])
        mask = mask != 0
        return mask | ~mask.any(axis=1, keepdims=True)
