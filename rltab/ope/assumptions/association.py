"""A score test of whether some features predict some outcomes, within groups of rows."""

from typing import Any

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Mask, Singles
from rltab.core.jit import lean_kernel

BATCHES = 1024  # units are joined into this many, which gives a variance to 4%


def association(
    features: Singles,
    outcomes: Floats,
    group: Codes | Counts,
    unit: Codes,
    used: Mask | None = None,
    *,
    least_rows: int = 2,
    stratum: Codes | None = None,
    one_sided: bool = False,
) -> Floats:
    """Return the two-sided p-values of z = Σ x·y / √variance, with x and y centred in each group.

    `features` and `outcomes` have a column for each x and y. The result is (strata,
    features, outcomes), and with a `stratum` for each row it has one more, for all together. NaN
    marks a test that the log cannot make. Groups of under `least_rows` `used` rows are left out.

    With `one_sided`, only a z above 0 counts.

    The variance is the greater of the cluster-robust one and Σ x²·Var(y | group). The first fails
    when a rare feature never meets a rare outcome, and the second when rows are not independent.
    """
    from scipy.special import stdtr

    used = np.ones(len(group), bool) if used is None else used
    stratum = np.zeros(len(group), np.int32) if stratum is None else stratum
    shape = stratum.max() + 1, outcomes.shape[1], features.shape[1]
    sums, variances, rows = np.zeros((BATCHES, *shape)), np.zeros(shape), np.zeros(BATCHES)
    g, u, s = (np.require(each, np.int32, ["C", "W"]) for each in (group, unit, stratum))
    n = int(g.max(initial=-1)) + 1
    by_group = (
        np.zeros(n),
        np.zeros(n, np.int64),
        np.zeros((n, shape[2])),
        *np.zeros((2, n, shape[1])),
    )
    room = *by_group, np.zeros(shape[2])  # made here, since allocating trebles the time to compile
    _accumulate(features, outcomes, g, u, s, used, least_rows, room, sums, variances, rows)
    sums, rows = sums[rows > 0], rows[rows > 0]
    if len(variances) > 1:
        sums = np.concatenate((sums, sums.sum(axis=1, keepdims=True)), axis=1)
        variances = np.concatenate((variances, variances.sum(axis=0, keepdims=True)))
    total, units = sums.sum(axis=0), len(rows)
    p = np.full(total.shape, np.nan)
    if units > 1:
        gaps = sums - total * (rows / rows.sum())[:, None, None, None]
        robust = np.einsum("u...,u...->...", gaps, gaps) * units / (units - 1)
        made = variances > 0
        z = [-np.abs(total[made]) / np.sqrt(each[made] + 1e-300) for each in (robust, variances)]
        p[made] = 2 * np.maximum(stdtr(units - 1, z[0]), stdtr(rows.sum(), z[1]))
    if one_sided:
        p = np.where(total > 0, p / 2, 1 - p / 2)
    return p.transpose(0, 2, 1)


def tiny_association() -> None:
    """Call the kernel of `association`, so that a first run can foresee it."""
    codes = np.zeros(2, np.int32)
    association(np.zeros((2, 2), np.float32), np.zeros((2, 2)), codes, codes)


def bonferroni(p_values: Floats) -> float | None:
    """Return the least p-value times the number of tests, or None if there are none."""
    made = p_values[~np.isnan(p_values)]
    return float(min(made.min() * len(made), 1.0)) if len(made) else None


@lean_kernel
def _accumulate(
    features: Singles,
    outcomes: Floats,
    group: Codes,
    unit: Codes,
    stratum: Codes,
    used: Mask,
    least_rows: int,
    room: tuple[Any, ...],
    sums: Floats,
    variances: Floats,
    rows: Floats,
) -> None:
    counts, head, x_mean, y_mean, y_squares, x = room
    n_features, n_outcomes, n_groups = features.shape[1], outcomes.shape[1], counts.size
    # Sums are about each group's first row, so that what is constant in a group is exactly 0.
    for row in range(group.size):
        if used[row]:
            g = group[row]
            if counts[g] == 0:
                head[g] = row
            counts[g] += 1
            for f in range(n_features):
                x_mean[g, f] += features[row, f] - features[head[g], f]
            for o in range(n_outcomes):
                gap = outcomes[row, o] - outcomes[head[g], o]
                y_mean[g, o] += gap
                y_squares[g, o] += gap * gap
    for g in range(n_groups):
        if counts[g] >= least_rows:
            for f in range(n_features):
                x_mean[g, f] = features[head[g], f] + x_mean[g, f] / counts[g]
            for o in range(n_outcomes):
                y_squares[g, o] = (y_squares[g, o] - y_mean[g, o] ** 2 / counts[g]) / (
                    counts[g] - 1
                )
                y_mean[g, o] = outcomes[head[g], o] + y_mean[g, o] / counts[g]
    for row in range(group.size):
        g, batch, s = group[row], unit[row] % BATCHES, stratum[row]
        if used[row] and counts[g] >= least_rows:
            rows[batch] += 1
            for f in range(n_features):
                x[f] = features[row, f] - x_mean[g, f]
            for o in range(n_outcomes):
                y, spread = outcomes[row, o] - y_mean[g, o], y_squares[g, o]
                if spread > 0:
                    for f in range(n_features):
                        sums[batch, s, o, f] += x[f] * y
                        variances[s, o, f] += x[f] * x[f] * spread
