"""An environment as a learner's loop sees it: `playing`, `begin` and `move`."""

import math
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats, Mask, signed
from rltab.core.errors import InputError
from rltab.core.jit import lean_kernel
from rltab.envs.tabular.sampling import Sampler, find
from rltab.online.compiling import by_class, table_or_features
from rltab.online.fourier import Basis, encode
from rltab.online.linear import table_row

# The places in `World.clock`. The last four count within one call of a loop.
STEP, STEPS, EPISODES, CALL_STEPS, CALL_EPISODES, MOST_STEPS, MOST_EPISODES = range(7)
# The columns of `World.episodes`, and those of `World.record` before the two states.
RETURN, LENGTH, MEAN_RISK, LEAST_RISK, EPISODE_COLUMNS = range(5)
ACTION, CHANCE, REWARD, ENDED, STATES = range(5)
# `Stepped.message` has ACTION, REWARD and ENDED too. The action RESET begins an episode.
IS_ANSWERED, IS_CUT_OFF, RESET = CHANCE, STATES, -1


class Tables(NamedTuple):
    """The rules of a tabular environment, and its present state."""

    sampler: Sampler
    noise: Floats  # each pair's variance of reward, beyond that between its outcomes
    unsafe: Mask  # the states in which an ending is unsafe, and a last False for having none
    acted_in: Mask
    state: Floats


class Physics(NamedTuple):
    """The compiled dynamics of a continuous environment, its basis and its present state."""

    reset: Any
    step: Any
    parameters: Floats
    basis: Basis
    features: Floats  # two rows, used in turn
    state: Floats


class Stepped(NamedTuple):
    """An environment in Python. `call()` does what `message` asks, and fills in `state`.

    Where states are discrete, `basis` and `features` are None; otherwise the two masks are.
    """

    call: Any
    message: Floats
    unsafe: Any
    acted_in: Any
    basis: Any
    features: Any
    state: Floats


class World(NamedTuple):
    """An environment with its step limit, its counters and room for what a call records."""

    like: Any  # a state of the kind that this world gives
    rules: Any  # Tables, Physics or Stepped
    available: Mask  # (states, actions), with one row for features
    max_steps: int
    last_reward: float
    time_outs_end: bool
    value_past_data: float  # discounted, of the states where an estimated model has no data
    clock: Counts
    largest_reward: Floats
    episodes: Floats  # a row for each episode of this call
    record: Floats  # a row for each step of this call, or none

    @property
    def n_actions(self) -> int:
        return self.available.shape[1]

    @property
    def n_features(self) -> int:
        """How many features are other than zero at once: one, on a table."""
        return np.size(self.like)

    @property
    def is_table(self) -> bool:
        return not np.ndim(self.like)

    def visit_counts(self, is_wanted: bool) -> Floats:
        """Return the counts for `visit_share`: zeros if 1/n steps are wanted, or else none."""
        if is_wanted and not self.is_table:
            raise InputError('steps of "1/n" count visits, so they need discrete states')
        return self.zeros(self.n_actions) if is_wanted else np.zeros((0, 0))

    def zeros(self, outputs: int) -> Floats:
        """Return new weights for a function of the state."""
        shape = (len(self.available), outputs) if self.is_table else (outputs, self.like.size)
        return np.zeros(shape)


def _begin_table(rules: Tables, like: int, rng: np.random.Generator) -> Any:
    total = rules.sampler.start_total
    x = signed(rules.sampler.start_states[find(total, 0, total.size, rng.random())])
    rules.state[0] = x
    return x, False


def _begin_physics(rules: Physics, like: Floats, rng: np.random.Generator) -> Any:
    rules.reset(rules.parameters, rules.state, rng)
    encode(rules.basis, rules.state, rules.features[0])
    return rules.features[0], False


def _move_table(
    rules: Tables, x: int, action: int, n_actions: int, step: int, rng: np.random.Generator
) -> Any:
    indptr, total, target, pay, _, _, cut_off = rules.sampler
    n_states = cut_off.size
    pair = x * n_actions + action
    first, stop = signed(indptr[pair]), signed(indptr[pair + 1])
    reward, y = 0.0, n_states  # all that a start in a terminal state comes to
    if first < stop:
        outcome = first if first + 1 == stop else find(total, first, stop, rng.random())
        reward, y = pay[outcome], signed(target[outcome])
    if rules.noise[pair]:
        reward += math.sqrt(rules.noise[pair]) * rng.standard_normal()
    ended = y >= n_states
    y -= ended * (n_states + 1)
    rules.acted_in[x], rules.state[0] = True, y
    return reward, y, ended, False, not ended and cut_off[y]


