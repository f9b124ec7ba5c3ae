"""The values and policy that a solver holds, and the steps that it can take."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Floats, Indices, Mask, signed, unsigned
from rltab.core.caching import cached_property
from rltab.core.jit import kernel
from rltab.core.threads import Workers
from rltab.planning.chain import Chain
from rltab.planning.linalg.linear import LinearSolver, state_spans
from rltab.planning.linalg.locality import is_local
from rltab.planning.linalg.products import ONE
from rltab.planning.linalg.rounding import check_size, rounding_unit
from rltab.planning.operators import kernels
from rltab.planning.operators.kernels import STOP
from rltab.planning.operators.problem import Problem

SKIPPING_PAYS = 64  # outcomes for each state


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
        level, longest, self._room, self.least_ending, self.most_ending = _survey(
            outcomes.indptr, outcomes.pair_reward, outcomes.pair_ending, problem.floor,
            problem.pinned, problem.gamma,
        )  # fmt: skip
        self.v, self.TV = np.zeros(2 * n + 1), np.empty(n)
        self.V = self.v[:n]
        self.V.fill(level)
        # With few short rows, guessing which to skip costs more than backing them all up.
        self._skips_actions = problem.mdp.n_actions > 2 and len(outcomes.prob) > SKIPPING_PAYS * n
        if self._skips_actions:
            self._bounded_at = self.V.copy()  # the V for which q holds upper bounds
            self.q = outcomes.pair_reward + problem.gamma * level * (1 - outcomes.pair_ending)
            self.q[~problem.mdp.available.ravel()] = -np.inf
            self.policy = self.q.reshape(n, -1).argmax(axis=1).astype(np.int32)
            self.policy[problem.pinned] = STOP
        else:
            self.q, self.policy = np.empty(len(outcomes.pair_reward)), np.empty(n, np.int32)
            self.policy.fill(STOP)
        self.unit = rounding_unit(longest)
        self.scale = max(abs(level), problem.least_scale)
        self.doubt = 1.0  # grows when rounding proves larger than expected
        self._tasks = state_spans(n, len(outcomes.prob))

    @cached_property
    def chain(self) -> Chain:
        """The chain of the policy that was last followed. `income` is its reward in each state."""
        n, room = len(self.V), self._room
        self.income, self._copied = np.empty(n), np.full(n, STOP, np.int32)
        return Chain(
            np.zeros(n + 1, np.uint32), np.empty(room, np.uint32), np.empty(room), np.empty(n)
        )

    @cached_property
    def solver(self) -> LinearSolver:
        local = is_local(*self.problem.mdp.outcomes[:2], len(self.V))
        return LinearSolver(
            self.chain, self.problem.gamma, local, self.unit, self.workers, self.tick
        )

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
        return max(self.problem.tie * self.scale, 4 * self.margin)

    def backup(self) -> Change:
        """Back up every state, improve the policy, and return what changed."""
        rise, near = 0.0, math.inf
        if self._skips_actions:
            rise, near = _rise(self.V, self._bounded_at), 2 * self.near
            rise = max(rise, 0.0) if self.most_ending else rise  # an ending's value does not fall
            rise = self.problem.gamma * rise + self.rounding
        rest = (*self.arguments, self.v, rise, self.margin, near, self.q, self.policy, self.TV)
        if len(self._tasks) == 1:
            low, high, size, switches = kernels.backup(0, len(self.V), *rest)
        else:
            parts = self.workers.map(
                lambda span: kernels.backup(span[0], span[1], *rest), self._tasks
            )
            lows, highs, sizes, counts = zip(*parts, strict=True)
            low, high, size, switches = min(lows), max(highs), max(sizes), sum(counts)
        check_size(size if math.isfinite(low + high) else math.inf)
        self.scale = max(size, self.problem.least_scale)
        return Change(low, high, switches)

    def follow(self) -> None:
        """Make `chain` and `income` those of the policy."""
        chain = self.chain[:]
        kernels.follow(*self.arguments[:3], self.v, self.policy, self._copied, chain, self.income)

    def evaluate(self, target: float = 0.0) -> None:
        """Make V the policy's value, to a residual of `target`."""
        self.follow()
        self.solver.solve(self.income, self.V, target)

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
) -> tuple[float, int, int, float, float]:
    """Return a constant to start from, and what the bounds need to know of the model.

    The constant is what most states would be worth if all were like them, which is already
    right wherever no news arrives. The rest is the longest row, the room that a policy's rows
    need, and the least and greatest chance of ending or stopping.
    """
    n_actions = pair_reward.size // floor.size
    level, votes = 0.0, 0
    for state in range(0, floor.size if gamma < 1 else 0, (floor.size >> 7) | 1):
        alone = floor[state]
        for pair in range(state * n_actions, (state + 1 - pinned[state]) * n_actions):
            if indptr[pair + 1] > indptr[pair]:
                alone = max(alone, pair_reward[pair] / (1 - gamma * (1 - pair_ending[pair])))
        level = level if votes else alone  # Boyer and Moore's majority vote
        votes += 1 if alone == level else -1
    longest, room, least, most = 0, 0, 1.0, 0.0
    for state in range(floor.size):
        widest = 0
        most = 1.0 if floor[state] > -np.inf else most
        for place in range(unsigned(state * n_actions), unsigned((state + 1) * n_actions)):
            width = signed(indptr[place + ONE]) - signed(indptr[place])
            if width:
                widest = max(widest, width)
                least, most = min(least, pair_ending[place]), max(most, pair_ending[place])
        longest, room = max(longest, widest), room + widest
    return level, longest, room, least, most
