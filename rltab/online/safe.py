"""Learners that also learn each action's risk, and keep to actions of low risk where they can.

This is a heuristic, with no guarantee.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rltab.core.arrays import Counts, Floats, Mask
from rltab.core.errors import InputError
from rltab.core.jit import lean_kernel
from rltab.online.acting import Actor, choose
from rltab.online.learner import Agent, GreedyLearner, count, share
from rltab.online.world import (
    CALL_EPISODES,
    LEAST_RISK,
    MEAN_RISK,
    World,
    begin,
    move,
    playing,
)

UNDRAWN = -1


@lean_kernel
def _update(
    world: World,
    actor: Actor,
    risk: Floats,
    x: int,
    action: int,
    targets: tuple[float, float],
    settings: tuple[float, float, float],
) -> None:
    """Move a pair's value and risk toward their targets, and settle what its state allows."""
    alpha, risk_alpha, limit = settings
    actor.weights[x, action] += alpha * (targets[0] - actor.weights[x, action])
    risk[x, action] += risk_alpha * (targets[1] - risk[x, action])
    available, any_safe = world.available[x], False
    for other in range(available.size):
        any_safe |= available[other] & (risk[x, other] <= limit)
    for other in range(available.size):
        actor.allowed[x, other] = available[other] & ((risk[x, other] <= limit) | (not any_safe))


@lean_kernel
def _stored(world: World, actor: Actor, stored: Counts, x: int, rng: np.random.Generator) -> int:
    """Return the action that a state holds, drawing one if it holds none."""
    if stored[x] == UNDRAWN:
        stored[x], _ = choose(world, actor, x, rng)
    return stored[x]


@lean_kernel
def _note_risk(world: World, risk: Floats, start: int) -> None:
    """Record the mean and least risk of the start's actions, for the episode that is just over."""
    total, least, actions = 0.0, 1.0, 0
    for action in range(risk.shape[1]):
        if world.available[start, action]:
            total += risk[start, action]
            least = min(least, risk[start, action])
            actions += 1
    episode = world.episodes[world.clock[CALL_EPISODES] - 1]
    episode[MEAN_RISK], episode[LEAST_RISK] = total / actions, least


@lean_kernel
def _monte_carlo(
    world: World,
    actor: Actor,
    rng: np.random.Generator,
    risk: Floats,
    unsafe: Mask,
    stored: Counts,
    gamma: float,
    settings: tuple[float, float, float],
    firsts: Counts,
    rewards: Floats,
) -> None:
    while playing(world):
        x, over = begin(world, rng)
        start, steps, ended = x, 0, False
        while not over:
            firsts[steps] = x if stored[x] == UNDRAWN else -1
            action = _stored(world, actor, stored, x, rng)
            rewards[steps], x, ended, over = move(world, x, action, math.nan, rng)
            steps += 1
        to_go, fell = 0.0, 1.0 if ended and unsafe[x] else 0.0
        if not ended:
            to_go = actor.weights[x, choose(world, actor, x, rng)[0]]
        for step in range(steps - 1, -1, -1):
            to_go = rewards[step] + gamma * to_go
            x = firsts[step]
            if x >= 0:
                _update(world, actor, risk, x, stored[x], (to_go, fell), settings)
                stored[x] = UNDRAWN
        _note_risk(world, risk, start)


@lean_kernel
def _sarsa(
    world: World,
    actor: Actor,
    rng: np.random.Generator,
    risk: Floats,
    unsafe: Mask,
    stored: Counts,
    gamma: float,
    settings: tuple[float, float, float],
    risk_gamma: float,
) -> None:
    while playing(world):
        x, over = begin(world, rng)
        start = x
        while not over:
            action = _stored(world, actor, stored, x, rng)
            target, y, ended, over = move(world, x, action, math.nan, rng)
            risk_ahead = 1.0 if ended and unsafe[y] else 0.0
            if not ended:
                target += gamma * actor.weights[y, _stored(world, actor, stored, y, rng)]
                for other in range(risk.shape[1]):
                    given = risk[y, other] * world.available[y, other]
                    risk_ahead = max(risk_ahead, risk_gamma * given)
            _update(world, actor, risk, x, action, (target, risk_ahead), settings)
            stored[x], _ = choose(world, actor, x, rng)
            x = y
        _note_risk(world, risk, start)


@dataclass(frozen=True, kw_only=True, repr=False)
class SafeLearner(GreedyLearner):
    """Risk starts at 1. An action is allowed if its risk is at most `risk_limit`, or none is.

    A forbidden action is never tried again, so values must settle sooner than risks do: keep
    `alpha` well above `risk_alpha`.
    """

    usual_episodes = 100_000

    alpha: float = share(0.01)
    risk_alpha: float = share(1e-3)
    risk_limit: float = share(0.1)

    def _agent(self, world: World, loop: Callable[..., None], *more: object) -> Agent:
        if not world.is_table:
            raise InputError(f"{type(self).__name__} keeps tables, so it needs discrete states")
        if not world.rules.unsafe.any():
            raise InputError(
                f"{type(self).__name__} needs endings to avoid, and this environment has no "
                "holes; name the states in which an ending is unsafe with unsafe=[...]"
            )
        actor = self.actor(world)
        risk, stored = np.ones(actor.weights.shape), np.full(len(actor.weights), UNDRAWN)
        settings = self.alpha, self.risk_alpha, self.risk_limit
        memory = risk, world.rules.unsafe, stored, self.gamma, settings, *more
        return Agent(loop, actor, memory, {"Q": actor.weights, "risk": risk})


@dataclass(frozen=True, kw_only=True, repr=False)
class SafeMonteCarlo(SafeLearner):
    """First-visit Monte Carlo, in which a state keeps one action for a whole episode.

    An action's risk estimates the chance that its episode ends unsafely.
    """

    anneal_episodes: int = count(30_000)

    def start(self, world: World) -> Agent:
        episode = np.empty(world.max_steps, np.int64), np.empty(world.max_steps)
        return self._agent(world, _monte_carlo, *episode)


@dataclass(frozen=True, kw_only=True, repr=False)
class SafeSarsa(SafeLearner):
    """SARSA, in which a state draws its next action as it is left.

    Risk moves toward 1 at an unsafe ending, 0 at another, and otherwise `risk_gamma` times the
    highest risk of the next state.
    """

    alpha: float = share(0.03)
    risk_gamma: float = share(0.66)
    anneal_steps: int = count(100_000)

    def start(self, world: World) -> Agent:
        return self._agent(world, _sarsa, self.risk_gamma)
