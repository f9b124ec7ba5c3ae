"""What can be learned from some rows' scores: one action for all, trees of growing size, a table.

Doubly robust scores are unbiased and noisy. A tree on them finds steps and interactions, but must
be pruned hard. A second tree follows a regression of the scores, and can trace a slanted boundary
with many leaves.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.offline.trees.growing import Node, grow, spreads
from rltab.offline.trees.search import channels
from rltab.ope.crossfit.modelled_log import UNSUPPORTED, ModelledRows, Predicted
from rltab.ope.estimators.row_scores import action_scores
from rltab.ope.nuisance.design import Bytes, Design
from rltab.ope.nuisance.linear import fit_each
from rltab.ope.nuisance.values import TRACE

SINGLE, TABLE = "best single action", "table"
# What a leaf of n rows costs, in √n standard deviations of a score's noise.
SHARP = {"small tree": 4.0, "medium tree": 2.8}
SMOOTH = {"smoothed tree": 0.4, "large tree": 0.1}
TREES = (*SHARP, *SMOOTH)
SMOOTH_ROWS, SMOOTH_COLUMNS = 5000, 8  # enough to trace a boundary that has no noise
REGRESSED_ROWS = 70_000
MOST_REGRESSED = 8  # actions, past which the outcome model's own values are the smooth ones
STEADIED = 2.5 * UNSUPPORTED  # the least modelled chance, as a part of an equal share


class Scores(NamedTuple):
    """Each row's doubly robust score and modelled value of each action, and if it has support."""

    robust: Floats
    modelled: Floats
    supported: Mask

    @classmethod
    def of(cls, rows: ModelledRows, predicted: Predicted, is_long: bool) -> Scores:
        """Score each action as followed by the best play that the log supports."""
        Q, supported = predicted.Q, rows.supported(predicted.chances)
        within = np.where(supported, Q, Q.min(axis=1, keepdims=True))
        within[np.arange(len(Q)), rows.log.action] = Q[np.arange(len(Q)), rows.log.action]
        returns = rows.episodes.returns(within, TRACE if is_long else 1.0)
        chance = rows.propensity(predicted.chances, STEADIED)
        robust = action_scores(rows, predicted._replace(control=Q), returns, chance)
        return cls(robust, Q, supported)

    def take(self, rows: Counts) -> Scores:
        return Scores(self.robust[rows], self.modelled[rows], self.supported[rows])

    def held_to_practice(self, scores: Floats) -> Floats:
        """Score an action with no support below the others, by about a return's noise."""
        if self.supported.all():
            return scores
        count = self.supported.sum(axis=1, keepdims=True)
        usual = (scores * self.supported).sum(axis=1, keepdims=True) / count
        return np.where(self.supported, scores, usual - self.noise / np.sqrt(2 * count.mean()))

    @property
    def noise(self) -> float:
        """The spread of the noise in a difference of two actions' scores."""
        squares = np.square(self.robust - self.modelled)[self.supported].mean()
        return float(max(np.sqrt(2 * squares), 0.02 * self.modelled.std(), 1e-100))


class Table(NamedTuple):
    """An action for each of the log's states."""

    by_state: Codes


@dataclass(frozen=True)
class Proposer:
    """Learns each of the `names` for one stage. A policy may use the first `n_own` columns."""

    design: Design
    n_own: int
    n_states: int
    max_leaves: int

    def learn(
        self, names: Sequence[str], codes: Bytes, state: Codes, scores: Scores
    ) -> dict[str, Node | Table]:
        if not len(state):
            root = Node(np.zeros(scores.robust.shape[1]))
            return dict.fromkeys(names, root) | {TABLE: Table(np.zeros(self.n_states, np.int32))}
        robust, noise = scores.held_to_practice(scores.robust), scores.noise
        found: dict[str, Node | Table] = {SINGLE: Node(channels(robust).sum(axis=0))}
        own, codings = codes[: self.n_own], self.design.codings[: self.n_own]
        if wanted := {name: SHARP[name] * noise for name in names if name in SHARP}:
            penalty = min(SHARP.values()) * noise
            tree = grow(
                own, robust, codings, penalty=penalty, noise=noise, max_leaves=self.max_leaves
            )
            found |= {name: tree.pruned(penalty)[0] for name, penalty in wanted.items()}
        if not {TABLE, *SMOOTH} & set(names):
            return found
        smooth = scores.held_to_practice(self._smoothed(codes, scores))
        if TABLE in names:
            found[TABLE] = _table(state, self.n_states, robust, smooth, noise)
        if wanted := {name: SMOOTH[name] * noise for name in names if name in SMOOTH}:
            every = -(-len(state) // SMOOTH_ROWS)
            own, smooth = np.ascontiguousarray(own[:, ::every]), smooth[::every]
            used = np.sort(np.argsort(-spreads(own, smooth), kind="stable")[:SMOOTH_COLUMNS])
            tree = grow(
                own[used], smooth, [codings[j] for j in used], noise=0.1 * noise,
                penalty=min(SMOOTH.values()) * noise / np.sqrt(every), max_leaves=self.max_leaves,
            )  # fmt: skip
            tree = _renumbered(tree, used)
            found |= {name: tree.pruned(each / np.sqrt(every))[0] for name, each in wanted.items()}
        return found

    def _smoothed(self, codes: Bytes, scores: Scores) -> Floats:
        """Regress the scores on the columns and on the models' values: Kennedy's DR-learner."""
        robust, modelled = (each - each.mean(axis=1, keepdims=True) for each in scores[:2])
        if robust.shape[1] > MOST_REGRESSED:
            return modelled + (robust - modelled).mean(axis=0)
        modelled = modelled / (modelled.std() or 1.0)
        some = slice(None, None, -(-len(robust) // REGRESSED_ROWS))
        x = np.vstack((self.design.matrix(codes[:, some]), modelled[some].T))
        slopes = fit_each(x, robust[some], dense=False).slopes
        own, values = np.split(slopes, [len(x) - robust.shape[1]], axis=1)
        smooth = self.design.combine(codes, own) + modelled @ values.T
        return smooth + (robust - smooth).mean(axis=0)


def actions_of(learned: Node | Table, codes: Bytes, state: Codes, rows: Counts) -> Codes:
    """Return a candidate's action for each of some rows."""
    if isinstance(learned, Table):
        return learned.by_state[state[rows]]
    return learned.actions(codes, rows)


def _table(state: Codes, n_states: int, robust: Floats, smooth: Floats, noise: float) -> Table:
    """Shrink each state's mean scores toward the smooth ones, by the method of moments."""
    rows = np.bincount(state, minlength=n_states)[:, None]
    robust, smooth = (each - each.mean(axis=1, keepdims=True) for each in (robust, smooth))
    prior, gaps = (
        np.column_stack([np.bincount(state, column, n_states) for column in each.T])
        / np.maximum(rows, 1)
        for each in (smooth, robust - smooth)
    )
    variance = noise**2 / 2 * (1 - 1 / robust.shape[1])
    excess = ((rows * gaps**2).mean(axis=1).sum() - np.count_nonzero(rows) * variance) / len(state)
    evidence = rows * max(excess, 0.0)
    worth = np.where(rows > 0, prior, robust.mean(axis=0))
    worth = worth + gaps * evidence / np.maximum(evidence + variance, 1e-300)
    return Table(worth.argmax(axis=1).astype(np.int32))


def _renumbered(node: Node, columns: Counts) -> Node:
    if not node.children:
        return node
    children = tuple(_renumbered(child, columns) for child in node.children)
    return replace(node, column=int(columns[node.column]), children=children)
