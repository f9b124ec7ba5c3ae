"""What the online learners learn: python -m bench.deep_learning MAP ALGORITHM STEPS SEED...

Among the seeds, a word such as entropy=0.1 changes a setting.
"""

import json
import sys
import time

import rltab
import rltab_deep


def study(name, algorithm, steps, *words):
    """On the small map, returns are exact. On the big one, they are means of 1,000 episodes."""
    settings = {"view": 5, "repeat": 4} if name == "big" else {}
    env = rltab.envs.make(name, **settings)
    best = rltab.solve(env.mdp, gamma=1).start_value
    random = env.statistics(None, max_steps=env.max_steps).mean_return
    print(f"{name}: random {random:.2f}, optimal {best:.2f}, bar {best - (best - random) / 10:.2f}")
    changed = (word.split("=") for word in words if "=" in word)
    given = {"steps": int(steps), "tests": 10} | {key: json.loads(text) for key, text in changed}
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
