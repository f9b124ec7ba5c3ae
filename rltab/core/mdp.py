"""A Markov decision process, stored as sparse outcomes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks, model_arrays
from rltab.core.arrays import Codes, Floats, Mask, frozen
from rltab.core.caching import cached_property, derived
from rltab.core.columns import Objective
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.core.limits import check_dense
from rltab.core.model_function import Step, explore, start_states
from rltab.core.model_labels import GivenLabels, coded, start_chances, terminal_mask
from rltab.core.model_rows import GivenRows, RowRules, checked_pairs, plain_pairs
from rltab.core.outcomes import Outcomes, Pairs
from rltab.core.result import Storable, counted, table

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array

COST = Objective("cost", is_cost=True)


class Settings(TypedDict, total=False):
    """The keywords that every way of building a model takes. `MDP` describes them."""

    start: Any
    terminal: Any
    state_labels: GivenLabels
    action_labels: GivenLabels
    short_rows: str | None
    empty_rows: str | None


class MDP(Storable):
    """An immutable model with S states and A actions.

    `P` is dense (S, A, S) or sparse (S·A, S), with row s·A + a. `R` is (S, A) or shaped like `P`;
    with `minimise` it holds costs, and the model's rewards are those negated. An action is not
    available where the (S, A) mask `available` says so, or where its reward is -inf.

    `terminal` is a mask or a list of states: entering one ends the episode, and its value is 0.
    `start` is a state, a chance for each or a mapping of states to chances; by default all but
    the terminal ones are equally likely. A number there is a label if `state_labels` has it, and
    otherwise a code.

    Mass that is clearly missing from a row ends the episode. A row just short of 1 is refused
    unless `short_rows` is "end" or "rescale", and a row of zeros beside others of its state
    unless `empty_rows` is "end" or "unavailable".

    A row is taken to sum to 1 within 1e-11 (1e-6 for float32), and a greater sum is refused unless
    `short_rows` is "rescale". "Just short" means by up to 0.01, or by under 0.05 that rounding to
    two decimals could have lost. A state whose rows are all zeros ends the episode, unless
    `empty_rows` is "unavailable".

    A model copies its input. It keeps each outcome's mean reward, and the spread about those means
    pooled by pair, as `reward_std`. It stores nothing for a pair that is not available.
    """

    outcomes: Outcomes = derived(lambda self: self.pairs.tabulated())
    available: Mask = derived(
        lambda self: frozen(self.pairs.spread(np.diff(self.pairs.outcomes.indptr) > 0))
    )
    terminal: Mask
    start: Floats
    state_labels: Labels
    action_labels: Labels
    objective: Objective = Objective()  # whether the rewards are costs negated
    n_short_rows: int = 0  # the pairs whose missing mass was taken as an ending

    def __init__(
        self,
        P: Any,
        R: Any,
        *,
        start: Any = None,
        available: ArrayLike | None = None,
        terminal: Any = None,
        state_labels: GivenLabels = None,
        action_labels: GivenLabels = None,
        minimise: bool = False,
        short_rows: str | None = None,
        empty_rows: str | None = None,
    ) -> None:
        self._build(
            model_arrays.by_state(P, R, available, -1 if minimise else 1), minimise, start=start,
            terminal=terminal, state_labels=state_labels, action_labels=action_labels,
            short_rows=short_rows, empty_rows=empty_rows,
        )  # fmt: skip

    @staticmethod
    def from_actions(
        P: Any,
        R: Any,
        *,
        available: ArrayLike | None = None,
        minimise: bool = False,
        **settings: Unpack[Settings],
    ) -> MDP:
        """Build a model from a matrix for each action, as MDPtoolbox holds it.

        `P` is (A, S, S), a list of dense or sparse matrices, or those stacked as (A·S, S). `R` is
        (S, A), (S,) or like `P`. The keywords are those of `MDP`.
        """
        return MDP(
            *model_arrays.by_action(P, R), available=available, minimise=minimise, **settings
        )

    @staticmethod
    def from_pairs(
        state: ArrayLike,
        action: ArrayLike,
        P: Any,
        R: Any,
        *,
        minimise: bool = False,
        **settings: Unpack[Settings],
    ) -> MDP:
        """Build a model from a row for each available pair, as QuantEcon holds it.

        `state` and `action` are the codes of L pairs, in any order. `P` is (L, S), dense or sparse,
        and `R` is (L,) or like `P`. The keywords are those of `MDP`.
        """
        n_actions = checks.declared_count("n_actions", None, settings.get("action_labels"))
        rows = model_arrays.by_pair(state, action, P, R, n_actions, -1 if minimise else 1)
        return MDP.__new__(MDP)._build(rows, minimise, **settings)

    @staticmethod
    def from_outcomes(
        state: Any,
        action: Any,
        next_state: Any,
        probability: ArrayLike,
        reward: ArrayLike,
        *,
        terminated: ArrayLike | None = None,
        reward_std: ArrayLike | None = None,
        n_states: int | None = None,
        n_actions: int | None = None,
        minimise: bool = False,
        **settings: Unpack[Settings],
    ) -> MDP:
        """Build a model from one row for each outcome, in any order.

        States and actions are codes if they are whole numbers from 0, and otherwise labels of any
        hashable kind. A pair with no row is not available, and a state with none is terminal.
        `terminated` marks the outcomes that end the episode; their next state may be -1 or None. A
        pair may list a next state twice, with different rewards. `reward_std` (S, A) is the spread
        of further noise about those rewards. The other keywords are those of `MDP`.
        """
        chance = checks.numeric("probability", probability)
        if chance.ndim != 1 or not (size := chance.size):
            raise InputError(f"probability needs one number for each outcome, got {chance.shape}")
        ends = checks.optional_flags("terminated", terminated, chance.shape)
        origin, target, states = coded(
            "state", state, size, n_states, settings.get("state_labels"), (next_state, ends)
        )
        taken, _, actions = coded("action", action, size, n_actions, settings.get("action_labels"))
        shape, sign = (len(states), len(actions)), -1 if minimise else 1
        rows = model_arrays.by_outcome(origin, taken, target, ends, chance, reward, shape, sign)
        del origin, taken, target
        is_terminal = terminal_mask(settings.get("terminal"), states) | (np.diff(rows.first) == 0)
        settings |= {"terminal": is_terminal, "state_labels": states, "action_labels": actions}
        model = MDP.__new__(MDP)._build(rows, minimise, **settings)
        if reward_std is not None:
            pairs = model.pairs
            noise = pairs.pick(checks.finite_floats("reward_std", reward_std, shape)) ** 2
            noise = frozen(noise * ~is_terminal[pairs.states()])
            pairs.outcomes = pairs.outcomes._replace(pair_noise=noise)
        return model

    @staticmethod
    def from_function(
        step: Step,
        *,
        actions: Iterable[Any] | Callable[[Any], Iterable[Any]],
        start: Any,
        minimise: bool = False,
        short_rows: str | None = None,
        max_states: int = 1_000_000,
    ) -> MDP:
        """Build a model of the states that can be reached from `start`.

        `step(state, action)` lists (probability, next state, reward[, ended]); states and actions
        are any hashable labels. `actions` lists the actions, or is a function that lists a state's.
        An action with no outcome is not available, and a state with no action is terminal. `start`
        is a state, a list of equally likely ones, or a mapping of states to chances.
        """
        start, limit = start_states(start), checks.whole_number("max_states", max_states, least=1)
        rows, ends, states, names = explore(step, actions, start, limit)
        return MDP.from_outcomes(
            *rows, terminated=ends, start=start, state_labels=states, action_labels=names,
            minimise=minimise, short_rows=short_rows,
        )  # fmt: skip

    @classmethod
    def trusting(cls, **fields: Any) -> Self:
        """Make a model of fields that are already known to be right, and take them over.

        Either `pairs` or `outcomes` is enough, since each can be made of the other.
        """
        model = cls.__new__(cls)
        model._store(**fields)
        return model

    def _build(
        self,
        rows: GivenRows,
        minimise: bool,
        *,
        start: Any = None,
        terminal: Any = None,
        state_labels: GivenLabels = None,
        action_labels: GivenLabels = None,
        short_rows: str | None = None,
        empty_rows: str | None = None,
    ) -> Self:
        (rules := RowRules(short_rows, empty_rows)).check()
        n_states, n_short = len(rows.first) - 1, 0
        states = Labels.of(state_labels, n_states, "state")
        actions = Labels.of(action_labels, rows.n_actions, "action")
        ended = terminal_mask(terminal, states)
        n_live = n_states if terminal is None else n_states - np.count_nonzero(ended)
        if n_live < n_states or (pairs := plain_pairs(rows)) is None:
            pairs, n_short = checked_pairs(rows, ended, rules, partial(_pair_name, states, actions))
        if not pairs.lists_all:
            self._require_actions(~ended & (pairs.first[1:] == pairs.first[:-1]), states)
        if start is None:
            chances = ~ended / n_live if n_live else ended / n_states
        else:
            chances = start_chances(start, states)
        vars(self).update(
            pairs=pairs, terminal=frozen(ended), start=frozen(chances), state_labels=states,
            action_labels=actions, objective=COST if minimise else MDP.objective,
            n_short_rows=n_short,
        )  # fmt: skip
        return self

    def _require_actions(self, stuck: Mask, states: Labels) -> None:
        if stuck.any():
            raise InputError(
                f"state {states[int(stuck.argmax())]!r} has no available action; allow one or "
                "list it in terminal"
            )

    def with_pairs(self, pairs: Pairs) -> Self:
        """Return the model with the same pairs listed or paid otherwise."""
        derived = {"outcomes", "available", "pairs", "P"}
        kept = {name: value for name, value in vars(self).items() if name not in derived}
        return self.trusting(**kept, pairs=pairs)

    @cached_property
    def pairs(self) -> Pairs:
        """The listed pairs, which solvers read. `outcomes` has a row for each s·A + a instead."""
        return Pairs.of_table(self.outcomes, self.n_actions)

    def _store(self, **fields: Any) -> None:
        for name, value in fields.items():
            vars(self)[name] = frozen(value) if isinstance(value, np.ndarray) else value

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"an MDP is immutable; build a new one to change {name}")

    @property
    def n_states(self) -> int:
        return len(self.terminal)

    @property
    def n_actions(self) -> int:
        return len(self.action_labels)

    @property
    def R(self) -> Floats:
        """The expected reward of each pair, (S, A)."""
        return self.outcomes.pair_reward.reshape(self.n_states, self.n_actions)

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
        target = self.pairs.outcomes.target.view(np.int32)
        ends = target >= self.n_states
        return np.where(ends, target - (self.n_states + 1), target), ends

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each outcome, in the user's labels. `read_model` reads it back."""
        pairs, (next_state, ends) = self.pairs, self.outcome_arrivals()
        sizes, paid = np.diff(pairs.outcomes.indptr), "cost" if self.objective.is_cost else "reward"
        return table(
            self.state_labels.columns(np.repeat(pairs.states(), sizes)),
            self.action_labels.columns(np.repeat(pairs.actions(), sizes)),
            self.state_labels.columns(next_state, prefix="next_"),
            {"probability": pairs.outcomes.prob, paid: self.objective.shown(pairs.outcome_rewards)},
            {"terminated": ends},
        )

    def __repr__(self) -> str:
        sizes = self.n_states, self.n_actions, len(self.pairs.outcomes.prob)
        parts = list(map(counted, sizes, ("state", "action", "outcome")))
        if self.objective.is_cost:
            parts.append("costs to minimise")
        if self.n_short_rows:
            parts.append(f"missing mass ends the episode in {counted(self.n_short_rows, 'row')}")
        return f"{type(self).__name__}({', '.join(parts)})"


def _pair_name(states: Labels, actions: Labels, state: int, action: int) -> str:
    return f"state {states[state]!r}, action {actions[action]!r}"
