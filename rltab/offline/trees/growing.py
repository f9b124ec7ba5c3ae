"""Growing a policy tree with one step of look-ahead, sharpening its cuts, and pruning it."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.columns import spelling
from rltab.core.rules import Condition, Rule, simplified
from rltab.offline.trees.search import BINS, best_cut, channels, histograms, recoded
from rltab.ope.nuisance.design import CODES, Bytes, Coding

# Columns that may hold a node's first cut. The second may be in any, so time is linear in them.
ROOT_COLUMNS, DEEPER_COLUMNS = 32, 3
ROOT_WORK = 2e8  # additions, past which a root with many actions tries fewer first cuts
LEAST_LEAF = 10
# A cut that gains this part of what the best three do comes first, as it is the more readable.
ENOUGH = 0.9
MOST_ORDERS = 3  # of a column's categories: one for each of the best actions
# L categories sorted by noise gain about 0.4·σ·√(nL), where a measurement gains that of about 4.
SORTING_GAIN, FREE_LEVELS = 0.4, 4
LISTED_LEVELS = 12  # up to so many, both branches name theirs, so that a new one is noticed


@dataclass(frozen=True)
class Node:
    """A leaf, or a cut that sends the rows whose code in `column` is marked `goes_left` left.

    `sums` has the number of rows, and then each action's total score less the first's.
    """

    sums: Floats
    column: int = -1
    goes_left: Mask | None = None
    children: tuple[Node, ...] = ()
    cost: float = 0.0  # of the cut, for having sorted categories

    @property
    def action(self) -> int:
        return int(np.append(0.0, self.sums[1:]).argmax())

    @property
    def n_leaves(self) -> int:
        return sum(child.n_leaves for child in self.children) or 1

    def actions(self, codes: Bytes, rows: Counts | None = None) -> Codes:
        """Return the action for each of some rows of codes."""
        rows = np.arange(codes.shape[1]) if rows is None else rows
        actions = np.full(len(rows), self.action, np.int32)
        if self.goes_left is not None:
            left = self.goes_left[codes[self.column, rows]]
            for child, side in zip(self.children, (left, ~left), strict=True):
                actions[side] = child.actions(codes, rows[side])
        return actions

    def pruned(self, penalty: float) -> tuple[Node, float]:
        """Return the subtree that is worth most if a leaf of n rows costs `penalty`·√n."""
        worth = self.sums[1:].max(initial=0.0) - penalty * np.sqrt(self.sums[0])
        if self.children:
            (left, one), (right, other) = (child.pruned(penalty) for child in self.children)
            differ = left.children or right.children or left.action != right.action
            if differ and one + other - self.cost > worth:
                kept = Node(self.sums, self.column, self.goes_left, (left, right), self.cost)
                return kept, one + other - self.cost
        return Node(self.sums), worth

    def leaves(self, codings: Sequence[Coding], path: Rule = ()) -> Iterator[tuple[Rule, int]]:
        """Yield each leaf's rule and action, with the larger branch of each cut first."""
        if self.goes_left is None:
            yield simplified(path), self.action
            return
        sides = zip(self.children, _conditions(codings[self.column], self.goes_left), strict=True)
        for child, condition in sorted(sides, key=lambda side: -side[0].sums[0]):
            yield from child.leaves(codings, (*path, condition))


class _Cut(NamedTuple):
    gain: float
    column: int
    order: Counts  # the column's codes, of which the first `size` go left
    size: int
    cost: float


