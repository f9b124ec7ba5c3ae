"""The procedure behind `fit`: test the log, learn a policy from it, and cross-fit that learner."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from rltab.core.errors import ConvergenceError, InfiniteValueError
from rltab.core.first_run.pacing import WORKERS_PAY, foresee
from rltab.core.policy import Policy
from rltab.core.progress import Progress
from rltab.core.propensities import check_propensities
from rltab.core.result import counted
from rltab.core.threads import Workers
from rltab.offline.decisions.budgeting import Budgeted, Plans, TablePlanner
from rltab.offline.decisions.judges import TableJudge
from rltab.offline.decisions.request import Request
from rltab.offline.fit.doubts import with_table_doubts
from rltab.offline.fit.in_sample import Planner
from rltab.offline.fit.requested import as_requested, as_the_baseline
from rltab.offline.fit.result import Fit
from rltab.offline.fit.state_table import state_table
from rltab.offline.fit.verdict import (
    OBSERVATIONAL,
    RANDOMISED,
    Appraisal,
    appraise,
    learning_curve,
    second_opinion,
    verdict_of,
)
from rltab.offline.learners.pessimistic import NEARLY_ONE
from rltab.offline.learners.score_curve import ScoreCurve
from rltab.offline.learners.tabular import Candidates, learn
from rltab.ope.assumptions.analysis import Analysis, analyse
from rltab.ope.assumptions.association import tiny_association
from rltab.ope.crossfit.folded_log import THREADED_OUTCOMES, FoldedLog
from rltab.ope.crossfit.scores import PairedScores, RowScorer, score_units
from rltab.ope.estimand import Estimand, for_policy, over_logged_steps
from rltab.ope.estimate import Estimate
from rltab.ope.log_summary import Source, summarise

SHRINKAGE, SINGLE, LCB = "shrinkage", "best single action", "lcb_vi"
TREE = "tree"
METHODS = ("auto", "table", TREE, LCB)
# Standard errors by which the table's held-out score must lead the single action's. Pooling is
# preferred for single decisions in many states. Elsewhere it seldom suits, and must earn its place.
MANY_STATES, MANY_STATES_LEAD, OTHER_LEAD = 10, 0.5, -1.0


class Choice(NamedTuple):
    """A learner's policy on the whole log and on each split, and the scores of the latter."""

    policy: Policy
    policies: list[Policy]
    scorer: RowScorer
    scores: PairedScores
    curve: ScoreCurve  # of all the candidates


class Estimates(NamedTuple):
    """The appraisal, a second opinion, and for a projection the appraisal within the log."""

    main: Appraisal
    doubly_robust: Estimate | None
    over_log: Appraisal | None


def fit_log(source: Source, method: str, seed: int, request: Request, **settings: Any) -> Fit:
    """Fit a log in memory or in pieces. `settings` are those of `Estimand.of`."""
    if len(source) > max(source.n_episodes, WORKERS_PAY):  # the past of its episodes is tested
        foresee(tiny_association)
    with Progress("fitting", 3, "stages") as progress, Workers() as workers:
        summary = summarise(source)
        if summary.has_propensity:
            list(source.map(check_propensities))
        estimand = Estimand.of(summary, **settings)
        if request.baseline is not None:
            estimand = for_policy(estimand, request.baseline)
        pooled = FoldedLog(source, summary, estimand.centred(), seed)

        @cache
        def planning(estimand: Estimand) -> Callable[[], Planner]:
            call = partial(Planner, pooled.asking(estimand))
            return workers.start(call) if len(pooled.whole.prob) >= THREADED_OUTCOMES else call

        if pooled.estimand.horizon is None:  # so the checks are unlikely to change the estimand
            planning(_for_solvers(pooled))
        learned = cache(learner := partial(learn, baseline=request.baseline))
        analysis = analyse(pooled, lambda *how: learned(*how).table, prefer_weights=True)
        whole = learned(analysis.folded, analysis.weighs)
        planned = cache(planning(_for_solvers(analysis.folded)))
        progress.advance()

        budgeted = None
        if request.budget is not None:
            assert request.costs is not None
            budgeted = Budgeted.of(request, analysis.folded, TablePlanner(analysis, request.costs))
            choice = _planned(analysis, budgeted.plans)
        elif method == LCB:
            choice = _pessimistic(analysis, planned())
        else:
            choice = _shrunken_or_single(analysis, whole, learner)
        if choice.policy is not analysis.policy:
            analysis = analysis.about(choice.policy)
        if request.baseline is not None:
            analysis = analysis.against(request.baseline)
            choice = choice._replace(scores=analysis.cross_fit(choice.policies, choice.scorer))
        progress.advance()
        single = whole.single if budgeted is None else budgeted.untargeted(whole.action)
        is_alike = _are_alike(choice.policy, single, analysis.folded)
        is_single = is_alike and method != LCB and budgeted is None
        ahead = 0.0 if is_single else learning_curve(analysis, choice.policies)
        estimates = _estimates(analysis, choice, is_single, ahead)
        found = replace(
            _result(pooled, analysis, choice, whole, planned(), estimates),
            policy=choice.policy if budgeted else _hedged(choice.policy, analysis.folded),
            best_action=str(source.action_labels[whole.action]),
            tailoring=None if is_alike else _tailoring(analysis, choice, single, ahead),
        )
        found = as_requested(
            found, request, TableJudge(analysis), choice.policy, choice.policies, budgeted
        )
        found = with_table_doubts(found, analysis.folded, choice.policy, other := request.baseline)
        if other is not None and _are_alike(choice.policy, other, analysis.folded):
            return as_the_baseline(found)
        return found


