"""Policy iteration in one kernel, for models so small that a call from Python outweighs a round."""

import numpy as np

from rltab.core.arrays import Codes, Floats, Mask, signed
from rltab.core.jit import kernel
from rltab.planning.linalg.dense import solve_densely
from rltab.planning.linalg.rounding import HUGE, rounding_unit
from rltab.planning.operators.kernels import STOP, Penalty, Rows, backup, follow
from rltab.planning.operators.problem import greedy_actions

ROUNDS = 30


@kernel
def dense_policy_iteration(
    rows: Rows,
    penalty: Penalty,
    floor: Floats,
    pinned: Mask,
    ceiling: Floats,
    least_q: float,
    tie: float,
    V: Floats,
    actions: Codes,
    residuals: Floats,
) -> tuple[int, float, float]:
    """Run policy iteration from V, for gamma below 1 and a round for each of the `residuals`.

    Leave V one backup on, and `actions` greedy, where `tie` is relative to the size of the values.
    Return the number of rounds, a bound on the error, and that size. A `ceiling` may be empty and a
    penalty have no weight, but neither may be None, which would cost another compilation.
    """
    n, (indptr, _, prob, pair_reward, gamma) = floor.size, rows
    counts, weight, span = penalty[2], penalty[3], penalty[4]
    v, q, policy = np.zeros(2 * n + 1), np.zeros(pair_reward.size), np.empty(n, np.int32)
    chain = (
        np.empty(n + 1, np.uint32),
        np.empty(prob.size, np.uint32),
        np.empty(prob.size),
        np.empty(n),
    )
    longest, size, rounds, switches = 0, 0.0, 0, 0
    for pair in range(q.size):
        longest = max(longest, signed(indptr[pair + 1]) - signed(indptr[pair]))
    for state in range(n):
        v[state], policy[state] = V[state], STOP
    unit, first = rounding_unit(longest), n - n  # a literal 0 would compile the backup again
    while True:
        for state in range(ceiling.size):
            v[state] = max(min(v[state], ceiling[state]), floor[state])
        low, high, size, switches = backup(
            first, n, rows, penalty, floor, pinned, v, 0.0, unit * size, np.inf, q, policy, V
        )
        residuals[rounds] = residual = max(high, -low)
        size = max(size, span)
        rounds += 1
        is_stable = rounds > 1 and not switches and weight == 0
        if is_stable or residual <= 4 * unit * size or size >= HUGE or rounds == residuals.size:
            break
        for state in range(n):
            actions[state] = STOP  # so that every row is copied
        follow(rows, penalty, floor, v, policy, actions, chain, V)
        solve_densely(chain, gamma, V, v)
    greedy_actions(q, indptr, counts, pinned, least_q, max(tie, 4 * unit) * size, actions)
    return rounds, (gamma * residual + unit * size) / (1 - gamma), size
