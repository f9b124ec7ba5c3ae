"""Times the deep learners on the CPU and on CUDA: python -m bench.deep_devices"""

import time

import numpy as np
import torch

import rltab
import rltab_deep
from rltab.envs import models
from rltab_deep.offline.problem import Problem
from rltab_deep.offline.training import train_seeds, updates_of
from rltab_deep.settings import Config, with_keywords

# States, hidden sizes, batch size and seeds.
CASES = [
    (16, [32], 32, 1),
    (100, [128, 64], 128, 1),
    (100, [128, 64], 128, 5),
    (100, [128, 64], 128, 20),
    (1000, [128, 64], 128, 1),
    (10_000, [128, 64], 128, 1),
    (1000, [512, 512], 512, 1),
]


def timed(function, *arguments, **settings):
    started = time.perf_counter()
    answer = function(*arguments, **settings)
    return time.perf_counter() - started, answer


def offline(states, hidden, batch, seeds):
    log = rltab.simulate(models.random_mdp(states), episodes=3 * batch, max_steps=100, seed=0)
    problem, micros, losses = Problem.of(log), {}, []
    for device in ("cpu", "cuda"):
        keys = {"hidden_sizes": hidden, "batch_size": batch, "device": device, "epochs": 2}
        config = with_keywords(Config, None, keys)
        tries = [timed(train_seeds, problem, "cql", range(seeds), config) for _ in range(2)]
        micros[device] = round(1e6 * tries[1][0] / updates_of(problem, config))
        losses.append(tries[1][1][0].losses)
        if (states, device) == (CASES[0][0], "cuda"):
            print(f"CUDA's first use costs {tries[0][0] - tries[1][0]:.2f} s")
    np.testing.assert_allclose(*losses, rtol=0.02)
    print(f"cql, {states=} {hidden=} {batch=} {seeds=}: microseconds a step {micros}", flush=True)


def online(algorithm, steps, hidden):
    seconds, view = {}, {"view": 5, "repeat": 4}
    for device in ("cpu", "cuda"):
        settings = {"env_settings": view, "hidden_sizes": hidden, "device": device, "tests": 0}
        rltab_deep.train_online("big", algorithm, steps=100, **settings)
        took, _ = timed(rltab_deep.train_online, "big", algorithm, steps=steps, **settings)
        seconds[device] = round(took, 2)
    print(f"{algorithm} on big, {steps=} {hidden=}: seconds {seconds}", flush=True)


if __name__ == "__main__":
    print(torch.__version__, torch.cuda.get_device_name())
    for case in CASES:
        offline(*case)
    for hidden in ([100, 100], [512, 512]):
        for algorithm, steps in (("dqn", 4096), ("ppo", 8192), ("trpo", 8192)):
            online(algorithm, steps, hidden)
