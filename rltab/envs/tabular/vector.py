"""Many copies of an environment, stepped by one kernel."""

from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from rltab import envs
from rltab.core import checks
from rltab.core.arrays import Counts, Floats, Mask
from rltab.core.errors import InputError
from rltab.core.limits import check_dense
from rltab.envs.tabular.behaviour import unwrapped
from rltab.envs.tabular.model_env import ModelEnv
from rltab.envs.tabular.sampling import sampler_of, step_all
from rltab.envs.tabular.simulator import step_limit

Info = dict[str, Any]
CODE, FLAG = np.dtype(np.int64), np.dtype(bool)
DRAWS_AHEAD = 1024


class VectorEnv(gymnasium.vector.VectorEnv[Any, Any, Any]):
    """`num_envs` copies of an environment or a model, which share one random generator.

    As in Gymnasium, a finished episode restarts on the next step, which ignores its action and
    pays 0. With `autoreset_mode="SameStep"` it restarts at once, and its last observation is in
    `info["final_obs"]`.
    """

    def __init__(
        self, env: Any, num_envs: int = 1, *, autoreset_mode: str | AutoresetMode = "NextStep"
    ) -> None:
        single = unwrapped(env)
        self.single = single = single if isinstance(single, ModelEnv) else ModelEnv(env)
        self.num_envs = n = checks.whole_number("num_envs", num_envs, least=1)
        cells = max(single.repeat, single.masks.shape[1], *(single.observation_space.shape or ()))
        check_dense(n * cells, f"a step of {n:,} environments", "use fewer")
        mode = getattr(autoreset_mode, "value", autoreset_mode)
        mode = AutoresetMode(checks.check_choice("autoreset_mode", mode, ("NextStep", "SameStep")))
        self.metadata = {**single.metadata, "autoreset_mode": mode}
        self.render_mode = single.render_mode
        self.single_observation_space = single.observation_space
        self.single_action_space = single.action_space
        self.observation_space = batch_space(single.observation_space, n)
        self.action_space = batch_space(single.action_space, n)

        model = single.move_model
        self._settings = *sampler_of(model), step_limit(env) or 0
        self._is_same_step, self._is_masked = (
            mode is AutoresetMode.SAME_STEP,
            not single.masks.all(),
        )
        noise = model.outcomes.pair_noise.reshape(model.R.shape)
        self._spread = np.sqrt(noise) if noise.any() else None
        self._recent = np.zeros((n, single.repeat), np.int64)
        self._clock = np.full(n, -1, np.int64)
        self._everyone, self._is_reset = np.ones(n, bool), False
        self._draws: list[Floats] = []
        self._all_actions = np.ones((n, model.n_actions), np.int8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        """Start every episode, or those marked in `options["reset_mask"]`."""
        super().reset(seed=seed)
        options = dict(options or {})
        marked = options.pop("reset_mask", self._everyone)
        chosen = checks.flags("reset_mask", marked, (self.num_envs,)) | (not self._is_reset)
        states = self._restart(chosen, self.single.chosen_start(options) if options else None)
        self._is_reset, self._draws = True, []
        return self._observe(states), self._info(states)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        """Take one action code for each copy, and return Gymnasium's five batches."""
        if not self._is_reset:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        n = self.num_envs
        actions = np.array(actions)
        if actions.dtype is not CODE or actions.shape != (n,):
            actions = self._checked(actions)
        replaced = self._replace_unavailable(actions) if self._is_masked else None
        noise = None if self._spread is None else self._noise(self._spread, actions)
        states, reward = np.empty(n, CODE), np.empty(n)
        terminated, truncated = np.empty(n, FLAG), np.empty(n, FLAG)
        wrong = step_all(
            *self._settings, actions, (self._draws or self._draw_more()).pop(), self._recent,
            self._clock, states, reward, terminated, truncated,
        )  # fmt: skip
        if wrong >= 0:
            self.single.action_code(int(actions[wrong]))  # raises
        if noise is not None:
            reward += noise
        info = self._info(states)
        if self._is_same_step and (over := terminated | truncated).any():
            final = {"final_obs": self._observe(states), "final_info": info}
            states = self._restart(over)
            info = {**self._info(states), **final, "_final_obs": over, "_final_info": over.copy()}
        if replaced is not None:
            info.update(action_taken=actions, _action_taken=replaced)
        return self._observe(states), reward, terminated, truncated, info

    def _checked(self, actions: Any) -> Counts:
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise InputError(
                f"step needs {self.num_envs:,} whole numbers, got {actions.dtype} {actions.shape}"
            )
        return actions.astype(CODE)

    def _draw_more(self) -> list[Floats]:
        steps = 1 + DRAWS_AHEAD // self._recent.size
        self._draws = list(self.np_random.random((steps, *self._recent.shape)))
        return self._draws

    def _noise(self, spread: Floats, actions: Counts) -> Floats:
        size = spread[self._recent[:, -1], actions % spread.shape[1]] * (self._clock >= 0)
        return size * self.np_random.standard_normal(self.num_envs)

    def _restart(self, chosen: Mask, state: int | None = None) -> Counts:
        if state is None:
            model = sampler_of(self.single.move_model)
            draws = self.np_random.random((np.count_nonzero(chosen), 1))
            self._recent[chosen] = model.start_states[
                model.start_total.searchsorted(draws, "right")
            ]
        else:
            self._recent[chosen] = state
        self._clock[chosen] = 0
        return self._recent[:, -1].copy()

    def _replace_unavailable(self, actions: Counts) -> Mask:
        masks = self.single.masks[self._recent[:, -1]]
        asked = (self._clock >= 0) & (actions >= 0) & (actions < masks.shape[1])
        wrong = asked & (masks[np.arange(self.num_envs), actions * asked] == 0) & masks.any(axis=1)
        if wrong.any():
            states = self._recent[wrong, -1]
            actions[wrong] = self.single.replace(states, actions[wrong], self.np_random)
        return wrong

    def _observe(self, states: Counts) -> Any:
        return states.copy() if self.single.observer is None else self.single.observer(self._recent)

    def _info(self, states: Counts) -> Info:
        masks = self.single.masks.take(states, 0) if self._is_masked else self._all_actions.copy()
        present = self._everyone.copy()
        return {"state": states, "_state": present, "action_mask": masks, "_action_mask": present}

    def render(self) -> Any:
        """Return each copy's text or frame. A window shows the first copy."""
        single, drawn = self.single, []
        before = single.state
        for single.state in self._recent[: 1 if self.render_mode == "human" else None, -1].tolist():
            drawn.append(single.render())
        single.state = before
        return None if drawn[0] is None else tuple(drawn)

    def close_extras(self, **_: Any) -> None:
        """Close any window."""
        self.single.close()


def make_registered(
    name: str,
    num_envs: int,
    max_episode_steps: int | None = None,
    max_steps: int | None = None,
    autoreset_mode: str | AutoresetMode = "NextStep",
    **settings: Any,
) -> VectorEnv:
    """Do the work of `gymnasium.make_vec` for the environment class of that name."""
    wrapped = None if max_episode_steps == -1 else max_episode_steps  # Gymnasium's "no limit"
    limit = min((steps for steps in (max_steps, wrapped) if steps is not None), default=None)
    single = getattr(envs, name)(max_steps=limit, **settings)
    return VectorEnv(single, num_envs, autoreset_mode=autoreset_mode)


# An entry point has to be a plain name, or a saved Gymnasium spec could not hold it.
make_FrozenLake = partial(make_registered, "FrozenLake")
make_GridWorld = partial(make_registered, "GridWorld")
make_Maze = partial(make_registered, "Maze")
make_CliffWalking = partial(make_registered, "CliffWalking")
make_ModelEnv = partial(make_registered, "ModelEnv")
