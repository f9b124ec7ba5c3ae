"""Monte Carlo control, double Q-learning and Dyna-Q.

Sections are those of Sutton and Barto, Reinforcement Learning (2018).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.errors import InputError
from rltab.core.jit import lean_kernel
from rltab.core.limits import check_dense
from rltab.online.acting import Actor, best, choose, greatest, score
from rltab.online.batches import keep
from rltab.online.learner import AVERAGE, Agent, GreedyLearner, count, one_of, step_in, step_size
from rltab.online.linear import add, table_row, value, visit_share
from rltab.online.world import EPISODES, World, begin, move, playing


class Estimator(NamedTuple):
    """Action values, with their step size and the counts by which 1/n steps shrink."""

    actor: Actor
    alpha: float
    visits: Floats


@lean_kernel
def _move_toward(values: Estimator, x: Any, action: int, target: float) -> float:
    """Step an action's value toward a target, and return the amount added."""
    step = values.alpha * visit_share(values.visits, x, action)
    amount = step * (target - value(values.actor.weights, x, action))
    add(values.actor.weights, x, action, amount)
    return amount


def _estimator(world: World, actor: Actor, alpha: Any) -> Estimator:
    return Estimator(actor, step_in(world, alpha), world.visit_counts(alpha == AVERAGE))


@lean_kernel
def _monte_carlo(
    world: World,
    actor: Actor,
    rng: np.random.Generator,
    values: Estimator,
    gamma: float,
    states: Any,
    steps: Floats,
    last_episode: Counts,
) -> None:
    while playing(world):
        x, over = begin(world, rng)
        episode, length, ended = world.clock[EPISODES], 0, False
        while not over:
            action, chance = choose(world, actor, x, rng)
            keep(x, states, length)
            counts = True
            if len(last_episode):
                counts = last_episode[table_row(x), action] != episode
                last_episode[table_row(x), action] = episode
            reward, x, ended, over = move(world, x, action, chance, rng)
            steps[length, 0], steps[length, 1], steps[length, 2] = action, reward, counts
            length += 1
        to_go = 0.0 if ended else value(actor.weights, x, choose(world, actor, x, rng)[0])
        for t in range(length - 1, -1, -1):
            to_go = steps[t, 1] + gamma * to_go
            if steps[t, 2]:
                _move_toward(values, states[t], int(steps[t, 0]), to_go)


@dataclass(frozen=True, kw_only=True, repr=False)
class MonteCarlo(GreedyLearner):
    """On-policy Monte Carlo control (section 5.4): the target is the rest of the episode's return.

    On a table the usual step is 1/n, so that a value is the mean of its returns. No continuous
    state recurs, so there every visit is a first one.
    """

    alpha: float | str | None = step_size(AVERAGE)
    visits: str = one_of("first", "every")

    def start(self, world: World) -> Agent:
        check_dense(world.max_steps * (world.n_features + 3), "an episode", "lower max_steps")
        actor, like = self.actor(world), np.asarray(world.like)
        alpha = AVERAGE if self.alpha is None and world.is_table else self.alpha
        shape = actor.weights.shape if world.is_table and self.visits == "first" else (0, 0)
        memory = (
            _estimator(world, actor, alpha), self.gamma,
            np.empty((world.max_steps, *like.shape), like.dtype), np.empty((world.max_steps, 3)),
            np.full(shape, -1),
        )  # fmt: skip
        return Agent(_monte_carlo, actor, memory, {"Q": actor.weights})


@lean_kernel
def _double_q(
    world: World,
    actor: Actor,
    rng: np.random.Generator,
    halves: tuple[Estimator, Estimator],
    gamma: float,
) -> None:
    while playing(world):
        x, over = begin(world, rng)
        while not over:
            action, chance = choose(world, actor, x, rng)
            target, y, ended, over = move(world, x, action, chance, rng)
            coin = int(rng.random() < 0.5)
            if not ended:
                chooser, judge = halves[coin].actor, halves[1 - coin].actor
                score(chooser, y)
                target += gamma * value(judge.weights, y, best(chooser, y)[0])
            add(actor.weights, x, action, _move_toward(halves[coin], x, action, target) / 2)
            x = y


@dataclass(frozen=True, kw_only=True, repr=False)
class DoubleQLearning(GreedyLearner):
    """Double Q-learning (section 6.7), whose maximum has no upward bias.

    A coin picks one of two estimates, which moves toward r + γ q₂(s′, argmax q₁(s′, ·)), where q₁
    is itself and q₂ the other. It acts on their mean, which is the result's "Q".
    """

    alpha: float | str | None = step_size(AVERAGE)

    def start(self, world: World) -> Agent:
        actor = self.actor(world)
        halves = tuple(
            _estimator(world, actor._replace(weights=actor.weights.copy()), self.alpha)
            for _ in range(2)
        )
        return Agent(_double_q, actor, (halves, self.gamma), {"Q": actor.weights})


class SampleModel(NamedTuple):
    """The latest outcomes of each pair that has been tried."""

    outcomes: Floats  # (pairs, remembered, 2): the reward, and the next state or -1 for an ending
    tries: Counts
    tried: Counts  # the pairs, in the order of their first tries
    n_tried: Counts


@lean_kernel
def _dyna_q(
    world: World,
    actor: Actor,
    rng: np.random.Generator,
    values: Estimator,
    gamma: float,
    planning_steps: int,
    model: SampleModel,
) -> None:
    outcomes, tries, tried, n_tried = model
    n_actions, remembered = actor.scores.size, outcomes.shape[1]
    while playing(world):
        x, over = begin(world, rng)
        while not over:
            action, chance = choose(world, actor, x, rng)
            reward, y, ended, over = move(world, x, action, chance, rng)
            pair = x * n_actions + action
            slot = tries[pair] % remembered
            outcomes[pair, slot, 0], outcomes[pair, slot, 1] = reward, -1 if ended else y
            if not tries[pair]:
                tried[n_tried[0]] = pair
                n_tried[0] += 1
            tries[pair] += 1
            for planned in range(planning_steps + 1):  # the real step comes first
                if planned:
                    pair = tried[int(rng.random() * n_tried[0])]
                    slot = int(rng.random() * min(tries[pair], remembered))
                target, arrival = outcomes[pair, slot, 0], int(outcomes[pair, slot, 1])
                if arrival >= 0:
                    target += gamma * greatest(actor, arrival)
                _move_toward(values, pair // n_actions, pair % n_actions, target)
            x = y


@dataclass(frozen=True, kw_only=True, repr=False)
class DynaQ(GreedyLearner):
    """Dyna-Q (section 8.2): Q-learning on each real step, and then on `planning_steps` recalled.

    Each recalls a random pair that has been tried, and one of its latest `remembered` outcomes.
    The book remembers one, which is right only where nothing is random.
    """

    alpha: float | str | None = step_size(AVERAGE)
    planning_steps: int = count(10)
    remembered: int = count(32, least=1)

    def start(self, world: World) -> Agent:
        if not world.is_table:
            raise InputError("DynaQ keeps a table of outcomes, so it needs discrete states")
        pairs = world.available.size
        check_dense(2 * pairs * self.remembered, "Dyna-Q's model", "lower remembered")
        actor, counts = self.actor(world), (np.zeros(size, np.int64) for size in (pairs, pairs, 1))
        model = SampleModel(np.zeros((pairs, self.remembered, 2)), *counts)
        memory = _estimator(world, actor, self.alpha), self.gamma, self.planning_steps, model
        return Agent(_dyna_q, actor, memory, {"Q": actor.weights})
