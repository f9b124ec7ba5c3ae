"""What a fit says beyond its verdict: the gain by subgroup, and by budget."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from rltab.ope.estimate import Estimate, figure

LOGGED_PRACTICE = "logged practice"
OUTCOME = "depends on the action, so it is an outcome and not a subgroup."


class Subgroup(NamedTuple):
    """The gain of the episodes that began with one `value` of a `column`.

    The intervals of all the subgroups hold together, at the gain's level.
    """

    column: str
    value: str
    episodes: int
    gain: Estimate

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"gain": self.gain.to_dict()}


class BudgetPoint(NamedTuple):
    """What a policy that was learned for some budget spends, and its held-out gain."""

    spend: float
    gain: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Budget:
    """The `cap` on an episode's expected spend, and what the policy is estimated to `spend`.

    It spends at most `most`, with the fit's confidence. `logged` is what logged practice spent.
    The `curve` runs from the least that can be spent to what the policy would spend with no cap.
    """

    cap: float
    spend: float
    most: float
    logged: float
    costs: dict[str, float]
    curve: tuple[BudgetPoint, ...]

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"curve": [point._asdict() for point in self.curve]}

    def __str__(self) -> str:
        return (
            f"The policy spends about {figure(self.spend)} an episode, and at most "
            f"{figure(self.most)}, of a budget of {figure(self.cap)}. Logged practice spent "
            f"{figure(self.logged)}."
        )
