"""One learner's run in one environment, a stretch of episodes at a time."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from rltab.core.arrays import Floats, Mask
from rltab.core.errors import InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.jit import compiling
from rltab.core.limits import MAX_EPISODE_STEPS, check_dense, check_rows
from rltab.core.numba_internals import counts_references
from rltab.envs.instances import (
    ContinuousStates,
    DiscreteStates,
    Instance,
    SteppedBox,
    SteppedInstance,
    SteppedTable,
    check_returns,
)
from rltab.online import world as places
from rltab.online.acting import perform
from rltab.online.learner import Learner
from rltab.online.world import Physics, Stepped, Tables, World

FIRST_WORK = 1 << 27  # steps times weights, in a first call
STEP_OVERHEAD, PYTHON_OVERHEAD = 200, 200_000  # in weights
SHORT_SECONDS = 0.05  # a call quicker than this is followed by a longer one
MOST_EPISODES_A_CALL = 1 << 16
DIVERGED = 1e3  # times all the reward that the run could have gathered
LOOP_FORM = "loop(world, actor, rng, *memory) may allocate no array"

Watcher = Callable[["Run"], None]


class Run:
    """A learner in an environment. How its work is cut into calls changes no number."""

    def __init__(self, instance: Instance, learner: Learner, rng: np.random.Generator) -> None:
        if instance.max_steps > MAX_EPISODE_STEPS:
            raise InputError(
                f"episodes of {instance.max_steps:,} steps are past a learner's limit of "
                f"{MAX_EPISODE_STEPS:,}; lower max_steps"
            )
        self.instance, self.rng = instance, rng
        self.world = _world(instance, learner, rng)
        self.agent = learner.start(self.world)
        if counts_references(self.agent.loop):
            raise InputError("a learner's loop must be decorated with @rltab.online.loop")
        overhead = PYTHON_OVERHEAD if isinstance(instance, SteppedInstance) else STEP_OVERHEAD
        self.stretch = 1 + FIRST_WORK // (self.agent.actor.weights.size + overhead)
        self.records: list[Floats] = []
        self._first_size = abs(getattr(learner, "initial_value", 0.0))
        self._reporting: Any = nullcontext
        if isinstance(rules := self.world.rules, Stepped):
            rules.call.masks = [self.world.available, self.agent.actor.allowed]
            self._reporting = rules.call.reporting

    @property
    def steps(self) -> int:
        return int(self.world.clock[places.STEPS])

    @property
    def episodes(self) -> int:
        return int(self.world.clock[places.EPISODES])

    @property
    def diverged(self) -> bool:
        """Whether some weight has grown beyond anything that the rewards could explain."""
        most = DIVERGED * (1 + self.world.largest_reward[0] + self._first_size) * self.steps
        every = self.agent.actor.weights, *self.agent.tables.values()
        return not all(np.abs(weights).max() <= most for weights in every)

    def learn(
        self, episodes: float, steps: float, watch: Watcher | None = None, *, record: bool = False
    ) -> Floats:
        """Learn until either budget is spent and the episode is over. Return a row for each."""
        rows = self._play(self.agent.loop, self.agent.memory, episodes, steps, watch, record)
        if self.agent.finish is not None:
            self.agent.finish()
        return rows

    def perform(self, episodes: int, watch: Watcher | None = None) -> Floats:
        """Return the returns of further episodes, with learning off and exploration still on."""
        return self._play(perform, (), episodes, math.inf, watch, False)[:, places.RETURN]

    def _play(
        self, loop: Any, memory: Any, episodes: float, steps: float, watch: Any, record: bool
    ) -> Floats:
        clock, parts = self.world.clock, [np.empty((0, places.EPISODE_COLUMNS))]
        while episodes > 0 and steps > 0:
            most = int(min(episodes, MOST_EPISODES_A_CALL))
            stretch = int(min(steps, self.stretch))
            clock[places.CALL_STEPS :] = 0, 0, stretch, most
            world = self.world._replace(episodes=np.zeros((most, places.EPISODE_COLUMNS)))
            if record:
                rows = min(stretch + world.max_steps, most * world.max_steps)
                world = world._replace(record=np.empty((rows, world.record.shape[1])))
            started = time.perf_counter()
            with self._reporting(), compiling("the learner's loop", LOOP_FORM):
                loop(world, self.agent.actor, self.rng, *memory)
            taken, finished = clock[places.CALL_STEPS : places.MOST_STEPS].tolist()
            if not finished or clock[places.STEP] >= 0:
                raise InputError("a learner's loop must play whole episodes while playing(world)")
            if taken >= self.stretch and time.perf_counter() - started < SHORT_SECONDS:
                self.stretch *= 2
            parts.append(world.episodes[:finished].copy())
            check_returns(self.instance, parts[-1][:, places.RETURN])
            if record:
                check_rows(self.steps, "transitions")
                self.records.append(world.record[:taken].copy())
            episodes, steps = episodes - finished, steps - taken
            if watch is not None:
                watch(self)
        return np.concatenate(parts)


def _world(instance: Instance, learner: Learner, rng: np.random.Generator) -> World:
    rules: Tables | Physics | Stepped
    like: Any = 0
    past_data = 0.0
    if isinstance(instance, ContinuousStates):
        rules = _feature_rules(instance, learner, rng)
        like, available = rules.features[0], np.ones((1, instance.dynamics.n_actions), bool)
    elif isinstance(instance, SteppedTable):
        rules = _stepped(instance, rng, 1, *_state_flags(instance), None, None)
        available = np.ones((instance.model.n_states, instance.model.n_actions), bool)
    else:
        model, flags = instance.model, _state_flags(instance)
        rules = Tables(instance.sampler, model.outcomes.pair_noise, *flags, np.zeros(1))
        available = model.available.copy()
        if not available.all():
            available[~available.any(axis=1)] = True  # an episode may start in a terminal state
        if isinstance(model, EstimatedMDP) and model.unvisited.any():
            past_data = learner.gamma * model.mean_value(learner.gamma)
            if not math.isfinite(past_data):
                raise InputError("this model's episodes never end, so gamma must be below 1")
    clock = np.zeros(places.MOST_EPISODES + 1, np.int64)
    nothing = np.empty((0, places.STATES + 2 * rules.state.size))
    return World(
        like, rules, available, instance.max_steps, float(instance.last_reward),
        learner.time_out == "end", past_data, clock, np.zeros(1), nothing, nothing,
    )  # fmt: skip


def _state_flags(instance: DiscreteStates) -> tuple[Mask, Mask]:
    """Return the unsafe states, and room for those that are acted in."""
    flags = np.zeros((2, instance.model.n_states + 1), bool)
    if instance.holes is not None:
        flags[0, :-1] = instance.holes
    return flags[0], flags[1]


def _feature_rules(
    instance: ContinuousStates, learner: Learner, rng: np.random.Generator
) -> Physics | Stepped:
    low, high = instance.dynamics.low, instance.dynamics.high
    size = learner.basis.size(low.size)
    weights = size * instance.dynamics.n_actions
    check_dense(weights, "a learner's weights", "lower the order of its basis")
    coding = learner.basis.over(low, high), np.zeros((2, size))
    if isinstance(instance, SteppedBox):
        return _stepped(instance, rng, low.size, None, None, *coding)
    return Physics(*instance.dynamics.compiled, instance.parameters, *coding, np.zeros(low.size))


def _stepped(
    instance: SteppedInstance, rng: np.random.Generator, state_size: int, *coding: Any
) -> Stepped:
    from rltab.online.callback import Callback  # which imports Gymnasium

    call = Callback(instance.env, np.zeros(state_size), rng)
    return Stepped._make((call, call.message, *coding, call.state))
