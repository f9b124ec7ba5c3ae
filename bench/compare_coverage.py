"""How often the intervals of `rltab.compare` hold the true aggregates.

    python -m bench.compare_coverage

Every cell is a distribution on a grid, so the true percentiles are sums, and the true aggregate
comes from a dense solve of their game. Each data set is drawn from a problem of its own.
"""

import argparse
import time

import numpy as np

import rltab
from tests.experiments.comparison import plain

GRID = np.linspace(-12, 12, 4001)
INTERVALS = ("adjusted", "bootstrap", "pbp-t", "pbp")


def bell(mean, spread=1.0):
    density = np.exp(-0.5 * ((GRID - np.expand_dims(mean, -1)) / np.expand_dims(spread, -1)) ** 2)
    return density / density.sum(axis=-1, keepdims=True)


def skills(rng, n, m):
    """Algorithms differ overall, and from one environment to the next."""
    return rng.normal(0, 0.8, (n, 1)) + rng.normal(0, 0.5, (n, m))


def normal(rng):
    return bell(skills(rng, 4, 6))


def failing(rng):
    """Spreads differ, and up to a fifth of a cell's trials fail, all with the least score."""
    fails = rng.uniform(0, 0.2, (4, 6, 1))
    spread = np.exp(rng.uniform(-2, 0.5, (4, 6)))
    return (1 - fails) * bell(skills(rng, 4, 6), spread) + fails * (GRID[0] == GRID)


def duel(rng):
    """Two algorithms on one environment, often far apart."""
    return bell(np.array([[0], [rng.uniform(0, 3)]]))


def identical(rng):
    return bell(np.zeros((4, 6)))


def suite(rng):
    """Many environments, and two leaders that are nearly equal."""
    means = np.sort(skills(rng, 4, 26), axis=0)
    means[-2] = means[-1] + rng.normal(0, 0.05, 26)
    return bell(means)


def binary(rng):
    """Each trial succeeds or fails."""
    success = 1 / (1 + np.exp(-1.5 * skills(rng, 3, 4)))[..., None]
    return success * (GRID[-1] == GRID) + (1 - success) * (GRID[0] == GRID)


KINDS = (normal, failing, duel, identical, suite, binary)


def true_aggregate(chances):
    beaten = chances.cumsum(axis=-1) - chances / 2
    return plain.aggregate(np.einsum("ijx,kjx->ijk", chances, beaten).round(12))


def draw(rng, chances, trials):
    """Return an array (trials, environments) for each algorithm."""
    return {
        f"a{i}": np.transpose([rng.choice(GRID, trials, p=cell) for cell in row])
        for i, row in enumerate(chances)
    }


def judge(rng, kind, trials, intervals):
    """Return for each interval: whether all held, the mean width, and the share of pairs apart."""
    chances = kind(rng)
    truth, found = true_aggregate(chances), []
    result = rltab.compare(draw(rng, chances, trials), interval=intervals, resamples=RESAMPLES)
    for name in intervals:
        low, high = result.intervals[name].T
        holds = np.all((low <= truth + 1e-9) & (truth - 1e-9 <= high))
        apart = 2 * (low > high[:, None]).sum() / (len(low) * (len(low) - 1))
        found.append((holds, (high - low).mean(), apart))
    return found


RESAMPLES = 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--datasets", type=int, default=100, help="for each kind and size")
    parser.add_argument("--trials", type=int, nargs="+", default=[5, 10, 100, 1000])
    parser.add_argument("--intervals", nargs="+", default=INTERVALS)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(
        f"| Kind | Trials | {' | '.join(args.intervals)} |\n|---|--:|{'--:|' * len(args.intervals)}"
    )
    for place, kind in enumerate(KINDS):
        for trials in args.trials:
            rng = np.random.default_rng([args.seed, place, trials])
            found = [judge(rng, kind, trials, args.intervals) for _ in range(args.datasets)]
            cells = (f"{a:.0%} · {b:.2f} · {c:.0%}" for a, b, c in np.mean(found, axis=0))
            print(f"| {kind.__name__} | {trials:,} | {' | '.join(cells)} |", flush=True)
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
