"""Time and peak memory, each taken in a process of its own that can be stopped. Linux only."""

import ctypes
import multiprocessing
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from numba.core import event

import rltab

LIMIT_SECONDS = 120
STOPPED = f"stopped after {LIMIT_SECONDS} s"
REPEAT_UNDER_SECONDS = 0.3  # so short a call may be mostly the loading of its kernels


class Cost(NamedTuple):
    seconds: float = float("nan")
    megabytes: float = 0.0
    fault: str = ""


def _megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def _call(prepare, given, folder, clock):
    call, costs = prepare(given, folder), []
    while True:
        ctypes.CDLL(None).malloc_trim(0)  # so that freed memory does not hide new use
        Path("/proc/self/clear_refs").write_text("5")  # starts the peak anew
        before, started = _megabytes("VmRSS"), clock()
        with event.install_recorder("numba:compile") as compiled:
            call()
        if not compiled.buffer:
            costs.append(Cost(clock() - started, max(_megabytes("VmHWM") - before, 0.0)))
            if len(costs) > 1 or costs[0].seconds > REPEAT_UNDER_SECONDS:
                return Cost(min(cost.seconds for cost in costs), costs[-1].megabytes)


def _child(pipe, *arguments):
    try:
        pipe.send(_call(*arguments))
    except rltab.RltabError as error:
        pipe.send(Cost(fault=f"refused: {error}"))


def of_function(prepare, given, clock):
    """Return the cost of a warm call. Its memory is what it adds to that of its inputs."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    with tempfile.TemporaryDirectory() as folder:
        child = context.Process(target=_child, args=(theirs, prepare, given, Path(folder), clock))
        child.start()
        theirs.close()
        try:
            return ours.recv() if ours.poll(LIMIT_SECONDS) else Cost(fault=STOPPED)
        except EOFError:
            return Cost(fault="failed, with the traceback above")
        finally:
            child.kill()
            child.join()


def of_command(arguments, folder, clock, *, warm=True, **variables):
    """Return the cost of a whole process. If `warm`, one that had to compile is run again."""
    variables |= {"RLTAB_INTERPRET": "0"} if warm else {}
    started = time.perf_counter()
    process = subprocess.Popen(
        arguments, cwd=folder, env=os.environ | variables, stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE, text=True,
    )  # fmt: skip
    with process:
        megabytes = 0.0
        # The kernel's own figure for a child's peak starts from its parent's, so it is polled.
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            megabytes = int(peak[1]) / 1e3 if peak else megabytes
            if time.perf_counter() > started + LIMIT_SECONDS:
                process.kill()
                return Cost(fault=STOPPED)
            time.sleep(0.005)
        seconds, said = time.perf_counter() - started, process.stderr.read()
    _, status, usage = ended
    if status:
        return Cost(fault=f"failed: {said.strip()[-200:]}")
    if "compiling kernels" in said and warm:
        return of_command(arguments, folder, clock, warm=False)
    if clock is time.process_time:
        seconds = usage.ru_utime + usage.ru_stime
    return Cost(seconds, megabytes)
