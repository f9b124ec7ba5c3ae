"""What a log keeps of its table beside the codes: raw columns, clusters and the objective."""

import unicodedata
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Codes, Mask

Role = Literal["state", "next", "adjust", "unused", "binned", "time", "past"]
NEXT = "next:"  # before a column's name, for its value in the state arrived in


class RawColumn(NamedTuple):
    """A value for each row: float64 with NaN for a gap, or codes into `levels` with -1.

    A "state" column is part of a raw state, and a "next" one part of the state arrived in.
    Estimates may "adjust" for a column that the policy may not use. An "unused" one has no role in
    the log, so it may even be an outcome. A "binned" one is a measurement behind the state's bins.
    A "time" column is the clock that ordered the rows. Checks make "past" ones, of the row before.
    """

    values: NDArray[Any]
    role: Role
    levels: NDArray[Any] | None = None

    @property
    def gap(self) -> float:
        """What stands in `values` for a gap."""
        return np.nan if self.levels is None else -1

    @property
    def gaps(self) -> Mask:
        return np.isnan(self.values) if self.levels is None else self.values < 0

    def cells(self) -> NDArray[Any]:
        """Return the user's own values, with NaN or None for a gap."""
        if self.levels is None:
            return self.values
        return np.fromiter([*self.levels, None], object, len(self.levels) + 1)[self.values]


def has_role(columns: Mapping[str, RawColumn], *roles: Role) -> bool:
    """Say if any column has one of some roles."""
    return any(column.role in roles for column in columns.values())


def spelling(label: Any) -> str:
    """Return the text that a file's cell would be read as."""
    if isinstance(label, float):
        return str(label).removesuffix(".0")
    return unicodedata.normalize("NFKC", str(label)).strip()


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
