"""The safe learners' true return and chance of a hole, over 20 seeds: `python -m bench.safety`."""

import numpy as np

import rltab
from rltab.online import SafeMonteCarlo, SafeSarsa

SEEDS = 20
RUNS = {
    "safe-mc": (SafeMonteCarlo(), {}),
    "safe-sarsa": (SafeSarsa(), {}),
    "safe-mc, original settings": (SafeMonteCarlo(alpha=1e-4, epsilon=0.01), {}),
    "safe-sarsa, original settings": (SafeSarsa(alpha=1e-3, epsilon=0.01), {"steps": 2_000_000}),
}


def main():
    env = rltab.envs.GridWorld("small")
    print("| Learner | True return | Hole | Seeds with 68 or more, and 5% or less |")
    print("|---|--:|--:|--:|")
    for name, (learner, budget) in RUNS.items():
        policies = [rltab.learn(env, learner, seed=seed, **budget).policy for seed in range(SEEDS)]
        found = [env.statistics(policy, max_steps=env.max_steps) for policy in policies]
        returns = np.array([each.mean_return for each in found])
        holes = np.array([each.endings["hole"] for each in found])
        print(
            f"| {name} | {returns.mean():.1f} ({returns.min():.1f} to {returns.max():.1f}) "
            f"| {holes.mean():.1%} ({holes.min():.1%} to {holes.max():.1%}) "
            f"| {((returns >= 68) & (holes <= 0.05)).sum()} of {SEEDS} |"
        )


if __name__ == "__main__":
    main()
