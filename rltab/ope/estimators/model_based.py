"""Estimators that need no propensities, but assume that the state is Markov."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats
from rltab.core.jit import lean_kernel
from rltab.core.policy import Policy
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.crossfit.rows import Rows
from rltab.ope.crossfit.scores import RowScorer, RowScores
from rltab.ope.estimators.influence import Influence, RowWeights, influence
from rltab.ope.estimators.policy_evaluation import PolicyEvaluation, shrunken_evaluation
from rltab.ope.intervals.analytic import dot


def direct_method(folded: FoldedLog, policy: Policy | None) -> Influence:
    """Return a policy's value in the whole log's model, where fitted Q evaluation converges.

    A policy of None is logged practice.
    """
    model = folded.as_logged if policy is None else folded.whole
    evaluation = PolicyEvaluation(model, policy, folded.estimand)
    evaluation.check_finite()
    return influence(evaluation)


def direct_scorer(folded: FoldedLog, found: Influence) -> RowScorer:
    """Score each row by its influence on the direct method's value."""
    tables = [np.array([table]) for table in (*found.rows, found.V)]
    no_folds = np.zeros((1, folded.n_units), np.int64)
    is_weighted = found.model is folded.whole
    return partial(
        _row_scores, tables, no_folds, found.model.start, folded.estimand.gamma, is_weighted
    )


def occupancy_scorer(folded: FoldedLog, policies: Sequence[Policy], is_fixed: bool) -> RowScorer:
    """Score each split's policy on its held-out rows, by the marginalised doubly robust estimator

        V̂(s₀) + Σ d̂(s) π(a|s) / n(s, a) · (r + γV̂(s′) − Q̂(s, a))

    of Kallus and Uehara (JMLR 21, 2020). The values come from the split's shrunken training model.
    A row's weight belongs to its state and action, so it does not grow with an episode's length.

    A learned policy favours the pairs that were lucky in training, and that luck is in the training
    model's occupancies too: its episodes seem to last, or to stay where it pays. The estimator errs
    by the product of the errors in d̂ and V̂. So d̂ and n both come from the held-out rows, and a
    pair with none goes on as logged. If the policy `is_fixed`, nothing was learned. Then d̂
    comes from the training model, and n counts all rows.
    """
    whole, estimand, pairs = folded.whole, folded.estimand, folded.pairs

    def fitted(split: int) -> tuple[Floats, ...]:
        judge, policy = whole if is_fixed else folded.held_out_counts(split), policies[split]
        evaluation = held_out = shrunken_evaluation(
            folded.training(split), policy, estimand, judge.seen
        )
        if not (is_fixed or folded.summary.is_single_step) and judge.n_transitions:
            held_out = PolicyEvaluation(folded.held_out_model(split), policy, estimand)
        weights, usable = RowWeights.none(whole), judge.seen & whole.live[pairs.state]
        lost = np.zeros(len(usable))
        for seen in held_out.stages():
            stage = evaluation.at(seen)
            own = stage.wanted * usable
            weight, _ = weights.add(
                evaluation, stage, own, (1 - pairs.by_state(own)) * whole.live, judge
            )
            lost += (
                weight * dot(stage.visits, seen.V_next - stage.V_next) / (stage.visits.sum() or 1.0)
            )
        if held_out is not evaluation and estimand.seen_to_end:
            # Shrunken values understate what an ending loses. This mends the variance for that, and
            # sums to 0 within each pair.
            of_pair = pairs.outcome_pairs()
            ends = (pairs.target >= pairs.n_states) - held_out.model.pair_ending[of_pair]
            weights.shift[:] -= estimand.gamma * lost[of_pair] * ends
        return *weights, evaluation.V[0]

    tables = list(map(np.array, zip(*folded.each_split(fitted, len(policies)), strict=True)))
    repeats = len(policies) // folded.n_folds
    splits = folded.fold[:repeats] + folded.n_folds * np.arange(repeats)[:, None]
    return partial(_row_scores, tables, splits, whole.start, folded.estimand.gamma, True)


def _row_scores(
    tables: list[Floats],
    splits: Counts,
    start: Floats,
    gamma: float,
    is_weighted: bool,
    rows: Rows,
) -> Iterator[RowScores]:
    """`splits` (repeats, units) says which row of the `tables` each unit is scored with."""
    weight, shift, V = tables
    own = rows.weight if is_weighted else np.sign(rows.weight)
    own = own * rows.kept if np.ndim(rows.kept) else own
    mean = np.append(V.mean(axis=0), 0.0)
    residual = rows.log.reward + (gamma * mean).take(rows.following) - mean.take(rows.state)
    residual[own == 0] = 0
    for of_unit in splits:
        split, (score, row_weight) = of_unit.take(rows.unit), np.empty((2, len(own)))
        _score(
            split, rows.pair, rows.outcome, own, rows.log.reward, weight, shift, score, row_weight
        )
        yield RowScores(score, row_weight, residual, rows.start_values(V, start, split))


@lean_kernel
def _score(
    split: Counts,
    pair: Codes,
    outcome: Codes,
    own: Floats,
    reward: Floats,
    weight: Floats,
    shift: Floats,
    score: Floats,
    row_weight: Floats,
) -> None:
    for row in range(split.size):
        row_weight[row] = own[row] * weight[split[row], pair[row]]
        score[row] = row_weight[row] * reward[row] + own[row] * shift[split[row], outcome[row]]
