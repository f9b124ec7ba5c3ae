"""Cross-validated scores, and a solution that keeps those which chose it."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rltab.core.hooks import delegate
from rltab.core.result import Tabular, table
from rltab.core.solution import Solution

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, kw_only=True)
class ScoreCurve(Tabular):
    """Each candidate's held-out score. `cbs` is None for those that are not `lcb_vi`.

    The chosen one's score flatters it: `fit` gives a value that does not.
    """

    candidates: tuple[str, ...]
    cbs: tuple[float | None, ...]
    scores: tuple[float, ...]
    chosen: int
    scorer: str

    def __post_init__(self) -> None:
        if not 0 <= self.chosen < len(self.candidates) == len(self.cbs) == len(self.scores):
            raise ValueError("its candidates and their scores do not match")

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each candidate."""
        return table(
            {
                "candidate": self.candidates,
                "cb": np.array(self.cbs, float),
                "score": self.scores,
                "chosen": np.arange(len(self.scores)) == self.chosen,
            }
        )

    def plot(self) -> Any:
        """Draw the scores against cb."""
        return delegate("plot", self)

    def __repr__(self) -> str:
        entries = (
            f"{name if cb is None else f'cb={cb:g}'}: {score:.4g}{' (chosen)' * (i == self.chosen)}"
            for i, (name, cb, score) in enumerate(
                zip(self.candidates, self.cbs, self.scores, strict=True)
            )
        )
        return f"ScoreCurve({', '.join(entries)})"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TunedSolution(Solution):
    """A `Solution` whose cb was chosen by cross-validation, with the scores that chose it."""

    curve: ScoreCurve

    @classmethod
    def of(cls, solution: Solution, curve: ScoreCurve) -> Self:
        """Return the solution with the curve attached."""
        return cls(**{f.name: getattr(solution, f.name) for f in fields(solution)}, curve=curve)
