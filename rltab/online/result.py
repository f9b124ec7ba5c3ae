"""What a learner's run comes to."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rltab.core.arrays import Counts, Floats, frozen
from rltab.core.hooks import delegate
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.core.result import Storable, counted, table
from rltab.online.learner import Learner
from rltab.online.policies import LinearPolicy, policy_of
from rltab.online.running import Run
from rltab.online.world import LENGTH, MEAN_RISK, RETURN

if TYPE_CHECKING:
    import pandas as pd

    from rltab.report.figures import Picture


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Learned(Storable):
    """`returns` and `lengths` have an entry for each episode of learning.

    `policy` is greedy, or the softmax. `final` is the mean return of further episodes with
    learning off and exploration still on. `tables` holds the learner's "Q", "V" or "risk", and
    a safe learner's `start_risk` has the mean and the least risk of the start's actions, in a
    row for each episode.
    """

    learner: Learner | str  # one of your own is loaded as its description
    policy: Policy | LinearPolicy
    returns: Floats
    lengths: Counts
    final: float
    tables: Mapping[str, Floats]
    start_risk: Floats | None
    log: Log | None

    @property
    def lifetime(self) -> float:
        """The mean return of all the episodes of learning."""
        return float(self.returns.mean())

    @property
    def steps(self) -> int:
        return int(self.lengths.sum())

    def to_frame(self) -> pd.DataFrame:
        """Return the learning curve."""
        curve = {"episode": np.arange(len(self.returns)), "return": self.returns}
        risk = {}
        if self.start_risk is not None:
            risk = {"mean_risk": self.start_risk[:, 0], "least_risk": self.start_risk[:, 1]}
        return table(curve, {"steps": self.lengths}, risk)

    def plot(self, window: int | None = None) -> Picture:
        """Draw the moving mean and deviation of the returns, and any risk at the start."""
        return delegate("plot", self, window)

    def __repr__(self) -> str:
        return (
            f"Learned({self.learner}, {counted(len(self.returns), 'episode')}, "
            f"{counted(self.steps, 'step')}, lifetime return {self.lifetime:.6g}, "
            f"final {self.final:.6g})"
        )


def learned(
    running: Run, learner: Learner, curve: Floats, episodes: int, log: Log | None
) -> Learned:
    """Sum up a run that has learned, with `episodes` more in which it does not."""
    policy, named = policy_of(running, learner), running.agent.tables
    return Learned(
        learner=learner,
        policy=policy,
        returns=frozen(curve[:, RETURN].copy()),
        lengths=frozen(curve[:, LENGTH].astype(np.int64)),
        final=math.fsum(running.perform(episodes)) / episodes,
        tables={
            name: frozen(weights.ravel() if name == "V" else weights.view())
            for name, weights in named.items()
        },
        start_risk=frozen(curve[:, MEAN_RISK:].copy()) if "risk" in named else None,
        log=log,
    )
