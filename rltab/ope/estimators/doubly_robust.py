"""The doubly robust estimator, and its weighted form."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.estimand import NOTICEABLE, Estimand
from rltab.ope.estimators.importance import term_span, weighted_estimate
from rltab.ope.estimators.model_based import direct_method
from rltab.ope.estimators.policy_evaluation import PolicyEvaluation
from rltab.ope.estimators.weights import Weighted
from rltab.ope.intervals.analytic import ErrorTerms
from rltab.ope.intervals.raw_estimate import RawEstimate
from rltab.ope.log_summary import LogSummary

Q_FOLDS = 5  # so that each Q̂ has four fifths of the log


def robust(
    log: Log,
    summary: LogSummary,
    policy: Policy,
    estimand: Estimand,
    method: str,
    q: ArrayLike | None,
    seed: int,
    interval: str = "auto",
) -> RawEstimate:
    """Return "dr", or "wdr", in which each step's weights are scaled to a mean of 1."""
    folded = cache(
        partial(
            FoldedLog, log, summary, estimand, seed, folds=Q_FOLDS, repeats=1, whole_episodes=True
        )
    )
    closed = log.closed_at(estimand.horizon) if estimand.horizon else log
    walk, largest_Q = Weighted(closed, policy, estimand, by_row=method == "wdr"), 0.0
    notes: tuple[str, ...] = ()
    if q is not None:
        walk.walk(Q := _checked_q(q, log))
        largest_Q = np.abs(Q).max()
    elif log.n_episodes == 1:
        walk.walk()
        notes = ("One episode leaves no other from which to estimate Q, so Q is taken as 0.",)
    else:
        (rows,) = folded().map(lambda rows: rows)
        for split in range(Q_FOLDS):
            if len(held := np.flatnonzero(folded().held_out(split)[rows.unit[rows.firsts]])):
                tables = PolicyEvaluation(folded().training(split), policy, estimand).tables(
                    walk.layers
                )
                walk.walk_with(tables, held, rows)
                largest_Q = max(largest_Q, np.abs(tables.pairs[:, 1::2]).max())
    terms = walk.terms if method == "dr" else _normalised_terms(walk)
    found = weighted_estimate(method, walk, terms, walk.faded, estimand, notes)
    share, (low, high) = summary.share_cut(estimand.gamma, estimand.horizon), estimand.possible()
    if share >= NOTICEABLE and (q is None or low == np.inf or high == -np.inf):
        model = direct_method(folded(), policy).error_terms(estimand.delta)
        found = replace(found, errors=with_model_doubt(found.errors, share, model))
    if interval == "bernstein" and method == "dr" and log.clusters is None:
        return replace(found, span=term_span(walk, largest_Q))
    return found


def with_model_doubt(own: ErrorTerms, share: float, model: ErrorTerms) -> ErrorTerms:
    """Past a cut-off the estimate is the model's, so it takes on the model's noise and gaps."""
    down, up = np.maximum(own.overlap_bias, model.overlap_bias).tolist()
    return own._replace(
        variance=own.variance + share * model.variance,
        overlap_bias=(down, up),
        uncovered=max(own.uncovered, model.uncovered),
    )


def _checked_q(q: ArrayLike, log: Log) -> Floats:
    """Return finite values. A solver's -inf, for an action not available, becomes a mean."""
    Q = np.array(checks.numeric("q", q, (log.n_states, log.n_actions)), np.float64, order="C")
    if np.isfinite(Q).all():
        return Q
    given = ~np.isneginf(Q)
    Q = checks.finite_floats("q", np.where(given, Q, 0), Q.shape)
    return np.where(given, Q, (Q.sum(axis=1) / np.maximum(given.sum(axis=1), 1))[:, None])


def _normalised_terms(walk: Weighted) -> Floats:
    """Linearise Thomas and Brunskill's (ICML 2016) estimator into one term for each episode.

    An episode that is over keeps its last weight, with a residual of 0.
    """
    log, steps = walk.log, walk.steps
    episode, lengths = log.episode, np.minimum(log.lengths, steps)
    step = np.minimum(np.arange(len(log)) - log.offsets[episode], steps - 1)  # later rows weigh 0
    over = np.bincount(lengths, walk.final, steps + 1).cumsum()[:-1]
    totals = np.bincount(step, walk.row_weight, steps) + over
    totals[totals == 0] = 1
    means = np.bincount(step, walk.row_weight * walk.row_residual, steps) / totals
    discounts = walk.estimand.gamma ** np.arange(steps)
    sway = discounts[step] * (walk.row_weight / totals[step]) * (walk.row_residual - means[step])
    after = np.append((discounts * means / totals)[::-1].cumsum()[::-1], 0.0)
    sways = np.bincount(episode, sway) - walk.final * after[lengths]
    return walk.first_value + (discounts * means).sum() + log.n_episodes * sways
