"""Raw columns as one byte a cell, which is all that the models and the tree search read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Counts, Floats
from rltab.core.columns import RawColumn
from rltab.core.jit import lean_kernel

Bytes = NDArray[np.uint8]
CODES = 255  # of a column, with 0 for a gap: as many as the boosting library tells apart
EDGE_ROWS = 20_000  # from which quantiles are taken
RARE = 5  # rows, below which a category joins the others that are rare
MOST_INDICATORS = 30  # of a column's categories in a linear model
WAVES = 12
SKEWED = 0.9  # a column's correlation with its ranks, below which both are offered


class Coding(NamedTuple):
    """How one column is coded. Code 0 is a gap.

    A number with code c lies in [edges[c − 2], edges[c − 1]). A category's code is
    `level_codes[level]`, and the last code holds all the rare ones if the coding `pools`.
    """

    name: str
    shares: Floats  # of the rows, by code
    edges: Floats | None = None
    means: Floats | None = None  # of the numbers, by code
    levels: NDArray[Any] | None = None
    level_codes: Bytes | None = None
    pools: bool = False
    has_gaps: bool = True  # if not, its rules need not speak of them

    @classmethod
    def of(cls, name: str, column: RawColumn) -> "Coding":
        values = column.values
        if column.levels is None:
            sample = values[:: -(-len(values) // EDGE_ROWS)]
            coding = cls(name, np.empty(0), _edges(np.sort(sample[~np.isnan(sample)])))
            codes = coding.codes(column)
            counts = np.bincount(codes, minlength=2)
            means = np.bincount(codes, np.nan_to_num(values), 2) / np.maximum(counts, 1)
            return coding._replace(shares=counts / len(values), means=means)
        counts = np.bincount(values + 1, minlength=len(column.levels) + 1)[1:]
        common = np.sort(np.argsort(-counts, kind="stable")[: CODES - 2])
        common = common[counts[common] >= RARE]
        codes = np.full(len(counts) + 1, len(common) + 1, np.uint8)
        codes[common], codes[-1] = np.arange(1, len(common) + 1), 0
        shares = np.bincount(codes[values], minlength=len(common) + 2) / len(values)
        return cls(name, shares, levels=column.levels, level_codes=codes, pools=shares[-1] > 0)

    def codes(self, column: RawColumn) -> Bytes:
        """Return each row's code."""
        if self.level_codes is not None:
            return self.level_codes[column.values]
        assert self.edges is not None
        codes = np.empty(len(column.values), np.uint8)
        padded = np.append(self.edges, np.full(CODES - len(self.edges), np.inf))
        _search(np.require(column.values, np.float64, ["C", "W"]), padded, codes)
        return codes

    def terms(self, *, curved: bool) -> list[Floats]:
        """Return what a linear model may use, each as a standardised value for every code.

        A number gives itself, with its mean for a gap. If `curved`, its rank gives a parabola too.
        """
        shares, places = self.shares, np.arange(len(self.shares))
        terms = [1.0 * (places == 0)]
        if self.means is None:
            common = np.argsort(-shares[1:], kind="stable")[:MOST_INDICATORS] + 1
            terms += [1.0 * (places == code) for code in common]
        elif (known := shares * (places > 0)).any():
            known = known / known.sum()
            value = np.where(places > 0, self.means - (known * self.means).sum(), 0.0)
            rank = np.where(places > 0, known.cumsum() - known / 2 - 0.5, 0.0)
            terms.append(value)
            if curved and np.count_nonzero(known) > 2:
                fit = (shares * _standard(value, shares) * _standard(rank, shares)).sum()
                terms += [rank, rank**2] if fit < SKEWED else [value**2]
        padded = (np.pad(_standard(term, shares), (0, CODES - len(shares))) for term in terms)
        return [term for term in padded if term.any()]


