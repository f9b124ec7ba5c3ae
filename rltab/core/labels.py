"""The user's own names for states and actions."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Codes, Mask, frozen
from rltab.core.caching import cached_property
from rltab.core.columns import spelling
from rltab.core.errors import InputError
from rltab.core.rules import RULE, Rule, parse_rule

GAP = "(missing)"  # the label of an empty cell in a state's column
_EDGE = r"-?(?:inf|\d+(?:\.\d+)?(?:e[-+]\d+)?)"
_BIN = re.compile(rf"\[({_EDGE}), ({_EDGE})\)")


def bin_label(low: float, high: float) -> str:
    """Name the bin low <= x < high. The name is exact, so bins go wherever their labels go."""
    return f"[{spelling(low)}, {spelling(high)})"


class _Bin(NamedTuple):
    low: float
    high: float
    label: str


class Labels:
    """A label for each code from 0. Over several columns, a label is a tuple.

    `Labels.range` stands for codes that are their own labels, and stores nothing.
    """

    def __init__(self, columns: dict[str, NDArray[Any]]) -> None:
        """Take equally long columns, by name, whose rows are distinct."""
        self.names = tuple(columns)
        self._columns = tuple(frozen(column) for column in columns.values())
        self._length = len(self._columns[0])

    @classmethod
    def range(cls, length: int, name: str) -> Self:
        labels = cls.__new__(cls)
        labels.names, labels._columns, labels._length = (name,), (), length
        return labels

    @classmethod
    def from_lists(cls, columns: dict[str, list[Any]]) -> Self:
        return cls({name: _column(column) for name, column in columns.items()})

    @classmethod
    def of(cls, given: "Labels | Sequence[Any] | None", length: int, name: str) -> "Labels":
        """Check a user's list of labels or of tuples. None gives the codes themselves."""
        if given is None:
            return cls.range(length, name)
        if len(given) != length:
            raise InputError(f"{name}_labels needs {length:,} labels, got {len(given):,}")
        if isinstance(given, Labels):
            return given
        if len(set(given)) != length:
            raise InputError(f"{name}_labels has a repeated label; make them distinct")
        if not all(isinstance(x, tuple) and len(x) == len(given[0]) > 1 for x in given):
            return cls({name: _column(given)})
        parts = zip(*given, strict=True)
        return cls({f"{name}_{place}": _column(part) for place, part in enumerate(parts)})

    @property
    def is_range(self) -> bool:
        return not self._columns

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, code: int) -> Any:
        if self.is_range:
            return range(self._length)[code]
        parts = tuple(column.item(code) for column in self._columns)
        return parts if len(parts) > 1 else parts[0]

    def __iter__(self) -> Iterator[Any]:
        if self.is_range:
            return iter(range(self._length))
        parts = [column.tolist() for column in self._columns]
        return zip(*parts, strict=True) if len(parts) > 1 else iter(parts[0])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Labels) or len(self) != len(other):
            return False
        return self is other or (self.is_range and other.is_range) or list(self) == list(other)

    def __repr__(self) -> str:
        shown = ", ".join(repr(self[code]) for code in range(min(len(self), 6)))
        return f"[{shown}{', ...' if len(self) > 6 else ''}]"

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {label: code for code, label in enumerate(self)}

    @cached_property
    def _codes_by_spelling(self) -> dict[tuple[str, ...], int]:
        several = len(self.names) > 1
        return {
            tuple(map(spelling, label if several else (label,))): code
            for code, label in enumerate(self)
        }

    @cached_property
    def _bins(self) -> dict[str, list[_Bin]]:
        """The bins, in order, of each column whose labels are all bins."""
        bins = {}
        for name, column in zip(self.names, self._columns, strict=False):
            if len(column) and (str(column[0]) == GAP or _BIN.fullmatch(str(column[0]))):
                found = [_BIN.fullmatch(str(label)) for label in set(column.tolist()) - {GAP}]
                if found and all(found):
                    bins[name] = sorted(_Bin(float(m[1]), float(m[2]), m[0]) for m in found if m)
        return bins

    @cached_property
    def edges(self) -> dict[str, list[float]]:
        """The finite edges of each binned column, by its name."""
        return {
            name: sorted({edge for bin in bins for edge in bin[:2] if np.isfinite(edge)})
            for name, bins in self._bins.items()
        }

    @cached_property
    def rules(self) -> tuple[Rule, ...] | None:
        """Each label's conditions, if the labels are the leaves of a tree."""
        if self.names != (RULE,) or self.is_range:
            return None
        rules = [parse_rule(str(label)) for label in self]
        return None if None in rules else tuple(rule or () for rule in rules)

    def nearest(self, label: Any, among: Mask) -> int:
        """Return the code of the marked label that is fewest bins from one over binned columns.

        A column that is not binned, or holds a gap, counts as very far unless it is equal.
        """
        parts = tuple(label) if len(self.names) > 1 else (label,)
        distance = np.where(among, 0.0, np.inf)
        for name, part, ours in zip(self.names, parts, self._spellings, strict=True):
            spelled, edges = self._spell(name, part), self.edges.get(name, [])
            away = np.where(ours == spelled, 0.0, 1e6)
            value = float(found[1]) if (found := _BIN.fullmatch(spelled)) else part
            if name in self._bins and isinstance(value, int | float | np.number) and value == value:
                for each in self._bins[name]:
                    bins = bisect_right(edges, each.low) - bisect_right(edges, value)
                    away[ours == each.label] = abs(bins)
            distance += away
        return int(distance.argmin())

    @cached_property
    def _spellings(self) -> list[NDArray[Any]]:
        return [np.array(list(map(spelling, column.tolist()))) for column in self._columns]

    def find(self, label: Any) -> int:
        """Return the label's code, or -1.

        A number finds its bin, and None or NaN finds `GAP`. Failing an exact match, 7 and "7" find
        each other, since a file need not say which it holds.
        """
        if isinstance(label, np.ndarray | np.generic):
            label = label.tolist()
        if self.is_range:
            if isinstance(label, str) and re.fullmatch(r"0|[1-9][0-9]{0,17}", label):
                label = int(label)
            is_code = isinstance(label, int | float) and 0 <= label < len(self) and label % 1 == 0
            return int(label) if is_code else -1
        label = tuple(label) if isinstance(label, list) else label
        with suppress(KeyError, TypeError):  # the latter if it holds a list
            return self._codes[label]
        parts = label if isinstance(label, tuple) and len(self.names) > 1 else (label,)
        if len(parts) != len(self.names):
            return -1
        spelled = (self._spell(name, part) for name, part in zip(self.names, parts, strict=True))
        return self._codes_by_spelling.get(tuple(spelled), -1)

    def _spell(self, name: str, part: Any) -> str:
        if not isinstance(part, str) and str(part) in ("None", "nan", "<NA>", "NaT"):
            return GAP
        if (bins := self._bins.get(name)) and isinstance(part, int | float | np.number):
            nearest = bins[bisect_right(bins, part, key=lambda bin: bin.low) - 1]
            if nearest.low <= part < nearest.high:
                return nearest.label
        return spelling(part)

    def code(self, label: Any) -> int:
        """Return the label's code, or say that it is unknown."""
        if (code := self.find(label)) < 0:
            raise InputError(f"{label!r} is not a known {', '.join(self.names)}; they are {self}")
        return code

    def codes_of(self, other: "Labels") -> Codes:
        """Return our code for each of `other`'s labels, or -1."""
        ours, theirs = ([name.casefold() for name in each.names] for each in (self, other))
        if ours != theirs and sorted(ours) == sorted(theirs):  # the same columns, reordered
            other = Labels({name: other._columns[theirs.index(name)] for name in ours})
        return np.fromiter(map(self.find, other), np.int32, len(other))

    def columns(self, codes: NDArray[Any] | None = None, prefix: str = "") -> dict[str, Any]:
        """Return the labels of `codes`, or all, as columns by name. Code -1 gives None."""
        codes = np.arange(len(self)) if codes is None else codes
        columns = [column[codes] for column in self._columns] or [codes]
        if (missing := codes < 0).any():
            columns = [column.astype(object) for column in columns]
            for column in columns:
                column[missing] = None
        return {prefix + name: column for name, column in zip(self.names, columns, strict=True)}


def _column(labels: Sequence[Any]) -> NDArray[Any]:
    """Keep numbers of one type as numbers, and all else as it is."""
    if len({type(label) for label in labels}) == 1 and isinstance(
        labels[0], int | float | np.number
    ):
        numbers = np.array(labels)
        if numbers.dtype.kind != "f" or not isinstance(labels[0], int):  # a huge id must not round
            return numbers
    return np.fromiter(labels, object, len(labels))
