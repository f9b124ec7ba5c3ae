"""Proximal policy optimisation (Schulman and others, 2017) with a linear policy and critic."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.jit import lean_kernel
from rltab.core.limits import check_dense
from rltab.core.settings import number, setting
from rltab.online.acting import Actor, draw, score, softmax_chances
from rltab.online.adam import Adam, ascend, new_adam, wake
from rltab.online.batches import batch_add, batch_values, keep
from rltab.online.learner import Agent, SoftmaxLearner, count, share, step_in, step_size
from rltab.online.linear import table_row, value
from rltab.online.world import World, begin, move, playing

USUAL_STEP = 0.01
ACTION, CHANCE, ADVANTAGE, VALUE, CARRY = range(5)  # the columns of `Rollout.steps`


class Rollout(NamedTuple):
    """The steps gathered since the last update, and room for one minibatch's outputs."""

    states: Any
    steps: Floats
    order: Counts
    filled: Counts
    scores: Floats  # of a batch, and then the slopes of the objective along them
    values: Floats  # likewise


class Model(NamedTuple):
    """The policy's weights and then the critic's, so that one pass of Adam moves both."""

    critic: Floats
    policy_gradient: Floats
    critic_gradient: Floats
    adam: Adam


@lean_kernel
def _ppo(
    world: World,
    actor: Actor,
    rng: np.random.Generator,
    model: Model,
    rollout: Rollout,
    gamma: float,
    lam: float,
    updating: tuple[float, float, float, int, int],
) -> None:
    while playing(world):
        x, over = begin(world, rng)
        while not over:
            score(actor, x)
            softmax_chances(actor, x)
            action, chance = draw(actor, rng)
            reward, y, ended, over = move(world, x, action, chance, rng)
            now = value(model.critic, x, 0)
            error = reward + (0.0 if ended else gamma * value(model.critic, y, 0)) - now
            row = rollout.filled[0]
            keep(x, rollout.states, row)
            step = rollout.steps[row]
            step[ACTION], step[CHANCE], step[ADVANTAGE], step[VALUE] = action, chance, error, now
            step[CARRY] = 0.0 if over else gamma * lam
            rollout.filled[0] = (row + 1) % len(rollout.steps)
            if rollout.filled[0] == 0:
                _improve(x, actor, model, rollout, rng, *updating)
            x = y


@lean_kernel
def _improve(
    like: Any,
    actor: Actor,
    model: Model,
    rollout: Rollout,
    rng: np.random.Generator,
    alpha: float,
    clip: float,
    entropy: float,
    epochs: int,
    batch: int,
) -> None:
    states, steps, order, _, scores, values = rollout
    for row in range(len(steps) - 2, -1, -1):
        steps[row, ADVANTAGE] += steps[row, CARRY] * steps[row + 1, ADVANTAGE]
    for _ in range(epochs):
        for place in range(order.size):
            other = int(rng.random() * (place + 1))
            order[place] = order[other]
            order[other] = place
        for first in range(0, order.size, batch):
            rows = order[first : first + batch]
            batch_values(like, states, rows, actor.weights, scores)
            batch_values(like, states, rows, model.critic, values)
            for i in range(rows.size):
                taken = steps[rows[i]]
                _objective_slopes(actor, states[rows[i]], taken, scores[i], clip, entropy)
                values[i, 0] = taken[ADVANTAGE] + taken[VALUE] - values[i, 0]
            for i in range(rows.size if len(model.adam.awake) > 1 else 1):
                state, n_actions = table_row(states[rows[i]]), actor.scores.size
                wake(model.adam, state * n_actions, n_actions)
                wake(model.adam, actor.weights.size + state, 1)
            batch_add(like, states, rows, model.policy_gradient, scores)
            batch_add(like, states, rows, model.critic_gradient, values)
            ascend(model.adam, 1 / rows.size, alpha)


@lean_kernel
def _objective_slopes(
    actor: Actor, x: Any, step: Floats, slopes: Floats, clip: float, entropy_weight: float
) -> None:
    """Turn a step's scores, in `slopes`, into the objective's slope along each."""
    for other in range(actor.scores.size):
        actor.scores[other] = slopes[other]
    softmax_chances(actor, x)
    scores, chances = actor.scores, actor.chances[0]
    action, advantage = int(step[ACTION]), step[ADVANTAGE]
    ratio = chances[action] / step[CHANCE]
    gain = ratio * advantage
    gain = gain if gain <= min(max(ratio, 1 - clip), 1 + clip) * advantage else 0.0
    mean_score = 0.0  # so that a score less this is ln π plus the entropy
    for other in range(actor.scores.size):
        mean_score += chances[other] * scores[other]
    for other in range(actor.scores.size):
        spread = entropy_weight * chances[other] * (mean_score - scores[other])
        slopes[other] = gain * ((other == action) - chances[other]) + spread


@dataclass(frozen=True, kw_only=True, repr=False)
class PPO(SoftmaxLearner):
    """After each `rollout` steps, `epochs` passes of Adam over them, a `batch` at a time.

    The objective is the clipped one, plus `entropy` times the policy's entropy. Advantages are
    generalised with `lam`, and are not normalised.

    On a table of more than 65,536 weights, Adam moves only the states of its last 200 batches,
    since the momentum of the others has fallen below 1e-9.
    """

    alpha: float | None = step_size()
    clip: float = share(0.2)
    entropy: float = setting(number(0), 0.0)
    rollout: int = count(128, least=1)
    epochs: int = count(4, least=1)
    batch: int = count(32, least=1)

    def start(self, world: World) -> Agent:
        check_dense(
            self.rollout * (world.n_features + world.n_actions + 7), "the rollout", "shorten it"
        )
        actor, critic = self.actor(world), world.zeros(1)
        adam = new_adam(actor.weights.size + critic.size, is_sparse=world.is_table)
        cut, shape = actor.weights.size, actor.weights.shape
        policy, policy_gradient = (row[:cut].reshape(shape) for row in adam[:2])
        critic, critic_gradient = (row[cut:].reshape(critic.shape) for row in adam[:2])
        model = Model(critic, policy_gradient, critic_gradient, adam)
        like, batch = np.asarray(world.like), min(self.batch, self.rollout)
        rollout = Rollout(
            np.empty((self.rollout, *like.shape), like.dtype), np.empty((self.rollout, 5)),
            np.zeros(self.rollout, np.int64), np.zeros(1, np.int64),
            np.empty((batch + 3, world.n_actions)), np.empty((batch + 3, 1)),
        )  # fmt: skip
        alpha = step_in(world, self.alpha, USUAL_STEP)
        updating = alpha, self.clip, self.entropy, self.epochs, batch
        memory = model, rollout, self.gamma, self.lam, updating
        return Agent(_ppo, actor._replace(weights=policy), memory, {"V": critic})