def grow(
    codes: Bytes,
    scores: Floats,
    codings: Sequence[Coding],
    *,
    penalty: float,
    noise: float,
    max_leaves: int,
) -> Node:
    """Grow a tree on codes (columns, rows) and scores (rows, actions), best node first.

    A node takes the first cut of its best subtree of depth two, unless one cut does nearly as well.
    `noise` is the spread of the noise in a difference of scores, and sets what a cut among many
    categories must gain.
    """
    sums, cuts = channels(scores), dict[int, _Cut]()  # by node: n has the children 2n and 2n + 1
    queue: list[tuple[float, int, Counts, _Cut]] = []

    def consider(number: int, rows: Counts) -> None:
        if len(rows) >= 2 * LEAST_LEAF and len(cuts) + 1 < max_leaves and len(codes):
            width = DEEPER_COLUMNS
            if number == 1:
                width = int(np.clip(ROOT_WORK / sums.size / len(codes), width, ROOT_COLUMNS))
            own = (codes, sums) if number == 1 else (codes.take(rows, axis=1), sums[rows])
            room = max_leaves - len(cuts) - 1
            if cut := _best_cut(*own, codings, width, penalty, noise, room):
                heapq.heappush(queue, (-cut.gain, number, rows, cut))

    consider(1, everything := np.arange(len(scores)))
    while queue and len(cuts) + 1 < max_leaves:
        *_, number, rows, cuts[number] = heapq.heappop(queue)
        left = _goes_left(cuts[number])[codes[cuts[number].column, rows]]
        consider(2 * number, rows[left])
        consider(2 * number + 1, rows[~left])

    def built(number: int, rows: Counts, sharpen: bool) -> Node:
        if (cut := cuts.get(number)) is None:
            return Node(sums[rows].sum(axis=0))
        if sharpen and codings[cut.column].edges is not None:
            sides = rough[number].pruned(penalty)[0].children
            if sides:
                one, other = (scores[rows, side.actions(codes, rows)] for side in sides)
                cut = cuts[number] = _sharpened(cut, codes[cut.column, rows], one - other)
        left = (marks := _goes_left(cut))[codes[cut.column, rows]]
        if min(left.sum(), (~left).sum()) < LEAST_LEAF / 2:  # as a cut above it has moved
            return built(2 * number + int(2 * left.sum() < len(rows)), rows, sharpen)
        children = (
            built(2 * number, rows[left], sharpen),
            built(2 * number + 1, rows[~left], sharpen),
        )
        node = Node(children[0].sums + children[1].sums, cut.column, marks, children, cut.cost)
        rough.setdefault(number, node)
        return node

    rough: dict[int, Node] = {}
    built(1, everything, False)
    return built(1, everything, True).pruned(penalty)[0]


def spreads(codes: Bytes, scores: Floats) -> Floats:
    """Return how much of the scores' variation one cut in each column explains, at best."""
    return _explained(histograms(codes, channels(scores), CODES))


def _explained(sums: Floats) -> Floats:
    below = sums.cumsum(axis=1)
    rows, total = below[:, :, 0], below[:, -1:]
    gaps = below[:, :, 1:] - rows[:, :, None] / total[:, :, :1] * total[:, :, 1:]
    sizes = rows * (total[:, :, 0] - rows) / total[:, :, 0]
    return ((gaps**2).sum(axis=2) / np.maximum(sizes, LEAST_LEAF)).max(axis=1)


