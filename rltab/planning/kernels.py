"""The Bellman backup of one pair, and the loops that apply it.

They share a file because Numba's cache does not follow calls across files. `v` has length
2S + 1 and is zero from S on (see `Outcomes`). `bernstein` is (cb·L, H, extra, shares): with
y = r + gamma·v(s'), a pair seen n times is penalised by

    min(max(sqrt(cb·L·Var / n), 2·cb·L·H / n), H) + extra

where Var is that of y if `shares` is 1, and that of v(s') alone if it is 0. No penalty
applies where H is 0.
"""

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask
from rltab.core.jit import inline, kernel

Bernstein = tuple[float, float, float, float]
NO_PENALTY: Bernstein = (0.0, 0.0, 0.0, 1.0)
STOP = -1  # in place of an action: take the state's floor
BLOCK_BITS = 4


@inline
def _expected(first: int, stop: int, target: Indices, prob: Floats, v: Floats) -> float:
    total = 0.0
    for k in range(first, stop):
        total += prob[k] * v[target[k]]
    return total


@inline
def _variance(
    first: int,
    stop: int,
    target: Indices,
    prob: Floats,
    reward: Floats,
    v: Floats,
    of_reward: float,
    of_value: float,
    mean: float,
) -> float:
    total = 0.0
    for k in range(first, stop):
        gap = of_reward * reward[k] + of_value * v[target[k]] - mean
        total += prob[k] * gap * gap
    return total


@kernel
def _penalty(
    first: int,
    stop: int,
    target: Indices,
    prob: Floats,
    reward: Floats,
    v: Floats,
    gamma: float,
    mean_reward: float,
    future: float,
    noise: float,
    count: int,
    bernstein: Bernstein,
) -> tuple[float, float, float]:
    """Return b, and (base, slope) such that b's gradient is prob·slope·(outcome - base)."""
    weight, span, extra, shares = bernstein
    weight /= count
    least = 2 * weight * span
    if least >= span:
        return span + extra, 0.0, 0.0
    of_value = gamma if shares else 1.0
    mean = shares * mean_reward + of_value * future
    spread = _variance(first, stop, target, prob, reward, v, shares, of_value, mean)
    root = np.sqrt(weight * (spread + shares * noise))
    if least < root < span:
        return root + extra, mean, of_value * weight / root
    return min(max(root, least), span) + extra, 0.0, 0.0


@kernel
def backup(
    first_state: int,
    stop_state: int,
    indptr: Indices,
    target: Indices,
    prob: Floats,
    reward: Floats,
    pair_reward: Floats,
    pair_noise: Floats,
    counts: Counts,
    floor: Floats,
    pinned: Mask,
    gamma: float,
    bernstein: Bernstein,
    v: Floats,
    rise: float,
    margin: float,
    near: float,
    q: Floats,
    policy: Codes,
    backed_up: Floats,
) -> tuple[float, float, float, int]:
    """Back up some states. Return the least and greatest change, the largest size, the switches.

    On entry `q + rise` bounds each action's value from above, so an action that cannot come
    within `near` of the best is skipped and keeps that bound. The policy switches only for a
    gain above `margin`, so that ties cannot make it cycle.
    """
    n_actions = q.size // floor.size
    low, high, size, switches = np.inf, -np.inf, 0.0, 0
    for state in range(first_state, stop_state):
        held = policy[state]
        best = held_value = floor[state]
        choice = STOP
        # The held action goes first: it is usually still the best, and so rules out the most.
        for turn in range(0 if pinned[state] else n_actions):
            action = turn if held <= 0 or turn > held else (held if turn == 0 else turn - 1)
            pair = np.uint64(state * n_actions + action)
            value = q[pair] + rise
            if value >= best - near:
                first, stop = indptr[pair], indptr[pair + np.uint64(1)]
                future = _expected(first, stop, target, prob, v)
                value = pair_reward[pair] + gamma * future if stop > first else -np.inf
                if bernstein[1] > 0 and stop > first:
                    value -= _penalty(
                        first, stop, target, prob, reward, v, gamma, pair_reward[pair], future,
                        pair_noise[pair], counts[pair], bernstein,
                    )[0]  # fmt: skip
                if value > best:
                    best, choice = value, action
            if action == held:
                held_value = value
            q[pair] = value
        if best > held_value + margin:
            policy[state] = choice
            switches += 1
        backed_up[state] = best
        change = best - v[state]
        low, high, size = min(low, change), max(high, change), max(size, abs(best))
    return low, high, size, switches


