"""The Bernstein penalty: its settings, and the range of values that it is scaled to."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats, Indices, Mask
from rltab.core.caching import cached_property
from rltab.core.errors import InputError
from rltab.core.estimated import EstimatedMDP, discounted_steps
from rltab.core.jit import lean_kernel
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.solution import Solution
from rltab.planning.operators.bernstein import Bernstein
from rltab.planning.operators.expectation import EXPECTATION, Operator
from rltab.planning.operators.problem import Problem, as_model, padded
from rltab.planning.solvers.fixed_point import Accuracy, fixed_point
from rltab.planning.solvers.strategies import AdaptivePolicyIteration

Range = tuple[float, float]


@dataclass(frozen=True)
class Pessimism:
    """Everything about a penalty but cb. It makes the problem to solve for each cb."""

    model: EstimatedMDP
    gamma: float
    delta: float
    is_paper: bool
    value_range: Range | None
    reward_range: Range | None
    accuracy: Accuracy

    @classmethod
    def checked(
        cls,
        source: MDP | Log,
        *,
        gamma: float,
        delta: float,
        penalty: str,
        value_range: Range | None,
        reward_range: Range | None,
        tol: float = 1e-6,
    ) -> "Pessimism":
        """Check the settings of `lcb_vi`, and count the log if one is given."""
        gamma, delta = checks.check_gamma(gamma), checks.check_delta(delta)
        is_paper = checks.check_choice("penalty", penalty, ("scaled", "paper")) == "paper"
        value_range = checks.check_range("value_range", value_range)
        reward_range = checks.check_range("reward_range", reward_range)
        accuracy = Accuracy(checks.positive("tol", tol))
        if not isinstance(model := as_model(source), EstimatedMDP):
            raise InputError(
                "pessimism needs counts: pass a Log or the result of estimate_model, "
                "or use solve for a known model"
            )
        low, high = model.reward_range
        logged = f"the log's rewards run from {low:g} to {high:g}"
        if reward_range and not reward_range[0] <= low <= high <= reward_range[1]:
            raise InputError(f"{logged}, outside reward_range={reward_range}; widen it")
        if is_paper:
            remedy = "use the default penalty"
            if not 0.5 <= gamma < 1:
                raise InputError(f"penalty='paper' needs 0.5 <= gamma < 1, got {gamma}; {remedy}")
            if low < 0 or high > 1:
                raise InputError(f"penalty='paper' needs rewards in [0, 1], but {logged}; {remedy}")
            if value_range:
                raise InputError(f"penalty='paper' fixes the range of values; {remedy} to set it")
        return cls(model, gamma, delta, is_paper, value_range, reward_range, accuracy)

    @cached_property
    def naive(self) -> Solution:
        """The solution with no penalty, which bounds every other from above."""
        return fixed_point(
            Problem.naive(self.model, self.gamma), AdaptivePolicyIteration(), self.accuracy
        )

    @cached_property
    def range(self) -> Range:
        """[V_min, V_max], with no horizon."""
        if self.is_paper:
            return 0.0, 1 / (1 - self.gamma)
        believed = self._range_of_returns
        if believed is None and self.gamma < 1 and not self._has_endings:
            believed = self._range_of_steps(None)
        return self._widened(believed, self.naive.V, self.naive.V)

    def problem(self, cb: float) -> Problem:
        """Return the problem with no horizon."""
        n, (low, high) = self.model.n_transitions, self.range
        if not self.is_paper:
            base = self._unpenalised
            bernstein = self._bernstein(cb, high - low)
            return Problem(
                self.model, self.gamma, base.floor, base.pinned, bernstein, low, base.ceiling
            )
        # An unseen pair's penalty exceeds every value, so its uniform row is never needed.
        bernstein = Bernstein.of(self.model, cb * math.log(n * high / self.delta), high, 5 / n, 0.0)
        ceiling = np.full(self.model.n_states, high)
        return Problem.of(
            self.model, self.gamma, None, operator=bernstein, least_q=0.0, ceiling=ceiling
        )

    def step_ranges(self, horizon: int) -> Iterator[Range]:
        """Yield [V_min, V_max] for 1, 2, ... `horizon` steps left."""
        after = np.zeros(self.model.n_states)
        for left in range(1, horizon + 1):
            naive = Problem.naive(self.model, self.gamma, left).backup(after)[0]
            low, high = self._range_of_steps(left)
            if whole := self._range_of_returns:
                low, high = (min(max(end, low), high) for end in whole)
            yield self._widened((low, high), after, naive)
            after = naive

    def step_problem(self, cb: float, values: Range) -> Problem:
        """Return the problem of one step before a horizon, whose values lie in that range."""
        low, high = values
        bernstein = self._bernstein(cb, high - low)
        return Problem.of(self.model, self.gamma, low, operator=bernstein, least_q=low)

    def _bernstein(self, cb: float, span: float) -> Operator:
        weight = cb * math.log(self.model.n_transitions / self.delta)
        return Bernstein.of(self.model, weight, span) if cb and span > 0 else EXPECTATION

    @cached_property
    def _unpenalised(self) -> Problem:
        """What the problems of all cbs share."""
        low, ceiling = self.range[0], self.naive.V + 2 * self.naive.error_bound
        return Problem.of(self.model, self.gamma, low, least_q=low, ceiling=ceiling)

    @cached_property
    def _has_endings(self) -> bool:
        return bool(self.model.outcomes.pair_ending.any())

    @cached_property
    def _range_of_returns(self) -> Range | None:
        """The range as given, or that of the logged returns-to-go where episodes end."""
        if self.value_range or not self._has_endings:
            return self.value_range
        low, high = self.reward_range or (math.inf, -math.inf)
        if self.model.log is not None:
            least, _, most = self.model.log.return_range(self.gamma)
            low, high = min(low, least), max(high, most)
        return (low, high) if low <= high else None

    def _range_of_steps(self, left: int | None) -> Range:
        """Return the range of the rewards of `left` steps, or of fewer where episodes end."""
        low, high = self.reward_range or self.model.reward_range
        steps = discounted_steps(self.gamma, left)
        if self._has_endings:
            return min(low, low * steps), max(high, high * steps)
        return low * steps, high * steps

    def _widened(self, believed: Range | None, after: Floats, naive: Floats) -> Range:
        """Widen a range to hold every r + gamma·after(s'), and so every naive Q."""
        model = self.model
        indptr, target, _, reward = model.outcomes[:4]
        ends = [*target_range(indptr, target, reward, model.unvisited, padded(after), self.gamma)]
        ends += [*(believed or ()), *naive[model.unvisited][:1]]
        return float(min(ends)), float(max(ends))


@lean_kernel
def target_range(
    indptr: Indices, target: Indices, reward: Floats, unvisited: Mask, v: Floats, gamma: float
) -> Range:
    """Return the least and greatest r + gamma·v(s') among the outcomes of visited states."""
    n_actions = (indptr.size - 1) // unvisited.size
    low, high = np.inf, -np.inf
    for state in range(unvisited.size):
        if not unvisited[state]:
            for k in range(indptr[state * n_actions], indptr[(state + 1) * n_actions]):
                y = reward[k] + gamma * v[target[k]]
                low, high = min(low, y), max(high, y)
    return low, high
