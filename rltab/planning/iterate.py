"""The values and policy that a solver holds, and the steps that it can take."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Floats, Indices, Mask
from rltab.core.errors import InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.jit import kernel
from rltab.core.threads import Workers
from rltab.planning import kernels
from rltab.planning.chain import Chain
from rltab.planning.linear import LinearSolver, rounding_unit, state_spans
from rltab.planning.problem import TIE, Problem


class Change(NamedTuple):
    """What a backup did: the range of TV - V, and how many states switched action."""

    low: float
    high: float
    switches: int

    @property
    def size(self) -> float:
        return max(self.high, -self.low)


class Iterate:
    """Holds V and a policy. `backup` fills `TV` and `q`, and leaves V as it is."""

    def __init__(self, problem: Problem, workers: Workers, tick: Callable[[], None]) -> None:
        self.problem, self.workers, self.tick = problem, workers, tick
        self.arguments = problem.arguments()
        outcomes, n = problem.mdp.outcomes, len(problem.floor)
        self.v, self.TV, self.q = (
            np.zeros(2 * n + 1),
            np.empty(n),
            np.empty(len(outcomes.pair_reward)),
        )
        self.V, self.policy = self.v[:n], np.empty(n, np.int32)
        level, longest, room, self.least_ending, self.most_ending = _survey(
            outcomes.indptr, outcomes.pair_reward, outcomes.pair_ending, problem.floor,
            problem.pinned, problem.gamma, self.V, self.q, self.policy,
        )  # fmt: skip
        self._bounded_at = self.V.copy()  # the V for which q holds upper bounds
        self.unit = rounding_unit(longest)
        self.tie = TIE if isinstance(problem.mdp, EstimatedMDP) else 0.0
        self.scale = max(abs(level), problem.bernstein[1])
        self.doubt = 1.0  # grows when rounding proves larger than expected
        self._tasks = state_spans(n, len(outcomes.prob))
        self.chain = Chain(
            np.zeros(n + 1, np.uint32), np.empty(room, np.uint32), np.empty(room), np.empty(n)
        )
        self.income, self._copied = np.empty(n), np.full(n, -2, np.int32)
        self.solver = LinearSolver(self.chain, problem.gamma, self.unit, workers, tick)

    @property
    def rounding(self) -> float:
        """The most that rounding moves one backup."""
        return self.unit * self.scale

    @property
    def margin(self) -> float:
        """The least gain for which the policy switches."""
        return self.doubt * self.rounding

    @property
    def near(self) -> float:
        """The distance within which two actions tie."""
        return max(self.tie * self.scale, 4 * self.margin)

    def backup(self) -> Change:
        rise = _rise(self.V, self._bounded_at)
        if rise < 0 and self.most_ending > 0:
            rise = 0.0  # an ending's value does not fall
        rise = self.problem.gamma * rise + self.rounding
        rest = (
            *self.arguments,
            self.v,
            rise,
            self.margin,
            2 * self.near,
            self.q,
            self.policy,
            self.TV,
        )
        if len(self._tasks) == 1:
            low, high, size, switches = kernels.backup(0, len(self.V), *rest)
        else:
            parts = self.workers.map(lambda span: kernels.backup(*span, *rest), self._tasks)
            lows, highs, sizes, counts = zip(*parts, strict=True)
            low, high, size, switches = min(lows), max(highs), max(sizes), sum(counts)
        if not (math.isfinite(low + high) and size < 1e150):
            raise InputError("the values are too large to compute with; scale the rewards down")
        self.scale = max(size, self.problem.bernstein[1])
        return Change(low, high, switches)

    def follow(self) -> None:
        """Make `chain` and `income` those of the policy."""
        kernels.follow(*self.arguments, self.v, self.policy, self._copied, *self.chain, self.income)

    def confine(self) -> None:
        """Keep V where the penalised backup is a contraction."""
        if self.problem.ceiling is not None:
            np.minimum(self.V, self.problem.ceiling, out=self.V)
            np.maximum(self.V, self.problem.floor, out=self.V)


@kernel
def _rise(V: Floats, before: Floats) -> float:
    """Return the greatest rise from `before` to V, and make them equal."""
    rise = -np.inf
    for state in range(V.size):
        rise = max(rise, V[state] - before[state])
        before[state] = V[state]
    return rise


@kernel
def _survey(
    indptr: Indices,
    pair_reward: Floats,
    pair_ending: Floats,
    floor: Floats,
    pinned: Mask,
    gamma: float,
    V: Floats,
    q: Floats,
    policy: Codes,
) -> tuple[float, int, int, float, float]:
    """Start from a constant V, whose Q and greedy policy need no pass over the outcomes.

    The constant is what most states would be worth if all were like them, which is already
    right wherever no news arrives. Return it, the longest row, the room that a policy's rows
    need, and the least and greatest chance of ending or stopping.
    """
    n_actions = q.size // V.size
    level, votes, longest, room, least, most = 0.0, 0, 0, 0, 1.0, 0.0
    for state in range(V.size):
        alone, widest = floor[state], 0
        if alone > -np.inf:
            most = 1.0
        for pair in range(state * n_actions, (state + 1 - pinned[state]) * n_actions):
            width = np.int64(indptr[pair + 1]) - np.int64(indptr[pair])
            if width:
                widest, ending = max(widest, width), pair_ending[pair]
                least, most = min(least, ending), max(most, ending)
                alone = max(alone, pair_reward[pair] / (1 - gamma * (1 - ending)))
        longest, room = max(longest, widest), room + widest
        if gamma < 1:  # Boyer and Moore's majority vote
            level = level if votes else alone
            votes += 1 if alone == level else -1
    for state in range(V.size):
        V[state], policy[state], best = level, -1, floor[state]
        for pair in range(state * n_actions, (state + 1) * n_actions):
            q[pair] = -np.inf
            if indptr[pair + 1] > indptr[pair] and not pinned[state]:
                q[pair] = pair_reward[pair] + gamma * (1 - pair_ending[pair]) * level
                if q[pair] > best:
                    best, policy[state] = q[pair], pair - state * n_actions
    return level, longest, room, least, most
