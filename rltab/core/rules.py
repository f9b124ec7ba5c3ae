"""Rules over raw columns, such as `age < 40 and region in {east, north}`.

The leaves of a tree are states whose labels are rules. A label is exact, so a tree goes wherever
its labels go: into a saved folder, into policy.csv and back, and into `bins=`.
"""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Mask
from rltab.core.columns import RawColumn, spelling

RULE = "rule"  # the name of labels that are rules
ALWAYS, OTHERWISE = "always", "otherwise"
RESERVED = frozenset(("missing", "known", "not"))  # after "is"
FORMS = "age >= 40, plan is basic, region in {east, west}, income is missing, or otherwise"
_BARE = r"[\w.\[\]+\-]+"
_WORD = rf'{_BARE}|"(?:[^"\\]|\\.)*"'
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_CONDITION = re.compile(
    rf"(?P<open>\()?(?:(?P<low>{_NUMBER}) <= )?(?P<column>{_WORD}) "
    rf"(?:(?P<sign>[<>=]=?) (?P<number>{_NUMBER})|is (?P<gap>missing|known)"
    rf"|is (?P<other>not )?(?!missing\b|known\b)(?P<level>{_WORD})"
    rf"|(?P<not>not )?in \{{(?P<levels>(?:{_WORD})(?:, (?:{_WORD}))*)\}})"
    r"(?(open) or missing\))(?: and (?=.)|\Z)"
)


class Condition(NamedTuple):
    """That a column lies in low <= x < high, or among some `levels` or, if `negated`, outside them.

    A gap meets it only if it takes `gaps`.
    """

    column: str
    low: float = -math.inf
    high: float = math.inf
    levels: frozenset[str] | None = None
    negated: bool = False
    gaps: bool = False

    @classmethod
    def equal(cls, column: str, value: float) -> "Condition":
        return cls(column, value, math.nextafter(value, math.inf))

    def holds(self, column: RawColumn) -> Mask:
        """Mark the rows that meet the condition."""
        values, levels = column.values, column.levels
        if self.levels is None:
            if levels is not None:
                values = np.array([*map(_as_number, levels), np.nan])[values]
            inside = (self.low <= values) & (values < self.high)
            return inside | np.isnan(values) if self.gaps else inside
        if levels is None:
            levels, codes = np.unique(values, return_inverse=True)
            values = np.where(np.isnan(values), -1, codes)
        listed = [(spelling(level) in self.levels) != self.negated for level in levels.tolist()]
        return np.array([*listed, self.gaps])[values]

    def both(self, other: "Condition") -> "Condition":
        """Return the condition that this and another on the same column both hold."""
        gaps = self.gaps and other.gaps
        if self.levels is None or other.levels is None:
            low, high = max(self.low, other.low), min(self.high, other.high)
            return Condition(self.column, low, high, gaps=gaps)
        first, second = sorted((self, other), key=lambda each: each.negated)
        assert first.levels is not None
        assert second.levels is not None
        if first.negated:
            return first._replace(levels=first.levels | second.levels, gaps=gaps)
        levels = first.levels - second.levels if second.negated else first.levels & second.levels
        return first._replace(levels=levels, gaps=gaps)

    def either(self, other: "Condition") -> "Condition":
        """Return the narrowest condition on the column that both this and another imply."""
        gaps = self.gaps or other.gaps
        if self.levels is None or other.levels is None:
            ranges = [each for each in (self, other) if each.low < each.high] or [self]
            low, high = min(each.low for each in ranges), max(each.high for each in ranges)
            return Condition(self.column, low, high, gaps=gaps)
        neither = self._replace(negated=not self.negated).both(
            other._replace(negated=not other.negated)
        )
        return neither._replace(negated=not neither.negated, gaps=gaps)

    @property
    def is_empty(self) -> bool:
        """Say if nothing meets the condition."""
        has_values = self.low < self.high if self.levels is None else self.levels or self.negated
        return not (has_values or self.gaps)

    def __str__(self) -> str:
        name, low, high = quoted(self.column), spelling(self.low), spelling(self.high)
        is_open = self.low == -math.inf and self.high == math.inf
        if self.levels:
            listed = ", ".join(map(quoted, sorted(self.levels)))
            text = f"{name} {'not ' * self.negated}in {{{listed}}}"
        elif self.negated or (self.levels is None and is_open):
            return f"{name} is known"
        elif self.levels is not None or self.low >= self.high:
            return f"{name} is missing"
        elif self.high == math.nextafter(self.low, math.inf):
            text = f"{name} = {low}"
        elif self.high == math.inf:
            text = f"{name} >= {low}"
        else:
            text = f"{name} < {high}" if self.low == -math.inf else f"{low} <= {name} < {high}"
        return f"({text} or missing)" if self.gaps else text


