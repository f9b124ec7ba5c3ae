"""When a kernel runs uncompiled, and when and where it is compiled."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from rltab.core import numba_internals
from rltab.core.first_run import pacing, workers

COUNT = """
@kernel
def count(x, n):
    for _ in range(n):
        x[0] += 1
"""


@pytest.fixture
def restart(monkeypatch):
    """Return what makes this process as good as new, with so many cores."""

    def restart(cores=1):
        monkeypatch.setattr(pacing, "_has_had_job", False)
        monkeypatch.setattr(pacing, "_accounts", {})
        for module in pacing, workers:
            monkeypatch.setattr(module, "core_count", lambda: cores)

    monkeypatch.delenv("RLTAB_INTERPRET")
    restart()
    return restart


def test_only_small_work_in_a_first_job_runs_uncompiled(kernels, restart):
    small, large, x = kernels(COUNT).count, kernels(COUNT).count, np.zeros(1)
    with pacing.job():
        small(x, 10)
        large(x, 10**8)
    assert (x[0], len(small.signatures), len(large.signatures)) == (10**8 + 10, 0, 1)
    with pacing.job():
        small(x, 10)
    assert small.signatures


def test_many_small_calls_add_up(kernels, restart):
    count, x = kernels(COUNT).count, np.zeros(1)
    with pacing.job():
        for _ in range(10_000):
            count(x, 1000)
    assert (x[0], len(count.signatures)) == (10**7, 1)


def test_runs_add_up(kernels, restart):
    count, x, runs = kernels(COUNT).count, np.zeros(1), 0
    while not count.signatures:
        restart()
        with pacing.job():
            count(x, 20_000)
        assert (runs := runs + 1) < 5000
    assert runs > 1


def test_a_real_error_is_the_machine_codes(kernels, restart):
    f = kernels("@kernel\ndef f(x):\n    x[0] += 1\n    raise KeyError('no')").f
    with pacing.job(), pytest.raises(KeyError, match="no"):
        f(x := np.zeros(1))
    assert x[0] == 1


def test_another_core_compiles_what_a_first_job_ran(kernels, restart, monkeypatch):
    started, python = [], workers.python
    monkeypatch.setattr(
        workers, "python", lambda *a, **k: started.append(python(*a, **k)) or started[-1]
    )
    count, x = kernels(COUNT).count, np.zeros(1)
    restart(cores=2)
    with pacing.job():
        count(x, 1)
    assert [worker.wait(120) for worker in started] == [0]
    assert numba_internals.is_cached(count, numba_internals.signature_of(count, (x, 1)))
    count(x, 1)
    assert (x[0], sum(count.stats.cache_hits.values())) == (2, 1)


def test_a_job_goes_on_without_workers(kernels, restart, monkeypatch):
    monkeypatch.setattr(sys, "executable", "no such program")
    count, x = kernels(COUNT).count, np.zeros(1)
    restart(cores=2)
    with pacing.job():
        pacing.foresee(lambda: count(np.zeros(1), 1))
        count(x, 10**8)
    assert x[0] == 10**8


@pytest.mark.parametrize("words", [["lake"], ["--episodes", "500"]])
def test_a_first_run_compiles_little_and_prints_what_a_later_one_does(words, tmp_path):
    def demo(**variables):
        command = [sys.executable, "-m", "rltab", "demo", *words, "--json"]
        env = os.environ | variables
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True)

    cold = demo(NUMBA_CACHE_DIR=str(tmp_path), RLTAB_INTERPRET="1", RLTAB_THREADS="1")
    assert "verdict" in json.loads(cold.stdout)
    assert cold.stdout == demo().stdout
    assert cold.stderr.splitlines() in ([], ["rltab: compiling kernels; later runs skip this"])
    assert len(list(tmp_path.glob("*/*.nbi"))) < 15  # of over 50 for the lake
