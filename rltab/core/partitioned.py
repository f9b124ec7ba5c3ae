"""A log that is too large for memory, and is visited piece by piece."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.columns import Objective, RawColumn
from rltab.core.labels import Labels
from rltab.core.log import ROW_FIELDS, Log

Answer = TypeVar("Answer")


class PartitionedLog(ABC):
    """Pieces that are ordinary `Log`s of whole episodes, about a million rows each.

    Every piece has at least one transition, and the whole log's labels, cluster codes, column
    levels and `cutoffs_marked`. Its `episode_numbers` are those that the same file gets in
    memory, and rise from piece to piece. Loose transitions, and an episode too long for a piece,
    are cut into blocks; then every piece has `given_start`, and an episode's blocks share its
    number. A `Log` has each attribute below too.
    """

    state_labels: Labels
    action_labels: Labels
    objective: Objective
    columns: Mapping[str, RawColumn]  # with their roles and levels, and no values
    notes: tuple[str, ...]
    n_episodes: int
    start: Floats
    given_start: Floats | None
    cutoffs_marked: bool

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of transitions."""

    @abstractmethod
    def map(self, function: Callable[[Log], Answer]) -> Iterator[Answer]:
        """Yield `function(piece)` for each piece, in the same order at every call.

        Calls run on threads or on a Dask cluster, so `function` must be picklable and must
        change nothing that it shares. Only a few pieces and answers are held at once.
        """

    @property
    def n_states(self) -> int:
        return len(self.state_labels)

    @property
    def n_actions(self) -> int:
        return len(self.action_labels)


class MappedLog(PartitionedLog):
    """Another log whose pieces get other rewards, by a `change`, as they are visited."""

    def __init__(
        self, log: PartitionedLog, change: Callable[[Log], Log], objective: Objective
    ) -> None:
        self._log, self._change = log, change
        vars(self).update({name: getattr(log, name) for name in PartitionedLog.__annotations__})
        self.objective = objective

    def __len__(self) -> int:
        return len(self._log)

    def map(self, function: Callable[[Log], Answer]) -> Iterator[Answer]:
        return self._log.map(partial(_on_changed, function, self._change))


def _on_changed(
    function: Callable[[Log], Answer], change: Callable[[Log], Log], piece: Log
) -> Answer:
    return function(change(piece))


def sample_of(log: Log | PartitionedLog, every: int, *, by_rows: bool = False) -> Log:
    """Return, in memory, the episodes whose number is a multiple of `every`.

    With `by_rows`, for a log of a few long episodes, it is that part of each piece's first rows.
    """
    if every == 1 and isinstance(log, Log):
        return log
    parts = list(log.map(partial(_first_rows if by_rows else _every, every)))
    whole, unfinished = (_joined([p[k] for p in parts if p[k] is not None]) for k in range(2))
    return replace(whole, unfinished=unfinished) if whole else sample_of(log, every, by_rows=True)


def _every(every: int, piece: Log) -> list[Log | None]:
    found: list[Log | None] = []
    for part in (piece, piece.unfinished):
        if part is None or not (kept := part.numbers % every == 0).any():
            found.append(None)
        else:
            found.append(replace(part, unfinished=None, episode_numbers=part.numbers).select(kept))
    return found


def _first_rows(every: int, piece: Log) -> list[Log | None]:
    if every == 1:
        return _every(1, piece)
    rows = -(-len(piece) // every)
    first = replace(piece, unfinished=None, episode_numbers=piece.numbers)
    first = first.select(np.flatnonzero(piece.offsets[:-1] < rows))
    return [replace(first.take(np.arange(rows)), offsets=np.minimum(first.offsets, rows)), None]


def _joined(logs: list[Any]) -> Log | None:
    if not logs:
        return None
    first, clusters = logs[0], logs[0].clusters

    def stacked(part: Callable[[Any], Any]) -> Any:
        return None if part(first) is None else np.concatenate([part(log) for log in logs])

    return replace(
        first,
        **{name: stacked(attrgetter(name)) for name in ROW_FIELDS},
        offsets=np.append(0, stacked(attrgetter("lengths")).cumsum()),
        episode_numbers=stacked(attrgetter("numbers")),
        episode_labels=None,
        clusters=clusters and clusters._replace(codes=stacked(attrgetter("clusters.codes"))),
        columns={
            name: column._replace(values=np.concatenate([log.columns[name].values for log in logs]))
            for name, column in first.columns.items()
        },
    )
