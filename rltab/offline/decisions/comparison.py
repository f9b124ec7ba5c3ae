"""Named policies, each set against one baseline on the same episodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from rltab.core.hooks import delegate
from rltab.core.policy import Policy
from rltab.core.propensities import check_propensities
from rltab.core.result import Tabular, table
from rltab.core.row_policy import IN_SAMPLE, fingerprint, for_log, is_in_sample, is_modelled
from rltab.offline.decisions.costs import action_costs, net_of
from rltab.offline.decisions.judges import Judge, ModelJudge, TableJudge
from rltab.offline.decisions.request import name_of_baseline
from rltab.offline.decisions.results import LOGGED_PRACTICE, Subgroup
from rltab.offline.decisions.subgroups import check_subgroups, subgroup_gains
from rltab.offline.fit.routing import needs_models
from rltab.offline.fit.verdict import (
    BETTER,
    CANNOT_TELL,
    OBSERVATIONAL,
    RANDOMISED,
    ROUNDING,
    WORSE,
    Appraisal,
    nil,
)
from rltab.ope.assumptions.analysis import MODEL, analyse
from rltab.ope.assumptions.check import Check, worst_of
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.estimand import Estimand, for_policy
from rltab.ope.estimate import Estimate
from rltab.ope.estimators.modelled import judge, modelled_log
from rltab.ope.log_summary import Source, summarise
from rltab.ope.nuisance.models import one_thread

if TYPE_CHECKING:
    import pandas as pd


class Compared(NamedTuple):
    """One policy's value, its paired gain over the baseline, and the verdict on that gain."""

    value: Estimate
    gain: Estimate
    verdict: str
    subgroups: tuple[Subgroup, ...] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PolicyComparison(Tabular):
    """What `compare_policies` returns. Index it by a policy's name.

    The gains' intervals hold together, so the best-looking of several can be trusted as it stands.
    """

    policies: Mapping[str, Compared]
    baseline: Estimate
    baseline_name: str
    checks: tuple[Check, ...]
    evidence: str  # "randomised" or "observational"
    has_models: bool  # whether models of the columns were fitted, and not a table counted
    notes: tuple[str, ...]

    def __getitem__(self, name: str) -> Compared:
        return self.policies[name]

    @property
    def best(self) -> str | None:
        """The policy of the greatest gain among those proved better than the baseline, if any."""
        proved = [name for name, each in self.policies.items() if each.verdict == BETTER]
        return max(proved, key=lambda name: self[name].gain.value, default=None)

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each policy: its value and gain with intervals, and the verdict."""
        rows = self._rows()
        return table({name: [row[name] for row in rows] for name in rows[0]})

    def to_dict(self) -> dict[str, Any]:
        rows = [
            row
            | {"warnings": each.gain.warnings}
            | {"subgroups": [group.to_dict() for group in each.subgroups]}
            for row, each in zip(self._rows(), self.policies.values(), strict=True)
        ]
        return {
            "policies": rows, "best": self.best, "baseline_name": self.baseline_name,
            "baseline": self.baseline.to_dict(), "evidence": self.evidence,
            "checks": [asdict(check) for check in self.checks], "notes": self.notes,
        }  # fmt: skip

    def plot(self) -> Any:
        """Draw each policy's gain with its interval."""
        return delegate("plot", self)

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {
                "policy": name, "value": value.value, "low": value.low, "high": value.high,
                "gain": gain.value, "gain_low": gain.low, "gain_high": gain.high,
                "verdict": verdict,
            }
            for name, (value, gain, verdict, _) in self.policies.items()
        ]  # fmt: skip

    def __repr__(self) -> str:
        return delegate("as_text", self)


