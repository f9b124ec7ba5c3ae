"""Logs larger than memory: a Dask DataFrame or Parquet, read piece by piece."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rltab.core import counting
from rltab.core.errors import InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.log import Log
from rltab.core.partitioned import PartitionedLog
from rltab.core.progress import Progress
from rltab.core.threads import thread_count
from rltab.io.schema.options import Options

if TYPE_CHECKING:
    from rltab.io.partitioned.chunks import Chunk
    from rltab.io.partitioned.partitions import Span
    from rltab.io.partitioned.plan import Plan

MOST_ROWS_IN_MEMORY = 30_000_000
PARTITIONS_AHEAD = 2  # for each thread
MOST_THREADS = 4  # each holds a piece, and more would only wait for the one that writes them out


def estimate_model(
    log: Any, *, partitioned: bool | None = None, scheduler: Any = None, **reading: Any
) -> EstimatedMDP:
    """Count a log: each outcome's share and mean reward, and each pair's count and spread.

    `log` is a `Log`, or anything that `read_log` takes, with its keywords, or a Dask DataFrame.
    That, and Parquet of over 30 million rows, is `partitioned`: it is counted piece by piece and
    never held whole. `scheduler` is the address of a Dask scheduler to count on, or a client.

    The pieces are the log that `read_log` would give, with two exceptions. An episode of over a
    million rows is cut into blocks, and must be in order with no missing reward or action. Whether
    an unused column holds numbers or text is judged from the first rows, and one that changes later
    is not kept. A log whose rows are out of order within episodes is read twice.

    Each episode's id holds 16 bytes while the log is read, and up to three times that if ids do not
    rise. An id that is not one whole number is known by a 64-bit hash. Clusters' labels are held in
    memory, so say `episode=""` of a one-step log whose ids never repeat. Numbering episodes and
    writing rows are serial, so local work uses at most four threads.
    """
    with opened_log(log, reading, partitioned, scheduler, keep_columns=False) as found:
        return (
            counting.estimate_model(found)
            if isinstance(found, Log)
            else counting.count_pieces(found)
        )


@contextmanager
def opened_log(
    source: Any,
    reading: Mapping[str, Any],
    partitioned: bool | None,
    scheduler: Any,
    *,
    keep_columns: bool = True,
) -> Iterator[Log | PartitionedLog]:
    """Yield a log, in memory or in temporary files that last as long as the `with` block.

    `reading` holds keywords of `read_log`; `partitioned` and `scheduler` are as for
    `estimate_model`. Without `keep_columns`, the log has no raw columns.
    """
    if reading and (unknown := set(reading) - {field.name for field in fields(Options)}):
        raise InputError(f"there is no setting {min(unknown)!r}; see read_log for its keywords")
    if isinstance(source, Log) and not partitioned and scheduler is None:
        if reading:
            raise InputError(
                f"the setting {next(iter(reading))!r} has no effect; read_log's keywords apply "
                "only to a file or a table"
            )
        yield source
        return
    from rltab.io.partitioned import partitions
    from rltab.io.read import read_with

    options, is_frame = Options(**reading), partitions.is_dask_frame(source)
    spans = [] if partitioned is False else partitions.parquet_spans(source)
    if partitioned is None:
        is_large = sum(span.rows for span in spans) > MOST_ROWS_IN_MEMORY
        partitioned = is_frame or is_large or scheduler is not None
    if not partitioned:
        if scheduler is not None:
            raise InputError("a scheduler counts partitions; drop it, or partitioned=False")
        yield read_with(source, options, keep_columns=keep_columns)
        return
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the table"
    if not (is_frame or spans):
        raise InputError(f"{name} has no partitions; give Parquet with rows, or a Dask DataFrame")
    with ExitStack() as stack:
        yield _spilled(stack, name, source, spans, options, scheduler, keep_columns)


def _spilled(
    stack: ExitStack,
    name: str,
    source: Any,
    spans: list[Span],
    options: Options,
    scheduler: Any,
    keep_columns: bool,
) -> PartitionedLog:
    from tempfile import TemporaryDirectory

    from rltab.experiments.runner.tasks import cluster, stream_tasks
    from rltab.io.partitioned import partitions
    from rltab.io.partitioned.reading import read_partitioned
    from rltab.io.partitioned.scratch import scratch_folder

    scratch = TemporaryDirectory(prefix="rltab-", dir=scratch_folder(), ignore_cleanup_errors=True)
    folder = Path(stack.enter_context(scratch))
    client = stack.enter_context(cluster(scheduler)) or (None if spans else _current_client())
    threads = min(thread_count(), MOST_THREADS)

    def run(
        function: Callable[..., Any], tasks: Sequence[Any], client: Any = None
    ) -> Iterator[Any]:
        answers = stream_tasks(function, tasks, threads=threads, scheduler=client)
        return stack.enter_context(closing(answers))  # so that no task outlives the folder

    def chunks(plan: Plan) -> Iterator[Chunk]:
        tasks = [(span, plan) for span in spans]
        parts = (
            run(partitions.span_chunks, tasks, client)
            if spans
            else _frame_chunks(source, plan, threads, client)
        )
        with Progress(
            f"reading {name}", len(spans) or source.npartitions, "partitions"
        ) as progress:
            for part in parts:
                yield from part
                progress.advance()

    head = partitions.head_of(name, source, spans)
    log = read_partitioned(head, chunks, options, folder, run, keep_columns=keep_columns)
    # Sending a piece to a worker would cost more than most work on it.
    if client is not None and all(client.run(os.access, str(folder), os.R_OK).values()):
        log.run = lambda function, tasks: run(function, tasks, client)
    return log


def _frame_chunks(frame: Any, plan: Plan, threads: int, client: Any) -> Iterator[list[Chunk]]:
    """Yield the chunks of each partition in order, computing only a few partitions at a time."""
    import dask

    from rltab.io.partitioned.partitions import frame_chunks

    frame = frame[[name for name in frame.columns if str(name).strip() in plan.names]]
    code = dask.delayed(partial(frame_chunks, plan=plan))
    calls = [code(part, number=number) for number, part in enumerate(frame.to_delayed())]
    how = (
        {"scheduler": "threads", "num_workers": threads}
        if client is None
        else {"scheduler": client}
    )
    wave = PARTITIONS_AHEAD * (
        threads if client is None else max(1, sum(client.nthreads().values()))
    )
    for first in range(0, len(calls), wave):
        yield from dask.compute(*calls[first : first + wave], **how)


def _current_client() -> Any:
    try:
        from distributed import default_client

        return default_client()
    except (ImportError, ValueError):
        return None
