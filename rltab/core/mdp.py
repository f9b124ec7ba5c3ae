"""A Markov decision process, stored as sparse outcomes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rltab.core import checks
from rltab.core.arrays import Codes, Counts, Floats, Mask, frozen
from rltab.core.caching import cached_property
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.core.limits import check_dense, check_pairs, check_rows
from rltab.core.outcomes import Outcomes, assemble
from rltab.core.result import Storable, counted, table

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array

GivenLabels = Labels | Sequence[Any] | None


class MDP(Storable):
    """An immutable model with S states and A actions.

    `P` is dense (S, A, S) or sparse (S·A, S), with row s·A + a; mass missing from a row ends
    the episode. `R` is (S, A) or shaped like `P`. `available` is an (S, A) mask of the actions
    allowed. `terminal` is a mask or a list of states: entering one ends the episode, and its
    value is 0. `start` is a state or a chance for each; by default all but the terminal ones
    are equally likely.
    """

    outcomes: Outcomes
    available: Mask
    terminal: Mask
    start: Floats
    state_labels: Labels
    action_labels: Labels

    def __init__(
        self,
        P: Any,
        R: Any,
        *,
        start: ArrayLike | None = None,
        available: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
        state_labels: GivenLabels = None,
        action_labels: GivenLabels = None,
    ) -> None:
        shape, indptr, target, prob = _sparse_rows(P)
        mask = np.ones(shape, bool) if available is None else available
        mask = checks.flags("available", mask, shape)
        is_terminal = _terminal_mask(terminal, shape[0])
        reward, rest_reward = _rewards(R, mask, indptr, target)
        outcomes = assemble(
            indptr, target.astype(np.uint32), prob.astype(np.float64), reward, rest_reward,
            np.zeros(mask.size), mask, is_terminal, _slack(prob),
        )  # fmt: skip
        self._finish(outcomes, mask, is_terminal, start, state_labels, action_labels)

    @classmethod
    def from_outcomes(
        cls,
        state: ArrayLike,
        action: ArrayLike,
        next_state: ArrayLike,
        probability: ArrayLike,
        reward: ArrayLike,
        *,
        terminated: ArrayLike | None = None,
        reward_std: ArrayLike | None = None,
        n_states: int | None = None,
        n_actions: int | None = None,
        start: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
        state_labels: GivenLabels = None,
        action_labels: GivenLabels = None,
    ) -> MDP:
        """Build a model from one row for each outcome, in any order.

        A pair with no row is not available, and a state with none is terminal. `terminated`
        marks the outcomes that end the episode; their next state may be -1. A pair may list a
        next state twice, with different rewards. `reward_std` (S, A) is the spread of further
        noise about those rewards.
        """
        chance = checks.numeric("probability", probability)
        if chance.ndim != 1 or not chance.size:
            raise InputError(f"probability needs one number for each outcome, got {chance.shape}")
        rows = chance.shape
        check_rows(chance.size, "outcomes")
        n_states = checks.declared_count("n_states", n_states, state_labels)
        n_actions = checks.declared_count("n_actions", n_actions, action_labels)
        check_pairs(n_states or 1, n_actions or 1)
        pair = checks.codes("state", state, chance.size, n_states)
        actions = checks.codes("action", action, chance.size, n_actions)
        ends = checks.optional_flags("terminated", terminated, rows)
        target = checks.arrivals(next_state, ends, n_states)
        n_states = n_states or int(max(pair.max(), target.max())) + 1
        n_actions = n_actions or int(actions.max()) + 1
        check_pairs(n_states, n_actions)
        pair *= n_actions
        pair += actions
        target[ends] += n_states + 1
        prob = checks.finite_floats("probability", chance, rows)
        checks.require(prob >= 0, "probability", prob, "is negative, so it is no probability")
        rewards = checks.finite_floats("reward", reward, rows)
        if (pair[1:] < pair[:-1]).any():
            order = np.argsort(pair, kind="stable")
            pair, target, prob, rewards = pair[order], target[order], prob[order], rewards[order]
        indptr = np.searchsorted(pair, np.arange(n_states * n_actions + 1, dtype=np.int32))
        del pair, actions
        mask = (indptr[1:] > indptr[:-1]).reshape(n_states, n_actions)
        is_terminal = _terminal_mask(terminal, n_states) | ~mask.any(axis=1)
        noise = np.zeros(mask.size)
        if reward_std is not None:
            noise = checks.finite_floats("reward_std", reward_std, mask.shape).ravel() ** 2
        outcomes = assemble(
            indptr, target.view(np.uint32), prob, rewards, np.zeros(mask.size), noise,
            mask, is_terminal, _slack(chance),
        )  # fmt: skip
        model = MDP.__new__(MDP)
        model._finish(outcomes, mask, is_terminal, start, state_labels, action_labels)
        return model

    @classmethod
    def trusting(cls, **fields: Any) -> Self:
        """Make a model of fields that are already known to be right, and take them over."""
        model = cls.__new__(cls)
        model._store(**fields)
        return model

    def _finish(
        self,
        outcomes: Outcomes,
        available: Mask,
        terminal: Mask,
        start: ArrayLike | None,
        state_labels: GivenLabels,
        action_labels: GivenLabels,
    ) -> None:
        n_states, n_actions = available.shape
        if (stuck := ~terminal & ~available.any(axis=1)).any():
            raise InputError(
                f"state {stuck.argmax()} has no available action; allow one or list it in terminal"
            )
        states = Labels.of(state_labels, n_states, "state")
        if isinstance(start, str):
            start = states.code(start)
        if start is None:
            live = terminal if terminal.all() else ~terminal
            start = live / live.sum()
        self._store(
            outcomes=outcomes,
            available=available,
            terminal=terminal,
            start=checks.start_distribution(start, n_states),
            state_labels=states,
            action_labels=Labels.of(action_labels, n_actions, "action"),
        )

    def _store(self, **fields: Any) -> None:
        for name, value in fields.items():
            vars(self)[name] = frozen(value) if isinstance(value, np.ndarray) else value

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"an MDP is immutable; build a new one to change {name}")

    @property
    def n_states(self) -> int:
        return self.available.shape[0]

    @property
    def n_actions(self) -> int:
        return self.available.shape[1]

    @property
    def R(self) -> Floats:
        """The expected reward of each pair, (S, A)."""
        return self.outcomes.pair_reward.reshape(self.available.shape)

    @cached_property
    def reward_scale(self) -> float:
        """The largest size of a pair's expected reward."""
        rewards = self.outcomes.pair_reward
        return float(max(rewards.max(), -rewards.min()))

    @property
    def reward_std(self) -> Floats:
        """The standard deviation of each pair's reward, (S, A)."""
        o, pair = self.outcomes, self.outcome_pairs()
        between = np.bincount(pair, o.prob * (o.reward - o.pair_reward[pair]) ** 2, self.R.size)
        return np.sqrt(between + o.pair_noise).reshape(self.available.shape)

    @cached_property
    def P(self) -> csr_array:
        """The chances of going on, (S·A, S) with row s·A + a. The rest of a row is an ending."""
        from scipy.sparse import csr_array

        goes_on = self.outcomes.target < self.n_states
        places = self.outcome_pairs()[goes_on], self.outcomes.target[goes_on].view(np.int32)
        matrix = csr_array((self.outcomes.prob[goes_on], places), (self.R.size, self.n_states))
        for array in (matrix.data, matrix.indices, matrix.indptr):
            frozen(array)
        return matrix

    def to_dense(self) -> Floats:
        """Return `P` as an (S, A, S) array."""
        check_dense(self.R.size * self.n_states, "a dense (S, A, S) array", "use the sparse P")
        return self.P.toarray().reshape(self.n_states, self.n_actions, self.n_states)

    def outcome_pairs(self) -> Codes:
        """Return the pair s·A + a that each outcome belongs to."""
        return np.repeat(np.arange(self.R.size, dtype=np.int32), np.diff(self.outcomes.indptr))

    def outcome_arrivals(self) -> tuple[Codes, Mask]:
        """Return each outcome's next state (-1 if it has none), and whether it is an ending."""
        target = self.outcomes.target.view(np.int32)
        ends = target >= self.n_states
        return np.where(ends, target - (self.n_states + 1), target), ends

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each outcome, in the user's labels."""
        state, action = np.divmod(self.outcome_pairs(), self.n_actions)
        next_state, ends = self.outcome_arrivals()
        return table(
            self.state_labels.columns(state),
            self.action_labels.columns(action),
            self.state_labels.columns(next_state, prefix="next_"),
            {"probability": self.outcomes.prob, "reward": self.outcomes.reward, "terminated": ends},
        )

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({counted(self.n_states, 'state')}, "
            f"{counted(self.n_actions, 'action')}, {counted(len(self.outcomes.prob), 'outcome')})"
        )


