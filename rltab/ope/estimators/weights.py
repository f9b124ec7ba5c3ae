"""The one pass over episodes that every importance-weighted estimator shares."""

from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Mask, frozen, unsigned
from rltab.core.caching import cached_property
from rltab.core.errors import InputError
from rltab.core.jit import lean_kernel
from rltab.core.limits import check_dense
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.core.threads import parallel_map, spans
from rltab.ope.crossfit.rows import Rows
from rltab.ope.estimand import Estimand
from rltab.ope.intervals.analytic import dot
from rltab.planning.linalg.products import ONE, TWO

ROWS_PER_TASK = 200_000  # about half a millisecond, below which a thread costs more than it saves


class Tables(NamedTuple):
    """A target policy's chance and Q for each pair in turn, and V; for one step, or for each."""

    pairs: Floats
    V: Floats

    @classmethod
    def of(cls, chances: Floats, Q: Floats, V: Floats) -> "Tables":
        """Put each pair's chance beside its Q, so that a row reads one cache line."""
        return cls(np.stack((chances, Q), axis=-1).reshape(-1, 2 * Q.shape[-1]), np.atleast_2d(V))


class Weighted:
    """A log's episodes, weighted by how much likelier a policy makes them than logging did.

    After `walk`, each episode has: `terms`, its doubly robust sum; `returns`, its plain return;
    `final`, the product of its ratios; and `faded`, that product at a step drawn by the discount.
    With `by_row`, each row has its product so far and its Bellman residual as well.

    `propensity` is as logged if not given, or else each action's share in its state.
    """

    def __init__(
        self,
        log: Log,
        policy: Policy,
        estimand: Estimand,
        by_row: bool = False,
        propensity: Floats | None = None,
    ) -> None:
        if log.given_start is not None:
            raise InputError(
                "importance weights need episodes that begin at the start, but this log has loose "
                "transitions and a given start; use method='model'"
            )
        self.log, self.policy, self.estimand = log, policy, estimand
        self.steps = min(estimand.longest, estimand.horizon or estimand.longest)
        propensity = log.propensity if propensity is None else frozen(propensity)
        self.propensity = estimated_propensity(log) if propensity is None else propensity
        self._by_episode = np.empty((5, log.n_episodes))
        self.terms, self.returns, self.final, self.faded, self.first_value = self._by_episode
        self._by_row = np.zeros((2, len(log) if by_row else 0))
        self.row_weight, self.row_residual = self._by_row

    @property
    def layers(self) -> int:
        """The steps whose chances or values the walk may read."""
        return min(self.steps + 1, self.estimand.horizon or self.steps + 1)

    @cached_property
    def probs(self) -> Floats:
        return policy_by_step(self.policy, self.layers)

    def walk(self, Q: Floats | None = None) -> None:
        """Score every episode, with an (S, A) table of Q, or with none."""
        log = self.log
        Q = np.zeros((log.n_states, log.n_actions)) if Q is None else Q
        layers = len(self.probs)
        tables = Tables(np.empty((layers, 2 * Q.size)), np.empty((layers, log.n_states)))
        _side_by_side(self.probs, Q, *tables)
        self.walk_with(tables, np.arange(log.n_episodes))

    def walk_with(self, tables: Tables, episodes: Counts, rows: Rows | None = None) -> None:
        """Score some episodes. The tables are for every pair, or else for those of `rows`."""
        log, estimand = self.log, self.estimand
        places = (log.state, None, log.next_state)
        if rows is not None:
            places = (rows.state, rows.pair, rows.following)  # type: ignore[assignment]
        last_layer = unsigned(len(tables.V) - 1) if len(tables.V) > 1 else None
        by_row = self._by_row if self._by_row.size else None

        def score(span: tuple[int, int]) -> float:
            return _walk(
                *places, log.action, log.reward, log.terminated, self.propensity, log.offsets,
                episodes[span[0] : span[1]], *tables, last_layer, estimand.gamma,
                estimand.horizon or len(log) + 1, self._by_episode, by_row,
            )  # fmt: skip

        n_rows = len(log) * len(episodes) // log.n_episodes
        sizes = parallel_map(score, spans(len(episodes), n_rows // ROWS_PER_TASK))
        if not sum(sizes) < 1e150:  # so that squares are finite
            raise InputError(
                "importance weights overflow on episodes this long; use method='model'"
            )


def policy_by_step(policy: Policy, steps: int) -> Floats:
    """Return the chances as (1, S, A), or with a layer for each step of a plan."""
    if policy.schedule is None:
        return policy.probs[None]
    check_dense(steps * policy.probs.size, "weighting a plan", "use method='model'")
    return frozen(np.array([policy.probs_at(step) for step in range(steps)]))


def pair_of(log: Log) -> Counts:
    return log.state.astype(np.int64) * log.n_actions + log.action


def estimated_propensity(log: Log) -> Floats:
    """Return, for each row, its action's share of the rows in its state."""
    _, pair, counts = np.unique(pair_of(log), return_inverse=True, return_counts=True)
    return frozen(counts[pair] / np.bincount(log.state)[log.state])


def effective_size(weights: Floats) -> float:
    """Return (Σw)² / Σw²."""
    if (largest := weights.max()) == 0:
        return 0.0
    scaled = weights / largest
    return float(scaled.sum()) ** 2 / dot(scaled, scaled)


@lean_kernel
def _side_by_side(probs: Floats, Q: Floats, pairs: Floats, V: Floats) -> None:
    """Do as `Tables.of` does for dense tables, and fill in V."""
    for layer in range(len(V)):
        place = unsigned(0)
        for state in range(V.shape[1]):
            total = 0.0
            for action in range(Q.shape[1]):
                pairs[layer, place] = chance = probs[layer, state, action]
                pairs[layer, place + ONE] = value = Q[state, action]
                total, place = total + chance * value, place + TWO
            V[layer, state] = total


@lean_kernel
def _walk(
    state: Codes,
    pair: Codes | None,
    next_state: Codes,
    action: Codes,
    reward: Floats,
    terminated: Mask,
    propensity: Floats,
    offsets: Counts,
    episodes: Counts,
    pairs: Floats,
    V: Floats,
    last_layer: int | None,
    gamma: float,
    horizon: int,
    by_episode: Floats,
    by_row: Floats | None,
) -> float:
    """Sum V(s₀) + Σ γᵗ wₜ (r + γV(s′) − Q(s, a)), which is Jiang and Li's recursion unrolled.

    Return the size of the results.
    """
    width, size = unsigned(pairs.shape[1] // V.shape[1]), 0.0
    for episode in episodes:
        first = offsets[episode]
        steps = min(offsets[episode + 1] - first, horizon)
        stops = steps == horizon or terminated[first + steps - 1]
        total, final_row = V[0, state[first]], unsigned(first + steps - 1 if stops else -1)
        weight, discount, plain, faded, after, layer = 1.0, 1.0, 0.0, 0.0, 0.0, unsigned(0)
        for row in range(unsigned(first), unsigned(first + steps)):
            if pair is None:
                place = unsigned(state[row]) * width + unsigned(2 * action[row])
            else:
                place = unsigned(2 * pair[row])
            weight *= pairs[layer, place] / propensity[row]
            excess = reward[row] - pairs[layer, place + ONE]
            if last_layer is not None:
                layer = min(layer + ONE, last_layer)
            after = 0.0 if row == final_row else V[layer, unsigned(next_state[row])]
            residual, counted = excess + gamma * after, discount * weight
            total += counted * residual
            plain += discount * reward[row]
            faded += counted
            discount *= gamma
            if by_row is not None:
                by_row[0, row], by_row[1, row] = weight, residual
        by_episode[0, episode] = total
        by_episode[1, episode] = plain + discount * after
        by_episode[2, episode] = weight
        by_episode[3, episode] = (1 - gamma) * faded + discount * weight
        by_episode[4, episode] = V[0, state[first]]
        size += abs(total) + abs(plain) + weight + faded
    return size
