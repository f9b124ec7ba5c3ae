"""What a Markov chain does in the long run, whatever its classes and periods.

Each closed class is cut open at one state, its home. A round trip from there gives the class's
stationary distribution and gain (Puterman, Markov Decision Processes, 1994, appendix A).
"""

import numpy as np
from numpy.typing import ArrayLike

from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.policy import Policy, as_policy
from rltab.planning.chain import Chain
from rltab.planning.evaluation import effective_probs
from rltab.planning.operators.problem import as_model


class LongRun:
    """A chain's closed classes, and `within`, each one's stationary distribution."""

    def __init__(self, chain: Chain) -> None:
        classes = chain.closed_classes()
        self.chain, self.is_closed = chain, classes >= 0
        self.members = np.flatnonzero(self.is_closed)
        self.group = np.unique(classes[self.members], return_inverse=True)[1]
        # A trip from a rare state would be too long to compute, so each home is a common one.
        visits = chain.visits(self.is_closed.astype(float), 1 - 1e-9)[self.members]
        order = np.lexsort((-visits, self.group))
        self.is_home = np.zeros(len(classes), bool)
        self.is_home[self.members[order[np.diff(self.group[order], prepend=-1) > 0]]] = True
        self.trips = chain.stopped_in(self.is_home)
        leaving = chain.transposed().step(self.is_home.astype(float))
        visits = self.trips.visits(leaving, 1.0)[self.members]
        self.within = visits / np.bincount(self.group, visits)[self.group]

    def distribution(self, start: Floats) -> Floats:
        """Return the long-run share of steps in each state: start·P*."""
        arrivals = self.trips.visits(start, 1.0) * self.is_home
        shares = np.zeros(len(start))
        shares[self.members] = self._class_sums(arrivals[self.members]) * self.within
        return shares

    def mean(self, values: Floats) -> Floats:
        """Return the long-run mean of `values` from each state: P*·values."""
        means = np.zeros(len(values))
        means[self.members] = self._class_sums(self.within * values[self.members])
        if self.is_closed.all() or not self.is_closed.any():
            return means
        if not self.chain.ending.any() and not self.group.any():
            return np.full(len(values), means[self.members[0]])
        return self.chain.stopped_in(self.is_closed).values(means, 1.0)

    def gain_and_bias(self, reward: Floats) -> tuple[Floats, Floats]:
        """Return g = P*·r, and the h with g + h = r + P·h and P*·h = 0."""
        gain = self.mean(reward)
        relative = self.trips.values((reward - gain) * ~self.is_home, 1.0)
        return gain, relative - self.mean(relative)

    def _class_sums(self, terms: Floats) -> Floats:
        return np.asarray(np.bincount(self.group, terms)[self.group], float)


def stationary_distribution(mdp: MDP | Log, policy: Policy | ArrayLike) -> Floats:
    """Return the long-run share of steps that a policy spends in each state, from the start.

    It is the limit of the mean of start·Pᵗ over t, so it exists for periodic chains too. The shares
    sum to the chance that the episode never ends.
    """
    model = as_model(mdp)
    if (aligned := as_policy(policy, model)).schedule is not None:
        raise InputError("a plan for a horizon has no long run; solve with no horizon")
    chain = Chain.of_policy(model, effective_probs(model, aligned))
    return LongRun(chain).distribution(model.start)
