"""Logs of a logger that learns as it goes, and so repeats the actions that were lucky."""

from functools import partial

import numpy as np

from bench.study.hidden import Drawn

BATCHES = 12


def learner(rng, *, steps=1, propensities=True, effect=0.0, raw=False):
    """A softmax of the mean returns so far, refitted in batches, in 10 to 60 random states."""
    states, actions = int(rng.integers(10, 60)), int(rng.integers(2, 5))
    mean = rng.uniform(0.15, 0.3, (states, 1)) + effect * rng.normal(size=(states, actions))
    mean, floor, size = mean.clip(0.01, 0.9), rng.uniform(0.1, 0.4) / actions, 60 * states // steps
    totals, tries = np.ones((states, actions)), np.full((states, actions), 5.0)
    parts, practice, keenness = [], [], rng.uniform(8, 30)
    for _ in range(BATCHES):
        liking = np.exp(keenness * totals / tries)
        logger = floor + (1 - actions * floor) * liking / liking.sum(axis=1, keepdims=True)
        state = rng.integers(states, size=size * steps)
        action = (rng.random((len(state), 1)) > logger[state, :-1].cumsum(axis=1)).sum(axis=1)
        reward = 1.0 * (rng.random(len(state)) < mean[state, action])
        np.add.at(totals, (state, action), reward)
        np.add.at(tries, (state, action), 1)
        parts.append((state, action, reward, logger[state, action]))
        practice.append((logger * mean).sum(axis=1).mean())
    state, action, reward, chance = map(np.concatenate, zip(*parts, strict=True))
    episode, step = np.divmod(np.arange(len(state)), steps)
    table = {"state": state, "action": action, "reward": reward, "done": step == steps - 1}
    table |= {"episode": episode} | ({"propensity": chance} if propensities else {})

    def gain(policy):
        every = np.arange(states)
        chosen = [policy.apply({"state": every}, step=step)["action"] for step in range(steps)]
        return mean[every, chosen].mean(axis=1).sum() - steps * np.mean(practice)

    settings = {"gamma": 1} | ({"method": "tree"} if raw else {})
    return Drawn(table, settings, gain)


ADAPTIVE = {
    "bandit, no effect": learner,
    "bandit, no effect, no propensities": partial(learner, propensities=False),
    "bandit, no effect, as a tree": partial(learner, raw=True),
    "bandit, an effect": partial(learner, effect=0.04),
    "bandit, an effect, no propensities": partial(learner, effect=0.04, propensities=False),
    "agent, 3 steps, no effect": partial(learner, steps=3),
    "agent, 15 steps, no effect": partial(learner, steps=15),
    "agent, 15 steps, no effect, no propensities": partial(learner, steps=15, propensities=False),
    "agent, 15 steps, an effect": partial(learner, steps=15, effect=0.04),
}