def _move_physics(
    rules: Physics, x: Floats, action: int, n_actions: int, step: int, rng: np.random.Generator
) -> Any:
    reward, ended = rules.step(rules.parameters, rules.state, action, rng)
    y = rules.features[step % 2]
    encode(rules.basis, rules.state, y)
    return reward, y, ended, False, False


def _observed_code(like: int, rules: Stepped, step: int) -> Any:
    if step:
        rules.acted_in[like] = True
    return int(rules.state[0]), rules.message[ENDED] > 0


def _observed_features(like: Floats, rules: Stepped, step: int) -> Any:
    encode(rules.basis, rules.state, rules.features[step % 2])
    return rules.features[step % 2], rules.message[ENDED] > 0


_observed = table_or_features(_observed_code, _observed_features)  # each gives (y, ended)


@lean_kernel
def _ask(rules: Stepped, action: int) -> None:
    rules.message[ACTION], rules.message[IS_ANSWERED] = action, False
    rules.call()
    if not rules.message[IS_ANSWERED]:
        raise InputError("the environment raised an error")


def _begin_stepped(rules: Stepped, like: Any, rng: np.random.Generator) -> Any:
    _ask(rules, RESET)
    return _observed(like, rules, 0)


def _move_stepped(
    rules: Stepped, x: Any, action: int, n_actions: int, step: int, rng: np.random.Generator
) -> Any:
    _ask(rules, action)
    y, ended = _observed(x, rules, step)
    return rules.message[REWARD], y, ended, rules.message[IS_CUT_OFF] > 0, False


_begin = by_class({Tables: _begin_table, Physics: _begin_physics, Stepped: _begin_stepped})
# Each gives (reward, y, ended, cut off by the environment, past an estimated model's data).
_move = by_class({Tables: _move_table, Physics: _move_physics, Stepped: _move_stepped})


@lean_kernel
def playing(world: World) -> bool:
    """Say whether to begin another episode. If not, the loop returns, and may be called again."""
    clock = world.clock
    return (clock[CALL_EPISODES] < clock[MOST_EPISODES]) & (clock[CALL_STEPS] < clock[MOST_STEPS])


@lean_kernel
def begin(world: World, rng: np.random.Generator) -> Any:
    """Begin an episode, and return (x, over): its first state, and False."""
    if not playing(world):
        raise InputError("a learner's loop must ask playing(world) before each episode")
    world.clock[STEP] = 0
    world.episodes[world.clock[CALL_EPISODES], RETURN] = 0.0
    return _begin(world.rules, world.like, rng)


@lean_kernel
def move(world: World, x: Any, action: int, chance: float, rng: np.random.Generator) -> Any:
    """Take an action, chosen with the given chance, and return (reward, y, ended, over).

    Where the episode has `ended`, nothing follows and state `y` must not be read. Where it is
    only `over`, it was cut off, and the value of `y` still counts. The next move overwrites
    the features of `x`.
    """
    clock, state, available = world.clock, world.rules.state, world.available
    step = clock[STEP] + 1
    if action < 0 or action >= available.shape[1] or not available[table_row(x), action]:
        raise InputError("a learner's loop took an action that is not available")
    if step == 0:
        raise InputError("a learner's loop must begin(world, rng) once an episode is over")
    row, is_recorded = clock[CALL_STEPS], len(world.record) > 0
    for j in range(state.size * is_recorded):
        world.record[row, STATES + j] = state[j]
    reward, y, ended, cut, left_data = _move(world.rules, x, action, available.shape[1], step, rng)
    timed_out = (cut | (step == world.max_steps)) and not ended
    if timed_out and not math.isnan(world.last_reward):
        reward = world.last_reward
    if is_recorded:
        record = world.record[row]
        record[ACTION], record[CHANCE] = action, chance
        record[REWARD], record[ENDED] = reward, ended
        for j in range(state.size):
            record[STATES + state.size + j] = state[j]
    world.largest_reward[0] = max(world.largest_reward[0], abs(reward))
    world.episodes[clock[CALL_EPISODES], RETURN] += reward
    clock[STEP], clock[CALL_STEPS] = step, row + 1
    clock[STEPS] += 1
    over = ended or timed_out or left_data
    if over:
        world.episodes[clock[CALL_EPISODES], LENGTH] = step
        clock[STEP] = -1
        clock[CALL_EPISODES] += 1
        clock[EPISODES] += 1
    if left_data:
        return reward + world.value_past_data, y, True, True
    return reward, y, ended or (timed_out and world.time_outs_end), over
