"""How often the intervals of `rltab.compare` hold the true aggregates.

    python -m bench.compare_coverage

Every cell is a distribution on a grid, so the true percentiles are sums, and the true aggregate
comes from a dense solve of their game. Each data set is drawn from a problem of its own.
"""

import argparse
import time

import numpy as np

import rltab
from tests.experiments.compare import plain

GRID = np.linspace(-12, 12, 4001)
INTERVALS = ("adjusted", "bootstrap", "pbp-t", "pbp")
RESAMPLES = 1000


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


def crowd(rng):
    """Ten algorithms in five pairs of near twins, with a long lower tail."""
    means = np.repeat(skills(rng, 5, 4), 2, axis=0) + rng.normal(0, 0.1, (10, 4))
    return 0.85 * bell(means, 0.5) + 0.15 * bell(means - 3, 2.0)


def specialists(rng):
    """Each algorithm is best on environments of its own, and scores take a few values."""
    means = rng.normal(0, 0.3, (3, 9)) + 1.5 * (np.arange(9) % 3 == np.arange(3)[:, None])
    chances = bell(means) * (np.arange(len(GRID)) % 200 == 0)
    return chances / chances.sum(axis=-1, keepdims=True)


# The adjusted bootstrap was designed on the first six. The last two were written afterwards.
KINDS = (normal, failing, duel, identical, suite, binary, crowd, specialists)


def true_percentiles(chances):
    beaten = chances.cumsum(axis=-1) - chances / 2
    return np.einsum("ijx,kjx->ijk", chances, beaten).round(12)


def true_iqm(chances):
    middle = np.diff(chances.mean(axis=1).cumsum(axis=-1).clip(0.25, 0.75), prepend=0.25)
    return 2 * middle @ GRID


def draw(rng, chances, trials):
    """Return an array (trials, environments) for each algorithm."""
    return {
        f"a{i}": np.transpose([rng.choice(GRID, trials, p=cell) for cell in row])
        for i, row in enumerate(chances)
    }


def holds(ends, truth):
    return (ends[..., 0] <= truth + 1e-9) & (truth - 1e-9 <= ends[..., 1])


def judge(rng, kind, trials, intervals):
    """Return three figures for each interval, and then the coverage of rliable's two."""
    chances = kind(rng)
    z, found = true_percentiles(chances), []
    result = rltab.compare(draw(rng, chances, trials), interval=intervals, resamples=RESAMPLES)
    truth = plain.aggregate(z)
    for ends in result.intervals.values():
        low, high = ends.T
        apart = 2 * (low > high[:, None]).sum() / (len(low) * (len(low) - 1))
        found += [holds(ends, truth).all(), (high - low).mean(), apart]
    iqm, improvement = (result.analysis.part(name)[..., 1:] for name in ("iqm", "improvement"))
    pairs = holds(improvement, z.mean(axis=1))[np.triu_indices(len(z), 1)]
    return [*found, holds(iqm, true_iqm(chances)).mean(), pairs.mean()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--datasets", type=int, default=100, help="for each kind and size")
    parser.add_argument("--trials", type=int, nargs="+", default=[5, 10, 100])
    parser.add_argument("--intervals", nargs="+", default=INTERVALS)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print("All held · mean width · pairs told apart; then how often one interval held.\n")
    titles = [*args.intervals, "IQM", "improvement"]
    print(f"| Kind | Trials | {' | '.join(titles)} |\n|---|--:|{'--:|' * len(titles)}")
    for place, kind in enumerate(KINDS):
        for trials in args.trials:
            rng = np.random.default_rng([args.seed, place, trials])
            found = [judge(rng, kind, trials, args.intervals) for _ in range(args.datasets)]
            *joint, iqm, improvement = np.mean(found, axis=0)
            cells = [f"{a:.0%} · {b:.2f} · {c:.0%}" for a, b, c in np.reshape(joint, (-1, 3))]
            cells += [f"{iqm:.0%}", f"{improvement:.0%}"]
            print(f"| {kind.__name__} | {trials:,} | {' | '.join(cells)} |", flush=True)
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
