"""Tests that, given the state and the action, nothing else predicts what follows.

Each regresses the reward and the next state's value on features of the episode so far, within a
state and action. If the state is Markov, the residuals are martingale differences.
"""

from functools import partial

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Singles
from rltab.core.jit import lean_kernel
from rltab.core.policy import Policy
from rltab.ope.assumptions.association import association, bonferroni
from rltab.ope.assumptions.check import AIMED, LEVEL, Check
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.estimators.policy_evaluation import PolicyEvaluation

COMMON = 3  # actions that are told apart; the rest count as one, so that the tests stay few
# In a thinner pair, an episode's later rows move the mean enough to mimic memory (Nickell, 1981).
THICK = 10
REPEATING_LEVEL = LEVEL / 4  # a logger that belies its propensities seldom does so by a little
AGREEMENT_LEVEL = 2 * LEVEL  # it is aimed at the very error that would flatter the policy
MOST_WEIGHT = 20.0  # weights are capped for the test, so that no one episode decides it
# What a step keeps of the earlier actions' counts: for a short memory, and for one that builds up.
RECENT, MEDIUM, LASTING = 0.75, 0.9, 0.995
# What each column of the features is about. The importance weight follows them, and then how far
# the earlier actions were the policy's.
PAST = (
    *["the previous action"] * (COMMON + 1),
    *["the run of earlier actions"] * (2 * COMMON),
    "the previous reward",
    "the run of earlier rewards",
    "the previous state",
    "the first state",
    "the previous action",  # whether it is repeated
)
REPEAT, WEIGHT, FOLLOWED = range(len(PAST) - 1, len(PAST) + 2)
REMEDY = "Add to the state what it leaves out, or log shorter episodes with their propensities."


def markov_checks(folded: FoldedLog, policy: Policy, level: float = LEVEL) -> list[Check]:
    """Test that the past adds nothing, that the model agrees with the weights, and the step.

    The second asks if residuals go with the policy's importance weight: the sum of their products
    is the gap between the doubly robust estimate and the model's. Long episodes leave those weights
    too noisy, so most of its level goes to their first-order term: a one-sided test that outcomes
    are worse after a run of the policy's actions.
    """
    model, rows, classes = folded.whole, folded.sample, action_classes(folded)
    V, features = _features(folded, policy)
    is_hidden, onward = rows.weight == 0, np.append(V, 0.0)[rows.following]
    if is_hidden.any():  # what a time limit hides is no outcome, but its reward is
        onward[is_hidden] = (model.backup(V, 1) - model.pair_reward)[rows.pair[is_hidden]]
    test = partial(
        association, outcomes=np.column_stack((rows.log.reward, onward)), group=rows.pair,
        unit=rows.unit, least_rows=THICK, stratum=classes[rows.log.action],
    )  # fmt: skip
    p = test(features, used=rows.step > 0)
    returns = (rows.log.reward + folded.estimand.gamma * onward)[:, None]
    (harm,) = association(
        features[:, FOLLOWED:].copy(), -returns, rows.pair, rows.unit, rows.step > 0,
        least_rows=THICK, one_sided=True,
    )[0]  # fmt: skip
    disagreement = np.append(2 * p[-1, WEIGHT] / (1 - AIMED), harm / AIMED)
    culprit = PAST[int(np.nan_to_num(p[:, :WEIGHT], nan=1).min(axis=(0, 2)).argmin())]
    checks = [
        Check.of(
            "past",
            "the past adds nothing to the state",
            bonferroni(p[:, :WEIGHT]),
            f"Given the state and action, {culprit} still predicts what happens next, so the state "
            "is not Markov.",
            REMEDY,
            level,
        ),
        Check.of(
            "agreement",
            "importance weights do not contradict the model",
            None if np.isnan(disagreement).all() else min(float(np.nanmin(disagreement)), 1.0),
            "The model's value of the policy is not borne out by the episodes that follow it.",
            REMEDY,
            AGREEMENT_LEVEL,
        ),
    ]
    if folded.by_step:
        return checks
    steps = np.empty((len(onward), 3), np.float32)
    steps[:, 0], steps[:, 1], steps[:, 2] = (
        np.log1p(rows.step, dtype="f"),
        rows.step == 0,
        is_hidden,
    )
    step = Check.of(
        "step",
        "the step adds nothing to the state",
        bonferroni(test(steps)),
        "The same state and action lead to different outcomes at different steps.",
        "Add the step or the time to the state.",
    )
    return [*checks, step]


