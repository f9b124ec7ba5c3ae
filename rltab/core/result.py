"""What logs, models and results share."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING, SupportsInt

from rltab.core.hooks import delegate

if TYPE_CHECKING:
    from os import PathLike
    from pathlib import Path

    import pandas as pd


class Tabular:
    """Something with a table, which a notebook shows under its `repr`."""

    def to_frame(self) -> pd.DataFrame:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        table = self.to_frame().to_html(max_rows=20, index=False)
        return f"<div><pre>{escape(repr(self))}</pre>{table}</div>"


class Storable(Tabular):
    """Something that can be saved. `api/registry.py` says how each kind is."""

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> Path:
        """Write a folder that `rltab.load` reads back, and return its path."""
        return delegate("save", self, folder, overwrite=overwrite)


def table(*parts: Mapping[str, object]) -> pd.DataFrame:
    """Join groups of columns. A repeated name gains an underscore, so no column is lost."""
    import pandas as pd

    columns: dict[str, object] = {}
    for part in parts:
        for name, values in part.items():
            while name in columns:
                name += "_"
            columns[name] = values
    return pd.DataFrame(columns)


def counted(count: SupportsInt, noun: str) -> str:
    """Return "1 state" or "2,763 states"."""
    return f"{int(count):,} {noun}{'' if int(count) == 1 else 's'}"
