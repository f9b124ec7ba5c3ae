"""The exact value of a policy in a model, and where it spends its time."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.policy import Policy, allowed_probs, as_policy
from rltab.core.progress import Progress
from rltab.planning.chain import Chain
from rltab.planning.operators.problem import Problem, as_model
from rltab.planning.solvers.undiscounted import net_rewards, not_finite


def evaluate_policy(
    mdp: MDP | Log, policy: Policy | ArrayLike, *, gamma: float = 0.99, horizon: int | None = None
) -> Floats:
    """Return the policy's value in each state, exact to rounding.

    It solves V = r + gamma·P·V, for the rewards r and the chain P that the policy makes; with a
    `horizon`, it applies the right side that many times to 0. A plan is valued over its own length.

    In a model counted from a log, an action that a state never saw is replaced by logged practice,
    and a state with no data is worth the log's mean value. That value is in-sample: `evaluate`
    gives an estimate with an interval.
    """
    mdp, policy, gamma, horizon = _checked(mdp, policy, gamma, horizon)
    if horizon is None:
        problem = Problem.naive(mdp, gamma)
        probs = effective_probs(mdp, policy)
        chain = Chain.of_policy(mdp, probs)
        earned = income(problem, probs)
        if gamma == 1:
            terms = probs * net_rewards(mdp).reshape(probs.shape)
            earns = np.abs(terms.sum(axis=1)) > 1e-14 * np.abs(terms).sum(axis=1)
            finished = ~chain.leading_to(earns | problem.pinned & (earned != 0))
            chain, earned = chain.stopped_in(finished), earned * ~finished
            if (endless := chain.endless()).any():
                reason = "from there the policy never ends, and its rewards never stop"
                raise not_finite(mdp, int(endless.argmax()), reason)
        return chain.values(earned, gamma)
    return deque(values_by_step(mdp, policy, gamma, horizon), maxlen=1).pop()


def values_by_step(mdp: MDP, policy: Policy, gamma: float, horizon: int) -> Iterator[Floats]:
    """Yield an aligned policy's values with 1, 2, ... `horizon` steps left."""
    V = np.zeros(mdp.n_states)
    for left, (probs, chain) in enumerate(_steps(mdp, policy, range(horizon)[::-1]), 1):
        yield (V := income(Problem.naive(mdp, gamma, left), probs) + gamma * chain.step(V))


def occupancy(
    mdp: MDP | Log, policy: Policy | ArrayLike, *, gamma: float = 0.99, horizon: int | None = None
) -> Floats:
    """Return the expected discounted number of times, from the start, that each pair is taken.

        d(s, a) = Σ_t gamma^t·Pr(s_t = s, a_t = a), over the steps before any `horizon`

    So the policy's value is Σ d·R. With gamma = 1, d is infinite for pairs that the policy
    reaches and then repeats for ever.
    """
    mdp, policy, gamma, horizon = _checked(mdp, policy, gamma, horizon)
    if horizon is None:
        probs = effective_probs(mdp, policy)
        chain = Chain.of_policy(mdp, probs)
        if gamma < 1 or not (closed := chain.closed_classes() >= 0).any():
            return chain.visits(mdp.start, gamma)[:, None] * probs
        pairs = chain.stopped_in(closed).visits(mdp.start, gamma)[:, None] * probs
        pairs[(closed & chain.reachable_from(mdp.start > 0))[:, None] & (probs > 0)] = np.inf
        return pairs
    pairs, here = np.zeros(mdp.R.shape), mdp.start
    for probs, backward in _steps(mdp, policy, range(horizon), transposed=True):
        pairs += here[:, None] * probs
        here = gamma * backward.step(here)
    return pairs


def effective_probs(mdp: MDP, policy: Policy, step: int = 0) -> Floats:
    """Return the (S, A) chances with which the model follows an aligned policy.

    A state whose value is fixed, being terminal or unvisited, has a row of zeros.
    """
    if isinstance(mdp, EstimatedMDP):
        own = policy.probs_at(step) * mdp.available
        rest = 1 - own.sum(axis=1, keepdims=True)  # actions never seen there go on as logged
        return (own + rest * (rest > 1e-12) * mdp.behaviour_policy) * mdp.live[:, None]
    return allowed_probs(policy, mdp, step) * ~mdp.terminal[:, None]


def income(problem: Problem, probs: Floats) -> Floats:
    """Return each state's expected reward, or its whole value where that is fixed."""
    return np.where(problem.pinned, problem.floor, np.einsum("sa,sa->s", probs, problem.mdp.R))


def _checked(
    source: MDP | Log, policy: Policy | ArrayLike, gamma: float, horizon: int | None
) -> tuple[MDP, Policy, float, int | None]:
    gamma, steps = checks.check_gamma(gamma), checks.check_horizon(horizon)
    mdp = as_model(source)
    policy = as_policy(policy, mdp)
    if policy.schedule is not None:
        planned = len(policy.schedule)
        if (horizon or planned) > planned:
            raise InputError(f"the policy plans {planned} steps, fewer than horizon={horizon}")
        steps = steps or planned
    return mdp, policy, gamma, steps


def _steps(
    mdp: MDP, policy: Policy, steps: range, *, transposed: bool = False
) -> Iterator[tuple[Floats, Chain]]:
    """Yield each step's chances and chain, made anew only if the policy depends on the step."""
    with Progress("evaluating", len(steps)) as progress:
        for step in steps:
            if step == steps[0] or policy.schedule is not None:
                probs = effective_probs(mdp, policy, step)
                chain = Chain.of_policy(mdp, probs)
                chain = chain.transposed() if transposed else chain
            yield probs, chain
            progress.advance()
