"""A policy's steps as the robust Bellman equation takes them: from a table, or from raw columns."""

import math
from functools import lru_cache

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.policy import Policy
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.crossfit.modelled_log import ModelledLog
from rltab.ope.estimators.policy_evaluation import PolicyEvaluation
from rltab.ope.estimators.row_scores import follow, row_chances
from rltab.ope.intervals.analytic import dot
from rltab.ope.sensitivity.robust import Problem, Steps

CELL_ROWS, MOST_CELLS = 100, 20  # a quantile is taken from so many rows, of like predicted value


def table_problem(folded: FoldedLog, policy: Policy, rival: Policy | None) -> Problem:
    """Return the policy's steps in the counted model, where a share stands in for μ.

    Nothing is hidden of the chances that a `rival` policy shares.

    A pair of n rows shows too little of its own tails. So it counts one more row, a pooled
    standard deviation above or below its mean, as the direct method's variance does.
    """
    model, gamma = folded.whole, folded.estimand.gamma
    pairs, evaluation = model.pairs, PolicyEvaluation(model, policy, folded.estimand)
    used, visits = np.zeros(len(model.counts), bool), []
    for stage in evaluation.stages():
        visits.append(stage.visits)
        used |= stage.moves.chances(model) > 0
    outcomes = _outcomes(folded, used)
    variances = model.moments(evaluation.V[len(evaluation.V) // 2], gamma)[1]
    freedom = max(model.n_transitions - int(np.count_nonzero(model.seen)), 1)
    spread, borrowed = math.sqrt(dot(model.counts, variances) / freedom), 1 - model.behaviour_policy

    @lru_cache(1)
    def rewards_at(step: int) -> Steps:
        moves = evaluation.moves_at(step)
        own = moves.own if rival is None else np.maximum(moves.own - pairs.chances(rival), 0)
        chances, hidden, counts = moves.chances(model), own * borrowed, model.counts
        found = outcomes.take(np.flatnonzero(chances[outcomes.group] > 0))
        pair, share = found.group, found.chance
        logged = Steps(
            2 * pair, found.state, found.target, chances[pair] * share, hidden[pair] * share,
            found.residual, hidden[pair] ** 2 * share / counts[pair],
        )  # fmt: skip
        pair = np.repeat(np.flatnonzero(hidden), 2)
        part = hidden[pair] / (counts[pair] + 1) / 2
        unseen = Steps(
            2 * pair + 1, pairs.state[pair].astype(np.int64), np.full(len(pair), pairs.n_states),
            0 * part, part, np.resize([-spread, spread], len(pair)), 2 * part**2,
        )  # fmt: skip
        both = Steps._make(map(np.append, logged, unseen))
        return both.take(both.group.argsort(kind="stable"))

    def steps_at(step: int) -> Steps:
        paid, V = rewards_at(step if policy.schedule is not None else 0), evaluation.V
        V_next = np.append(V[min(step + 1, len(V) - 1)], 0.0)
        residual = paid.residual + gamma * V_next[paid.target] - V[step, paid.state]
        if evaluation.horizon == 1:  # which must not pass for a stage that repeats
            paid = paid._replace(target=np.full(len(residual), pairs.n_states))
        return paid._replace(residual=residual)

    return Problem(steps_at, visits, model.start, gamma)


def _outcomes(folded: FoldedLog, used: np.ndarray) -> Steps:
    """List the rewards and next states of some pairs, each with its share of the pair's rows.

    The model has only each outcome's mean reward, so where rewards vary the rows are read.
    """
    model, pairs = folded.whole, folded.pairs
    of_outcome, is_read = pairs.outcome_pairs(), used & (model.pair_noise > 0)
    found: list[tuple[np.ndarray, ...]] = []
    if is_read.any():
        rows = folded.sample
        (read,) = np.nonzero(is_read[rows.pair] & (rows.weight > 0))
        sizes = np.bincount(pair := rows.pair[read], minlength=len(used))
        found.append((pair, rows.following[read], 1 / sizes[pair], rows.log.reward[read]))
        is_read = sizes > 0
    (kept,) = np.nonzero((used & ~is_read)[of_outcome] & (model.prob > 0))
    found.append((of_outcome[kept], pairs.target[kept], model.prob[kept], model.reward[kept]))
    pair, target, share, reward = map(np.concatenate, zip(*found, strict=True))
    group, target = pair.astype(np.int64), np.minimum(target, pairs.n_states).astype(np.int64)
    steps = Steps(group, pairs.state[pair].astype(np.int64), target, share, share, reward, share)
    return steps.merged() if is_read.any() else steps


def row_problem(
    modelled: ModelledLog, window: int, policy: Policy, rival: Policy | None
) -> Problem:
    """Return the policy's steps between cells of rows: a stage, an action and a range of V̂.

    A row counts by its importance weight, and brings its held-out residual. The weights need
    average 1 only within a cell and not at each value of the columns, so the bound is a little wide
    (Dorn and Guo's quantile balancing, with the cells as features).
    """
    rows, gamma = modelled.sample, modelled.estimand.gamma
    found, log, onward = next(follow([policy], window, rows)), rows.log, rows.episodes.onward
    V = np.einsum("ra,ra->r", found.chances, found.predicted.control)
    goes_on = onward > 0
    residual = log.reward + gamma * goes_on * np.roll(V, -1) - V
    arrived = rows.presence * found.before
    weight = arrived * found.ratio
    if gamma:  # the rows that went on stand for those that were cut off
        is_lost = log.truncated & (rows.step < modelled.steps - 1)
        weight = weight * np.where(goes_on, onward / gamma, ~is_lost)
    kind = rows.episodes.stage * log.n_actions + found.chances.argmax(axis=1)
    cell = _cells(kind, V, weight > 0)
    size, (kept,) = int(cell.max()) + 1, np.nonzero(weight)
    state, target = cell[kept], np.where(goes_on, np.roll(cell, -1), size)[kept]
    chance = weight[kept] / np.bincount(state, weight[kept])[state]
    hidden = chance * (1 - rows.propensity(found.predicted.chances)[kept])
    if rival is not None:
        logged = kept, log.action[kept]
        hidden *= np.maximum(1 - row_chances(rival, rows)[logged] / found.chances[logged], 0)
    group = state * log.n_actions + log.action[kept]
    steps = Steps(group, state, target, chance, hidden, residual[kept], hidden**2)
    start = np.bincount(cell[rows.firsts], minlength=size) / log.n_episodes
    visits = np.bincount(cell, arrived, size) / log.n_episodes
    steps = steps.merged() if len(kept) else steps
    # Cells by step would be too thin in long episodes. Without them, γ must leave a way out.
    return Problem(lambda _: steps, [visits], start, min(gamma, 1 - 1e-6))


def _cells(kind: np.ndarray, V: Floats, counted: np.ndarray) -> np.ndarray:
    """Split each kind of row at quantiles of V among the rows that are `counted`."""
    cell, taken = np.zeros(len(V), np.int64), 0
    for each in np.flatnonzero(np.bincount(kind)):
        own = kind == each
        values = np.sort(V[own & counted])
        parts = int(np.clip(len(values) // CELL_ROWS, 1, MOST_CELLS))
        edges = np.unique(values[np.arange(1, parts) * len(values) // parts])
        cell[own] = taken + edges.searchsorted(V[own])
        taken += len(edges) + 1
    return cell
