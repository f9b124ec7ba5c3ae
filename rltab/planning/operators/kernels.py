"""The loops that apply an operator's backup. Each is compiled for each type of operator.

A policy holds, for each state, the place of its action among the state's pairs.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba.extending import overload

from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask, signed, unsigned
from rltab.core.jit import LEAN_OPTIONS, lean_kernel
from rltab.planning.linalg.locality import BLOCK_BITS
from rltab.planning.linalg.products import ONE, Links, dot
from rltab.planning.operators.bernstein import variance
from rltab.planning.operators.expectation import Operator, Rows

STOP = -1  # in place of an action: take the state's floor
HOLD_VISITS = 6


def _method(name: str) -> Callable[..., Any]:
    """Return a function by which kernels call a method of its first argument, an operator."""

    def call(*arguments: Any) -> Any:
        return getattr(type(arguments[0]), name)(*arguments)

    @overload(call, jit_options=cast(Any, LEAN_OPTIONS), strict=False)
    def compiled(*arguments: Any) -> Any:
        return getattr(arguments[0].instance_class, name)

    vars(call)["method_name"] = name  # by which a kernel finds it when it runs uncompiled
    return call


_pair_value, _state_value, _tangent = map(_method, ("pair_value", "state_value", "tangent"))


@lean_kernel
def pair_value(operator: Operator, rows: Rows, pair: int, v: Floats, cutoff: float) -> float:
    """The backup of one pair, or -inf if it has no outcomes.

    If that is sure to be below `cutoff`, it may be replaced by a bound that is below too.
    """
    if rows[0][pair] == rows[0][pair + ONE]:
        return -np.inf
    future = dot(rows[0], rows[1], rows[2], pair, v)
    value: float = _pair_value(operator, rows, pair, v, future, cutoff)
    return value


@lean_kernel
def backup(
    first_state: int,
    stop_state: int,
    operator: Operator,
    rows: Rows,
    first_pair: Indices,
    floor: Floats,
    pinned: Mask,
    v: Floats,
    rise: float,
    margin: float,
    near: float,
    q: Floats,
    policy: Codes,
    backed_up: Floats,
) -> tuple[float, float, float, int]:
    """Back up some states. Return the least and greatest change, the largest size, the switches.

    On entry `q + rise` bounds each action's value from above. An action that cannot come within
    `near` of the held one is skipped and keeps that bound; an infinite `near` skips none. The
    policy switches only for a gain above `margin`, so that ties cannot make it cycle.
    """
    low, high, size, switches = np.inf, -np.inf, 0.0, 0
    for state in range(unsigned(first_state), unsigned(stop_state)):
        best = floor[state]
        if not pinned[state]:
            base, stop = unsigned(first_pair[state]), unsigned(first_pair[state + ONE])
            held = policy[state]
            held_pair = choice = base + unsigned(max(held, 0))
            if near < np.inf:
                cutoff = max(best, pair_value(operator, rows, held_pair, v, -np.inf)) - near
                for pair in range(base, stop):
                    value = q[pair] + rise
                    q[pair] = value = (
                        pair_value(operator, rows, pair, v, cutoff) if value >= cutoff else value
                    )
                    choice, best = (pair if value > best else choice), max(best, value)
            else:
                for pair in range(base, stop):
                    q[pair] = value = pair_value(operator, rows, pair, v, -np.inf)
                    choice, best = (pair if value > best else choice), max(best, value)
            if best > (floor[state] if held == STOP else q[held_pair]) + margin:
                policy[state] = np.int32(choice - base) if best > floor[state] else STOP
                switches += 1
            best = _state_value(operator, q, base, stop, best)
        backed_up[state] = best
        change = best - v[state]
        low, high, size = min(low, change), max(high, change), max(size, abs(best))
    return low, high, size, switches


@lean_kernel
def sweep(
    backward: bool,
    operator: Operator,
    rows: Rows,
    first_pair: Indices,
    floor: Floats,
    pinned: Mask,
    v: Floats,
    margin: float,
    policy: Codes,
    reader_ptr: Counts,
    readers: Indices,
    owed: Floats,
    holds: Codes,
    threshold: float,
) -> tuple[int, float]:
    """Back up, in place, each block of states that is owed more change than `threshold`.

    Unless its actions are still improving, a block keeps them for some visits, which `holds`
    counts down; it weighs them all once more before it comes to rest. Return the number of
    pairs backed up, and the sum of the blocks' changes.
    """
    work, moved = 0, 0.0
    for turn in range(owed.size):
        block = unsigned(owed.size - 1 - turn if backward else turn)
        is_due = owed[block] > threshold
        if not is_due and not 0 < holds[block] < HOLD_VISITS:
            holds[block] = 0
            continue
        owed[block] = change = gain = 0.0
        first = signed(block) << BLOCK_BITS
        width = min(1 << BLOCK_BITS, floor.size - first)
        first, stride = (first + width - 1, -1) if backward else (first, 1)
        if holds[block] > 1 and is_due:
            for place in range(width):
                state = unsigned(first + place * stride)
                if policy[state] != STOP:
                    pair = unsigned(first_pair[state]) + unsigned(policy[state])
                    best = pair_value(operator, rows, pair, v, -np.inf)
                    if best < floor[state]:
                        best, policy[state] = floor[state], STOP
                    change, v[state] = max(change, abs(best - v[state])), best
            holds[block] -= 1
            work += 2 * width  # as slow as two, since each waits for the last
        else:
            for place in range(width):
                state = unsigned(first + place * stride)
                best = held_value = floor[state]
                choice, held = STOP, signed(policy[state])
                n_actions = signed(first_pair[state + ONE]) - signed(first_pair[state])
                for action in range(0 if pinned[state] else n_actions):
                    pair = unsigned(first_pair[state]) + unsigned(action)
                    value = pair_value(operator, rows, pair, v, -np.inf if action == held else best)
                    held_value = value if action == held else held_value
                    choice, best = (action if value > best else choice), max(best, value)
                policy[state] = choice if best > held_value + margin else held
                gain = max(gain, best - held_value)
                change, v[state] = max(change, abs(best - v[state])), best
                work += n_actions
            holds[block] = 0 if gain > change / 4 else HOLD_VISITS
        moved += change
        for k in range(reader_ptr[block], reader_ptr[block + ONE]):
            owed[readers[k]] += change
    return work, moved


@lean_kernel
def follow(
    operator: Operator,
    rows: Rows,
    first_pair: Indices,
    floor: Floats,
    folded: Mask,
    v: Floats,
    policy: Codes,
    copied: Codes,
    chain: Links,
    income: Floats,
) -> None:
    """Write the tangent at v of the policy's backup, as a compact chain and each state's income.

    `copied` holds the actions whose rows are in the chain already. Entering a state marked in
    `folded`, which may be empty, becomes an ending that pays the state's floor.
    """
    row_ptr, columns, weights, ending = chain
    size = unsigned(0)
    for state in range(unsigned(floor.size)):
        action = policy[state]
        in_place = copied[state] == action and row_ptr[state] == size
        copied[state], row_ptr[state] = action, size
        if action == STOP:
            ending[state], income[state] = 1.0, floor[state]
        elif in_place:
            size = unsigned(row_ptr[state + ONE])
        else:
            first, stop = unsigned(first_pair[state]), unsigned(first_pair[state + ONE])
            choice, ending[state] = (state, first, stop, first + unsigned(action)), 0.0
            size, income[state] = _tangent(operator, rows, choice, v, chain, size)
            for k in range(unsigned(row_ptr[state]), size if folded.size else unsigned(0)):
                if folded[columns[k]]:
                    income[state] += rows[4] * weights[k] * floor[columns[k]]
                    ending[state] += weights[k]
                    columns[k], weights[k] = state, 0.0
    row_ptr[floor.size] = size


@lean_kernel
def moments(rows: Rows, reward: Floats, v: Floats, means: Floats, variances: Floats) -> None:
    """Fill in each pair's mean of r + gamma·v(s') and, if there is room, its variance."""
    for pair in range(unsigned(means.size)):
        future = dot(rows[0], rows[1], rows[2], pair, v)
        means[pair] = rows[3][pair] + rows[4] * future
        if variances.size:
            variances[pair] = variance(rows, reward, pair, v, 1.0, future)[0]
