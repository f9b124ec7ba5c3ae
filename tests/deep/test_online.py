import gymnasium
import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import rltab_deep
from rltab import MDP, InputError
from rltab.envs import ModelEnv
from rltab_deep import train_online
from rltab_deep.names import ONLINE_ALGORITHMS
from rltab_deep.online.environments import EnvBatch, Step
from rltab_deep.online.rollouts import generalised_advantages
from tests.envs.support import Foreign


def quick(algorithm, steps):
    own = {"rollout": 64, "epochs": 4, "learning_rate": 0.003}
    if algorithm == "dqn":
        own = {"batch_size": 32, "learning_rate": 0.003, "replay_size": 1001}
    return {"steps": steps, "hidden_sizes": [32], "tests": 2, **own}


def lock():
    """Actions 0, 1, 0 pay 1. A wrong one ends the episode, and action 2 is never available."""
    P, R = np.zeros((3, 3, 3)), np.zeros((3, 3))
    P[0, 0, 1] = P[1, 1, 2] = R[2, 0] = 1
    return ModelEnv(MDP(P, R, start=0, available=[[1, 1, 0]] * 3, empty_rows="end"), strict=True)


def test_advantages_by_hand():
    """The second step is a time-out, which bootstraps, and the third an ending."""
    ended, over = np.array([[0], [0], [1]], bool), np.array([[0], [1], [1]], bool)
    steps = Step(None, None, np.array([[1.0], [2], [3]]), None, ended, over, None, None)
    found = generalised_advantages(steps, np.ones((3, 1)), np.array([[1.0], [4], [9]]), 0.5, 0.5)
    assert found.ravel().tolist() == [0.5 + 0.25 * 3, 3, 2]


@pytest.mark.parametrize("algorithm", ONLINE_ALGORITHMS)
def test_each_learner_opens_a_lock_within_its_mask(algorithm, device):
    agent = train_online(lock(), algorithm, device=device, **quick(algorithm, 3000))
    assert agent.policy.actions.tolist() == [0, 1, 0]
    assert (agent.exact_return(), agent.test(5).tolist()) == (1, [1] * 5)


def test_dqn_bootstraps_at_a_time_out():
    env = ModelEnv(MDP([[[1.0]]], [[1.0]]), max_steps=1)
    agent = train_online(env, "dqn", gamma=0.5, **quick("dqn", 2000))
    assert agent.learner.scores(np.array([0])).item() == pytest.approx(2, abs=0.1)


def test_an_arrival_is_not_the_next_episodes_start():
    env = gymnasium.make("CliffWalking-v1", max_episode_steps=1)
    step = (envs := EnvBatch(env, 2, 0)).step(np.array([0, 3]))
    assert (step.arrival.tolist(), envs.seen.tolist()) == ([24, 36], [36, 36])
    assert (step.over.all(), step.terminated.any(), envs.finished) == (True, False, [-1, -1])


def test_ppo_learns_from_vectors(device):
    agent = train_online("CartPole-v1", device=device, **quick("ppo", 8000))
    assert agent.test(10).mean() > 80  # a random policy lasts 22 steps
    assert agent.policy is None


@pytest.mark.parametrize("name", ["Blackjack-v1", "Taxi-v4", "maze"])
def test_other_observations_work(name):
    agent = train_online(name, "dqn", env_settings={"max_steps": 20}, **quick("dqn", 200))
    assert agent.to_frame().step.tolist()[-1] == 200
    assert agent.env.action_space.contains(agent(agent.env.reset(seed=0)[0]))


@pytest.mark.parametrize("algorithm", ONLINE_ALGORITHMS)
def test_a_resumed_agent_goes_on_as_if_never_saved(algorithm, device, tmp_path):
    view = {"view": 1, "repeat": 2, "max_steps": 20}
    settings = quick(algorithm, 512) | {"tests": 0, "device": device}
    agent = train_online("small", algorithm, env_settings=view, **settings)
    resumed = rltab_deep.load(agent.save(tmp_path / "agent"), device=device)
    resumed.test(3)
    before = agent.learner.actor.flat.clone()
    assert torch.equal(agent.learn(512).learner.actor.flat, resumed.learn(512).learner.actor.flat)
    assert not torch.equal(agent.learner.actor.flat, before)
    assert resumed.steps == 1024


def test_divergence_and_bad_input_are_reported(tmp_path):
    with pytest.raises(rltab_deep.DivergenceError, match="diverged"):
        train_online("small", "dqn", **quick("dqn", 400) | {"learning_rate": 1e30})
    with pytest.raises(InputError, match="need discrete actions"):
        train_online("Pendulum-v1")
    with pytest.raises(InputError, match="ppo has no setting replay_size"):
        train_online("small", replay_size=10)
    folder = train_online(lock(), **quick("ppo", 1) | {"tests": 0}).save(tmp_path / "agent")
    with pytest.raises(InputError, match="give it as env="):
        rltab_deep.load(folder)
    with pytest.raises(InputError, match="does not fit this environment"):
        rltab_deep.load(folder, env="4x4")


def test_small_integer_types_and_a_list_for_a_mask():
    env = gymnasium.wrappers.TimeLimit(Foreign(), 5)
    envs = EnvBatch(env, 2, 0)
    step = envs.step(np.array([0, 2]))
    assert step.arrival.dtype == np.int64
    assert step.arrival.tolist() == [100, 126]
    assert step.next_available.tolist() == [[True, False, True]] * 2
    agent = train_online(env, "dqn", **quick("dqn", 200))
    assert agent(np.int8(26), [1, 0, 0]) == 0


def test_penalties_are_phased_in():
    learner = train_online(lock(), "dqn", penalty_steps=100, **quick("dqn", 8)).learner
    for learner.steps, weight in [(0, 0), (50, 0), (75, 0.5), (100, 1), (999, 1)]:
        assert learner.softened(np.array([-2.0, 3.0])).tolist() == [-2 * weight, 3]


@pytest.mark.parametrize(("name", "share"), [("cliff", 0), ("small", 0.4)])
def test_penalties_count_from_the_start_where_there_is_no_reward_to_find(name, share):
    assert train_online(name, "dqn", **quick("dqn", 80)).settings.penalty_steps == share * 80


def test_a_rollout_that_earns_nothing_teaches_nothing_until_penalties_count():
    agent = train_online("cliff", penalty_steps=1200, **quick("ppo", 256) | {"tests": 0})
    before = agent.learner.actor.flat.clone()
    assert torch.equal(agent.learn(256).learner.actor.flat, before)
    assert not torch.equal(agent.learn(512).learner.actor.flat, before)
    assert agent.learner.penalty_weight == 1  # with nothing found, they count in full at once


def test_dqn_looks_ahead_within_the_episode_and_the_record():
    """Each state leads to the next and pays its number plus 1, and the third ends the episode."""
    env = ModelEnv(MDP(np.eye(3, k=1)[:, None], [[1.0], [2], [3]], start=0))
    settings = quick("dqn", 10) | {"envs": 2, "replay_size": 8, "gamma": 0.5, "lookahead": 2}
    learner = train_online(env, "dqn", **settings).learner
    earned, discount, last = learner._look_ahead(np.array([2, 4, 6, 0]))  # one copy's steps 1 to 4
    assert earned.tolist() == [2 + 1.5, 3, 1 + 1, 2]
    assert (discount.tolist(), last.tolist()) == ([0.25, 0.5, 0.25, 0.5], [4, 4, 0, 0])
