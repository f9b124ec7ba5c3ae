"""The Bellman backup of one pair, and the loops that apply it.

`v` has length 2S + 1 and is zero from S on (see `Outcomes`). With y = r + gamma·v(s'), a pair
seen n times is penalised by

    min(max(sqrt(cb·L·Var / n), 2·cb·L·H / n), H) + extra

where Var is that of y if `shares` is 1, and that of v(s') alone if it is 0. With no penalty
each kernel is compiled without it, which doubles its speed.
"""

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask, signed, unsigned
from rltab.core.jit import lean_kernel
from rltab.planning.linalg.locality import BLOCK_BITS
from rltab.planning.linalg.products import ONE, Links, dot

Rows = tuple[Indices, Indices, Floats, Floats, float]  # indptr, target, prob, pair_reward, gamma
# Outcome rewards, pair noise, pair counts, cb·L, H, extra, shares.
Penalty = tuple[Floats, Floats, Counts, float, float, float, float]

STOP = -1  # in place of an action: take the state's floor
HOLD_VISITS = 6


@lean_kernel
def _variance(
    rows: Rows, reward: Floats, pair: int, v: Floats, shares: float, future: float
) -> tuple[float, float, float]:
    """Return the variance and mean, over outcomes, of y or of v(s'); and v's weight in it."""
    indptr, target, prob, pair_reward, gamma = rows
    of_value = gamma if shares else 1.0
    mean, total = shares * pair_reward[pair] + of_value * future, 0.0
    for k in range(indptr[pair], indptr[pair + ONE]):
        gap = shares * reward[k] + of_value * v[target[k]] - mean
        total += prob[k] * gap * gap
    return total, mean, of_value


@lean_kernel
def _penalty(
    rows: Rows, penalty: Penalty, pair: int, v: Floats, future: float, enough: float
) -> tuple[float, float, float]:
    """Return b, and (mean, slope) such that b's gradient is prob·slope·(outcome - mean).

    If even the least that b can be is above `enough`, return that.
    """
    reward, noise, counts, weight, span, extra, shares = penalty
    if weight == 0:
        return extra, 0.0, 0.0
    weight /= counts[pair]
    least = 2 * weight * span
    if least >= span or least > enough:
        return min(least, span) + extra, 0.0, 0.0
    spread, mean, of_value = _variance(rows, reward, pair, v, shares, future)
    root = np.sqrt(weight * (spread + shares * noise[pair]))
    slope = of_value * weight / root if least < root < span else 0.0
    return min(max(root, least), span) + extra, mean, slope


@lean_kernel
def pair_value(rows: Rows, penalty: Penalty | None, pair: int, v: Floats, cutoff: float) -> float:
    """The Bellman backup of one pair: mean(y) - b, or -inf if it has no outcomes.

    If that is sure to be below `cutoff`, it may be replaced by a bound that is below too.
    """
    indptr, _, _, pair_reward, gamma = rows
    if indptr[pair] == indptr[pair + ONE]:
        return -np.inf
    future = dot(indptr, rows[1], rows[2], pair, v)
    mean = pair_reward[pair] + gamma * future
    if penalty is None:
        return mean
    return mean - _penalty(rows, penalty, pair, v, future, mean - cutoff)[0]


