"""What `fit` returns."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rltab.core.arrays import frozen
from rltab.core.hooks import delegate
from rltab.core.policy import Policy
from rltab.core.result import Storable, table
from rltab.offline.decisions.results import LOGGED_PRACTICE, Budget, Subgroup
from rltab.offline.design.next_step import NextStep
from rltab.offline.fit.state_table import Effect, StateTable
from rltab.offline.fit.summary import summary
from rltab.offline.fit.wording import assumptions
from rltab.offline.learners.score_curve import ScoreCurve
from rltab.ope.assumptions.check import Check
from rltab.ope.estimate import Estimate
from rltab.ope.sensitivity.result import Sensitivity

if TYPE_CHECKING:
    from os import PathLike
    from pathlib import Path

    import pandas as pd

ESTIMATES = (
    "value",
    "baseline",
    "gain",
    "tailoring",
    "doubly_robust",
    "value_over_log",
    "baseline_over_log",
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Storable):
    """A policy, what it is worth, and whether that is more than logged practice.

    `value`, `gain` and `verdict` come from episodes that had no part in choosing the policy
    being judged. `naive_value` and `pessimistic_value` are in-sample, and are not estimates.
    They, `naive_policy` and `cb` come from a table's model, so are None in a fit of raw columns.
    """

    policy: Policy
    value: Estimate
    baseline: Estimate  # logged practice, unless another was asked for
    gain: Estimate  # value less baseline, paired; for a cost, what is saved
    verdict: str  # "better", "worse" or "cannot tell"
    reason: str
    method: str  # "shrinkage", "best single action", "lcb_vi", "tree" or "table"
    cb: float | None = None  # as cross-validated for lcb_vi
    curve: ScoreCurve
    naive_policy: Policy | None = None
    naive_value: float | None = None
    pessimistic_value: float | None = None
    doubly_robust: Estimate | None  # held out; None without episodes that begin at the start
    value_over_log: Estimate | None  # over the length at which episodes were cut off, if one
    baseline_over_log: Estimate | None
    states: StateTable
    n_transitions: int
    n_episodes: int
    n_pairs: int
    seed: int
    notes: tuple[str, ...]
    checks: tuple[Check, ...] = ()  # each test of an assumption
    evidence: str = ""  # "randomised" if propensities were logged, or else "observational"
    estimator: str = "model"  # or "model by step", "weights", "recent weights" or "means"
    effects: tuple[Effect, ...] = ()  # of each action for all, in single decisions on raw columns
    baseline_name: str = LOGGED_PRACTICE  # what `baseline` is the value of
    best_action: str = (
        ""  # the best one for all; within a budget, given at random as far as it goes
    )
    tailoring: Estimate | None = None  # the gain over that; None if the policy is just that
    subgroups: tuple[Subgroup, ...] = ()
    budget: Budget | None = None
    sensitivity: Sensitivity | None = None  # for an observational log that passes its checks
    next_step: NextStep | None = None  # after "cannot tell"

    def __post_init__(self) -> None:
        for column in self.states:
            if column is not None:
                frozen(column)

    @property
    def gamma(self) -> float:
        return self.value.gamma

    @property
    def horizon(self) -> int | None:
        return self.value.horizon

    @property
    def assumptions(self) -> str:
        """What the figures rest on, that no test of the log can prove."""
        return assumptions(self.evidence, self.estimator, has_models=self.states.effect is not None)

    @property
    def unseen_loss(self) -> tuple[float, float] | None:
        """How often a loss that the log never shows could strike, and the size that erases a gain.

        An event missing from n episodes has a chance of up to −log(delta) / n (Hanley and
        Lippman-Hand, 1983), with the effective sample size for n. None unless a gain is proved.
        """
        if self.verdict != "better" or not self.value.ess > 0:
            return None
        chance = min(-math.log(self.gain.delta) / self.value.ess, 1.0)
        return chance, self.gain.value / chance

    def details(self) -> dict[str, Any]:
        """Return the policy table's columns that follow the action."""
        labels, states = np.fromiter(self.policy.action_labels, object), self.states
        found: dict[str, Any] = {
            "count": states.counts,
            "visits": states.visits,
            "usual_action": labels[states.usual],
            "advantage": states.advantage,
        }
        if self.naive_policy is not None:
            found["naive_action"] = labels[self.naive_policy.actions]
        if states.effect is not None:
            found["share"] = states.visits / states.visits.sum()
            found |= {"effect": states.effect, "low": states.low, "high": states.high}
        return found

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each state: the action, its count, the usual action, the advantage."""
        policy = self.policy
        actions = policy.action_labels.columns(policy.actions)
        return table(policy.state_labels.columns(), actions, self.details(), policy.details())

    def records(self) -> list[dict[str, Any]]:
        """Return the policy table as a plain dictionary for each state."""
        policy = self.policy
        actions = np.fromiter(policy.action_labels, object)[policy.actions]
        states = np.fromiter(policy.state_labels, object)
        columns = {"state": states, "action": actions, **self.details(), **policy.details()}
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def to_dict(self) -> dict[str, Any]:
        """Return everything but the policy table."""
        estimates = {name: getattr(self, name) for name in ESTIMATES}
        return {
            "verdict": self.verdict,
            "reason": self.reason,
            **{name: found and found.to_dict() for name, found in estimates.items()},
            "naive_value": self.naive_value,
            "pessimistic_value": self.pessimistic_value,
            "method": self.method,
            "cb": self.cb,
            "curve": vars(self.curve).copy(),
            "gamma": self.gamma,
            "horizon": self.horizon,
            "n_transitions": self.n_transitions,
            "n_episodes": self.n_episodes,
            "n_states": self.policy.n_states,
            "n_actions": self.policy.n_actions,
            "n_pairs": self.n_pairs,
            "seed": self.seed,
            "evidence": self.evidence,
            "estimator": self.estimator,
            "effects": [effect._asdict() for effect in self.effects],
            "checks": [asdict(check) for check in self.checks],
            "unseen_loss": self.unseen_loss
            and dict(zip(("chance", "size"), self.unseen_loss, strict=True)),
            "baseline_name": self.baseline_name,
            "best_action": self.best_action,
            "subgroups": [each.to_dict() for each in self.subgroups],
            "budget": self.budget and self.budget.to_dict(),
            "sensitivity": self.sensitivity and self.sensitivity.to_dict(),
            "next_step": self.next_step and self.next_step.to_dict(),
            "assumptions": self.assumptions,
            "notes": self.notes,
        }

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> Path:
        """Write report.html, policy.csv and all that `rltab.load` needs, and return the path."""
        return delegate("save", self, folder, overwrite=overwrite)

    def plot(self) -> Any:
        """Draw the advice, and the values and the gain with their intervals."""
        return delegate("plot", self)

    def __repr__(self) -> str:
        return summary(self)

    def _repr_html_(self) -> str:
        return delegate("notebook_view", self)
