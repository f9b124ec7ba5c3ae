"""The values and policy that a solver holds, and the steps that it can take."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Floats, Indices, Mask, unsigned
from rltab.core.caching import cached_property
from rltab.core.jit import kernel, lean_kernel
from rltab.core.threads import Workers
from rltab.planning.chain import Chain
from rltab.planning.linalg.linear import LinearSolver
from rltab.planning.linalg.locality import is_local
from rltab.planning.linalg.products import ONE
from rltab.planning.linalg.rounding import check_size, rounding_unit
from rltab.planning.operators import kernels
from rltab.planning.operators.expectation import Rows
from rltab.planning.operators.kernels import STOP
from rltab.planning.operators.problem import Problem
from rltab.planning.solvers import climbing

MANY_ACTIONS = 28  # for each state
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
        self.pairs = pairs = problem.mdp.pairs
        table, n, self.traits = pairs.outcomes, len(problem.floor), problem.operator.traits
        longest, _, self.least_ending, self.most_ending = pairs.extremes
        if problem.floor.max() > -np.inf:  # stopping is an ending
            self.most_ending = 1.0
        level, votes = _usual_level(*self.arguments[1:], table.pair_ending)
        if votes < 8 and not pairs.extremes.most_ending and problem.pinned.any():
            level = float(problem.floor[problem.pinned].mean())  # where all states are headed
        self.v, self.TV = np.zeros(2 * n + 1), np.empty(n)
        self.V = self.v[:n]
        self.V.fill(level)
        self.q, self.policy = np.empty(pairs.size), np.full(n, STOP, np.int32)
        # With few short rows, guessing which to skip costs more than backing them all up.
        self._skips_actions = (
            self.traits.is_greedy and pairs.size > 2 * n and len(table.prob) > SKIPPING_PAYS * n
        )
        if self._skips_actions:
            self._bounded_at = self.V.copy()  # the V for which q holds upper bounds
            endings = table.pair_ending if pairs.extremes.most_ending else table.pair_ending[:0]
            self.each_span(_myopic, *self.arguments[1:], endings, level, self.q, self.policy)
        self.unit = rounding_unit(longest)
        self.scale = max(abs(level), problem.operator.scale)
        self.doubt = 1.0  # grows when rounding proves larger than expected

    def each_span(self, kernel: Callable[..., Any], *rest: Any) -> list[Any]:
        """Run a kernel over the states, on threads if there are enough."""
        return self.workers.paced(kernel, lambda span: kernel(*span, *rest), self.pairs.tasks)

    @cached_property
    def chain(self) -> Chain:
        """The chain of the policy that was last followed. `income` is its reward in each state."""
        n, room = len(self.V), len(self.pairs.outcomes.prob)
        if self.traits.is_greedy:  # a tangent has one pair's outcomes, and at most one more
            room = min(room, n * self.pairs.extremes.longest_row) + n
        # Sweeps remove a constant error well only if each row shows its own chance of ending.
        pinned, terminal = self.problem.pinned, self.problem.mdp.terminal
        self._folded = pinned[: n * (self.problem.gamma < 1 and pinned is not terminal)]
        self.income, self._copied = np.empty(n), np.full(n, STOP, np.int32)
        return Chain(
            np.zeros(n + 1, np.uint32), np.empty(room, np.uint32), np.empty(room), np.empty(n)
        )

    @cached_property
    def solver(self) -> LinearSolver:
        local = is_local(self.pairs.state_ptr, self.pairs.outcomes.target, len(self.V))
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
        self.problem.operator.refresh(self.v)
        return self._change(self.each_span(kernels.backup, *rest))

    def climbing_pays(self) -> bool:
        """Tell whether trying only nearby actions would now gain most of what a backup would."""
        is_plain = self.traits.is_linear and self.problem.gamma < 1
        if not is_plain or self.pairs.size < MANY_ACTIONS * len(self.V):
            return False
        climbed, possible = climbing.sampled_gains(*self.arguments[:3], self.v, self.policy)
        return climbed >= 0.7 * possible > 0

    def climb(self) -> Change:
        """Do as `backup` over nearby actions only, which leaves `q` stale and proves nothing."""
        rest = *self.arguments, self.v, self.margin, self.policy, self.TV
        return self._change(self.each_span(climbing.climb, *rest))

    def _change(self, parts: list[tuple[float, float, float, int]]) -> Change:
        lows, highs, sizes, counts = zip(*parts, strict=True)
        low, high, size, switches = min(lows), max(highs), max(sizes), sum(counts)
        check_size(size if math.isfinite(low + high) else math.inf)
        self.scale = max(size, self.problem.operator.scale)
        return Change(low, high, switches)

    def residual(self, change: Change) -> float:
        """Return a change's size, or its span where nothing ends and a constant does not count."""
        return change.size if self.most_ending else change.high - change.low

    def follow(self) -> None:
        """Make `chain` and `income` those of the policy."""
        chain = self.chain[:]
        if not self.traits.is_linear:
            self.problem.operator.refresh(self.v)
            self._copied.fill(STOP)
        kernels.follow(
            *self.arguments[:4], self._folded, self.v, self.policy, self._copied, chain, self.income
        )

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


@lean_kernel
def _usual_level(
    rows: Rows, first_pair: Indices, floor: Floats, pinned: Mask, pair_ending: Floats
) -> tuple[float, int]:
    """Return a constant to start from: what most states would be worth if all were like them.

    That is already right wherever no news arrives. Also return its lead in a sample's vote.
    """
    indptr, _, _, pair_reward, gamma = rows
    level, votes = 0.0, 0
    for state in range(0, floor.size if gamma < 1 else 0, (floor.size >> 7) | 1):
        alone = floor[state]
        for pair in range(first_pair[state], first_pair[state + 1 - pinned[state]]):
            if indptr[pair + 1] > indptr[pair]:
                alone = max(alone, pair_reward[pair] / (1 - gamma * (1 - pair_ending[pair])))
        level = level if votes else alone  # Boyer and Moore's majority vote
        votes += 1 if alone == level else -1
    return level, votes


@lean_kernel
def _myopic(
    first_state: int,
    stop_state: int,
    rows: Rows,
    first_pair: Indices,
    floor: Floats,
    pinned: Mask,
    pair_ending: Floats,
    level: float,
    q: Floats,
    policy: Codes,
) -> None:
    """Fill in the expected Q and its greedy policy where V is constant, which reads no outcome.

    `pair_ending` is empty if nothing ends.
    """
    indptr, _, _, pair_reward, gamma = rows
    for state in range(first_state, stop_state):
        base, best = unsigned(first_pair[state]), -np.inf
        choice = base
        for pair in range(base, unsigned(first_pair[state + 1])):
            kept = 1 - pair_ending[pair] if pair_ending.size else 1.0
            value = pair_reward[pair] + gamma * level * kept
            q[pair] = value = value if indptr[pair + ONE] > indptr[pair] else -np.inf
            choice, best = (pair if value > best else choice), max(best, value)
        policy[state] = STOP if pinned[state] else np.int32(choice - base)
