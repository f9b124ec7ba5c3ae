"""Choosing actions by their advantages, shrunk toward what the rest of the log suggests.

This is empirical Bayes (Efron and Morris, JASA 68, 1973). Let x be the counted advantage of a pair
with n rows, in units of the spread of outcomes in its state, and v the share of that spread which
is noise. The model is

    x ~ Normal(θ, v / n),    θ ~ Normal(m, 1 / k),    m = β₁·favour + β₂·pay + effect of the action

where favour is how much more often than others the action is logged there, and pay is its unusual
reward. The slopes β, the effects and k are fitted to all pairs together. With c = k·v, θ has the
posterior mean (n·x + c·m) / (n + c) and the variance v / (n + c).

An action's uncertainty counts against choosing it. It is not charged to the values, so it does not
pile up along a path as a pessimistic penalty does.
"""

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats
from rltab.ope.estimators.policy_evaluation import BORROWED
from rltab.ope.intervals.analytic import dot
from rltab.ope.pair_model import PairModel

# The first seven were settled on the study's settling kinds, by mean regret.
MOST_PRECISION = 35.0  # k: actions are taken to differ by at least a sixth of the noise
PROVED = 0.5  # unless the log shows otherwise: then k may reach this part of its lower bound
DOUBT = 2.0  # noise in later values looks like a difference between actions, so k is doubled
CAUTION = 0.7  # posterior standard deviations that count against an action
SLOPES, SLOPE_ERRORS = np.array([0.4, 0.0]), np.array([0.3, 1.0])  # β's prior: people lean right
SURE_PAY = 0.1  # rewards with more of the noise than this would only predict their own luck
MANY_STATES = 300  # how an action does in far fewer states says little of the others
PATTERN_ERROR = 0.1  # the variance of θ about m while m is fitted, so that no thick pair decides it
TIE = 1e-7  # of the largest value: a spread from sums of squares is not resolved below this


class Shrinkage:
    """Holds each state's chosen pair, `choice`, and the `trust` in each pair's own rows.

    `chances` are the part of each choice that is trusted. To follow those, and to go on as logged
    for the rest, is worth the shrunken values. A `charge` that each pair pays in the model is known
    exactly, so it is not shrunk. A `habit` gives chances to favour, in place of the logged shares.
    """

    def __init__(
        self, model: PairModel, charge: Floats | None = None, habit: Floats | None = None
    ) -> None:
        self.charge = np.zeros(len(model.counts)) if charge is None else charge
        self.model, self.pairs, self.n = model, model.pairs, model.effective
        self.choice = self.pairs.argmax(np.where(model.seen, model.counts, -np.inf))
        self.trust, self.is_noisy = np.zeros(len(self.n)), False
        self.favour = (
            _favour(model)
            if habit is None
            else habit - self.pairs.by_state(habit**2)[self.pairs.state]
        )
        self.pay = self._centred(_local_reward(model))
        self.reward_noise = dot(self.n, model.moments(np.zeros(self.pairs.n_states), 0)[1])
        # Degrees of freedom in each state: between its actions, and within them.
        actions = self.pairs.by_state(model.seen)
        self.contrasts, self.repeats = (
            np.maximum(actions - 1, 0),
            self.pairs.by_state(self.n) - actions,
        )
        self.contrast_rows = dot(self.n, 1 - model.behaviour_policy)

    @property
    def chances(self) -> Floats:
        chances = np.zeros(len(self.n))
        chosen = self.choice[self.choice >= 0]
        chances[chosen] = self.trust[chosen]
        return chances

    def choose(self, Q: Floats, variances: Floats) -> None:
        """Choose by each pair's mean outcome `Q`, and the variance of one row about it."""
        n, state, freedom = self.n, self.pairs.state, self.contrasts + self.repeats
        self.Q, self.variances, advantage = Q, variances, self._centred(Q + self.charge)
        within = self.pairs.by_state(n * variances)
        total = within + self.pairs.by_state(n * advantage**2)
        self.tie, pooled = TIE * np.abs(Q).max(), total.sum() / max(freedom.sum(), 1)
        if pooled <= self.tie**2:
            if self.charge.any():  # nothing else tells the actions apart
                self.choice = self.pairs.argmax(np.where(self.model.seen, -self.charge, -np.inf))
            return
        noise = within.sum() / self.repeats.sum() if self.repeats.sum() > 0.5 else pooled
        self.is_noisy = noise > self.tie**2
        spread = np.sqrt((total + BORROWED * pooled) / (freedom + BORROWED))
        v = np.minimum((within + BORROWED * noise) / (self.repeats + BORROWED) / spread**2, 1.0)
        x, unit = advantage / spread[state], spread[state]
        pay = self.pay / unit * (self.reward_noise <= SURE_PAY * within.sum())
        m = self._prior_mean(x, v, pay)
        # By the method of moments: what is left of x's spread beyond the patterns and the noise.
        excess = dot(n, (x - m) ** 2) - dot(self.contrasts, v)
        most = max(excess, 0) + 2 * np.sqrt(2 * dot(self.contrasts, v * v)) + 1e-9  # χ²'s spread
        k = min(
            DOUBT * (self.contrast_rows + 1) / max(excess, 1e-9),
            max(MOST_PRECISION, PROVED * self.contrast_rows / most),
        )
        mean, deviation, self.trust = posterior(x, n, m, k, v[state])
        # A tie keeps the action, so that with gamma = 1 no loop replaces a path that ends.
        preference = self.model.behaviour_policy.copy()
        preference[self.choice[self.choice >= 0]] = 2.0
        score = mean - CAUTION * deviation + (1e-3 * self.tie * preference - self.charge) / unit
        self.choice = self.pairs.argmax(np.where(self.model.seen, score, -np.inf))

    def _centred(self, values: Floats) -> Floats:
        return values - self.pairs.by_state(self.model.behaviour_policy * values)[self.pairs.state]

    def _prior_mean(self, x: Floats, v: Floats, pay: Floats) -> Floats:
        """Fit m: the slopes by ridge regression, then the effects to what is left."""
        pairs, n, features = self.pairs, self.n, np.array([self.favour, pay])
        has_choice = self.contrasts > 0
        precision = (
            has_choice[pairs.state] * n / (np.maximum(v, 1e-9)[pairs.state] + PATTERN_ERROR * n)
        )
        weighted = features * precision
        slopes = np.linalg.solve(
            np.einsum("ip,jp->ij", weighted, features) + np.diag(SLOPE_ERRORS**-2),
            np.einsum("ip,p->i", weighted, x) + SLOPES * SLOPE_ERRORS**-2,
        )
        m = slopes[0] * self.favour + slopes[1] * pay
        states = np.count_nonzero(has_choice)
        m += (
            states
            / (states + MANY_STATES)
            * self._centred(random_effects(pairs.action, x - m, precision))
        )
        if pairs.step is not None:  # an action that suits a state at one step may at others
            m += self._centred(random_effects(self._same_pair, x - m, precision))
        return m

    @property
    def _same_pair(self) -> Counts:
        pairs = self.pairs
        keys = pairs.origin[pairs.state].astype(np.int64) * (pairs.action.max() + 1) + pairs.action
        return np.unique(keys, return_inverse=True)[1]


