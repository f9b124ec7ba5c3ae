"""CQL from a log of cart-pole: python -m bench.cart_pole SHARE SEED...

SHARE of the 1,000 episodes come from a shaky controller, and the others are random. Among the
seeds, a word such as epochs=50 changes a setting.
"""

import json
import sys
import time

import gymnasium
import numpy as np

import rltab
import rltab_deep
from rltab.core.columns import RawColumn

STATE = ["position", "speed", "angle", "spin"]


def cart_pole_log(share=0.05, episodes=1000, seed=0):
    """The controller pushes the way that the pole falls, but acts at random half of the time."""
    env, rng, rows = gymnasium.make("CartPole-v1"), np.random.default_rng(seed), []
    for episode in range(episodes):
        epsilon, is_over = 0.5 if rng.random() < share else 1.0, False
        state = env.reset(seed=int(rng.integers(2**31)))[0]
        while not is_over:
            wanted = int(state[2] + 0.5 * state[3] > 0)
            action = int(rng.integers(2)) if rng.random() < epsilon else wanted
            arrival, reward, ended, cut_off, _ = env.step(action)
            chance = epsilon / 2 + (1 - epsilon) * (action == wanted)
            rows.append((episode, *state, action, reward, *arrival, ended, cut_off, chance))
            state, is_over = arrival, ended or cut_off
    after = [f"next_{name}" for name in STATE]
    names = ["episode", *STATE, "action", "reward", *after, "terminated", "truncated", "propensity"]
    columns = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    return rltab.read_log(columns, state=STATE, next_state=after)


def balancing(choose, episodes=50):
    """Return the mean steps of new episodes, in which `choose` gives each state's action."""
    envs = gymnasium.make_vec("CartPole-v1", episodes)
    states, steps, is_live = envs.reset(seed=10**6)[0], 0, np.ones(episodes, bool)
    while is_live.any():
        states, _, ended, cut_off, _ = envs.step(choose(states))
        steps += is_live.sum()
        is_live &= ~(ended | cut_off)
    return steps / episodes


def chooser(policy):
    def choose(states):
        columns = {n: RawColumn(x, "state") for n, x in zip(STATE, states.T, strict=True)}
        return policy.action_values(columns)[0].argmax(axis=1)

    return choose


def study(share, *words):
    changed = (word.split("=") for word in words if "=" in word)
    settings = {key: json.loads(text) for key, text in changed}
    for seed in map(int, filter(str.isdecimal, words)):
        log, started = cart_pole_log(float(share), seed=seed), time.process_time()
        policy = rltab_deep.train(log, seed=seed, **settings).policy
        seconds, steps = time.process_time() - started, balancing(chooser(policy))
        print(f"seed {seed}: {len(log):,} rows, {steps:.0f} steps, in {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    study(*sys.argv[1:])
