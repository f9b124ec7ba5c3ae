"""The one pass over episodes that every importance-weighted estimator shares."""

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Mask, frozen, unsigned
from rltab.core.errors import InputError
from rltab.core.jit import lean_kernel
from rltab.core.limits import check_dense
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.core.threads import parallel_map, spans
from rltab.ope.question import Question

ROWS_PER_TASK = 200_000


class Weighted:
    """A log's episodes, weighted by how much likelier a policy makes them than logging did.

    After `walk`, each episode has: `terms`, its doubly robust sum; `returns`, its plain return;
    `final`, the product of its ratios; and `faded`, that product at a step drawn by the discount.
    With `by_row`, each row has its product so far and its Bellman residual as well.
    """

    def __init__(self, log: Log, policy: Policy, question: Question, by_row: bool = False) -> None:
        if log.given_start is not None:
            raise InputError(
                "importance weights need episodes that begin at the start, but this log has loose "
                "transitions and a given start; use method='model'"
            )
        self.log, self.question = log, question
        self.steps = min(question.longest, question.horizon or question.longest)
        self.probs = policy_by_step(policy, min(self.steps + 1, question.horizon or self.steps + 1))
        self.propensity = estimated_propensity(log) if log.propensity is None else log.propensity
        self._by_episode = np.empty((5, log.n_episodes))
        self.terms, self.returns, self.final, self.faded, self.first_value = self._by_episode
        self._by_row = np.zeros((2, len(log) if by_row else 0))
        self.row_weight, self.row_residual = self._by_row

    def walk(self, Q: Floats | None = None, episodes: Counts | None = None) -> None:
        """Score some episodes, or all. `Q` is (1, S, A) or has a layer for each step."""
        log, question = self.log, self.question
        episodes = np.arange(log.n_episodes) if episodes is None else episodes
        Q = np.zeros((1, log.n_states, log.n_actions)) if Q is None else Q
        probs = self.probs
        if len(probs) > 1 and len(Q) > 1:
            Q = Q[: len(probs)]
        probs, Q = np.broadcast_arrays(probs, Q)
        pairs = np.empty((*Q.shape, 2))  # side by side, so that a row reads one cache line
        pairs[..., 0], pairs[..., 1] = probs, Q
        V = np.einsum("tsa,tsa->ts", probs, Q)

        def score(span: tuple[int, int]) -> float:
            return _walk(
                log.state, log.action, log.reward, log.next_state, log.terminated, self.propensity,
                log.offsets, episodes[span[0] : span[1]], pairs.reshape(len(V), -1), V,
                question.gamma, question.horizon or len(log) + 1, self._by_episode, self._by_row,
            )  # fmt: skip

        rows = len(log) * len(episodes) // log.n_episodes
        sizes = parallel_map(score, spans(len(episodes), rows // ROWS_PER_TASK))
        if not sum(sizes) < 1e150:  # so that squares are finite
            raise InputError(
                "importance weights overflow on episodes this long; use method='model'"
            )


def policy_by_step(policy: Policy, steps: int) -> Floats:
    """Return the chances as (1, S, A), or with a layer for each step of a plan."""
    if policy.schedule is None:
        return policy.probs[None]
    check_dense(steps * policy.probs.size, "weighting a plan", "use method='model'")
    return np.array([policy.probs_at(step) for step in range(steps)])


def pair_of(log: Log) -> Counts:
    return log.state.astype(np.int64) * log.n_actions + log.action


def estimated_propensity(log: Log) -> Floats:
    """Return, for each row, its action's share of the rows in its state."""
    pair = pair_of(log)
    counts = np.bincount(pair, minlength=log.n_states * log.n_actions).reshape(log.n_states, -1)
    return frozen((counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).ravel()[pair])


def effective_size(weights: Floats) -> float:
    """Return (Σw)² / Σw²."""
    if (largest := weights.max()) == 0:
        return 0.0
    return float((weights / largest).sum() ** 2 / np.square(weights / largest).sum())


@lean_kernel
def _walk(
    state: Codes,
    action: Codes,
    reward: Floats,
    next_state: Codes,
    terminated: Mask,
    propensity: Floats,
    offsets: Counts,
    episodes: Counts,
    pairs: Floats,
    V: Floats,
    gamma: float,
    horizon: int,
    by_episode: Floats,
    by_row: Floats,
) -> float:
    """Sum V(s₀) + Σ γᵗ wₜ (r + γV(s′) − Q(s, a)), which is Jiang and Li's recursion unrolled.

    `pairs` has each pair's chance and Q in turn. Return the size of the results.
    """
    last_layer, width, size = len(V) - 1, pairs.shape[1] // V.shape[1], 0.0
    for episode in episodes:
        first = offsets[episode]
        steps = min(offsets[episode + 1] - first, horizon)
        stops = steps == horizon or terminated[first + steps - 1]
        total = V[0, state[first]]
        weight, discount, plain, faded, after, layer = 1.0, 1.0, 0.0, 0.0, 0.0, unsigned(0)
        for step in range(steps):
            row = unsigned(first + step)
            place = state[row] * width + 2 * action[row]
            weight *= pairs[layer, unsigned(place)] / propensity[row]
            excess = reward[row] - pairs[layer, unsigned(place + 1)]
            if last_layer:
                layer = unsigned(min(step + 1, last_layer))
            after = 0.0 if stops and step == steps - 1 else V[layer, unsigned(next_state[row])]
            residual, counted = excess + gamma * after, discount * weight
            total += counted * residual
            plain += discount * reward[row]
            faded += counted
            discount *= gamma
            if by_row.size:
                by_row[0, row], by_row[1, row] = weight, residual
        by_episode[0, episode] = total
        by_episode[1, episode] = plain + discount * after
        by_episode[2, episode] = weight
        by_episode[3, episode] = (1 - gamma) * faded + discount * weight
        by_episode[4, episode] = V[0, state[first]]
        size += abs(total) + abs(plain) + weight + faded
    return size
