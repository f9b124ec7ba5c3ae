"""What a log keeps of its table beside the codes: raw columns, clusters and the objective."""

from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from rltab.core.arrays import Codes

Role = Literal["unused", "binned", "time"]


class RawColumn(NamedTuple):
    """A value for each row: float64 with NaN for a gap, or codes into `levels` with -1.

    An "unused" column has no role in the log, so it may even be an outcome. A "binned" one is a
    measurement behind the state's bins. A "time" column is the clock that ordered the rows.
    """

    values: NDArray[Any]
    role: Role
    levels: NDArray[Any] | None = None


class Clusters(NamedTuple):
    """Each episode's cluster, as a code into `labels`. Episodes of one are not independent."""

    name: str
    codes: Codes
    labels: NDArray[Any]


class Objective(NamedTuple):
    """The column that a policy should raise or, if it `is_cost`, lower.

    A log's rewards are the costs negated, so that everything inside maximises.
    """

    name: str = "reward"
    is_cost: bool = False

    @property
    def sign(self) -> int:
        """What turns a reward into the user's own figure."""
        return -1 if self.is_cost else 1

    def shown(self, rewards: Any) -> Any:
        """Return rewards or values in the user's own sign."""
        return 0.0 - rewards if self.is_cost else rewards