def behaviour_check(folded: FoldedLog) -> Check:
    """Test that the past does not sway the actions, given the state and any step.

    Shares need that to stand in for propensities. Logged ones that are fixed by state claim it.
    """
    rows, pairs = folded.sample, folded.pairs
    taken = action_classes(folded)[rows.log.action, None] == np.arange(COMMON)
    outcomes = np.column_stack((taken, pairs.argmax(folded.whole.counts)[rows.state] == rows.pair))
    remedy, level = "Log the propensities, or add that past to the state.", LEVEL
    if folded.summary.has_propensity:  # a logger that repeats itself is the likely fault
        features = np.roll(outcomes, 1, axis=0).astype(np.float32)
        remedy, level = "Give each action's chance given all that came before it.", REPEATING_LEVEL
    else:
        features = _features(folded, None)[1][:, :REPEAT].copy()
    # An action that is both an outcome and a feature in one state would mimic memory, as for THICK.
    used = rows.step > 0 if folded.by_step else rows.step % 2 == 1
    return Check.of(
        "behaviour",
        "the past did not sway the logged actions",
        bonferroni(association(features, 1.0 * outcomes, rows.state, rows.unit, used)),
        "The logged actions depend on more of the past than the state holds.",
        remedy,
        level,
    )


def action_classes(folded: FoldedLog) -> Codes:
    """Number the commonest actions from 0, and give the others `COMMON`."""
    taken = np.bincount(folded.pairs.action, folded.whole.counts, folded.source.n_actions)
    ranks = np.argsort(np.argsort(-taken, kind="stable"))
    return np.minimum(ranks, COMMON).astype(np.int32)


def _features(folded: FoldedLog, policy: Policy | None) -> tuple[Floats, Singles]:
    """Return the policy's values halfway to any horizon, and the features of each sampled row."""
    model, pairs, rows, gamma = folded.whole, folded.pairs, folded.sample, folded.estimand.gamma
    values = PolicyEvaluation(model, policy, folded.estimand).V
    V, classes = values[(len(values) - 1) // 2], action_classes(folded)[pairs.action]
    shares = [pairs.by_state(model.behaviour_policy * (classes == each)) for each in range(COMMON)]
    log, wanted = rows.log, model.behaviour_policy if policy is None else pairs.chances(policy)
    chance = model.behaviour_policy[rows.pair] if log.propensity is None else log.propensity + 0
    agreeing = pairs.by_state(wanted * model.behaviour_policy)
    features = np.zeros((len(log), FOLLOWED + 1), np.float32)
    _fill_features(
        log.offsets, rows.state, rows.pair, rows.following, log.action, log.reward, chance,
        np.append(V, 0.0), np.column_stack((model.backup(V, gamma), model.pair_reward, wanted)),
        np.column_stack((*shares, V - V.mean(), agreeing)), classes, gamma, features,
    )  # fmt: skip
    return V, features


@lean_kernel
def _fill_features(
    offsets: Counts,
    state: Codes,
    pair: Codes,
    following: Codes,
    action: Codes,
    reward: Floats,
    chance: Floats,
    V: Floats,
    by_pair: Floats,
    by_state: Floats,
    classes: Codes,
    gamma: float,
    features: Singles,
) -> None:
    """Fill in the features from each episode's second row on.

    `by_pair` has Q, the mean reward and the policy's chance. `by_state` has each common action's
    share, the value less the mean value, and the policy's mean chance of the logged action.
    """
    rewards = 3 * COMMON + 1
    for episode in range(offsets.size - 1):
        first, surprise, weight = offsets[episode], 0.0, 1.0
        for row in range(first + 1, offsets[episode + 1]):
            last, step = row - 1, row - first
            p, s = pair[last], state[last]
            features[row, classes[p]] = 1.0
            for each in range(COMMON):
                excess, place = (classes[p] == each) - by_state[s, each], COMMON + 1 + each
                features[row, place] = RECENT * features[last, place] + excess
                features[row, place + COMMON] = LASTING * features[last, place + COMMON] + excess
            surprise += reward[last] + gamma * V[following[last]] - by_pair[p, 0]
            features[row, rewards] = reward[last] - by_pair[p, 1]
            features[row, rewards + 1] = surprise / step
            features[row, rewards + 2] = by_state[s, COMMON]
            features[row, rewards + 3] = by_state[state[first], COMMON]
            features[row, REPEAT] = action[last] == action[row]
            weight = min(weight * by_pair[p, 2] / max(chance[last], 1e-300), MOST_WEIGHT)
            features[row, WEIGHT] = weight
            excess = by_pair[p, 2] - by_state[s, COMMON + 1]
            features[row, FOLLOWED] = MEDIUM * features[last, FOLLOWED] + excess