@kernel
def sweep(
    backward: bool,
    indptr: Indices,
    target: Indices,
    prob: Floats,
    reward: Floats,
    pair_reward: Floats,
    pair_noise: Floats,
    counts: Counts,
    floor: Floats,
    pinned: Mask,
    gamma: float,
    bernstein: Bernstein,
    v: Floats,
    margin: float,
    policy: Codes,
    reader_ptr: Counts,
    readers: Indices,
    owed: Floats,
    threshold: float,
) -> tuple[int, float]:
    """Back up, in place, each block of states that is owed more change than `threshold`.

    Return the number of states backed up, and the sum of the blocks' changes.
    """
    n_actions = pair_reward.size // floor.size
    work, moved = 0, 0.0
    for turn in range(owed.size):
        block = owed.size - 1 - turn if backward else turn
        if owed[block] <= threshold:
            continue
        owed[block] = change = 0.0
        base = block << BLOCK_BITS
        width = min(1 << BLOCK_BITS, floor.size - base)
        work += width
        for place in range(width):
            state = np.uint64(base + (width - 1 - place if backward else place))
            best = held_value = floor[state]
            choice, held = STOP, policy[state]
            for action in range(0 if pinned[state] else n_actions):
                pair = state * np.uint64(n_actions) + np.uint64(action)
                first, stop = indptr[pair], indptr[pair + np.uint64(1)]
                if stop > first:
                    future = _expected(first, stop, target, prob, v)
                    value = pair_reward[pair] + gamma * future
                    if bernstein[1] > 0:
                        value -= _penalty(
                            first, stop, target, prob, reward, v, gamma, pair_reward[pair], future,
                            pair_noise[pair], counts[pair], bernstein,
                        )[0]  # fmt: skip
                    held_value = value if action == held else held_value
                    choice = action if value > best else choice
                    best = max(best, value)
            if best > held_value + margin:
                policy[state] = choice
            change = max(change, abs(best - v[state]))
            v[state] = best
        moved += change
        for k in range(reader_ptr[block], reader_ptr[block + 1]):
            owed[readers[k]] += change
    return work, moved


@kernel
def follow(
    indptr: Indices,
    target: Indices,
    prob: Floats,
    reward: Floats,
    pair_reward: Floats,
    pair_noise: Floats,
    counts: Counts,
    floor: Floats,
    pinned: Mask,
    gamma: float,
    bernstein: Bernstein,
    v: Floats,
    policy: Codes,
    copied: Codes,
    row_ptr: Indices,
    columns: Indices,
    weights: Floats,
    ending: Floats,
    income: Floats,
) -> None:
    """Copy the policy's rows into a compact chain. A penalty is replaced by its tangent at v.

    `copied` holds the actions whose rows are in the chain already.
    """
    n_states = floor.size
    n_actions = pair_reward.size // n_states
    size = np.uint64(0)
    for state in range(n_states):
        action = policy[state]
        in_place = copied[state] == action and row_ptr[state] == size
        copied[state], row_ptr[state] = action, size
        if action == STOP:
            ending[state], income[state] = 1.0, floor[state]
            continue
        pair = state * n_actions + action
        first, stop = indptr[pair], indptr[pair + 1]
        if in_place and bernstein[1] == 0:
            size += np.uint64(stop - first)
            continue
        earned, base, slope = pair_reward[pair], 0.0, 0.0
        if bernstein[1] > 0:
            future = _expected(first, stop, target, prob, v)
            cost, base, slope = _penalty(
                first, stop, target, prob, reward, v, gamma, earned, future,
                pair_noise[pair], counts[pair], bernstein,
            )  # fmt: skip
            earned -= cost
        ends = 0.0
        for k in range(first, stop):
            weight = prob[k]
            if slope:
                shares, value = bernstein[3], v[target[k]]
                tilt = slope * (shares * reward[k] + (gamma if shares else 1.0) * value - base)
                earned += weight * tilt * value
                weight *= 1 - tilt / gamma
            goes_on = target[k] < n_states
            columns[size] = target[k] if goes_on else np.uint32(state)
            weights[size] = weight if goes_on else 0.0
            ends += 0.0 if goes_on else weight
            size += np.uint64(1)
        ending[state], income[state] = ends, earned
    row_ptr[n_states] = size


@kernel
def variances(
    indptr: Indices,
    target: Indices,
    prob: Floats,
    reward: Floats,
    v: Floats,
    gamma: float,
    q: Floats,
) -> Floats:
    """Return each pair's variance of r + gamma·v(s') over its outcomes, whose mean is q."""
    spread = np.empty(q.size)
    for pair in range(q.size):
        first, stop = indptr[pair], indptr[pair + 1]
        spread[pair] = _variance(first, stop, target, prob, reward, v, 1.0, gamma, q[pair])
    return spread
