"""Checking and copying the rows that a user gives into a model's own `Pairs`.

Plain rows, which sum to 1 and have nothing to leave out, take one threaded pass. Any others
take two: one that measures them, and one that writes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rltab.core import checks
from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask, signed, unsigned
from rltab.core.errors import InputError
from rltab.core.jit import lean_kernel, vector_kernel
from rltab.core.limits import MAX_ROWS, check_listed, check_rows
from rltab.core.outcomes import NO_CODES, NO_FLOATS, Extremes, Outcomes, Pairs, sum_pairs
from rltab.core.threads import parallel_map, weighted_spans

ROUNDED_SUM = 4.5e-16  # a sum this near 1 is left as it is, since dividing would do no better
NEARLY_FULL = 0.01  # less missing mass than this is more likely a slip than an ending
FORBID = "only a reward of -inf, or a cost of inf, marks an action as not available"
THREADED_COPY = 900_000  # entries; fewer are copied before a pool could start
BLOCK = 4096  # entries, which stay in the cache from their copy to their sum


class GivenRows(NamedTuple):
    """A user's arrays, not yet copied. State s has the rows `first[s]:first[s + 1]`."""

    first: Indices
    action: Codes  # of each row; empty if each state has a row for every action
    n_actions: int
    indptr: NDArray[Any]
    columns: NDArray[Any] | None  # None for dense rows
    prob: Floats
    slack: float  # how far from 1 rounding may have left a row's sum
    row_reward: Floats = NO_FLOATS  # -inf for a pair that is not available
    reward: Floats = NO_FLOATS  # of each entry, if that is how rewards were given
    has_endings: bool = False  # whether the columns code endings, as `Outcomes` does


class RowRules(NamedTuple):
    """What the user has declared about rows that do not sum to 1."""

    short_rows: str | None = None
    empty_rows: str | None = None

    def check(self) -> None:
        if self.short_rows is not None:
            checks.check_choice("short_rows", self.short_rows, ("end", "rescale"))
        if self.empty_rows is not None:
            checks.check_choice("empty_rows", self.empty_rows, ("end", "unavailable"))


Namer = Callable[[int, int], str]  # of a state's and an action's codes


def plain_pairs(given: GivenRows) -> Pairs | None:
    """Copy rows that are all available, full and free of zeros. If they are not, return None."""
    n_states, n_rows, size = len(given.first) - 1, len(given.row_reward), len(given.prob)
    if len(given.reward) or size > MAX_ROWS:
        return None
    indptr, rewards = np.empty(n_rows + 1, np.uint32), np.empty(n_rows)
    target, prob = np.empty(size, np.uint32), np.empty(size)
    read = given.indptr, given.columns, given.prob, given.row_reward, n_states, given.slack
    found = parallel_map(
        lambda span: _copy_plain(span[0], span[1], *read, indptr, target, prob, rewards),
        weighted_spans(given.indptr, THREADED_COPY),
    )
    if min(found)[0] <= 0 or given.indptr[0] or given.indptr[-1] != size:
        return None
    check_listed(n_rows)
    indptr[0], zeros = 0, np.zeros(n_rows)
    outcomes = Outcomes(indptr, target, prob, NO_FLOATS, rewards, zeros, zeros).freeze()
    pairs = Pairs(given.first, given.action, outcomes, given.n_actions)
    pairs.extremes = Extremes(max(found)[0], max([size for _, size in found]), 0.0, 0.0)
    return pairs