@lean_kernel
def backup(
    first_state: int,
    stop_state: int,
    rows: Rows,
    penalty: Penalty | None,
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
    n_actions = unsigned(q.size // floor.size)
    low, high, size, switches = np.inf, -np.inf, 0.0, 0
    for state in range(unsigned(first_state), unsigned(stop_state)):
        best = floor[state]
        if not pinned[state]:
            base, held = state * n_actions, policy[state]
            held_pair = choice = base + unsigned(max(held, 0))
            if near < np.inf:
                cutoff = max(best, pair_value(rows, penalty, held_pair, v, -np.inf)) - near
                for pair in range(base, base + n_actions):
                    value = q[pair] + rise
                    q[pair] = value = (
                        pair_value(rows, penalty, pair, v, cutoff) if value >= cutoff else value
                    )
                    choice, best = (pair if value > best else choice), max(best, value)
            else:
                for pair in range(base, base + n_actions):
                    q[pair] = value = pair_value(rows, penalty, pair, v, -np.inf)
                    choice, best = (pair if value > best else choice), max(best, value)
            if best > (floor[state] if held == STOP else q[held_pair]) + margin:
                policy[state] = np.int32(choice - base) if best > floor[state] else STOP
                switches += 1
        backed_up[state] = best
        change = best - v[state]
        low, high, size = min(low, change), max(high, change), max(size, abs(best))
    return low, high, size, switches


@lean_kernel
def sweep(
    backward: bool,
    rows: Rows,
    penalty: Penalty | None,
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
    n_actions = rows[3].size // floor.size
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
                    pair = state * unsigned(n_actions) + unsigned(policy[state])
                    best = pair_value(rows, penalty, pair, v, -np.inf)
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
                for action in range(0 if pinned[state] else n_actions):
                    pair = state * unsigned(n_actions) + unsigned(action)
                    value = pair_value(rows, penalty, pair, v, -np.inf if action == held else best)
                    held_value = value if action == held else held_value
                    choice, best = (action if value > best else choice), max(best, value)
                policy[state] = choice if best > held_value + margin else held
                gain = max(gain, best - held_value)
                change, v[state] = max(change, abs(best - v[state])), best
            holds[block] = 0 if gain > change / 4 else HOLD_VISITS
            work += width * n_actions
        moved += change
        for k in range(reader_ptr[block], reader_ptr[block + ONE]):
            owed[readers[k]] += change
    return work, moved


@lean_kernel
def follow(
    rows: Rows,
    penalty: Penalty | None,
    floor: Floats,
    v: Floats,
    policy: Codes,
    copied: Codes,
    chain: Links,
    income: Floats,
) -> None:
    """Copy the policy's rows into a compact chain. A penalty is replaced by its tangent at v.

    `copied` holds the actions whose rows are in the chain already.
    """
    indptr, target, prob, pair_reward, gamma = rows
    row_ptr, columns, weights, ending = chain
    n_states, size = floor.size, unsigned(0)
    n_actions = pair_reward.size // n_states
    for state in range(n_states):
        action = policy[state]
        in_place = copied[state] == action and row_ptr[state] == size
        copied[state], row_ptr[state] = action, size
        if action == STOP:
            ending[state], income[state] = 1.0, floor[state]
            continue
        pair = unsigned(state * n_actions + action)
        first, stop = indptr[pair], indptr[pair + ONE]
        if penalty is None:
            if in_place:
                size += unsigned(stop - first)
                continue
            cost = 0.0
        else:
            future = dot(indptr, target, prob, pair, v)
            cost, mean, slope = _penalty(rows, penalty, pair, v, future, np.inf)
        earned, ends = pair_reward[pair] - cost, 0.0
        for k in range(first, stop):
            weight = prob[k]
            if penalty is not None and slope:
                shares, value = penalty[6], v[target[k]]
                tilt = slope * (shares * penalty[0][k] + (gamma if shares else 1.0) * value - mean)
                earned += weight * tilt * value
                weight *= 1 - tilt / gamma
            goes_on = target[k] < n_states
            columns[size] = target[k] if goes_on else np.uint32(state)
            weights[size] = weight if goes_on else 0.0
            ends += 0.0 if goes_on else weight
            size += ONE
        ending[state], income[state] = ends, earned
    row_ptr[n_states] = size


@lean_kernel
def moments(rows: Rows, reward: Floats, v: Floats, means: Floats, variances: Floats) -> None:
    """Fill in each pair's mean of r + gamma·v(s') and, if there is room, its variance."""
    for pair in range(unsigned(means.size)):
        future = dot(rows[0], rows[1], rows[2], pair, v)
        means[pair] = rows[3][pair] + rows[4] * future
        if variances.size:
            variances[pair] = _variance(rows, reward, pair, v, 1.0, future)[0]
