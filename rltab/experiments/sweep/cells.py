"""One cell of a sweep: draw episodes, choose cb by cross-validation, and solve both ways."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats
from rltab.core.counting import estimate_model
from rltab.core.estimated import EstimatedMDP
from rltab.core.log import Log
from rltab.core.solution import Solution
from rltab.experiments.sweep.small_planning import Pool, Small, count, plan
from rltab.experiments.sweep.small_scoring import courses, noise_of_lead
from rltab.offline.candidates import Menu
from rltab.offline.fitting import planned
from rltab.offline.selection import Contest
from rltab.offline.validation import TWO_ERRORS, Fold, Part, error_of_lead
from rltab.ope.estimand import FEW_REWARDS, Estimand
from rltab.ope.folds import FEW_EPISODES, deal
from rltab.ope.intervals import ErrorTerms, student_factor
from rltab.planning.solvers.exact import solve
from rltab.planning.solvers.pessimistic import lcb_path

DELTA = 0.05
# Past these, dense solves lose to the general solvers.
SMALL_STATES, SMALL_GAMMA = 128, 0.999

_student_factor = cache(student_factor)


class Draw(NamedTuple):
    episodes: Counts
    fold_seed: int
    rollout_seed: int


class Cell(NamedTuple):
    """The chosen cb, and two rows of actions and of values: naive, then pessimistic."""

    cb: float
    actions: Codes
    V: Floats


def draw(available: int, size: int, run: int, seed: int) -> Draw:
    """Pick a cell's episodes. Its randomness depends on nothing but these four numbers."""
    rng = np.random.default_rng([seed, run, size])
    episodes = rng.choice(available, size, replace=False, shuffle=False)
    return Draw(episodes, int(rng.random() * 2**53), int(rng.random() * 2**53))


class Learner:
    """Does to a draw what `solve` and `lcb_vi(cb="auto", grid=cbs)` do."""

    def __init__(self, log: Log, gamma: float, cbs: Sequence[float]) -> None:
        self.log, self.gamma, self.cbs = log, gamma, tuple(cbs)
        self.pool = _pool(log, gamma)
        self._lengths, self._grid = log.lengths, np.array(cbs, float)
        self._estimand = self._estimand_about(log)
        self._few_rows = min(FEW_REWARDS, len(np.unique(self.pool.reward))) if self.pool else 0

    def learn(self, drawn: Draw) -> Cell:
        return self.compiled(drawn) or self.general(drawn)

    def general(self, drawn: Draw) -> Cell:
        log = self.log.select(drawn.episodes)
        whole = Part(log, self._menu(self._estimand_about(log)))
        folds = whole.split(2, np.random.default_rng(drawn.fold_seed))
        cb = self.cbs[Contest(whole.menu, folds).best_cb]
        both = self.solutions(whole.model, cb)
        return Cell(cb, np.array([s.policy.actions for s in both]), np.array([s.V for s in both]))

    def solutions(self, model: EstimatedMDP, cb: float) -> tuple[Solution, Solution]:
        """Return the naive and the pessimistic solution of a draw's model."""
        assert model.log is not None
        estimand = self._estimand_about(model.log)
        return planned(partial(solve, model), estimand), self._menu(estimand).path(model, [cb])[0]

    def compiled(self, drawn: Draw) -> Cell | None:
        """Return the same cell far sooner, or None if the model or the draw does not suit."""
        pool, episodes, gamma = self.pool, drawn.episodes, self.gamma
        if pool is None or len(episodes) < FEW_EPISODES:
            return None
        whole = count(pool, episodes, gamma)
        # Such a draw is split into blocks, or has its range of rewards widened.
        if 3 * self._lengths[episodes].max() > whole.rows or whole.rows <= self._few_rows:
            return None
        dealt = deal(len(episodes), 2, np.random.default_rng(drawn.fold_seed))
        halves, folds = [count(pool, episodes[half], gamma) for half in dealt], []
        for train, held in ((0, 1), (1, 0)):
            actions, _, converged = plan(halves[train], self._grid, gamma, DELTA)
            if not converged:
                return None
            models = whole, halves[train], halves[held]
            folds.append(_SmallFold(*models, len(dealt[held]), actions[1:], gamma))
        best = Contest(self._menu(self._estimand), folds).best_cb
        actions, V, converged = plan(whole, self._grid[best : best + 1], gamma, DELTA)
        return Cell(self.cbs[best], actions, V) if converged else None

    def _estimand_about(self, log: Log) -> Estimand:
        return Estimand.about(
            log, gamma=self.gamma, horizon=None, delta=DELTA, reward_range=None, value_range=None
        )

    def _menu(self, estimand: Estimand) -> Menu:
        def path(model: EstimatedMDP, cbs: Sequence[float]) -> list[Solution]:
            return planned(partial(lcb_path, model, cbs, delta=DELTA), estimand)

        return Menu(estimand, path, self.cbs)


class _SmallFold(Fold):
    def __init__(
        self, whole: Small, train: Small, held: Small, starts: int, policies: Codes, gamma: float
    ) -> None:
        self._whole, self._train, self._held = whole, train, held
        self._starts, self._gamma = starts, gamma
        self._courses = courses(held, policies, gamma)

    @property
    def training_size(self) -> tuple[int, float, int]:
        return self._train.rows, self._train.endings, self._train.pairs

    @property
    def training_returns(self) -> tuple[float, float, float]:
        return self._train.returns

    def scores(self) -> list[float]:
        return list(self._courses.value.tolist())

    def error(self, first: int, second: int) -> float:
        variance, of_starts, down, up = noise_of_lead(
            self._held, self._courses, first, second, self._gamma, self._whole, self._starts
        )
        variance += of_starts * _student_factor(self._starts, TWO_ERRORS)
        return error_of_lead(ErrorTerms(0.0, variance, (down, up), (0.0, 0.0), 0.0, 0.0))


def _pool(log: Log, gamma: float) -> Pool | None:
    n_states = log.n_states
    if n_states > SMALL_STATES or gamma > SMALL_GAMMA or log.given_start is not None:
        return None
    if estimate_model(log).outcomes.pair_noise.any():
        return None
    width, pairs = 2 * n_states + 1, n_states * log.n_actions
    pair = log.state.astype(np.int64) * log.n_actions + log.action
    keys = pair * width + log.next_state + log.terminated * (n_states + 1)
    keys, first, outcome = np.unique(keys, return_index=True, return_inverse=True)
    returns, firsts = log.returns_to_go(gamma), log.offsets[:-1]
    return Pool(
        indptr=keys.searchsorted(np.arange(pairs + 1) * width).astype(np.uint32),
        target=(keys % width).astype(np.uint32),
        reward=log.reward[first],
        outcome=outcome.astype(np.uint32),
        offsets=log.offsets.copy(),
        first_state=log.state[firsts],
        least_return=np.minimum.reduceat(returns, firsts),
        most_return=np.maximum.reduceat(returns, firsts),
        total_return=np.add.reduceat(returns, firsts),
        n_states=n_states,
    )
