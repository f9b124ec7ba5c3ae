"""Small models, and a test of fit, that the environment tests share."""

from collections import Counter

import gymnasium
import numpy as np
from gymnasium import spaces
from scipy import stats

from rltab import MDP, Log, estimate_model

ROOM = """
    wwwww
    wa gw
    w o w
    wwwww
"""


def masked_model():
    """State 0 lacks action 2, state 1 has only action 1, and state 2 ends with no next state."""
    rows = [
        (0, 0, 0, 0.5, 1.0, 0), (0, 0, 1, 0.5, 2.0, 0), (0, 1, 2, 1.0, 0.0, 0),
        (1, 1, 0, 0.3, -1.0, 0), (1, 1, 3, 0.7, 5.0, 1),
        (2, 0, -1, 1.0, 3.0, 1), (2, 2, 1, 0.9, 0.0, 0), (2, 2, 0, 0.1, 7.0, 1),
    ]  # fmt: skip
    *columns, ends = np.array(rows).T
    return MDP.from_outcomes(*columns, terminated=ends, start=[0.6, 0.4, 0, 0])


def estimated_model():
    """State 0 saw actions 0 (three times) and 1 (once), never 2. State 2 has no data."""
    log = Log.from_arrays(
        [0, 0, 0, 0, 1], [0, 0, 0, 1, 2], [1.0, 3.0, 2.0, 0.0, 4.0], [3, 3, 2, 1, 3],
        terminated=[1, 1, 0, 0, 1],
    )  # fmt: skip
    return estimate_model(log)


def fit_to_model(mdp, transitions):
    """Return the p-value of (state, action, next state, reward, ended) rows under the model."""
    chances = Counter()
    state, action = np.divmod(mdp.outcome_pairs(), mdp.n_actions)
    arrival, ends = mdp.outcome_arrivals()
    outcomes = zip(state, action, arrival, mdp.outcomes.reward, ends, strict=True)
    for outcome, chance in zip(outcomes, mdp.outcomes.prob, strict=True):
        chances[outcome] += chance
    seen = Counter(transitions)
    assert set(seen) <= set(chances), "something happened that the model rules out"
    tries = Counter(row[:2] for row in seen.elements())
    tested = [key for key in chances if tries[key[:2]] >= 100]
    expected = np.array([tries[key[:2]] * chances[key] for key in tested])
    statistic = ((np.array([seen[key] for key in tested]) - expected) ** 2 / expected).sum()
    return stats.chi2.sf(statistic, len(tested) - len({key[:2] for key in tested}))


def rows_of(log):
    columns = log.state, log.action, log.next_state, log.reward, log.terminated
    return zip(*(column.tolist() for column in columns), strict=True)


def assert_mean(samples, expected):
    assert abs(np.mean(samples) - expected) <= 4 * stats.sem(samples) + 1e-9


class Foreign(gymnasium.Env):
    """Never ends. It has small integer types, a list for a mask, and its own `action_taken`."""

    observation_space = spaces.Discrete(127, start=-100, dtype=np.int8)
    action_space = spaces.Discrete(3, dtype=np.uint8)

    def reset(self, *, seed=None, options=None):
        return np.int8(-100), {"action_mask": [1, 0, 1]}

    def step(self, action):
        info = {"action_mask": [1, 0, 1], "action_taken": "sticky"}
        return np.int8(13 * action), 1.0, False, False, info
