"""Each compiled learner must agree with its formulas, replayed over the steps that it took."""

import math

import numpy as np
import pytest

import rltab
from rltab.envs.task import instance_of
from rltab.online import (
    PPO,
    ActorCritic,
    ExpectedSarsa,
    Fourier,
    NaturalActorCritic,
    QLambda,
    QLearning,
    Sarsa,
)
from rltab.online.fourier import encode
from rltab.online.running import Run
from rltab.online.world import CHANCE, LENGTH
from tests.online import plain
from tests.online.worlds import SLIDE, random_model

LEARNERS = [
    # A replay lacks the action drawn after a time-out, unless it is certain or not used.
    Sarsa(time_out="end"),
    Sarsa(alpha="parl2", lam=0.5, time_out="end"),
    Sarsa(lam=1, gamma=0.9, ties="first", epsilon=0),
    QLambda(epsilon=0.3),
    QLambda(alpha="parl2", epsilon=0.3, lam=0.3, after_exploring="keep"),
    QLearning(time_out="end"),
    ExpectedSarsa(epsilon=0.3),
    ActorCritic(),
    ActorCritic(critic_alpha="parl2", logit_limit=0.05, lam=0.1, time_out="end"),
    NaturalActorCritic(),
    NaturalActorCritic(alpha=1e-3, advantage_alpha=1e-4, lam=0.4, time_out="end"),
    PPO(rollout=40, batch=40, entropy=0.3, clip=0.02),
    PPO(rollout=25, batch=64, epochs=2, time_out="end"),
]
WORLDS = {"table": random_model(), "features": SLIDE}
LIMIT = 20  # so that some episodes end, and some are cut off


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_weights_and_chances_follow_the_formulas(learner, world):
    learner = learner.with_settings({"basis": Fourier(1, 3)})
    instance = instance_of(WORLDS[world], LIMIT)
    running = Run(instance, learner, np.random.default_rng(1))
    running.stretch = 150
    lengths = running.learn(40, math.inf, record=True)[:, LENGTH]
    assert lengths.min() < LIMIT == lengths.max()
    record, peer = np.concatenate(running.records), plain.plain_learner(learner, instance)
    chances = plain.replay(peer, record, lengths)
    weights = running.agent.actor.weights
    weights = weights if world == "table" else weights.T
    np.testing.assert_allclose(weights, peer.weights, atol=1e-6 * np.abs(weights).max())
    np.testing.assert_allclose(record[:, CHANCE], chances, atol=1e-6)
    assert np.abs(weights).max() > 0


@pytest.mark.parametrize(
    "basis", [Fourier(0, 0), Fourier(0, 4), Fourier(4, 2), Fourier(2, 9, True)]
)
@pytest.mark.parametrize("inputs", [1, 2, 4])
def test_features_are_the_cosines_of_their_definition(basis, inputs):
    rng = np.random.default_rng(0)
    low, high, state = -rng.random(inputs), 1 + rng.random(inputs), 3 * rng.normal(size=inputs)
    features = np.full(basis.size(inputs), np.nan)
    encode(basis.over(low, high), state, features)
    np.testing.assert_allclose(features, plain.Cosines(basis, low, high).encode(state), atol=1e-12)


def test_ppo_on_a_large_table_moves_few_weights_and_is_still_adam():
    instance = instance_of(rltab.envs.models.random_mdp(14_000, ending=0.05), LIMIT)
    learner = PPO(rollout=8, batch=8, epochs=3)
    running = Run(instance, learner, np.random.default_rng(1))
    lengths = running.learn(math.inf, 5000, record=True)[:, LENGTH]
    peer = plain.plain_learner(learner, instance)
    plain.replay(peer, np.concatenate(running.records), lengths)
    np.testing.assert_allclose(running.agent.actor.weights, peer.weights, atol=1e-7)
    np.testing.assert_allclose(running.agent.tables["V"], peer.critic, atol=1e-7)
    adam = running.agent.memory[0].adam
    assert 0 < adam.n_awake[0] < len(adam.awake) / 2
