"""Whether the logger learned as it went, as a bandit or an online agent does.

Such a logger repeats an action because its early rows were lucky. How often the training rows take
an action then tells a learner about the luck of the held-out rows, which would praise its choice.
"""

from typing import Any

import numpy as np

from rltab.ope.crossfit.rows import Rows
from rltab.ope.pair_model import PairModel

EARLY = 0.25  # of the log
LEVEL = 1e-3
# A learner that ignores the counts still leans to the better measured action. Under weights, that
# flatters the gain by up to this many standard errors in simulation, and by half in so many states.
LEAK, HALF_LEAK_STATES = 0.6, 10


def shares_drift(model: PairModel, early: Any) -> bool:
    """Test by Pearson's χ² that the `early` rows of each state took other actions than the rest."""
    from scipy.special import chdtrc

    pairs, rows = model.pairs, np.maximum(model.state_counts, 1)
    part = pairs.by_state(early) / rows
    has_both = (part > 0) & (part < 1)
    used = model.seen & has_both[pairs.state]
    n, part = (each[pairs.state[used]] for each in (rows, part))
    expected = model.counts[used] * part
    squares = ((early[used] - expected) ** 2 / (expected * (1 - part)) * (n - 1) / n).sum()
    freedom = np.count_nonzero(used) - np.count_nonzero(has_both)
    return bool(freedom > 0 and chdtrc(freedom, squares) < LEVEL)


def early_rows(n_pairs: int, n_episodes: int, rows: Rows) -> tuple[Any]:
    """Count each pair's early rows in a piece of the log."""
    log = rows.log
    steps = (EARLY * n_episodes - log.numbers) * log.lengths  # of each episode, that are early
    is_early = (rows.step < np.repeat(steps, log.lengths)) & (rows.weight > 0)
    return (np.bincount(rows.pair[is_early], minlength=n_pairs),)


def leak(model: PairModel) -> float:
    """Return the standard errors by which a weighted, cross-fitted gain may still be too high."""
    states = int(np.count_nonzero(model.pairs.by_state(model.seen) > 1))
    return LEAK * states / (states + HALF_LEAK_STATES)
