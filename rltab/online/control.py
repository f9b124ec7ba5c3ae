"""Sarsa(λ), Q(λ) and their relatives, which differ only in the target."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.jit import lean_kernel
from rltab.online.acting import Actor, choose, draw, epsilon_greedy_chances, epsilon_now, score
from rltab.online.learner import (
    AVERAGE,
    PARL2,
    Agent,
    GreedyLearner,
    one_of,
    share,
    step_in,
    step_size,
)
from rltab.online.linear import value, visit_share
from rltab.online.traces import Trace, fade, follow, mark, new_trace, parl2_step, trace_dot
from rltab.online.world import World, begin, move, playing

TAKEN, GREEDY, EXPECTED = range(3)


@lean_kernel
def _td_control(
    world: World,
    actor: Actor,
    rng: np.random.Generator,
    trace: Trace,
    alpha: Floats,
    adapts: bool,
    visits: Floats,
    gamma: float,
    lam: float,
    target: int,
    cuts: bool,
) -> None:
    scores = actor.scores
    while playing(world):
        x, over = begin(world, rng)
        action, chance = choose(world, actor, x, rng)
        fade(trace, 0.0)
        while not over:
            reward, y, ended, over = move(world, x, action, chance, rng)
            mark(trace, x, action, visit_share(visits, x, action))
            following, ahead, dot_ahead, is_greedy = 0, 0.0, 0.0, True
            if not ended:
                score(actor, y)
                greedy = epsilon_greedy_chances(actor, y, epsilon_now(world, actor))
                following, chance = draw(actor, rng)
                is_greedy = scores[following] == scores[greedy]
                ahead = scores[following if target == TAKEN else greedy]
                if target == EXPECTED:
                    ahead = 0.0
                    for other in range(actor.scores.size):
                        ahead += actor.chances[0, other] * scores[other]
                if adapts:
                    dot_ahead = trace_dot(trace, y, greedy if target == GREEDY else following)
            if adapts:
                parl2_step(alpha, gamma * dot_ahead, trace_dot(trace, x, action))
            error = reward + gamma * ahead - value(actor.weights, x, action)
            follow(trace, actor.weights, alpha[0] * error)
            fade(trace, gamma * lam if is_greedy or not cuts else 0.0)
            x, action = y, following


@dataclass(frozen=True, kw_only=True, repr=False)
class TDControl(GreedyLearner):
    """Temporal-difference control with accumulating traces.

    z ← γλz + ∇q(s, a) and w ← w + α·(target - q(s, a))·z, where a subclass sets the target. See
    Sutton and Barto, Reinforcement Learning (2018), chapters 6 and 12. With steps of "1/n", α is
    1 and a pair's nth visit adds 1/n to its trace.
    """

    target: ClassVar[int]

    alpha: float | str | None = step_size(PARL2, AVERAGE)
    lam: float = share(0.8)

    def start(self, world: World) -> Agent:
        actor = self.actor(world)
        memory = (
            new_trace(world, actor.weights), np.array([step_in(world, self.alpha)]),
            self.alpha == PARL2, world.visit_counts(self.alpha == AVERAGE), self.gamma, self.lam,
            self.target, self._cuts_trace(),
        )  # fmt: skip
        return Agent(_td_control, actor, memory, {"Q": actor.weights})

    def _cuts_trace(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True, repr=False)
class Sarsa(TDControl):
    """Sarsa(λ): the target is r + γ q(s′, a′), for the action that is taken next."""

    target = TAKEN


@dataclass(frozen=True, kw_only=True, repr=False)
class ExpectedSarsa(TDControl):
    """Expected SARSA: the target is r + γ Σ π(a | s′) q(s′, a)."""

    target = EXPECTED
    lam: float = share(0.0)


@dataclass(frozen=True, kw_only=True, repr=False)
class QLambda(TDControl):
    """Watkins's Q(λ): the target is r + γ max q(s′, ·).

    An exploratory action cuts the trace, unless `after_exploring` is "keep".
    """

    target = GREEDY
    after_exploring: str = one_of("cut", "keep")

    def _cuts_trace(self) -> bool:
        return self.after_exploring == "cut"


@dataclass(frozen=True, kw_only=True, repr=False)
class QLearning(QLambda):
    """Plain Q-learning, which is Q(λ) with no trace."""

    lam: float = share(0.0)
