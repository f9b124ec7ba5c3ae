"""Choosing actions: ε-greedily from their values, or by the softmax of their preferences."""

import math
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Floats, Mask
from rltab.core.jit import lean_kernel
from rltab.envs.tabular.sampling import draw_action
from rltab.online.linear import table_row, value
from rltab.online.world import EPISODES, STEPS, World, begin, move, playing


class Actor(NamedTuple):
    """A way of acting. `scores` and `chances` are those of the state last weighed."""

    weights: Floats
    allowed: Mask
    scores: Floats
    chances: Floats  # one row
    softmax: bool = False
    epsilon: float = 0.0
    anneal_steps: int = 0
    anneal_episodes: int = 0
    first_tie: bool = False
    logit_limit: float = math.inf


def new_actor(world: World, weights: Floats, **settings: Any) -> Actor:
    """Return an actor over some weights. `settings` are the optional fields of `Actor`."""
    room = np.zeros(world.n_actions), np.zeros((1, world.n_actions))
    return Actor(weights, world.available.copy(), *room, **settings)


@lean_kernel
def score(actor: Actor, x: Any) -> None:
    """Fill in the actor's `scores` from its weights."""
    for action in range(actor.scores.size):
        actor.scores[action] = value(actor.weights, x, action)


@lean_kernel
def best(actor: Actor, x: Any) -> tuple[int, int]:
    """Return the first allowed action with the highest score, and how many share that score."""
    allowed, first, ties, highest = actor.allowed[table_row(x)], 0, 0, -math.inf
    for action in range(actor.scores.size):
        given = actor.scores[action]
        is_higher = allowed[action] & ((given > highest) | (ties == 0))
        ties = 1 if is_higher else ties + (allowed[action] & (given == highest))
        first = action if is_higher else first
        highest = given if is_higher else highest
    return first, ties


@lean_kernel
def greatest(actor: Actor, x: Any) -> float:
    """Return the highest value among the actions allowed in state `x`."""
    score(actor, x)
    return actor.scores[best(actor, x)[0]]


@lean_kernel
def epsilon_greedy_chances(actor: Actor, x: Any, epsilon: float) -> int:
    """Turn `scores` into ε-greedy `chances`, and return a greedy action."""
    allowed, scores = actor.allowed[table_row(x)], actor.scores
    first, ties = best(actor, x)
    choices = 0
    for action in range(actor.scores.size):
        choices += allowed[action]
    explore, exploit = epsilon / choices, (1 - epsilon) / (1 if actor.first_tie else ties)
    for action in range(actor.scores.size):
        is_tied = (scores[action] == scores[first]) & (not actor.first_tie)
        share = explore + (exploit if is_tied | (action == first) else 0.0)
        actor.chances[0, action] = share if allowed[action] else 0.0
    return first


@lean_kernel
def softmax_chances(actor: Actor, x: Any) -> float:
    """Turn `scores` into softmax `chances`. Return their total, by which exp(score) is divided.

    The scores are shifted so that the highest is 0.
    """
    allowed, scores, chances = actor.allowed[table_row(x)], actor.scores, actor.chances[0]
    highest, total, limit = -math.inf, 0.0, min(actor.logit_limit, 1e300)
    for action in range(actor.scores.size):
        given = scores[action]
        given = min(given, limit) if given > -limit else -limit  # finite, even once diverged
        scores[action] = given
        highest = max(highest, given if allowed[action] else -math.inf)
    for action in range(actor.scores.size):
        scores[action] -= highest
        chances[action] = math.exp(scores[action]) if allowed[action] else 0.0
        total += chances[action]
    for action in range(actor.scores.size):
        chances[action] *= 1 / total
    return total


@lean_kernel
def draw(actor: Actor, rng: np.random.Generator) -> tuple[int, float]:
    """Draw from `chances`, and return the action and its chance."""
    action = draw_action(actor.chances[0], actor.scores.size, rng.random())
    return action, actor.chances[0, action]


@lean_kernel
def epsilon_now(world: World, actor: Actor) -> float:
    """Return ε, which falls in a straight line from 1 to `epsilon` while it is annealed."""
    share = 1.0
    if actor.anneal_steps:
        share = min(share, world.clock[STEPS] / actor.anneal_steps)
    if actor.anneal_episodes:
        share = min(share, world.clock[EPISODES] / actor.anneal_episodes)
    return actor.epsilon + (1 - actor.epsilon) * (1 - share)


@lean_kernel
def choose(world: World, actor: Actor, x: Any, rng: np.random.Generator) -> tuple[int, float]:
    """Return an action for state `x`, and the chance with which it was chosen."""
    score(actor, x)
    if actor.softmax:
        softmax_chances(actor, x)
    else:
        epsilon_greedy_chances(actor, x, epsilon_now(world, actor))
    return draw(actor, rng)


@lean_kernel
def perform(world: World, actor: Actor, rng: np.random.Generator) -> None:
    """Act, and learn nothing."""
    while playing(world):
        x, over = begin(world, rng)
        while not over:
            action, chance = choose(world, actor, x, rng)
            _, x, _, over = move(world, x, action, chance, rng)
