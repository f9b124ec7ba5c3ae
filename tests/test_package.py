import os
import subprocess
import sys

import pytest

import rltab
import rltab.cli.main
import rltab_deep.cli.main

SOLVE = "print(rltab.solve(rltab.MDP([[[1.0]]], [[1.0]]), gamma=0.5).V[0])"


def run(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True).split()


@pytest.mark.parametrize("name", rltab.__all__)
def test_every_public_name_loads(name):
    assert getattr(rltab, name).__doc__


def test_a_second_process_solves_without_heavy_imports():
    assert run(f"import rltab; {SOLVE}") == ["2.0"]  # fills the cache
    value, *loaded = run(f"import rltab, sys; {SOLVE}; print(*sys.modules)")
    heavy = {"argparse", "matplotlib", "pandas", "pyarrow", "scipy.linalg", "torch"}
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


@pytest.mark.parametrize("program", [rltab.cli.main, rltab_deep.cli.main], ids=["rltab", "deep"])
def test_help_loads_no_library(program):
    loaded = run(
        "import io, sys; from contextlib import redirect_stdout, suppress\n"
        "before, sys.argv = set(sys.modules), ['bin/rltab']\n"
        f"from {program.__name__} import COMMANDS, main\n"
        "for words in ([], *([name] for name in COMMANDS)):\n"
        "    with suppress(SystemExit), redirect_stdout(out := io.StringIO()):\n"
        "        main([*words, '--help'])\n"
        "    assert out.getvalue().startswith('usage: rltab')\n"
        "print(*set(sys.modules) - before)"
    )
    foreign = {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names
    assert foreign - {"rltab_deep"} == {"lazy_loader", "rltab"}


def test_help_as_a_module_does_not_wait_for_gymnasium():
    command = [sys.executable, "-X", "importtime", "-m", "rltab", "solve", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "rltab.envs" in imports
    assert "gymnasium" not in imports


def test_a_command_finds_our_gymnasium_ids():
    command = [sys.executable, "-m", "rltab", "solve", "rltab/Model-v0"]
    assert "Value from the start" in subprocess.check_output(command, text=True)
