"""Scoring policies in a small held-out model, as `ope.course` and `ope.influence` do in any."""

from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Floats
from rltab.core.graph import thin_loops
from rltab.core.jit import kernel
from rltab.core.outcomes import Outcomes
from rltab.experiments.sweep.small_planning import Small
from rltab.ope.influence import accumulate, sum_of_squares
from rltab.planning.chain import mix, transpose
from rltab.planning.linalg.dense import solve_densely
from rltab.planning.operators.kernels import Links, moments
from rltab.planning.operators.moves import blend, keep_to_the_log


class Courses(NamedTuple):
    """A row for each policy: its moves, the chances that they make, its values and start value."""

    own: Floats
    rest: Floats
    probs: Floats
    V: Floats  # padded
    value: Floats


@kernel
def courses(model: Small, policies: Codes, gamma: float) -> Courses:
    count, n_states = policies.shape
    shape = n_states, model.counts.size // n_states
    found = Courses(
        np.zeros((count, *shape)), np.empty((count, n_states)), np.empty((count, *shape)),
        np.zeros((count, 2 * n_states + 1)), np.zeros(count),
    )  # fmt: skip
    counts, R = model.counts.reshape(shape), model.pair_reward.reshape(shape)
    live, income = ~(model.unvisited | model.terminal), np.empty(n_states)
    evidence = np.empty(n_states, np.int64)
    for place in range(count):
        own, rest, probs = found.own[place], found.rest[place], found.probs[place]
        for state in range(n_states):
            own[state, policies[place, state]] = 1.0
        keep_to_the_log(own, counts, live, own, rest)
        blend(own, rest, counts, R, probs, income, evidence)
        chain = _chain(model, probs)
        for state in range(n_states):
            evidence[state] *= chain[3][state] == 0
        trapped = thin_loops(chain[0], chain[1], evidence, model.rows)
        if trapped.any():
            for state in range(n_states):
                if trapped[state]:
                    own[state, policies[place, state]], rest[state] = 0.0, 1.0
            blend(own, rest, counts, R, probs, income, evidence)
            chain = _chain(model, probs)
        for state in range(n_states):
            income[state] = model.mean_value if model.unvisited[state] else income[state]
        solve_densely(chain, gamma, income, found.V[place])
        for state in range(n_states):
            found.value[place] += model.start[state] * found.V[place, state]
    return found


@kernel
def _chain(model: Small, probs: Floats) -> Links:
    return mix(model.indptr, model.target, model.prob, probs.reshape(-1), len(probs))


@kernel
def _visits(chain: Links, start: Floats, gamma: float) -> Floats:
    visits = np.empty(start.size)
    solve_densely(transpose(chain[0], chain[1], chain[2]), gamma, start, visits)
    return visits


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
        visits = _visits(_chain(model, found.probs[place]), model.start, gamma)
        accumulate(
            model.indptr, model.target, model.prob, model.reward, counts, found.own[place],
            found.rest[place], visits, V, gamma, low, high, by_outcome, by_pair[0],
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
    means, variances = np.empty(model.counts.size), np.empty(model.counts.size)
    rows = model.indptr, model.target, model.prob, model.pair_reward, gamma
    moments(rows, model.reward, V, means, variances)
    total = widest**2 / 4
    for pair in range(model.counts.size):
        total += model.counts[pair] * variances[pair]
    return total / (model.rows - model.pairs + 1)


@kernel
def totals(mdp: Outcomes, start: Floats, actions: Codes, gamma: float, tables: Floats) -> Floats:
    """Return a policy's expected discounted sum of each (S, A) table, in a small true model.

    With gamma = 1 and a loop that never ends, the sums mean nothing.
    """
    n_states, n_actions = tables.shape[1:]
    probs = np.zeros(n_states * n_actions)
    for state in range(n_states):
        probs[state * n_actions + actions[state]] = 1.0
    visits = _visits(mix(mdp.indptr, mdp.target, mdp.prob, probs, n_states), start, gamma)
    sums = np.zeros(len(tables))
    for place in range(len(tables)):
        for state in range(n_states):
            sums[place] += visits[state] * tables[place, state, actions[state]]
    return sums
