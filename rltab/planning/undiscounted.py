"""Gamma = 1 as a shortest-path problem.

A state that can go on for ever earning nothing gets a floor of 0, so it may stop instead.
Then some optimal policy ends, and the search stays among policies that do.
"""

from dataclasses import replace

import numpy as np

from rltab.core.arrays import Codes, Floats, Mask
from rltab.core.errors import InfiniteValueError
from rltab.core.mdp import MDP
from rltab.planning import reach
from rltab.planning.chain import Chain
from rltab.planning.kernels import STOP
from rltab.planning.problem import Problem

REMEDY = "use a gamma below 1 or a horizon"


def not_finite(mdp: MDP, state: int, reason: str) -> InfiniteValueError:
    return InfiniteValueError(
        f"with gamma = 1 the value of state {mdp.state_labels[int(state)]!r} is not finite: "
        f"{reason}; {REMEDY}"
    )


def net_rewards(mdp: MDP) -> Floats:
    """Return each pair's mean reward, as exactly 0 where its outcomes cancel to within rounding."""
    outcomes = mdp.outcomes
    largest = max(outcomes.reward.max(initial=0), -outcomes.reward.min(initial=0))
    rewards = outcomes.pair_reward.copy()
    for pair in np.flatnonzero((rewards != 0) & (np.abs(rewards) < 1e-15 * largest)):
        own = outcomes.reward[outcomes.indptr[pair] : outcomes.indptr[pair + 1]]
        rewards[pair] *= abs(rewards[pair]) >= 1e-15 * np.abs(own).max()
    return rewards


class ShortestPath:
    """A problem with gamma = 1, and the rules that keep its policies ending."""

    def __init__(self, problem: Problem) -> None:
        mdp = self.mdp = problem.mdp
        self.usable = (mdp.available & ~problem.pinned[:, None]).ravel()
        self.idle = np.zeros_like(self.usable)  # pairs that can earn nothing for ever
        if not problem.is_penalised:
            self.idle = self.usable & (mdp.outcomes.pair_ending == 0) & (net_rewards(mdp) == 0)
            links = reach.incoming(*mdp.outcomes[:2], self.idle, mdp.n_states)
            reach.keep_closed(*links, mdp.n_states, self.idle)
        self.can_idle = self.idle.reshape(mdp.R.shape).any(axis=1)
        floor = np.where(self.can_idle, np.maximum(problem.floor, 0.0), problem.floor)
        self.problem = replace(problem, floor=floor)

    def first_policy(self) -> Codes:
        """Return a policy that surely ends or stops."""
        policy = np.full(self.mdp.n_states, STOP, np.int32)
        stuck = self._head_for_end(self.usable, np.isfinite(self.problem.floor), policy)
        if stuck.any():
            reason = "from there the episode cannot end, and its rewards never stop"
            raise not_finite(self.mdp, stuck.argmax(), reason)
        return policy

    def _head_for_end(self, chosen: Mask, sinks: Mask, policy: Codes) -> Mask:
        """Steer the states that can end by chosen pairs, and mark those that cannot."""
        indptr, target, prob = self.mdp.outcomes[:3]
        distance = reach.distances(indptr, target, chosen, sinks)
        reach.head_for_end(indptr, target, prob, self.problem.counts, chosen, distance, policy)
        return distance[:-1] < 0

    def false_loops(self, chain: Chain, income: Floats) -> Mask:
        """Mark the loops that an improved policy never leaves, unless one truly gains for ever."""
        classes = chain.closed_classes()
        inside = classes >= 0
        if self.problem.is_penalised or not (income[inside] > 0).any():
            return inside
        # A loop gains if a round trip from one of its states does.
        homes = np.flatnonzero(inside)[np.unique(classes[inside], return_index=True)[1]]
        stops = ~inside
        stops[homes] = True
        trips = chain.stopped_in(stops)
        net, gross = (
            (earned + chain.step(trips.values(earned * ~stops, 1.0)))[homes]
            for earned in (income, np.abs(income))
        )
        if (gains := net > 1e-9 * gross).any():
            reason = "a policy can loop through it for ever, gaining reward each time round"
            raise not_finite(self.mdp, homes[gains.argmax()], reason)
        return inside

    def prefer_ending(self, actions: Codes, V: Floats, q: Floats, tie: float) -> None:
        """Break ties toward ending: a loop can look as good as the way out, yet never collects."""
        problem = self.problem
        tight = self.usable & (q.reshape(self.mdp.R.shape) >= V[:, None] - tie).ravel()
        sinks = problem.pinned | (V <= problem.least_q + tie) & ~tight.reshape(len(V), -1).any(1)
        if (stuck := self._head_for_end(tight, sinks, actions)).any():
            resting = stuck & (V <= problem.floor + tie)
            idling = resting & self.can_idle
            actions[idling] = self.idle.reshape(self.mdp.R.shape)[idling].argmax(axis=1)
            self._head_for_end(tight, ~stuck | resting, actions)