def _slack(prob: NDArray[Any]) -> float:
    """Return how far from 1 rounding may have left a row's sum."""
    return checks.SUM_TOLERANCE if prob.dtype == np.float32 else 1e-11


def _terminal_mask(terminal: ArrayLike | None, n_states: int) -> Mask:
    given = checks.numeric("terminal", [] if terminal is None else terminal)
    if given.dtype.kind == "b":
        return checks.flags("terminal", given, (n_states,))
    states = checks.codes("terminal", given.ravel(), given.size, n_states)
    mask = np.zeros(n_states, bool)
    mask[states] = True
    if mask.sum() < len(states):
        raise InputError("terminal lists a state twice; if it is a mask, give it as booleans")
    return mask


def _sparse_rows(P: Any) -> tuple[tuple[int, int], Counts, NDArray[Any], NDArray[Any]]:
    """Return (S, A) and the checked CSR arrays of a dense or sparse P."""
    is_sparse = hasattr(P, "tocsr")
    P = P if is_sparse else checks.numeric("P", P)
    n_states = P.shape[-1] if P.ndim in (2, 3) and all(P.shape) else 0
    if not n_states or (P.shape[0] != n_states if P.ndim == 3 else P.shape[0] % n_states):
        raise InputError(f"P must have shape (S, A, S) or (S*A, S), got {P.shape}")
    n_actions = P.shape[1] if P.ndim == 3 else P.shape[0] // n_states
    check_pairs(n_states, n_actions)
    rows = P.reshape(n_states * n_actions, n_states)
    if is_sparse:
        rows = rows.tocsr()
        if not rows.has_canonical_format:  # entries that repeat a place must share one reward
            rows = rows.copy()
            rows.sum_duplicates()
        indptr, prob = rows.indptr.astype(np.int64), checks.numeric("P", rows.data)
        target = checks.codes("P's column indices", rows.indices, len(prob), n_states)
    else:
        pair, column = np.nonzero(rows)
        indptr, prob = np.searchsorted(pair, np.arange(len(rows) + 1)), rows[pair, column]
        target = column.astype(np.int32)
    check_rows(len(prob), "outcomes")
    _require_each(np.isfinite(prob) & (prob >= 0), "P", prob, indptr, target, n_actions)
    return (n_states, n_actions), indptr, target, prob


