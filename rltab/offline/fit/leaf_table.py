"""What the held-out scores show of each of a policy's states, and of each action for all."""

import math
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.policy import Policy
from rltab.offline.fit.state_table import Effect, StateTable, count_swaps, planned_actions
from rltab.ope.assumptions.leftover import leftover_bias
from rltab.ope.crossfit.modelled_log import ModelledLog, ModelledRows
from rltab.ope.crossfit.scores import UnitScores
from rltab.ope.estimators.row_scores import action_scores, follow, row_chances, states_of

BATCHES, MOST_CELLS = 512, 2_000_000  # units are joined into batches, for a variance in each state
LEAST_BATCHES = 5
MOST_EFFECTS = 12


def leaf_table(
    modelled: ModelledLog, policy: Policy, policies: list[Policy], baseline: Policy | None = None
) -> StateTable:
    """Return each state's counts, and its held-out effect.

    That is what a decision in the state gains over the `baseline`, or else over logged practice,
    when each row gets the action of the split that never saw it. For single decisions, the effects
    average to the gain, except that a row in which the policy is the baseline gains nothing.
    """
    from scipy.special import stdtrit

    batches = int(np.clip(MOST_CELLS // policy.n_states, LEAST_BATCHES, BATCHES))
    sums = partial(_sums, policy, policies, baseline, batches)
    taken, agreed, scores, sizes, gains = modelled.sum(sums)
    visits, everywhere = taken.sum(axis=1), taken.sum(axis=0).argmax()
    usual, states = np.where(visits > 0, taken.argmax(axis=1), everywhere), np.arange(len(visits))
    rows, present = np.where(visits > 0, sizes.sum(axis=1), np.nan), np.count_nonzero(sizes, axis=1)
    effect = gains.sum(axis=1) / rows
    free = np.where(present >= LEAST_BATCHES, present - 1, np.nan)
    variance = np.square(gains - effect[:, None] * sizes).sum(axis=1) * present / free
    reach = stdtrit(free, 1 - modelled.estimand.delta / 2) * np.sqrt(variance) / rows
    return StateTable(
        visits, agreed.astype(np.int64), usual.astype(np.int32),
        (scores[states, policy.actions] - scores[states, usual]) / rows,
        effect, effect - reach, effect + reach,
        count_swaps(*np.concatenate(list(modelled.map(partial(_swaps, policy)))).T),
    )  # fmt: skip


def action_effects(modelled: ModelledLog) -> tuple[Effect, ...]:
    """For single decisions, set each action for all against the commonest for all.

    An action that lacks support in over a twentieth of the rows is left out.
    """
    labels, estimand, sample = modelled.source.action_labels, modelled.estimand, modelled.sample
    if modelled.steps > 1 or len(labels) > MOST_EFFECTS:
        return ()
    usual, effects = int(np.bincount(sample.log.action).argmax()), []
    supported = sample.supported(sample.held_out[0].chances).mean(axis=0) >= 0.95
    taken, predicted = sample.log.action, sample.held_out[0]
    chance = sample.propensity(predicted.chances)
    residual = sample.returns - predicted.control[np.arange(len(taken)), taken]
    sizes, totals = modelled.sum(partial(_action_sums, modelled.n_units))
    z, n = NormalDist().inv_cdf(1 - estimand.delta / 2), sizes.sum()
    for action in np.flatnonzero(supported & supported[usual] & (np.arange(len(labels)) != usual)):
        found = UnitScores((totals[[action]] - totals[usual]) / n, sizes / n, (0.0, 0.0))
        value = estimand.objective.shown(found.value)
        reach = z * math.sqrt(math.prod(found.variance(estimand.delta)))
        names = str(labels[int(action)]), str(labels[usual])
        contrast = (1.0 * (taken == action) - (taken == usual)) / chance
        bias = estimand.objective.shown(leftover_bias(modelled, contrast, residual))
        low, high = value - reach - max(bias, 0), value + reach - min(bias, 0)
        effects.append(Effect(*names, value, low, high))
    return tuple(effects)


def _sums(
    policy: Policy,
    policies: list[Policy],
    baseline: Policy | None,
    batches: int,
    rows: ModelledRows,
) -> tuple[Any, ...]:
    state, action = states_of(policy, rows).astype(np.int64), rows.log.action
    n_states, n_actions = policy.n_states, policy.n_actions
    gains = np.mean([each.gains for each in follow(policies, 0, rows)], axis=0)
    gains *= rows.staying.kept
    scores = action_scores(rows) * rows.staying.kept[:, None]
    chances = row_chances(policy, rows)
    if baseline is not None:
        gains -= np.mean([each.gains for each in follow([baseline], 0, rows)], axis=0)
        gains *= (chances != row_chances(baseline, rows)).any(axis=1)
    agrees = chances[np.arange(len(action)), action]

    def by_batch(values: Floats) -> Any:
        place = state * batches + rows.unit % batches
        return np.bincount(place, values, n_states * batches).reshape(n_states, batches)

    return (
        np.bincount(state * n_actions + action, minlength=n_states * n_actions).reshape(
            n_states, -1
        ),
        np.bincount(state, agrees, n_states),
        np.column_stack([np.bincount(state, each, n_states) for each in scores.T]),
        by_batch(rows.staying.kept),
        by_batch(gains),
    )


def _swaps(policy: Policy, rows: ModelledRows) -> Counts:
    chosen = planned_actions(policy, states_of(policy, rows), rows.step)
    return count_swaps(rows.log.action, chosen)


def _action_sums(n_units: int, rows: ModelledRows) -> tuple[Any, ...]:
    totals = [np.bincount(rows.unit, rows.presence * x, n_units) for x in action_scores(rows).T]
    return np.bincount(rows.unit, rows.presence, n_units), np.array(totals)
