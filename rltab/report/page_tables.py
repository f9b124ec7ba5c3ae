"""The report's tables: the policy with its evidence, what would change, and its coverage."""

import math
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Counts
from rltab.core.caching import cached_property
from rltab.offline.fit.policy_view import FLAGS, THIN, PolicyView
from rltab.ope.estimate import figure

MOST_STATES = 200_000  # in the page, which must stay small enough to send
PAGE_ROWS, LISTED = 15, 6
EVIDENCE = ((0, "never"), (1, f"1 to {THIN - 1}"), (THIN, f"{THIN} to 99"), (100, "100 or more"))
Share = tuple[str, int, float]  # a name, a count, and a share of the logged decisions


class Heading(NamedTuple):
    """A column of the policy's table. `kind` is its class in the style sheet."""

    key: str
    name: str
    kind: str


def short(value: float, signed: bool = False) -> str:
    """Return a figure for a reader: a true minus sign, and a word for what has no bound."""
    if not math.isfinite(value):
        return "unknown" if math.isnan(value) else "−∞" if value < 0 else "∞"
    text = figure(value)
    return "−" + text[1:] if value < 0 else "+" * (signed and value > 0) + text


def rough(value: float) -> str:
    """Return fewer digits than for a value, since this one is noisy."""
    return short(float(f"{value:.3g}") if abs(value) < 100 else value, signed=True)


class PolicyTable:
    """The states in which there is a decision to make, the most visited first."""

    page_rows = PAGE_ROWS

    def __init__(self, view: PolicyView) -> None:
        self.view, self.shown = view, min(len(view.states), MOST_STATES)
        names = view.policy.state_labels.names
        self.headings = [
            *(Heading(str(place), name, "label") for place, name in enumerate(names)),
            Heading("action", f"new {view.action_column}", "label action"),
            Heading("usual", f"usual {view.action_column}", "label"),
            Heading("advantage", "advantage", "number"),
            Heading("count", "times tried", "number"),
            Heading("visits", "visits", "number"),
            Heading("flag", "", "flag"),
        ]

    def _columns(self, states: Counts) -> list[dict[str, Any]]:
        """Return each heading's `cells`. Those of a column that has `words` are places in them."""
        view, evidence, policy = self.view, self.view.evidence, self.view.policy
        words = {name: code for code, name in enumerate(dict.fromkeys([*view.actions, ""]))}
        plain = np.array([words[name] for name in view.actions])
        actions, is_mixed = plain[policy.actions[states]], view.varies[states]
        if policy.mixture is not None:
            is_mixed = policy.mixture[states].max(axis=1) < 1
        for place in np.flatnonzero(is_mixed).tolist():
            actions[place] = words.setdefault(view.action_words(states[place]), len(words))
        usual = np.where(evidence.visits > 0, plain[evidence.usual], words[""])[states]
        is_new = (policy.actions != evidence.usual) & view.differs
        advantage = np.where(is_new, evidence.advantage, np.nan)[states].tolist()
        labels = policy.state_labels.columns(states).values()
        return [
            *({"cells": list(map(str, column.tolist()))} for column in labels),
            {"cells": actions.tolist(), "words": list(words)},
            {"cells": usual.tolist(), "words": list(words)[: len(view.actions) + 1]},
            {"cells": [rough(x) if math.isfinite(x) else "" for x in advantage]},
            {"cells": evidence.counts[states].tolist()},
            {"cells": evidence.visits[states].tolist()},
            {"cells": view.flags[states].tolist(), "words": FLAGS},
        ]

    def data(self) -> dict[str, Any]:
        """Return all that the page's script needs."""
        states = self.view.states[:MOST_STATES]
        return {
            "columns": self._columns(states),
            "labels": len(self.view.policy.state_labels.names),
            "differs": self.view.differs[states].astype(int).tolist(),
            "pageRows": PAGE_ROWS,
        }

    def rows(self, count: int) -> list[tuple[bool, tuple[str, ...]]]:
        """Return the first rows as the script would draw them, and whether each is a change."""
        states = self.view.states[:count]
        texts = [
            [_text(cell, column.get("words")) for cell in column["cells"]]
            for column in self._columns(states)
        ]
        return list(zip(self.view.differs[states].tolist(), zip(*texts, strict=True), strict=True))

    @cached_property
    def width(self) -> int:
        """About how many digits wide the table must be, for no word to be broken."""
        view = self.view
        labels = view.policy.state_labels.columns(view.states[:MOST_STATES]).values()
        texts = [*(set(map(str, each.tolist())) for each in labels), view.actions, view.actions]
        most = f"{view.evidence.visits.max():,}"
        texts += [["+0.000001"], [most], [most], ["evidence;"]]
        longest = (
            max(len(word) * (1 + (max(word) > "\u2e7f")) for word in [".", *words])
            for heading, own in zip(self.headings, texts, strict=True)
            for words in [" ".join([heading.name, *own]).split()]
        )
        return math.ceil(sum(1.1 * each + 2 for each in longest))

    def swaps(self) -> list[Share]:
        """Return the commonest replacements of a logged action, and the rest as one."""
        view, swaps = self.view, self.view.evidence.swaps
        if swaps is None:
            return []
        swaps = swaps[np.argsort(-swaps[:, 2], kind="stable")]
        rows = [(f"{view.actions[a]} → {view.actions[b]}", n) for a, b, n in swaps[:LISTED]]
        rows += [("all other changes", swaps[LISTED:, 2].sum())] * (len(swaps) > LISTED)
        return [(name, int(count), count / view.decisions) for name, count in rows]

    def coverage(self) -> list[Share]:
        """Group the states by how often the log shows the policy's action in them."""
        view = self.view
        counts = view.evidence.counts[view.states]
        level = np.searchsorted([least for least, _ in EVIDENCE], counts, "right") - 1
        return [
            (name, len(states), view.share_of(states))
            for place, (_, name) in reversed(list(enumerate(EVIDENCE)))
            if len(states := view.states[level == place])
        ]


def _text(cell: int | str, words: Any) -> str:
    return cell if isinstance(cell, str) else words[cell] if words else f"{cell:,}"
