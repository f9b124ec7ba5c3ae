"""Logs with an unlogged cause of known strength: python -m bench.study.confounded"""

import argparse
import zlib
from dataclasses import dataclass

import numpy as np

import rltab
from bench.study.trial import holds
from rltab.core.features import PREVIOUS_ACTION, STEPS_TAKEN, as_column, leaves_of

TRUTH_EPISODES = 100_000


@dataclass(frozen=True)
class Confounded:
    """A cause u, drawn afresh at each step, sets the odds of treatment to Λ or 1/Λ times x's own.

    It raises the reward and the next x. With little `noise` it is about the worst cause of its
    strength, so the truth lies at the bound. A `sign` of -1 makes it lower them.
    """

    steps: int
    episodes: int
    is_raw: bool = False
    noise: float = 0.1
    is_binary: bool = False
    sign: int = 1

    def run(self, rng, episodes, strength, policy=None):
        x, action, parts = self._seen(rng.normal(size=episodes)), np.full(episodes, np.nan), []
        for step in range(self.steps):
            odds = np.exp(0.5 * x - 0.3)
            usual, low, high = (
                each / (1 + each) for each in (odds, odds / strength, odds * strength)
            )
            u = rng.random(episodes) < (usual - low) / (high - low)
            logged = 1 * (rng.random(episodes) < np.where(u, high, low))
            action = logged if policy is None else self._act(policy, x, step, action)
            reward = self.sign * u + 0.2 * x + 0.1 * action + self.noise * rng.normal(size=episodes)
            if self.is_binary:
                reward = 1.0 * (rng.random(episodes) < np.where(u, 0.95, 0.1))
            parts.append({
                "episode": np.arange(episodes), "step": np.full(episodes, step), "x": x,
                "action": action, "reward": reward,
                "done": np.full(episodes, step == self.steps - 1),
            })  # fmt: skip
            x = self._seen(0.5 * x + self.sign * (u - 0.5) + 0.5 * rng.normal(size=episodes))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def gain(self, strength, policy):
        """Simulate the policy and logged practice with the same luck."""
        n = TRUTH_EPISODES // self.steps
        own, logged = (self.run(np.random.default_rng(0), n, strength, p) for p in (policy, None))
        return (own["reward"] - logged["reward"]).sum() / n

    def _seen(self, x):
        return x if self.is_raw else np.clip(x.round(), -2, 2).astype(int)

    def _act(self, policy, x, step, previous):
        labels = policy.state_labels
        if labels.rules:
            before = np.array([None, "0", "1"], object)[np.nan_to_num(previous + 1).astype(int)]
            columns = {"x": x, STEPS_TAKEN: np.full(len(x), step), PREVIOUS_ACTION: before}
            state = leaves_of(labels, {k: as_column(v) for k, v in columns.items()}, len(x))[0]
        elif self.is_raw:
            state = np.zeros(len(x), int)
        else:
            state = np.array([labels.find(each) for each in range(-2, 3)])[x + 2]
        return policy.actions_at(step)[state]


KINDS = {
    "one decision, table": Confounded(1, 2000),
    "one decision, table, 300 rows": Confounded(1, 300),
    "one decision, table, yes or no": Confounded(1, 2000, is_binary=True),
    "one decision, table, noisy": Confounded(1, 2000, noise=1.0),
    "one decision, table, hidden gain": Confounded(1, 2000, sign=-1),
    "three steps, table": Confounded(3, 2000),
    "twenty steps, table": Confounded(20, 300),
    "one decision, raw": Confounded(1, 2000, is_raw=True),
    "one decision, raw, yes or no": Confounded(1, 2000, is_raw=True, is_binary=True),
    "three steps, raw": Confounded(3, 1500, is_raw=True),
    "ten steps, raw": Confounded(10, 400, is_raw=True),
}
HEADER = (
    "| Log | Λ | Logs with bounds | Plain interval holds | Bounds hold | True gain | Estimate "
    "| `least` | `most` |\n|---|" + "--:|" * 8
)


def run_kind(name, strength, logs):
    """Return a row for each log that passed its checks."""
    kind, rows = KINDS[name], []
    for number in range(logs):
        rng = np.random.default_rng([zlib.crc32(name.encode()), number])
        fit = rltab.fit(kind.run(rng, kind.episodes, strength), state="x", gamma=1)
        if fit.sensitivity is not None:
            truth, bounds = kind.gain(strength, fit.policy), fit.sensitivity.bounds(strength)
            both = holds(fit.gain, truth), holds(bounds, truth)
            rows.append((*both, truth, fit.gain.value, bounds.least, bounds.most))
    return np.array(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.study.confounded", description=__doc__)
    parser.add_argument("--logs", type=int, default=200, help="of a table; a fifth of that if raw")
    logs = parser.parse_args().logs
    print(HEADER)
    for name, kind in KINDS.items():
        for strength in (1.4, 3):
            found = run_kind(name, strength, count := logs // (5 if kind.is_raw else 1))
            plain, bounded, *figures = found.mean(axis=0)
            cells = f"{len(found)} of {count}", f"{plain:.0%}", f"{bounded:.0%}"
            cells += tuple(f"{each:.3f}" for each in figures)
            print(f"| {name} | {strength} | {' | '.join(cells)} |", flush=True)
