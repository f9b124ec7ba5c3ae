"""Accumulating eligibility traces, at a cost that does not grow with the number of states."""

from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats, Indices, Mask
from rltab.core.jit import lean_kernel, vector_kernel
from rltab.online.compiling import table_or_features
from rltab.online.linear import add, add_multiple, value

NEGLIGIBLE = 1e-8  # a trace below this is dropped
SMALLEST_SCALE = 1e-3


class Trace(NamedTuple):
    """The trace is `scale` times `entries`, so that fading it is one multiplication.

    A row is one entry of a table, or one output's entries. Only the first `n_rows` `rows` are
    other than zero.
    """

    like: Any  # a state, whose kind says what a row is
    entries: Floats
    rows: Indices
    is_listed: Mask
    n_rows: Counts
    scale: Floats


def new_trace(world: Any, weights: Floats) -> Trace:
    """Return an empty trace for some weights."""
    rows = len(weights) if np.ndim(world.like) else weights.size
    return Trace(
        world.like, np.zeros(weights.shape), np.empty(rows + 1, np.uint32), np.zeros(rows, bool),
        np.zeros(1, np.int64), np.ones(1),
    )  # fmt: skip


def _shrink_entry(x: int, entries: Floats, row: int, factor: float) -> Any:
    left = entries.flat[row] * factor
    is_left = abs(left) > NEGLIGIBLE
    entries.flat[row] = left if is_left else 0.0
    return is_left


@vector_kernel
def _shrink_vector(vector: Floats, factor: float) -> bool:
    kept = 0
    for j in range(vector.size):
        left = vector[j] * factor
        is_left = abs(left) > NEGLIGIBLE
        vector[j] = left if is_left else 0.0
        kept += is_left
    return kept > 0


def _follow_entry(x: int, weights: Floats, entries: Floats, row: int, step: float) -> None:
    weights.flat[row] += step * entries.flat[row]


_row = table_or_features(
    lambda x, entries, output: x * entries.shape[1] + output, lambda x, entries, output: output
)
_shrink = table_or_features(
    _shrink_entry, lambda x, entries, row, factor: _shrink_vector(entries[row], factor)
)
_follow = table_or_features(
    _follow_entry,
    lambda x, weights, entries, row, step: add_multiple(weights[row], entries[row], step),
)


@lean_kernel
def fade(trace: Trace, factor: float) -> None:
    """Multiply the trace by `factor`; 0 clears it."""
    scale = trace.scale[0] * factor
    if scale < SMALLEST_SCALE:
        kept = 0
        for i in range(trace.n_rows[0]):
            row = trace.rows[i]
            is_left = _shrink(trace.like, trace.entries, row, scale)
            trace.rows[kept], trace.is_listed[row] = row, is_left
            kept += is_left
        trace.n_rows[0], scale = kept, 1.0
    trace.scale[0] = scale


@lean_kernel
def mark(trace: Trace, x: Any, output: int, amount: float) -> None:
    """Add `amount` times the features of `x` to an output's trace."""
    add(trace.entries, x, output, amount / trace.scale[0])
    row = _row(x, trace.entries, output)
    trace.rows[trace.n_rows[0]] = row  # which counts only if it is new
    trace.n_rows[0] += not trace.is_listed[row]
    trace.is_listed[row] = True


@lean_kernel
def follow(trace: Trace, weights: Floats, step: float) -> None:
    """Add `step` times the trace to the weights, unless `step` is NaN."""
    step *= trace.scale[0]
    for i in range(trace.n_rows[0] if abs(step) > 0 else 0):
        _follow(trace.like, weights, trace.entries, trace.rows[i], step)


@lean_kernel
def trace_dot(trace: Trace, x: Any, output: int) -> float:
    """Return the product of an output's trace with the features of `x`."""
    return trace.scale[0] * value(trace.entries, x, output)


@lean_kernel
def parl2_step(step_size: Floats, dot_ahead: float, overlap_now: float) -> None:
    """Parl2 (Dabney and Barto, AAAI 2012): lower the step size so that no update overshoots."""
    change = dot_ahead - overlap_now
    if change < 0:
        step_size[0] = min(step_size[0], -1 / change)


@lean_kernel
def _shift(weights: Floats, others: Floats, place: int, added: float, share: float) -> float:
    before = weights.flat[place]
    weights.flat[place] = before + added
    others.flat[place] += share * added
    return added * (2 * before + added)


@vector_kernel
def _shift_vector(
    weights: Floats, others: Floats, entries: Floats, step: float, share: float
) -> float:
    growth = 0.0
    for j in range(weights.size):
        growth += _shift(weights, others, j, step * entries[j], share)
    return growth


_follow_both = table_or_features(
    lambda x, weights, others, entries, row, step, share: _shift(
        weights, others, row, step * entries.flat[row], share
    ),
    lambda x, weights, others, entries, row, step, share: _shift_vector(
        weights[row], others[row], entries[row], step, share
    ),
)


@lean_kernel
def follow_both(trace: Trace, weights: Floats, step: float, others: Floats, share: float) -> float:
    """Follow the trace, and move `others` by a `share` of that, in one pass.

    Return what was added to the sum of the squared `weights`.
    """
    step *= trace.scale[0]
    growth = 0.0
    for i in range(trace.n_rows[0] if abs(step) > 0 else 0):
        row = trace.rows[i]
        growth += _follow_both(trace.like, weights, others, trace.entries, row, step, share)
    return growth
