"""Choosing among the candidates inside the folds, and turning the choice into a `Policy`.

Each fold learns every candidate by itself, and the other folds score them. A split goes by the
scores that its two training folds gave each other, and then learns its choice from both.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats, Mask
from rltab.core.features import STEPS_TAKEN
from rltab.core.labels import Labels
from rltab.core.policy import Policy
from rltab.core.rules import RULE, Condition, Rule, merged, rule_text, simplified
from rltab.core.threads import parallel_map, stop_if_abandoned
from rltab.offline.trees.candidates import SINGLE, Proposer, Scores, Table, actions_of
from rltab.offline.trees.growing import Node
from rltab.ope.crossfit.modelled_log import ModelledLog, Predicted
from rltab.ope.estimators.row_scores import states_of
from rltab.ope.nuisance.models import one_thread

LEAD = 0.5  # standard errors by which a candidate must beat each simpler one

ByStage = list[Node | Table]


class Learned(NamedTuple):
    """The whole log's policy and each split's, and each candidate's lead over the first.

    `single` is the whole log's best action for all, at each stage. If actions were charged, `worth`
    has for each of the policies the mean score of each action in each of its states.
    """

    policy: Policy
    policies: list[Policy]
    chosen: int
    leads: Floats
    single: Policy
    worth: list[Any]


def learn_policies(
    modelled: ModelledLog, names: Sequence[str], max_leaves: int, charge: Floats | None = None
) -> Learned:
    """Choose among candidates, which are named from the simplest, and learn the choice.

    A `charge` for each action is taken off its scores.
    """
    rows, n_folds = modelled.sample, modelled.n_folds
    leaves = max(max_leaves // modelled.n_stages, 1)
    proposer = Proposer(modelled.design, modelled.n_own, modelled.source.n_states, leaves)
    learn = partial(_learn, modelled, proposer)

    def scores_of(predicted: Predicted) -> Scores:
        found = Scores.of(rows, predicted, modelled.is_long)
        return (
            found
            if charge is None
            else found._replace(robust=found.robust - charge, modelled=found.modelled - charge)
        )

    scores = parallel_map(scores_of, modelled.by_fold)

    def trial(split: int) -> Floats:
        """Return, by candidate and unit, the scores of what one fold learns by itself."""
        is_own = rows.fold[split // n_folds] == split % n_folds
        found = learn(names, is_own, own := scores[split])
        worth = own.held_to_practice(own.robust) * rows.presence[:, None]
        return np.array([_unit_totals(modelled, found[name], ~is_own, worth) for name in names])

    trials = parallel_map(trial, range(modelled.n_splits))

    def final(split: int) -> Learned:
        if split < 0:
            totals = np.sum(trials, axis=0) / (len(modelled.fold) * (n_folds - 1))
            found = [scores_of(each) for each in rows.held_out]
            robust, Q, supported = (np.mean(each, axis=0) for each in zip(*found, strict=True))
            own, kept = Scores(robust, Q, supported >= 0.5), np.ones(len(rows.step), bool)
        else:
            repeat, held_out = divmod(split, n_folds)
            first, fold = repeat * n_folds, rows.fold[repeat]
            training = [k for k in range(n_folds) if k != held_out]
            pairs = list(permutations(training))
            totals = sum(trials[first + i] * (modelled.fold[repeat] == j) for i, j in pairs)
            both = zip(*(scores[first + k] for k in training), strict=True)
            own = Scores(*(np.where((fold == training[1])[:, None], *each) for each in both))
            kept = fold != held_out
        chosen = _simplest_good(totals)
        learned = learn([names[chosen], SINGLE], kept, own)
        policy, worth = _policy(modelled, learned[names[chosen]]), None
        if charge is not None:
            worth = _by_state(modelled, policy, own.held_to_practice(own.robust) + charge, kept)
        leads = (totals - totals[0]).sum(axis=1) / len(rows.firsts)
        return Learned(policy, [], chosen, leads, _policy(modelled, learned[SINGLE]), [worth])

    whole, *others = every = parallel_map(final, range(-1, modelled.n_splits))
    return whole._replace(
        policies=[each.policy for each in others], worth=[each.worth[0] for each in every]
    )


def _by_state(modelled: ModelledLog, policy: Policy, scores: Floats, kept: Mask) -> Floats:
    """Return the mean of some rows' discounted scores, in each of a policy's states."""
    state, size = states_of(policy, modelled.sample)[kept], policy.n_states
    weight = modelled.sample.presence[kept]
    totals = np.column_stack([np.bincount(state, weight * each, size) for each in scores[kept].T])
    return totals / np.maximum(np.bincount(state, minlength=size), 1)[:, None]


def _simplest_good(totals: Floats) -> int:
    """Return the first candidate whose total trails the best by at most `LEAD` standard errors."""
    gaps = totals[totals.sum(axis=1).argmax()] - totals
    errors = np.sqrt(np.square(gaps).sum(axis=1))
    return int((gaps.sum(axis=1) <= LEAD * errors).argmax())


def _stages(modelled: ModelledLog, rows: Mask) -> list[Counts]:
    stage = modelled.sample.episodes.stage
    return [np.flatnonzero(rows & (stage == number)) for number in range(modelled.n_stages)]


def _learn(
    modelled: ModelledLog, proposer: Proposer, names: Sequence[str], rows: Mask, scores: Scores
) -> dict[str, ByStage]:
    sample, found = modelled.sample, []
    for own in _stages(modelled, rows):
        stop_if_abandoned()
        part = scores.take(own)
        if modelled.is_long and len(own):  # an early decision counts for more
            weight = (sample.presence[own] / sample.presence[own].mean())[:, None]
            part = part._replace(robust=part.robust * weight, modelled=part.modelled * weight)
        codes = sample.episodes.rows.codes.take(own, axis=1)
        with one_thread():
            found.append(proposer.learn(names, codes, sample.log.state[own], part))
    return {name: [each[name] for each in found] for name in names}


def _unit_totals(modelled: ModelledLog, learned: ByStage, rows: Mask, worth: Floats) -> Floats:
    sample, totals = modelled.sample, np.zeros(modelled.n_units)
    for each, own in zip(learned, _stages(modelled, rows), strict=True):
        actions = actions_of(each, sample.episodes.rows.codes, sample.log.state, own)
        totals += np.bincount(sample.unit[own], worth[own, actions], modelled.n_units)
    return totals


def _policy(modelled: ModelledLog, learned: ByStage) -> Policy:
    log = modelled.sample.log
    if tables := [each.by_state for each in learned if isinstance(each, Table)]:
        schedule = np.array(tables)
        return Policy(
            actions=schedule[0], schedule=schedule if (schedule != schedule[0]).any() else None,
            state_labels=log.state_labels, action_labels=log.action_labels,
        )  # fmt: skip
    codings, trees = modelled.design.codings, [each for each in learned if isinstance(each, Node)]
    by_stage = [
        merged(
            tree.leaves([c._replace(has_gaps=has) for c, has in zip(codings, gaps, strict=True)])
        )
        for tree, gaps in zip(trees, modelled.gaps_by_stage, strict=True)
    ]
    leaves = by_stage[0]
    if any(each != leaves for each in by_stage):
        leaves = [
            (simplified((stage, *rule)), action)
            for stage, each in zip(_stage_conditions(modelled), by_stage, strict=True)
            for rule, action in each
        ]
    return tree_policy(leaves, log.action_labels)


def tree_policy(leaves: Sequence[tuple[Rule, int]], action_labels: Labels) -> Policy:
    """Return the policy that has a state for each of a tree's rules."""
    return Policy(
        actions=np.array([action for _, action in leaves], np.int32),
        state_labels=Labels.from_lists({RULE: [rule_text(rule) for rule, _ in leaves]}),
        action_labels=action_labels,
    )


def _stage_conditions(modelled: ModelledLog) -> list[Condition]:
    """Tell the stages apart by a column of the user's that counts them, or else by our own."""
    rows, name = modelled.sample, STEPS_TAKEN
    values, firsts = np.arange(modelled.n_stages + 0.0), np.unique(rows.step, return_index=True)[1]
    for own, column in rows.features.items():
        counts = column.values[firsts]
        is_rising = column.levels is None and (np.diff(counts) > 0).all()
        if is_rising and len(counts) == len(values) and (counts[rows.step] == column.values).all():
            name, values = own, counts
            break
    return [Condition.equal(name, value) for value in values.tolist()]