def _best_cut(
    codes: Bytes,
    sums: Floats,
    codings: Sequence[Coding],
    width: int,
    penalty: float,
    noise: float,
    room: int,
) -> _Cut | None:
    """Search views of the columns: each is an order of a column's codes, joined into a few bins."""
    if not (sums[:, 1:] != sums[0, 1:]).any() or _one_is_best(sums):
        return None
    by_code = histograms(codes, sums, CODES)
    views = [(j, order) for j, each in enumerate(codings) for order in _orders(each, by_code[j])]
    columns, orders = np.array([j for j, _ in views]), np.array([order for _, order in views])
    ordered = by_code[columns[:, None], orders]
    counts = ordered[:, :, 0]
    used = np.count_nonzero(counts, axis=1)
    by_rank, by_share = (counts > 0).cumsum(axis=1) - 1, (counts.cumsum(axis=1) - counts / 2)
    bins = np.where((used <= BINS)[:, None], by_rank, by_share * BINS // len(sums))
    bins = bins.clip(0, BINS - 1).astype(np.uint8)
    is_sorted = np.array([codings[j].edges is None for j in columns])
    costs = is_sorted * SORTING_GAIN * noise * np.maximum(np.sqrt(used) - np.sqrt(FREE_LEVELS), 0)
    promise = np.sqrt(_explained(ordered)) - 2 * costs
    ranked = np.argsort(-promise, kind="stable")
    ranked = ranked[used[ranked] > 1]
    if not len(ranked):
        return None
    ranked[:width] = np.sort(ranked[:width])  # so that a tie goes to the user's own column
    tables = np.empty_like(bins)
    np.put_along_axis(tables, orders, bins, axis=1)
    binned, how = recoded(codes, columns[ranked], tables[ranked]), (penalty, LEAST_LEAF)
    gain, place, last = best_cut(binned, sums, len(ranked), costs[ranked], *how, 1)
    if room > 1:
        ahead = best_cut(binned, sums, min(width, len(ranked)), costs[ranked], *how, 2)
        if ahead[0] * ENOUGH > gain:
            gain, place, last = ahead
    if place < 0:
        return None
    view = ranked[place]
    size = int(np.count_nonzero(bins[view] <= last))
    return _Cut(gain, int(columns[view]), orders[view], size, costs[view] * np.sqrt(len(sums)))


def _one_is_best(sums: Floats) -> bool:
    """Say if one action is best in every row, as it often is on smooth scores."""
    best = int(np.append(0.0, sums[0, 1:]).argmax())
    own = sums[:, best] * (best > 0)
    return bool((sums[:, 1:] <= own[:, None]).all() and (own >= 0).all())


def _orders(coding: Coding, sums: Floats) -> list[Counts]:
    """Order numbers with gaps first, and last too. Order categories by their shrunken scores."""
    rising = np.arange(CODES)
    if coding.edges is not None:
        return [rising, np.roll(rising, -1)] if sums[0, 0] else [rising]
    rows, scores = sums[:, :1], np.column_stack((np.zeros(CODES), sums[:, 1:]))
    best = np.argsort(-scores.sum(axis=0), kind="stable")
    leads = scores[:, best[1 : MOST_ORDERS + 1]] - scores[:, best[:1]]
    leads = (leads - rows * leads.sum(axis=0) / rows.sum()) / (rows + LEAST_LEAF)
    return [np.argsort(lead, kind="stable") for lead in leads.T]


def _goes_left(cut: _Cut) -> Mask:
    marks = np.zeros(CODES, bool)
    marks[cut.order[: cut.size]] = True
    return marks


def _sharpened(cut: _Cut, codes: Bytes, lead: Floats) -> _Cut:
    """Move a cut to the best of all the column's codes, given each row's `lead` on the left."""
    rows = np.bincount(codes, minlength=CODES)[cut.order].cumsum()
    worth = np.bincount(codes, lead, CODES)[cut.order].cumsum()
    worth[(rows < LEAST_LEAF) | (rows > len(codes) - LEAST_LEAF)] = -np.inf
    best = np.flatnonzero(worth == worth.max())
    return cut._replace(size=int(best[len(best) // 2]) + 1) if worth.max() > -np.inf else cut


def _conditions(coding: Coding, goes_left: Mask) -> tuple[Condition, Condition]:
    """Return what a cut asks of the raw column, on its left and on its right."""
    name, has_gaps = coding.name, coding.has_gaps and bool(coding.shares[0])
    gaps = has_gaps and bool(goes_left[0]), has_gaps and not goes_left[0]
    if (edges := coding.edges) is not None:
        below = int(goes_left[1:].sum())
        edge = float(np.concatenate(([-np.inf], edges, [np.inf]))[min(below, len(edges) + 1)])
        left, right = Condition(name, high=edge), Condition(name, low=edge)
        if below == 1 and coding.means is not None and coding.means[1:].tolist() == [0, 1]:
            left, right = Condition.equal(name, 0.0), Condition.equal(name, 1.0)
        return left._replace(gaps=gaps[0]), right._replace(gaps=gaps[1])
    assert coding.levels is not None
    assert coding.level_codes is not None
    codes, rare = coding.level_codes[:-1], len(coding.shares) - 1
    names = np.array([spelling(level) for level in coding.levels], object)
    listed = [frozenset(names[(goes_left[codes] == side) & (codes < rare)]) for side in (1, 0)]
    found = [Condition(name, levels=listed[side], gaps=gaps[side]) for side in range(2)]
    if coding.pools or len(names) > LISTED_LEVELS:
        rest = int(not goes_left[rare]) if coding.pools else int(len(listed[0]) < len(listed[1]))
        found[rest] = found[rest]._replace(levels=listed[1 - rest], negated=True)
    return found[0], found[1]