def checked_pairs(
    given: GivenRows, terminal: Mask, rules: RowRules, name: Namer
) -> tuple[Pairs, int]:
    """Copy any rows. Return the pairs, and how many of them have missing mass.

    Missing mass becomes an ending. So does entering a terminal state, and acting in one ends
    with no reward.
    """
    n_states, indptr = len(terminal), given.indptr
    if indptr[0] or indptr[-1] > len(given.prob) or (indptr[1:] < indptr[:-1]).any():
        raise InputError("P's row bounds (its indptr) are out of order; build the matrix anew")
    rows = np.flatnonzero(given.row_reward != -np.inf)
    check_listed(len(rows))
    state = np.repeat(
        np.arange(n_states, dtype=np.int32), np.diff(np.searchsorted(rows, given.first))
    )
    action = given.action[rows] if len(given.action) else (rows % given.n_actions).astype(np.int32)
    is_live, rewards = ~terminal[state], given.row_reward[rows]

    def where(pair: Any) -> str:
        return name(int(state[pair]), int(action[pair]))

    if not (finite := np.isfinite(rewards)).all():
        pair = finite.argmin()
        raise InputError(
            f"R[{state[pair]}, {action[pair]}]: {rewards[pair]} is not a finite number; {FORBID}"
        )
    mass, sizes = np.zeros(len(rows)), np.zeros(len(rows), np.int64)
    read = rows, is_live, indptr, given.columns, given.prob, given.reward
    stop = 2 * n_states + 1 if given.has_endings else n_states
    tasks = weighted_spans(np.append(0, np.cumsum(indptr[rows + 1] - indptr[rows])), THREADED_COPY)
    parallel_map(lambda span: _measure(span[0], span[1], *read, stop, mass, sizes), tasks)
    if np.isnan(mass).any():
        pair = np.isnan(mass).argmax()
        raise _bad_entry(given, rows[pair], stop, where(pair))
    kept = mass != -np.inf
    if rules.empty_rows == "unavailable":
        kept &= (mass > 0) | ~is_live
    if not kept.all():
        parts = rows, state, action, is_live, rewards, mass, sizes
        rows, state, action, is_live, rewards, mass, sizes = (part[kept] for part in parts)
    is_short = _short_rows(given, rows, state, is_live, mass, rules, where)

    bounds = np.append(0, np.cumsum(sizes + is_short))
    check_rows(size := int(bounds[-1]), "outcomes")
    table = Outcomes(
        bounds.astype(np.uint32), np.empty(size, np.uint32), np.empty(size),
        np.empty(size if len(given.reward) else 0), np.where(is_live, rewards, 0.0),
        np.zeros(len(rows)), np.zeros(len(rows)),
    )  # fmt: skip

    def write(span: tuple[int, int]) -> None:
        _write(span[0], span[1], rows, *read[2:], mass, is_short, terminal, *table[:4])
        sum_pairs(span[0], span[1], n_states, *table[:6])

    parallel_map(write, weighted_spans(bounds, THREADED_COPY))
    first = np.searchsorted(state, np.arange(n_states + 1, dtype=np.int32)).astype(np.uint32)
    action = NO_CODES if len(rows) == n_states * given.n_actions else action
    return Pairs(first, action, table.freeze(), given.n_actions), int((is_short & is_live).sum())


def _short_rows(
    given: GivenRows,
    rows: Counts,
    state: Codes,
    is_live: Mask,
    mass: Floats,
    rules: RowRules,
    where: Callable[[Any], str],
) -> Mask:
    """Mark the rows whose missing mass is an ending, and refuse those where it may be a slip."""
    is_empty = mass == 0
    if rules.empty_rows is None and is_empty.any():
        goes_on = np.bincount(state[~is_empty], minlength=len(given.first)) > 0
        if (doubtful := is_empty & goes_on[state]).any():
            raise InputError(
                f"the probabilities of {where(doubtful.argmax())} are all 0, unlike those of the "
                "state's other actions. If the action is impossible there, say "
                "empty_rows='unavailable'; if it ends the episode, say empty_rows='end'"
            )
    if rules.short_rows == "rescale":
        return np.asarray(is_empty)
    if mass.max(initial=0) > 1 + given.slack:
        raise InputError(
            f"the probabilities of {where(mass.argmax())} sum to {mass.max():.12g}, which is above "
            "1; scale the row down, or say short_rows='rescale' if that is rounding"
        )
    is_short = mass < 1 - given.slack
    if rules.short_rows is None:
        for pair in np.flatnonzero(is_short & is_live & (mass > 0.95)):
            row = given.prob[given.indptr[rows[pair]] : given.indptr[rows[pair] + 1]]
            if _may_be_rounding(row[row > 0], 1 - mass[pair] - given.slack):
                raise InputError(
                    f"the probabilities of {where(pair)} sum to {mass[pair]:.12g}, just short of "
                    "1. If that is rounding, say short_rows='rescale'; if the rest is a chance "
                    "that the episode ends, say short_rows='end'"
                )
    return is_short


def _may_be_rounding(row: Floats, missing: float) -> bool:
    """Tell whether little is missing, or no more than writing two decimals could have lost."""
    if missing <= NEARLY_FULL:
        return True
    return missing < 0.005 * len(row) and bool(np.abs(row - row.round(2)).max() < 1e-7)


def _bad_entry(given: GivenRows, row: int, stop: int, where: str) -> InputError:
    """Name the entry for which `_measure` refused a row."""
    span = slice(given.indptr[row], given.indptr[row + 1])
    prob = given.prob[span]
    columns = np.arange(len(prob)) if given.columns is None else given.columns[span]
    if (bad := (columns < 0) | (columns >= stop)).any():
        return InputError(f"P's column index {columns[bad][0]} is out of range, for {where}")
    if (bad := ~((prob >= 0) & (prob < np.inf))).any():
        return InputError(
            f"P is {prob[bad][0]} for {where}, next state {columns[bad][0]}; it must be finite "
            "and not negative"
        )
    if len(given.reward) and (bad := (prob > 0) & ~(given.reward[span] < np.inf)).any():
        return InputError(
            f"R is {given.reward[span][bad][0]} for {where}, next state {columns[bad][0]}; {FORBID}"
        )
    return InputError(f"the probabilities of {where} are too large to sum; scale the row down")


