import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import rltab

LAYERS = ["core", "planning", "ope", "io", "offline", "envs", "experiments", "report", "api", "cli"]
SOLVE = "print(rltab.solve(rltab.MDP([[[1.0]]], [[1.0]]), gamma=0.5).V[0])"


def run(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True).split()


@pytest.mark.parametrize("name", rltab.__all__)
def test_every_public_name_loads(name):
    assert getattr(rltab, name).__doc__


def test_a_second_process_solves_without_heavy_imports():
    assert run(f"import rltab; {SOLVE}") == ["2.0"]  # fills the cache
    value, *loaded = run(f"import rltab, sys; {SOLVE}; print(*sys.modules)")
    heavy = {"argparse", "gymnasium", "matplotlib", "pandas", "pyarrow", "scipy.linalg", "torch"}
    assert value == "2.0"
    assert not heavy & set(loaded)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_work_after_a_fork():
    program = (
        "import os, rltab; from rltab.envs import models; mdp = models.random_mdp(20_000)\n"
        "value = rltab.solve(mdp).start_value\n"
        "if os.fork() == 0: os._exit(rltab.solve(mdp).start_value != value)\n"
        "print(os.wait()[1])"
    )
    assert run(program) == ["0"]


def test_a_folder_imports_only_from_those_above_it():
    for rank, layer in enumerate(LAYERS):
        for path in (Path(rltab.__file__).parent / layer).glob("*.py"):
            for node in ast.parse(path.read_text("utf-8")).body:
                if isinstance(node, ast.ImportFrom) and node.module.startswith("rltab."):
                    assert LAYERS.index(node.module.split(".")[1]) <= rank, (path, node.module)
