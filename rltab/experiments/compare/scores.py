"""The scores of every algorithm on every environment, checked and sorted."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rltab.core.arrays import Counts, Floats, Mask, frozen


@dataclass(frozen=True, eq=False, kw_only=True)
class Scores:
    """A cell is one algorithm on one environment, and holds at least one finite score.

    `values` has the cells environment by environment, each sorted, so the order of a table's
    rows changes no result. `known` is (environments, 2), with infinities for unknown bounds.
    """

    algorithms: tuple[str, ...]
    environments: tuple[str, ...]
    sizes: Counts  # (algorithms, environments)
    values: Floats
    known: Floats

    def __post_init__(self) -> None:
        for array in (self.sizes, self.values, self.known):
            frozen(array)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.algorithms), len(self.environments)

    @cached_property
    def _stops(self) -> Counts:
        return self.sizes.T.cumsum().reshape(self.shape[::-1]).T

    def cell(self, algorithm: int, environment: int) -> Floats:
        """Return one algorithm's scores on one environment, in rising order."""
        stop = self._stops[algorithm, environment]
        return self.values[stop - self.sizes[algorithm, environment] : stop]

    def cells(self) -> Iterator[tuple[tuple[int, int], Floats]]:
        """Yield (algorithm, environment) and its scores, for every cell."""
        for algorithm, environment in np.ndindex(self.shape):
            yield (algorithm, environment), self.cell(algorithm, environment)

    def pooled(self, environment: int) -> Floats:
        """Return an environment's cells end to end."""
        stop = self._stops[-1, environment]
        return self.values[stop - self.sizes[:, environment].sum() : stop]

    @property
    def observed(self) -> Floats:
        """The least and the most scored on each environment."""
        return np.stack(
            [
                self.values[self._stops - self.sizes].min(axis=0),
                self.values[self._stops - 1].max(axis=0),
            ],
            axis=1,
        )

    @property
    def bounds(self) -> Floats:
        """The known bounds, with the observed ones for those that are not known."""
        return np.where(np.isfinite(self.known), self.known, self.observed)

    @property
    def unbounded(self) -> Mask:
        found: Any = np.isinf(self.known).any(axis=1)
        return found
