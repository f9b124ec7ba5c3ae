"""A counted model that has a row only for the state-action pairs that the log holds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask, frozen
from rltab.core.caching import cached_property
from rltab.core.estimated import EstimatedMDP, discounted_steps
from rltab.core.graph import thin_loops
from rltab.core.labels import Labels
from rltab.core.policy import Policy
from rltab.planning.chain import Chain
from rltab.planning.operators import kernels
from rltab.planning.operators.problem import padded


class Pairs(NamedTuple):
    """Pairs in order of state and action, and their outcomes. The folds of a log share them.

    State s has the pairs `first[s]:first[s + 1]`, and pair p the outcomes
    `indptr[p]:indptr[p + 1]`. A `target` past the last state is an ending.

    If the pairs are by step, a state here is one of the log's states, `origin`, at one `step`.
    """

    first: Counts
    state: Codes
    action: Codes
    indptr: Indices
    target: Indices
    origin: Codes
    step: Codes | None = None

    @property
    def n_states(self) -> int:
        return len(self.origin)

    def by_state(self, values: Floats | Mask) -> Floats:
        """Sum a value of each pair within its state."""
        return np.bincount(self.state, values, len(self.origin))  # type: ignore[return-value]

    def outcome_pairs(self) -> Codes:
        return np.repeat(np.arange(len(self.state), dtype=np.int32), np.diff(self.indptr))

    def argmax(self, values: Floats) -> Counts:
        """Return each state's first pair of the greatest value, or -1 if it has none."""
        most = np.full(self.n_states, -np.inf)
        np.maximum.at(most, self.state, values)
        (tops,) = np.nonzero((values == most[self.state]) & (values > -np.inf))
        best = np.full(self.n_states, -1)
        best[self.state[tops[::-1]]] = tops[::-1]
        return best

    def chances(self, policy: Policy, step: int = 0) -> Floats:
        """Return the chance that a policy gives each pair, at `step` or at the pair's own."""
        if policy.mixture is not None:
            return policy.mixture[self.origin[self.state], self.action]
        if policy.schedule is None:
            actions = policy.actions[self.origin]
        else:
            actions = policy.schedule[step if self.step is None else self.step, self.origin]
        return (actions[self.state] == self.action).astype(float)


