"""Policy iteration in one kernel, for models so small that a call from Python outweighs a round."""

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask
from rltab.core.jit import kernel
from rltab.planning.linalg.dense import solve_densely
from rltab.planning.linalg.rounding import HUGE, rounding_unit
from rltab.planning.operators.expectation import Operator, Rows
from rltab.planning.operators.kernels import STOP, backup, follow
from rltab.planning.operators.problem import greedy_actions

ROUNDS = 30


@kernel
def dense_policy_iteration(
    operator: Operator,
    rows: Rows,
    first_pair: Indices,
    floor: Floats,
    pinned: Mask,
    action: Codes,
    counts: Counts,
    ceiling: Floats,
    least_q: float,
    tie: float,
    is_linear: bool,
    longest_row: int,
    V: Floats,
    actions: Codes,
    residuals: Floats,
) -> tuple[int, float, float]:
    """Run policy iteration from V, for gamma below 1 and a round for each of the `residuals`.

    Leave V one backup on, and `actions` greedy, where `tie` is relative to the size of the values.
    Return the number of rounds, a bound on the error, and that size. A `ceiling` may be empty, but
    not None, which would cost another compilation.
    """
    n, (indptr, _, prob, pair_reward, gamma) = floor.size, rows
    v, q, policy = np.zeros(2 * n + 1), np.zeros(pair_reward.size), np.empty(n, np.int32)
    chain = (
        np.empty(n + 1, np.uint32),
        np.empty(prob.size, np.uint32),
        np.empty(prob.size),
        np.empty(n),
    )
    size, rounds, switches = 0.0, 0, 0
    for state in range(n):
        v[state], policy[state] = V[state], STOP
    unit, first = rounding_unit(longest_row), n - n  # a literal 0 would compile the backup again
    while True:
        for state in range(ceiling.size):
            v[state] = max(min(v[state], ceiling[state]), floor[state])
        low, high, size, switches = backup(
            first, n, operator, rows, first_pair, floor, pinned, v, 0.0, unit * size, np.inf, q,
            policy, V,
        )  # fmt: skip
        residuals[rounds] = residual = max(high, -low)
        size = max(size, operator.scale)
        rounds += 1
        is_stable = rounds > 1 and not switches and is_linear
        if is_stable or residual <= 4 * unit * size or size >= HUGE or rounds == residuals.size:
            break
        for state in range(n):
            actions[state] = STOP  # so that every row is copied
        follow(operator, rows, first_pair, floor, pinned[:0], v, policy, actions, chain, V)
        solve_densely(chain, gamma, V, v)
    near = max(tie, 4 * unit) * size
    greedy_actions(q, V, first_pair, action, indptr, counts, pinned, least_q, near, actions)
    return rounds, (gamma * residual + unit * size) / (1 - gamma), size
