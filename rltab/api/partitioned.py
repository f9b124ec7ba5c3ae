"""Logs larger than memory: a Dask DataFrame or Parquet, counted piece by piece."""

from __future__ import annotations

import os
from collections.abc import Generator, Mapping
from contextlib import closing
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

from rltab.core import counting
from rltab.core.errors import InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.log import Log
from rltab.core.progress import Progress
from rltab.core.threads import thread_count
from rltab.io.schema.options import Options

if TYPE_CHECKING:
    from rltab.core.tally import CountedLog
    from rltab.io.partitioned.pieces import Piece, Recipe

MOST_ROWS_IN_MEMORY = 30_000_000
MOST_THREADS = 4  # each holds a piece, and more would only wait for the one that joins them


def estimate_model(
    log: Any, *, partitioned: bool | None = None, scheduler: Any = None, **reading: Any
) -> EstimatedMDP:
    """Count a log: each outcome's share and mean reward, and each pair's count and spread.

    `log` is a `Log`, or anything that `read_log` takes, with its keywords, or a Dask DataFrame.
    That, and Parquet of over 30 million rows, is `partitioned`: it is counted piece by piece and
    never held whole. `scheduler` is the address of a Dask scheduler to count on, or a client.
    """
    found = log_or_counts(log, reading, partitioned, scheduler, keep_columns=False)
    return counting.estimate_model(found) if isinstance(found, Log) else found.model()


def log_or_counts(
    source: Any,
    reading: Mapping[str, Any],
    partitioned: bool | None,
    scheduler: Any,
    *,
    groups: int = 1,
    gamma: float | None = None,
    seed: int = 0,
    keep_columns: bool = True,
) -> Log | CountedLog:
    """Read a log into memory, or count it in random `groups`, with its returns at `gamma`."""
    if reading and (unknown := set(reading) - {field.name for field in fields(Options)}):
        raise InputError(f"there is no setting {min(unknown)!r}; see read_log for its keywords")
    if isinstance(source, Log) and not partitioned and scheduler is None:
        if reading:
            raise InputError(
                f"the setting {next(iter(reading))!r} has no effect; read_log's keywords apply "
                "only to a file or a table"
            )
        return source
    from rltab.io.partitioned import partitions
    from rltab.io.partitioned.merge import Joiner
    from rltab.io.read import read_with

    is_frame = partitions.is_dask_frame(source)
    spans = [] if partitioned is False else partitions.parquet_spans(source)
    if partitioned is None:
        is_large = sum(span.rows for span in spans) > MOST_ROWS_IN_MEMORY
        partitioned = is_frame or is_large or scheduler is not None
    if not partitioned:
        if scheduler is not None:
            raise InputError("a scheduler counts partitions; drop it, or partitioned=False")
        return read_with(source, Options(**reading), keep_columns=keep_columns)
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the table"
    if not (is_frame or spans):
        raise InputError(f"{name} has no partitions; give Parquet with rows, or a Dask DataFrame")

    from rltab.experiments.runner.tasks import cluster, stream_tasks

    with cluster(scheduler) as client:
        head = partitions.head_of(name, source, spans)
        recipe, roles = partitions.recipe_for(
            head, Options(**reading), groups=groups, gamma=gamma, seed=seed
        )
        tasks = [(span, recipe, number) for number, span in enumerate(spans)]
        threads, joiner = min(thread_count(), MOST_THREADS), Joiner(name, recipe)
        counted = (
            _frame_pieces(source, recipe, threads, client)
            if is_frame
            else stream_tasks(partitions.count_span, tasks, threads=threads, scheduler=client)
        )
        total = len(spans) or source.npartitions
        with closing(counted), Progress(f"counting {name}", total, "partitions") as progress:
            for pieces in counted:
                for piece in pieces:
                    joiner.add(piece)
                progress.advance()
    log = joiner.result(["Counted piece by piece, so no row was kept.", roles.describe()])
    if (
        gamma is not None
        and "propensity" in roles
        and log.longest == 1
        and not recipe.options.loose
    ):
        raise partitions.weights_need_rows(name, roles)
    return log


def _frame_pieces(
    frame: Any, recipe: Recipe, threads: int, client: Any
) -> Generator[list[Piece], None, None]:
    """Yield each partition's pieces in order, from the given or the current cluster if any."""
    import dask

    from rltab.io.partitioned.partitions import count_frame

    wanted = {name.partition("[")[0] for names in recipe.columns.values() for name in names}
    wanted |= {name for names in recipe.columns.values() for name in names}
    frame = frame[[name for name in frame.columns if str(name).strip() in wanted]]
    count = dask.delayed(partial(count_frame, recipe=recipe))
    calls = [count(part, number=number) for number, part in enumerate(frame.to_delayed())]
    if (client := client or _current_client()) is None:
        yield from dask.compute(*calls, scheduler="threads", num_workers=threads)
        return
    futures = client.compute(calls)[::-1]
    while futures:
        yield futures.pop().result()


def _current_client() -> Any:
    try:
        from distributed import default_client

        return default_client()
    except (ImportError, ValueError):
        return None
