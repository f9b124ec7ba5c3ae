import math

import numpy as np
import pytest

from rltab import MDP, simulate, solve
from rltab.envs import FrozenLake, GridWorld, epsilon_greedy, models, policy_statistics
from tests.envs.support import ROOM, assert_mean, estimated_model, masked_model


@pytest.mark.parametrize("max_steps", [None, 4])
def test_statistics_match_simulation(max_steps):
    env = FrozenLake()
    policy = epsilon_greedy(env, solve(env.mdp), 0.3)
    exact = env.statistics(policy, gamma=0.9, max_steps=max_steps)
    log = simulate(env, policy, episodes=100_000, max_steps=max_steps, seed=0)
    last = log.offsets[1:] - 1
    assert_mean(log.returns(0.9), exact.value)
    assert_mean(log.returns(), exact.mean_return)
    assert_mean(log.lengths, exact.mean_length)
    assert_mean(log.next_state[last] == 15, exact.endings["goal"])
    assert_mean(np.isin(log.next_state[last], [5, 7, 11, 12]), exact.endings["hole"])
    assert_mean(log.truncated[last], exact.endings.get("time-out", 0))


def test_a_policy_that_never_ends():
    found = GridWorld(ROOM, 0).statistics([3] * 6, gamma=0.9)
    assert found.value == pytest.approx(-10)
    assert (found.mean_return, found.mean_length) == (-math.inf, math.inf)
    assert dict(found.endings) == {"goal": 0, "hole": 0, "never": 1}
    assert policy_statistics(models.chain()).mean_return == math.inf


def test_a_trap_that_pays_nothing_leaves_the_return_finite():
    mdp = MDP.from_outcomes([0, 0, 1], [0, 0, 0], [1, 2, 1], [0.3, 0.7, 1], [0, 10, 0], start=0)
    found = policy_statistics(mdp)
    assert found.mean_return == pytest.approx(7)
    assert dict(found.endings) == pytest.approx({"state 2": 0.7, "never": 0.3})


def test_endings_of_a_model_with_no_board():
    found = policy_statistics(masked_model(), [1, 1, 0, 0])
    assert dict(found.endings) == pytest.approx({"state 0": 0, "state 3": 0.28, "end": 0.72})
    counted = policy_statistics(estimated_model(), [0, 2, 0, 0])
    assert dict(counted.endings) == pytest.approx({"state 3": 2 / 3, "no data": 1 / 3})
    assert counted.to_frame().statistic.tolist()[-1] == "P(no data)"
