"""Named columns of numbers and categories, with gaps, as a network's inputs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Floats, Mask
from rltab.core.columns import RawColumn, spelling
from rltab.core.errors import InputError
from rltab.core.limits import check_dense

MOST_DEVIATIONS = 1e4  # so that no value, however wild, overflows a network


class Measurement(NamedTuple):
    """A number is standardised, and a gap is its mean. If the log `has_gaps`, a flag marks them."""

    mean: float
    deviation: float
    low: float
    high: float
    has_gaps: bool

    @classmethod
    def of(cls, column: RawColumn) -> "Measurement":
        known = column.values[~column.gaps] if not column.gaps.all() else np.zeros(1)
        low, high = float(known.min()), float(known.max())
        size = max(-low, high) or 1.0  # in whose units no square overflows
        mean, deviation = size * (known / size).mean(), size * (known / size).std()
        return cls(float(mean), float(deviation) or 1.0, low, high, bool(column.gaps.any()))

    @property
    def width(self) -> int:
        return 1 + self.has_gaps

    def fill(self, name: str, column: RawColumn, inputs: Floats) -> Mask:
        """Write the inputs, and mark the rows whose value is unlike any in the log."""
        values = column.values
        if column.levels is not None:
            values = np.array([*(_number(name, x) for x in column.levels), math.nan])[values]
        gaps = np.isnan(values)
        standard = ((values - self.mean) / self.deviation).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        inputs[:, 0] = np.where(gaps, 0, standard)
        if self.has_gaps:
            inputs[:, 1] = gaps
        return (values < self.low) | (values > self.high) | (gaps & (not self.has_gaps))


class Category(NamedTuple):
    """A category is one-hot over `levels`, where None is a gap. Any other is all zeros."""

    levels: tuple[str | None, ...]

    @classmethod
    def of(cls, column: RawColumn, most: int | None) -> "Category":
        cells = _spelled(column)
        counts = np.bincount(column.values % len(cells), minlength=len(cells))
        common = np.sort(np.argsort(-counts, kind="stable")[:most])
        return cls(tuple(cells[code] for code in common if counts[code]))

    @property
    def width(self) -> int:
        return len(self.levels)

    def fill(self, name: str, column: RawColumn, inputs: Floats) -> Mask:
        """Write the inputs, and mark the rows whose category has none."""
        if column.levels is None:
            levels, codes = np.unique(column.values, return_inverse=True)
            column = RawColumn(np.where(column.gaps, -1, codes), "state", levels)
        place_of = {level: place for place, level in enumerate(self.levels)}
        place = np.array([place_of.get(cell, -1) for cell in _spelled(column)])[column.values]
        inputs[place >= 0, place[place >= 0]] = 1
        return place < 0


@dataclass(frozen=True)
class Encoding:
    """How each column, by name, becomes inputs."""

    columns: Mapping[str, Measurement | Category]

    @classmethod
    def of(cls, columns: Mapping[str, RawColumn], most_levels: int | None = None) -> Self:
        """Learn the columns' scales, and keep each one's `most_levels` commonest categories."""
        return cls({
            name: Measurement.of(each) if each.levels is None else Category.of(each, most_levels)
            for name, each in columns.items()
        })  # fmt: skip

    @property
    def width(self) -> int:
        return sum(each.width for each in self.columns.values())

    def inputs(
        self, columns: Mapping[str, RawColumn], dtype: Any = np.float32
    ) -> tuple[NDArray[Any], Mask]:
        """Return the rows' inputs, (N, F), and mark the rows that are unlike any in the log."""
        given = {str(name).casefold(): each for name, each in columns.items()}
        if absent := [name for name in self.columns if name.casefold() not in given]:
            raise InputError(
                f"the network needs a column {absent[0]!r}, but there are only "
                f"{', '.join(map(repr, columns)) or 'none'}; add it"
            )
        size = len(next(iter(given.values())).values)
        check_dense(size * self.width, "the network's inputs", "use fewer rows or categories")
        inputs, is_new, first = np.zeros((size, self.width), dtype), np.zeros(size, bool), 0
        for name, each in self.columns.items():
            column = columns[name] if name in columns else given[name.casefold()]
            is_new |= each.fill(name, column, inputs[:, first : first + each.width])
            first += each.width
        return inputs, is_new

    def to_json(self) -> list[Any]:
        return [[name, each._asdict()] for name, each in self.columns.items()]

    @classmethod
    def from_json(cls, stored: list[Any]) -> Self:
        return cls({str(name): _stored_column(fields) for name, fields in stored})


def _stored_column(fields: dict[str, Any]) -> Measurement | Category:
    if "levels" in fields:
        return Category(tuple(None if each is None else str(each) for each in fields["levels"]))
    mean, deviation, low, high = (float(fields[name]) for name in Measurement._fields[:4])
    if not (math.isfinite(mean) and 0 < deviation < math.inf):
        raise ValueError("a column's mean or deviation is impossible")
    return Measurement(mean, deviation, low, high, bool(fields["has_gaps"]))


def _spelled(column: RawColumn) -> list[str | None]:
    """Return the levels as text, and last a None, which the code of a gap finds."""
    assert column.levels is not None
    return [*map(spelling, column.levels.tolist()), None]


def _number(name: str, cell: Any) -> float:
    try:
        return float(cell)
    except ValueError:
        raise InputError(f"{name!r} is a number in the log, but here it is {cell!r}") from None
