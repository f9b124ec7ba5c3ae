"""A partitioned log whose assembled pieces wait in temporary files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.log import ROW_FIELDS, Log
from rltab.core.partitioned import Answer, PartitionedLog
from rltab.io.episodes.building import with_propensities
from rltab.io.partitioned.chunks import RAW
from rltab.io.partitioned.spill import ArrayFile

# Yields `function(*task)` for each task, in order.
Runner = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], Iterator[Any]]


class Part(NamedTuple):
    """A log's arrays in a file, and the number in the whole log of its episode 0."""

    file: ArrayFile
    first_number: int


def write_part(path: Path, log: Log) -> ArrayFile:
    """Write all that differs from one piece to another, but for the unfinished rows."""
    arrays = {name: getattr(log, name) for name in ROW_FIELDS if getattr(log, name) is not None}
    arrays |= {"lengths": log.lengths, "numbers": log.numbers}
    arrays |= {} if log.clusters is None else {"cluster": log.clusters.codes}
    return ArrayFile.write(path, arrays | {RAW + n: c.values for n, c in log.columns.items()})


class Piece(NamedTuple):
    transitions: list[Part]
    unfinished: list[Part]


@dataclass(kw_only=True, eq=False, repr=False)
class SpilledLog(PartitionedLog):
    """What `read_partitioned` returns. It lasts as long as its folder does."""

    template: Log  # has what all pieces share, and no rows
    pieces: list[Piece]
    run: Runner
    n_transitions: int
    n_episodes: int
    start: Floats
    propensities: Floats | None = None  # by state, where the design gives them
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        shared = "state_labels action_labels objective columns given_start cutoffs_marked"
        for name in shared.split():
            setattr(self, name, getattr(self.template, name))

    def __len__(self) -> int:
        return self.n_transitions

    def map(self, function: Callable[[Log], Answer]) -> Iterator[Answer]:
        tasks = [(function, piece, self.template, self.propensities) for piece in self.pieces]
        return self.run(_visit, tasks)


def _visit(
    function: Callable[[Log], Answer], piece: Piece, template: Log, propensities: Floats | None
) -> Answer:
    log = _joined(piece.transitions, template)
    if piece.unfinished:
        unfinished = _joined(piece.unfinished, replace(template, given_start=None))
        log = replace(log, unfinished=unfinished)
    return function(log if propensities is None else with_propensities(log, propensities))


def _joined(parts: Sequence[Part], template: Log) -> Log:
    def read(name: str) -> Any:
        arrays = [part.file.read(name) for part in parts]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    numbers = [part.file.read("numbers") + part.first_number for part in parts]
    return replace(
        template,
        **{name: read(name) for name in ROW_FIELDS if name in parts[0].file.layout},
        offsets=np.append(0, np.cumsum(read("lengths"))),
        episode_numbers=np.concatenate(numbers),
        clusters=template.clusters and template.clusters._replace(codes=read("cluster")),
        columns={n: c._replace(values=read(RAW + n)) for n, c in template.columns.items()},
    )
