"""An online learner in its environment: train, test, save and resume."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.core.policy import Policy
from rltab.core.progress import Progress
from rltab.core.result import Tabular, counted, table
from rltab.envs.tabular.model_env import ModelEnv
from rltab.experiments.runner.config import as_tables, configured
from rltab.experiments.runner.record import provenance, recording
from rltab.io.store.publish import PathLike
from rltab_deep.checkpoints import restore, write_checkpoint
from rltab_deep.devices import choose_device, repeatable
from rltab_deep.errors import DivergenceError
from rltab_deep.online.dqn import DQN
from rltab_deep.online.environments import Encoder, EnvBatch, named_environment, with_step_limit
from rltab_deep.online.learner import best
from rltab_deep.online.policies import NPG, PPO, TRPO
from rltab_deep.settings import Online, with_keywords

if TYPE_CHECKING:
    import pandas as pd

    from rltab.report.animation import Animation
    from rltab.report.figures import Picture

LEARNERS = {"dqn": DQN, "npg": NPG, "trpo": TRPO, "ppo": PPO}
CURVE = ("step", "episodes", "training_return", "test_return", "test_deviation")


def train_online(
    env: Any,
    algorithm: str | None = None,
    *,
    env_settings: dict[str, Any] | None = None,
    config: Any = None,
    **settings: Any,
) -> Agent:
    """Train "ppo" (the default), "trpo", "npg" or "dqn" where the actions are discrete.

    `env` is a Gymnasium environment, its id, or a name that `rltab.envs.make` takes, along with
    its `env_settings`. `settings`, such as `steps` and `seed`, override the file `config`.
    `rltab_deep.settings.Online` describes every setting.
    """
    chosen = with_keywords(Online, config, {"algorithm": algorithm, **settings})
    return Agent(env, chosen, env_settings).learn()


def _never_pays(env: Any) -> bool:
    """Does the environment have a model in which no outcome's reward is above 0?"""
    return isinstance(env, ModelEnv) and not (env.move_model.outcomes.reward > 0).any()


