"""Processes that compile kernels into the cache, since Numba compiles one at a time in each."""

import atexit
import gc
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from typing import Any

from rltab.core.first_run.progress import DISPLAY
from rltab.core.numba_internals import COMPILER_LOCK, is_cached, start_compiler
from rltab.core.threads import core_count

MOST_WORKERS = 3  # each takes some 200 MB, and more would only compile the same helpers again
POLL_SECONDS = 0.02

Order = tuple[Any, tuple[Any, ...]]  # a kernel and a signature

_workers: dict["subprocess.Popen[bytes]", list[Order]] = {}  # each with its orders, in turn
_polled = 0.0


def python(module: str, *arguments: str, **settings: Any) -> "subprocess.Popen[bytes]":
    """Start a process that imports what this one does, and calls a module's `serve`."""
    # Under the command's name, rltab does not import Gymnasium.
    program = f"import sys; sys.argv[0] = 'rltab'; from {module} import serve; serve()"
    path = os.pathsep.join(os.path.abspath(each) for each in sys.path)
    env = os.environ | {"PYTHONPATH": path, "RLTAB_INTERPRET": "0", "RLTAB_THREADS": "1"}
    command = [sys.executable, "-P", "-c", program, *arguments]
    return subprocess.Popen(command, env=env, stdin=subprocess.PIPE, **settings)


def start() -> None:
    """Start a worker for each spare core. They end with this process, if not before."""
    spare = 0 if getattr(sys, "frozen", False) else min(core_count() - 1, MOST_WORKERS)
    quiet = subprocess.DEVNULL
    with suppress(OSError):  # then this process compiles alone
        while len(_workers) < spare:
            worker = python(__name__, stdout=quiet, stderr=quiet, bufsize=0)
            atexit.register(_kill, worker, os.getpid())
            _workers[worker] = []


def send(kernel: Any, signature: tuple[Any, ...]) -> bool:
    """Ask the least busy worker to compile a kernel. Return whether there was one to ask."""
    if not _workers:
        return False
    worker = min(_workers, key=lambda each: len(_backlog(each)))
    pipe: Any = worker.stdin
    try:
        pipe.write(pickle.dumps((kernel.__module__, kernel.__name__, signature)))
    except OSError:
        return False
    _workers[worker].append((kernel, signature))
    return True


def is_idle() -> bool:
    """Whether some worker has nothing left to compile. Between polls, the answer is no."""
    global _polled
    if not _workers or time.monotonic() < _polled + POLL_SECONDS:
        return False
    _polled = time.monotonic()
    return not all(map(_backlog, list(_workers)))


def wait_for(kernel: Any, signature: tuple[Any, ...], seconds: float) -> None:
    """Wait for a kernel if a worker is on it already, but not for longer than `seconds`."""
    stop = time.monotonic() + seconds
    for worker in list(_workers):
        if _backlog(worker)[:1] == [(kernel, signature)]:
            with DISPLAY.compiling():
                while worker.poll() is None and time.monotonic() < stop:
                    if is_cached(kernel, signature):
                        break
                    time.sleep(POLL_SECONDS)


def _backlog(worker: "subprocess.Popen[bytes]") -> list[Order]:
    with COMPILER_LOCK:
        orders = _workers.get(worker, [])
        while orders and is_cached(*orders[0]):
            del orders[0]
        return orders


def dismiss() -> None:
    """Let the workers end once they have compiled what they were sent."""
    while _workers:
        pipe: Any = _workers.popitem()[0].stdin
        pipe.close()


def _kill(worker: "subprocess.Popen[bytes]", parent: int) -> None:
    if os.getpid() == parent:  # and not a fork of it
        worker.kill()  # harmless: an entry appears in the cache whole or not at all
        worker.wait()


def serve() -> None:
    """Compile each kernel that the parent process asks for."""
    gc.disable()
    asked: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:  # at once, so that the parent never waits on a full pipe
        try:
            while True:
                asked.put(pickle.load(sys.stdin.buffer))
        finally:
            asked.put(None)

    start_compiler()
    threading.Thread(target=listen, daemon=True).start()
    for module, name, signature in iter(asked.get, None):
        with suppress(Exception):  # the parent will meet the same error, and can report it
            getattr(import_module(module), name).compile(signature)
    os._exit(0)
