"""Planning on advantages that are shrunk toward what the rest of the log suggests.

An action's counted advantage in a state is believed in proportion to its count. The rest of the
belief goes to patterns fitted over all states: whether the commoner actions do better, whether
those paying unusually well do, and how each action does elsewhere. An action's uncertainty
counts against choosing it, but is not charged to the values, so it does not pile up along a path.
"""

import numpy as np

from rltab.core.arrays import Codes, Floats
from rltab.core.estimated import EstimatedMDP
from rltab.core.jit import lean_kernel
from rltab.core.policy import Policy
from rltab.ope.estimand import Estimand
from rltab.ope.intervals import dot
from rltab.ope.policy_evaluation import PolicyEvaluation
from rltab.planning.chain import Chain
from rltab.planning.operators.backup import target_moments
from rltab.planning.operators.problem import TIE, Problem
from rltab.planning.solvers.spibb import mixed_policy

PRIOR_COUNT = 30.0  # the most rows that the patterns count for, where outcomes are all noise
DOUBT = 2.0  # noise in the values looks like a difference between actions, so shrink this much more
CAUTION = 0.7  # standard errors that count against an action
# The prior on the slopes of an advantage: against the action's share, and against its reward.
SLOPES, SLOPE_DOUBTS = np.array([0.4, 0.0]), np.array([0.3, 1.0])
SURE = 0.1  # rewards with more of the noise than this would only predict their own luck
MANY_STATES = 100  # how an action does in a few states says little of the others
ROUNDS = 5
EXACT_ROUNDS = 50  # where nothing is shrunk, this is policy iteration


def shrunken_policy(model: EstimatedMDP, estimand: Estimand) -> Policy:
    """Improve on logged practice for a few rounds, or backwards over a horizon."""
    gamma, horizon = estimand.gamma, estimand.horizon
    chooser, labelled = _Chooser(model, gamma), Problem.of(model, gamma, None).policy
    if horizon is not None:
        V, schedule = np.zeros(model.n_states), np.empty((horizon, model.n_states), np.int32)
        for step in range(horizon - 1, -1, -1):
            chooser.choose(V)
            schedule[step] = chooser.actions
            V = np.einsum("sa,sa->s", chooser.probs, chooser.Q)
            V[model.unvisited] = model.mean_value(gamma, horizon - step)
        return labelled(schedule[0], schedule)
    policy = None
    for done in range(1, EXACT_ROUNDS + 1):
        before = chooser.actions.copy()
        chooser.choose(PolicyEvaluation(model, policy, estimand).V[0])
        settled = done > 1 and np.array_equal(before, chooser.actions)
        if settled or (done >= ROUNDS and chooser.is_noisy):
            break
        policy = mixed_policy(model, chooser.probs)
    return labelled(chooser.without_idling() if estimand.seen_to_end else chooser.actions)


