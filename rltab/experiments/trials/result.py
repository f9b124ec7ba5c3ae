"""What trials found, and how two runs' cells are joined."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from rltab.core.errors import InputError
from rltab.core.hooks import delegate
from rltab.core.result import Storable, counted
from rltab.experiments.trials.cells import Cell, Key, pooled_curve, stacked

if TYPE_CHECKING:
    import pandas as pd

    from rltab.report.figures import Picture

NAMED = 8  # cells, in a message


@dataclass(frozen=True, eq=False, repr=False)
class Trials(Storable):
    """Trials of algorithms on environments.

    `tasks` holds a fingerprint of each environment, and `bounds` the range of its returns where
    that is known. `runs` records each run that contributed, and `notes` says what was kept, cut
    short or found twice.
    """

    cells: Mapping[Key, Cell]
    tasks: Mapping[str, str] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    runs: tuple[Mapping[str, Any], ...] = ()
    notes: tuple[str, ...] = ()
    folder: Path | None = None

    @property
    def algorithms(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key.algorithm for key in self.cells))

    @property
    def environments(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key.environment for key in self.cells))

    def __len__(self) -> int:
        return sum(map(len, self.cells.values()))

    def to_arrow(self) -> pa.Table:
        """Return a row for each trial, as an Arrow table."""
        keys, sizes = list(self.cells), [len(cell) for cell in self.cells.values()]
        of_row = np.repeat(np.arange(len(keys)), sizes)
        algorithm, environment, seed = (pa.array(c).take(of_row) for c in zip(*keys, strict=True))
        trial = np.concatenate([np.arange(size) for size in sizes])
        rows = stacked([cell.rows for cell in self.cells.values()])
        names = sorted(rows.column_names, key=lambda name: name.startswith("env_"))
        columns = {"algorithm": algorithm, "environment": environment, "trial": trial, "seed": seed}
        return pa.table(columns | {name: rows[name] for name in names})

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each trial. `score` is its mean return over all learning episodes.

        algorithm, environment, trial, seed: which trial it is, with `trial` counted from 0.
        final: the mean return of 30 more episodes, with learning off and exploration still on.
        steps: those taken while learning.
        diverged: whether the weights blew up. Such a trial runs on, and is counted.
        gamma, lam, alpha, ...: the learner's settings. Where one is a number in some rows and a
            word in others, the words get a column of their own, such as `alpha_text`.
        env_slip, env_gravity, ...: what was drawn or fixed for the environment.
        """
        frame = self.to_arrow().to_pandas()
        frame.attrs["bounds"] = dict(self.bounds)  # for compare
        return frame

    def pooled(self) -> dict[tuple[str, str], list[Cell]]:
        """Return the cells of each (algorithm, environment), one for each seed."""
        found: dict[tuple[str, str], list[Cell]] = {}
        for key, cell in self.cells.items():
            found.setdefault(key[:2], []).append(cell)
        return found

    def means(self) -> pd.DataFrame:
        """Return each algorithm's mean score on each environment, with its standard error."""
        import pandas as pd

        rows = []
        for pair, cells in self.pooled().items():
            score, final, steps, diverged = (
                np.concatenate([cell.rows[name].to_numpy() for cell in cells])
                for name in ("score", "final", "steps", "diverged")
            )
            error = score.std(ddof=1) / len(score) ** 0.5 if len(score) > 1 else np.nan
            numbers = score.mean(), error, final.mean(), steps.sum(), diverged.sum()
            rows.append((*pair, len(score), *numbers))
        names = "algorithm environment trials score standard_error final steps diverged"
        return pd.DataFrame(rows, columns=names.split())

    def curves(self) -> pd.DataFrame:
        """Return the `mean` return of each episode, and its `std` over the trials."""
        import pandas as pd

        parts = []
        for (algorithm, environment), cells in self.pooled().items():
            mean, std = pooled_curve(cells)
            columns = {"algorithm": algorithm, "environment": environment}
            numbers = {"episode": np.arange(1, len(mean) + 1), "mean": mean, "std": std}
            parts.append(pd.DataFrame(columns | numbers | {"trials": sum(map(len, cells))}))
        return pd.concat(parts, ignore_index=True)

    def plot(
        self,
        algorithms: Sequence[str] | str | None = None,
        environments: Sequence[str] | str | None = None,
        *,
        band: str = "mean",
    ) -> Picture:
        """Draw the learning curves. `band` is "mean" for its 95% interval, or "std" of trials."""
        return delegate("plot", self, algorithms, environments, band)

    def summary(self) -> str:
        """Return each cell's mean score and its standard error, with the notes, as text."""
        table = self.means().drop(columns="steps")
        digits = {"score": 5, "standard_error": 3, "final": 5}
        formats = {name: f"{{:#,.{count}g}}".format for name, count in digits.items()}
        text = table.to_string(index=False, formatters=formats, na_rep="")
        return "\n".join([text, "", repr(self), *self.notes])

    def __repr__(self) -> str:
        sizes = sorted(sum(map(len, cells)) for cells in self.pooled().values())
        each = f"{sizes[0]:,} to " * (sizes[0] < sizes[-1]) + counted(sizes[-1], "trial")
        return (
            f"Trials({counted(len(self.algorithms), 'algorithm')}, "
            f"{counted(len(self.environments), 'environment')}, {each} each)"
        )

    def _repr_html_(self) -> str:
        head = escape("\n".join([repr(self), *self.notes]))
        return f"<div><pre>{head}</pre>{self.means().to_html(max_rows=30, index=False)}</div>"


def joined(one: Trials, other: Trials, where: str) -> Trials:
    """Return the cells of both. Of two under one seed, the longer holds the other's trials."""
    check_alike(one, other, where)
    cells = dict(one.cells)
    for key, cell in other.cells.items():
        shorter, cells[key] = sorted((cells.get(key, cell), cell), key=len)
        if not np.array_equal(shorter.scores, cells[key].scores[: len(shorter)]):
            raise InputError(
                f"{where} differ in the scores of {listed([key])} under the same seed, so they "
                "come from different code or machines; leave one out, or run it with another seed"
            )
    runs = (*one.runs, *(run for run in other.runs if run not in one.runs))
    return Trials(cells, {**one.tasks, **other.tasks}, {**one.bounds, **other.bounds}, runs)


def check_alike(one: Trials, other: Trials, where: str) -> None:
    """Refuse runs in which one name stands for two things."""
    for name, fingerprint in other.tasks.items():
        if one.tasks.get(name, fingerprint) != fingerprint:
            raise InputError(
                f"{where} have different settings (the suite, rules, episodes or bounds) for the "
                f"environment {name}; keep them apart, or give one another name"
            )
    known = {key[:2]: cell.fingerprint for key, cell in one.cells.items()}
    clashes = [
        key
        for key, cell in other.cells.items()
        if known.get(key[:2], cell.fingerprint) != cell.fingerprint
    ]
    if clashes:
        raise InputError(
            f"{where} have different settings (the suite or the definition) for "
            f"{listed(clashes)}; keep them apart, or give one another name"
        )


def listed(keys: Sequence[Key]) -> str:
    """Name the first few cells, and count the rest."""
    names = [f"{key.algorithm} on {key.environment}" for key in keys[:NAMED]]
    return ", ".join(names) + f" and {len(keys) - NAMED:,} more" * (len(keys) > NAMED)
