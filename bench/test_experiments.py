"""The sweep against the same procedure in NumPy, and the cost of counting as a log grows."""

import numpy as np
import pytest

import rltab
from bench.numpy_sweep import numpy_sweep
from bench.scale import measure
from rltab.envs import FrozenLake, epsilon_greedy
from rltab.offline.learners.pessimistic import CB_GRID

SIZES, RUNS = tuple(range(25, 2000, 20)), 2  # evenly spread, as in the reference study


@pytest.mark.parametrize("percent", [0, 60, 80])
@pytest.mark.large(percent=[0, 80])
def test_sweep(race, percent):
    lake = FrozenLake()
    optimal = rltab.solve(lake.mdp)
    policy = epsilon_greedy(lake, optimal, 1 - percent / 100)
    log = rltab.simulate(lake, policy, episodes=2000, seed=0)

    def ours():
        found = rltab.sweep(log, lake, episodes=SIZES, runs=RUNS, cb=0.05, seed=1, threads=1)
        sides = (found.naive, found.pessimistic)
        scores = [[side["value_error"], side["mean_return"]] for side in sides]
        return found.cb, np.transpose(scores, (2, 3, 0, 1))

    def peer():
        cbs = tuple(sorted({*CB_GRID, 0.05}))
        return numpy_sweep(
            log, lake.mdp, optimal.V, sizes=SIZES, runs=RUNS, cbs=cbs, gamma=0.99, seed=1
        )

    wanted = peer()

    def check(answer):
        np.testing.assert_array_equal(answer[0], wanted[0])
        np.testing.assert_allclose(answer[1], wanted[1], atol=1e-5)

    case = f"lake, {percent}% optimal, {len(SIZES) * RUNS} cells"
    race("sweep, one thread", case, ours, {"NumPy": peer}, check)


@pytest.mark.large
def test_counting_parquet_in_pieces(benchmark):
    """`python -m bench.scale` goes on to 200 million rows."""
    small = measure(4)["estimate_model"]
    large = benchmark.pedantic(measure, (20,), rounds=1)["estimate_model"]
    benchmark.extra_info.update(small=small, large=large)
    for run in (small, large):
        each = 1e9 * run["seconds"] / run["rows"]
        print(f"{run['rows']:,} rows: {each:.0f} ns a row, peak {run['peak'] / 1e9:.2f} GB")
    assert large["peak"] < 2e9
