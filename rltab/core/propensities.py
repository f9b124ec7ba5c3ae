"""Logged propensities: refusing those that cannot be, and the weights that the rest give."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from rltab.core.arrays import Codes, Floats, unsigned
from rltab.core.errors import InputError
from rltab.core.jit import lean_kernel

if TYPE_CHECKING:
    from rltab.core.log import Log

FEW_CONFLICTS = 10  # rows that a slip in a logger that has no choice might explain
# Standard errors. Chance all but never passes the first, and seldom the second.
REJECTED, FITS = 4.0, 3.0
ROUNDING = 1e-6  # by which two chances may differ, in proportion, and be one


def check_propensities(log: Log) -> None:
    """Refuse a column that is all ones, or that is the chance of one action of two."""
    if (chance := log.propensity) is None:
        return
    if chance[0] == 1 and chance.min() == 1 and _conflicts(log) >= FEW_CONFLICTS:
        raise InputError(
            "every propensity is 1, but the log takes different actions in the same state, so "
            "these cannot be the chances of the logged actions. Give the true chances, or say "
            "propensity='' (--propensity '') to have them estimated"
        )
    if log.n_actions != 2:
        return
    first = log.action == 0
    if _miscalibration(first, np.where(first, chance, 1 - chance)) > REJECTED:
        for action in range(2):
            if _miscalibration(log.action == action, chance) < FITS:
                name, other = log.action_labels[action], log.action_labels[1 - action]
                raise InputError(
                    f"the propensity is the chance of action {name!r} on every row (the chance of "
                    "treatment), but it must be the chance of the action that was logged. Where "
                    f"the action is {other!r}, give 1 minus that chance"
                )


def _conflicts(log: Log) -> int:
    """Count the rows that do not take the commonest action of their state and step."""
    _, place = np.unique(log.steps * log.n_states + log.state, return_inverse=True)
    pairs, counts = np.unique(place * log.n_actions + log.action, return_counts=True)
    most = np.zeros(place.max() + 1, np.int64)
    np.maximum.at(most, pairs // log.n_actions, counts)
    return len(log) - int(most.sum())


def _miscalibration(taken: np.ndarray, chance: Floats) -> float:
    """Return the larger |z| of Σ (taken − chance)·x, for x = 1 and x = chance − its mean."""
    error, spread, scores = taken - chance, chance * (1 - chance), [0.0]
    for x in (1.0, chance - chance.mean()):
        variance = max((x**2 * spread).sum(), ((x * error) ** 2).sum())
        if variance > 1e-20:
            scores.append(abs((x * error).sum()) / np.sqrt(variance))
    return max(scores)


def chance_by_pair(log: Log) -> Floats | None:
    """Return each pair's one propensity, or None if some pair has several."""
    assert log.propensity is not None
    table = np.zeros(log.n_states * log.n_actions)
    return table if _fill(log.state, log.action, log.propensity, log.n_actions, table) else None


@lean_kernel
def _fill(state: Codes, action: Codes, chance: Floats, n_actions: int, table: Floats) -> bool:
    for row in range(state.size):
        pair = unsigned(state[row] * n_actions + action[row])
        if table[pair] != chance[row]:
            if table[pair] > 0 and abs(table[pair] - chance[row]) > ROUNDING * chance[row]:
                return False
            table[pair] = chance[row]
    return True
