"""Comparing algorithms, against NumPy with a dense solve and against rliable, on one thread.

rliable does not import beside pandas 3, so it gets an environment of its own:

    python3 -m venv rliable && rliable/bin/pip install rliable==1.2.0 'pandas<3'
    RLTAB_RLIABLE=rliable/bin/python python -m bench compare

It is timed in CPU seconds, and rltab by the clock.
"""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import rltab
from bench.numpy_compare import NumpyBootstrap
from rltab.core import resampling
from rltab.experiments.compare import bootstrap, game
from rltab.experiments.compare.percentiles import Percentiles

PAPER = 11, 15, 10_000


def synthetic(n, m, trials):
    rng = np.random.default_rng(0)
    return rng.normal(0, 0.5, (n, 1, 1)) + rng.normal(
        rng.normal(0, 0.5, (n, m, 1)), 1, (n, m, trials)
    )


def compared(scores, **settings):
    return rltab.compare({f"a{i}": row.T for i, row in enumerate(scores)}, **settings)


@pytest.fixture
def one_thread():
    rltab.set_threads(1)
    with threadpool_limits(1):
        yield
    rltab.set_threads(None)


def test_resample(race, one_thread):
    """rltab's time includes its sorting. NumPy's does not, and is scaled up from its best one."""
    resamples, cells = 256, synthetic(*PAPER)
    found, peer = compared(cells, resamples=100), NumpyBootstrap(cells)
    scores, rng = found.scores, np.random.default_rng(0)

    # Given the same resample, the two agree to rounding.
    half, _ = Percentiles(scores).of(np.ones(1, np.uint64), "half")
    tallies = resampling.tallies_of(scores.sizes.T.ravel(), np.ones(1, np.uint64))
    counts = tallies.reshape(PAPER[1], PAPER[0], -1).swapaxes(0, 1).astype(int)
    same = game.aggregate(half, game.equilibrium_weights(half))[0]
    np.testing.assert_allclose(same, peer.aggregate(counts), atol=1e-9)

    drawn, seconds = [], []
    for _ in range(12):
        started = time.perf_counter()
        drawn.append(peer.aggregate(peer.counts(rng)))
        seconds.append(time.perf_counter() - started)

    def ours():
        return bootstrap.resample(scores, found.analysis.z, ["bootstrap"], "half", resamples, 0)

    def check(answer):
        mean, spread = answer.plain.mean(axis=0), answer.plain.std(axis=0)
        assert (np.abs(np.mean(drawn, axis=0) - mean) < spread).all()  # 3.4 standard errors
        assert 0.5 < np.mean(np.std(drawn, axis=0) / spread) < 1.5

    case = f"11 x 15 x 10,000, {resamples} resamples"
    race("aggregate bootstrap, one thread", case, ours, {"NumPy": resamples * min(seconds)}, check)


@pytest.mark.large(resamples=[200])
@pytest.mark.parametrize(("shape", "resamples"), [(PAPER, 200), ((6, 26, 5), 2000)], ids=str)
def test_interquartile_mean(race, one_thread, tmp_path, shape, resamples):
    if not (python := os.environ.get("RLTAB_RLIABLE")):
        pytest.skip("set RLTAB_RLIABLE to the Python that has rliable")
    np.save(file := tmp_path / "scores.npy", cells := synthetic(*shape))
    command = [python, Path(__file__).with_name("rliable_peer.py"), file, str(resamples)]
    seconds, answer = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    value, low, high = np.transpose(answer)

    def check(found):
        np.testing.assert_allclose(found[:, 0], value, rtol=1e-9)
        errors = np.abs(found[:, 1:] - np.c_[low, high]) / (high - low)[:, None]
        assert errors.max() < 4 / np.sqrt(resamples)  # four standard errors of such a difference

    def ours():
        rows = [list(row) for row in np.sort(cells)]  # as `compare` holds them
        return bootstrap.interquartile_means(rows, 0.05, resamples, 0)

    case = f"{' x '.join(f'{size:,}' for size in shape)}, {resamples:,} resamples"
    race("interquartile mean, one thread", case, ours, {"rliable": seconds}, check)


@pytest.mark.large
@pytest.mark.parametrize("interval", ["bootstrap", "adjusted", "pbp-t", "pbp"])
def test_the_whole_comparison(benchmark, capsys, interval):
    """On every thread. "bootstrap" draws the paper's 10,000 resamples, and "adjusted" 2,000."""
    cells = synthetic(*PAPER)
    compared(cells[:2, :2, :5], interval=interval)  # compiles
    found = benchmark.pedantic(compared, (cells,), {"interval": interval}, rounds=1)
    with capsys.disabled():
        print(f"\n{interval} at 11 x 15 x 10,000: {benchmark.stats.stats.min:.1f} s")
    frame = found.to_frame()
    assert (frame["high"] - frame["low"]).between(0.001, 0.5).all()
