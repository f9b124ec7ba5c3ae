"""An episode as an animation."""

from base64 import b64encode
from copy import copy
from dataclasses import dataclass
from io import BytesIO
from typing import Any, Self

import numpy as np
from PIL import Image, ImageDraw

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.core.progress import Progress
from rltab.core.result import counted
from rltab.envs.render.frames import Painter, captioned, fitting_size
from rltab.envs.render.tiles import COLOURS
from rltab.envs.tabular.sampling import Seed, generator
from rltab.envs.tabular.simulator import DEFAULT_MAX_STEPS, episode_limit, simulate, step_limit
from rltab.io.store.publish import PathLike, publish_file
from rltab.report.boards import match_labels
from rltab.report.figures import check_picture_path

MOST_FRAMES = 300  # a longer episode shows every so many steps
CAPTION_WIDTH = 300


@dataclass(frozen=True, repr=False)
class Animation:
    """A looping GIF. A notebook plays it."""

    gif: bytes
    steps: int
    total_reward: float

    @classmethod
    def of(cls, frames: list[Image.Image], pause: int, steps: int, total_reward: float) -> Self:
        """Join frames that are `pause` milliseconds apart, and linger on the last."""
        buffer, pauses = BytesIO(), [pause] * (len(frames) - 1) + [1500]
        frames[0].save(
            buffer, "GIF", save_all=True, append_images=frames[1:], duration=pauses, loop=0,
            optimize=True,
        )  # fmt: skip
        return cls(buffer.getvalue(), steps, total_reward)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        check_picture_path(path, (".gif",), overwrite)
        with publish_file(path, overwrite=overwrite) as staged:
            staged.write_bytes(self.gif)

    def _repr_html_(self) -> str:
        return f'<img alt="{self!r}" src="data:image/gif;base64,{b64encode(self.gif).decode()}">'

    def __repr__(self) -> str:
        return f"Animation({counted(self.steps, 'step')}, return {self.total_reward:.6g})"


def animate(
    env: Any,
    policy: Any = None,
    *,
    log: Log | None = None,
    episode: int = 0,
    max_steps: int | None = None,
    fps: float = 6,
    seed: Seed = None,
) -> Animation:
    """Animate a new episode of the policy, or an episode of `log`, with the policy's arrows.

    A long episode keeps 300 frames.
    """
    world: Any = getattr(env, "unwrapped", None)
    pause = max(20, round(1000 / checks.number("fps", fps, 0.1, 50)))
    if hasattr(world, "dynamics") and log is None:
        return _continuous(env, policy, episode_limit(env, None, max_steps), pause, seed)
    if not hasattr(world, "board"):
        raise InputError("animate needs one of rltab's environments; a discrete one, for a log")
    if isinstance(policy, Log):
        policy, log = None, policy
    is_plan = getattr(getattr(policy, "policy", policy), "schedule", None) is not None
    if max_steps is None and not (is_plan or step_limit(env)):
        max_steps = max(DEFAULT_MAX_STEPS, world.state_count)  # enough to cross any maze
    log = log or simulate(env, policy, episodes=1, max_steps=max_steps, seed=seed)
    if checks.whole_number("episode", episode) >= log.n_episodes:
        raise InputError(f"the log has {counted(log.n_episodes, 'episode')}, counted from 0")
    played = log.select([episode])
    states = _states(played, world)
    totals = np.concatenate(([0], played.reward.cumsum()))
    ending = world.ending_names[states[-1]] if played.terminated[-1] else "time-out"
    frames = _frames(world, policy, states, totals, ending)
    return Animation.of(frames, pause, len(played), float(totals[-1]))


def _continuous(env: Any, policy: Any, limit: int, pause: int, seed: Seed) -> Animation:
    policy, rng, world = getattr(policy, "policy", policy), generator(seed), copy(env.unwrapped)
    if policy is not None and (not callable(policy) or isinstance(policy, Policy)):
        raise InputError("a continuous state needs a LinearPolicy, or a function of the state")
    world.np_random, world.render_mode = rng, None
    states, total, is_over = [world.reset()[0]], 0.0, False
    while not is_over and len(states) <= limit:
        if policy is None or hasattr(policy, "probs"):
            action = rng.choice(world.action_space.n, p=policy and policy.probs(states[-1]))
        else:
            action = policy(states[-1])
        state, reward, ended, cut_off, _ = world.step(action)
        states.append(state)
        total, is_over = total + reward, ended or cut_off
    frames = []
    for step in _shown(len(states)):
        world.state = states[step]
        frames.append(Image.fromarray(world.screenshot()))
    return Animation.of(frames, pause, len(states) - 1, total)


def _shown(count: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, MOST_FRAMES).round().astype(int))


def _states(played: Log, world: Any) -> np.ndarray:
    """Return the episode's states in the environment's codes, its last arrival included."""
    last = played.next_state[-1] if played.next_state[-1] >= 0 else played.state[-1]
    logged = np.append(played.state, last)
    states = match_labels(played.state_labels, world.move_model.state_labels)[logged]
    if (states < 0).any():
        label = played.state_labels[int(logged[states.argmin()])]
        raise InputError(f"the log visits state {label!r}, which this environment does not have")
    return states


def _frames(
    world: Any, policy: Any, states: np.ndarray, totals: np.ndarray, ending: str
) -> list[Image.Image]:
    board = world.board
    painter = Painter(board, world.cell_size or fitting_size(board, (560, 800), 64), world.tiles)
    trail = Image.fromarray(painter.background(world.arrows(policy)))
    centres = (board.positions[states][:, ::-1] + 0.5) * painter.size
    shown = _shown(len(states))

    def picture(step: int) -> Image.Image:
        pixels = np.array(trail)
        painter.put_agent(pixels, board.positions[states[step]])
        caption = f"step {step:,}    return {totals[step]:.6g}"
        caption += f"    {ending}" if step == len(states) - 1 else ""
        return captioned(pixels, [(caption, "white", 15)], CAPTION_WIDTH)

    # One palette for all, so that a frame stores only what changed and no colour flickers.
    palette = picture(0).quantize(255, Image.Quantize.MAXCOVERAGE)
    frames, drawn = [], 0
    with Progress("drawing", len(shown), "frames") as progress:
        for step in shown:
            if board.directions and step:
                path = centres[drawn : step + 1].ravel().tolist()
                ImageDraw.Draw(trail).line(path, COLOURS["agent"], max(2, painter.size // 14))
            frames.append(picture(step).quantize(palette=palette, dither=Image.Dither.NONE))
            drawn = step
            progress.advance()
    return frames
