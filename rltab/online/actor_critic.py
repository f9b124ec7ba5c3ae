"""Actor-critic with traces, and its natural-gradient form."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.jit import lean_kernel
from rltab.online.acting import Actor, draw, score, softmax_chances
from rltab.online.learner import PARL2, Agent, SoftmaxLearner, step_in, step_size
from rltab.online.linear import add_multiple, value
from rltab.online.traces import (
    Trace,
    fade,
    follow,
    follow_both,
    mark,
    new_trace,
    parl2_step,
    trace_dot,
)
from rltab.online.world import World, begin, move, playing
from rltab.planning.linalg.products import inner

LEAST_UNSETTLED_STEPS = 100
SQUARE_DRIFT = 100.0  # by which a running sum of squares may grow or shrink before it is redone


class Critic(NamedTuple):
    """State values that are learned by TD(λ). `decay` is γλ, and Parl2 `adapts` the step size."""

    weights: Floats
    trace: Trace
    alpha: Floats
    adapts: bool
    gamma: float
    decay: float


@lean_kernel
def _update_critic(critic: Critic, x: Any, reward: float, y: Any, ended: bool) -> float:
    """Make one TD(λ) update of the state values, and return its error."""
    weights, trace, alpha, adapts, gamma, decay = critic
    mark(trace, x, 0, 1.0)
    if adapts:
        parl2_step(alpha, 0.0 if ended else gamma * trace_dot(trace, y, 0), trace_dot(trace, x, 0))
    error = reward + (0.0 if ended else gamma * value(weights, y, 0)) - value(weights, x, 0)
    follow(trace, weights, alpha[0] * error)
    fade(trace, decay)
    return error


@lean_kernel
def _mark_log_gradient(trace: Trace, actor: Actor, x: Any, action: int) -> None:
    """Add ∇ ln π(action | x) to the trace."""
    for other in range(actor.scores.size):
        mark(trace, x, other, (other == action) - actor.chances[0, other])


@lean_kernel
def _actor_critic(
    world: World,
    actor: Actor,
    rng: np.random.Generator,
    critic: Critic,
    trace: Trace,
    alpha: float,
) -> None:
    while playing(world):
        x, over = begin(world, rng)
        fade(critic.trace, 0.0)
        fade(trace, 0.0)
        while not over:
            score(actor, x)
            softmax_chances(actor, x)
            action, chance = draw(actor, rng)
            reward, y, ended, over = move(world, x, action, chance, rng)
            error = _update_critic(critic, x, reward, y, ended)
            _mark_log_gradient(trace, actor, x, action)
            follow(trace, actor.weights, alpha * error)
            fade(trace, critic.decay)
            x = y


@lean_kernel
def _natural_actor_critic(
    world: World,
    actor: Actor,
    rng: np.random.Generator,
    critic: Critic,
    trace: Trace,
    alpha: float,
    w: Floats,
    w_alpha: float,
    flat_policy: Floats,
    flat_w: Floats,
    advantages: Floats,
    progress: Floats,
) -> None:
    # Every step adds a multiple of all of w to the policy. So that a step costs only its trace,
    # the policy is kept as its weights plus `owed` times w, which is settled now and then.
    owed, square, settled_square, waited = progress
    patience = max(trace.is_listed.size, LEAST_UNSETTLED_STEPS)
    while playing(world):
        x, over = begin(world, rng)
        fade(critic.trace, 0.0)
        fade(trace, 0.0)
        while not over:
            score(actor, x)
            for other in range(actor.scores.size):
                advantages[other] = value(w, x, other)
                actor.scores[other] += owed * advantages[other]
            softmax_chances(actor, x)
            action, chance = draw(actor, rng)
            reward, y, ended, over = move(world, x, action, chance, rng)
            error = _update_critic(critic, x, reward, y, ended) - advantages[action]
            for other in range(actor.scores.size):
                error += actor.chances[0, other] * advantages[other]
            _mark_log_gradient(trace, actor, x, action)
            square += follow_both(trace, w, w_alpha * error, actor.weights, -owed)
            fade(trace, critic.decay)
            waited += 1
            has_drifted = max(square, settled_square) > SQUARE_DRIFT * min(square, settled_square)
            if has_drifted or waited >= patience:
                add_multiple(flat_policy, flat_w, owed)
                square = settled_square = inner(flat_w, flat_w)
                owed = waited = 0.0
            if square > 0:
                owed += alpha / math.sqrt(square)
            x = y
    progress[0], progress[1], progress[2], progress[3] = owed, square, settled_square, waited


@dataclass(frozen=True, kw_only=True, repr=False)
class LearnerWithCritic(SoftmaxLearner):
    """A softmax policy of step size `alpha`, beside a TD(λ) critic of step `critic_alpha`."""

    alpha: float | None = step_size()
    critic_alpha: float | str | None = step_size(PARL2)

    def _begin(self, world: World) -> tuple[Actor, Critic, Trace, float]:
        actor, values = self.actor(world), world.zeros(1)
        critic = Critic(
            values, new_trace(world, values), np.array([step_in(world, self.critic_alpha)]),
            self.critic_alpha == PARL2, self.gamma, self.gamma * self.lam,
        )  # fmt: skip
        return actor, critic, new_trace(world, actor.weights), step_in(world, self.alpha)


@dataclass(frozen=True, kw_only=True, repr=False)
class ActorCritic(LearnerWithCritic):
    """A softmax policy that follows the trace of ∇ ln π by the error of a TD(λ) critic.

    z ← γλz + ∇ ln π(a | s) and θ ← θ + α·δ·z, where δ = r + γ·v(s′) - v(s). See Sutton and Barto,
    Reinforcement Learning (2018), section 13.5; no step is discounted by its place in the episode.
    """

    def start(self, world: World) -> Agent:
        actor, critic, trace, alpha = self._begin(world)
        return Agent(_actor_critic, actor, (critic, trace, alpha), {"V": critic.weights})


@dataclass(frozen=True, kw_only=True, repr=False)
class NaturalActorCritic(LearnerWithCritic):
    """NAC-TD. Weights w are fitted so that w·∇ ln π predicts the critic's error.

    They are the natural gradient, and each step moves the policy a distance `alpha` along them.
    """

    advantage_alpha: float | None = step_size()

    def start(self, world: World) -> Agent:
        actor, critic, trace, alpha = self._begin(world)
        w, progress = world.zeros(world.n_actions), np.zeros(4)
        memory = (
            critic, trace, alpha, w, step_in(world, self.advantage_alpha), actor.weights.ravel(),
            w.ravel(), np.zeros(world.n_actions), progress,
        )  # fmt: skip

        def settle() -> None:
            add_multiple(actor.weights.ravel(), w.ravel(), progress[0])

        return Agent(_natural_actor_critic, actor, memory, {"V": critic.weights}, settle)
