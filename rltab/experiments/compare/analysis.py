"""What is worked out from the scores, each part once and only when it is wanted."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rltab.core.arrays import Counts, Floats, frozen
from rltab.experiments.compare import bootstrap, distribution_bounds, game
from rltab.experiments.compare.percentiles import Percentiles
from rltab.experiments.compare.propagation import propagate
from rltab.experiments.compare.scores import Scores

INTERVALS = {
    "adjusted": "adjusted bootstrap",
    "bootstrap": "percentile bootstrap",
    "pbp-t": "PBP-t",
    "pbp": "PBP",
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords of `compare`, checked and with their defaults settled."""

    intervals: tuple[str, ...]
    delta: float
    ties: str
    narrow_t: bool
    normalise: bool
    resamples: int
    seed: int


@dataclass(frozen=True, eq=False)
class Analysis:
    """`found` holds the slow parts by name, so that a stored comparison need not repeat them."""

    scores: Scores
    settings: Settings
    found: dict[str, Floats] = field(default_factory=dict)

    @cached_property
    def _observed(self) -> tuple[Floats, Floats]:
        half, asked = Percentiles(self.scores).of(None, self.settings.ties)
        return frozen(half[0]), frozen(asked[0])

    @property
    def z(self) -> Floats:
        return self._observed[1]

    @cached_property
    def weights(self) -> Floats:
        return frozen(game.equilibrium_weights(self.z[None])[0])

    @cached_property
    def score(self) -> Floats:
        return frozen(game.aggregate(self.z, self.weights))

    def part(self, name: str) -> Floats:
        """Return an interval's ends, or the value and ends of "iqm" or "improvement"."""
        if name not in self.found:
            if name == "iqm":
                self.found[name] = self._interquartile_means()
            elif name.startswith("pbp"):
                self.found[name] = propagate(*self._percentile_bounds(name))
            else:
                self.found.update(self._bootstrap())
        return frozen(self.found[name])

    def _percentile_bounds(self, name: str) -> Floats:
        how = self.settings
        if name == "pbp":
            return distribution_bounds.dkw_percentiles(self.scores, how.delta, how.ties)
        return distribution_bounds.t_percentiles(
            self.scores, self.z, how.delta, how.ties, narrow=how.narrow_t
        )

    def _bootstrap(self) -> dict[str, Floats]:
        scores, how = self.scores, self.settings
        drawn = bootstrap.resample(scores, self.z, how.intervals, how.ties, how.resamples, how.seed)
        ends = bootstrap.improvement_interval(drawn.improvement, scores.sizes, how.delta)
        found = {"improvement": np.dstack([self._observed[0].mean(axis=1), ends])}
        if "bootstrap" in how.intervals:
            each = how.delta / scores.sizes.size
            found["bootstrap"] = bootstrap.percentile_interval(drawn.plain, each)
        if "adjusted" in how.intervals:
            found["adjusted"] = bootstrap.adjusted_interval(
                self.score, drawn, self.weights, scores.sizes, how.delta
            )
        return found

    def _interquartile_means(self) -> Floats:
        scores, how = self.scores, self.settings
        n, m = scores.shape
        least, most = (scores.bounds if how.normalise else np.tile([0.0, 1.0], (m, 1))).T
        span = np.where(most > least, most - least, 1)
        rows = [[(scores.cell(i, j) - least[j]) / span[j] for j in range(m)] for i in range(n)]
        found = bootstrap.interquartile_means(rows, how.delta, how.resamples, how.seed)
        found[scores.sizes.min(axis=1) == 1, 1:] = np.nan
        return found


def ranks(value: Floats, low: Floats, high: Floats) -> dict[str, Counts]:
    """Return each rank, from 1, and the best and worst that the intervals allow."""
    return {
        "rank": 1 + (value > value[:, None]).sum(axis=1),
        "best_rank": 1 + (low > high[:, None]).sum(axis=1),
        "worst_rank": len(value) - (high < low[:, None]).sum(axis=1),
    }
