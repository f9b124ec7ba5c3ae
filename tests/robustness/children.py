"""Running a test in a fresh interpreter, and pieces of it in forks that may die."""

import contextlib
import functools
import inspect
import io
import os
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

PATIENCE_SECONDS = 240  # enough to compile in


def in_own_process(test):
    """Run a test whose parameters are plain values in a new process, in an empty folder.

    pytest's own process has threads and open files, so it must not be forked or limited.
    """
    names = inspect.signature(test).parameters

    @pytest.mark.skipif(sys.platform != "linux", reason="forks, and sets Linux's limits")
    @functools.wraps(test)
    def start(tmp_path, **given):
        module = "tests.robustness." + Path(inspect.getfile(test)).stem
        code = f"import {module} as m; m.{test.__name__}.inside(**{given!r})"
        path = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
        done = subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"PYTHONPATH": path},
            capture_output=True, text=True,
        )  # fmt: skip
        assert done.returncode == 0, done.stderr

    start.inside = test
    start.__signature__ = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in ("tmp_path", *names)]
    )
    return start


def forked(function, *arguments):
    """Start a fork. Return a function that waits for it, and gives its status and all it said."""
    heard, spoken = os.pipe()
    if not (pid := os.fork()):
        status = 99
        try:
            signal.alarm(PATIENCE_SECONDS)
            os.dup2(spoken, 2)
            with contextlib.redirect_stdout(io.StringIO()):
                status = function(*arguments) or 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status if isinstance(status, int) else 0)
    os.close(spoken)

    def wait():
        with open(heard) as pipe:
            said = pipe.read()
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), said

    return wait


def limit(kind, amount):
    import resource

    resource.setrlimit(getattr(resource, f"RLIMIT_{kind}"), (amount, amount))