def _shrunken_or_single(
    analysis: Analysis, whole: Candidates, learner: Callable[..., Candidates]
) -> Choice:
    """Cross-fit both candidates, and take the one with the better held-out score."""
    folded, estimand = analysis.folded, analysis.folded.estimand
    splits = folded.each_split(partial(learner, folded, analysis.weighs), folded.n_splits)
    tables, singles = [each.table for each in splits], [each.single for each in splits]
    scorers, is_single_step = [analysis.scorer(tables)], folded.summary.is_single_step
    table = analysis.cross_fit(tables, scorers[0])
    chosen, scores = 0, [table]
    # A single action that trails even in the model that chose it is not worth cross-fitting.
    other = math.inf if analysis.weighs or is_single_step else analysis.worth(whole.single)
    if other > table.value.value:
        scorers.append(analysis.scorer(singles))
        scores.append(single := analysis.cross_fit(singles, scorers[1]))
        lead = table.value._replace(scores=table.value.scores - single.value.scores)
        error, other = math.sqrt(lead.variance(estimand.delta)[0]), single.value.value
        is_many = is_single_step and np.count_nonzero(folded.whole.state_counts) >= MANY_STATES
        needed = (MANY_STATES_LEAD if is_many else OTHER_LEAD) * error
        chosen = int(lead.value < needed < math.inf)
    shown = estimand.objective.shown(np.array([table.value.value, other]) + estimand.offset)
    curve = ScoreCurve(
        candidates=(SHRINKAGE, SINGLE),
        cbs=(None, None),
        scores=tuple(shown.tolist()),
        chosen=chosen,
        scorer="dr" if analysis.weighs else "model",
    )
    policy, policies = ((whole.table, tables), (whole.single, singles))[chosen]
    return Choice(policy, policies, scorers[chosen], scores[chosen], curve)


def _pessimistic(analysis: Analysis, planner: Planner) -> Choice:
    policy, folded = planner.policy(planner.pessimistic), planner.folded
    policies = folded.each_split(planner.pessimistic_policy, folded.n_splits)
    scorer = analysis.scorer(policies)
    return Choice(policy, policies, scorer, analysis.cross_fit(policies, scorer), planner.curve)


def _planned(analysis: Analysis, plans: Plans) -> Choice:
    scorer, estimand = analysis.scorer(plans.policies), analysis.folded.estimand
    scores = analysis.cross_fit(plans.policies, scorer)
    curve = ScoreCurve(
        candidates=(SHRINKAGE,), cbs=(None,), chosen=0, scorer="dr" if analysis.weighs else "model",
        scores=(float(estimand.objective.shown(scores.value.value + estimand.offset)),),
    )  # fmt: skip
    return Choice(plans.policy, plans.policies, scorer, scores, curve)


def _tailoring(analysis: Analysis, choice: Choice, single: Policy, ahead: float) -> Estimate | None:
    """Return the gain over the single action. All the log chose that, which can only flatter it."""
    against = analysis.against(single, checked=False)
    try:
        scores = score_units(analysis.folded, choice.scorer, against.baseline_scorer)
    except (InfiniteValueError, ConvergenceError):  # with gamma = 1, one action may never end
        return None
    return appraise(against, choice.policies, scores, ahead=ahead).gain


def _are_alike(first: Policy, second: Policy, folded: FoldedLog) -> bool:
    plans = [len(each.schedule) for each in (first, second) if each.schedule is not None]
    steps, chances = range(1 if folded.by_step else min(plans, default=1)), folded.pairs.chances
    return all(np.array_equal(chances(first, step), chances(second, step)) for step in steps)


