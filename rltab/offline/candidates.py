"""The policies that compete, each learned from one counted model."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from rltab.core.caching import cached_property
from rltab.core.errors import InfiniteValueError
from rltab.core.estimated import EstimatedMDP
from rltab.core.policy import Policy
from rltab.core.solution import Solution
from rltab.offline.shrinkage import shrunken_policy
from rltab.ope.estimand import Estimand
from rltab.planning.solvers.spibb import MIN_COUNT, improve_on, mixed_policy

CB_GRID = (0.0, 0.001, 0.004, 0.016, 0.064, 0.25, 1.0)
LCB, SHRINKAGE, SPIBB, CLONING = "lcb_vi", "shrinkage", "spibb", "behaviour cloning"


@dataclass(frozen=True)
class Menu:
    """`lcb_vi` at each of `cbs`, solved by `path(model, cbs)`, and then the `others`."""

    estimand: Estimand
    path: Callable[[EstimatedMDP, Sequence[float]], list[Solution]]
    cbs: tuple[float, ...] = CB_GRID
    others: tuple[str, ...] = ()
    weighs: bool = False  # whether single steps are weighted by their logged propensities

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (LCB,) * len(self.cbs) + self.others

    def policies(self, model: EstimatedMDP) -> list[Policy]:
        """Learn every candidate from part of a log.

        With gamma = 1, a part can hold an endless loop that the whole log does not. A candidate
        that fails for it goes on as logged.
        """
        try:
            path = [solution.policy for solution in self.path(model, self.cbs)]
        except InfiniteValueError:
            path = [self.other(CLONING, model)] * len(self.cbs)
        return path + [self.other(name, model) for name in self.others]

    def other(self, name: str, model: EstimatedMDP) -> Policy:
        estimand, practice = self.estimand, model.behaviour_policy
        if name == SHRINKAGE:
            return _hedged(shrunken_policy(model, estimand), model, estimand)
        if name == SPIBB:
            with suppress(InfiniteValueError):
                return improve_on(model, practice, MIN_COUNT, estimand.gamma, estimand.horizon)[0]
        return mixed_policy(model, practice)


def _hedged(policy: Policy, model: EstimatedMDP, estimand: Estimand) -> Policy:
    """Where the log is silent and has no usual action, vary the action as the log does.

    This is for logs with no endings, in which one arbitrary action would be repeated for ever.
    """
    has_usual = 2 * model.counts.sum(axis=0).max() > model.n_transitions
    if has_usual or estimand.seen_to_end or estimand.horizon or not model.has_unvisited:
        return policy
    return mixed_policy(
        model, np.where(model.unvisited[:, None], model.behaviour_policy, policy.probs)
    )
