import os
import subprocess
import sys

import numpy as np

from rltab.api.rehearsals import REHEARSALS
from rltab.cli.compile import PARTS
from rltab.cli.main import main


def rltab(*words, **variables):
    command, env = [sys.executable, "-m", "rltab", *words], os.environ | variables
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def test_a_part_is_compiled_into_an_empty_cache_once(tmp_path):
    rng, cache = np.random.default_rng(0), {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    rows = [f"{name},{env},{rng.random()}" for name in "ab" for env in "xyz" for _ in range(9)]
    (table := tmp_path / "scores.csv").write_text("\n".join(["algorithm,env,score", *rows]))
    assert rltab("compile", "compare", **cache).stdout.startswith("Compiled ")
    assert rltab("compile", "compare", **cache).stdout == "Every kernel was compiled already.\n"
    done = rltab("compare", str(table), **cache)
    assert (done.returncode, done.stderr) == (0, "")


def test_fitting_and_solving_then_compile_nothing():
    assert rltab("compile", "fit", "solve").returncode == 0
    for line in "demo", "demo lake --episodes 3000", "solve grid:40", "solve 8x8 --gamma 1":
        done = rltab(*line.split())
        assert (done.returncode, done.stderr) == (0, ""), line


def test_every_rehearsal_is_in_a_part():
    assert {name.split()[0] for name in REHEARSALS} == set(PARTS)


def test_an_unknown_part_is_refused(capsys):
    assert main(["compile", "fits"]) == 2
    assert "choose from fit, solve" in capsys.readouterr().err


def test_a_cache_that_cannot_be_kept_is_reported():
    done = rltab("compile", NUMBA_DISABLE_JIT="1")
    assert done.returncode == 1
    assert "set NUMBA_CACHE_DIR" in done.stderr