def _for_solvers(judged: FoldedLog) -> Estimand:
    """Return the estimand that was judged, less any horizon that only counts the logged steps."""
    estimand = judged.estimand
    return replace(estimand, horizon=None, asked=None) if estimand.asked else estimand


def _estimates(analysis: Analysis, choice: Choice, is_single: bool, ahead: float) -> Estimates:
    folded, few = analysis.folded, choice.policies[: analysis.folded.n_folds]
    found, over_log = appraise(analysis, choice.policies, choice.scores, is_single, ahead), None
    if (estimand := over_logged_steps(folded.summary, folded.estimand)) is not None:
        shorter = folded.asking(estimand)
        if folded.summary.unfinished_at:  # whose last rewards now count
            shorter = FoldedLog(folded.source, folded.summary, estimand, folded.seed)
        within = replace(analysis, folded=shorter)
        over_log = appraise(within, few, within.cross_fit(few))
    elif found.value.horizon == folded.summary.longest and folded.summary.cut.any():
        over_log = found
    if analysis.weighs:
        return Estimates(found, replace(found.value, method="dr"), over_log)
    return Estimates(found, second_opinion(analysis, few), over_log)


def _result(
    pooled: FoldedLog,
    analysis: Analysis,
    choice: Choice,
    whole: Candidates,
    planner: Planner,
    estimates: Estimates,
) -> Fit:
    found, robust, over_log = estimates
    summary, estimand = pooled.summary, analysis.folded.estimand
    if choice.policy.schedule is not None and found.value.horizon is None:
        steps = len(choice.policy.schedule)  # which no logged episode passes
        found = Appraisal(*(replace(each, horizon=steps) for each in found))
    verdict, reason = verdict_of(found.gain, analysis)
    naive, pessimistic = (
        float(estimand.objective.shown(each.start_value + estimand.offset))
        for each in (planner.naive, planner.pessimistic)
    )
    return Fit(
        policy=choice.policy,
        value=found.value,
        baseline=found.baseline,
        gain=found.gain,
        verdict=verdict,
        reason=reason,
        method=choice.curve.candidates[choice.curve.chosen],
        cb=planner.cb,
        curve=choice.curve,
        naive_policy=planner.policy(planner.naive),
        naive_value=naive,
        pessimistic_value=pessimistic,
        doubly_robust=robust,
        value_over_log=over_log.value if over_log else None,
        baseline_over_log=over_log.baseline if over_log else None,
        states=state_table(pooled, analysis, whole.Q),
        n_transitions=summary.n_transitions,
        n_episodes=summary.n_episodes,
        n_pairs=len(pooled.pairs.state),
        seed=pooled.seed,
        notes=pooled.source.notes + _notes(analysis, planner) + estimand.notes,
        checks=analysis.checks,
        evidence=RANDOMISED if summary.has_propensity else OBSERVATIONAL,
        estimator=analysis.estimator if analysis.weighs or not summary.is_single_step else "means",
    )


def _hedged(policy: Policy, folded: FoldedLog) -> Policy:
    """Where the log has no row and no usual action, vary the action as the log does.

    This is for logs with no endings, in which one arbitrary action would be repeated for ever.
    """
    model, estimand = folded.whole, folded.estimand
    taken = np.bincount(folded.pairs.action, model.counts, folded.source.n_actions)
    if 2 * taken.max() > taken.sum() or estimand.seen_to_end or estimand.horizon:
        return policy
    if not model.unvisited.any():
        return policy
    return replace(
        policy, mixture=np.where(model.unvisited[:, None], taken / taken.sum(), policy.probs)
    )


def _notes(analysis: Analysis, planner: Planner) -> tuple[str, ...]:
    folded, notes = analysis.folded, []
    fallback = analysis.policy.fallback
    if fallback is not None and (unvisited := int(fallback.sum())):
        notes.append(
            f"The log says nothing of {counted(unvisited, 'state')}; there the policy takes its "
            "usual action."
        )
    if folded.in_blocks and folded.summary.given_start is None:
        notes.append(
            "The log has too few episodes to split, so it was split into blocks of steps. Values "
            "are those from the very states in which its episodes began."
        )
    if name := folded.summary.cluster_name:
        notes.append(f"Splits and errors follow the clusters in {name!r}.")
    if planner.naive.gamma != planner.folded.estimand.gamma:
        notes.append(
            "In the counted model some policy never ends, so naive value iteration has no finite "
            f"answer at gamma 1. Both in-sample figures are at gamma {NEARLY_ONE}."
        )
    return tuple(notes)