def _rewards(R: Any, available: Mask, indptr: Counts, target: Codes) -> tuple[Floats, Floats]:
    """Return each outcome's reward, and each pair's reward on its missing mass."""
    n_states, n_actions = available.shape
    is_sparse = hasattr(R, "tocsr")
    R = R if is_sparse else checks.numeric("R", R)
    if R.shape == available.shape and not is_sparse:
        by_pair = checks.finite_floats("R", np.where(available, R, 0), available.shape).ravel()
        return np.repeat(by_pair, np.diff(indptr)), by_pair
    if R.shape not in ((n_states, n_actions, n_states), (available.size, n_states)):
        raise InputError(f"R must have shape {available.shape} or P's shape, got {R.shape}")
    rows = R.reshape(available.size, n_states)
    pair = np.repeat(np.arange(available.size), np.diff(indptr))
    picked = (rows.tocsr() if is_sparse else rows)[pair, target] if len(pair) else []
    reward = np.where(available.ravel()[pair], np.asarray(picked, np.float64).ravel(), 0.0)
    _require_each(np.isfinite(reward), "R", reward, indptr, target, n_actions)
    return reward, np.zeros(available.size)


def _require_each(
    good: Mask, name: str, values: Floats, indptr: Counts, target: Codes, n_actions: int
) -> None:
    if not good.all():
        k = good.argmin()
        state, action = divmod(int(np.searchsorted(indptr, k, "right")) - 1, n_actions)
        raise InputError(
            f"{name} is {values[k]} for state {state}, action {action}, next state {target[k]}; "
            f"it must be finite{' and not negative' if name == 'P' else ''}"
        )
