"""A rule for choosing actions, in the user's own labels."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.arrays import Codes, Floats, Mask, freeze_fields, frozen
from rltab.core.caching import cached_property
from rltab.core.errors import InputError
from rltab.core.features import PREVIOUS_ACTION, STEPS_TAKEN, as_column, leaves_of
from rltab.core.hooks import delegate
from rltab.core.jit import lean_kernel
from rltab.core.labels import Labels
from rltab.core.limits import check_table
from rltab.core.result import Storable, counted, table
from rltab.core.rules import ALWAYS, columns_of

if TYPE_CHECKING:
    from os import PathLike

    import pandas as pd

    from rltab.core.log import Log
    from rltab.core.mdp import MDP

FALLBACK_NOTE, TERMINAL_NOTE = "no data: usual action", "terminal"
UNKNOWN_NOTE, NEAREST_NOTE = "unknown state: usual action", "unknown state: nearest bins"
NO_RULE_NOTE = "new category or gap: larger branch"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Policy(Storable):
    """`actions` (S,) holds each state's action code, or its likeliest; `probs` is (S, A).

    A plan for a horizon also has a `schedule` of actions, (steps, S), and `actions` is its
    first step. `fallback` marks states that the policy's source knew nothing about.

    The states of a tree are its leaves, labelled by their rules. Its `columns` name the state's
    columns in the log's order, so that it can be called with a bare list of values.

    Make one with `Policy.from_array`. The constructor trusts its arrays and takes them over.
    """

    actions: Codes
    state_labels: Labels
    action_labels: Labels
    mixture: Floats | None = None  # the chances, unless the policy is deterministic
    schedule: Codes | None = None
    fallback: Mask | None = None
    terminal: Mask | None = None
    columns: tuple[str, ...] = ()
    learned_from: str = ""  # the fingerprint of the log, so that it is not praised by it

    def __post_init__(self) -> None:
        freeze_fields(self)

    @classmethod
    def from_array(
        cls,
        array: ArrayLike,
        *,
        n_actions: int | None = None,
        state_labels: Labels | Sequence[Any] | None = None,
        action_labels: Labels | Sequence[Any] | None = None,
    ) -> Policy:
        """Check and copy action codes (S,) or chances (S, A)."""
        given = checks.numeric("policy", array)
        if given.ndim not in (1, 2) or not given.size:
            raise InputError(f"a policy is actions (S,) or chances (S, A), got shape {given.shape}")
        n_actions = checks.declared_count("n_actions", n_actions, action_labels)
        mixture = None
        if given.ndim == 1:
            actions = checks.codes("policy", given, len(given), n_actions)
            n_actions = n_actions or int(actions.max()) + 1
        else:
            n_actions = n_actions or given.shape[1]
            check_table(*given.shape)
            shape = len(given), n_actions
            mixture = checks.numeric("policy", given, shape).astype(np.float64, "C")
            actions = np.empty(len(given), np.int32)
            if not _normalise(mixture, checks.SUM_TOLERANCE, actions):
                checks.distribution("policy", given, shape)  # which names the fault
        check_table(len(given), n_actions)
        return cls(
            actions=actions,
            mixture=mixture,
            state_labels=Labels.of(state_labels, len(given), "state"),
            action_labels=Labels.of(action_labels, n_actions, "action"),
        )

    @property
    def n_states(self) -> int:
        return len(self.state_labels)

    @property
    def n_actions(self) -> int:
        return len(self.action_labels)

    @cached_property
    def probs(self) -> Floats:
        """Each action's chance in each state, (S, A); at the first step of a plan."""
        if self.mixture is not None:
            return self.mixture
        return self._sure_of(self.actions)

    def _sure_of(self, actions: Codes) -> Floats:
        check_table(len(actions), self.n_actions)
        probs = np.zeros((len(actions), self.n_actions))
        probs[np.arange(len(actions)), actions] = 1
        return frozen(probs)

    def actions_at(self, step: int) -> Codes:
        """Return each state's action code at a step, counted from 0."""
        step = checks.whole_number("step", step)
        if self.schedule is None:
            return self.actions
        if step >= len(self.schedule):
            raise InputError(f"this policy plans {len(self.schedule)} steps; it has no step {step}")
        return self.schedule[step]

    def probs_at(self, step: int) -> Floats:
        """Return the (S, A) chances at a step, counted from 0."""
        return self.probs if self.schedule is None else self._sure_of(self.actions_at(step))

    def __call__(self, state: Any, *, step: int = 0) -> Any:
        """Return the label of the action for a state; the likeliest, if the policy is random.

        The state is a label or, for a policy of bins or rules, any row of values.
        """
        return self.decide(state, step=step)[0]

    def decide(self, state: Any, *, step: int = 0) -> tuple[Any, str]:
        """Return the action as a call does, and a note that is empty unless the policy fell back.

        A row is a list in the order of the state's columns, or a mapping by their names.
        """
        labels, note = self.state_labels, ""
        if hasattr(state, "keys") and not labels.rules and set(labels.names) <= set(state.keys()):
            state = tuple(state[name] for name in labels.names)
            state = state if len(state) > 1 else state[0]
        if labels.rules and not (isinstance(state, str) and labels.find(state) >= 0):
            code, note = self._leaf(state, step)
        elif labels.edges and labels.find(state) < 0 and np.size(state) == len(labels.names):
            code, note = labels.nearest(state, self.informed), NEAREST_NOTE
        else:
            code = labels.code(state)
        if not note and self.fallback is not None and self.fallback[code]:
            note = FALLBACK_NOTE
        return self.action_labels[int(self.actions_at(step)[code])], note

    def _leaf(self, row: Any, step: int) -> tuple[int, str]:
        if not hasattr(row, "keys"):
            names = self.columns or columns_of(self.state_labels.rules or ())
            values = np.atleast_1d(np.array(row, object)).tolist()
            if len(values) != len(names) or (not self.columns and len(names) > 1):
                raise InputError(
                    f"give the policy a mapping with a value for each of {list(names)}"
                )
            row = dict(zip(names, values, strict=True))
        row = {STEPS_TAKEN: step, **({} if step else {PREVIOUS_ACTION: None}), **row}
        columns = {name: as_column(np.fromiter([row[name]], object)) for name in row}
        leaf, lost = leaves_of(self.state_labels, columns, 1)
        return int(leaf[0]), NO_RULE_NOTE if lost[0] else ""

    @cached_property
    def informed(self) -> Mask:
        """The states whose action rests on some knowledge; all, if there are none."""
        informed = np.ones(self.n_states, bool)
        for mask in (self.fallback, self.terminal):
            informed &= True if mask is None else ~mask
        return informed | ~informed.any()

    def rules(self) -> str:
        """Return the policy as text: each action, and under it the states in which it is taken.

        For a plan it is the first step. Where the policy is random, each action has its chance.
        """
        if self.schedule is not None and (self.schedule != self.actions).any():
            first = replace(self, schedule=None).rules()
            return f"At the first step (see to_frame() for the later ones):\n{first}"
        labels, lines = self.state_labels, []
        states = np.arange(self.n_states)
        states = states if self.terminal is None else states[~self.terminal]
        by_advice: dict[str, list[str]] = {}
        for state in states[np.argsort(self.actions[states], kind="stable")].tolist():
            by_advice.setdefault(self.advice(state), []).append(self._case(state))
        for name, cases in by_advice.items():
            if len(cases) == len(states) and (len(labels) == 1 or self.informed.all()):
                return f"{ALWAYS} {name}"
            lines += [
                f"{name} if",
                textwrap.indent("\nor ".join(["   " + cases[0], *cases[1:]]), "  "),
            ]
        return "\n".join(lines)

    def advice(self, state: int) -> str:
        """Return a state's action as text, or its actions with their chances: "a 70%, b 30%"."""
        if self.mixture is None or self.mixture[state].max() > 0.9995:
            return _printable(self.action_labels[int(self.actions[state])])
        chances = self.mixture[state]
        order = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances)].tolist()
        return ", ".join(
            f"{_printable(self.action_labels[a])} {100 * chances[a]:.3g}%" for a in order
        )

    def _case(self, state: int) -> str:
        labels = self.state_labels
        parts = labels[state] if len(labels.names) > 1 else (labels[state],)
        text = parts[0]
        if not labels.rules:
            text = " and ".join(
                f"{_printable(name)} {'in' if name in labels.edges else '='} {_printable(part)}"
                for name, part in zip(labels.names, parts, strict=True)
            )
        return text if self.informed[state] else f"{text}  ({FALLBACK_NOTE})"

    def apply(
        self,
        states: Any,
        *,
        state: str | Sequence[str] | None = None,
        step: int | str | None = None,
        first_step: int | None = None,
        seed: int | None = None,
        **how: Any,
    ) -> pd.DataFrame:
        """Return a table or a file's rows, with all its columns and an `action` for every row.

        A `note` says where the policy had to fall back. A random policy draws its action, and adds
        that action's chance as `propensity`. A column that already has one of those two names is
        kept as `original_action` or `original_propensity`.

        state: the state's columns, if not named as in the log. Measurements fall into their bins.
        step: the steps taken so far, or the column that holds them, for a policy that depends on
            that. By default it is a column such as `steps_taken` or `step`, or else 0.
        first_step: what that column holds at a first decision. It is asked for if no row holds 0.
        seed: fixes the draws for this table. By default they are new each time.
        how: `read_log`'s `labels`, `decimal`, `encoding` and `sheet`.
        """
        how |= {"state": state, "step": step, "first_step": first_step, "seed": seed}
        return delegate("apply", self, states, **how)

    def to_csv(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a table that is safe to open in a spreadsheet. `read_policy` reads it back."""
        delegate("to_csv", self, path, overwrite=overwrite)

    def details(self) -> dict[str, Any]:
        """Return the columns that follow the action in a table: chances and notes, if any."""
        extra: dict[str, Any] = {}
        if self.mixture is not None:
            extra = {f"p({name})": self.mixture[:, a] for a, name in enumerate(self.action_labels)}
        notes = np.full(self.n_states, "", object)
        for mask, note in ((self.fallback, FALLBACK_NOTE), (self.terminal, TERMINAL_NOTE)):
            if mask is not None and mask.any():
                notes[mask] = note
                extra["note"] = notes
        return extra

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each state, with its action."""
        actions = self.action_labels.columns(self.actions)
        return table(self.state_labels.columns(), actions, self.details())

    def __repr__(self) -> str:
        kind = "deterministic" if self.mixture is None else "random"
        if self.schedule is not None:
            kind = f"planned for {counted(len(self.schedule), 'step')}"
        shown = ", ".join(
            f"{self.state_labels[state]!r}: {self.action_labels[int(action)]!r}"
            for state, action in enumerate(self.actions[:4])
        )
        more = ", ..." if self.n_states > 4 else ""
        return f"Policy({counted(self.n_states, 'state')}, {kind}, {{{shown}{more}}})"


def _printable(label: Any) -> str:
    text = str(label)
    return text if text.isprintable() else ascii(text)  # so that no label steers a terminal


@lean_kernel
def _normalise(chances: Floats, tolerance: float, likeliest: Codes) -> bool:
    """Scale rows to a sum of exactly 1, and find their largest. Return whether all were chances."""
    are_chances = True
    for state in range(len(chances)):
        total, most, choice = 0.0, 0.0, 0
        for action in range(chances.shape[1]):
            chance = chances[state, action]
            choice, most = (action if chance > most else choice), max(most, chance)
            total, are_chances = total + chance, are_chances & (chance >= 0)
        likeliest[state], are_chances = choice, are_chances & (abs(total - 1) <= tolerance)
        for action in range(chances.shape[1]):
            chances[state, action] /= total
    return are_chances


def as_policy(policy: Policy | ArrayLike, problem: Log | MDP) -> Policy:
    """Return a policy in a log's or a model's codes.

    An array is taken as it is. A `Policy` is matched by label; in a state that it does not know
    it takes its commonest action, or that of the nearest bins, and marks the state as `fallback`.
    A dict or a function of the state's label may leave out the states in which no action is taken,
    and they are marked too.
    """
    if hasattr(problem, "check_countable"):
        problem.check_countable()
    states, actions = problem.state_labels, problem.action_labels
    policy = getattr(policy, "policy", policy)  # a result stands for its policy
    if not isinstance(policy, Policy):
        if isinstance(policy, Mapping) or callable(policy):
            return _tabulated(policy, problem)
        policy = _spelled_out(policy, states, actions)
        if (shape := checks.numeric("policy", policy).shape)[:1] != (len(states),):
            raise InputError(
                f"policy must have shape ({len(states)},) or ({len(states)}, {len(actions)}), "
                f"got {shape}"
            )
        return Policy.from_array(policy, state_labels=states, action_labels=actions)
    if policy.state_labels == states and policy.action_labels == actions:
        return policy
    # Only a log can lack the last codes by chance, and a policy made from one has `fallback`.
    is_coded = policy.state_labels.is_range and states.is_range
    if is_coded and policy.fallback is None and policy.n_states < len(states):
        raise InputError(
            f"the policy is for {counted(policy.n_states, 'state')}, but there are "
            f"{len(states):,} here; use one that was made for this problem"
        )

    if policy.state_labels.rules and not states.rules:
        columns = {name: as_column(cells) for name, cells in states.columns().items()}
        source = leaves_of(policy.state_labels, columns, len(states))[0]
    else:
        source = _match(states, policy.state_labels, "state")
    known = source >= 0
    recoded = _match(policy.action_labels, actions, "action")
    if policy.terminal is not None:
        known &= ~policy.terminal[source]
    fallback = ~known if policy.fallback is None else ~known | policy.fallback[source]
    if policy.state_labels.edges and states.names == policy.state_labels.names:
        for state in np.flatnonzero(source < 0).tolist():  # as a call would
            source[state] = policy.state_labels.nearest(states[state], policy.informed)
            known[state] = True
    steps = (policy.actions[None] if policy.schedule is None else policy.schedule)[:, source]
    used = np.bincount(steps[:, ~fallback].ravel(), minlength=policy.n_actions).astype(float)
    if policy.mixture is not None:
        used = policy.mixture[source[~fallback]].sum(axis=0)
    if (foreign := (used > 0) & (recoded < 0)).any():
        raise InputError(
            f"the policy takes action {policy.action_labels[int(foreign.argmax())]!r}, which is "
            f"not among the actions here: {actions}"
        )
    steps = recoded[steps]
    guessed = ~known | (steps < 0).any(axis=0)
    mixture = None
    if policy.mixture is not None:
        mixture = np.zeros((len(states), len(actions)))
        mixture[:, recoded[recoded >= 0]] = policy.mixture[source][:, recoded >= 0]
        guessed |= mixture.sum(axis=1) < 1 - checks.SUM_TOLERANCE
    usual = recoded[np.where(recoded >= 0, used, -1).argmax()]
    steps[:, guessed] = usual
    if mixture is not None:
        mixture[guessed] = np.arange(len(actions)) == usual
    steps = np.ascontiguousarray(steps)
    return Policy(
        actions=steps[0],
        state_labels=states,
        action_labels=actions,
        mixture=mixture,
        schedule=None if policy.schedule is None else steps,
        fallback=fallback,
    )


def _tabulated(rule: Mapping[Any, Any] | Callable[[Any], Any], problem: Log | MDP) -> Policy:
    """Ask a dict or a function for each state's action, unless it has none where none is taken."""
    states, actions = problem.state_labels, problem.action_labels
    codes, needed = np.full(len(states), -1, np.int32), _acted_in(problem)
    for state, label in enumerate(states):
        if not isinstance(rule, Mapping):
            with suppress(*() if needed[state] else (LookupError, InputError)):
                codes[state] = actions.code(rule(label))
        elif label in rule and (needed[state] or rule[label] is not None):
            codes[state] = actions.code(rule[label])
        elif needed[state]:
            raise InputError(f"the policy has no action for state {label!r}; add one")
    missing = codes < 0
    codes[missing] = np.bincount(codes[~missing], minlength=1).argmax()
    return Policy(
        actions=codes,
        state_labels=states,
        action_labels=actions,
        fallback=missing if missing.any() else None,
    )


def _acted_in(problem: Any) -> Mask:
    """Mark the states in which a model allows an action, or a log shows one."""
    if hasattr(problem, "available"):
        return np.asarray(problem.available.any(axis=1) & ~problem.terminal)
    acted = np.zeros(len(problem.state_labels), bool)
    acted[problem.state] = True
    return acted


def _spelled_out(policy: Any, states: Labels, actions: Labels) -> Any:
    """Turn "uniform", or a list of action labels, into an array."""
    if isinstance(policy, str):
        checks.check_choice(
            "a policy given by name (read_policy reads files)", policy, ("uniform",)
        )
        return np.full((len(states), len(actions)), 1 / len(actions))
    if isinstance(policy, list | tuple) and any(isinstance(label, str) for label in policy):
        return [actions.code(label) for label in policy]
    return policy


def _match(wanted: Labels, among: Labels, what: str) -> Codes:
    """Return the code in `among` of each wanted label, or -1."""
    found = among.codes_of(wanted)
    if (found >= 0).any():
        return found
    if len(wanted) == len(among) and (wanted.is_range or among.is_range):
        return np.arange(len(wanted), dtype=np.int32)  # one side has bare codes
    raise InputError(f"the policy shares no {what} label with the data: {wanted} and {among}")


def allowed_probs(policy: Policy, mdp: MDP, step: int = 0) -> Floats:
    """Return the (S, A) chances of an aligned policy in a model with an action mask.

    Where the policy only guessed, and its guess is not available, all available actions are
    equally likely. A state with no available action has a row of zeros.
    """
    probs = policy.probs_at(step)
    forbidden: Any = (probs > 0) & ~mdp.available
    if not forbidden.any():
        return frozen(probs)
    changed = forbidden.any(axis=1)
    choices = mdp.available.sum(axis=1)
    excused = mdp.terminal | (choices == 0)
    for guessed in (policy.fallback, policy.terminal):
        excused = excused if guessed is None else excused | guessed
    if (wrong := changed & ~excused).any():
        state = int(wrong.argmax())
        raise InputError(
            f"the policy takes action {mdp.action_labels[int(forbidden[state].argmax())]!r} in "
            f"state {mdp.state_labels[state]!r}, where it is not available"
        )
    uniform = mdp.available / np.maximum(choices, 1)[:, None]
    return frozen(np.where(changed[:, None], uniform, probs))
