"""Running independent tasks through joblib, on local threads or processes, or on a Dask cluster."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from rltab import __version__
from rltab.core import checks
from rltab.core.errors import InputError
from rltab.core.progress import Progress
from rltab.core.threads import thread_count, unthreaded
from rltab.experiments.runner.journal import Arrays, Journal

CONNECT_SECONDS = 10
TASKS_AHEAD = 4  # for each worker

Answer = TypeVar("Answer")
Name = TypeVar("Name")


def run_tasks(
    function: Callable[..., Arrays],
    tasks: Mapping[str, tuple[Any, ...]],
    *,
    journal: Journal | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
    processes: bool = False,
) -> dict[str, Arrays]:
    """Return `function(*arguments)` for each named task, in the order given.

    A task must depend on its arguments alone, seed included: it may run anywhere, and twice if
    a worker dies. Those already in the `journal` are not run, and each new answer is put there.
    `scheduler` is the address of a Dask scheduler, or a client. With `processes`, local tasks run
    in that many processes instead of threads, which suits work that is mostly Python's.
    """
    answers = {}
    with ExitStack() as stack:
        progress = progress or stack.enter_context(Progress("running", len(tasks), "tasks"))
        for name in tasks:
            if journal is not None and (kept := journal.get(name)) is not None:
                answers[name] = kept
                progress.advance()
        if left := [(name, tasks[name]) for name in tasks if name not in answers]:
            finished = as_completed(
                function, left, threads=threads, scheduler=scheduler, processes=processes
            )
            for name, answer in stack.enter_context(finished):
                if journal is not None:
                    journal.put(name, answer)
                answers[name] = answer
                progress.advance()
    return {name: answers[name] for name in tasks}


@contextmanager
def as_completed(
    function: Callable[..., Answer],
    tasks: Iterable[tuple[Name, tuple[Any, ...]]],
    *,
    threads: int | None = None,
    scheduler: Any = None,
    processes: bool = False,
) -> Iterator[Iterator[tuple[Name, Answer]]]:
    """Give each (name, answer) as it finishes. Only a few `tasks` are asked for ahead of need."""
    from joblib import Parallel, delayed

    with _backend(threads, scheduler, processes):
        calls = (delayed(_named)(function, name, arguments) for name, arguments in tasks)
        answers = Parallel(return_as="generator_unordered", batch_size=1)(calls)
        try:
            yield answers
        except BaseException as error:
            answers.throw(error)  # so that joblib cancels the rest, and does not warn of them
            raise


def stream_tasks(
    function: Callable[..., Answer],
    tasks: Sequence[tuple[Any, ...]],
    *,
    threads: int | None = None,
    scheduler: Any = None,
) -> Generator[Answer, None, None]:
    """Yield `function(*arguments)` for each task in order, with only a few answers held at once."""
    from joblib import Parallel, delayed, effective_n_jobs

    with _backend(threads, scheduler):
        wave = TASKS_AHEAD * effective_n_jobs(None)
        for first in range(0, len(tasks), wave):
            calls = (delayed(_named)(function, "", task) for task in tasks[first : first + wave])
            answers = Parallel(return_as="generator", batch_size=1)(calls)
            try:
                for _, answer in answers:
                    yield answer
            except GeneratorExit:
                with suppress(CancelledError):
                    answers.throw(CancelledError())  # as in `as_completed`
                raise


@contextmanager
def cluster(scheduler: Any) -> Iterator[Any]:
    """Yield a client of the Dask scheduler at an address. A client or None is yielded as it is."""
    if not isinstance(scheduler, str):
        yield scheduler
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'rltab[dask]'") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {scheduler} ({error}); start one with `dask scheduler`"
        ) from None
    with client:
        try:
            client.wait_for_workers(1, CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(
                f"the scheduler has no workers; start one with `dask worker {scheduler}`"
            ) from None
        yield client


@contextmanager
def _backend(threads: int | None, scheduler: Any, processes: bool = False) -> Iterator[None]:
    from joblib import parallel_config

    if scheduler is None:
        most = thread_count()
        wanted = most if threads is None else checks.whole_number("threads", threads, least=1)
        backend = "loky" if processes else "threading"
        with parallel_config(backend, n_jobs=min(wanted, most), max_nbytes=None):
            yield
        return
    with cluster(scheduler) as client, client.as_current():
        for worker, version in client.run(_installed_version(), on_error="ignore").items():
            if version != __version__:
                raise InputError(f"install rltab {__version__} on {worker}, which has {version}")
        with parallel_config("dask", client=client, n_jobs=-1):
            yield


def _installed_version() -> Callable[[], str]:
    def version() -> str:  # local, so that it travels by value to a worker that lacks rltab
        try:
            import rltab
        except ImportError:
            return "none"
        return rltab.__version__

    return version


def _named(function: Callable[..., Answer], name: Name, arguments: Any) -> tuple[Name, Answer]:
    # The arguments travel as one tuple. Joblib would park a lone array on a worker, and lose it
    # if that worker died.
    with unthreaded():
        return name, function(*arguments)
