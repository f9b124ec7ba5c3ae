"""A policy's rules as a tree, with each leaf's share, action and held-out effect."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

from rltab.core.rules import Condition, Rule
from rltab.offline.fit.policy_view import FLAGS, PolicyView, rule_words
from rltab.report.page_charts import Scale

if TYPE_CHECKING:
    from rltab.offline.fit.result import Fit

Leaf = tuple[int, Rule]
NOTICED = 0.02  # the share of decisions from which a leaf's interval sets the chart's scale


class Branch(NamedTuple):
    """A line of the tree. `guides` draw its indent, and only a leaf has an `action`."""

    guides: tuple[str, ...]
    text: str
    share: float
    action: str | None = None
    effect: tuple[float, ...] | None = None  # the estimate, and the ends of its interval
    flag: str = ""


class TreeChart(NamedTuple):
    branches: list[Branch]
    scale: Scale


def tree_chart(fit: Fit) -> TreeChart | None:
    """Return the lines of a tree, or None if the policy is none or has one rule."""
    rules = fit.policy.state_labels.rules
    if not rules or len(rules) == 1 or fit.states.effect is None:
        return None
    branches = list(_branches(PolicyView(fit), list(enumerate(rules)), frozenset(), None))
    ends = (end for b in branches if b.effect and b.share >= NOTICED for end in b.effect)
    return TreeChart(branches, Scale.around([0, *ends]))


def _branches(
    view: PolicyView,
    leaves: list[Leaf],
    known: frozenset[Condition],
    guides: tuple[str, ...] | None,
) -> Iterator[Branch]:
    """Yield the lines below a node, of which some conditions are `known`."""
    states, parts = view.evidence, _parts(leaves)
    for place, (condition, part) in enumerate(parts):
        is_last, (leaf, rule) = place == len(parts) - 1, part[0]
        own = () if guides is None else (*guides, "corner" if is_last else "tee")
        share = view.share_of([code for code, _ in part])
        if condition is not None and len(part) > 1:
            yield Branch(own, rule_words((condition,)), share)
            below = () if guides is None else (*guides, "blank" if is_last else "through")
            yield from _branches(view, part, known | {condition}, below)
            continue
        columns = states.effect, states.low, states.high
        effect = tuple(float(each[leaf]) for each in columns if each is not None)
        text = rule_words(tuple(each for each in rule if each not in known))
        shown = effect if all(map(math.isfinite, effect)) else None
        yield Branch(own, text, share, view.action_words(leaf), shown, FLAGS[view.flags[leaf]])


def _parts(leaves: list[Leaf]) -> Sequence[tuple[Condition | None, list[Leaf]]]:
    """Find again the cut that parts a run of leaves, since a rule keeps only their sum."""
    for column in (each.column for each in leaves[0][1]):
        found = [next((c for c in rule if c.column == column), None) for _, rule in leaves]
        conditions = [each for each in found if each is not None]
        for cut in range(1, len(leaves)) if len(conditions) == len(leaves) else ():
            one, other = (reduce(Condition.either, c) for c in (conditions[:cut], conditions[cut:]))
            if one.both(other).is_empty:
                return [(one, leaves[:cut]), (other, leaves[cut:])]
    return [(None, [leaf]) for leaf in leaves]
