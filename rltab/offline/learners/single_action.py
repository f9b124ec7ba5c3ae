"""The best single action: what thin states would choose if they pooled their rows."""

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.policy import Policy
from rltab.offline.learners.shrinkage import CAUTION, MOST_PRECISION, SLOPES
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.intervals.analytic import dot
from rltab.ope.pair_model import PairModel

# An action with fewer rows says nothing of the states that lack it.
LEAST_ROWS = 20
CHANCE_GAPS = 3.0  # standard deviations by which more states may lack an action than chance gives


def best_single_action(
    folded: FoldedLog, model: PairModel, Q: Floats, variances: Floats, habit: Floats | None = None
) -> tuple[Policy, int]:
    """Return the policy that takes one action where it is on offer, else the usual one, and which.

    An action scores Σ n(s)·(Q(s, a) − Q(s, as logged)) over the states that saw it. As in
    `Shrinkage`, that is shrunk toward a prior which favours the commoner actions, and `CAUTION`
    posterior standard deviations are taken off.
    """
    pairs, rows = model.pairs, model.state_counts[model.pairs.state] * model.seen
    advantage = Q - pairs.by_state(model.behaviour_policy * Q)[pairs.state]
    noise = dot(model.counts, variances + advantage**2) / max(model.n_transitions, 1)
    squares = rows**2 * (1 - model.behaviour_policy) / np.where(model.seen, model.effective, 1)
    taken = np.bincount(pairs.action, model.counts)
    trust = taken / (taken + MOST_PRECISION)
    usual = taken if habit is None else np.bincount(pairs.action, rows * habit)
    prior = SLOPES[0] * np.sqrt(noise) * (usual - dot(usual, usual) / max(usual.sum(), 1))
    gain = prior + trust * (np.bincount(pairs.action, rows * advantage) - prior)
    score = gain - CAUTION * np.sqrt(trust * noise * np.bincount(pairs.action, squares))
    action = int(np.where(taken > 0, score, -np.inf).argmax())

    actions = np.full(folded.source.n_states, action, np.int32)
    has_it = (pairs.action == action) & model.seen
    if not _is_offered_everywhere(model, taken[action], int(has_it.sum())):
        order = np.argsort(model.counts + np.where(has_it, np.inf, 0), kind="stable")
        order = order[model.seen[order]]
        actions[:] = taken.argmax()
        actions[pairs.origin[pairs.state[order]]] = pairs.action[order]  # the last write stands
    return folded.policy(model, actions[None]), action


def _is_offered_everywhere(model: PairModel, rows: float, states: int) -> bool:
    """Say if chance explains which states lack an action that has `rows` in so many `states`."""
    visits = model.state_counts[model.state_counts > 0]
    lacks = (1 - rows / max(visits.sum(), 1)) ** visits
    allowed = lacks.sum() + CHANCE_GAPS * np.sqrt(dot(lacks, 1 - lacks))
    return bool(rows >= LEAST_ROWS and len(visits) - states <= allowed)
