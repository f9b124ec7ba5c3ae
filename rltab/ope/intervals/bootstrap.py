"""The bootstrap by episode."""

from rltab.core.arrays import Floats
from rltab.core.resampling import percentile_interval, resampled_means
from rltab.ope.estimand import UNBOUNDED, Range

MAX_RESAMPLES = 10_000_000


def bootstrap_interval(
    terms: Floats, delta: float, resamples: int, seed: int, weights: Floats | None = None
) -> Range:
    """Return the percentile interval for the mean of `terms`, weighted if `weights` are given."""
    if weights is None:
        means = resampled_means(terms, resamples, seed)
    else:
        totals = resampled_means(weights, resamples, seed)
        means = resampled_means(weights * terms, resamples, seed)[totals > 0] / totals[totals > 0]
    if len(terms) < 2 or not len(means):
        return UNBOUNDED
    low, high = percentile_interval(means, delta)
    return float(low), float(high)
