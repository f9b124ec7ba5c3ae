"""Kinds of input that nothing was tuned to. A scale of 1 is the usual size, of 100,000 rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

import rltab
from rltab.envs import models

SCALES = {"tiny": 0.002, "usual": 1, "10x": 10}
ROWS = 100_000


class Case:
    """A model, a log of it and a discount, with whatever else the jobs need."""

    def __init__(self, scale, mdp, *, steps=50, logger=None, gamma=0.99, horizon=None):
        self.scale, self.mdp, self.logger = scale, mdp, logger
        self.settings = {"gamma": gamma, "horizon": horizon}
        self.steps = min(steps, int(ROWS * scale))
        self.episodes = int(ROWS * scale) // self.steps
        self.max_steps = 100 * self.steps if mdp.outcomes.pair_ending.any() else self.steps
        self.log, self.policy = self.simulate(), self._nearby_policy()

    def simulate(self):
        return rltab.simulate(
            self.mdp, self.logger, episodes=self.episodes, max_steps=self.max_steps, seed=0
        )

    def _nearby_policy(self):
        """Near logged practice, so that weights stay finite over a long episode."""
        uniform = np.full(self.mdp.R.shape, 1 / self.mdp.n_actions)
        other = np.random.default_rng(0).dirichlet(np.ones(self.mdp.n_actions), self.mdp.n_states)
        share = 1 / np.sqrt(self.steps + 1)
        return (1 - share) * (uniform if self.logger is None else self.logger) + share * other


def _size(usual, scale):
    return max(9, int(usual * scale))


def _random(scale, states=1000, actions=4):
    return models.random_mdp(_size(states, scale), actions, ending=0.02, reward_std=0.5)


def _grid(scale):
    side = int(_size(400, scale) ** 0.5)
    return models.grid((side, side))


def plain(scale):
    return Case(scale, _random(scale))


def many_states(scale):
    return Case(scale, _random(scale, 10_000))


def text_labels(scale):
    case = plain(scale)
    states = [f"ward {state % 7}, bed {state}" for state in range(case.mdp.n_states)]
    case.log = replace(
        case.log,
        state_labels=rltab.Labels.of(states, len(states), "state"),
        action_labels=rltab.Labels.of(["wait", "test", "treat", "refer"], 4, "action"),
    )
    return case


def many_actions(scale):
    return Case(scale, _random(1, 50, _size(500, scale)))


def one_episode(scale):
    return Case(scale, models.queue(_size(100, scale), arrival=0.5), steps=10**9)


def skewed(scale):
    """States are met with Zipf's law, and most of them have one usual action."""
    n, rng = _size(5000, scale), np.random.default_rng(0)
    state, action, _ = np.indices((n, 8, 3)).reshape(3, -1)
    arrival = (rng.zipf(1.2, len(state)) - 1) % n
    ends = rng.random(len(state)) < 0.03
    ends[::24] = True
    mdp = rltab.MDP.from_outcomes(
        state, action, arrival, np.full(len(state), 1 / 3), rng.exponential(size=len(state)),
        terminated=ends,
    )  # fmt: skip
    logger = 0.98 * rng.dirichlet(np.full(8, 0.2), n) + 0.02 / 8
    return Case(scale, mdp, steps=15, logger=logger)


def one_step(scale):
    return Case(scale, models.random_mdp(_size(100, scale), 20, ending=1, reward_std=1), steps=1)


def nearly_undiscounted(scale):
    return Case(scale, models.random_mdp(_size(1000, scale), branching=2), gamma=0.9999)


def undiscounted(scale):
    """A field to cross, logged by a walker who drifts toward the goal."""
    mdp = _grid(scale)
    logger = np.tile([0.35, 0.35, 0.15, 0.15], (mdp.n_states, 1))
    return Case(scale, mdp, steps=int(6 * mdp.n_states**0.5), logger=logger, gamma=1)


def horizon(scale):
    return Case(scale, _random(scale, 100), gamma=1, horizon=50)


LOAN_COLUMNS = {
    "state": ["score", "income", "debt", "branch", "owner"],
    "action": "limit",
    "reward": "margin",
    "one_step": True,
}


def loans(scale):
    """Credit limits that officers set by judgement: raw columns, gaps and no propensities."""
    n, rng = int(ROWS * scale), np.random.default_rng(0)
    score, income, debt = rng.normal(620, 60, n), rng.lognormal(10, 0.6, n), rng.beta(2, 5, n)
    limit = np.digitize((score - 620) / 100 + rng.logistic(size=n), [-1, 1])
    margin = np.log(income) + (limit - 1) * ((score - 600) / 60 - 3 * (debt > 0.5))
    return pd.DataFrame({
        "score": score.round(), "income": np.where(rng.random(n) < 0.1, np.nan, income.round()),
        "debt": debt.round(3), "branch": rng.choice(list("ABCDEFGHIJKL"), n),
        "owner": rng.choice(["yes", "no"], n), "limit": np.array(["cut", "hold", "raise"])[limit],
        "margin": (margin + 2 * rng.standard_t(5, n)).round(2),
    })  # fmt: skip


KINDS = {
    "plain": plain,
    "many-states": many_states,
    "text-labels": text_labels,
    "many-actions": many_actions,
    "one-episode": one_episode,
    "skewed": skewed,
    "one-step": one_step,
    "gamma-0.9999": nearly_undiscounted,
    "gamma-1": undiscounted,
    "horizon": horizon,
}
