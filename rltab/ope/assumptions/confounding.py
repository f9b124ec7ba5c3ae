"""Tests that nothing which the log holds, and the state does not, sways both actions and outcomes.

A column may itself be an outcome, so none is ever adjusted for here.
"""

from collections.abc import Mapping

import numpy as np

from rltab.core.arrays import Codes, Floats
from rltab.core.columns import RawColumn, Role, has_role
from rltab.core.policy import Policy
from rltab.ope.assumptions.association import association, bonferroni
from rltab.ope.assumptions.check import LEVEL, Check
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.crossfit.rows import Rows
from rltab.ope.estimators.policy_evaluation import PolicyEvaluation
from rltab.ope.log_summary import LogSummary

BINS = 8  # quantiles of a measurement: enough to follow a curve, and few enough to be thick
THICK = 20  # rows for each combination of several columns' values
# These stand among the columns' names, which are trimmed, for the episodes' order in the file,
# for the actions so far in an episode, and for several columns at once.
ORDER, HISTORY, TOGETHER = "", " history", " together"
# No estimator can step round a confounder, so its test gets more of the 5% than the others.
CONFOUNDING_LEVEL = 2.5 * LEVEL
# A column of at least this many values, which explain this much of the action, may name clusters.
FEW_CLUSTERS, ASSIGNED_WHOLE = 6, 0.5
SUSPECTS: dict[Role, str] = {
    "unused": "unused column", "binned": "position in a bin", "past": "earlier state",
    "time": "passage of time",
}  # fmt: skip
CLUSTER_LEVEL = 0.2  # for the outcome's part of that test: the action's part is already plain


