"""One interface to the two ways of judging a policy: in a counted table, and through models."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import cast

from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.offline.fit.verdict import Appraisal, appraise, appraise_given
from rltab.ope.assumptions.analysis import Analysis
from rltab.ope.crossfit.modelled_log import ModelledLog
from rltab.ope.estimators.modelled import Judgement, judge


@dataclass(frozen=True)
class TableJudge:
    """Judges with an analysis's estimator, baseline and checks."""

    analysis: Analysis

    @property
    def log(self) -> Log:
        return cast(Log, self.analysis.folded.source)

    def within(self, log: Log, delta: float) -> TableJudge:
        """Return the judge of some of the episodes."""
        return TableJudge(replace(self.analysis, folded=self.analysis.folded.within(log, delta)))

    def appraise(self, policy: Policy, policies: list[Policy] | None = None) -> Appraisal:
        """Judge a given policy, or a learned one by way of the splits' `policies`."""
        analysis = self.analysis
        if policy is not analysis.policy:
            analysis = replace(analysis, policy=policy)
        if policies is None:
            return appraise_given(analysis)
        return appraise(analysis, policies, analysis.cross_fit(policies))


@dataclass(frozen=True)
class ModelJudge:
    """Judges through models of raw columns, with the window and checks of a `settled` judgement."""

    modelled: ModelledLog
    baseline: Policy | None
    settled: Judgement

    @property
    def log(self) -> Log:
        return cast(Log, self.modelled.source)

    def within(self, log: Log, delta: float) -> ModelJudge:
        return replace(self, modelled=self.modelled.within(log, delta))

    def appraise(self, policy: Policy, policies: list[Policy] | None = None) -> Appraisal:
        return Appraisal(*judge(self.modelled, policy, policies, self.baseline, self.settled)[:3])


Judge = TableJudge | ModelJudge
