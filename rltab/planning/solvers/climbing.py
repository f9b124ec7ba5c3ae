"""Improving a policy by trying only the actions near the one held.

Where actions are amounts, such as savings or an order, Q tends to have one peak, and a few trials
find it among thousands. Whether it does is tested on a sample of states. A peak that is missed
costs only time, since a full backup always has the last word.
"""

import numpy as np

from rltab.core.arrays import Codes, Floats, Indices, Mask, signed, unsigned
from rltab.core.jit import lean_kernel
from rltab.planning.operators.expectation import Operator, Rows
from rltab.planning.operators.kernels import STOP, pair_value

SAMPLE = 24  # states


@lean_kernel
def _peak(
    operator: Operator, rows: Rows, base: int, count: int, v: Floats, held: int, hint: int
) -> tuple[int, float, float]:
    """Climb from the better of two actions. Return the peak, its value and the held action's."""
    start = best = pair_value(operator, rows, unsigned(base + held), v, -np.inf)
    place, step, turns = held, 1, 0
    if hint != held and 0 <= hint < count:
        value = pair_value(operator, rows, unsigned(base + hint), v, best)
        place, best = (hint, value) if value > best else (held, best)
    while turns < 2:  # the step doubles on a gain and halves on a loss, until both sides lose
        trial, value = place + step, -np.inf
        if 0 <= trial < count:
            value = pair_value(operator, rows, unsigned(base + trial), v, best)
        if value > best:
            place, best, step, turns = trial, value, 2 * step, 0
        elif abs(step) > 1:
            step //= 2
        else:
            step, turns = -step, turns + 1
    return place, best, start


@lean_kernel
def climb(
    first_state: int,
    stop_state: int,
    operator: Operator,
    rows: Rows,
    first_pair: Indices,
    floor: Floats,
    pinned: Mask,
    v: Floats,
    margin: float,
    policy: Codes,
    backed_up: Floats,
) -> tuple[float, float, float, int]:
    """Do as `kernels.backup`, but climb from the held action or the last state's."""
    low, high, size, switches, hint = np.inf, -np.inf, 0.0, 0, -1
    for state in range(first_state, stop_state):
        best = floor[state]
        if policy[state] != STOP:
            base = signed(first_pair[state])
            count = signed(first_pair[state + 1]) - base
            hint, best, held = _peak(operator, rows, base, count, v, signed(policy[state]), hint)
            if best > held + margin:
                policy[state] = hint
                switches += 1
        backed_up[state] = best
        change = best - v[state]
        low, high, size = min(low, change), max(high, change), max(size, abs(best))
    return low, high, size, switches


@lean_kernel
def sampled_gains(
    operator: Operator, rows: Rows, first_pair: Indices, v: Floats, policy: Codes
) -> tuple[float, float]:
    """Return what a sample of states would gain by climbing, and by weighing every action."""
    climbed = possible = 0.0
    for turn in range(min(SAMPLE, 4 + policy.size // 64)):
        state = int((turn * 0.6180339887 + 0.3) % 1 * policy.size)  # in step with no grid
        if policy[state] != STOP:
            base = signed(first_pair[state])
            count, hint = signed(first_pair[state + 1]) - base, signed(policy[max(state - 1, 0)])
            _, best, held = _peak(operator, rows, base, count, v, signed(policy[state]), hint)
            climbed += best - held
            for pair in range(unsigned(base), unsigned(base + count)):
                best = max(best, pair_value(operator, rows, pair, v, best))
            possible += best - held
    return climbed, possible
