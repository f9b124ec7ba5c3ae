"""What comes of following `Fit.next_step`: python -m bench.study.follow_up"""

import argparse
import zlib
from functools import cache
from statistics import geometric_mean

import numpy as np

import rltab
from bench.study.kinds import HELD_OUT, SETTLING
from bench.study.trial import truth_of

KINDS = {kind.name: kind for kind in (*SETTLING, *HELD_OUT)}
LOGGERS = ("habit", "misguided", "sensible")
SKEW = 0.9
LEAST_EPISODES, MOST_ROWS, MOST_GROWTH = 12, 400_000, 64
FIELDS = ("state", "action", "reward", "next_state", "terminated", "truncated", "propensity")


class Trial:
    """One kind under one skewed logger, which gives nine steps in ten to one action a state.

    That is a "habit", drawn at random; the worst if it is "misguided"; the best if "sensible".
    """

    def __init__(self, name, logger):
        self.kind, self.truth = KINDS[name], truth_of(KINDS[name])
        truth, self.key = self.truth, zlib.crc32(f"{name} {logger}".encode())
        states, actions = truth.best.shape
        habit = np.eye(actions)[np.random.default_rng(self.key).integers(0, actions, states)]
        leaning = dict(zip(LOGGERS, (habit, truth.worst, truth.best), strict=True))[logger]
        self.logger = SKEW * leaning + (1 - SKEW) * truth.uniform
        self.practice = truth.value(self.logger)

    def log(self, policy, episodes, *seed):
        seed = np.random.default_rng([self.key, *seed])
        return rltab.simulate(
            self.truth.mdp, policy, episodes=episodes, max_steps=self.kind.max_steps, seed=seed
        )

    def fit(self, *logs, **how):
        mdp = self.truth.mdp
        columns = {name: np.concatenate([getattr(log, name) for log in logs]) for name in FIELDS}
        log = rltab.Log.from_arrays(**columns, n_states=mdp.n_states, n_actions=mdp.n_actions)
        return rltab.fit(log, **self.truth.settings, reward_range=self.kind.reward_range, **how)

    def proves(self, fit):
        """Say if the verdict is "better", and the policy truly beats the old logger."""
        return fit.verdict == "better" and self.truth.value(fit.policy) > self.practice

    @cache  # noqa: B019
    def enough(self):
        """Return the episodes, doubling from 12, at which most logs prove a gain, or None."""
        episodes = LEAST_EPISODES
        while (
            len((logs := [self.log(self.logger, episodes, 0, k) for k in range(3)])[0]) < MOST_ROWS
        ):
            if sum(self.proves(self.fit(log)) for log in logs) >= 2:
                return episodes
            episodes *= 2
        return None

    def pilots(self, episodes, count):
        """Yield logs that cannot tell, with their fits."""
        for number in range(count):
            fit = self.fit(log := self.log(self.logger, episodes, 1, number))
            if fit.next_step is not None and fit.next_step.aim != "mend":
                yield number, log, fit.next_step

    def needs(self, number, old, policy, **how):
        """Return the further episodes, growing by √2, at which a gain is first proved."""
        logs, more = [old], 0
        for rung in range(-6, 2 * int(np.log2(MOST_GROWTH)) + 1):
            if (size := int(np.ceil(old.n_episodes * 2 ** (rung / 2)))) > more:
                logs.append(self.log(policy, size - more, 2, number, rung + 6))
                more = size
                if self.proves(self.fit(*logs, **how)):
                    break
        return more


def savings(names, logger, pilots):
    print(f"\n### The {logger} logger\n\n| Kind | First log | Logs | As logged | Advised | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    ratios = []
    for name in names:
        trial = Trial(name, logger)
        if KINDS[name].is_noise or (trial.enough() or 0) <= LEAST_EPISODES:
            continue
        first = max(trial.enough() // 4, LEAST_EPISODES)
        found = [
            (
                trial.needs(k, old, trial.logger),
                trial.needs(k, old, step.policy, baseline=step.baseline),
            )
            for k, old, step in trial.pilots(first, pilots)
        ]
        if found:
            usual, advised = np.mean(found, axis=0)
            ratios.append(advised / usual)
            cells = f"{first:,} | {len(found)} | {usual:,.0f} | {advised:,.0f} | {ratios[-1]:.2f}"
            print(f"| {name} | {cells} |", flush=True)
    print(f"\nMean ratio {np.mean(ratios):.2f}; geometric mean {geometric_mean(ratios):.2f}.")


def power(names, logger, pilots):
    print(
        f"\n### The {logger} logger\n\n| Kind | First log | Proved | Settled |\n|---|--:|--:|--:|"
    )
    totals = {"prove": [], "rule out": []}
    for name in names:
        trial, found = Trial(name, logger), {aim: [] for aim in totals}
        enough = 1000 if KINDS[name].is_noise else trial.enough() or 0
        if enough <= LEAST_EPISODES:
            continue
        first = max(enough // 2, LEAST_EPISODES)
        for number, old, step in trial.pilots(first, pilots):
            if step.episodes and step.episodes * len(old) / first < MOST_ROWS:
                new = trial.log(step.policy, step.episodes, 3, number)
                fit = trial.fit(old, new, baseline=step.baseline)
                is_out = step.aim == "rule out" and fit.gain.high < step.gain
                found[step.aim].append(trial.proves(fit) or is_out)
        cells = (f"{sum(each)} of {len(each)}" for each in found.values())
        print(f"| {name} | {first:,} | {' | '.join(cells)} |", flush=True)
        totals = {aim: totals[aim] + found[aim] for aim in totals}
    cells = (f"{np.mean(each):.0%} of {len(each)}" for each in totals.values())
    print(f"| all | | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.study.follow_up", description=__doc__)
    parser.add_argument("part", choices=("savings", "power"))
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--logger", choices=LOGGERS, default=LOGGERS[0])
    parser.add_argument("--logs", type=int, default=10, help="first logs of each kind")
    args = parser.parse_args()
    {"savings": savings, "power": power}[args.part](args.kinds, args.logger, args.logs)
