"""What is to be solved: a model, a discount, the values of unvisited states, and any penalty."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask, frozen, unsigned
from rltab.core.counting import estimate_model
from rltab.core.errors import InfiniteValueError, InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.jit import kernel
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.policy import Policy
from rltab.planning.linalg.products import ONE
from rltab.planning.linalg.rounding import EPSILON
from rltab.planning.operators import kernels
from rltab.planning.operators.kernels import Rows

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


class Bernstein(NamedTuple):
    """The settings of the penalty in `kernels`."""

    weight: float  # cb·L
    span: float  # H
    extra: float = 0.0
    shares: float = 1.0


NO_PENALTY = Bernstein(0.0, 0.0)


@dataclass(slots=True)
class Problem:
    """V(s) = max(floor(s), max_a Q(s, a)), or just floor(s) in a pinned state."""

    mdp: MDP
    gamma: float
    floor: Floats
    pinned: Mask
    bernstein: Bernstein | None = None
    least_q: float = -np.inf  # V_min, if every Q is raised to it
    ceiling: Floats | None = None  # above V*; the penalty is monotone only up to here

    @classmethod
    def of(
        cls,
        mdp: MDP,
        gamma: float,
        unvisited_value: float | None,
        *,
        bernstein: Bernstein | None = None,
        least_q: float = -np.inf,
        ceiling: Floats | None = None,
    ) -> "Problem":
        """Pin terminal states at 0, and unvisited ones at `unvisited_value` unless that is None."""
        floor, pinned = np.where(mdp.terminal, 0.0, least_q), mdp.terminal
        if isinstance(mdp, EstimatedMDP) and unvisited_value is not None and mdp.has_unvisited:
            floor[mdp.unvisited] = unvisited_value
            pinned = frozen(~mdp.live)
        return cls(mdp, gamma, floor, pinned, bernstein, least_q, ceiling)

    @classmethod
    def naive(cls, mdp: MDP, gamma: float, horizon: int | None = None) -> "Problem":
        """Return the problem with no penalty. An unvisited state has the log's mean value."""
        return cls.of(mdp, gamma, unvisited_value(mdp, gamma, horizon))

    @property
    def is_penalised(self) -> bool:
        return self.bernstein is not None

    @property
    def least_scale(self) -> float:
        """The size of the numbers in a backup, even if the values are small."""
        return self.bernstein.span if self.bernstein else 0.0

    @property
    def tie(self) -> float:
        """Beyond rounding, how near two values may be, relative to the largest, and still tie."""
        return TIE if isinstance(self.mdp, EstimatedMDP) else 0.0

    @property
    def counts(self) -> Counts:
        return self.mdp.counts.ravel() if isinstance(self.mdp, EstimatedMDP) else _NO_COUNTS

    def arguments(self, default: Bernstein | None = None) -> tuple[Rows, Any, Floats, Mask]:
        """Return the arguments that the kernels share. `default` stands in for no penalty."""
        indptr, target, prob, reward, pair_reward, _, noise = self.mdp.outcomes
        settings = self.bernstein or default
        penalty = settings and (reward, noise, self.counts, *settings)
        return (indptr, target, prob, pair_reward, self.gamma), penalty, self.floor, self.pinned

    def backup(self, V: Floats) -> tuple[Floats, Floats, float]:
        """Return the backed-up V, the values of the pairs that it weighed, and V's largest size."""
        n_states = len(V)
        q, backed_up = np.zeros(self.mdp.available.size), np.empty(n_states)
        policy = np.zeros(n_states, np.int32)
        rest = *self.arguments(), padded(V), 0.0, 0.0, np.inf, q, policy, backed_up
        return backed_up, q, kernels.backup(0, n_states, *rest)[2]

    def action_values(self, V: Floats) -> Floats:
        """Return the (S, A) values Q, one backup on from V."""
        return self.as_table(self.backup(V)[1])

    def error_with_Q(self, error_of_V: float) -> float:
        """Widen a bound on V's error to hold for Q, whose poorer actions may dwarf V.

        Adding a reward r rounds by up to eps·|r|, and a penalised Q is never below `least_q`.
        """
        size = self.mdp.reward_scale if self.least_q == -np.inf else abs(self.least_q)
        return max(error_of_V, self.gamma * error_of_V + EPSILON * size)

    def as_table(self, q: Floats) -> Floats:
        """Turn a backup's pair values into Q, (S, A), with -inf for an action not available."""
        Q = np.maximum(q, self.least_q).reshape(self.mdp.available.shape)
        Q[self.pinned] = self.floor[self.pinned, None]
        Q[~self.mdp.available] = -np.inf
        Q[self.mdp.terminal] = 0.0
        return Q

    def greedy(self, q: Floats, tie: float) -> Codes:
        """Return the best actions. Ties go to the most logged, and then to the first."""
        actions, indptr = np.empty(len(self.floor), np.int32), self.mdp.outcomes.indptr
        greedy_actions(q, indptr, self.counts, self.pinned, self.least_q, tie, actions)
        return actions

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
def greedy_actions(
    q: Floats,
    indptr: Indices,
    counts: Counts,
    pinned: Mask,
    least_q: float,
    tie: float,
    actions: Codes,
) -> None:
    """Fill in the best `actions`, and the log's commonest where a state has no data."""
    n_actions = unsigned(q.size // pinned.size)
    totals = np.zeros(q.size // pinned.size, np.int64)
    for state in range(unsigned(pinned.size)):
        base = choice = state * n_actions
        best, most = least_q, 0
        for pair in range(base, base + n_actions):
            best = max(best, q[pair])
        cutoff = -np.inf if pinned[state] or least_q >= best - tie else best - tie
        for pair in range(base, base + n_actions):
            # Arithmetic and not branches, which could not be predicted.
            count = counts[pair] if counts.size else 0
            score = ((q[pair] >= cutoff) & (indptr[pair + ONE] > indptr[pair])) * (1 + count)
            choice, most = (pair if score > most else choice), max(most, score)
            totals[pair - base] += count
        actions[state] = choice - base
    usual = 0
    for action in range(totals.size):
        usual = action if totals[action] > totals[usual] else usual
    for state in range(unsigned(pinned.size)):
        if indptr[state * n_actions] == indptr[(state + ONE) * n_actions]:
            actions[state] = usual