@dataclass(frozen=True, eq=False, kw_only=True)
class PairModel:
    """What some rows show of the `pairs`. A pair or an outcome may have no row among them.

    `mass` is the weight of a pair's rows, and `effective` is Kish's (Σw)² / Σw² of their weights.
    """

    pairs: Pairs
    counts: Floats
    mass: Floats
    effective: Floats
    prob: Floats  # by outcome
    reward: Floats
    pair_reward: Floats
    pair_ending: Floats
    pair_noise: Floats  # the variance of rewards about their outcomes' means
    start: Floats
    n_starts: int | None  # the episodes that showed the start distribution; None if it was given
    terminal: Mask
    labels: Labels  # of the log's states

    @classmethod
    def of(cls, mdp: EstimatedMDP) -> PairModel:
        """View a model that has a row for every pair."""
        (n_states, n_actions), outcomes, log = mdp.counts.shape, mdp.outcomes, mdp.log
        state, action = np.divmod(np.arange(mdp.counts.size, dtype=np.int32), n_actions)
        first, origin = np.arange(n_states + 1) * n_actions, np.arange(n_states, dtype=np.int32)
        counts = mdp.counts.ravel().astype(float)
        model = cls(
            pairs=Pairs(frozen(first), state, action, outcomes.indptr, outcomes.target, origin),
            counts=counts, mass=counts, effective=counts, prob=outcomes.prob,
            reward=outcomes.reward, pair_reward=outcomes.pair_reward,
            pair_ending=outcomes.pair_ending, pair_noise=outcomes.pair_noise, start=mdp.start,
            n_starts=log.n_episodes if log is not None and log.given_start is None else None,
            terminal=mdp.terminal, labels=mdp.state_labels,
        )  # fmt: skip
        vars(model)["unvisited"] = mdp.unvisited
        return model

    @cached_property
    def n_transitions(self) -> int:
        return round(self.counts.sum())

    @cached_property
    def seen(self) -> Mask:
        return self.counts > 0

    @cached_property
    def state_counts(self) -> Floats:
        return self.pairs.by_state(self.counts)

    @cached_property
    def behaviour_policy(self) -> Floats:
        """Each pair's share of its state's rows."""
        return self.counts / np.maximum(self.state_counts, 1)[self.pairs.state]

    @cached_property
    def unvisited(self) -> Mask:
        """States with no row, and loops that seem closed only because they were seldom seen."""
        empty = (self.state_counts == 0) & ~self.terminal
        return empty | self.thin_loops(self.logged_chain, self.behaviour_policy)

    @cached_property
    def live(self) -> Mask:
        return ~(self.terminal | self.unvisited)

    @cached_property
    def logged_chain(self) -> Chain:
        return self.chain(self.behaviour_policy)

    def less(self, charge: Floats) -> PairModel:
        """Return the model in which each pair pays a known charge."""
        reward = frozen(self.reward - charge[self.pairs.outcome_pairs()])
        return replace(
            self, reward=reward, pair_reward=frozen(self.pair_reward - charge * self.seen)
        )

    def chain(self, chances: Floats) -> Chain:
        """Return the Markov chain of a chance for each pair."""
        pairs = self.pairs
        return Chain.of_pairs(pairs.first, pairs.indptr, pairs.target, self.prob, chances)

    def evidence(self, chances: Floats) -> Floats:
        """Return the rows that each state's moves rest on."""
        return self.pairs.by_state(self.counts * (chances > 0))

    def thin_loops(self, chain: Chain, chances: Floats) -> Mask:
        rows = (self.evidence(chances) * (chain.ending == 0)).astype(np.int64)
        arrays = (frozen(array.view()) for array in (chain.indptr, chain.columns, rows))
        return thin_loops(*arrays, self.n_transitions)  # type: ignore[call-arg,arg-type]

    def backup(self, V: Floats, gamma: float) -> Floats:
        """Return each pair's mean of r + γV(s′)."""
        return self._moments(V, gamma, np.empty(0))

    def moments(self, V: Floats, gamma: float) -> tuple[Floats, Floats]:
        """Return each pair's mean and variance of r + γV(s′)."""
        variances = np.empty(len(self.counts))
        return self._moments(V, gamma, variances), variances + self.pair_noise

    def _moments(self, V: Floats, gamma: float, variances: Floats) -> Floats:
        means, (indptr, target) = np.empty(len(self.counts)), self.pairs[3:5]
        rows = indptr, target, self.prob, self.pair_reward, float(gamma)
        kernels.moments(rows, self.reward, padded(V), means, variances)
        return means

    def mean_value(self, gamma: float, horizon: int | None) -> Floats | float:
        """Return the value of earning the mean reward, and ending as often as the log does.

        It stands in for an unvisited state's value. By step, it uses each step's own means.
        """
        if self.pairs.step is None:
            reward, ending = self._mean_step
            return reward * discounted_steps(gamma * (1 - ending), horizon) if reward else 0.0
        step, values = self.pairs.step[self.pairs.state], [0.0]
        rows, rewards, endings = (
            np.bincount(step, self.counts * each, self.pairs.step.max() + 1)[::-1]
            for each in (1, self.pair_reward, self.pair_ending)
        )
        for count, reward, ending in zip(rows, rewards, endings, strict=True):
            values.append((reward + gamma * (count - ending) * values[-1]) / max(count, 1))
        return np.array(values[::-1])[self.pairs.step]

    @cached_property
    def _mean_step(self) -> tuple[float, float]:
        share = self.counts / max(self.n_transitions, 1)
        return float((share * self.pair_reward).sum()), float((share * self.pair_ending).sum())