Rule = tuple[Condition, ...]  # all of which must hold


def simplified(conditions: Iterable[Condition]) -> Rule:
    """Return the rule with one condition on each column."""
    merged: dict[str, Condition] = {}
    for each in conditions:
        merged[each.column] = merged[each.column].both(each) if each.column in merged else each
    return tuple(merged.values())


def merged(leaves: Iterable[tuple[Rule, int]]) -> list[tuple[Rule, int]]:
    """Join any two leaves that have one action, and differ only in adjoining ranges of a column."""
    found = list(leaves)
    for first, second in combinations(range(len(found)), 2):
        (rule, action), (other, other_action) = found[first], found[second]
        ours, theirs = set(rule) - set(other), set(other) - set(rule)
        if action != other_action or not len(ours) == len(theirs) == 1:
            continue
        below, above = sorted((*ours, *theirs), key=lambda each: each.low)
        if below.column == above.column and below.levels is None and below.high == above.low:
            both = below._replace(high=above.high, gaps=below.gaps or above.gaps)
            if both.low == -math.inf and both.high == math.inf:
                continue  # it would have to say something of gaps that neither does
            rule = tuple(both if each in ours else each for each in rule)
            found[first] = rule, action
            return merged(found[:second] + found[second + 1 :])
    return found


def rule_text(rule: Rule) -> str:
    """Spell a rule so that `parse_rule` gives it back."""
    return " and ".join(map(str, rule)) or ALWAYS


def parse_rule(text: str) -> Rule | None:
    """Return the rule that some text spells, or None if it spells none."""
    conditions, place = list[Condition](), 0
    while text not in (ALWAYS, OTHERWISE) and (place < len(text) or not conditions):
        if (found := _CONDITION.match(text, place)) is None:
            return None
        try:
            conditions.append(_condition(found))
        except ValueError:  # a bad escape in quotes
            return None
        place = found.end()
    return tuple(conditions)


def columns_of(rules: Iterable[Rule]) -> list[str]:
    """Return the names of the columns that some rules look at."""
    return list(dict.fromkeys(condition.column for rule in rules for condition in rule))


def route(rules: Sequence[Rule], columns: Mapping[str, RawColumn], size: int) -> tuple[Codes, Mask]:
    """Return the first rule that each of `size` rows meets, and mark the rows that meet none.

    Those have a value that no rule allows for: a gap where the log had none, or a new category.
    They get the first rule that their other values meet. A learned tree lists its larger branch
    first, so that is the branch that most logged rows took.
    """
    distinct = {each for rule in rules for each in rule}
    holds = {each: each.holds(columns[each.column]) for each in distinct}
    leaf = np.full(size, -1, np.int32)
    for code in reversed(range(len(rules))):
        met = np.ones(size, bool)
        for each in rules[code]:
            met &= holds[each]
        leaf[met] = code
    if (lost := leaf < 0).any():
        holds = {each: met[lost] for each, met in holds.items()}
        allowed = {
            name: np.any([met for each, met in holds.items() if each.column == name], axis=0)
            for name in columns_of(rules)
        }
        failures = np.zeros((len(rules), np.count_nonzero(lost)), np.int32)
        for code, rule in enumerate(rules):
            for each in rule:
                failures[code] += allowed[each.column] & ~holds[each]
        leaf[lost] = failures.argmin(axis=0)
    return leaf, lost


def _condition(found: re.Match[str]) -> Condition:
    name, gaps = _unquoted(found["column"]), bool(found["open"])
    if found["gap"] == "known":
        return Condition(name, levels=frozenset(), negated=True)
    if found["gap"]:
        return Condition(name, levels=frozenset(), gaps=True)
    if found["levels"]:
        levels = frozenset(map(_unquoted, re.findall(_WORD, found["levels"])))
        return Condition(name, levels=levels, negated=bool(found["not"]), gaps=gaps)
    if found["level"]:
        levels = frozenset([_unquoted(found["level"])])
        return Condition(name, levels=levels, negated=bool(found["other"]), gaps=gaps)
    number, sign = float(found["number"]), found["sign"]
    if sign[0] == "=":
        return Condition.equal(name, number)._replace(gaps=gaps)
    if sign in (">", "<="):
        number = math.nextafter(number, math.inf)
    if sign[0] == ">":
        return Condition(name, low=number, gaps=gaps)
    return Condition(name, float(found["low"] or "-inf"), number, gaps=gaps)


def quoted(word: str) -> str:
    """Spell a column or a level as a rule does."""
    if re.fullmatch(_BARE, word):
        return word
    return json.dumps(word, ensure_ascii=not word.isprintable())


def _unquoted(word: str) -> str:
    return json.loads(word) if word.startswith('"') else word


def _as_number(label: Any) -> float:
    try:
        return float(label)
    except (TypeError, ValueError):
        return math.nan