@dataclass(frozen=True)
class Design:
    """The codings of some columns, and the terms that linear models make of them.

    After the terms of single columns come the `products` of some pairs of those terms.
    """

    codings: Sequence[Coding]
    term_columns: Counts
    term_values: Floats  # (terms, codes)
    products: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, codings: Sequence[Coding], *, curved: bool = True) -> Self:
        terms = [(j, t) for j, each in enumerate(codings) for t in each.terms(curved=curved)]
        values = np.array([term for _, term in terms]).reshape(len(terms), CODES)
        return cls(codings, np.array([j for j, _ in terms], np.int64), values)

    def extended(self, wavy: Sequence[int], pairs: Sequence[tuple[int, int]]) -> "Design":
        """Add cosines of the ranks of the `wavy` columns, and the products of some pairs."""
        terms = list(zip(self.term_columns.tolist(), self.term_values, strict=True))
        for column in wavy:
            shares = self.codings[column].shares
            waves = np.cos(
                np.pi * np.arange(1, WAVES + 1)[:, None] * (shares.cumsum() - shares / 2)
            )
            terms += [(column, np.pad(_standard(w, shares), (0, CODES - len(w)))) for w in waves]
        own = [
            np.flatnonzero(self.term_columns == j)[:3].tolist() for j in range(len(self.codings))
        ]
        products = tuple(both for one, other in pairs for both in product(own[one], own[other]))
        columns, values = (np.array(each) for each in zip(*terms, strict=True))
        return Design(self.codings, columns, values, products)

    def codes(self, columns: Mapping[str, RawColumn]) -> Bytes:
        """Return the codes of some rows, as (columns, rows)."""
        return np.array([each.codes(columns[each.name]) for each in self.codings])

    def binned(self, codes: Bytes, bins: int) -> Bytes:
        """Join each column's codes into at most so many bins of near-equal shares."""
        tables = (
            ((c.shares.cumsum() - c.shares / 2) * bins).clip(0, bins - 1) for c in self.codings
        )
        both = zip(tables, codes, strict=True)
        return np.array([table.astype(np.uint8).take(row, mode="clip") for table, row in both])

    def matrix(self, codes: Bytes) -> Floats:
        """Return the linear terms of some rows, as (terms, rows)."""
        matrix = np.empty((len(self.term_columns) + len(self.products), codes.shape[1]))
        for row, column, values in zip(matrix, self.term_columns, self.term_values, strict=False):
            values.take(codes[column], out=row, mode="clip")
        for place, (one, other) in enumerate(self.products, len(self.term_columns)):
            matrix[place] = matrix[one] * matrix[other]
        return matrix

    def combine(self, codes: Bytes, weights: Floats) -> Floats:
        """Return `weights @ matrix(codes)` as (rows, outputs), without making the matrix."""
        weights, paired = np.split(weights, [len(self.term_columns)], axis=1)
        tables = np.zeros((len(self.codings), CODES, len(weights)))
        np.add.at(tables, self.term_columns, self.term_values[:, :, None] * weights.T[:, None, :])
        total = np.zeros((codes.shape[1], len(weights)))
        for column in np.flatnonzero(tables.any(axis=(1, 2))):
            total += tables[column].take(codes[column], axis=0)
        for place in np.flatnonzero(paired.any(axis=0)):
            one, other = (
                self.term_values[t][codes[self.term_columns[t]]] for t in self.products[place]
            )
            total += (one * other)[:, None] * paired[:, place]
        return total


def _standard(values: Floats, shares: Floats) -> Floats:
    gaps = values - (shares * values).sum()
    largest = np.abs(gaps[shares > 0]).max()
    if largest <= 1e-12 * np.abs(values).max():
        return np.zeros(len(values))
    gaps = np.where(shares > 0, gaps / largest, 0.0)
    return gaps / np.sqrt((shares * gaps**2).sum())


def _edges(ordered: Floats) -> Floats:
    """Return every value but the least if they are few, and else quantiles with few digits."""
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]
    is_whole = (distinct % 1 == 0).all()
    if len(distinct) < (CODES if is_whole or 4 * len(distinct) < len(ordered) else 3):
        return distinct[1:]
    cuts = np.unique(ordered[np.linspace(0, len(ordered) - 1, CODES - 1).astype(int)])
    if is_whole:
        return cuts[1:]
    # Each cut may move down towards the one before it, so that rules are short to read.
    powers = np.floor(np.log10(np.diff(cuts))).clip(-300, 300)
    digits = np.floor(cuts[1:] / 10**powers)
    return np.unique([float(f"{d:.0f}e{p:.0f}") for d, p in zip(digits, powers, strict=True)])


@lean_kernel
def _search(values: Floats, edges: Floats, codes: Bytes) -> None:
    """Search 255 edges in eight steps, with no branch to mispredict."""
    for row in range(values.size):
        value, place, step = values[row], 0, 128
        while step:
            place += step * (edges[place + step - 1] <= value)
            step >>= 1
        codes[row] = (place + 1) * (value == value)
