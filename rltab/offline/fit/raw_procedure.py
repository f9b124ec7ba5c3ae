"""`fit` on raw columns: model the log, learn the state as a tree, and cross-fit that learner."""

from dataclasses import replace
from typing import Any

import numpy as np

from rltab.core.columns import has_role
from rltab.core.features import state_features
from rltab.core.first_run.pacing import foresee
from rltab.core.policy import Policy
from rltab.core.progress import Progress
from rltab.core.propensities import check_propensities
from rltab.core.result import counted
from rltab.offline.decisions.budgeting import Budgeted, TreePlanner
from rltab.offline.decisions.judges import ModelJudge
from rltab.offline.decisions.request import Request
from rltab.offline.fit.doubts import with_row_doubts
from rltab.offline.fit.leaf_table import action_effects, leaf_table
from rltab.offline.fit.requested import as_requested, as_the_baseline
from rltab.offline.fit.result import Fit
from rltab.offline.fit.verdict import OBSERVATIONAL, RANDOMISED, decide
from rltab.offline.learners.score_curve import ScoreCurve
from rltab.offline.trees.candidates import SHARP, SINGLE, TABLE, TREES
from rltab.offline.trees.choosing import Learned, learn_policies
from rltab.offline.trees.search import tiny_search
from rltab.ope.assumptions.association import tiny_association
from rltab.ope.crossfit.modelled_log import ModelledLog
from rltab.ope.estimand import NOTICEABLE
from rltab.ope.estimate import figure
from rltab.ope.estimators.modelled import Judgement, judge, modelled_log
from rltab.ope.estimators.row_scores import row_chances, states_of
from rltab.ope.log_summary import Source
from rltab.ope.nuisance.models import one_thread

MAX_LEAVES = 32


def fit_raw(
    source: Source, seed: int, max_leaves: int | None, model: Any, request: Request, **settings: Any
) -> Fit:
    """Fit a log in memory or in pieces. `settings` are those of `Estimand.of`."""
    foresee(tiny_association, tiny_search)
    with Progress("fitting", 3, "stages") as progress, one_thread():
        list(source.map(check_propensities))
        modelled = modelled_log(source, seed, model, **settings)
        progress.advance()
        names = _candidates(source, max_leaves is None and request.budget is None)
        if modelled.is_long:
            # Hard pruning drops the rare states that the policy itself would then make common.
            names = tuple(name for name in names if name not in SHARP)
        learned, budgeted = _learned(modelled, names, max_leaves or MAX_LEAVES, request)
        policy = _described(modelled, learned.policy)
        progress.advance()
        found = judge(modelled, policy, learned.policies, request.baseline)
        single, best_action, tailoring = learned.single, _name(learned.single), None
        if budgeted is not None:
            single = budgeted.untargeted(int(single.actions[0]))
        if not _are_alike(policy, single, modelled):
            tailoring = judge(modelled, policy, learned.policies, single, found).gain
        states = leaf_table(modelled, policy, learned.policies, request.baseline)
    summary, estimand = modelled.summary, modelled.estimand
    choices = modelled.sample.supported(modelled.sample.held_out[0].chances).sum(axis=1)
    verdict, reason = decide(found.gain, found.checks, summary, estimand, choices.max() > 1)
    leads = estimand.objective.shown(learned.leads - learned.leads[learned.chosen])
    curve = ScoreCurve(
        candidates=names, cbs=(None,) * len(names), chosen=learned.chosen, scorer="dr",
        scores=tuple((found.value.value + leads).tolist()),
    )  # fmt: skip
    method = "tree" if policy.state_labels.rules else TABLE
    if policy.schedule is None and policy.mixture is None and np.ptp(policy.actions) == 0:
        method = SINGLE
    fit = Fit(
        policy=policy,
        value=found.value,
        baseline=found.baseline,
        gain=found.gain,
        verdict=verdict,
        reason=reason,
        method=method,
        curve=curve,
        doubly_robust=replace(found.value, method="dr"),
        value_over_log=None,
        baseline_over_log=None,
        states=states,
        effects=action_effects(modelled),
        n_transitions=summary.n_transitions,
        n_episodes=summary.n_episodes,
        n_pairs=_pairs_seen(modelled, policy),
        seed=seed,
        notes=modelled.source.notes + _notes(modelled, found) + estimand.notes,
        checks=found.checks,
        evidence=RANDOMISED if summary.has_propensity else OBSERVATIONAL,
        best_action=best_action,
        tailoring=tailoring,
        estimator="weights" if found.window >= modelled.steps else "recent weights",
    )
    with one_thread():
        judged = ModelJudge(modelled, request.baseline, found)
        fit = as_requested(fit, request, judged, policy, learned.policies, budgeted)
        fit = with_row_doubts(fit, modelled, found.window, request.baseline)
    if request.baseline is not None and _are_alike(policy, request.baseline, modelled):
        return as_the_baseline(fit)
    return fit


