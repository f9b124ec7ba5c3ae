"""The confounding that a column's gaps let through, in an observational log.

Whoever chose the actions may have known a value that the log lacks. Episodes that begin with such
a gap are then confounded, and the others are not. If a share p have one, and their gain differs
from the others' by d, the estimate is off by p·d. A real difference would look the same, so this
only widens the interval.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Floats, Mask
from rltab.core.labels import GAP
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.crossfit.modelled_log import ModelledLog
from rltab.ope.crossfit.scores import Folded, UnitScores
from rltab.ope.estimate import figure

BINS = 4  # of a number, in the test of whether it sways the action
SWAYS = 0.001  # the level of that test
PLAIN = 1.64  # standard errors of d; widening costs little, so the test is lenient
OPENING = "Whoever chose the actions may have known "


class Gaps(NamedTuple):
    """By how much the gaps in some columns seem to raise the gain."""

    bias: float = 0.0
    columns: tuple[str, ...] = ()

    def widened(self, low: float, high: float) -> tuple[float, float]:
        return low - max(self.bias, 0), high - min(self.bias, 0)

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.bias:
            return ()
        return (
            f"{OPENING}{' or '.join(map(repr, self.columns))} where the log has a gap, and the "
            f"policy looks {'better' if self.bias > 0 else 'worse'} there than elsewhere. The "
            f"interval was widened by {figure(abs(self.bias))} for that. Filling the gaps would "
            "mend it, and more rows would not.",
        )


def table_gaps(folded: FoldedLog, gain: UnitScores) -> Gaps:
    """Look at the columns of a table's states."""
    labels, summary = folded.source.state_labels, folded.summary
    if summary.has_propensity or summary.given_start is not None or folded.in_blocks:
        return Gaps()
    pairs, lacking = folded.pairs, {}
    state = pairs.origin[pairs.state]
    for name, cells in labels.columns().items():
        if cells.dtype == object and (is_gap := cells == GAP).any():
            level, known = np.unique(cells.astype(str), return_inverse=True)[1], ~is_gap[state]
            if _sways(level[state][known], pairs.action[known], folded.whole.counts[known]):
                lacking[name] = is_gap
    lacks = np.any([*lacking.values()], axis=0)
    return _gaps(folded, gain, lacking, partial(_in_states, lacks))


def row_gaps(modelled: ModelledLog, gain: UnitScores) -> Gaps:
    """Look at the raw columns that the models use."""
    if modelled.summary.has_propensity:
        return Gaps()
    sample, design = modelled.sample, modelled.design
    codes, action = sample.episodes.rows.codes[:, sample.firsts], sample.log.action[sample.firsts]
    some, lacking = np.flatnonzero(codes.any(axis=1) & ~codes.all(axis=1)).tolist(), {}
    binned = design.binned(codes, BINS) if some else codes
    for column in some:
        coding, known = design.codings[column], codes[column] > 0
        level = (codes if coding.edges is None else binned)[column]
        if _sways(level[known], action[known]):
            lacking[coding.name.strip()] = column
    return _gaps(modelled, gain, lacking, partial(_in_columns, [*lacking.values()]))


def _sways(level: np.ndarray, action: np.ndarray, rows: np.ndarray | None = None) -> bool:
    """Test by Pearson's χ² that a column's known values go with the action."""
    from scipy.special import chdtrc

    level, action = (np.unique(each, return_inverse=True)[1] for each in (level, action))
    if not len(level) or not (freedom := level.max() * action.max()):
        return False
    _, first, cell = np.unique(level * (action.max() + 1) + action, True, True)
    margins = np.bincount(level, rows)[level[first]] * np.bincount(action, rows)[action[first]]
    counts = np.bincount(cell, rows)
    squares = counts.sum() * ((counts**2 / np.maximum(margins, 1)).sum() - 1)
    return bool(chdtrc(freedom, max(squares, 0)) < SWAYS)


def _gaps(
    folded: Folded, gain: UnitScores, columns: Iterable[str], lacks: Callable[[Any], Mask]
) -> Gaps:
    """Regress the units' gains on the share of their episodes that begin with a gap."""
    if not (columns := tuple(columns)):
        return Gaps()
    present, n = gain.size > 0, folded.summary.n_episodes
    lacking = folded.sum(partial(_by_unit, lacks, folded.n_units))[0][present] / n
    size, share = gain.size[present], lacking.sum()
    excess = lacking / size - share
    terms = excess * (gain.scores.mean(axis=0)[present] - size * gain.value)
    spread = (size * excess**2).sum()
    if spread < 1e-12 or abs(terms.sum()) <= PLAIN * np.sqrt((terms**2).sum()):
        return Gaps()
    return Gaps(float(share * terms.sum() / spread), columns)


def _by_unit(lacks: Callable[[Any], Mask], n_units: int, rows: Any) -> tuple[Floats]:
    return (np.bincount(rows.unit[rows.firsts], lacks(rows), n_units),)  # type: ignore[return-value]


def _in_states(lacks: Any, rows: Any) -> Any:
    return lacks[rows.log.state[rows.firsts]]


def _in_columns(columns: list[int], rows: Any) -> Any:
    return (rows.episodes.rows.codes[columns][:, rows.firsts] == 0).any(axis=0)