class _Chooser:
    """Holds the chosen `actions`, and the `probs` whose values are the shrunken ones."""

    def __init__(self, model: EstimatedMDP, gamma: float) -> None:
        self.model, self.gamma, self.counts = model, gamma, model.counts.astype(float)
        self.actions: Codes = model.behaviour_policy.argmax(axis=1).astype(np.int32)
        self.probs, self.is_noisy = model.behaviour_policy, False
        self.favour, self.pay = _favour(model), self._centred(_local_reward(model))
        self.reward_noise = dot(self.counts, target_moments(model, np.zeros(model.n_states), 0)[1])
        # Degrees of freedom in each state: between its actions, and within them.
        self.contrasts = np.maximum(model.available.sum(axis=1) - 1, 0)
        self.repeats = model.state_counts - model.available.sum(axis=1)
        self.contrast_rows = dot(self.counts, 1 - model.behaviour_policy)

    def choose(self, V: Floats) -> None:
        model, counts, freedom = self.model, self.counts, self.contrasts + self.repeats
        self.Q, variances = target_moments(model, V, self.gamma)
        advantage = self._centred(self.Q)
        within = np.einsum("sa,sa->s", counts, variances)
        total = within + np.einsum("sa,sa,sa->s", counts, advantage, advantage)
        tie, pooled = TIE * np.abs(self.Q).max(), total.sum() / max(freedom.sum(), 1)
        if pooled <= tie**2:
            return  # nothing tells the actions apart
        noise = within.sum() / self.repeats.sum() if self.repeats.any() else pooled
        self.is_noisy = noise > tie**2
        # Each state's variances borrow two degrees of freedom from the whole log.
        deviation = np.sqrt((total + 2 * pooled) / (freedom + 2))
        noisiness = np.minimum((within + 2 * noise) / (self.repeats + 2) / deviation**2, 1.0)
        advantage /= deviation[:, None]
        pay = self.pay / deviation[:, None] * (self.reward_noise <= SURE * within.sum())
        prior = self._prior(advantage, noisiness, pay)
        self.probs = np.array(model.behaviour_policy)
        _choose(
            counts, advantage, prior, self._prior_count(advantage - prior, noisiness), noisiness,
            tie / deviation, self.actions, self.probs,
        )  # fmt: skip

    def _centred(self, table: Floats) -> Floats:
        return table - np.einsum("sa,sa->s", self.model.behaviour_policy, table)[:, None]

    def _prior_count(self, residual: Floats, noisiness: Floats) -> float:
        """Return fewer rows the more that actions differ beyond the patterns and the noise."""
        excess = dot(self.counts, residual**2) - dot(self.contrasts, noisiness)
        return min(PRIOR_COUNT, DOUBT * (self.contrast_rows + 1) / max(excess, 1e-9))

    def _prior(self, advantage: Floats, noisiness: Floats, pay: Floats) -> Floats:
        """Fit the patterns to advantages, in units of each state's deviation."""
        counts, features = self.counts, np.array([self.favour.ravel(), pay.ravel()])
        precision = counts / (np.maximum(noisiness, 1e-9)[:, None] + 0.1 * counts)
        precision[self.contrasts == 0] = 0
        weighted = features * precision.ravel()
        slopes = np.linalg.solve(
            np.einsum("ip,jp->ij", weighted, features) + np.diag(SLOPE_DOUBTS**-2),
            np.einsum("ip,p->i", weighted, advantage.ravel()) + SLOPES * SLOPE_DOUBTS**-2,
        )
        trend = slopes[0] * self.favour + slopes[1] * pay
        weight = precision.sum(axis=0)
        effect = np.einsum("sa,sa->a", precision, advantage - trend)
        excess = (effect[weight > 0] ** 2 / weight[weight > 0] - 1).sum()
        effect *= excess / (weight * excess + weight.sum()) if excess > 0 else 0.0
        states = np.count_nonzero(self.contrasts)
        effect *= states / (states + MANY_STATES)
        return trend + effect - np.einsum("sa,a->s", self.model.behaviour_policy, effect)[:, None]

    def without_idling(self) -> Codes:
        """Return the actions, but the best-looking ones wherever caution would never end."""
        model, actions = self.model, self.actions
        Q = np.where(model.available, self.Q, -np.inf)
        best, states = Q.argmax(axis=1), np.arange(len(Q))
        worse = Q[states, actions] < Q[states, best] - TIE * np.abs(self.Q).max()
        if worse.any():
            worse &= Chain.of_policy(
                model, actions[:, None] == np.arange(model.n_actions)
            ).endless()
        return np.where(worse, best, actions).astype(np.int32)


def _favour(model: EstimatedMDP) -> Floats:
    """Return how much more than others each action is logged, beyond what chance explains."""
    rows, used = model.state_counts, np.count_nonzero(model.counts.any(axis=0))
    shares, freedom = model.behaviour_policy, np.count_nonzero(rows) * (used - 1)
    evenness = np.einsum("sa,sa->s", shares, shares)
    excess = (rows * (used * evenness - 1)).sum() - freedom - 2 * np.sqrt(2 * freedom)  # of χ²
    clumping = min(max(excess, 0) / max(np.maximum(rows - 1, 0).sum() * (used - 1), 1), 0.999)
    trust = rows * clumping / (1 - clumping + rows * clumping)
    return trust[:, None] * (shares - evenness[:, None])


def _local_reward(model: EstimatedMDP) -> Floats:
    """Return rewards less what each action pays everywhere, which is often a price worth paying."""
    seen, reward = model.available & (model.available.sum(axis=1) > 1)[:, None], model.R
    in_state, of_action = np.maximum(seen.sum(axis=1), 1), np.maximum(seen.sum(axis=0), 1)
    for _ in range(ROUNDS):
        reward = reward - (np.einsum("sa,sa->s", reward, seen) / in_state)[:, None]
        reward -= np.einsum("sa,sa->a", reward, seen) / of_action
    return reward


@lean_kernel
def _choose(
    counts: Floats,
    advantage: Floats,
    prior: Floats,
    most_rows: float,
    noisiness: Floats,
    tie: Floats,
    actions: Codes,
    probs: Floats,
) -> None:
    """Choose each state's action, and move the believed part of `probs` to it.

    A tie keeps the action, so that with gamma = 1 no loop replaces a path that ends.
    """
    n_states, n_actions = counts.shape
    for s in range(n_states):
        prior_count, best, choice, belief = most_rows * noisiness[s], -np.inf, actions[s], 0.0
        for a in range(n_actions):
            if counts[s, a] > 0:
                evidence = counts[s, a] + prior_count
                score = (counts[s, a] * advantage[s, a] + prior_count * prior[s, a]) / evidence
                score -= CAUTION * np.sqrt(noisiness[s] / evidence)
                score += tie[s] * (2.0 if a == actions[s] else probs[s, a])
                if score > best:
                    best, choice, belief = score, a, counts[s, a] / evidence
        for a in range(n_actions):
            probs[s, a] *= 1 - belief
        probs[s, choice] += belief
        actions[s] = choice
