"""Policies that stay close to logged practice: its clone, and SPIBB."""

from collections import deque
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.arrays import Floats, frozen
from rltab.core.errors import ConvergenceError, InputError
from rltab.core.estimated import EstimatedMDP, discounted_steps
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.policy import Policy, as_policy
from rltab.core.progress import Progress
from rltab.core.solution import Solution
from rltab.planning.chain import Chain
from rltab.planning.evaluation import effective_probs, evaluate_policy, values_by_step
from rltab.planning.linalg.rounding import rounding_unit
from rltab.planning.operators.backup import target_means
from rltab.planning.operators.problem import TIE, Problem, as_model

MIN_COUNT = 10


def behaviour_cloning(
    mdp: MDP | Log, *, gamma: float = 0.99, horizon: int | None = None
) -> Solution:
    """Return the behaviour policy, π(a | s) = n(s, a) / n(s), with its values in the model.

    `gamma` and `horizon` affect only the values.
    """
    model = _counted(mdp, "behaviour cloning")
    gamma, horizon = checks.check_gamma(gamma), checks.check_horizon(horizon)
    policy = mixed_policy(model, model.behaviour_policy)
    return _solution("behaviour cloning", model, policy, gamma, horizon, 0).about(model)


def spibb(
    mdp: MDP | Log,
    *,
    gamma: float = 0.99,
    min_count: int = MIN_COUNT,
    baseline: Policy | ArrayLike | None = None,
    tol: float = 1e-6,
    horizon: int | None = None,
) -> Solution:
    """Improve on a baseline only where the log is thick (Laroche et al., ICML 2019).

    An action logged fewer than `min_count` times in a state keeps the chance that the baseline
    gives it, and the rest goes to the best of the others. The baseline is logged practice unless
    given. With a `horizon` the policy is the same at every step: it is improved on values
    averaged over the steps, for as long as that raises the start value.
    """
    model = _counted(mdp, "spibb")
    gamma, horizon = checks.check_gamma(gamma), checks.check_horizon(horizon)
    min_count, tol = checks.whole_number("min_count", min_count), checks.positive("tol", tol)
    base = model.behaviour_policy if baseline is None else as_policy(baseline, model).probs
    policy, rounds = improve_on(model, base, min_count, gamma, horizon, tol)
    return _solution("SPIBB", model, policy, gamma, horizon, rounds).about(model)


def improve_on(
    model: EstimatedMDP,
    base: Floats,
    min_count: int,
    gamma: float,
    horizon: int | None,
    tol: float = np.inf,
) -> tuple[Policy, int]:
    """Run policy iteration over SPIBB's policies. Return the last, and the number of rounds."""
    trusted = (model.counts >= max(min_count, 1)) & ~model.unvisited[:, None]
    kept = base * ~trusted
    free, states = (base * trusted).sum(axis=1), np.arange(model.n_states)
    policy, best = mixed_policy(model, base), None
    with Progress("improving") as progress:
        for rounds in range(1, 100 + model.counts.size):
            V, ahead = _values(model, policy, gamma, horizon)
            value = (model.start * V).sum()
            if horizon is not None and best is not None and value <= best[0]:
                return best[1], rounds
            best = value, policy
            Q = np.where(trusted, target_means(model, ahead, gamma), 0.0)
            choice = np.where(trusted, Q, -np.inf).argmax(axis=1)
            gain = free * Q[states, choice] - np.einsum("sa,sa->s", policy.probs, Q)
            if not (switch := gain > min(tol, TIE * np.abs(Q).max()) + 1e-14 * np.abs(V)).any():
                return policy, rounds
            probs = np.where(switch[:, None], kept, policy.probs)
            probs[switch, choice[switch]] = free[switch]
            policy = mixed_policy(model, probs)
            progress.advance()
    raise ConvergenceError("SPIBB did not settle on a policy; use a larger tol")


def mixed_policy(model: EstimatedMDP, probs: Floats) -> Policy:
    """Wrap (S, A) chances that are known to be right."""
    return Policy(
        actions=probs.argmax(axis=1).astype(np.int32),
        mixture=probs,
        state_labels=model.state_labels,
        action_labels=model.action_labels,
        fallback=model.unvisited,
        terminal=model.terminal,
    )


def _counted(source: MDP | Log, what: str) -> EstimatedMDP:
    if not isinstance(model := as_model(source), EstimatedMDP):
        raise InputError(f"{what} needs counts: pass a Log or the result of estimate_model")
    return model


def _values(
    model: EstimatedMDP, policy: Policy, gamma: float, horizon: int | None
) -> tuple[Floats, Floats]:
    """Return the values at the first step, and the mean over the steps of those one step on."""
    if horizon is None:
        V = evaluate_policy(model, policy, gamma=gamma)
        return V, V
    V, total = np.zeros((2, model.n_states))
    for earlier in values_by_step(model, policy, gamma, horizon):
        V, total = earlier, total + V
    return V, total / horizon


def _solution(
    method: str, model: EstimatedMDP, policy: Policy, gamma: float, horizon: int | None, rounds: int
) -> Solution:
    if horizon is None:
        after = V = evaluate_policy(model, policy, gamma=gamma)
    else:
        last_two = deque([np.zeros(model.n_states)], maxlen=2)
        last_two.extend(values_by_step(model, policy, gamma, horizon))
        after, V = last_two
    chain = Chain.of_policy(model, effective_probs(model, policy))
    if not np.isfinite(steps := discounted_steps(gamma, horizon)):
        steps = chain.stopped_in(chain.closed_classes() >= 0).values(np.ones(len(V)), 1.0).max()
    unit = rounding_unit(int(np.diff(chain.indptr).max()))
    return Solution(
        policy=policy,
        V=frozen(V),
        start=model.start,
        method=method,
        gamma=gamma,
        horizon=horizon,
        iterations=rounds,
        error_bound=4
        * unit
        * steps
        * max(float(np.abs(V).max()), model.pairs.extremes.largest_reward),
        compute_Q=partial(Problem.naive(model, gamma, horizon).action_values, after),
    )
