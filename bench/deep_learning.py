"""What the online learners learn: python -m bench.deep_learning MAP ALGORITHM STEPS SEED...

STEPS may be "default". The map "scattered" is seen through windows, as the big one is.
Among the seeds, a word such as entropy=0.1 changes a setting.
"""

import json
import sys
import time

import rltab
import rltab_deep
from rltab.envs.grid.random_boards import random_grid


def study(name, algorithm, steps, *words):
    """With one-hot states, returns are exact. With windows, they are means of 1,000 episodes."""
    windows = {"view": 5, "repeat": 4}
    if name == "scattered":
        env = rltab.envs.GridWorld(random_grid(24, holes=0.04, seed=1), **windows)
    else:
        env = rltab.envs.make(name, **windows if name == "big" else {})
    best = rltab.solve(env.mdp, gamma=1).start_value
    random = env.statistics(None, max_steps=env.max_steps or 1000).mean_return
    print(f"{name}: random {random:.2f}, optimal {best:.2f}, bar {best - (best - random) / 10:.2f}")
    changed = (word.split("=") for word in words if "=" in word)
    given = {"tests": 5} | {key: json.loads(text) for key, text in changed}
    given |= {} if steps == "default" else {"steps": int(steps)}
    for seed in map(int, filter(str.isdecimal, words)):
        started = time.process_time()
        agent = rltab_deep.train_online(env, algorithm, seed=seed, **given)
        seconds, found = time.process_time() - started, agent.exact_return()
        if found is None:
            returns = agent.test(1000)
            found = f"{returns.mean():.2f} ± {returns.std() / 1000**0.5:.2f}"
        curve = agent.to_frame().test_return.round(1).tolist()
        print(f"{algorithm} seed {seed}: {found} in {seconds:.0f} s; tests {curve}", flush=True)


if __name__ == "__main__":
    study(*sys.argv[1:])
