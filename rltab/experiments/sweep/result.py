"""What a sweep returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rltab.core.arrays import Counts, Floats, frozen
from rltab.core.hooks import delegate
from rltab.core.result import Tabular, counted, table
from rltab.offline.fit.summary import aligned
from rltab.ope.estimate import figure

if TYPE_CHECKING:
    import pandas as pd

METHODS = ("naive", "pessimistic")
TITLES = {
    "value_error": "error of V",
    "value": "discounted return",
    "mean_return": "mean return",
    "fall_rate": "chance of falling in",
    "episode_length": "episode length",
}
SHOWN_SIZES = 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sweep(Tabular):
    """`naive` and `pessimistic` map each metric to an array (runs, sizes); so is the chosen `cb`.

    `value_error` is the mean distance, over states, of a method's V from the optimal V.
    `fall_rate` is NaN where there are no holes. If the sweep `is_estimated`, everything was scored
    in the model of held-out episodes, and `optimal` is the best policy there, which flatters it.
    """

    name: str
    episodes: Counts
    naive: Mapping[str, Floats]
    pessimistic: Mapping[str, Floats]
    optimal: Mapping[str, float]
    cb: Floats
    candidates: tuple[float, ...]
    gamma: float
    seed: int
    rollouts: int
    is_estimated: bool
    folder: Path | None = None  # where a study saved it

    def __post_init__(self) -> None:
        for array in (self.episodes, self.cb, *self.naive.values(), *self.pessimistic.values()):
            frozen(array)

    @property
    def runs(self) -> int:
        return len(self.cb)

    @property
    def scoring(self) -> str:
        """How the policies were scored, in words."""
        how = f"by {counted(self.rollouts, 'rollout')}" if self.rollouts else "exactly"
        if self.is_estimated:
            return f"estimated{f' {how}' * bool(self.rollouts)} in the model of held-out episodes"
        return f"scored {how} in the true model"

    @property
    def panels(self) -> tuple[str, ...]:
        """The four metrics to show. With no holes, the discounted return takes the falls' place."""
        third = "value" if np.isnan(self.optimal["fall_rate"]) else "fall_rate"
        return "value_error", "mean_return", third, "episode_length"

    def spread(self, method: str, metric: str) -> Floats:
        """Return the standard deviation over runs at each size."""
        found: Floats = getattr(self, method)[metric].std(axis=0, ddof=int(self.runs > 1))
        return found

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each size, run and method."""
        size, run, method = np.indices((len(self.episodes), self.runs, 2)).reshape(3, -1)
        scores = {
            name: np.array([self.naive[name], self.pessimistic[name]])[method, run, size]
            for name in self.naive
        }
        keys = {"episodes": self.episodes[size], "run": run, "method": np.array(METHODS)[method]}
        return table(keys, {"cb": np.where(method, self.cb[run, size], np.nan)}, scores)

    def plot(self) -> Any:
        """Draw the four panels, with bands over the runs."""
        return delegate("plot", self)

    def spaced(self, count: int) -> list[int]:
        """Return the places of about `count` sizes, evenly spread on a log scale."""
        sizes = self.episodes
        if len(sizes) <= count:
            return list(range(len(sizes)))
        wanted = np.geomspace(sizes[0], sizes[-1], count)
        return sorted(set(np.abs(sizes[:, None] - wanted).argmin(axis=0).tolist()))

    def summary(self, places: Sequence[int] | None = None) -> str:
        """Return the means over runs at some of the sizes."""
        rows = [
            ["", *(TITLES[name] for name in self.panels), "median"],
            ["episodes", *[_pair("naive", "pessim.")] * 4, "cb"],
        ]
        for place in self.spaced(SHOWN_SIZES) if places is None else places:
            means = (
                _pair(
                    *(
                        figure(side[name][:, place].mean())
                        for side in (self.naive, self.pessimistic)
                    )
                )
                for name in self.panels
            )
            cb = np.quantile(self.cb[:, place], 0.5, method="lower")
            rows.append([f"{self.episodes[place]:,}", *means, f"{cb:g}"])
        best = "held-out best" if self.is_estimated else "optimal"
        rows.append([best, *(figure(self.optimal[name]) for name in self.panels), ""])
        head = (
            f"{self.name}: means of {counted(self.runs, 'run')} at "
            f"{counted(len(self.episodes), 'size')}, gamma {self.gamma:g}, {self.scoring}"
        )
        return f"{head}\n{aligned(rows, '>' * 6)}"

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        picture = self.plot().as_html("The four panels of the sweep")
        return f"<div><pre>{escape(self.summary())}</pre>{picture}</div>"


@dataclass(frozen=True, eq=False, repr=False)
class Study(Tabular, Sequence[Sweep]):
    """The sweeps of several datasets, by position or by name."""

    sweeps: tuple[Sweep, ...]

    def __len__(self) -> int:
        return len(self.sweeps)

    def __getitem__(self, key: Any) -> Any:
        return {s.name: s for s in self.sweeps}[key] if isinstance(key, str) else self.sweeps[key]

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each dataset, size, run and method."""
        import pandas as pd

        frames = pd.concat([s.to_frame() for s in self], keys=[s.name for s in self])
        return frames.droplevel(1).rename_axis("dataset").reset_index()

    def plot(self) -> Any:
        """Draw a row of panels for each dataset."""
        return delegate("plot", self)

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.sweeps))

    def _repr_html_(self) -> str:
        return "".join(sweep._repr_html_() for sweep in self.sweeps)


def _pair(naive: str, pessimistic: str) -> str:
    return f"{naive:>9} {pessimistic:>8}"