def compare_on(
    source: Source,
    given: Mapping[str, Any],
    baseline: Any,
    subgroups: Any,
    action_cost: Any,
    seed: int,
    **settings: Any,
) -> PolicyComparison:
    """Do as `compare_policies` does. `settings` are those of `Estimand.of`."""
    is_named = isinstance(baseline, str) and baseline in given
    name = (
        LOGGED_PRACTICE
        if baseline is None
        else baseline
        if is_named
        else name_of_baseline(baseline)
    )
    every = [*given.values(), *[baseline] * (baseline is not None and not is_named)]
    origin, columns = fingerprint(source), check_subgroups(source, subgroups)
    by_models = needs_models(source) or any(is_modelled(each, source) for each in every)
    policies: list[Policy] = []
    for each in every:
        source, policy = for_log(each, source, by_models)
        policies.append(policy)
    other = None if baseline is None else policies[[*given].index(name) if is_named else -1]
    is_flattered = is_in_sample(given[name] if is_named else baseline, origin)
    list(source.map(check_propensities))
    if action_cost is not None:
        source = net_of(source, action_costs(action_cost, source))

    delta = settings["delta"]
    settings["delta"] = strict = delta / max(len(given) - is_named, 1)
    policies, found = policies[: len(given)], {}
    checks: tuple[Check, ...] = ()
    with one_thread():
        judging = (_by_models if by_models else _by_table)(source, policies, other, seed, settings)
        for own, policy, (judged, appraisal, tests) in zip(given, policies, judging, strict=True):
            flattery = is_in_sample(given[own], origin)
            value, usual, gain = (
                replace(each, delta=delta, warnings=each.warnings + (IN_SAMPLE,) * applies)
                for each, applies in zip(appraisal, (flattery, is_flattered, flattery), strict=True)
            )
            if policy is other:
                gain = nil(gain)
            groups = subgroup_gains(judged, columns * (policy is not other), strict, policy, None)
            groups = tuple(each._replace(gain=replace(each.gain, delta=delta)) for each in groups)
            verdict = _verdict(gain, value, tests, flattery, is_flattered)
            found[own], checks = (
                Compared(value, gain, verdict, groups),
                worst_of(checks or tests, tests),
            )
    evidence = RANDOMISED if any(source.map(_has_propensity)) else OBSERVATIONAL
    return PolicyComparison(
        policies=found, baseline=usual, baseline_name=name, checks=checks,
        evidence=evidence, has_models=by_models, notes=(*source.notes, *usual.notes),
    )  # fmt: skip


Judging = Iterator[tuple[Judge, Appraisal, tuple[Check, ...]]]


def _by_table(
    source: Source, policies: list[Policy], baseline: Policy | None, seed: int, settings: Any
) -> Judging:
    """If any policy's checks call for a sturdier estimator than the model, all are given it."""
    summary = summarise(source)
    estimand = Estimand.of(summary, **settings)
    every = policies if baseline is None else [*policies, baseline]
    for policy in every:
        estimand = for_policy(estimand, policy)
    pooled = FoldedLog(source, summary, estimand.centred(), seed)
    own = [analyse(pooled, lambda *_, p=policy: p, prefer_weights=True) for policy in every]
    needed = (
        each for each in own if not all(check.passed or check.needed for check in each.checks)
    )
    common = next(needed, next((each for each in own if each.estimator == MODEL), own[0]))
    for each in own[: len(policies)]:
        analysis = each if each.estimator == common.estimator else common.about(each.policy)
        judged = TableJudge(analysis if baseline is None else analysis.against(baseline))
        yield judged, judged.appraise(each.policy), judged.analysis.checks


def _by_models(
    source: Source, policies: list[Policy], baseline: Policy | None, seed: int, settings: Any
) -> Judging:
    modelled = modelled_log(source, seed, **settings)
    for policy in policies:
        found = judge(modelled, policy, None, baseline)
        yield ModelJudge(modelled, baseline, found), Appraisal(*found[:3]), found.checks


def _verdict(
    gain: Estimate,
    value: Estimate,
    checks: tuple[Check, ...],
    flattered: bool,
    baseline_flattered: bool,
) -> str:
    """A policy that was learned from the log can be shown to lose on it, but not to win."""
    if any(check.withholds for check in checks):
        return CANNOT_TELL
    rounding = ROUNDING * abs(value.value)
    if gain.low > rounding and not flattered:
        return BETTER
    return WORSE if gain.high < -rounding and not baseline_flattered else CANNOT_TELL


def _has_propensity(log: Any) -> bool:
    return log.propensity is not None
