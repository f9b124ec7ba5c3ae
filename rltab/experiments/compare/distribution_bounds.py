"""Bounds on each cell's distribution, and what follows for its mean and its percentiles."""

import math
from collections.abc import Callable

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.threads import parallel_map
from rltab.experiments.compare.scores import Scores

TIE_SHARES = {"half": 0.5, "full": 1.0}


def dkw_width(trials: int, delta: float) -> float:
    """Return sqrt(log(2 / delta) / (2·trials)), by the Dvoretzky-Kiefer-Wolfowitz inequality.

    With chance 1 - delta, a sample's distribution function is everywhere that near the true one.
    """
    return math.sqrt(math.log(2 / delta) / (2 * trials))


def anderson_weights(trials: int, delta: float) -> Floats:
    """Return the lowest and the highest distribution in a sample's DKW band, as (2, trials + 2).

    They are chances for the lower bound, the sorted sample, and the upper bound. The mean of any
    rising function lies between its means under these two (Anderson, 1969).
    """
    width, seen = dkw_width(trials, delta), np.arange(trials + 1) / trials
    return np.diff(np.clip([seen + width, seen - width], 0, 1), prepend=0, append=1)


def mean_intervals(scores: Scores, delta: float) -> Floats:
    """Return intervals (algorithms, environments, 2) for the means, which all hold together.

    They are Anderson's (1969), with delta shared equally among the cells.
    """
    found, bounds = np.empty((*scores.shape, 2)), scores.bounds
    for place, cell in scores.cells():
        least, most = bounds[place[1]]
        weights = anderson_weights(len(cell), delta / scores.sizes.size)
        found[place] = (weights * np.r_[least, cell, most]).sum(axis=1).clip(least, most)
    return found


def dkw_percentiles(scores: Scores, delta: float, ties: str) -> Floats:
    """Return bounds (2, algorithms, environments, algorithms) on z that hold for any scores.

    A percentile is at least 0 and at most 1 wherever a score falls, so unknown bounds on the
    scores can stay infinite.
    """
    each, share = delta / scores.sizes.size, TIE_SHARES[ties]

    def bounds(own: Floats, rival: Floats, environment: int) -> Floats:
        least, most = scores.known[environment]
        points, width = np.r_[least, own, most], dkw_width(len(rival), each)
        shift = np.array([[-width], [width]])
        up_to, under = ((_seen(rival, points, side) + shift).clip(0, 1) for side in (True, False))
        up_to[:, points >= most], under[:, points <= least] = 1, 0
        band = share * up_to + (1 - share) * under
        found: Floats = (anderson_weights(len(own), each) * band).sum(axis=1)
        return found

    return _for_each_pair(scores, bounds)


def t_percentiles(scores: Scores, z: Floats, delta: float, ties: str, *, narrow: bool) -> Floats:
    """Return Student's bounds on z, with the variance of DeLong and others (1988).

    The `narrow` ones are as published: they leave out the rival's noise, and split delta over the
    cells and not over the percentiles.
    """
    from scipy.special import stdtrit

    share = TIE_SHARES[ties]

    def variance(own: Floats, rival: Floats, share: float) -> float:
        found = placement_values(own, rival, share)
        return float((found - found[0]).var(ddof=1)) / len(own)  # exactly 0 if all are equal

    def margins(own: Floats, rival: Floats, environment: int) -> Floats:
        trials = len(own) if narrow else min(len(own), len(rival))
        if trials == 1:
            return np.array([-1.0, 1.0])
        spread = variance(own, rival, share) + (0 if narrow else variance(rival, own, 1 - share))
        each = delta / (scores.sizes.size if narrow else z.size)
        found: Floats = np.array([1, -1]) * stdtrit(trials - 1, each / 2) * math.sqrt(spread)
        return found

    return _for_each_pair(scores, margins, z)


def placement_values(own: Floats, rival: Floats, share: float) -> Floats:
    """Return the percentile of each score among a rival's, with `share` of a win for a tie."""
    return share * _seen(rival, own, True) + (1 - share) * _seen(rival, own, False)


def _seen(cell: Floats, points: Floats, inclusive: bool) -> Floats:
    return cell.searchsorted(points, "right" if inclusive else "left") / len(cell)


def _for_each_pair(
    scores: Scores, ends: Callable[[Floats, Floats, int], Floats], centre: Floats | float = 0.0
) -> Floats:
    n, m = scores.shape
    found, own = np.zeros((2, n, m, n)), np.arange(n)

    def fill(j: int) -> None:
        for i, k in np.argwhere(own != own[:, None]):
            found[:, i, j, k] = ends(scores.cell(i, j), scores.cell(k, j), j)

    parallel_map(fill, range(m))
    found += centre
    found[:, own, :, own] = 0.5
    return found.clip(0, 1)
