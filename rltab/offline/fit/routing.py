"""Which logs are fitted as a table of their states, and which through models of their columns."""

import numpy as np

from rltab.core.columns import has_role
from rltab.core.labels import GAP, Labels
from rltab.ope.crossfit.folds import MOST_ACTIONS, needs_blocks
from rltab.ope.dropout.risks import needs_weights, sizes_of
from rltab.ope.log_summary import Source

LEAST_ROWS = 200  # with fewer, a model of the columns knows no more than a table does
FEW_STATES = 24  # a table of these is read as easily as a tree
SHORT = 5  # steps
# The mean rows of a state and action, below which a table is thin. Over many steps a table's model
# passes values from state to state, so it makes do with far fewer.
THICK_PAIR, THICK_PAIR_WHEN_SHORT, THICK_STATE_WHEN_LONG = 50, 10, 3


def needs_models(source: Source) -> bool:
    """Say if the log has raw values to adjust for, or a state of columns too thin to count.

    So does a log of short episodes whose drop-out depends on the state.
    """
    if has_role(source.columns, "state", "adjust"):
        return True
    is_binned, rows, states = has_role(source.columns, "binned"), len(source), source.n_states
    if rows < LEAST_ROWS or source.given_start is not None or source.n_actions > MOST_ACTIONS:
        return False
    if needs_weights(source):
        return True
    if not is_binned and (states <= FEW_STATES or not _has_structure(source.state_labels)):
        return False
    if rows <= SHORT * source.n_episodes:
        thick = THICK_PAIR if rows == source.n_episodes else THICK_PAIR_WHEN_SHORT
        is_thin = rows < thick * states * source.n_actions
    else:
        is_thin = rows < THICK_STATE_WHEN_LONG * states
    if not (is_binned or is_thin):
        return False
    longest, units, _ = np.max(list(source.map(sizes_of)), axis=0).tolist()
    return not needs_blocks(rows, source.n_episodes, longest) and units >= FEW_STATES / 2


def _has_structure(labels: Labels) -> bool:
    """A tree can group states that have several columns, or that are one named measurement."""
    if len(labels.names) > 1 or labels.is_range:
        return not labels.is_range
    kinds = {type(label) for label in labels if label != GAP}
    return float in kinds or (kinds == {int} and labels.names != ("state",))
