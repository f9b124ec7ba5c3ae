"""A sparse linear model, from which boosting starts.

Trees are slow to learn a straight line from few rows, and what they miss of a confounder is bias.
"""

from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Floats

MOST_TERMS = 40
COLLINEAR = 1e-6  # the part of a term's variance that the chosen terms must leave


class Moments(NamedTuple):
    """Sums of products, about the means, of the terms x in each of some groups of rows."""

    xx: Floats  # (groups, terms, terms)
    xy: Floats  # (groups, terms)
    yy: float
    rows: Floats  # by group


class Linear(NamedTuple):
    """For each group, y = intercept + slopes · x."""

    intercepts: Floats
    slopes: Floats


def fit_linear(x: Floats, y: Floats, group: Codes, n_groups: int) -> Linear:
    """Regress y on x (terms, rows), with an intercept for each group and any slopes that differ."""
    terms, rows = len(x), np.bincount(group, minlength=n_groups).astype(float)
    xx, xy, x_means = np.zeros((n_groups, terms, terms)), *np.zeros((2, n_groups, terms))
    y_means = (np.bincount(group, y, n_groups) + 1e-9 * y.mean()) / (rows + 1e-9)
    y = y - y_means[group]
    for g in np.flatnonzero(rows):
        own = x.compress(group == g, axis=1)
        x_means[g] = own.mean(axis=1)
        own -= x_means[g][:, None]
        xx[g], xy[g] = own @ own.T, own @ y[group == g]
    slopes = sparse_slopes(Moments(xx, xy, float(y @ y), rows))
    return Linear(y_means - (slopes * x_means).sum(axis=1), slopes)


def fit_each(x: Floats, targets: Floats, *, dense: bool = True) -> Linear:
    """Regress each column of `targets` on x (terms, rows), which is centred in place."""
    x_means, y_means = x.mean(axis=1), targets.mean(axis=0)
    x -= x_means[:, None]
    xx, rows = (x @ x.T)[None], np.array([float(len(targets))])
    slopes = np.concatenate([
        sparse_slopes(Moments(xx, (x @ y)[None], float(y @ y), rows), dense=dense)
        for y in np.ascontiguousarray((targets - y_means).T)
    ])  # fmt: skip
    return Linear(y_means - slopes @ x_means, slopes)


def sparse_slopes(moments: Moments, *, dense: bool = True) -> Floats:
    """Return each group's slopes, by forward selection among shared slopes and differences.

    A term enters if its t² passes 2·log(candidates), Foster and George's risk inflation criterion
    (Annals of Statistics 22, 1994). If `dense`, the shared slopes that remain are then fitted by
    ridge regression, as far as their t² exceed chance, since many weak confounders add up.
    """
    xx, xy, left, rows = moments
    groups, terms = xy.shape
    # A candidate is a term times a contrast: 1, or a group's indicator less its share.
    differences = (np.eye(groups) - (rows / rows.sum())[:, None])[: groups - (groups <= 2)]
    contrasts = np.vstack((np.ones(groups), differences))
    fit, whole = (contrasts @ xy).ravel(), (contrasts**2 @ np.einsum("gjj->gj", xx)).ravel()
    spread, free = whole.copy(), rows.sum() - np.count_nonzero(rows)
    threshold, chosen, factor = 2 * np.log(max(len(fit), 8)), list[int](), np.zeros((0, len(fit)))
    parts: list[float] = []
    while terms and len(chosen) < min(MOST_TERMS, free / 10) and left > 1e-12 * moments.yy:
        explained = fit**2 / np.where(spread > COLLINEAR * whole + 1e-9, spread, np.inf)
        best = int(explained.argmax())
        if explained[best] * (free - len(chosen)) <= threshold * (left - explained[best]):
            break
        contrast, term = divmod(best, terms)
        column = ((contrasts * contrasts[contrast]) @ xx[:, term]).ravel()
        column = (column - factor[:, best] @ factor) / np.sqrt(spread[best])
        parts.append(fit[best] / np.sqrt(spread[best]))
        fit, spread, left = fit - parts[-1] * column, spread - column**2, left - explained[best]
        chosen, factor = [*chosen, best], np.vstack((factor, column))
    weights = np.zeros(len(fit))
    rest = np.flatnonzero(spread[:terms] > COLLINEAR * whole[:terms] + 1e-9)
    if dense and len(rest) and left > 1e-12 * moments.yy and free > 2 * len(chosen) + 10:
        noise = left / (free - len(chosen))
        excess = (fit[rest] ** 2 / spread[rest]).mean() / noise - 1
        if excess > np.sqrt(2 / len(rest)):  # one standard error
            gram = xx.sum(axis=0)[np.ix_(rest, rest)] - factor[:, rest].T @ factor[:, rest]
            gram += np.eye(len(rest)) * spread[rest].mean() / excess
            weights[rest] = np.linalg.solve(gram, fit[rest])
    weights[chosen] = np.linalg.solve(factor[:, chosen], parts - factor @ weights)
    return contrasts.T @ weights.reshape(len(contrasts), terms)
