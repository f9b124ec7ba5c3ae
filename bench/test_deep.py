"""The deep learners against a plain torch loop, d3rlpy and Stable-Baselines3, on one thread.

The last two pin an older Gymnasium, so they get an environment of their own:

    python3 -m venv peers
    peers/bin/pip install torch==2.13.0 d3rlpy==2.8.1 stable-baselines3==2.9.2
    RLTAB_PEERS=peers/bin/python python -m pytest bench/test_deep.py

Those two are timed in CPU seconds, with no set-up; rltab by the clock, with its set-up.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import rltab
import rltab_deep
from bench.cart_pole import cart_pole_log
from rltab.envs import epsilon_greedy, models
from rltab_deep.names import ALGORITHMS
from rltab_deep.offline.problem import Problem
from rltab_deep.offline.training import train_seeds
from rltab_deep.settings import Config, with_keywords
from tests.deep.plain import plain_q

SEEDS = range(5)


@pytest.fixture(scope="module")
def log():
    """About 22,000 rows over 100 states."""
    torch.set_num_threads(1)
    maze = models.maze("maze", slip=0.1)
    walker = epsilon_greedy(maze, rltab.solve(maze), 0.75)
    return rltab.simulate(maze, walker, episodes=225, max_steps=200, seed=0)


def peer(*words):
    if not (python := os.environ.get("RLTAB_PEERS")):
        pytest.skip("set RLTAB_PEERS to the Python that has d3rlpy and Stable-Baselines3")
    command = [python, Path(__file__).with_name("deep_peers.py"), *map(str, words)]
    return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])


def near(expected, log, tolerance):
    """Compare the values of the logged pairs, on average: rounding parts float32 runs a little."""

    def check(found):
        found, wanted = (np.array(Q)[..., log.state, log.action] for Q in (found, expected))
        assert np.abs(found - wanted).mean() < tolerance * np.abs(wanted).mean()

    return check


@pytest.mark.large
def test_four_learners_with_five_seeds(race, log):
    config = with_keywords(Config, None, {"epochs": 2, "device": "cpu"})

    def ours():
        problem = Problem.of(log)
        return [run.Q for name in ALGORITHMS for run in train_seeds(problem, name, SEEDS, config)]

    def plain():
        return [plain_q(log, name, seed, epochs=2)[0] for name in ALGORITHMS for seed in SEEDS]

    check = near(ours(), log, 0.02)
    race("deep: a plain torch loop", "4 learners x 5 seeds", ours, {"plain": plain}, check)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.large(algorithm=["double_dqn", "expected_sarsa"])
def test_one_run(race, log, algorithm):
    def ours():
        return rltab_deep.train(log, algorithm, epochs=4, device="cpu").Q

    peers = {
        "plain": lambda: plain_q(log, algorithm, 0, epochs=4)[0],
        "with fused Adam": lambda: plain_q(log, algorithm, 0, epochs=4, fused=True)[0],
    }
    race("deep: a plain torch loop", f"one {algorithm}", ours, peers, near(ours(), log, 0.02))


@pytest.mark.parametrize("algorithm", ["dqn", "cql"])
@pytest.mark.large
def test_d3rlpy(race, log, algorithm, tmp_path):
    names = "state", "action", "reward", "terminated", "truncated", "n_states"
    np.savez(file := tmp_path / "log.npz", **{name: getattr(log, name) for name in names})
    seconds, Q = peer("d3rlpy", file, algorithm, 8 * -(-len(log) // 128))

    def ours():
        return rltab_deep.train(log, algorithm, epochs=8, device="cpu").Q

    # It draws other weights and batches, and its first target is copied one update later.
    race("deep: d3rlpy", algorithm, ours, {"d3rlpy": seconds}, near(Q, log, 0.25))


@pytest.mark.large
def test_d3rlpy_on_cart_pole(race, tmp_path):
    log = cart_pole_log()

    def ours():
        return rltab_deep.train(log, device="cpu")

    found, columns = ours(), log.raw_state
    arrays = {name: getattr(log, name) for name in ("action", "reward", "terminated", "truncated")}
    np.savez(file := tmp_path / "log.npz", inputs=found.encoding.inputs(columns)[0], **arrays)
    interval = found.config.training.target_update_interval
    seconds, Q = peer("d3rlpy", file, "cql", 20 * -(-len(log) // 128), interval)

    def check(found):  # its CQL is built on double DQN, so only the choices are compared
        chosen = found.policy.action_values(columns)[0].argmax(axis=1)
        assert (chosen == np.argmax(Q, axis=1)).mean() > 0.7

    race("deep: d3rlpy", "cql, cart-pole", ours, {"d3rlpy": seconds}, check)


@pytest.mark.parametrize(("algorithm", "steps"), [("ppo", 20_480), ("dqn", 16_000)])
@pytest.mark.large
def test_stable_baselines(race, algorithm, steps):
    seconds, (their_steps, their_return) = peer("sb3", algorithm, steps)

    def ours():
        settings = {"steps": steps, "tests": 0, "device": "cpu", "envs": 4, "learning_rate": 2.5e-4}
        if algorithm == "dqn":
            settings |= {"batch_size": 256, "update_interval": 4, "lookahead": 1}
            settings |= {"target_update_interval": steps // 100}
        return rltab_deep.train_online("CartPole-v1", algorithm, **settings)

    def check(agent):
        assert agent.steps == their_steps == steps
        if algorithm == "ppo":  # DQN is too erratic this early for a bar on its return
            assert min(agent.test(10).mean(), their_return) > 100

    note = f"returns {ours().test(10).mean():.0f} and {their_return:.0f}"
    race(
        "deep: Stable-Baselines3",
        f"{algorithm}, CartPole",
        ours,
        {"sb3": seconds},
        check,
        note=note,
    )
