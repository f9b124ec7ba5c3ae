"""What `compare` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.checks import check_choice
from rltab.core.hooks import delegate
from rltab.core.result import Storable, counted, table
from rltab.experiments.compare.analysis import INTERVALS, Analysis, Settings, ranks
from rltab.experiments.compare.distribution_bounds import mean_intervals
from rltab.experiments.compare.scores import Scores

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Storable):
    """Algorithms ranked by their aggregate score: a weighted chance of beating a rival.

    Arrays follow the order of `algorithms`, and tables are sorted by rank.
    """

    analysis: Analysis
    notes: tuple[str, ...]

    @property
    def scores(self) -> Scores:
        return self.analysis.scores

    @property
    def settings(self) -> Settings:
        return self.analysis.settings

    @property
    def algorithms(self) -> tuple[str, ...]:
        return self.scores.algorithms

    @property
    def environments(self) -> tuple[str, ...]:
        return self.scores.environments

    @property
    def intervals(self) -> Mapping[str, Floats]:
        """The ends (algorithms, 2) of each kind of interval that was asked for."""
        return {name: self.analysis.part(name) for name in self.settings.intervals}

    @property
    def order(self) -> list[int]:
        """The places of the algorithms, best first."""
        found: list[int] = np.argsort(-self.analysis.score, kind="stable").tolist()
        return found

    def to_frame(self, interval: str | None = None) -> pd.DataFrame:
        """Return each algorithm's aggregate score and rank, with the ranges of both."""
        asked = self.settings.intervals
        name = check_choice("interval, of those asked of compare,", interval or asked[0], asked)
        score, (low, high) = self.analysis.score, self.intervals[name].T
        columns = {"algorithm": self.algorithms, "score": score, "low": low, "high": high}
        return table(columns, ranks(score, low, high)).iloc[self.order].reset_index(drop=True)

    def means(self) -> pd.DataFrame:
        """Return each cell's mean with Anderson's interval, and its rank in its environment."""
        scores = self.scores
        n, m = scores.shape
        low, high = mean_intervals(scores, self.settings.delta).T
        mean, spread = np.empty((2, m, n))
        for (i, j), cell in scores.cells():
            mean[j, i], spread[j, i] = cell.mean(), cell.std(ddof=1) if len(cell) > 1 else np.nan
        ranked = [ranks(*row) for row in zip(mean, low, high, strict=True)]
        columns = {
            "environment": np.repeat(self.environments, n),
            "algorithm": np.tile(self.algorithms, m),
            "mean": mean,
            "low": low,
            "high": high,
            **{name: [row[name] for row in ranked] for name in ranked[0]},
            "standard_error": spread / np.sqrt(scores.sizes.T),
            "trials": scores.sizes.T,
        }
        order = np.argsort(-mean, axis=1, kind="stable") + n * np.arange(m)[:, None]
        return table({name: np.ravel(cells)[order.ravel()] for name, cells in columns.items()})

    def percentiles(self) -> pd.DataFrame:
        """Return how often each algorithm beats each rival on each environment, and the weight
        that the game gives to that environment and rival."""
        z = self.analysis.z
        i, j, k = np.indices(z.shape).reshape(3, -1)
        names, tasks = np.array(self.algorithms), np.array(self.environments)
        keys = {"algorithm": names[i], "environment": tasks[j], "rival": names[k]}
        return table(keys, {"percentile": z.ravel(), "weight": self.analysis.weights[j, k]})

    def iqm(self) -> pd.DataFrame:
        """Return each algorithm's interquartile mean, with a stratified bootstrap interval."""
        columns = zip(("iqm", "low", "high"), self.analysis.part("iqm").T, strict=True)
        frame = table({"algorithm": self.algorithms}, dict(columns))
        return frame.sort_values("iqm", ascending=False, kind="stable", ignore_index=True)

    def improvement(self) -> pd.DataFrame:
        """Return the probability of improvement of each algorithm on each rival: its chance of
        the higher score, on average over the environments."""
        i, k = np.transpose([(i, k) for i in self.order for k in self.order if i != k])
        names, found = np.array(self.algorithms), self.analysis.part("improvement")[i, k]
        columns = zip(("probability", "low", "high"), found.T, strict=True)
        return table({"algorithm": names[i], "rival": names[k]}, dict(columns))

    def plot(self, kind: str = "aggregate", **choices: Any) -> Any:
        """Draw "aggregate", "iqm", "improvement", "quantiles", "cdf", "bands" or "percentiles".

        The last four take `environment`. "bands" also takes `algorithm` and `trials`, and the
        other three take `algorithms`.

        aggregate: the ranking, with a bar for each interval that was asked for.
        iqm, improvement: the interquartile means; a grid of who beats whom.
        quantiles, cdf: each algorithm's scores in a DKW band. Names that start alike share a panel.
        bands: how one algorithm's band narrows with more trials.
        percentiles: the first algorithm's scores, mapped through each one's distribution.

        By default the environment is the one with the most weight, and the algorithms are the best.
        An algorithm has one colour in all plots, and colours repeat beyond twelve.
        """
        return delegate("plot", self, kind, choices)

    def to_markdown(self, table: str = "aggregate") -> str:
        """Return "aggregate", "means", "iqm", "improvement", or just the "leader"'s rows of it."""
        return delegate("as_markdown", self, table)

    def to_latex(self, table: str = "aggregate") -> str:
        """Return the same tables as `to_markdown`, for the package booktabs."""
        return delegate("as_latex", self, table)

    def to_dict(self) -> dict[str, Any]:
        """Return all but the percentiles as plain lists and dicts."""
        frames = {"ranking": self.to_frame(), "means": self.means()}
        frames |= {"iqm": self.iqm(), "improvement": self.improvement()}
        return {
            **{name: frame.to_dict("records") for name, frame in frames.items()},
            "intervals": {name: self.to_frame(name).to_dict("records") for name in self.intervals},
            "bounds": dict(zip(self.environments, self.scores.bounds.tolist(), strict=True)),
            "settings": asdict(self.settings),
            "notes": list(self.notes),
        }

    @property
    def title(self) -> str:
        n, m = self.scores.shape
        least, most = self.scores.sizes.min(), self.scores.sizes.max()
        trials = f"{least:,} to " * int(least < most) + counted(most, "trial")
        return f"{counted(n, 'algorithm')} on {counted(m, 'environment')}, {trials} each"

    @property
    def confidence(self) -> str:
        return f"{100 * (1 - self.settings.delta):.10g}%"

    @property
    def verdict(self) -> str:
        """Name the leader, or those that may be it."""
        frame = self.to_frame()
        leaders = [repr(name) for name in frame["algorithm"][frame["best_rank"] == 1]]
        how = f"({self.confidence} {INTERVALS[self.settings.intervals[0]]})"
        if len(leaders) == 1:
            return f"Best: {leaders[0]} {how}."
        if len(leaders) == len(frame):
            return f"Cannot tell which is best {how}."
        return f"The best is one of {', '.join(leaders)} {how}."

    def summary(self, *, full: bool = False) -> str:
        """Return the ranking as text. `full` adds the IQM and the probability of improvement."""
        tables = ("aggregate", "iqm", "leader") if full else ("aggregate",)
        parts = [f"{self.title}\n{self.verdict}"]
        parts += [delegate("as_text", self, name) for name in tables]
        return "\n\n".join([*parts, "\n".join(self.notes)]).rstrip()

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        picture = self.plot().as_html("The aggregate scores and their intervals")
        text = f'<pre style="white-space: pre-wrap">{escape(self.summary())}</pre>'
        return f"<div>{text}{picture}</div>"
