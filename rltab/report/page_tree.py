"""A policy's rules as a tree, with each leaf's share, action and held-out effect."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from rltab.core.rules import Rule, rule_text
from rltab.report.page_charts import Scale

if TYPE_CHECKING:
    from rltab.offline.fit.result import Fit

NOTICED = 0.02  # the share of decisions from which a leaf's interval sets the chart's scale


class Branch(NamedTuple):
    """A line of the tree. `guides` draw its indent, and only a leaf has an `action`."""

    guides: tuple[str, ...]
    text: str
    share: float
    action: str | None = None
    effect: tuple[float, ...] | None = None  # the estimate, and the ends of its interval
    as_logged: bool = False


class TreeChart(NamedTuple):
    title: str
    branches: list[Branch]
    scale: Scale


def tree_chart(fit: Fit) -> TreeChart | None:
    """Return the lines of a tree, or None if the policy is none."""
    rules = fit.policy.state_labels.rules
    if not rules or fit.states.effect is None:
        return None
    branches = list(_branches(fit, list(enumerate(rules)), None))
    ends = (end for b in branches if b.effect and b.share >= NOTICED for end in b.effect)
    return TreeChart("saving" if fit.value.is_cost else "gain", branches, Scale.around([0, *ends]))


def _branches(
    fit: Fit, leaves: list[tuple[int, Rule]], guides: tuple[str, ...] | None
) -> Iterator[Branch]:
    """Neighbouring leaves whose rules begin alike hang from a line with that beginning."""
    states, policy = fit.states, fit.policy
    groups = [list(group) for _, group in groupby(leaves, lambda leaf: leaf[1][:1] or leaf[0])]
    for place, group in enumerate(groups):
        is_last, (leaf, rule) = place == len(groups) - 1, group[0]
        own = () if guides is None else (*guides, "corner" if is_last else "tee")
        share = float(sum(states.visits[code] for code, _ in group) / states.visits.sum())
        if len(group) > 1:
            yield Branch(own, rule_text(rule[:1]), share)
            below = () if guides is None else (*guides, "blank" if is_last else "through")
            yield from _branches(fit, [(code, rest[1:]) for code, rest in group], below)
            continue
        effect = tuple(float(each[leaf]) for each in states[-3:] if each is not None)
        action = str(policy.action_labels[int(policy.actions[leaf])])
        shown = effect if all(map(math.isfinite, effect)) else None
        yield Branch(own, rule_text(rule), share, action, shown, not policy.informed[leaf])
