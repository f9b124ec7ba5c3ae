"""What is to be solved: a model, a discount, the values of unvisited states, and the backup."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask, frozen, signed, unsigned
from rltab.core.counting import estimate_model
from rltab.core.errors import InfiniteValueError, InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.jit import kernel
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.outcomes import Pairs
from rltab.core.policy import Policy
from rltab.core.threads import parallel_map
from rltab.planning.linalg.products import ONE
from rltab.planning.linalg.rounding import EPSILON
from rltab.planning.operators import kernels
from rltab.planning.operators.expectation import EXPECTATION, Operator, Rows

# Values from a log this close, relative to the largest, are a tie.
TIE = 1e-10
_NO_COUNTS = frozen(np.zeros(0, np.int64))


def as_model(source: MDP | Log) -> MDP:
    if isinstance(source, MDP):
        return source
    if isinstance(source, Log):
        return estimate_model(source)
    raise InputError(
        f"expected an MDP or a Log, got {type(source).__name__}; read_log makes a Log of a file "
        "or a table, and an environment's model is its .mdp"
    )


@dataclass(slots=True)
class Problem:
    """V(s) is the operator's backup, but at least floor(s); or just floor(s) in a pinned state."""

    mdp: MDP
    gamma: float
    floor: Floats
    pinned: Mask
    operator: Operator = EXPECTATION
    least_q: float = -np.inf  # V_min, if every Q is raised to it
    ceiling: Floats | None = None  # above V*; the penalty is monotone only up to here

    @classmethod
    def of(
        cls,
        mdp: MDP,
        gamma: float,
        unvisited_value: float | None,
        *,
        operator: Operator = EXPECTATION,
        least_q: float = -np.inf,
        ceiling: Floats | None = None,
    ) -> "Problem":
        """Pin terminal states at 0, and unvisited ones at `unvisited_value` unless that is None."""
        floor, pinned = np.where(mdp.terminal, 0.0, least_q), mdp.terminal
        if isinstance(mdp, EstimatedMDP) and unvisited_value is not None and mdp.has_unvisited:
            floor[mdp.unvisited] = unvisited_value
            pinned = frozen(~mdp.live)
        return cls(mdp, gamma, floor, pinned, operator, least_q, ceiling)

    @classmethod
    def naive(
        cls, mdp: MDP, gamma: float, horizon: int | None = None, operator: Operator = EXPECTATION
    ) -> "Problem":
        """Return the problem with no floor. An unvisited state has the log's mean value."""
        return cls.of(mdp, gamma, unvisited_value(mdp, gamma, horizon), operator=operator)

    def less(self, amounts: Floats) -> Self:
        """Return the problem with an amount taken off each pair's reward."""
        return replace(self, mdp=self.mdp.with_pairs(self.mdp.pairs.less(amounts)))

    def absorbing_pinned(self) -> Self:
        """Return the problem with each state that is never left pinned at its value.

        Models that have no endings stand in for them so, and sweeps would only creep to it.
        """
        pairs = self.mdp.pairs
        if not self.is_linear or self.gamma == 1:
            return self
        table = pairs.outcomes
        found = _absorbing(pairs.first, pairs.state_ptr, table.target, table.pair_reward)
        if not len(found):
            return self
        floor, pinned = self.floor.copy(), self.pinned.copy()
        values = pairs.outcomes.pair_reward[pairs.first[found]] / (1 - self.gamma)
        floor[found], pinned[found] = np.maximum(floor[found], values), True
        return replace(self, floor=floor, pinned=frozen(pinned))

    def tabulated(self) -> Self:
        """Return the problem with all S·A pairs listed, so that a policy holds action codes."""
        mdp = self.mdp
        if mdp.pairs.lists_all:
            return self
        return replace(self, mdp=mdp.with_pairs(Pairs.of_table(mdp.outcomes, mdp.n_actions)))

    @property
    def is_linear(self) -> bool:
        """Whether a policy's value solves a linear system."""
        return self.operator.traits.is_linear

    @property
    def tie(self) -> float:
        """Beyond rounding, how near two values may be, relative to the largest, and still tie."""
        return TIE if isinstance(self.mdp, EstimatedMDP) else 0.0

    @property
    def counts(self) -> Counts:
        return self.mdp.counts.ravel() if isinstance(self.mdp, EstimatedMDP) else _NO_COUNTS

    def arguments(self) -> tuple[Operator, Rows, Indices, Floats, Mask]:
        """Return the arguments that the kernels share."""
        pairs = self.mdp.pairs
        indptr, target, prob, _, pair_reward, _, _ = pairs.outcomes
        rows = indptr, target, prob, pair_reward, self.gamma
        return self.operator, rows, pairs.first, self.floor, self.pinned

    def backup(self, V: Floats) -> tuple[Floats, Floats, float]:
        """Return the backed-up V, the values of the pairs that it weighed, and V's largest size."""
        n_states, pairs, v = len(V), self.mdp.pairs, padded(V)
        q, backed_up, policy = (
            np.zeros(pairs.size),
            np.empty(n_states),
            np.zeros(n_states, np.int32),
        )
        self.operator.refresh(v)
        rest = *self.arguments(), v, 0.0, 0.0, np.inf, q, policy, backed_up
        parts = parallel_map(lambda span: kernels.backup(span[0], span[1], *rest), pairs.tasks)
        return backed_up, q, max(part[2] for part in parts)

    def action_values(self, V: Floats) -> Floats:
        """Return the (S, A) values Q, one backup on from V."""
        return self.as_table(self.backup(V)[1])

    def error_with_Q(self, error_of_V: float) -> float:
        """Widen a bound on V's error to hold for Q, whose poorer actions may dwarf V.

        Adding a reward r rounds by up to eps·|r|, and a penalised Q is never below `least_q`.
        """
        size = self.mdp.pairs.extremes.largest_reward if self.least_q == -np.inf else self.least_q
        return max(error_of_V, self.gamma * error_of_V + EPSILON * abs(size))

    def as_table(self, q: Floats) -> Floats:
        """Turn a backup's pair values into Q, (S, A), with -inf for an action not available."""
        Q = self.mdp.pairs.spread(np.maximum(q, self.least_q))
        Q[self.pinned] = self.floor[self.pinned, None]
        Q[~self.mdp.available] = -np.inf
        Q[self.mdp.terminal] = 0.0
        return Q

    def greedy(self, q: Floats, V: Floats, tie: float) -> Codes:
        """Return the best actions, given a backup. Ties go to the most logged, then the first."""
        actions = np.empty(len(V), np.int32)
        greedy_actions(q, V, *self.choices(), self.pinned, self.least_q, tie, actions)
        return actions

    def choices(self) -> tuple[Indices, Codes, Indices, Counts]:
        """Return what `greedy_actions` needs to know of the pairs."""
        pairs = self.mdp.pairs
        return pairs.first, pairs.action, pairs.outcomes.indptr, self.counts

    def policy(self, actions: Codes, schedule: Codes | None = None) -> Policy:
        """Return action codes, and any plan by step, as a policy in the model's labels."""
        mdp = self.mdp
        return Policy(
            actions=actions,
            schedule=schedule,
            state_labels=mdp.state_labels,
            action_labels=mdp.action_labels,
            fallback=mdp.unvisited if isinstance(mdp, EstimatedMDP) else None,
            terminal=mdp.terminal,
        )


