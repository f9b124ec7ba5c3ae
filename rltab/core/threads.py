"""Running kernels on threads. Work is split so that no result depends on their number."""

import operator
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from rltab.core.checks import whole_number
from rltab.core.errors import InputError

Task = TypeVar("Task")
Answer = TypeVar("Answer")
Runner = Callable[..., list[Any]]  # `together` or `in_turn`

SHARING_PAYS = 3e-4  # seconds of work, against which handing tasks to a pool is cheap
THREADS_PAY = 300_000  # entries of a sparse matrix, in one pass

_chosen: int | None = None
_this_thread = threading.local()


def set_threads(count: int | None) -> None:
    """Use `count` threads. None means `RLTAB_THREADS` if that is set, or else every core."""
    global _chosen
    _chosen = None if count is None else whole_number("the thread count", count, least=1)


def thread_count() -> int:
    """Return how many threads new work may use: one, inside a task that is already on a pool."""
    return 1 if getattr(_this_thread, "pooled", False) else core_count()


def core_count() -> int:
    """Return how many cores the process may keep busy."""
    if _chosen is not None:
        return _chosen
    if setting := os.environ.get("RLTAB_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"RLTAB_THREADS must be a whole number above 0, got {setting!r}")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def unthreaded() -> Iterator[None]:
    """Keep work on this thread, which belongs to someone else's pool."""
    before, _this_thread.pooled = getattr(_this_thread, "pooled", False), True
    try:
        yield
    finally:
        _this_thread.pooled = before


def stop_if_abandoned() -> None:
    """End a task whose pool has met Ctrl-C or an error. Long loops call this, through progress."""
    if (closing := getattr(_this_thread, "closing", None)) is not None and closing.is_set():
        raise CancelledError


class Workers:
    """A thread pool that lives for one call, and so survives `fork`. It starts on first need."""

    def __init__(self) -> None:
        self._pool: ThreadPoolExecutor | None = None
        self._seconds: dict[Any, float] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._pool is not None:
            self._closing.set()
            self._pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Task], Answer], tasks: Iterable[Task]) -> list[Answer]:
        """Return each task's answer, in order. Ctrl-C stops each at its next progress."""
        tasks = list(tasks)
        if len(tasks) < 2 or thread_count() == 1:
            return [function(task) for task in tasks]
        return list(self._started().map(function, tasks))

    def start(self, call: Callable[[], Answer]) -> Callable[[], Answer]:
        """Begin a call beside the caller's own work, and return what waits for its answer."""
        return call if thread_count() == 1 else self._started().submit(call).result

    def _started(self) -> ThreadPoolExecutor:
        if self._pool is None:
            self._closing = threading.Event()
            self._pool = ThreadPoolExecutor(
                thread_count(), initializer=_join, initargs=(self._closing,)
            )
        return self._pool

    def paced(
        self, job: Any, function: Callable[[Task], Answer], tasks: list[Task]
    ) -> list[Answer]:
        """Do as `map`, but stay on this thread if the same `job` was short last time."""
        if len(tasks) == 1:
            return [function(tasks[0])]

        def timed(task: Task) -> tuple[Answer, float]:
            started = time.perf_counter()
            return function(task), time.perf_counter() - started

        is_long = self._seconds[job] > SHARING_PAYS if job in self._seconds else len(tasks) > 2
        found = self.map(timed, tasks) if is_long else list(map(timed, tasks))
        self._seconds[job] = sum(seconds for _, seconds in found)
        return [answer for answer, _ in found]


def _join(closing: threading.Event) -> None:
    _this_thread.pooled, _this_thread.closing = True, closing


def parallel_map(function: Callable[[Task], Answer], tasks: Iterable[Task]) -> list[Answer]:
    """Run one batch of tasks on a pool of their own."""
    with Workers() as workers:
        return workers.map(function, tasks)


def together(*calls: Callable[[], Any]) -> list[Any]:
    """Make some unlike calls side by side, and return their answers."""
    return parallel_map(operator.call, calls)


def in_turn(*calls: Callable[[], Any]) -> list[Any]:
    """Stand in for `together`, where the calls are too short to gain from threads."""
    return [call() for call in calls]


def spans(length: int, parts: int) -> list[tuple[int, int]]:
    """Cut range(length) into at most `parts` near-equal (start, stop) pieces, and at least one."""
    parts = max(1, min(parts, length))
    return [(length * part // parts, length * (part + 1) // parts) for part in range(parts)]


def weighted_spans(bounds: NDArray[Any], least: int = THREADS_PAY) -> list[tuple[int, int]]:
    """Cut rows with these CSR bounds into tasks of like size, or one if under `least` entries."""
    length, entries = len(bounds) - 1, int(bounds[-1])
    if entries < least:
        return [(0, length)]
    parts = task_count(entries)
    marks = (np.arange(1, parts) * entries // parts).astype(bounds.dtype)
    return list(pairwise(sorted({0, *np.searchsorted(bounds[:-1], marks).tolist(), length})))


def task_count(entries: int) -> int:
    """Return how many tasks to make of a pass over so many entries, at any thread count."""
    if entries < THREADS_PAY:
        return 1
    return min(2 << (entries // (10 * THREADS_PAY)).bit_length(), 64)