def _are_alike(first: Policy, second: Policy, modelled: ModelledLog) -> bool:
    return np.array_equal(row_chances(first, modelled.sample), row_chances(second, modelled.sample))


def _learned(
    modelled: ModelledLog, names: tuple[str, ...], max_leaves: int, request: Request
) -> tuple[Learned, Budgeted | None]:
    if request.budget is None:
        return learn_policies(modelled, names, max_leaves), None
    assert request.costs is not None
    planner = TreePlanner(modelled, names, max_leaves, request.budget, request.costs)
    budgeted = Budgeted.of(request, modelled, planner)
    policy, policies, *_ = budgeted.plans
    source = next(
        each for each in planner.ladder if each.policy.state_labels == policy.state_labels
    )
    single = planner.ladder[0].single  # at no price
    return source._replace(policy=policy, policies=policies, single=single), budgeted


def _name(single: Policy) -> str:
    """Name the one action of each stage."""
    return ", then ".join(str(single.action_labels[action]) for action in single.actions.tolist())


def _candidates(source: Source, may_be_table: bool) -> tuple[str, ...]:
    """Bins fix the policy's table. A raw state has none, and a limit or budget rules it out."""
    if has_role(source.columns, "binned"):
        return (TABLE,)
    return (SINGLE, *TREES, *[TABLE] * (source.n_states > 1 and may_be_table))


def _described(modelled: ModelledLog, policy: Policy) -> Policy:
    """Mark the states in which the log left no choice, and name a tree's columns."""
    rows, log = modelled.sample, modelled.sample.log
    state, size = states_of(policy, rows), policy.n_states
    choices = rows.supported(rows.held_out[0].chances).sum(axis=1)
    visits, chosen = np.bincount(state, minlength=size), np.bincount(state, choices > 1, size)
    is_tree = policy.state_labels != log.state_labels
    terminal = None if is_tree else modelled.summary.ends_in & (visits == 0)
    fallback = 2 * chosen <= visits
    return replace(
        policy, terminal=terminal, fallback=fallback if terminal is None else fallback & ~terminal,
        columns=tuple(state_features(log)) if policy.state_labels.rules else (),
    )  # fmt: skip


def _pairs_seen(modelled: ModelledLog, policy: Policy) -> int:
    rows = modelled.sample
    pairs = states_of(policy, rows).astype(np.int64) * policy.n_actions + rows.log.action
    return int(np.count_nonzero(np.bincount(pairs)))


def _notes(modelled: ModelledLog, found: Judgement) -> tuple[str, ...]:
    rows, summary, log = modelled.sample, modelled.summary, modelled.sample.log
    columns = len(state_features(log)) + sum(c.role == "adjust" for c in log.columns.values())
    what = "Outcomes are" if summary.has_propensity else "Outcomes and propensities are"
    notes = [f"{what} modelled from {counted(columns, 'column')}."]
    supported, stage = rows.supported(rows.held_out[0].chances), rows.episodes.stage
    lacking = (modelled.on_offer[stage] & ~supported).mean(axis=0)
    if worst := [
        a for a in np.argsort(-lacking, kind="stable").tolist() if lacking[a] > NOTICEABLE
    ]:
        listed = ", ".join(f"{log.action_labels[a]!r} in {lacking[a]:.0%}" for a in worst[:4])
        notes.append(
            f"Overlap is poor: there was almost no chance of {listed} of rows. There the policy "
            "keeps to the actions that were taken, as far as its rules can."
        )
    if modelled.dropout is not None and modelled.dropout.is_modelled:
        notes.append(
            "The columns predict drop-out, so the episodes that stayed were weighted to stand for "
            "those like them that left. This assumes that nothing unlogged decided who left."
        )
    if modelled.is_sampled:
        notes.append(f"The policy was learned from {len(log):,} rows, and judged on all.")
    if abs(found.leftover) > found.gain.standard_error / 2:
        notes.append(
            "The models miss some of how the columns sway both the action and the outcome, so the "
            f"gain is probably too {'high' if found.leftover > 0 else 'low'}. Its interval was "
            f"widened by {figure(abs(found.leftover))} for that."
        )
    if (window := found.window) < modelled.steps:
        notes.append(f"Episodes are long, so each row is weighted by its last {window + 1} steps.")
    if summary.cluster_name:
        notes.append(f"Splits and errors follow the clusters in {summary.cluster_name!r}.")
    return tuple(notes)
