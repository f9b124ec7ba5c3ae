"""Small logs whose answers can be worked by hand."""

import numpy as np

from rltab import Log


def episodes_log(episodes, **settings):
    """Make a log of episodes of (state, action, reward, next state, propensity); -1 ends."""
    rows = [(*row, number) for number, episode in enumerate(episodes) for row in episode]
    state, action, reward, arrival, propensity, episode = map(np.array, zip(*rows, strict=True))
    return Log.from_arrays(
        state, action, reward, arrival, terminated=arrival < 0, episode=episode,
        propensity=propensity, **settings,
    )  # fmt: skip


def bandit_log(action, reward, state=None, **settings):
    count = len(action)
    state = np.zeros(count, int) if state is None else state
    ends = np.ones(count, bool)
    return Log.from_arrays(state, action, reward, -1 * ends, terminated=ends, **settings)


def confounded_log(count=20_000, seed=0):
    """Action 0 is 0.1 better, but a hidden cause gives action 1 to the cases that do well."""
    rng = np.random.default_rng(seed)
    lucky = rng.random(count) < 0.5
    chance = np.where(lucky, 0.9, 0.1)
    action = (rng.random(count) < chance).astype(int)
    reward = rng.random(count) < 0.2 + 0.5 * lucky + 0.1 * (action == 0)
    return bandit_log(action, reward, propensity=np.where(action, chance, 1 - chance))