@vector_kernel
def _copy_plain(
    first_row: int,
    stop_row: int,
    indptr: NDArray[Any],
    columns: NDArray[Any] | None,
    prob: Floats,
    row_reward: Floats,
    n_states: int,
    slack: float,
    new_indptr: Indices,
    new_target: Indices,
    new_prob: Floats,
    new_reward: Floats,
) -> tuple[int, float]:
    """Return the longest row and the largest size of a reward, or zeros if a row is not plain."""
    step = 1 + BLOCK * (stop_row - first_row) // max(indptr[stop_row] - indptr[first_row], 1)
    longest, largest, one = 0, 0.0, unsigned(1)
    for head in range(first_row, stop_row, min(step, BLOCK)):
        low, high = unsigned(head), unsigned(min(head + min(step, BLOCK), stop_row))
        faults = (indptr[low] < 0) | (indptr[high] > prob.size)
        for row in range(low, high):
            width = signed(indptr[row + one]) - signed(indptr[row])
            new_indptr[row + one], new_reward[row] = indptr[row + one], row_reward[row]
            longest = max(longest, width)
            faults |= (width <= 0) | (not abs(row_reward[row]) < np.inf)
        if faults:
            return 0, 0.0
        for k in range(unsigned(indptr[low]), unsigned(indptr[high])):
            new_prob[k] = prob[k]
            faults |= not prob[k] > 0
        if columns is not None:
            for k in range(unsigned(indptr[low]), unsigned(indptr[high])):
                new_target[k] = columns[k]
                faults |= (columns[k] < 0) | (columns[k] >= n_states)
        for row in range(low, high):
            first, stop, mass = unsigned(indptr[row]), unsigned(indptr[row + one]), 0.0
            for k in range(first, stop):
                mass += new_prob[k]
            if columns is None:
                for k in range(first, stop):
                    new_target[k] = k - first
            if not abs(mass - 1) <= ROUNDED_SUM:
                faults |= not abs(mass - 1) <= slack
                for k in range(first, stop):
                    new_prob[k] /= mass
            largest = max(largest, abs(row_reward[row]))
        if faults:
            return 0, 0.0
    return longest, largest


@vector_kernel
def _measure(
    first_pair: int,
    stop_pair: int,
    rows: Counts,
    is_live: Mask,
    indptr: NDArray[Any],
    columns: NDArray[Any] | None,
    prob: Floats,
    reward: Floats,
    stop_column: int,
    mass: Floats,
    sizes: Counts,
) -> None:
    """Count each live row's outcomes, and sum them: to NaN if it is bad, -inf if one pays that."""
    for pair in range(first_pair, stop_pair):
        if not is_live[pair]:
            continue
        first, stop = unsigned(indptr[rows[pair]]), unsigned(indptr[rows[pair] + 1])
        total, size, is_bad, is_forbidden = 0.0, 0, False, False
        for k in range(first, stop):
            total, size, is_bad = total + prob[k], size + (prob[k] > 0), is_bad | (prob[k] < 0)
        if columns is not None:
            for k in range(first, stop):
                is_bad |= (columns[k] < 0) | (columns[k] >= stop_column)
        for k in range(first, stop if reward.size else first):
            is_bad |= (prob[k] > 0) & (not reward[k] < np.inf)
            is_forbidden |= (prob[k] > 0) & (reward[k] == -np.inf)
        is_bad |= not total < np.inf
        mass[pair], sizes[pair] = np.nan if is_bad else -np.inf if is_forbidden else total, size


@lean_kernel
def _write(
    first_pair: int,
    stop_pair: int,
    rows: Counts,
    indptr: NDArray[Any],
    columns: NDArray[Any] | None,
    prob: Floats,
    reward: Floats,
    mass: Floats,
    is_short: Mask,
    terminal: Mask,
    new_indptr: Indices,
    new_target: Indices,
    new_prob: Floats,
    new_reward: Floats,
) -> None:
    n_states, is_open = terminal.size, not reward.size
    for ended in terminal:
        is_open &= not ended
    for pair in range(first_pair, stop_pair):
        at, end = unsigned(new_indptr[pair]), unsigned(new_indptr[pair + 1] - is_short[pair])
        k = first = unsigned(indptr[rows[pair]])
        total = 1.0 if is_short[pair] else mass[pair]
        if (
            is_open and end - at == unsigned(indptr[rows[pair] + 1]) - first
        ):  # so the loop vectorises
            for step in range(end - at):
                new_target[at + step] = signed(step if columns is None else columns[first + step])
                new_prob[at + step] = prob[first + step] / total
            at = end
        while at < end:
            if prob[k] > 0:
                arrival = signed(k - first) if columns is None else signed(columns[k])
                if arrival < n_states and terminal[arrival]:
                    arrival += n_states + 1
                new_target[at], new_prob[at] = arrival, prob[k] / total
                if reward.size:
                    new_reward[at] = reward[k]
                at += unsigned(1)
            k += unsigned(1)
        if is_short[pair]:
            new_target[end], new_prob[end] = n_states, 1 - mass[pair]
            if reward.size:
                new_reward[end] = 0.0
