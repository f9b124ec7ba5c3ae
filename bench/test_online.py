"""Compiled learners against the same learners in NumPy, stepping Gymnasium environments."""

import math
import time

import gymnasium
import numpy as np
import pytest

import rltab
from rltab.envs.task import instance_of
from rltab.online.running import Run
from rltab.online.world import LENGTH
from tests.online import plain

LEARNERS = ["sarsa-scaled", "q-parl2", "ac-scaled", "nactd", "ppo"]
DRAWS = 6


def drawn_learners(name, instance):
    """Each side runs the same draws of the definition's hyperparameters."""
    rng = np.random.default_rng(2020)
    return [rltab.online.definition(name).draw(instance, rng) for _ in range(DRAWS)]


def check_agreement(instance, learner):
    """The peer, fed a compiled run's steps, must arrive at the same weights."""
    whole_batches = {"batch": learner.rollout} if hasattr(learner, "rollout") else {}
    learner = learner.with_settings({"time_out": "end", **whole_batches})
    running = Run(instance._replace(max_steps=100), learner, np.random.default_rng(0))
    lengths = running.learn(math.inf, 300, record=True)[:, LENGTH]
    peer = plain.plain_learner(learner, instance)
    plain.replay(peer, np.concatenate(running.records), lengths)
    ours = running.agent.actor.weights
    theirs = peer.weights.T if hasattr(instance, "dynamics") else peer.weights
    np.testing.assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max())


def run_race(race, job, env_id, name, our_steps, their_steps):
    env = gymnasium.make(env_id, disable_env_checker=True)
    env.reset(seed=0)
    source = env if env_id.startswith("rltab") else rltab.envs.from_gymnasium(env_id)
    instance = instance_of(source)
    learners = drawn_learners(name, instance)
    check_agreement(instance, learners[0])

    def ours():
        runs = [Run(instance, learner, np.random.default_rng(0)) for learner in learners]
        for running in runs:
            running.learn(math.inf, our_steps)
        return [running.steps for running in runs]

    # The peer takes fewer steps, so each draw's time is scaled to the steps that rltab took.
    seconds, taken = 0.0, ours()
    for learner, steps in zip(learners, taken, strict=True):
        times = []
        for _ in range(2):
            agent, started = plain.plain_learner(learner, instance), time.perf_counter()
            plain.play(agent, env, their_steps, np.random.default_rng(0))
            times.append(time.perf_counter() - started)
        seconds += min(times) * steps / their_steps

    def check(steps):
        assert steps == taken

    note = f"{sum(taken):,} steps"
    race(job, f"{name}, {env_id}", ours, {"NumPy": seconds}, check, note=note)


@pytest.mark.large(env_id=["rltab/chain50s-v0", "FrozenLake8x8-v1"])
@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("env_id", ["rltab/gw10s-v0", "rltab/chain50s-v0", "FrozenLake8x8-v1"])
def test_tables(race, env_id, name):
    run_race(race, "tabular trials", env_id, name, 30_000, 2048)


@pytest.mark.large(env_id=["rltab/cartpole_d-v0", "rltab/pbmed-v0"])
@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("env_id", ["rltab/mntcar_d-v0", "rltab/cartpole_d-v0", "rltab/pbmed-v0"])
def test_features(race, env_id, name):
    run_race(race, "Fourier trials", env_id, name, 5000, 1024)


@pytest.mark.large(environments=["discrete, 50 trials", "continuous"])
@pytest.mark.parametrize(
    "environments", ["discrete, 10 trials", "discrete, 50 trials", "continuous", "shortest"]
)
def test_threads(race, environments):
    cells, size = {
        "discrete, 10 trials": (("all", "discrete"), {"trials": 10}),
        "discrete, 50 trials": (("all", "discrete"), {"trials": 50}),
        "continuous": (("all", ["mntcar_d", "cartpole_d"]), {"trials": 3, "episodes": 30}),
        "shortest": ((["sarsa-parl2"], ["chain10d"]), {"trials": 2000}),
    }[environments]

    def scores(threads):
        return rltab.trials(*cells, **size, threads=threads).to_arrow()["score"]

    expected = scores(1)

    def check(found):
        assert found.equals(expected)

    peers = {"one thread": lambda: scores(1)}
    race("trials on two threads", environments, lambda: scores(2), peers, check)


@pytest.mark.large
@pytest.mark.parametrize(
    "cell", [("sarsa-parl2", "gw10s"), ("ppo", "chain50s"), ("sarsa-parl2", "cartpole_d")], ids=str
)
def test_a_thousand_trials(benchmark, capsys, cell):
    rltab.trials(*cell, trials=1, episodes=1)  # compiles
    settings = {"trials": 1000, "suite": "jordan2020"}
    means = benchmark.pedantic(rltab.trials, cell, settings, rounds=1).means()
    with capsys.disabled():
        print(f"\n{cell}: {benchmark.stats.stats.min:.1f} s, mean {means.score.item():.1f}")
    assert means.trials.item() == 1000
