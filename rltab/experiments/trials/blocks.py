"""Running one algorithm's trials on one task, each from a seed of its own."""

import hashlib
import json
import math
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.envs.instances import BuiltIn, Instance, SteppedInstance, TabularInstance, random_walk
from rltab.envs.task import Task
from rltab.experiments.trials.cells import KEYS, RESULTS, TEXT, check_text
from rltab.online.catalogue import Definition
from rltab.online.learner import Learner
from rltab.online.learning import run
from rltab.online.running import Run

SAMPLED_DRAWS, SAMPLED_STEPS, LEARNING_STEPS = 3, 50, 600  # for a fingerprint
NUMBER = int | float | np.number | np.bool_


class Block(NamedTuple):
    """Consecutive trials."""

    rows: pa.Table
    returns: Floats  # (trials, episodes)
    seconds: float


class StopSignal(threading.Event):
    """Tells blocks on this machine's threads when to stop."""

    def __init__(self, deadline: float) -> None:
        super().__init__()
        self.deadline = deadline

    def is_late(self) -> bool:
        """Tell whether the deadline has passed."""
        return time.monotonic() > self.deadline

    def check(self) -> None:
        """Raise `InterruptedError` if the run has been told to stop."""
        if self.is_set():
            raise InterruptedError


@dataclass(frozen=True)
class TrialRunner:
    """A definition on a task. A trial depends on the seed, stream, task's name and its number."""

    definition: Definition
    task: Task
    seed: int
    stream: str

    @classmethod
    def of(cls, definition: Definition, task: Task, seed: int) -> "TrialRunner":
        """Pair them. One draw of the task settles which random stream the definition uses."""
        instance = cls(definition, task, seed, "")._draw(np.random.default_rng(0))[0]
        return cls(definition, task, seed, str(definition.stream(instance)))

    def run(self, first: int, count: int, stop_signal: StopSignal | None = None) -> Block:
        """Run `count` trials. Past the deadline none is begun, but none is broken off either."""
        started, stop = time.perf_counter(), None if stop_signal is None else stop_signal.check
        rng = np.random.Generator(np.random.PCG64(0))  # reused: Numba is slow to meet a new one
        episodes = self.task.episodes
        returns, outcomes, settings, drawn = np.empty((count, episodes)), [], [], []
        for trial in range(first, first + count):
            if stop_signal is not None:
                stop_signal.check()
                if trial and stop_signal.is_late():
                    break
            self._reseed(rng, trial)
            try:
                instance, parameters, learner = self._draw(rng)
                done = run(instance, learner, rng, episodes=episodes, stop=stop)
            except InputError as error:
                raise InputError(f"{self}, trial {trial}: {error}") from error.__cause__
            returns[trial - first] = done.returns
            outcomes.append((done.final, done.steps, done.diverged))
            settings.append(learner.settings())
            drawn.append(parameters)
        returns = returns[: len(outcomes)]
        final, steps, diverged = np.reshape(outcomes, (-1, 3)).T
        columns = {"score": returns.mean(axis=1), "final": final}
        columns |= {"steps": steps.astype(np.int64), "diverged": diverged != 0}
        table = pa.table(columns | _columns(settings, "") | _columns(drawn, "env_"))
        return Block(table, returns, time.perf_counter() - started)

    def fingerprint(self) -> str:
        """Sum up what the definition draws and how it learns, so that unlike runs are not mixed."""
        rng = np.random.default_rng(0)
        drawn = [self._draw(rng) for _ in range(SAMPLED_DRAWS)]
        instance, _, learner = drawn[0]
        try:
            brief = instance._replace(max_steps=min(instance.max_steps, SAMPLED_STEPS))
            probe = Run(brief, learner, rng)
            probe.learn(math.inf, LEARNING_STEPS)
        except InputError as error:
            raise InputError(f"{self}: {error}") from error.__cause__
        except Exception as error:
            raise InputError(f"{self} cannot run: {type(error).__name__}: {error}") from error
        tables = probe.agent.actor.weights, *probe.agent.tables.values()
        with np.errstate(all="ignore"):
            learned = [f"{np.abs(weights).sum():.6g}" for weights in tables]
        return _digest([self.stream, learned, *(_rounded(draw[2].settings()) for draw in drawn)])

    def _reseed(self, rng: np.random.Generator, trial: int) -> None:
        key = f"{self.seed}\0{self.stream}\0{self.task.name}\0{trial}".encode()
        bits = hashlib.sha256(key).digest()
        state = {"state": int.from_bytes(bits[:16]), "inc": int.from_bytes(bits[16:]) | 1}
        rng.bit_generator.state = {
            "bit_generator": "PCG64", "state": state, "has_uint32": 0, "uinteger": 0,
        }  # fmt: skip

    def _draw(self, rng: np.random.Generator) -> tuple[Instance, Mapping[str, Any], Learner]:
        try:
            instance, parameters = self.task.draw(rng)
            learner = self.definition.draw(instance, rng)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"drawing {self} raised {error!r}") from error
        if not isinstance(learner, Learner):
            raise InputError(f"{self.definition.name} must draw a Learner, but gave {learner!r}")
        return instance, parameters, learner

    def __str__(self) -> str:
        return f"{self.definition.name} on {self.task.name}"


