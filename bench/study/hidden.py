"""Worlds whose logged state leaves something out, with each policy's exact value."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Drawn(NamedTuple):
    """A log as a table, the keywords that read it, and the true gain of any policy."""

    table: dict
    settings: dict
    gain: Callable


@dataclass(frozen=True, kw_only=True)
class World:
    """A full state x, of which the log shows `shown[x]`. Episodes last at most `steps`.

    `moves` (X, A, X) may sum to less than 1, and the rest ends the episode. `logger` is (X, A).
    After a step, the log loses an episode with chance `dropout` (X, A), though it goes on.
    """

    start: np.ndarray
    shown: np.ndarray
    moves: np.ndarray
    reward: np.ndarray
    logger: np.ndarray
    steps: int
    noise: float = 1.0
    dropout: np.ndarray | float = 0.0
    columns: dict = field(default_factory=dict)  # further columns, by full state

    def value(self, chances_at):
        V = np.zeros(len(self.start))
        for step in reversed(range(self.steps)):
            V = (chances_at(step) * (self.reward + self.moves @ V)).sum(axis=1)
        return self.start @ V

    def gain(self, policy):
        each = np.eye(self.logger.shape[1])

        def chances_at(step):
            step = 0 if policy.schedule is None else min(step, len(policy.schedule) - 1)
            return each[[_action(policy, state, step) for state in self.shown.tolist()]]

        return self.value(chances_at) - self.value(lambda _: self.logger)

    def draw(self, rng, episodes, *, propensities=True, flags=True, **settings):
        x, episode, steps = _pick(rng, np.tile(self.start, (episodes, 1))), np.arange(episodes), []
        for step in range(self.steps):
            action = _pick(rng, self.logger[x])
            after = _pick(rng, self.moves[x, action])
            done = (after == len(self.start)) | (step == self.steps - 1)
            lost = ~done & (
                rng.random(len(x)) < np.broadcast_to(self.dropout, self.reward.shape)[x, action]
            )
            steps.append(
                {
                    "episode": episode,
                    "step": np.full(len(x), step),
                    "state": self.shown[x],
                    "action": action,
                    "reward": self.reward[x, action] + self.noise * rng.normal(size=len(x)),
                    **({"terminated": done, "truncated": lost} if flags else {}),
                    **({"propensity": self.logger[x, action]} if propensities else {}),
                    **{name: values[x] for name, values in self.columns.items()},
                }
            )
            x, episode = after[~done & ~lost], episode[~done & ~lost]
        table = {name: np.concatenate([rows[name] for rows in steps]) for name in steps[0]}
        return Drawn(table, {"gamma": 1, **settings}, self.gain)


def _action(policy, state, step):
    try:
        return policy(state, step=step)
    except ValueError:  # a state that the log never reached
        return 0


def _pick(rng, chances):
    """Draw a column of each row; one past the last, with the chance that the row lacks."""
    return (rng.random(len(chances))[:, None] > chances.cumsum(axis=1) + 1e-12).sum(axis=1)
