"""What a user asks of `fit` beyond a policy and a verdict."""

from typing import Any, NamedTuple

from rltab.core.arrays import Floats
from rltab.core.policy import Policy
from rltab.offline.decisions.results import LOGGED_PRACTICE


class Request(NamedTuple):
    """A policy to beat, the columns of subgroups, and each action's cost with a budget for them."""

    baseline: Policy | None = None
    baseline_name: str = LOGGED_PRACTICE
    subgroups: tuple[str, ...] = ()
    costs: Floats | None = None
    budget: float | None = None


def name_of_baseline(baseline: Any) -> str:
    """Return what to call a baseline that has no name of the user's."""
    if isinstance(baseline, str | int | float):
        return "acting at random" if baseline == "uniform" else f"always {baseline}"
    name = getattr(baseline, "name", None) if getattr(baseline, "ndim", 0) == 1 else None
    return "the baseline policy" if name is None else f"the policy in {name!r}"
