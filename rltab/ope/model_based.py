"""Estimators that need no propensities, but assume that the state is Markov."""

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.counting import estimate_model
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.ope.doubly_robust import Q_FOLDS
from rltab.ope.estimand import Estimand
from rltab.ope.folds import deal, in_blocks, without
from rltab.ope.influence import influence, stages
from rltab.ope.intervals import variance_of_mean
from rltab.ope.policy_evaluation import PolicyEvaluation
from rltab.ope.raw_estimate import RawEstimate
from rltab.ope.weights import pair_of
from rltab.planning.operators.backup import target_means
from rltab.planning.operators.problem import padded


def model_value(log: Log, policy: Policy, estimand: Estimand, *, by_episode: bool) -> RawEstimate:
    """Return the policy's value in the counted model, where fitted Q evaluation converges."""
    course = _finite_course(log, policy, estimand)
    terms = None
    if by_episode:
        blocks = in_blocks(log)
        terms = _corrected_values(course, blocks, blocks.n_episodes, course.model.counts)
    evidence = influence(course).evidence(estimand.delta)
    return RawEstimate(
        method="model", evidence=evidence, estimand=estimand, interval="influence", terms=terms
    )


def occupancy_dr(log: Log, policy: Policy, estimand: Estimand, seed: int) -> RawEstimate:
    """Correct the other folds' model with each row's residual, weighted by occupancy over count.

    The weight belongs to a state and action, so it does not grow with the length of an episode.
    """
    whole, blocks = _finite_course(log, policy, estimand), in_blocks(log)
    terms = np.full(blocks.n_episodes, whole.value)
    for episodes in deal(len(terms), Q_FOLDS, np.random.default_rng(seed)) * (len(terms) > 1):
        course = PolicyEvaluation(estimate_model(without(blocks, episodes)), policy, estimand)
        held = blocks.select(episodes)
        terms[episodes] = _corrected_values(course, held, len(terms), whole.model.counts)
    evidence = influence(whole).evidence(estimand.delta)
    variance = max(evidence.variance, variance_of_mean(terms))
    evidence = evidence._replace(value=float(terms.mean()), variance=variance)
    return RawEstimate(method="occupancy_dr", evidence=evidence, estimand=estimand, terms=terms)


def _finite_course(log: Log, policy: Policy, estimand: Estimand) -> PolicyEvaluation:
    course = PolicyEvaluation(estimate_model(log), policy, estimand)
    course.check_finite()
    return course


def _corrected_values(
    course: PolicyEvaluation, log: Log, n_episodes: int, counts: Counts
) -> Floats:
    """Return each episode's V(s₀) plus its residuals, out of `n_episodes` that gave `counts`."""
    model, gamma = course.model, course.estimand.gamma
    pair, corrections = pair_of(log), np.zeros(len(log))
    after = np.where(log.terminated, model.n_states, log.next_state)
    for stage in stages(course):
        weight = stage.visits[:, None] * course.probs / np.maximum(counts, 1)
        residual = log.reward - target_means(model, stage.V_next, gamma).take(pair)
        residual += (gamma * padded(stage.V_next)).take(after)
        residual *= weight.take(pair)
        corrections += residual
    firsts = log.offsets[:-1]
    starts = course.V[0, log.state[firsts]] if log.given_start is None else course.value
    return starts + n_episodes * np.add.reduceat(corrections, firsts)
