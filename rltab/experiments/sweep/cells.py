"""One cell of a sweep: draw episodes, choose cb by cross-validation, and solve both ways."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Counts
from rltab.core.counting import estimate_model
from rltab.core.log import Log
from rltab.core.solution import Solution
from rltab.offline.learners.pessimistic import choose_cb, planned, planned_path
from rltab.ope.estimand import Estimand
from rltab.planning.solvers.exact import solve

DELTA = 0.05  # `lcb_vi`'s default


class Draw(NamedTuple):
    """The episodes of one cell, and the seeds of its folds and its rollouts."""

    episodes: Counts
    fold_seed: int
    rollout_seed: int


def draw(available: int, size: int, run: int, seed: int) -> Draw:
    """Pick a cell's episodes. Its randomness depends on nothing but these four numbers."""
    rng = np.random.default_rng([seed, run, size])
    episodes = rng.choice(available, size, replace=False, shuffle=False)
    return Draw(episodes, int(rng.random() * 2**53), int(rng.random() * 2**53))


class CellSolver(NamedTuple):
    """Naive against pessimistic value iteration, on draws from one log."""

    log: Log
    gamma: float
    cbs: tuple[float, ...]

    def solve(self, drawn: Draw, cb: float | None = None) -> tuple[Solution, Solution]:
        """Return what `solve` and `lcb_vi` give for a draw; with cb="auto" unless one is given."""
        log = self.log.select(drawn.episodes)
        model, estimand = estimate_model(log), default_estimand(log, self.gamma)
        if cb is None:
            cb, _ = choose_cb(log, estimand, cbs=self.cbs, seed=drawn.fold_seed)
        return planned(partial(solve, model), estimand), planned_path(model, [cb], estimand)[0]


def default_estimand(log: Log, gamma: float) -> Estimand:
    """Return the estimand that `lcb_vi` has by default: no horizon, and ranges from the log."""
    return Estimand.about(
        log, gamma=gamma, horizon=None, delta=DELTA, reward_range=None, value_range=None
    )
