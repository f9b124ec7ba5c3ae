"""Simulating, stepping and building, against Gymnasium's FrozenLake-v1."""

import json
import subprocess
import sys
import time

import gymnasium
import numpy as np
import pytest

from rltab import simulate
from rltab.envs import GridWorld, VectorEnv, from_gymnasium, policy_statistics

MAPS = ["4x4", "8x8"]


def theirs(name):
    return gymnasium.make("FrozenLake-v1", map_name=name)


def check_endings(name, slack=0.0):
    """Under random actions, steps per finished episode must match the exact mean length."""
    length = policy_statistics(from_gymnasium(theirs(name)), max_steps=100).mean_length

    def check(answer):
        steps, episodes = answer
        assert steps / episodes == pytest.approx(length, rel=4 / episodes**0.5 + slack)

    return check


def run(env, actions):
    env.reset(seed=0)
    episodes = 0
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            episodes += 1
            env.reset()
    return len(actions), episodes


@pytest.mark.parametrize("name", MAPS)
def test_simulate(race, name):
    """The peer draws its actions in advance and keeps no log. Its time is scaled to our steps."""
    model, peer, check = from_gymnasium(theirs(name)), theirs(name), check_endings(name)

    def ours():
        log = simulate(model, episodes=50_000, seed=0)
        return len(log), log.n_episodes

    actions = np.random.default_rng(0).integers(4, size=100_000).tolist()
    times = []
    for _ in range(3):
        started = time.perf_counter()
        answer = run(peer, actions)
        times.append(time.perf_counter() - started)
        check(answer)
    steps = ours()[0]
    peers = {"gymnasium": min(times) / len(actions) * steps}
    race("simulate", f"{name}, {steps:,} steps", ours, peers, check)


@pytest.mark.parametrize("wrapped", [False, True], ids=["bare", "gymnasium.make"])
def test_step(race, wrapped):
    """Gymnasium's own lake on both sides: it slips two times in three, always sideways."""
    ours, peer = from_gymnasium(theirs("8x8")), theirs("8x8")
    if wrapped:
        ours = gymnasium.make("rltab/Model-v0", mdp=ours.mdp, max_episode_steps=100)
    else:
        peer = peer.unwrapped
    actions = np.random.default_rng(0).integers(4, size=30_000).tolist()
    race(
        "step",
        "through gymnasium.make" if wrapped else "no wrappers",
        lambda: run(ours, actions),
        {"gymnasium": lambda: run(peer, actions)},
        check_endings("8x8", slack=0.02),  # the bare peer has no step limit
    )


@pytest.mark.parametrize("n", [8, 32, 256, 4096])
@pytest.mark.large(n=[4096])
def test_vector_step(race, n):
    ours = VectorEnv(from_gymnasium(theirs("4x4")), n)
    peer = gymnasium.make_vec("FrozenLake-v1", n, vectorization_mode="sync")
    actions = np.random.default_rng(0).integers(4, size=(max(60, 20_000 // n), n))
    finished = np.empty(actions.shape, bool)

    def run_all(env):
        env.reset(seed=0)
        for step, row in enumerate(actions):
            finished[step] = env.step(row)[2]
        return finished.size - finished.sum(), finished.sum()  # a restart takes a step

    check = check_endings("4x4", slack=0.06)  # the last episodes are unfinished
    peers = {"SyncVectorEnv": lambda: run_all(peer)}
    race("vector step", f"{n:,} environments", lambda: run_all(ours), peers, check)


MILLION = """
import json, resource, time
import rltab
from rltab.envs import GridWorld

def drawing(side):
    rows = [" " * side] * side
    rows[0], rows[-1] = "a" + rows[0][1:], rows[-1][1:] + "g"
    return "\\n".join(["w" * (side + 2), *(f"w{row}w" for row in rows), "w" * (side + 2)])

def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

rltab.solve(GridWorld(drawing(40)).mdp)  # loads the kernels
text = drawing(1000)
started = time.perf_counter()
env = GridWorld(text)
built, built_mb = time.perf_counter(), peak()
solution = rltab.solve(env.mdp, gamma=0.99)
print(json.dumps({
    "build": built - started, "solve": time.perf_counter() - built, "built_mb": built_mb,
    "solved_mb": peak(), "states": env.state_count, "far": solution.V[0],
}))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read in Linux's units")
@pytest.mark.large
def test_a_million_cells_build_faster_than_they_solve(race):
    child = subprocess.run([sys.executable, "-c", MILLION], capture_output=True, check=True)
    found = json.loads(child.stdout)
    assert found["states"] == 1_000_000
    assert found["far"] == pytest.approx(-100, abs=1e-5)  # 2,000 steps away, the goal adds nothing

    def check(env):
        assert env.state_count == 1_000_000

    note = (
        f"from a drawing {found['build']:.2f} s; peak {found['built_mb']:.0f} MB built, "
        f"{found['solved_mb']:.0f} MB solved"
    )
    peers = {"solving it": found["solve"]}
    race("building a grid", "1,000 x 1,000", lambda: GridWorld(1000), peers, check, note=note)
