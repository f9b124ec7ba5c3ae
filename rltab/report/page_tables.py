"""The report's tables: the policy with its evidence, its departures, and its coverage."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from rltab.ope.estimate import figure

if TYPE_CHECKING:
    from rltab.offline.fit.result import Fit

MOST_STATES = 200_000  # in the page, which must stay small enough to send
PAGE_ROWS, LISTED = 15, 6
THIN = 10  # logged uses of an action
EVIDENCE = ((0, "none"), (1, f"1 to {THIN - 1}"), (THIN, f"{THIN} to 99"), (100, "100 or more"))


def short(value: float, signed: bool = False) -> str:
    """Return a figure for a reader: a true minus sign, and a word for what has no bound."""
    if not math.isfinite(value):
        return "unknown" if math.isnan(value) else "−∞" if value < 0 else "∞"
    text = figure(value)
    return "−" + text[1:] if value < 0 else "+" * (signed and value > 0) + text


def share(part: float) -> str:
    """Return a percentage that says 0% or 100% only when it is."""
    if 0 < part < 0.001 or 0.999 < part < 1:
        return "under 0.1%" if part < 0.5 else "over 99.9%"
    return f"{part:.0%}" if 0.1 <= part <= 0.99 or part in (0, 1) else f"{part:.1%}"


def rough(value: float) -> str:
    """Return fewer digits than for a value, since this one is noisy."""
    return short(float(f"{value:.3g}") if abs(value) < 100 else value, signed=True)


class PolicyTable:
    """The states in which there is a decision to make, the most visited first."""

    page_rows, thin = PAGE_ROWS, THIN

    def __init__(self, fit: Fit) -> None:
        self.policy, self.evidence = fit.policy, fit.states
        policy, nowhere = fit.policy, np.zeros(fit.policy.n_states, bool)
        order = np.argsort(-fit.states.visits, kind="stable")
        self.states = order if policy.terminal is None else order[~policy.terminal[order]]
        self.unvisited = nowhere if policy.fallback is None else policy.fallback
        self.differs = (policy.actions != fit.states.usual) & ~self.unvisited
        self.changed = self.states[self.differs[self.states]]
        self.actions = [str(label) for label in policy.action_labels]
        self.state_names = policy.state_labels.names
        self.decisions = max(int(fit.states.visits.sum()), 1)
        self.shown = min(len(self.states), MOST_STATES)

    def columns(self, states: Any = None) -> dict[str, Any]:
        """Return plain lists for some states, or for all that the page holds."""
        states = self.states[:MOST_STATES] if states is None else states
        policy, evidence = self.policy, self.evidence
        advantage = np.where(self.differs[states], evidence.advantage[states], np.nan).tolist()
        labels = policy.state_labels.columns(states).values()
        chance = [] if policy.mixture is None else policy.mixture[states].max(axis=1).tolist()
        return {
            "labels": [list(map(str, column.tolist())) for column in labels],
            "actions": self.actions,
            "action": policy.actions[states].tolist(),
            "usual": evidence.usual[states].tolist(),
            "count": evidence.counts[states].tolist(),
            "visits": evidence.visits[states].tolist(),
            "silent": self.unvisited[states].astype(int).tolist(),
            "advantage": [rough(x) if math.isfinite(x) else "" for x in advantage],
            "chance": [share(x) for x in chance],
            "thin": THIN,
            "pageRows": PAGE_ROWS,
        }

    def first(self, count: int) -> dict[str, Any]:
        return self.columns(self.states[:count])

    def weightiest(self) -> dict[str, Any]:
        """Return the changes that promise most: the advantage, times how often it is on offer."""
        worth = np.nan_to_num(self.evidence.advantage * self.evidence.visits)[self.changed]
        return self.columns(self.changed[np.argsort(-worth, kind="stable")[:LISTED]])

    def share_of(self, states: Any) -> float:
        return float(self.evidence.visits[states].sum() / self.decisions)

    def overruled(self) -> float:
        """Return the share of logged decisions that were not the policy's (likeliest) action."""
        return 1 - float(self.evidence.counts.sum() / self.decisions)

    def thin_changes(self) -> int:
        return int(np.count_nonzero(self.evidence.counts[self.changed] < THIN))

    def swaps(self) -> list[dict[str, Any]]:
        """Return the commonest replacements of one action by another."""
        width, changed = len(self.actions), self.changed
        keys = self.evidence.usual[changed].astype(np.int64) * width + self.policy.actions[changed]
        keys, which, states = np.unique(keys, return_inverse=True, return_counts=True)
        shares = np.bincount(which, self.evidence.visits[changed], len(keys)) / self.decisions
        return [
            {
                "usual": self.actions[keys[i] // width],
                "action": self.actions[keys[i] % width],
                "states": states[i],
                "share": shares[i],
            }
            for i in np.argsort(-shares, kind="stable")[:LISTED]
        ]

    def coverage(self) -> list[dict[str, Any]]:
        """Group the states by how often the log shows the policy's action in them."""
        counts = np.where(self.unvisited, 0, self.evidence.counts)[self.states]
        level = np.searchsorted([least for least, _ in EVIDENCE], counts, "right") - 1
        return [
            {"name": name, "states": len(states), "share": self.share_of(states)}
            for place, (_, name) in reversed(list(enumerate(EVIDENCE)))
            for states in [self.states[level == place]]
        ]
