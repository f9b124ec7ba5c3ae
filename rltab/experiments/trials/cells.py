"""The trials of one algorithm on one environment under one seed, and how such cells combine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.io.spreadsheet import INNER_FORMULA

KEYS = ("algorithm", "environment", "trial", "seed")
RESULTS = ("score", "final", "steps", "diverged")
TEXT = "_text"


class Key(NamedTuple):
    """What names a cell."""

    algorithm: str
    environment: str
    seed: int


@dataclass(frozen=True, eq=False)
class Cell:
    """Trials 0 to n - 1, a row each.

    `sums` is (3, episodes): trial 0's returns, and the sums of all trials' differences from those
    and of their squares. They are added a trial at a time, so blocks leave no trace in them.
    """

    fingerprint: str
    rows: pa.Table
    sums: Floats

    @classmethod
    def empty(cls, fingerprint: str, episodes: int) -> "Cell":
        """Return a cell with no trials yet."""
        return cls(fingerprint, pa.table({}), np.zeros((3, episodes)))

    def __len__(self) -> int:
        return int(self.rows.num_rows)

    def followed_by(self, rows: pa.Table, returns: Floats) -> "Cell":
        """Return the cell with more trials: their rows, and their returns (trials, episodes)."""
        origin = self.sums[0] if len(self) else returns[0]
        off = returns - origin
        total = np.vstack((self.sums[1], off)).cumsum(axis=0)[-1]
        squares = np.vstack((self.sums[2], off * off)).cumsum(axis=0)[-1]
        sums = np.array([origin, total, squares])
        return replace(self, rows=stacked([self.rows, rows]), sums=sums)

    @property
    def scores(self) -> Floats:
        return self.rows["score"].to_numpy()


def pooled_curve(cells: Sequence[Cell]) -> tuple[Floats, Floats]:
    """Return each episode's mean return, and its standard deviation over the trials."""
    sizes = np.array([[len(cell)] for cell in cells])
    origin, total, squares = np.array([cell.sums for cell in cells]).swapaxes(0, 1)
    means = origin + total / sizes
    mean = (sizes * means).sum(axis=0) / sizes.sum()
    scatter = (squares - total**2 / sizes + sizes * (means - mean) ** 2).sum(axis=0)
    return mean, np.sqrt(scatter.clip(0) / (sizes.sum() - 1 or np.nan))


def stacked(tables: Sequence[pa.Table]) -> pa.Table:
    """Put tables under each other. Where a column holds numbers too, its text gets a new one."""
    kinds: dict[str, set[pa.DataType]] = {}
    for table in tables:
        for column in table.schema:
            kinds.setdefault(column.name, set()).add(column.type)
    if mixed := {name for name, found in kinds.items() if len(found - {pa.null()}) > 1}:
        tables = [_set_apart(table, mixed) for table in tables]
    return pa.concat_tables(tables, promote_options="permissive")


def _set_apart(table: pa.Table, mixed: set[str]) -> pa.Table:
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in mixed and column.type == pa.string():
            columns[name + TEXT] = column
        else:
            columns[name] = column.cast(pa.float64()) if name in mixed else column
    return pa.table(columns)


def check_text(what: str, text: str) -> str:
    """Refuse what a spreadsheet would read as a formula."""
    if not isinstance(text, str) or text.lstrip()[:1] in tuple("=+-@") or not text.isprintable():
        raise InputError(f"{what} must be plain text that starts with none of = + - @: {text!r}")
    if INNER_FORMULA.search(text):
        raise InputError(f"{what} must have none of = + - @ after a semicolon: {text!r}")
    return text
