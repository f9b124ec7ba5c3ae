"""What a solver returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from rltab.core.arrays import Floats, frozen
from rltab.core.caching import cached_property
from rltab.core.columns import Objective
from rltab.core.hooks import delegate
from rltab.core.policy import Policy
from rltab.core.result import Storable, counted, table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Storable):
    """A policy and its values. No entry of `V` or `Q` is off by more than `error_bound`.

    The bound is on the arithmetic: it says nothing of how well a log describes the world.
    With a horizon, `V` and `Q` are those of the first step.

    `V` and `Q` are what was maximised, so for a log of costs they are the costs negated.
    `start_value` and all that is printed, drawn or tabulated are in the cost's own sign.
    """

    policy: Policy
    V: Floats
    start: Floats
    method: str
    gamma: float
    iterations: int
    error_bound: float
    compute_Q: Callable[[], Floats]
    history: tuple[float, ...] = ()  # the largest change that each iteration's backup made
    horizon: int | None = None
    V_by_step: Floats | None = None  # (horizon + 1, S)
    cb: float | None = None
    value_range: tuple[float, float] | None = None  # what the penalty was scaled to
    objective: Objective = Objective()  # noqa: RUF009 (a tuple)

    def about(self, source: object) -> Self:
        """Return the solution with the objective of the log or counted model that it solves."""
        objective = getattr(source, "objective", self.objective)
        return self if objective == self.objective else replace(self, objective=objective)

    @cached_property
    def Q(self) -> Floats:
        """The action values, (S, A), with -inf where an action is not available."""
        return frozen(self.compute_Q())

    @property
    def start_value(self) -> float:
        """The mean value, or cost, over the start distribution."""
        return float(self.objective.shown((self.start * self.V).sum()))

    def figures(self) -> dict[str, Any]:
        """Return the columns that a table shows beside each state's action."""
        return {"value": self.objective.shown(self.V)}

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each state, with its action and value."""
        return table(dict(self.policy.to_frame().items()), self.figures())

    def plot(self, env: Any = None) -> Any:
        """Draw the values and the convergence; on a map, given its environment."""
        return delegate("plot", self, env)

    def __repr__(self) -> str:
        settings = f"gamma={self.gamma:g}"
        settings += "" if self.horizon is None else f", horizon={self.horizon}"
        settings += "" if self.cb is None else f", cb={self.cb:g}"
        if self.objective != Objective():
            settings += (
                f", {'lowers' if self.objective.is_cost else 'raises'} {self.objective.name!r}"
            )
        return (
            f"Solution({self.method}, {settings}, {counted(len(self.V), 'state')}, "
            f"start value {self.start_value:.6g}, error at most {self.error_bound:.1e}, "
            f"{counted(self.iterations, 'iteration')})"
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AverageSolution(Solution):
    """A policy with the best long-run reward per step. `V` is the `gain`, so `start_value` is too.

    `Q` is R + P·bias - gain. Where gains differ, an action's Q counts only if it keeps the gain.
    """

    compute_bias: Callable[[], Floats]
    criterion: str = "average"

    @property
    def gain(self) -> Floats:
        """The long-run reward per step from each state, (S,)."""
        return self.V

    @cached_property
    def bias(self) -> Floats:
        """Each state's total reward beyond its gain, (S,). Its long-run mean is 0."""
        return frozen(self.compute_bias())

    def figures(self) -> dict[str, Any]:
        return {"gain": self.objective.shown(self.V), "bias": self.objective.shown(self.bias)}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ConstrainedSolution(Solution):
    """The best policy within `budgets`. It has `spent` so much of each, from the start.

    `prices` holds the reward that one more unit of each budget would buy.
    """

    budgets: tuple[float, ...]
    spent: tuple[float, ...]
    prices: tuple[float, ...]
