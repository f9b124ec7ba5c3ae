"""The strength that each logged column would have had, had it been left out of the log.

That is the factor by which it changes the odds of the policy's action, given the other columns
(as Hsu and Small, Biometrics 69, 2013, calibrate a sensitivity analysis). The greatest such factor
would be mostly noise, so a column's strength is the one that 95% of rows stay within.
"""

import math

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.policy import Policy
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.crossfit.modelled_log import ModelledLog
from rltab.ope.estimators.row_scores import row_chances
from rltab.ope.intervals.analytic import dot

WITHIN = 0.95
LEAST_CHANCE = 0.005  # below this, a log's odds are a guess
MOST_ROWS = 5000
RIDGE = 1e-3


def table_strengths(folded: FoldedLog, policy: Policy) -> dict[str, float]:
    """Set each state's share of the action against that of the states alike in other columns.

    A share is first shrunk toward the latter, by a beta-binomial model fitted by moments.
    """
    model, pairs, labels = folded.whole, folded.pairs, folded.source.state_labels
    state, size = pairs.origin[pairs.state], len(labels)
    rows, actions = np.bincount(state, model.counts, size), policy.actions
    (seen,) = np.nonzero(rows)
    n, own = rows[seen], np.bincount(state, model.counts * (pairs.action == actions[state]), size)
    found, columns = {}, labels.columns() if len(labels.names) > 1 else {labels.names[0]: None}
    codes = {name: _codes(cells) for name, cells in columns.items() if cells is not None}
    for name in columns if len(seen) > 1 else ():
        alike = np.zeros(size, np.int64)
        for other in codes.keys() - {name}:
            alike = np.unique(alike * size + codes[other], return_inverse=True)[1]
        keys = np.append(alike[state], alike[seen]) * policy.n_actions
        which = np.unique(keys + np.append(pairs.action, actions[seen]), return_inverse=True)[1]
        pooled = np.bincount(alike, rows)[alike[seen]]
        usual = np.bincount(which, np.append(model.counts, 0 * n))[which[len(state) :]] / pooled
        gap, noise = own[seen] / n - usual, usual * (1 - usual) * (1 - n / pooled)
        if (room := dot(n - 1, noise)) > 0:
            spread = min(max((dot(n, gap**2) - noise.sum()) / room, 0.0), 1.0)
            shrunk = usual + gap * n * spread / (1 + (n - 1) * spread)
            found[name] = _strength(_logit(shrunk) - _logit(usual), n)
    return found


def row_strengths(modelled: ModelledLog, policy: Policy) -> dict[str, float]:
    """Regress the modelled log odds on the columns, and see what leaving out each one changes."""
    rows, design = modelled.sample, modelled.design
    some = slice(None, None, -(-len(rows.step) // MOST_ROWS))
    x = design.matrix(rows.episodes.rows.codes[:, some])
    x -= x.mean(axis=1, keepdims=True)
    taken, action = np.unique(row_chances(policy, rows)[some].argmax(axis=1), return_inverse=True)
    odds = _logit(np.mean([each.chances[some][:, taken] for each in rows.held_out], axis=0))
    inverse = np.linalg.inv(x @ x.T + RIDGE * x.shape[1] * np.eye(len(x)))
    slopes, duals, found = inverse @ (x @ odds), inverse @ x, {}
    for column in np.unique(design.term_columns).tolist():
        own = design.term_columns == column
        change = duals[own].T @ np.linalg.solve(inverse[np.ix_(own, own)], slopes[own])
        change = change[np.arange(len(action)), action]
        found[design.codings[column].name.strip()] = _strength(change, np.ones(len(change)))
    return found


def _strength(change: Floats, rows: np.ndarray) -> float:
    order = np.abs(change).argsort(kind="stable")
    return math.exp(abs(change[order[rows[order].cumsum().searchsorted(WITHIN * rows.sum())]]))


def _logit(chance: Floats) -> Floats:
    chance = np.clip(chance, LEAST_CHANCE, 1 - LEAST_CHANCE)
    return np.log(chance / (1 - chance))


def _codes(cells: np.ndarray) -> np.ndarray:
    return np.unique(cells.astype(str) if cells.dtype == object else cells, return_inverse=True)[1]