def task_fingerprint(task: Task) -> str:
    """Sum up what a task draws. This also finds most faults in it before the work starts."""
    rng = np.random.default_rng(0)
    facts: list[Any] = [task.episodes, task.bounds]
    try:
        for _ in range(SAMPLED_DRAWS):
            instance, parameters = task.draw(rng)
            facts += [_rounded(parameters), _describe(instance)]
    except InputError as error:
        raise InputError(f"the environment {task.name}: {error}") from error.__cause__
    except Exception as error:
        raise InputError(f"drawing the environment {task.name} raised {error!r}") from error
    return _digest(facts)


def _digest(facts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def _columns(rows: list[Any], prefix: str) -> dict[str, pa.Array]:
    columns = {}
    for name in dict.fromkeys(name for names in dict.fromkeys(map(tuple, rows)) for name in names):
        title = check_text("a setting's name", f"{prefix}{name}")
        title = f"learner_{title}" if title in KEYS + RESULTS else title
        values = [row.get(name) for row in rows]
        if (kinds := set(map(type, values))) in ({float}, {int}, {bool}):
            columns[title] = pa.array(values)
            continue
        if any(issubclass(kind, NUMBER) for kind in kinds):
            numbers = [value if isinstance(value, NUMBER) else None for value in values]
            columns[title] = pa.array([np.array(number).item() for number in numbers])
        texts = [
            None if value is None or isinstance(value, NUMBER) else str(value) for value in values
        ]
        if [check_text(title, text) for text in set(texts) if text is not None]:
            columns[title + TEXT * (title in columns)] = pa.array(texts)
    return columns


def _rounded(values: Mapping[str, Any]) -> dict[str, str]:
    """Leave out the last digits, in which machines may differ."""
    return {str(k): f"{v:.8g}" if isinstance(v, float) else str(v) for k, v in values.items()}


def _describe(instance: Instance) -> list[Any]:
    if isinstance(instance, TabularInstance):
        arrays: list[Any] = [*instance.sampler, instance.model.outcomes.pair_noise]
    elif isinstance(instance, SteppedInstance):
        from rltab.envs.gym.stepped import random_steps

        arrays = [random_steps(instance.env, SAMPLED_STEPS)]
    else:
        rules = instance.dynamics
        arrays = [instance.parameters, rules.low, rules.high, np.array([rules.n_actions])]
        if not isinstance(rules, BuiltIn):
            arrays.append(np.array(random_walk(instance, SAMPLED_STEPS)))
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.astype("<f4" if array.dtype.kind == "f" else "<i8").data)
    return [digest.hexdigest(), instance.max_steps, str(instance.last_reward)]