def posterior(x: Floats, n: Floats, m: Floats, k: float, v: Floats) -> tuple[Floats, ...]:
    """Return θ's posterior mean and standard deviation, and the weight n / (n + k·v) of x in it."""
    evidence = np.maximum(n + k * v, 1e-300)
    trust = n / evidence
    return m + trust * (x - m), np.sqrt(v / evidence), trust


def random_effects(group: Codes | Counts, x: Floats, precision: Floats) -> Floats:
    """Return, for each x, the posterior mean of its group's effect.

    The effects are Normal(0, τ²), with τ² by the moments of DerSimonian and Laird (1986).
    """
    weight, total = np.bincount(group, precision), np.bincount(group, precision * x)
    excess = (total[weight > 0] ** 2 / weight[weight > 0] - 1).sum()
    if excess <= 0:
        return np.zeros(len(x))
    return (total * excess / (weight * excess + weight.sum()))[group]


def _favour(model: PairModel) -> Floats:
    """Return how much more than others each action is logged, beyond what chance explains."""
    rows, shares, pairs = model.state_counts, model.behaviour_policy, model.pairs
    used = np.count_nonzero(np.bincount(pairs.action, model.counts))
    freedom, evenness = np.count_nonzero(rows) * (used - 1), pairs.by_state(shares**2)
    excess = (rows * (used * evenness - 1)).sum() - freedom - 2 * np.sqrt(2 * freedom)  # of χ²
    clumping = min(max(excess, 0) / max(np.maximum(rows - 1, 0).sum() * (used - 1), 1), 0.999)
    trust = rows * clumping / (1 - clumping + rows * clumping)
    return trust[pairs.state] * (shares - evenness[pairs.state])


def _local_reward(model: PairModel) -> Floats:
    """Return rewards less what each action pays everywhere, which is often a price worth paying."""
    pairs, reward = model.pairs, model.pair_reward
    seen = model.seen & (pairs.by_state(model.seen) > 1)[pairs.state]
    for group in (pairs.state, pairs.action) * 5:  # alternating means settle in a few turns
        means = np.bincount(group, reward * seen) / np.maximum(np.bincount(group, seen), 1)
        reward = reward - means[group]
    return reward
