"""A fit's policy as a reader meets it: in words, beside what the log did and how often."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rltab.core.arrays import Counts
from rltab.core.labels import GAP
from rltab.core.rules import ALWAYS, RESERVED, Condition, Rule, quoted

if TYPE_CHECKING:
    from rltab.offline.fit.result import Fit

THIN = 10  # logged uses of an action
NO_DATA, THIN_EVIDENCE, LOOKS_WORSE = "no data", "thin evidence", "looks worse in the log"
AS_LOGGED = "no choice in the log"
FLAGS = ("", NO_DATA, AS_LOGGED, THIN_EVIDENCE, LOOKS_WORSE, f"{THIN_EVIDENCE}; {LOOKS_WORSE}")
SEVERAL_ACTIONS = re.compile(r"^Columns: .*\baction ('[^']*'(?:, '[^']*')+)[;.]", re.M)


class Case(NamedTuple):
    """When to take an action, and the share of the logged decisions that were of this kind."""

    condition: str
    action: str
    share: float
    flag: str


def share(part: float) -> str:
    """Return a percentage that says 0% or 100% only when it is."""
    if 0 < part < 0.001 or 0.999 < part < 1:
        return "under 0.1%" if part < 0.5 else "over 99.9%"
    return f"{part:.0%}" if 0.1 <= part <= 0.99 or part in (0, 1) else f"{part:.1%}"


def rule_words(rule: Rule) -> str:
    """Spell a rule as `rule_text` does, but with "plan is basic" for "plan in {basic}"."""

    def words(each: Condition) -> str:
        if not each.levels or len(each.levels) > 1 or each.gaps or each.levels & RESERVED:
            return str(each)
        return f"{quoted(each.column)} is {'not ' * each.negated}{quoted(min(each.levels))}"

    return " and ".join(map(words, rule)) or ALWAYS


class PolicyView:
    """`states` are those with a decision to make, the most visited first.

    A state is `changed` if the policy, at any step, leaves the action that the log took most.
    """

    def __init__(self, fit: Fit) -> None:
        policy, evidence = self.policy, self.evidence = fit.policy, fit.states
        self.is_tree = bool(policy.state_labels.rules)
        self.noun = "rule" if self.is_tree else "state"
        self.plan = policy.actions[None] if policy.schedule is None else policy.schedule
        order = np.argsort(-evidence.visits, kind="stable")
        self.states = order if policy.terminal is None else order[~policy.terminal[order]]
        self.silent = (
            np.zeros(policy.n_states, bool) if policy.fallback is None else policy.fallback
        )
        self.varies = (self.plan != policy.actions).any(axis=0)
        self.differs = (self.plan != evidence.usual).any(axis=0) & ~self.silent
        self.changed = self.states[self.differs[self.states]]
        self.decisions = max(int(evidence.visits.sum()), 1)
        self.is_thin = (evidence.counts < THIN) & ~self.silent
        self.looks_worse = self.differs & (evidence.advantage < 0)
        if evidence.effect is not None:
            self.looks_worse |= self.differs & (evidence.effect < 0)
        if evidence.high is not None:
            self.looks_worse |= evidence.high < 0
        self.looks_worse &= fit.budget is None  # it gives up some gain on purpose, to save
        doubts = self.is_thin + 2 * self.looks_worse
        self.flags = np.where(self.silent, 1 + self.is_tree, np.where(doubts, 2 + doubts, 0))
        self.action_column = _action_column(fit)
        self.actions = [
            ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
            for label in policy.action_labels
        ]

    @property
    def is_random(self) -> bool:
        """Say if the policy draws its action anywhere that the log has rows."""
        mixture = self.policy.mixture
        return mixture is not None and bool((mixture[~self.silent].max(axis=1) < 1).any())

    @property
    def only_action(self) -> str | None:
        """The action, if the policy takes one and the same everywhere."""
        taken = self.plan[:, self.states]
        is_one = taken.size and not self.is_random and taken.min() == taken.max()
        return self.actions[taken[0, 0]] if is_one else None

    def action_words(self, state: int) -> str:
        """Spell what is done in a state, with the steps of a plan or the chances of a draw."""
        if self.varies[state]:
            actions = self.plan[:, state]
            starts = [0, *(np.flatnonzero(np.diff(actions)) + 1).tolist()]
            later = (f"{self.actions[actions[step]]} from step {step}" for step in starts[1:])
            return ", then ".join([self.actions[actions[0]], *later])
        if self.policy.mixture is None or self.policy.mixture[state].max() == 1:
            return self.actions[self.policy.actions[state]]
        return f"at random ({'as in the log' if self.silent[state] else self.policy.advice(state)})"

    def condition(self, state: int) -> str:
        """Spell a state in the user's own columns."""
        labels = self.policy.state_labels
        if labels.rules:
            return rule_words(labels.rules[state])
        parts = labels[state] if len(labels.names) > 1 else (labels[state],)
        return " and ".join(
            _part_words(name, part, name in labels.edges)
            for name, part in zip(labels.names, parts, strict=True)
        )

    def leading(self, most: int) -> Counts:
        """Return a few states: the changes that promise most, and then the most visited."""
        if len(self.states) <= most:
            return np.sort(self.states)
        worth = np.nan_to_num(self.evidence.advantage * self.evidence.visits)[self.states]
        is_first = (self.differs & ~self.looks_worse)[self.states] & (not self.is_tree)
        return self.states[np.lexsort((-worth * is_first, ~is_first))[:most]]

    def cases(self, states: Counts) -> list[Case]:
        """Return some states in words."""
        return [
            Case(self.condition(s), self.action_words(s), self.share_of(s), FLAGS[self.flags[s]])
            for s in states.tolist()
        ]

    def share_of(self, states: Any) -> float:
        """Return the share of the logged decisions that were made in some states."""
        return float(np.sum(self.evidence.visits[states]) / self.decisions)

    @property
    def overruled(self) -> int:
        """The logged decisions that were not the policy's action, or its likeliest."""
        if (swaps := self.evidence.swaps) is not None:
            return int(swaps[:, 2].sum())
        return int(self.evidence.visits.sum() - self.evidence.counts.sum())


def _action_column(fit: Fit) -> str:
    """Several columns of actions become one of tuples, and only the notes keep their names."""
    if several := SEVERAL_ACTIONS.search("\n".join(fit.notes)):
        return "(" + several[1].replace("'", "") + ")"
    return ", ".join(fit.policy.action_labels.names)


def _part_words(name: str, label: Any, is_binned: bool) -> str:
    if label == GAP:
        return f"{name} is missing"
    if not is_binned:
        return f"{name} is {label}"
    low, high = map(float, label[1:-1].split(", "))
    return str(Condition(name, low, high))
