"""Whether a kernel that is not in the cache runs uncompiled, or is compiled.

In a process's first job it runs uncompiled, until that has taken nearly as long as compiling would.
So a small job compiles next to nothing, and a large one loses less than the compiling takes. Once
a job proves large, other cores compile the kernels that it leans on. The time is added up from run
to run, so that a kernel that is used often is compiled in the end.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from rltab.core import numba_internals as internals
from rltab.core.first_run.progress import DISPLAY
from rltab.core.threads import core_count

# What compiling a kernel takes, with the kernels that it calls.
SECONDS_A_KERNEL, SECONDS_A_BYTE = 0.04, 2.2e-4
# Time spent uncompiled, as multiples of that, after which a kernel is:
SENT = 0.05  # sent to a worker that is idle, the neediest first
COMPILED = 0.7  # compiled here
OVERDUE = 2.0  # compiled here, though a worker was asked to
# And the time of earlier runs, after which it is at once:
RECURRING = 0.25  # sent to a worker
HABITUAL = 2.0  # compiled here
RECENT_SECONDS = 0.2  # since its last call, within which a kernel is likely to be called again
WORKERS_PAY = 3000  # rows, from which a fit lasts long enough for a worker to start and help
PATIENCE_SECONDS = 1.0  # for a worker to start
LOOK_EVERY = 0.01  # seconds spent uncompiled, between looks for what a worker has compiled


@dataclass
class _Account:
    """A kernel's uncompiled calls with one signature, in this job."""

    cost: float  # of compiling it
    spent: float = 0.0
    looked: float = 0.0  # what had been spent at the last look in the cache
    called: float = 0.0  # when it last was
    is_sent: bool = False
    must_compile: bool = False

    @property
    def left(self) -> float:
        return (OVERDUE if self.is_sent else COMPILED) * self.cost - self.spent


_accounts: dict[tuple[Any, Any], _Account] = {}
_is_first_job = _has_had_job = False
_this_thread = threading.local()


class _Foreseen(Exception):
    """Ends a tiny call at a kernel that it would have to compile."""


@contextmanager
def job(*, is_last: bool = False) -> Iterator[None]:
    """Let kernels run uncompiled, if this is the first job of the process.

    A process that goes on to further jobs wants them compiled, so unless this one `is_last`, other
    cores see to that as it ends.
    """
    global _is_first_job, _has_had_job
    if _has_had_job or os.environ.get("RLTAB_INTERPRET") == "0":
        yield
        return
    _is_first_job = _has_had_job = True
    try:
        yield
    finally:
        _is_first_job = False
        if _accounts:
            _settle(is_last)


def _settle(is_last: bool) -> None:
    from rltab.core.first_run import workers

    waiting = {
        key: each for key, each in _accounts.copy().items() if key[1] not in key[0].overloads
    }
    for (kernel, _), account in waiting.items():
        if path := internals.note_path(kernel):
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(repr(_earlier(kernel) + account.spent))
    if not is_last:
        # From the last, since a second job that starts at once compiles from the first.
        for (kernel, signature), account in reversed(waiting.items()):
            if not account.is_sent and internals.note_path(kernel):
                workers.start()
                workers.send(kernel, signature)
    workers.dismiss()


def _earlier(kernel: Any) -> float:
    path = internals.note_path(kernel)
    with suppress(OSError, ValueError):
        return float(path.read_text()) if path else 0.0
    return 0.0


def foresee(*calls: Callable[[], Any]) -> None:
    """Have other cores compile the kernels of some tiny calls, which a first job will soon need."""
    if _is_first_job and core_count() > 1:
        _this_thread.foresees = True
        try:
            for call in calls:
                with suppress(_Foreseen):
                    call()
        finally:
            _this_thread.foresees = False


def provide(kernel: Any, compile: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
    """Return what runs a kernel on arguments for which this process has no machine code yet."""
    signature = internals.signature_of(kernel, arguments)
    account = _accounts.get((kernel, signature)) if _is_first_job else None
    if account is None or (account.is_sent and account.spent > account.looked + LOOK_EVERY):
        if not _is_first_job or internals.is_cached(kernel, signature):
            return _compiled(kernel, signature, compile, arguments)
        account = account or _open(kernel, signature)
        account.looked = account.spent
    return partial(_paced, kernel, signature, compile, account)


def _open(kernel: Any, signature: Any) -> _Account:
    from rltab.core.first_run import workers
    from rltab.core.first_run.translation import code_size

    cost, earlier = SECONDS_A_KERNEL + SECONDS_A_BYTE * code_size(kernel), _earlier(kernel)
    account = _accounts[kernel, signature] = _Account(cost, must_compile=earlier > HABITUAL * cost)
    is_wanted = earlier > RECURRING * cost or getattr(_this_thread, "foresees", False)
    if is_wanted and not account.must_compile and internals.note_path(kernel):
        workers.start()
        account.is_sent = workers.send(kernel, signature)
    return account


def _paced(
    kernel: Any, signature: Any, compile: Callable[..., Any], account: _Account, *arguments: Any
) -> Any:
    from rltab.core.first_run import workers
    from rltab.core.first_run.interpreting import interpret
    from rltab.core.first_run.translation import TooLong

    if not account.must_compile and account.left > 0:
        started = time.thread_time()
        try:
            answer = interpret(kernel, arguments, account.left)
        except Exception as error:  # if the fault is real, the machine code will raise it too
            account.must_compile = True
            if isinstance(error, TooLong) and internals.note_path(kernel):
                workers.start()
        else:
            account.spent += time.thread_time() - started
            account.called = time.monotonic()
            if workers.is_idle():
                _send_neediest(account.called)
            return answer
    if getattr(_this_thread, "foresees", False):
        raise _Foreseen
    workers.wait_for(kernel, signature, PATIENCE_SECONDS + OVERDUE * account.cost)
    return _compiled(kernel, signature, compile, arguments)(*arguments)


def _send_neediest(now: float) -> None:
    from rltab.core.first_run import workers

    needs = {
        order: each.spent / each.cost
        for order, each in _accounts.copy().items()
        if not (each.is_sent or each.must_compile) and now < each.called + RECENT_SECONDS
    }
    if needs and needs[order := max(needs, key=needs.__getitem__)] > SENT:
        _accounts[order].is_sent = workers.send(*order)


def _compiled(kernel: Any, signature: Any, compile: Callable[..., Any], arguments: Any) -> Any:
    with internals.COMPILER_LOCK:  # which another thread may have held for the same kernel
        if internals.is_cached(kernel, signature):
            return compile(*arguments)
        with DISPLAY.compiling():
            return compile(*arguments)
