"""Sharing out trials so that all cells advance together, and keeping what has finished."""

import heapq
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from rltab.core.progress import Progress
from rltab.experiments.runner.journal import Journal
from rltab.experiments.runner.tasks import as_completed
from rltab.experiments.trials.blocks import Block, StopSignal, TrialRunner
from rltab.experiments.trials.cells import Cell, stacked

BLOCK_SECONDS = 0.25
BLOCK_RETURNS = 1_000_000
CHECKPOINT_SECONDS = 5.0


@dataclass
class CellInProgress:
    """A cell being filled. Blocks finish in any order, but join it only in theirs."""

    runner: TrialRunner
    cell: Cell
    saved: int = 0
    restored: int = 0  # the trials that came from a stopped run
    timed: tuple[int, float] = (0, 0.0)
    waiting: dict[int, Block] = field(default_factory=dict)

    def block_size(self, most: int) -> int:
        """Return how many trials should take `BLOCK_SECONDS`, from 1 to `most`."""
        trials, seconds = self.timed
        affordable = int(BLOCK_SECONDS * trials / (seconds or 1))
        return max(1, min(affordable, most, BLOCK_RETURNS // self.runner.task.episodes))

    def receive(self, first: int, block: Block) -> None:
        """Take a finished block that starts at trial `first`, and join all that are in order."""
        if len(block.returns):
            self.timed = self.timed[0] + len(block.returns), self.timed[1] + block.seconds
            self.waiting[first] = block
        while ready := self.waiting.pop(len(self.cell), None):
            self.cell = self.cell.followed_by(ready.rows, ready.returns)


def fill_cells(
    jobs: list[CellInProgress],
    trials: int,
    stop_signal: StopSignal,
    journal: Journal | None,
    threads: int | None,
    client: Any,
    *,
    is_open: bool,
) -> None:
    """Bring every job to `trials` trials, or as near as the deadline allows, and at least to 1.

    If the run `is_open`, only the deadline is meant to end it.
    """
    checkpoints = _Checkpoints(jobs, journal)
    left = sum(max(trials - len(job.cell), 0) for job in jobs)
    blocks = _blocks(jobs, trials, stop_signal, stop_signal if client is None else None)
    with (
        Progress("running", None if is_open else left, "trials") as progress,
        as_completed(TrialRunner.run, blocks, threads=threads, scheduler=client) as finished,
    ):
        try:
            for (place, first), block in finished:
                jobs[place].receive(first, block)
                progress.advance(len(block.returns))
                if time.monotonic() > checkpoints.due:
                    checkpoints.save()
        finally:
            stop_signal.set()
            checkpoints.save()


def _blocks(
    jobs: list[CellInProgress], trials: int, stop_signal: StopSignal, sent: StopSignal | None
) -> Iterator[tuple[tuple[int, int], tuple[Any, ...]]]:
    """Yield the next block of whichever cell is furthest behind."""
    queue = sorted((len(job.cell), place) for place, job in enumerate(jobs))
    while (first := queue[0][0]) < trials and not (first and stop_signal.is_late()):
        place = queue[0][1]
        # A block may double its cell, but where time can run out, cells must stay more even.
        most = first if stop_signal.deadline == math.inf else first // 4
        size = min(jobs[place].block_size(most), trials - first)
        heapq.heapreplace(queue, (first + size, place))
        yield (place, first), (jobs[place].runner, first, size, sent)


class _Checkpoints:
    """Numbered entries of a journal, each with the trials that are new since the one before."""

    def __init__(self, jobs: list[CellInProgress], journal: Journal | None) -> None:
        self._jobs, self._journal, self._number = jobs, journal, 0
        for self._number in count():
            if journal is None or (entry := journal.get(str(self._number))) is None:
                break
            for place, first in entry["firsts"].tolist():
                self._restore(jobs[place], first, entry[f"rows{place}"], entry[f"sums{place}"])
        for job in jobs:
            job.saved = len(job.cell)
        self.due = time.monotonic() + CHECKPOINT_SECONDS

    @staticmethod
    def _restore(job: CellInProgress, first: int, packed: Any, sums: Any) -> None:
        rows = pa.ipc.open_stream(packed).read_all()
        if first <= len(job.cell) < first + len(rows):
            job.restored += first + len(rows) - len(job.cell)
            rows = stacked([job.cell.rows, rows.slice(len(job.cell) - first)])
            job.cell = replace(job.cell, rows=rows, sums=sums)

    def save(self) -> None:
        grown = {p: job for p, job in enumerate(self._jobs) if len(job.cell) > job.saved}
        if self._journal is not None and grown:
            entry = {"firsts": np.array([(place, job.saved) for place, job in grown.items()])}
            for place, job in grown.items():
                entry[f"rows{place}"] = _packed(job.cell.rows.slice(job.saved))
                entry[f"sums{place}"] = job.cell.sums
            self._journal.put(str(self._number), entry)
            self._number += 1
            for job in grown.values():
                job.saved = len(job.cell)
        self.due = time.monotonic() + CHECKPOINT_SECONDS


def _packed(rows: pa.Table) -> Any:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_table(rows.combine_chunks())
    return np.frombuffer(sink.getvalue(), np.uint8)
