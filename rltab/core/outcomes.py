"""The sparse table of what can follow each state-action pair."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Codes, Counts, Floats, Indices, frozen, signed, unsigned
from rltab.core.caching import cached_property
from rltab.core.jit import lean_kernel
from rltab.core.limits import check_table
from rltab.core.threads import weighted_spans

NO_CODES, NO_FLOATS = frozen(np.zeros(0, np.int32)), frozen(np.zeros(0))


class Outcomes(NamedTuple):
    """A pair has the outcomes `indptr[pair]:indptr[pair + 1]`, whose chances sum to 1.

    In a model's `outcomes` the pair is s·A + a, and one that is not available has none.

    A `target` below S is the state in which the episode goes on. An ending is S + 1 + the
    state arrived in, or S if there is none. So a kernel reads values from a vector of length
    2S + 1 that is zero from S on, and needs no branch for endings. A target may repeat within
    a pair.
    """

    indptr: Indices
    target: Indices
    prob: Floats
    reward: Floats  # the outcome's mean reward
    pair_reward: Floats
    pair_ending: Floats  # the chance that the pair ends the episode
    pair_noise: Floats  # the variance of rewards about their outcome's mean

    @classmethod
    def of_rows(
        cls, indptr: Indices, target: Indices, prob: Floats, reward: Floats, n_states: int
    ) -> "Outcomes":
        """Take over rows that are known to be right, and work out their sums."""
        n = len(indptr) - 1
        table = cls(indptr, target, prob, reward, np.zeros(n), np.zeros(n), np.zeros(n))
        sum_pairs(0, n, n_states, *table[:6])
        return table.freeze()

    def freeze(self) -> "Outcomes":
        """Make the arrays read-only, and return the table."""
        for array in self:
            array.setflags(write=False)
        return self


class Extremes(NamedTuple):
    """What error bounds need to know of the pairs that have outcomes."""

    longest_row: int
    largest_reward: float  # in size
    least_ending: float
    most_ending: float


class Pairs:
    """The pairs that a model lists, state by state. This is what solvers read.

    State s has the pairs `first[s]:first[s + 1]`, in rising order of their `action`. A pair that
    is not listed costs nothing. If all S·A are listed, `action` may be empty. If every outcome
    pays its pair's reward, `outcomes.reward` may be.
    """

    def __init__(self, first: Indices, action: Codes, outcomes: Outcomes, n_actions: int) -> None:
        self.first, self.action, self.outcomes = frozen(first), frozen(action), outcomes
        self.shape = len(first) - 1, n_actions
        self.size = len(outcomes.pair_reward)
        self.lists_all = self.size == self.shape[0] * n_actions

    @classmethod
    def of_table(cls, outcomes: Outcomes, n_actions: int) -> Self:
        """List all S·A pairs of a table, with no copy."""
        first = np.arange(0, len(outcomes.indptr), n_actions, dtype=np.uint32)
        return cls(first, NO_CODES, outcomes, n_actions)

    @cached_property
    def state_ptr(self) -> Indices:
        """The bounds of each state's outcomes, over all its pairs."""
        return frozen(self.outcomes.indptr.take(self.first))

    @cached_property
    def tasks(self) -> list[tuple[int, int]]:
        """The spans of states into which a pass over all outcomes is cut."""
        return weighted_spans(self.state_ptr)

    @cached_property
    def extremes(self) -> Extremes:
        indptr, _, _, _, pair_reward, pair_ending, _ = self.outcomes
        return Extremes(*_extremes(indptr, pair_reward, pair_ending))

    @property
    def outcome_rewards(self) -> Floats:
        """Each outcome's reward."""
        table = self.outcomes
        if len(table.reward):
            return table.reward
        return frozen(np.repeat(table.pair_reward, np.diff(table.indptr)))

    def states(self) -> Codes:
        """Return each pair's state."""
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(self.first))

    def actions(self) -> Codes:
        """Return each pair's action."""
        if self.lists_all:
            return np.tile(np.arange(self.shape[1], dtype=np.int32), self.shape[0])
        return self.action

    def places(self) -> Counts:
        """Return each pair's s·A + a."""
        return self.states() * np.int64(self.shape[1]) + self.actions()

    def pick(self, table: NDArray[Any]) -> NDArray[Any]:
        """Return each pair's entry of an (S, A) array."""
        return table.ravel() if self.lists_all else table[self.states(), self.action]

    def spread(self, values: NDArray[Any], fill: Any = 0) -> NDArray[Any]:
        """Return a value for each pair as an (S, A) array, with `fill` for those not listed."""
        if self.lists_all:
            return values.reshape(self.shape)
        check_table(*self.shape)
        table = np.full(self.shape, fill, values.dtype)
        table[self.states(), self.action] = values
        return table

    def tabulated(self) -> Outcomes:
        """Return the outcomes with a row for each s·A + a, and a reward for each outcome."""
        table = self.outcomes._replace(reward=self.outcome_rewards)
        if self.lists_all:
            return table
        sizes = self.spread(np.diff(table.indptr))
        indptr = np.zeros(sizes.size + 1, np.uint32)
        np.cumsum(sizes, out=indptr[1:])
        return Outcomes(indptr, *table[1:4], *(self.spread(x).ravel() for x in table[4:])).freeze()

    def less(self, amounts: Floats) -> "Pairs":
        """Return the pairs with an amount taken off each one's reward."""
        table = self.outcomes
        table = table._replace(reward=NO_FLOATS, pair_reward=frozen(table.pair_reward - amounts))
        return Pairs(self.first, self.action, table, self.shape[1])


@lean_kernel
def sum_pairs(
    first_pair: int,
    stop_pair: int,
    n_states: int,
    indptr: Indices,
    target: Indices,
    prob: Floats,
    reward: Floats,
    pair_reward: Floats,
    pair_ending: Floats,
) -> None:
    """Fill in some pairs' chances of ending and, if outcomes have rewards, their means."""
    for pair in range(first_pair, stop_pair):
        first, stop = unsigned(indptr[pair]), unsigned(indptr[pair + 1])
        ending = excess = 0.0
        for k in range(first, stop):
            ending += prob[k] if target[k] >= n_states else 0.0
        pair_ending[pair] = ending
        if reward.size and stop > first:
            # Summed about the first reward, so that equal rewards give exactly that reward.
            for k in range(first, stop):
                excess += prob[k] * (reward[k] - reward[first])
            pair_reward[pair] = reward[first] + excess


@lean_kernel
def _extremes(
    indptr: Indices, pair_reward: Floats, pair_ending: Floats
) -> tuple[int, float, float, float]:
    longest, largest, least, most = 0, 0.0, 1.0, 0.0
    for pair in range(pair_reward.size):
        width = signed(indptr[pair + 1]) - signed(indptr[pair])
        if width:
            longest, largest = max(longest, width), max(largest, abs(pair_reward[pair]))
            least, most = min(least, pair_ending[pair]), max(most, pair_ending[pair])
    return longest, largest, least, most
