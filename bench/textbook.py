"""The examples of Sutton and Barto (2018): python -m bench.textbook [PICTURE]"""

import sys
import time

import numpy as np

import rltab
from rltab.report.figures import BLUE, GREY, ORANGE, Picture, tidy
from tests.online.test_stepped import blackjack_return


def blackjack():
    print(f"Blackjack: optimum {blackjack_return():.4f}")
    for name, settings in {"monte-carlo": {}, "q-learning": {"alpha": "1/n"}}.items():
        for seed in range(3):
            started = time.process_time()
            result = rltab.learn(
                "Blackjack-v1", name, gamma=1, episodes=200_000, seed=seed, **settings
            )
            each = 1e6 * (time.process_time() - started) / result.steps
            print(
                f"{name}, seed {seed}: {blackjack_return(result.policy):.4f}, {each:.0f} µs a step"
            )


def dyna_maze(ax):
    maze = rltab.envs.make("dyna-maze", max_steps=100_000)
    for n, colour in {0: GREY, 5: ORANGE, 50: BLUE}.items():
        settings = {"planning_steps": n, "gamma": 0.95, "episodes": 50}
        runs = [rltab.learn(maze, "dyna-q", seed=seed, **settings).lengths for seed in range(30)]
        steps = np.mean(runs, axis=0)
        print(
            f"Dyna maze, {n} planning steps: below 30 steps at episode {1 + np.argmax(steps < 30)}"
        )
        ax.plot(np.arange(2, 51), steps[1:], color=colour, label=f"{n} planning steps")
    ax.set(title="Dyna-Q in the Dyna maze", xlabel="episode", ylabel="steps, mean of 30 runs")
    ax.legend(frameon=False)


def windy_grid(ax):
    windy = rltab.envs.make("windy", max_steps=100_000)
    settings = {"lam": 0, "alpha": 0.5, "gamma": 1, "steps": 8000}
    runs = [rltab.learn(windy, "sarsa", seed=seed, **settings).lengths for seed in range(30)]
    done = np.mean([run.cumsum().searchsorted(np.arange(8001), "right") for run in runs], axis=0)
    last = np.median([run[-20:] for run in runs])
    print(
        f"Windy grid: {done[-1]:.0f} episodes in 8,000 steps; the last 20 take a median of {last}"
    )
    ax.plot(done, color=BLUE)
    ax.set(title="Sarsa in the windy grid", xlabel="step", ylabel="episodes, mean of 30 runs")


if __name__ == "__main__":
    figure = Picture(10, 3.6)
    for ax, draw in zip(figure.subplots(1, 2), (dyna_maze, windy_grid), strict=True):
        draw(ax)
        tidy(ax)
    if sys.argv[1:]:
        figure.save(sys.argv[1], overwrite=True)
    blackjack()
