"""The checks of a log of raw columns: those of a table, made on the models' residuals."""

from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from rltab.core.arrays import Codes, Counts
from rltab.core.columns import RawColumn
from rltab.core.policy import Policy
from rltab.core.row_policy import RowPolicy
from rltab.ope.assumptions.association import association, bonferroni
from rltab.ope.assumptions.check import LEVEL, Check
from rltab.ope.assumptions.collection import (
    mean_weight_check,
    weight_sums,
)
from rltab.ope.assumptions.confounding import column_checks
from rltab.ope.assumptions.markov import COMMON
from rltab.ope.crossfit.modelled_log import ModelledLog, ModelledRows
from rltab.ope.crossfit.rows import Rows
from rltab.ope.estimators.row_scores import Followed, follow, states_of

ADJUSTED = ("state", "next", "adjust", "binned")
BALANCE_ROWS = 20_000  # more would refute propensities that are only rounded
MODELLED_EXCESS = 0.1  # by which errors in modelled propensities may raise the mean ratio
PAST_COLUMNS = 20  # of the state, whose previous values are tested


def modelled_checks(modelled: ModelledLog, policy: Policy) -> tuple[Check, ...]:
    """Test the unused columns, the clusters, the propensities and the cut-offs.

    Without logged propensities, the previous row's state is tested as an unused column is.
    """
    sample, summary, n_actions = modelled.sample, modelled.summary, modelled.source.n_actions
    log, found = sample.log, next(follow([policy], 0, sample))
    ranks = np.argsort(np.argsort(-np.bincount(log.action, minlength=n_actions), kind="stable"))
    classes, state = np.minimum(ranks, COMMON).astype(np.int32), states_of(policy, sample)
    if isinstance(policy, RowPolicy):  # whose states need not repeat
        state = policy.actions[state]
    pair = (sample.episodes.stage * (state.max() + 1) + state) * n_actions + log.action
    rows = Rows(log, sample.step, sample.unit, state, pair, pair, state, sample.presence, False)

    columns = {name: each for name, each in log.columns.items() if each.role not in ADJUSTED}
    if modelled.steps > 1 and not summary.has_propensity:
        for name, column in [*log.raw_state.items()][:PAST_COLUMNS]:
            columns[f"{name} "] = _previous(column, sample.firsts)
    chances, usual = found.chances, found.predicted.chances
    u = chances[np.arange(len(log)), log.action] - (chances * usual).sum(axis=1)
    checks = column_checks(summary, rows, columns, u, found.residual)
    if modelled.dropout is not None:  # first, since it would also upset the propensities
        checks.append(modelled.dropout.check)
    if summary.has_propensity:
        by_unit, sizes = modelled.sum(partial(_kept_weight_sums, classes, modelled.n_units))
        overall = mean_weight_check(by_unit, sizes, classes, log.action_labels)
        is_tested = overall.passed and modelled.knows_chances
        checks.append(_balance_check(modelled, classes, overall) if is_tested else overall)
    if isinstance(policy, RowPolicy):
        checks.append(_hindsight_check(modelled, found))
    return tuple(checks)


def _hindsight_check(modelled: ModelledLog, found: Followed) -> Check:
    """Importance ratios average 1, unless the policy knows which action was logged."""
    excess = np.bincount(modelled.sample.unit, found.ratio - 1)
    excess -= (total := excess.sum()) * np.bincount(modelled.sample.unit) / len(found.ratio)
    allowed = 0.0 if modelled.summary.has_propensity else MODELLED_EXCESS * len(found.ratio)
    z = (total - allowed) / max(np.sqrt(np.square(excess).sum()), 1e-6 * len(found.ratio))
    return Check.of(
        "hindsight", "the policy's actions were chosen without seeing the logged ones",
        NormalDist().cdf(-z),
        "The policy agrees with the logged actions more often than their chances allow, so it has "
        "seen them, or something that swayed them.",
        "Give predictions for rows that the model was not trained on, and name the columns that it "
        "uses with adjust_for= (--adjust-for).",
    )  # fmt: skip


def _balance_check(modelled: ModelledLog, classes: Codes, overall: Check) -> Check:
    """Test that, given its logged chance, no column predicts an action."""
    sample, design = modelled.sample, modelled.design
    some = slice(None, None, -(-len(sample.step) // BALANCE_ROWS))
    rows, actions = sample.episodes.take(some), np.flatnonzero(classes < COMMON)
    terms = np.ascontiguousarray(design.matrix(rows.rows.codes).T, np.float32)
    surprise = (rows.rows.action[:, None] == actions) - sample.held_out[0].chances[some, actions]
    surprise *= sample.staying.by_action[some, None]
    (p,) = association(terms, surprise.astype(np.float64, "C"), rows.stage, sample.unit[some])
    if (p_value := bonferroni(p)) is None or p_value >= LEVEL:
        return overall
    term, action = np.unravel_index(np.nanargmin(p), p.shape)
    return Check.of(
        overall.name, overall.assumption, p_value,
        f"Action {sample.log.action_labels[int(actions[action])]!r} goes with "
        f"{design.codings[design.term_columns[term]].name.strip()!r} in a way that the "
        "propensities do not allow for.",
        "If that column was measured after the decision, leave it out of the state. Otherwise give "
        "the chance with which each logged action was taken, or have it modelled with "
        "propensity='' (--propensity '').",
    )  # fmt: skip


def _kept_weight_sums(classes: Codes, n_units: int, rows: ModelledRows) -> tuple[Any, Counts]:
    return weight_sums(classes, n_units, rows, rows.staying.by_action)


def _previous(column: RawColumn, firsts: Counts) -> RawColumn:
    values = np.roll(column.values, 1)
    values[firsts] = column.gap
    return column._replace(values=values, role="past")
