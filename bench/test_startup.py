"""A new process, from the import to a solved small model, once kernels are cached on disk."""

import compileall
import subprocess
import sys

import pytest

import rltab

MODEL = """
import numpy as np
rng = np.random.default_rng(0)
P, R = rng.dirichlet(np.ones(16), (16, 4)), rng.random((16, 4))
"""
OURS = "import rltab; print(rltab.solve(rltab.MDP(P, R), gamma=0.99).V[0])"
PEER = "import quantecon; print(quantecon.markov.DiscreteDP(R, P, 0.99).solve().v[0])"


def process(program):
    return lambda: float(subprocess.check_output([sys.executable, "-c", MODEL + program]))


def test_second_process(race):
    # pip wrote the peer's bytecode. An editable install under PYTHONDONTWRITEBYTECODE has none.
    compileall.compile_dir(rltab.__path__[0], quiet=1)
    expected = process(PEER)()

    def check(value):
        assert value == pytest.approx(expected, abs=1e-6)

    race("second process", "16 states", process(OURS), {"QuantEcon": process(PEER)}, check)