class Agent(Tabular):
    """Call it on an observation for its best action. `to_frame()` is its learning curve."""

    def __init__(
        self, env: Any, settings: Online, env_settings: dict[str, Any] | None = None
    ) -> None:
        self.recipe: dict[str, Any] | None = None
        if isinstance(env, str | os.PathLike):
            name = os.path.abspath(env) if os.path.isfile(env) else os.fspath(env)
            self.recipe = {"name": name, **(env_settings or {})}
            env = named_environment(**self.recipe)
        elif env_settings:
            raise InputError("env_settings go with an environment's name, not with an object")
        self.env = with_step_limit(env)
        if settings.penalty_steps is None and _never_pays(self.env):
            settings = replace(settings, penalty_steps=0)  # there is no reward to find first
        device = choose_device(settings.device)
        self.learner = LEARNERS[settings.algorithm](
            settings.resolved(), Encoder(env.observation_space), int(env.action_space.n),
            np.random.default_rng(settings.seed), device,
        )  # fmt: skip
        self.curve: list[list[float]] = []
        self._record = provenance({}, ["torch", "gymnasium"])

    @property
    def settings(self) -> Online:
        return self.learner.settings

    @property
    def steps(self) -> int:
        return self.learner.steps

    def learn(self, steps: int | None = None) -> Self:
        """Train for that many more steps, or to the end of the budget. Episodes start afresh."""
        settings, learner = self.settings, self.learner
        if steps is None and self.steps >= settings.steps:
            raise InputError(f"the agent has had its {settings.steps:,} steps; ask for more steps")
        steps = settings.steps - self.steps if steps is None else steps
        goal = self.steps + checks.whole_number("steps", steps, least=1)
        envs = EnvBatch(self.env, settings.envs, int(learner.rng.integers(2**31)))
        gap = max(1, max(settings.steps, steps) // settings.tests) if settings.tests else goal
        with repeatable(), Progress(settings.algorithm, steps) as progress:
            while (before := self.steps) < goal:
                learner.advance(envs, goal - before)
                self._check_finite()
                progress.advance(self.steps - before)
                if settings.tests and (self.steps // gap > before // gap or self.steps >= goal):
                    self._add_to_curve(envs)
        return self

    def _check_finite(self) -> None:
        for name, tensor in self.learner.state().items():
            if name.endswith(("weights", "moments")) and not tensor.sum().isfinite():
                raise DivergenceError(
                    f"{self.settings.algorithm} diverged by step {self.steps:,}, so there is no "
                    "policy; lower learning_rate, or check that rewards and observations are finite"
                )

    def _add_to_curve(self, envs: EnvBatch) -> None:
        tested = self.test(self.settings.test_episodes, seed=self.settings.seed + self.steps)
        trained, envs.finished = envs.finished, []
        mean = float(np.mean(trained)) if trained else np.nan
        self.curve.append([self.steps, len(trained), mean, tested.mean(), tested.std()])

    def test(self, episodes: int = 100, *, seed: int = 0) -> Floats:
        """Return the undiscounted returns of greedy episodes. Testing does not affect training."""
        episodes = checks.check_episodes(episodes)
        seed, returns = checks.whole_number("seed", seed), np.zeros(episodes)
        copies = 1024 if isinstance(self.env, ModelEnv) else 32
        with repeatable():
            scores = self.learner.frozen_scores(100 * episodes)
            for first in range(0, episodes, copies):
                earned = returns[first : first + copies]
                envs, live = (
                    EnvBatch(self.env, len(earned), seed + first),
                    np.ones(len(earned), bool),
                )
                while live.any():
                    step = envs.step(best(scores(envs.seen), envs.available))
                    earned += step.reward * live
                    live &= ~step.over
        return returns

    def __call__(self, observation: Any, action_mask: Any = None) -> int:
        available = np.asarray(True if action_mask is None else action_mask) != 0
        seen = self.learner.encoder.one(observation)
        if self.learner.encoder.is_code and not 0 <= seen < self.learner.encoder.width:
            raise InputError(f"{observation!r} is not in {self.env.observation_space}")
        return int(self.learner.greedy(seen[None], available)[0]) + int(self.env.action_space.start)

    @property
    def policy(self) -> Policy | None:
        """The greedy policy, if the environment has a model whose state fixes what is seen."""
        env = self.env
        if not isinstance(env, ModelEnv) or (env.observer is not None and env.repeat > 1):
            return None
        mdp, states = env.move_model, np.arange(env.state_count)
        seen: Any = states
        if env.observer is not None:
            seen = np.stack([self.learner.encoder.one(o) for o in env.observer(states[:, None])])
        with repeatable():
            actions = self.learner.greedy(seen, mdp.available).astype(np.int32)
        return Policy(
            actions=actions, state_labels=mdp.state_labels, action_labels=mdp.action_labels,
            terminal=mdp.terminal,
        )  # fmt: skip

    def exact_return(self) -> float | None:
        """Return the mean undiscounted return of `policy` within the step limit, by the model."""
        if (policy := self.policy) is None:
            return None
        return self.env.statistics(policy, gamma=1, max_steps=self.env.max_steps).mean_return

    def to_frame(self) -> pd.DataFrame:
        columns = np.reshape(self.curve, (-1, len(CURVE))).T
        frame = table(dict(zip(CURVE, columns, strict=True)))
        return frame.astype({"step": int, "episodes": int})

    def plot(self) -> Picture:
        """Draw the learning curve."""
        from rltab_deep.online.pictures import plot_curve

        return plot_curve(self)

    def animate(self, *, seed: int = 0) -> Animation:
        """Draw a greedy episode."""
        from rltab_deep.online.pictures import animate_episode

        return animate_episode(self, checks.whole_number("seed", seed))

    def save(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Write a folder from which `rltab_deep.load` resumes."""
        self._check_finite()
        config = as_tables(self.settings)
        facts = {
            "kind": "online", "config": config, "recipe": self.recipe, "steps": self.steps,
            "curve": self.curve, "rng": json.dumps(self.learner.rng.bit_generator.state),
        }  # fmt: skip
        with recording(folder, "deep agent", self.settings, self._record, overwrite=overwrite) as w:
            w.meta.update(environment=self.recipe, steps=self.steps)
            checkpoint = w.path / "checkpoints" / f"{self.settings.algorithm}.pt"
            write_checkpoint(checkpoint, facts, self.learner.state())
            (w.path / "config.json").write_text(json.dumps(config, indent=1) + "\n", "utf-8")
            if self.curve:
                self.to_frame().to_csv(w.path / "curve.csv", index=False)
                self.plot().save(w.path / "curve.png")
            if (policy := self.policy) is not None:
                policy.to_csv(w.path / "policy.csv")
        return Path(folder)

    @classmethod
    def restored(cls, stored: dict[str, Any], env: Any, device: str) -> Self:
        recipe = dict(stored["recipe"] or {}) if env is None else {"name": env}
        if not recipe:
            raise InputError("this agent was trained on an environment object; give it as env=")
        # What an agent that was saved without these settings was trained with.
        plain = {"lookahead": 1} if stored["config"]["algorithm"] == "dqn" else {}
        config = {"penalty_steps": 0, **plain, **stored["config"]}
        settings = configured(Online, config, {"device": device})
        agent = cls(recipe.pop("name"), settings, recipe)
        agent.learner.steps = checks.whole_number("steps", stored["steps"])
        try:
            restore(agent.learner.state(), stored["tensors"])
        except ValueError as error:
            raise InputError(f"the checkpoint does not fit this environment: {error}") from None
        agent.learner.rng.bit_generator.state = json.loads(stored["rng"])
        agent.curve = np.array(stored["curve"], float).reshape(-1, len(CURVE)).tolist()
        return agent

    def __repr__(self) -> str:
        tested = f", last test return {self.curve[-1][3]:.4g}" if self.curve else ""
        return f"Agent({self.settings.algorithm}, {counted(self.steps, 'step')}{tested})"
