"""An agent's learning curve, and one of its episodes."""

from __future__ import annotations

from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.error import DependencyNotInstalled
from matplotlib.ticker import EngFormatter
from PIL import Image

from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.envs.tabular.model_env import ModelEnv
from rltab.report.animation import MOST_FRAMES, Animation, animate
from rltab.report.figures import BLUE, GREY, Picture, tidy
from rltab_deep.online.environments import named_environment, with_step_limit

if TYPE_CHECKING:
    from rltab_deep.online.agent import Agent


def plot_curve(agent: Agent) -> Picture:
    """Draw the returns while exploring, and those of greedy tests, against steps."""
    curve, picture = agent.to_frame(), Picture()
    axes, mean, spread = picture.add_subplot(), curve.test_return, curve.test_deviation
    axes.plot(curve.step, curve.training_return, ".-", color=GREY, label="while exploring")
    tested = f"greedy: mean and deviation of {agent.settings.test_episodes} episodes"
    axes.plot(curve.step, mean, ".-", color=BLUE, label=tested)
    axes.fill_between(curve.step, mean - spread, mean + spread, color=BLUE, alpha=0.2)
    axes.set(title=agent.settings.algorithm.upper(), xlabel="steps", ylabel="return of an episode")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    picture.legend(loc="outside lower center", ncols=2, frameon=False)
    tidy(axes)
    return picture


def animate_episode(agent: Agent, seed: int) -> Animation:
    """Animate a greedy episode: on the model's board, or as the environment draws itself."""
    if not isinstance(agent.env, ModelEnv):
        return _filmed(agent, seed)
    env = deepcopy(agent.env)
    moments = list(_played(agent, env, seed))
    states = [info["state"] for _, _, info in moments]
    rewards, ended = ([moment[part] for moment in moments[1:]] for part in (0, 1))
    log = Log.from_arrays(
        states[:-1], np.zeros(len(rewards), int), rewards, states[1:], terminated=ended,
        state_labels=env.move_model.state_labels,
    )  # fmt: skip
    return animate(env, agent.policy, log=log)


def _played(agent: Agent, env: Any, seed: int) -> Any:
    """Yield the reward, whether it ended and the info, at the start and after each step."""
    observation, info = env.reset(seed=seed)
    yield 0.0, False, info
    ended = cut = False
    while not (ended or cut):
        observation, reward, ended, cut, info = env.step(
            agent(observation, info.get("action_mask"))
        )
        yield float(reward), ended, info


def _filmed(agent: Agent, seed: int) -> Animation:
    """Film an environment that draws itself. A long episode shows every so many steps."""
    env = agent.env
    if agent.recipe:
        env = with_step_limit(named_environment(**agent.recipe, render_mode="rgb_array"))
    if env.render_mode != "rgb_array":
        raise InputError("to be drawn, the environment must be made with render_mode='rgb_array'")
    frames, stride, total, step = [], 1, 0.0, 0
    try:
        for step, (reward, _, _) in enumerate(_played(agent, env, seed)):
            total += reward
            if step % stride == 0:
                frames.append(Image.fromarray(env.render()))
            if len(frames) > MOST_FRAMES:
                frames, stride = frames[::2], 2 * stride
    except DependencyNotInstalled as error:
        raise InputError(f"the environment cannot draw itself: {error}") from None
    pause = max(20, 1000 * stride // env.metadata.get("render_fps", 10))
    return Animation.of(frames, pause, step, total)