def unvisited_value(mdp: MDP, gamma: float, horizon: int | None) -> float:
    """Return what a state with no data is taken to be worth: the log's mean value."""
    if not isinstance(mdp, EstimatedMDP) or not mdp.has_unvisited:
        return 0.0
    if not np.isfinite(value := mdp.mean_value(gamma, horizon)):
        raise InfiniteValueError(
            "with gamma = 1 the values are not finite, because no episode in the log ends; "
            "use a gamma below 1 or a horizon"
        )
    return value


def padded(V: Floats) -> Floats:
    """Return V as kernels read it, with a zero for each kind of ending."""
    v = np.zeros(2 * len(V) + 1)
    v[: len(V)] = V
    return v


@kernel
def _absorbing(
    first_pair: Indices, state_ptr: Indices, target: Indices, pair_reward: Floats
) -> Counts:
    """Return the states in which each pair has one outcome, which stays, and all pay the same."""
    found, size = np.empty(first_pair.size - 1, np.int64), 0
    for state in range(found.size):
        pair, k = signed(first_pair[state]), signed(state_ptr[state])
        count, step = signed(first_pair[state + 1]) - pair, 0
        if count and signed(state_ptr[state + 1]) - k == count:
            while step < count and target[k + step] == state:
                if pair_reward[pair + step] != pair_reward[pair]:
                    break
                step += 1
            found[size] = state
            size += step == count
    return found[:size]


@kernel
def greedy_actions(
    q: Floats,
    V: Floats,
    first_pair: Indices,
    action: Codes,
    indptr: Indices,
    counts: Counts,
    pinned: Mask,
    least_q: float,
    tie: float,
    actions: Codes,
) -> None:
    """Fill in the best `actions`, and the log's commonest where a state has no data."""
    totals = np.zeros(max(counts.size // pinned.size, 1), np.int64)
    for state in range(unsigned(pinned.size)):
        base, stop = unsigned(first_pair[state]), unsigned(first_pair[state + ONE])
        choice, most = base, 0
        cutoff = -np.inf if pinned[state] or least_q >= V[state] - tie else V[state] - tie
        if counts.size:
            for pair in range(base, stop):
                # Arithmetic and not branches, which could not be predicted.
                score = (q[pair] >= cutoff) * counts[pair]
                choice, most = (pair if score > most else choice), max(most, score)
                totals[pair - base] += counts[pair]
        elif stop > base:
            while choice + ONE < stop and (
                not q[choice] >= cutoff or indptr[choice + ONE] == indptr[choice]
            ):
                choice += ONE
        actions[state] = action[choice] if action.size and stop > base else np.int32(choice - base)
    usual = 0
    for code in range(totals.size):
        usual = code if totals[code] > totals[usual] else usual
    for state in range(unsigned(pinned.size)):
        if indptr[first_pair[state]] == indptr[first_pair[state + ONE]]:
            actions[state] = usual
