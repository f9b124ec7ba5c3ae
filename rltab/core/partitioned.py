"""A log that is too large for memory, and is visited piece by piece."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TypeVar

from rltab.core.arrays import Floats
from rltab.core.columns import Objective
from rltab.core.labels import Labels
from rltab.core.log import Log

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