def confounding_checks(folded: FoldedLog, policy: Policy) -> list[Check]:
    """Test each unused column, each position within a bin, and the passage of time.

    Let u be the policy's chance of the logged action less its mean in the state, and e the Bellman
    residual. Over the values c of a column, the bias that it causes is about Σ n(c)·ū(c)·ē(c). That
    sum is tested twice: as ū(c) predicting e, and as ē(c) predicting u. Both must reject
    (Berger's intersection-union test, 1982), so a column that only sways one of them passes.

    Logged propensities undo such confounding, so then only unnamed clusters are looked for.
    """
    model, summary, rows = folded.whole, folded.summary, folded.sample
    columns = {name: each for name, each in rows.log.columns.items() if each.role != "next"}
    if summary.has_propensity and not _seeks_clusters(summary, columns):
        return []
    values = PolicyEvaluation(model, policy, folded.estimand).V
    target = np.append(values[(len(values) - 1) // 2], 0.0)[rows.following] * folded.estimand.gamma
    # Rows whose future a time limit hides are compared only with each other.
    e = _centred(rows.log.reward + target, 2 * rows.pair + (rows.weight > 0))
    u = _centred(folded.pairs.chances(policy)[rows.pair], rows.state)
    if not u.any():  # the policy acts as logged, or never does, so look at the usual action
        u = _centred(1.0 * (folded.pairs.argmax(model.counts)[rows.state] == rows.pair), rows.state)
    return column_checks(summary, rows, columns, u, e)


def _seeks_clusters(summary: LogSummary, columns: Mapping[str, RawColumn]) -> bool:
    return not summary.cluster_name and has_role(columns, "unused")


def column_checks(
    summary: LogSummary, rows: Rows, columns: Mapping[str, RawColumn], u: Floats, e: Floats
) -> list[Check]:
    """Test some columns, given the residuals u and e that `confounding_checks` describes."""
    if not (seeks_clusters := _seeks_clusters(summary, columns)) and summary.has_propensity:
        return []
    if not (summary.has_propensity or _is_sorted(rows)):
        order = np.repeat(rows.log.numbers + 0.0, rows.log.lengths)
        columns = {**columns, ORDER: RawColumn(order, "time")}

    if not (summary.has_propensity or summary.longest == 1):
        earlier = np.cumsum(u) - u
        earlier -= np.repeat(earlier[rows.firsts], rows.log.lengths)
        columns = {**columns, HISTORY: RawColumn(earlier / np.maximum(rows.step, 1), "time")}

    confounding, clustering = {}, {"": 1.0}
    joint, joined = np.zeros(len(u), np.int32), list[str]()
    for name, column in columns.items():
        coarse, exact = _levels(column, rows.state)
        if seeks_clusters and exact is not None:
            clustering[name] = _cluster_p_value(u, e, exact)
        if not summary.has_propensity:
            groupings = [coarse, _codes(rows.state.astype(np.int64) * (BINS + 2) + coarse)]
            groupings += [] if exact is None else [exact]
            confounding[name] = _p_values(groupings, u, e, rows)
            if column.role == "unused" and (joint.max() + 1) * (coarse.max() + 1) * THICK <= len(u):
                joint, joined = _codes(joint * (BINS + 2) + coarse), [*joined, name]
    if len(joined) > 1:  # two flags may confound only by agreeing
        confounding[TOGETHER] = _p_values([joint], u, e, rows)

    checks = [_confounder_check(confounding, columns, joined)] if confounding else []
    return checks + [_cluster_check(clustering)] * seeks_clusters


def _p_values(groupings: list[Codes], u: Floats, e: Floats, rows: Rows) -> Floats:
    def test(x: Floats, y: Floats, group: Codes) -> Floats:
        features = np.column_stack([_means(x, each) for each in groupings]).astype(np.float32)
        return association(features, y[:, None], group, rows.unit).ravel()

    return np.maximum(test(u, e, rows.pair), test(e, u, rows.state))


def _confounder_check(
    p: dict[str, Floats], columns: Mapping[str, RawColumn], joined: list[str]
) -> Check:
    least = {name: np.nan_to_num(values, nan=1).min() for name, values in p.items()}
    n_tests = sum(np.count_nonzero(~np.isnan(values)) for values in p.values())
    # A column that fails by itself is the more useful to name.
    name = min(p, key=lambda n: (least[n] * n_tests >= CONFOUNDING_LEVEL, n == TOGETHER, least[n]))
    both, unused = "both the action and what follows it", joined if name == TOGETHER else [name]
    names, clock = ", ".join(map(repr, unused)), repr(name) if name else "the order of the rows"
    if name == HISTORY:
        finding = f"An episode's earlier actions predict {both}, so something unseen sways them."
        remedy = "Add it to the state, or log the propensities."
    elif name == TOGETHER or columns[name].role == "unused":
        finding = f"The unused column {names} predicts {both}."
        finding = f"Together, the unused columns {names} predict {both}." if unused[1:] else finding
        remedy = (
            "If a column was known before the decision, add it to the state; if it is an outcome, "
            f"say ignore={','.join(unused)!r} (--ignore)."
        )
    elif columns[name].role == "past":
        finding = f"The previous step's {name.strip()!r} predicts {both}."
        remedy = "Log the propensities, or add that past to the state."
    elif columns[name].role == "time":
        finding = f"The passage of time ({clock}) predicts {both}."
        remedy = "Log the propensities, or add the period to the state."
    else:
        finding = f"Within its bins, {name!r} still predicts {both}."
        remedy = "Use more bins, or log the propensities."
    tested = [what for role, what in SUSPECTS.items() if has_role(columns, role)] or ["column"]
    assumption = f"no {' or '.join(tested)} confounds the actions"
    p_value = bonferroni(np.concatenate(list(p.values())))
    return Check.of("confounding", assumption, p_value, finding, remedy, CONFOUNDING_LEVEL)


def _cluster_p_value(u: Floats, e: Floats, group: Codes) -> float:
    """If the groups all but settle the action, test their outcomes by the analysis of variance."""
    from scipy.special import chdtrc

    levels, rows = int(group.max()) + 1, len(group)
    chance = (levels - 1) / max(rows - 1, 1)  # the share of a variance that any grouping explains
    of_action, of_outcome = ((_means(x, group) ** 2).sum() / ((x**2).sum() or 1) for x in (u, e))
    if levels > rows / 2 or of_action < chance + ASSIGNED_WHOLE * (1 - chance):
        return 1.0
    return float(chdtrc(levels - 2, of_outcome * rows))


def _cluster_check(p: dict[str, float]) -> Check:
    name = min(p, key=p.__getitem__)
    return Check.of(
        "clusters",
        "no unused column groups rows that got one action together",
        p[name],
        f"Rows with the same {name!r} got the same action and have like outcomes, so they are not "
        "independent.",
        f"Say cluster={name!r} (--cluster).",
        CLUSTER_LEVEL,
    )


def _levels(column: RawColumn, state: Codes) -> tuple[Codes, Codes | None]:
    """Return a column's few levels and, if it may be an id, all its values."""
    values = column.values
    if column.levels is not None:
        exact = _codes(values)
        ranks = np.argsort(np.argsort(-np.bincount(exact), kind="stable"))
        return np.minimum(ranks, BINS)[exact], exact if len(ranks) >= FEW_CLUSTERS else None
    gaps = np.isnan(values)
    if gaps.all():
        return np.zeros(len(state), np.int32), None
    values = np.where(gaps, np.nanmin(values), values)
    if column.role == "binned":  # its position within the bin
        values = _centred(values, state)
        values = values / np.maximum(np.sqrt(_means(values**2, state)), 1e-300)
    exact = _codes(values)
    counts = np.bincount(exact)
    coarse = np.arange(len(counts))
    if len(counts) > BINS:
        coarse = ((counts.cumsum() - counts / 2) * BINS / len(values)).astype(np.int64)
    is_id = FEW_CLUSTERS <= len(counts) <= len(values) / 2 and (values % 1 == 0).all()
    return np.where(
        gaps, BINS + 1, coarse[exact]
    ), exact if is_id and column.role == "unused" else None


def _is_sorted(rows: Rows) -> bool:
    """Say if episodes were sorted by action or by outcome, so that their order is no clock."""
    pair, returns = rows.pair[rows.firsts], np.add.reduceat(rows.log.reward, rows.firsts)
    actions, pairs = rows.log.action[rows.firsts], np.count_nonzero(np.bincount(pair))
    changes = np.diff(returns)
    turns = min(int((changes > 0).sum()), int((changes < 0).sum()))
    few = min(2 * int(pairs), len(pair) // 20)
    return bool(min(int(np.count_nonzero(np.diff(actions))), turns) <= few and returns.std() > 0)


def _codes(values: np.ndarray) -> Codes:
    return np.unique(values, return_inverse=True)[1]  # type: ignore[return-value]


def _means(values: Floats, group: Codes) -> Floats:
    return (np.bincount(group, values) / np.maximum(np.bincount(group), 1))[group]


def _centred(values: Floats, group: Codes) -> Floats:
    gaps = values - _means(values, group)
    return gaps * (np.abs(gaps) > 1e-12 * np.abs(values))  # less is the rounding of the mean
