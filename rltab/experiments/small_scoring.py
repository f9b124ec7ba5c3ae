"""Scoring policies in a small held-out model, as `ope.course` and `ope.influence` do in any."""

from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Floats
from rltab.core.estimated import TRAP_TRANSITIONS
from rltab.core.graph import small_closed_classes
from rltab.core.jit import kernel
from rltab.core.outcomes import Outcomes
from rltab.experiments.small_planning import Small
from rltab.ope.influence import accumulate, sum_of_squares


class Courses(NamedTuple):
    """A row for each policy: its moves, values (padded), discounted visits and start value."""

    own: Floats
    rest: Floats
    V: Floats
    visits: Floats
    value: Floats


@kernel
def courses(model: Small, policies: Codes, gamma: float) -> Courses:
    count, n_states = policies.shape
    found = Courses(
        np.zeros((count, n_states, model.counts.size // n_states)), np.zeros((count, n_states)),
        np.zeros((count, 2 * n_states + 1)), np.zeros((count, n_states)), np.zeros(count),
    )  # fmt: skip
    for place in range(count):
        own, rest, V = found.own[place], found.rest[place], found.V[place]
        _moves(model, policies[place], own, rest)
        system = _system(model, own, rest, gamma, V)
        solve_both_ways(system, V, model.start, found.visits[place])
        for state in range(n_states):
            found.value[place] += model.start[state] * V[state]
    return found


@kernel
def _moves(model: Small, actions: Codes, own: Floats, rest: Floats) -> None:
    """Go on as logged in place of an unseen action, and in a loop that was seldom seen."""
    n_states, n_actions = own.shape
    indptr, columns = np.zeros(n_states + 1, np.uint32), np.empty(model.target.size, np.uint32)
    evidence, size = np.zeros(n_states, np.int64), 0
    for state in range(n_states):
        if not (model.silent[state] or model.terminal[state]):
            is_seen = model.counts[state * n_actions + actions[state]] > 0
            own[state, actions[state]], rest[state] = is_seen, not is_seen
            for action in range(n_actions):
                if action == actions[state] or not is_seen:
                    pair = state * n_actions + action
                    evidence[state] += model.counts[pair]
                    for k in range(model.indptr[pair], model.indptr[pair + 1]):
                        columns[size] = model.target[k]
                        size += 1
        indptr[state + 1] = size
    most = min(TRAP_TRANSITIONS, (model.rows - 1) // 2)
    trapped = small_closed_classes(indptr, columns, evidence, most)
    for state in range(n_states):
        if trapped[state]:
            own[state, actions[state]], rest[state] = 0.0, 1.0


@kernel
def _system(model: Small, own: Floats, rest: Floats, gamma: float, income: Floats) -> Floats:
    """Return I - gamma·P, and fill in each state's `income`."""
    n_states, n_actions = own.shape
    system = np.zeros((n_states, n_states))
    for state in range(n_states):
        system[state, state], rows = 1.0, 0
        if model.silent[state]:
            income[state] = model.mean_value
        for pair in range(state * n_actions, (state + 1) * n_actions):
            rows += model.counts[pair]
        for action in range(n_actions):
            pair = state * n_actions + action
            chance = own[state, action] + rest[state] * model.counts[pair] / max(rows, 1)
            if chance > 0:
                income[state] += chance * model.pair_reward[pair]
                for k in range(model.indptr[pair], model.indptr[pair + 1]):
                    if model.target[k] < n_states:
                        system[state, model.target[k]] -= gamma * chance * model.prob[k]
    return system


@kernel
def solve_both_ways(system: Floats, V: Floats, start: Floats, visits: Floats) -> None:
    """Turn income into values, and the start into visits. The diagonal dominates, so no pivots."""
    n = start.size
    for pivot in range(n):
        for row in range(pivot + 1, n):
            if system[row, pivot] != 0:
                factor = system[row, pivot] = system[row, pivot] / system[pivot, pivot]
                V[row] -= factor * V[pivot]
                for column in range(pivot + 1, n):
                    system[row, column] -= factor * system[pivot, column]
    for row in range(n):
        visits[row] = start[row]
        for earlier in range(row):
            visits[row] -= system[earlier, row] * visits[earlier]
        visits[row] /= system[row, row]
    for row in range(n - 1, -1, -1):
        for later in range(row + 1, n):
            V[row] -= system[row, later] * V[later]
            visits[row] -= system[later, row] * visits[later]
        V[row] /= system[row, row]


@kernel
def noise_of_lead(
    model: Small, found: Courses, first: int, second: int, gamma: float, whole: Small, starts: int
) -> tuple[float, float, float, float]:
    """Return the variance of a lead from the transitions and from the starts, and its jolts."""
    n_states = model.start.size
    by_outcome, by_pair = np.zeros(model.prob.size), np.zeros((3, model.counts.size))
    counts, spread = model.counts.reshape(found.own.shape[1:]), 0.0
    for turn, place in enumerate((first, second)):
        V = found.V[place]
        low, high = _targets(model, whole, V, gamma)
        spread = max(spread, _pooled_spread(model, V, gamma, high - low))
        accumulate(
            model.indptr, model.target, model.prob, model.reward, counts, found.own[place],
            found.rest[place], found.visits[place], V, gamma, low, high, by_outcome, by_pair[0],
            by_pair[1], by_pair[2], np.zeros(n_states),
        )  # fmt: skip
        if turn == 0:  # the sums end as second less first
            _negate(by_outcome)
            _negate(by_pair.reshape(-1))
    variance = sum_of_squares(model.indptr, model.prob, model.counts, by_outcome)
    down = up = of_starts = 0.0
    for pair in range(model.counts.size):
        variance += spread * by_pair[0, pair] ** 2
        down = max(down, by_pair[1, pair], by_pair[2, pair])
        up = max(up, -by_pair[1, pair], -by_pair[2, pair])
    lead = found.value[first] - found.value[second]
    for state in range(n_states):
        if model.start[state] > 0:
            gap = found.V[first, state] - found.V[second, state] - lead
            of_starts += model.start[state] * gap * gap / (starts - 1)
            down, up = max(down, -gap / starts), max(up, gap / starts)
    return variance, of_starts, down, up


@kernel
def _negate(values: Floats) -> None:
    for place in range(values.size):
        values[place] = -values[place]


@kernel
def _targets(model: Small, whole: Small, V: Floats, gamma: float) -> tuple[float, float]:
    """Return the range of a reward of the `whole` draw plus the discounted value after it."""
    least, most = np.inf, -np.inf
    for state in range(model.terminal.size):
        if not model.terminal[state]:
            least, most = min(least, V[state]), max(most, V[state])
    low, high = np.inf, -np.inf
    for k in range(whole.indptr[-1]):
        reward = whole.reward[k]
        if whole.target[k] < model.terminal.size:
            low, high = min(low, reward + gamma * least), max(high, reward + gamma * most)
        if whole.endings:
            low, high = min(low, reward), max(high, reward)
    return low, high


@kernel
def _pooled_spread(model: Small, V: Floats, gamma: float, widest: float) -> float:
    total = widest**2 / 4
    for pair in range(model.counts.size):
        mean = 0.0
        for k in range(model.indptr[pair], model.indptr[pair + 1]):
            mean += model.prob[k] * (model.reward[k] + gamma * V[model.target[k]])
        for k in range(model.indptr[pair], model.indptr[pair + 1]):
            gap = model.reward[k] + gamma * V[model.target[k]] - mean
            total += model.counts[pair] * model.prob[k] * gap * gap
    return total / (model.rows - model.pairs + 1)


@kernel
def totals(mdp: Outcomes, start: Floats, actions: Codes, gamma: float, tables: Floats) -> Floats:
    """Return a policy's expected discounted sum of each (S, A) table, in a small true model.

    With gamma = 1 and a loop that never ends, the sums mean nothing.
    """
    n_states, n_actions = tables.shape[1:]
    system, visits = np.zeros((n_states, n_states)), np.empty(n_states)
    for state in range(n_states):
        system[state, state], pair = 1.0, state * n_actions + actions[state]
        for k in range(mdp.indptr[pair], mdp.indptr[pair + 1]):
            if mdp.target[k] < n_states:
                system[state, mdp.target[k]] -= gamma * mdp.prob[k]
    solve_both_ways(system, np.zeros(n_states), start, visits)
    sums = np.zeros(len(tables))
    for place in range(len(tables)):
        for state in range(n_states):
            sums[place] += visits[state] * tables[place, state, actions[state]]
    return sums
