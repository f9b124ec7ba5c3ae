"""Tests of how the log was made: its propensities, and its cut-offs."""

from functools import partial
from typing import Any

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats
from rltab.core.labels import Labels
from rltab.core.policy import Policy
from rltab.ope.assumptions.association import association, bonferroni
from rltab.ope.assumptions.check import AIMED, Check
from rltab.ope.assumptions.markov import COMMON, action_classes
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.dropout.risks import Risks

EARLY_STEPS = 10  # told apart when cut-offs are compared; later ones count as one
ROUNDED = 1.02  # by which rounded or modelled propensities may be off, and a verdict still stand
FEW_UNITS = 10  # fewer say too little of their own spread
THICK = 30  # rows of a pair, from which the sum of their weights is near normal


def dropout_checks(folded: FoldedLog, policy: Policy) -> list[Check]:
    """Test that, given the state and step, the action does not predict being cut off.

    A decision whose reward is missing counts as cut off. Cut-offs at the log's last step do not.
    A decision that ended its episode could not be cut off, so is not compared.
    """
    summary = folded.summary
    last = min(summary.longest, folded.estimand.horizon or summary.longest)
    if summary.given_start is not None or not (summary.cut[:last].any() or summary.n_unfinished):
        return []
    rows = folded.sample
    risks = Risks.of(rows.log, last)
    state, action = (risks.column(rows.log, name) for name in ("state", "action"))
    unit = np.append(rows.unit, risks.units(rows.log)[len(rows.unit) :])
    places = np.minimum(risks.step, EARLY_STEPS) * folded.source.n_states + state
    taken = action_classes(folded)[action, None] == np.arange(COMMON)
    features = np.column_stack((taken, action == policy.actions[state])).astype(np.float32)
    group = np.unique(places, return_inverse=True)[1]
    p = [
        association(features, 1.0 * is_lost[:, None], group, unit, at_risk & (action >= 0))
        for at_risk, is_lost in zip(risks.at_risk, risks.is_lost, strict=True)
        if is_lost.any()
    ]
    return [cutoff_check(np.ravel(p))]


def cutoff_check(p_values: Floats) -> Check:
    """Return the check that some tests of the cut-offs add up to."""
    return Check.of(
        "cut-offs",
        "cut-offs and missing rewards do not depend on the action",
        bonferroni(p_values),
        "Episodes are cut off, or lack their reward, more often after some actions than others, so "
        "those that remain may not be alike.",
        "If leaving is an outcome, mark it as an ending and give it its reward. If columns outside "
        "the state explain who leaves, name them with adjust_for= (--adjust-for).",
    )


def propensity_checks(folded: FoldedLog) -> list[Check]:
    """Test that no action is logged more often than its propensities allow.

    Over any rows, the sum of 1 / propensity for one action has at most their number as its mean.
    That is tested for each action, and for each thick pair if rows are independent.
    """
    if not folded.summary.has_propensity:
        return []
    model, pairs, classes = folded.whole, folded.pairs, action_classes(folded)
    thick = (model.counts >= THICK) & (not folded.summary.cluster_name)
    rows, mass = model.state_counts[pairs.state][thick], model.mass[thick]
    robust = mass**2 / model.effective[thick] - mass**2 / rows
    variance = np.maximum(robust, rows * (mass / model.counts[thick] - 1))
    by_pair = mass / rows, np.sqrt(np.abs(variance)) / rows, pairs.action[thick]
    by_unit, sizes = folded.sum(partial(weight_sums, classes, folded.n_units))
    # Chances that are fixed by state and sum to 1 are a design, which must hold exactly.
    offered = pairs.by_state(model.counts / np.where(model.seen, model.mass, 1))
    is_design = not folded.propensities_vary and abs(offered.max() - 1) < 1e-6
    labels = folded.source.action_labels
    return [mean_weight_check(by_unit, sizes, classes, labels, by_pair, is_design=is_design)]


def mean_weight_check(
    by_unit: Floats,
    sizes: Counts,
    classes: Codes,
    labels: Labels,
    more: tuple[Any, ...] = (),
    *,
    is_design: bool = False,
) -> Check:
    """Test the commonest actions' `weight_sums`, and any `more` means, errors and actions."""
    from scipy.special import stdtr

    means, units = by_unit.sum(axis=1) / sizes.sum(), np.count_nonzero(sizes)
    errors = np.linalg.norm(by_unit - means[:, None] * sizes, axis=1) / sizes.sum()
    actions = np.argsort(classes, kind="stable")[:COMMON]
    means, errors = means[: len(actions)], errors[: len(actions)]
    if more:
        means, errors, actions = map(np.append, (means, errors, actions), more)
    p = stdtr(
        max(units - 1, 1), ((1 if is_design else ROUNDED) - means) / np.maximum(errors, 1e-300)
    )
    # The commonest actions were picked from all, and lost rows show most plainly in their totals.
    n_more = len(more[0]) if more else 0
    tests = len(labels) / (AIMED if n_more else 1), n_more / (1 - AIMED)
    p *= np.repeat(tests, (len(p) - n_more, n_more)) / len(p)
    worst = int(p.argmin())
    return Check.of(
        "propensities",
        "the propensities fit the logged actions",
        bonferroni(p) if units >= FEW_UNITS else None,
        f"The weights of action {labels[int(actions[worst])]!r} average "
        f"{means[worst]:.3g} and not 1, so the propensities do not fit the log.",
        "Look for missing rows, or give the chance with which each logged action was taken; if "
        "groups were randomised whole, name them with cluster= (--cluster).",
    )


def weight_sums(classes: Codes, n_units: int, rows: Any, weight: Any = None) -> tuple[Any, Counts]:
    """Return each unit's sum of 1 / propensity for each class of action, and its rows.

    Rows count by their `weight` for drop-out, which by default is a table's.
    """
    assert rows.log.propensity is not None
    places = classes[rows.log.action] * n_units + rows.unit
    weight = rows.kept if weight is None else weight
    sums = np.bincount(places, weight / rows.log.propensity, (COMMON + 1) * n_units)
    return sums.reshape(-1, n_units), np.bincount(rows.unit, minlength=n_units)
