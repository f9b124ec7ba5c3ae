"""Learners that give each state an action: policy iteration on shrunken advantages."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.jit import lean_kernel
from rltab.core.policy import Policy
from rltab.offline.learners.shrinkage import Shrinkage
from rltab.offline.learners.single_action import best_single_action
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.crossfit.rows import Rows
from rltab.ope.estimators.policy_evaluation import PolicyEvaluation
from rltab.ope.pair_model import PairModel

# On a noisy log, further rounds only move near ties. The splits, which are many, stop sooner: that
# can only make an estimate cautious.
ROUNDS, SPLIT_ROUNDS = 6, 3
WEIGHTED_ROUNDS = 10  # each settles a step, and weights seldom reach further back
EXACT_ROUNDS = 50  # where nothing is shrunk, this is policy iteration, which ends far sooner


class Candidates(NamedTuple):
    """An action for each state, one action for all, and the action values behind them, by pair."""

    table: Policy
    single: Policy
    Q: Floats
    action: int  # that `single` takes wherever it is on offer


def learn(
    folded: FoldedLog,
    weighs: bool,
    split: int | None = None,
    charge: Floats | None = None,
    *,
    baseline: Policy | None = None,
) -> Candidates:
    """Learn from a split's training part, or from the whole log.

    If it `weighs` episodes the learner needs no Markov state; otherwise it plans in the model.
    A `charge` for each action is taken off the rewards.

    Commoner actions are favoured. An adaptive logger's are only those whose luck it saw, so then
    the `baseline`'s are favoured, or none.
    """
    model, estimand = folded.training(split), folded.estimand
    if charge is not None:
        model = model.less(charge := charge[folded.pairs.action])
    habit = None
    if folded.may_adapt:
        habit = 0 * model.counts if baseline is None else folded.pairs.chances(baseline)
    shrinkage = Shrinkage(model, charge, habit)
    if weighs and not folded.summary.is_single_step:
        choices = _from_returns(folded, shrinkage, ~folded.held_out(split))
    elif estimand.horizon is not None and not folded.by_step:
        choices = _backward_induction(folded, shrinkage, estimand.horizon)
    else:
        choices = _policy_iteration(folded, shrinkage, ROUNDS if split is None else SPLIT_ROUNDS)
    single, action = best_single_action(folded, model, shrinkage.Q, shrinkage.variances, habit)
    return Candidates(table_policy(folded, model, choices), single, shrinkage.Q, action)


def table_policy(folded: FoldedLog, model: PairModel, choices: Counts) -> Policy:
    """Return the policy of a chosen pair for each state, (1, S), or of one at each step.

    Where a state has no row at some step, it takes the choice of the step with most rows. With no
    row at all, it takes the usual action.
    """
    pairs = folded.pairs
    usual = np.bincount(pairs.action, model.counts).argmax()
    actions = np.where(choices >= 0, pairs.action[choices], usual).astype(np.int32)
    if pairs.step is not None:
        shown = np.flatnonzero(choices[0] >= 0)
        shown = shown[np.argsort(model.state_counts[shown], kind="stable")]
        origin, chosen = pairs.origin[shown], actions[0, shown]
        actions = np.full((1, folded.source.n_states), usual, np.int32)
        actions[0, origin] = chosen  # the step with most rows is written last
        if (actions[0, origin] != chosen).any():
            actions = np.repeat(actions, folded.estimand.horizon or 1, axis=0)
            actions[pairs.step[shown], origin] = chosen
    return folded.policy(model, actions)


def _policy_iteration(folded: FoldedLog, shrinkage: Shrinkage, rounds: int) -> Counts:
    model, estimand, chances = shrinkage.model, folded.estimand, None
    for done in range(1, EXACT_ROUNDS + 1):
        before, V = shrinkage.choice, PolicyEvaluation(model, chances, estimand).V[0]
        shrinkage.choose(*model.moments(V, estimand.gamma))
        settled = done > 1 and np.array_equal(before, shrinkage.choice)
        if settled or folded.summary.is_single_step or (done >= rounds and shrinkage.is_noisy):
            break
        chances = shrinkage.chances
    return (_without_idling(shrinkage) if estimand.seen_to_end else shrinkage.choice)[None]


def _from_returns(folded: FoldedLog, shrinkage: Shrinkage, kept: Mask) -> Counts:
    """Improve on logged practice by weighted returns, one more step from the last in each round.

    A decision's outcome is y = r + γv, where v is the doubly robust value of the rest of its
    episode under the later choices (Zhang, Tsiatis, Laber and Davidian, Biometrika 100, 2013).
    """
    model, estimand, shares = shrinkage.model, folded.estimand, folded.whole.behaviour_policy
    V = np.append(PolicyEvaluation(model, None, estimand).V[0], 0.0)  # for what follows a cut-off
    Q, mass = model.backup(V[:-1], estimand.gamma), np.where(model.seen, model.mass, 1)
    for _ in range(min(estimand.horizon or 1, WEIGHTED_ROUNDS)):
        chances = shrinkage.chances
        by_state = np.column_stack([folded.pairs.by_state(each) for each in (chances * Q, chances)])
        by_pair = np.column_stack((chances, Q, shares, shrinkage.charge))
        sums = folded.sum(partial(_outcome_sums, kept, by_pair, by_state, V, estimand.gamma))
        excess, squares = np.array(sums) / mass
        Q = Q + excess
        shrinkage.choose(Q, np.maximum(squares - excess**2, 0))
    return shrinkage.choice[None]


def _backward_induction(folded: FoldedLog, shrinkage: Shrinkage, horizon: int) -> Counts:
    model, pairs, gamma = shrinkage.model, folded.pairs, folded.estimand.gamma
    V, choices = np.zeros(pairs.n_states), np.empty((horizon, pairs.n_states), np.int64)
    for step in range(horizon - 1, -1, -1):
        shrinkage.choose(*model.moments(V, gamma))
        choices[step], Q = shrinkage.choice, shrinkage.Q
        V = pairs.by_state(model.behaviour_policy * Q)
        V += pairs.by_state(shrinkage.chances * (Q - V[pairs.state]))
        V[model.unvisited] = model.mean_value(gamma, horizon - step)
    return choices


def _without_idling(shrinkage: Shrinkage) -> Counts:
    """Return the choices, but the best-looking ones wherever caution would never end."""
    model, choice, Q = shrinkage.model, shrinkage.choice, shrinkage.Q
    best = model.pairs.argmax(np.where(model.seen, Q, -np.inf))
    if (worse := Q[choice] < Q[best] - shrinkage.tie).any():
        worse &= model.chain(1.0 * (choice[model.pairs.state] == np.arange(len(Q)))).endless()
    return np.where(worse, best, choice)


def _outcome_sums(
    kept: Mask, by_pair: Floats, by_state: Floats, V: Floats, gamma: float, rows: Rows
) -> tuple[Floats, ...]:
    sums, log = np.zeros((2, len(by_pair))), rows.log
    inverse = 1 / by_pair[rows.pair, 2] if log.propensity is None else rows.weight
    _add_outcomes(
        log.offsets, kept[rows.unit[rows.firsts]], rows.state, rows.pair, rows.following,
        log.reward, rows.weight, inverse, by_pair, by_state, V, gamma, sums,
    )  # fmt: skip
    return tuple(sums)


@lean_kernel
def _add_outcomes(
    offsets: Counts,
    kept: Mask,
    state: Codes,
    pair: Codes,
    following: Codes,
    reward: Floats,
    weight: Floats,
    inverse_propensity: Floats,
    by_pair: Floats,
    by_state: Floats,
    V: Floats,
    gamma: float,
    sums: Floats,
) -> None:
    """Add up each pair's weighted y − Q and its square, walking each kept episode backwards.

    `by_pair` has the trusted chance c, Q, the share and the charge, and `by_state` the sums of c·Q
    and of c. The rest goes on as logged, so v = Σ c·Q + c/μ · (y − Q) + (1 − Σ c)·y.
    """
    for episode in range(kept.size):
        if kept[episode]:
            v = V[following[offsets[episode + 1] - 1]]
            for row in range(offsets[episode + 1] - 1, offsets[episode] - 1, -1):
                p, s, y = pair[row], state[row], reward[row] - by_pair[pair[row], 3] + gamma * v
                excess = y - by_pair[p, 1]
                sums[0, p] += weight[row] * excess
                sums[1, p] += weight[row] * excess * excess
                v = by_state[s, 0] + (1 - by_state[s, 1]) * y
                v += by_pair[p, 0] * inverse_propensity[row] * excess
