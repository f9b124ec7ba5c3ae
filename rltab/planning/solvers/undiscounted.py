"""Gamma = 1 as a shortest-path problem.

A state that can go on for ever earning nothing gets a floor of 0, so it may stop instead.
Then some optimal policy ends, and the search stays among policies that do.
"""

from dataclasses import replace

import numpy as np

from rltab.core.arrays import Codes, Floats, Mask
from rltab.core.errors import InfiniteValueError
from rltab.core.estimated import EstimatedMDP
from rltab.core.mdp import MDP
from rltab.planning import reachability
from rltab.planning.chain import Chain
from rltab.planning.operators.kernels import STOP
from rltab.planning.operators.problem import Problem

GAINS = "a policy can loop through it for ever, gaining reward each time round"


def not_finite(mdp: MDP, state: int, reason: str) -> InfiniteValueError:
    """Return the error that names a state whose total reward has no limit."""
    where = " in the model counted from the log" if isinstance(mdp, EstimatedMDP) else ""
    return InfiniteValueError(
        f"with gamma = 1 the value of state {mdp.state_labels[int(state)]!r} is not finite{where}: "
        f"{reason}; use a gamma below 1 or a horizon"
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
        if problem.is_linear:
            rewards = net_rewards(mdp)
            costless = self._closed(self.usable & (mdp.outcomes.pair_ending == 0) & (rewards >= 0))
            self.idle = self._closed(costless & (rewards == 0))
            self._refuse_free_gains(costless, rewards > 0)
        self.can_idle = self.idle.reshape(mdp.R.shape).any(axis=1)
        floor = np.where(self.can_idle, np.maximum(problem.floor, 0.0), problem.floor)
        self.problem = replace(problem, floor=floor)

    def _closed(self, pairs: Mask) -> Mask:
        """Return those of the pairs that a policy can keep to for ever."""
        if pairs.any():
            links = reachability.incoming(*self.mdp.outcomes[:2], pairs, self.mdp.n_states)
            reachability.keep_closed(*links, self.mdp.n_states, pairs)
        return pairs

    def _refuse_free_gains(self, costless: Mask, pays: Mask) -> None:
        """Raise if a paying pair can be repeated for ever at no cost.

        Policy iteration would find such a loop too, but may first pass through policies that
        take too long to end to be evaluated.
        """
        while (costless & pays).any():
            from scipy.sparse.csgraph import connected_components

            mdp, pair = self.mdp, self.mdp.outcome_pairs()
            choices = costless.reshape(mdp.R.shape)
            links = Chain.of_policy(mdp, choices / mdp.n_actions).matrix()
            _, component = connected_components(links, connection="strong")
            arrival = mdp.outcomes.target[costless[pair]]
            pair = pair[costless[pair]]
            leaving = pair[component[pair // mdp.n_actions] != component[arrival]]
            if not leaving.size:
                raise not_finite(mdp, int((costless & pays).argmax()) // mdp.n_actions, GAINS)
            costless[leaving] = False
            costless = self._closed(costless)

    def first_policy(self) -> Codes:
        """Return a policy that surely ends or stops."""
        policy = np.full(self.mdp.n_states, STOP, np.int32)
        stuck = self._head_for_end(self.usable, np.isfinite(self.problem.floor), policy)
        if stuck.any():
            reason = "from there the episode cannot end, and its rewards never stop"
            raise not_finite(self.mdp, int(stuck.argmax()), reason)
        return policy

    def adopt_where_it_ends(self, actions: Codes, policy: Codes) -> None:
        """Put `actions` into a policy that ends, wherever they can reach an ending or a stop."""
        chosen = self.usable & (actions[:, None] == np.arange(self.mdp.n_actions)).ravel()
        self._head_for_end(chosen, policy == STOP, policy)

    def _head_for_end(self, chosen: Mask, sinks: Mask, policy: Codes) -> Mask:
        """Steer the states that can end by chosen pairs, and mark those that cannot."""
        indptr, target, prob = self.mdp.outcomes[:3]
        distance = reachability.distances(indptr, target, chosen, sinks)
        reachability.head_for_end(
            indptr, target, prob, self.problem.counts, chosen, distance, policy
        )
        return distance[:-1] < 0

    def false_loops(self, chain: Chain, income: Floats) -> Mask:
        """Mark the loops that an improved policy never leaves, unless one truly gains for ever."""
        classes = chain.closed_classes()
        inside = classes >= 0
        if not self.problem.is_linear or not (income[inside] > 0).any():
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
            raise not_finite(self.mdp, homes[gains.argmax()], GAINS)
        return inside

    def steer(self, actions: Codes, best: Mask, V: Floats, tie: float) -> Mask:
        """Pick among the (S, A) `best` actions so as to end. Mark the states that stop instead."""
        problem, chosen = self.problem, self.usable & best.ravel()
        floored = (problem.least_q + tie >= V) & ~chosen.reshape(best.shape).any(axis=1)
        stopping = problem.pinned | floored
        if (stuck := self._head_for_end(chosen, stopping, actions)).any():
            resting = stuck & (problem.floor + tie >= V)
            idling = resting & self.can_idle
            actions[idling] = self.idle.reshape(best.shape)[idling].argmax(axis=1)
            self._head_for_end(chosen, ~stuck | resting, actions)
            stopping |= resting
        return stopping
