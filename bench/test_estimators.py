"""Doubly robust and the bootstrap, against vectorised NumPy."""

import numpy as np
import pytest

import rltab
from rltab.envs import models
from rltab.ope.intervals.bootstrap import bootstrap_interval

EPISODES, STEPS, GAMMA, RESAMPLES = 10_000, 50, 0.99, 10_000


def numpy_doubly_robust(log, probs, q):
    """Weights by a running product along rectangular episodes; flat indices for each gather."""
    pair, V = log.state * log.n_actions + log.action, (probs * q).sum(axis=1)
    weights = (probs.take(pair) / log.propensity).reshape(EPISODES, STEPS).cumprod(axis=1)
    residuals = log.reward + GAMMA * V.take(log.next_state) * ~log.terminated - q.take(pair)
    weights *= residuals.reshape(EPISODES, STEPS)
    terms = V[log.state[::STEPS]] + weights @ GAMMA ** np.arange(STEPS)
    return terms.mean(), terms.std(ddof=1) / np.sqrt(EPISODES)


def numpy_backwards(log, probs, q):
    """The recursion itself, for all episodes at once."""
    pair, V = log.state * log.n_actions + log.action, (probs * q).sum(axis=1)
    parts = probs.take(pair) / log.propensity, log.reward - q.take(pair), V.take(log.state)
    ratio, excess, here = (part.reshape(EPISODES, STEPS).T for part in parts)
    v = V[log.next_state[STEPS - 1 :: STEPS]]
    for step in range(STEPS - 1, -1, -1):
        v = here[step] + ratio[step] * (excess[step] + GAMMA * v)
    return v.mean(), v.std(ddof=1) / np.sqrt(EPISODES)


@pytest.mark.parametrize("n_states", [100, 10_000])
def test_doubly_robust(race, n_states):
    mdp, rng = models.random_mdp(n_states, 4), np.random.default_rng(0)
    log = rltab.simulate(mdp, episodes=EPISODES, max_steps=STEPS, seed=0)
    probs, q = rng.dirichlet(np.full(4, 30), n_states), rltab.solve(mdp, gamma=GAMMA).Q
    expected = numpy_backwards(log, probs, q)[0]

    def ours():
        found = rltab.doubly_robust(log, probs, gamma=GAMMA, q=q)
        return found.value, found.standard_error

    def check(answer):
        assert answer[0] == pytest.approx(expected, rel=1e-10)

    peers = {
        "NumPy forwards": lambda: numpy_doubly_robust(log, probs, q),
        "NumPy backwards": lambda: numpy_backwards(log, probs, q),
    }
    race("doubly_robust, 10,000 episodes of 50 steps", f"{n_states:,} states", ours, peers, check)


def numpy_bootstrap(terms):
    """In batches that stay in cache."""
    rng, batch = np.random.default_rng(0), max(1, 100_000 // len(terms))
    means = [
        terms.take(rng.integers(len(terms), size=(batch, len(terms)))).mean(axis=1)
        for _ in range(RESAMPLES // batch)
    ]
    return tuple(np.quantile(means, [0.025, 0.975]))


@pytest.mark.parametrize("episodes", [200, 2000, 20_000])
@pytest.mark.large(episodes=[20_000])
def test_bootstrap(race, episodes):
    terms = np.random.default_rng(0).normal(size=episodes)
    error = terms.std() / np.sqrt(episodes)

    def check(answer):
        assert (np.array(answer) - terms.mean()) / error == pytest.approx([-1.96, 1.96], abs=0.12)

    def ours():
        return bootstrap_interval(terms, 0.05, RESAMPLES, 0)

    peers = {"NumPy": lambda: numpy_bootstrap(terms)}
    race("10,000 bootstrap resamples", f"{episodes:,} episodes", ours, peers, check)
