"""The chances with which to log more episodes, and the variance that the gain will then have.

With d the discounted visits to a state and action under the policy, d₀ the baseline's, σ² the
variance of an outcome and n the rows, the gain's variance is about Σ (d − d₀)²·σ² / n (Kallus and
Uehara, JMLR 21, 2020). Within a state, the chances that make it least are in proportion to
|d − d₀|·σ (Neyman, JRSS 97, 1934).

More rows may change the policy. So (d − d₀)² is averaged over which action will prove best, and an
action is tried as far as it is in doubt, in the states that the policy will visit.
"""

from dataclasses import dataclass

import numpy as np

from rltab.core.arrays import Floats, Mask
from rltab.core.caching import cached_property
from rltab.offline.design.cells import Cells
from rltab.ope.intervals.analytic import dot

AS_LOGGED = 0.1  # of each state's chances, so that no action of practice gets a huge weight
KEPT = 0.5  # the chance that the policy keeps its action, before the doubt is shared out
MISSED = 3.0  # an action that was due so many times in a state, and never taken, is not on offer
LEAST_CHANCE = 1e-3  # of an equal share; an action with less is not worth its weight
LEAST_SPREAD = 0.02  # of the noise: actions are taken to differ by at least this variance


@dataclass(frozen=True)
class Allocation:
    """A design for `n_episodes` logged in `cells`. If `is_weighted`, rows count 1 / propensity.

    The estimator multiplies weights over so many `steps`.
    """

    cells: Cells
    n_episodes: int
    is_weighted: bool
    steps: int

    @cached_property
    def chances(self) -> Floats:
        """The logging policy, (states, actions)."""
        cells, best = self.cells, self._chance_of_being_best
        need = np.sqrt(self._squares(KEPT))
        need += 1e-9 * (need.max() or 1) * best  # for states that nothing visits
        chances = (1 - AS_LOGGED) * _shares(need) + AS_LOGGED * cells.practice
        return _shares(chances * (chances >= LEAST_CHANCE / chances.shape[1]))

    def variances(self, more: Floats, kept: float) -> Floats:
        """Return the gain's variance after each number of `more` episodes.

        `kept` is the chance that the policy keeps an action, whatever the doubt about it.
        """
        cells, logged, size = self.cells, self._logged, self._squares(kept)
        state, action = np.nonzero((size > 0) & (cells.practice > 0) & (self.chances > 0))
        rows = np.maximum(cells.counts.sum(axis=1), 1)[state]
        reach = np.divide(self._visits, logged, np.ones(len(logged)), where=logged > 0)[state]
        old, new = cells.practice[state, action], self.chances[state, action]
        size = size[state, action] / rows

        def variance(episodes: float) -> float:
            added = episodes / self.n_episodes * reach  # rows of a state, for each that it has
            if self.is_weighted:
                return dot(size, (1 / old + added / new) / (1 + added) ** 2)
            return dot(size, 1 / (old + added * new))

        return np.array([variance(episodes) for episodes in more])

    @property
    def compounding(self) -> float:
        """The factor by which multiplying weights raises the variance: the mean of E[ρ²]ᵗ."""
        if self.steps < 2:
            return 1.0
        squares = self._chance_of_being_best / np.where(self.chances > 0, self.chances, np.inf)
        each = max(dot(self._visits, squares.sum(axis=1)) / self._visits.sum(), 1.0)
        return float(np.exp(np.minimum(np.arange(self.steps) * np.log(each), 50)).mean())

    def _squares(self, kept: float) -> Floats:
        """Return the mean of (d − d₀)²·σ², over the policies that may prove best."""
        cells, best = self.cells, self._chance_of_being_best
        usual = self._logged[:, None] * cells.practice if cells.rival is None else cells.rival
        visited = cells.wanted.any(axis=1, keepdims=True)
        best = best + kept * visited * (_shares(cells.wanted + ~visited) - best)
        visits = cells.visits(best)[:, None]
        return cells.noise * (best * (visits - usual) ** 2 + (1 - best) * usual**2)

    @cached_property
    def _visits(self) -> Floats:
        return self.cells.visits(self.chances)

    @cached_property
    def _logged(self) -> Floats:
        return self.cells.visits(self.cells.practice)

    @property
    def _on_offer(self) -> Mask:
        """Leave out what a state seems to forbid. If no state shows a choice, try everything."""
        cells = self.cells
        seen, rows = cells.counts > 0, cells.counts.sum(axis=1, keepdims=True)
        if seen.sum(axis=1).max() < 2:
            return np.ones(seen.shape, bool)
        if self.is_weighted:
            return seen | (cells.practice > 0)
        return seen | (rows * cells.counts.sum(axis=0) / rows.sum() < MISSED)

    @cached_property
    def _chance_of_being_best(self) -> Floats:
        """Share out each state by the odds that an action beats the leader, in a normal model.

        The advantages have a prior of mean 0, whose variance is fitted by the method of moments.
        """
        from scipy.special import ndtr

        cells, offered = self.cells, self._on_offer
        counts, seen = cells.counts, np.count_nonzero(cells.counts, axis=1)
        excess = (counts * cells.Q**2 / cells.noise).sum() - np.maximum(seen - 1, 0).sum()
        spread = max(excess / max(dot(counts, 1 - cells.practice), 1), LEAST_SPREAD)
        evidence = counts + 1 / spread
        mean, variance = (
            np.where(offered, cells.Q * counts / evidence, -np.inf),
            cells.noise / evidence,
        )
        leader = np.arange(len(mean)), mean.argmax(axis=1)
        beats = ndtr((mean - mean[leader][:, None]) / np.sqrt(variance + variance[leader][:, None]))
        return _shares(beats / (1 - beats))


def _shares(table: Floats) -> Floats:
    return table / table.sum(axis=1, keepdims=True)
