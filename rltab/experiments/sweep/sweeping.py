"""Naive against pessimistic value iteration, as the number of episodes grows."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.core.limits import MAX_EPISODES, check_dense
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.progress import Progress
from rltab.envs.tabular.behaviour import epsilon_greedy, model_of
from rltab.envs.tabular.simulator import simulate
from rltab.experiments.runner.journal import Arrays, Journal
from rltab.experiments.runner.tasks import run_tasks
from rltab.experiments.sweep.cells import CellSolver, draw
from rltab.experiments.sweep.metrics import (
    METRICS,
    PolicyScorer,
    held_out_scorer,
    true_model_scorer,
)
from rltab.experiments.sweep.result import Sweep
from rltab.offline.learners.pessimistic import CB_GRID
from rltab.planning.solvers.exact import solve

DATASET_EPISODES = 2000
OPTIMAL_SHARE = 0.6
MAX_SIZES = 100_000
# Sizes in one task, which should take about a second. No result depends on these.
SMALL_STATES, SMALL_MODEL_BATCH, LARGE_MODEL_BATCH = 128, 250, 10
# A small model's cells hold the GIL, so only processes share them. This many repay starting those.
MANY_CELLS = 4000


def sweep(
    data: Any,
    env: Any = None,
    *,
    episodes: Iterable[int] = (5, 10, 20, 50, 100, 200, 500, 1000),
    runs: int = 10,
    gamma: float = 0.99,
    cb: float = 0.05,
    seed: int = 0,
    rollouts: int = 0,
    threads: int | None = None,
    scheduler: Any = None,
) -> Sweep:
    """Compare naive and pessimistic value iteration on random draws of each number of `episodes`.

    `data` is a `Log`, anything that `read_log` takes, or a lake dataset's id, which is generated
    if it is missing. It may also be an environment or an `MDP`, in which a log is then simulated
    that acts optimally 60% of the time. Policies are scored exactly in `env`, or by that many
    `rollouts`. With no environment, a quarter of the log is held out and its model stands in.

    The pessimistic policy's cb is cross-validated in each draw, with `cb` among the candidates.
    `threads` is the most cores to use, and `scheduler` is a Dask scheduler's address or client.

    Exact scores have no step limit, unless a policy's mean length is over a tenth of the
    environment's limit (1,000 if it has none). There may be up to 100,000 sizes. On a model of up
    to 128 states the work is mostly Python's, so 4,000 cells or more run in processes.
    """
    plan = SweepPlan.checked(
        data, env, episodes=episodes, runs=runs, gamma=gamma, cb=cb, seed=seed, rollouts=rollouts
    )
    with Progress("sweeping", len(plan.tasks()), "batches") as progress:
        return plan.run(progress, threads=threads, scheduler=scheduler)


@dataclass(frozen=True)
class SweepPlan:
    """A sweep that has been checked and is ready to run."""

    name: str
    dataset: Log  # as it was read
    solver: CellSolver
    scorer: PolicyScorer
    sizes: tuple[int, ...]
    runs: int
    seed: int
    is_estimated: bool

    @classmethod
    def checked(
        cls,
        data: Any,
        env: Any,
        *,
        episodes: Iterable[int],
        runs: int,
        gamma: float,
        cb: float,
        seed: int,
        rollouts: int,
    ) -> "SweepPlan":
        """Check the arguments of `sweep`, and read or simulate its log."""
        sizes = _checked_sizes(episodes)
        runs, seed = checks.whole_number("runs", runs, least=1), checks.whole_number("seed", seed)
        gamma = checks.check_gamma(gamma)
        rollouts = checks.whole_number("rollouts", rollouts, most=MAX_EPISODES)
        cbs = tuple(sorted({*CB_GRID, checks.number("cb", cb, 0)}))
        check_dense(2 * len(METRICS) * len(sizes) * runs, "this sweep", "use fewer sizes or runs")
        name, dataset, env = _opened(data, env, sizes[-1], gamma, seed)
        if env is None:
            log, scorer = held_out_scorer(dataset, gamma, rollouts, seed)
        else:
            log, scorer = true_model_scorer(dataset, env, gamma, rollouts)
        if sizes[-1] > log.n_episodes:
            held = " once a quarter is held out to score on" if env is None else ""
            raise InputError(
                f"{name} has {log.n_episodes:,} episodes{held}, too few to draw {sizes[-1]:,}; "
                "lower the largest size (data.episodes_max)"
            )
        return cls(
            name, dataset, CellSolver(log, gamma, cbs), scorer, sizes, runs, seed, env is None
        )

    @property
    def _is_small(self) -> bool:
        return self.solver.log.n_states <= SMALL_STATES

    def tasks(self) -> dict[str, tuple[Any, ...]]:
        """Return the arguments of `run_cells` for each batch of sizes in each run, by name."""
        batch = SMALL_MODEL_BATCH if self._is_small else LARGE_MODEL_BATCH
        shared = self.solver, self.scorer, self.seed
        return {
            f"run{run}-sizes{first}+{batch}": (*shared, run, self.sizes[first : first + batch])
            for run in range(self.runs)
            for first in range(0, len(self.sizes), batch)
        }

    def run(
        self,
        progress: Progress,
        *,
        journal: Journal | None = None,
        threads: int | None = None,
        scheduler: Any = None,
    ) -> Sweep:
        """Run the batches that the `journal` lacks, and gather all their scores."""
        is_long = self.runs * len(self.sizes) >= MANY_CELLS
        answers = run_tasks(
            run_cells, self.tasks(), journal=journal, threads=threads, scheduler=scheduler,
            progress=progress, processes=self._is_small and is_long,
        ).values()  # fmt: skip
        shape = self.runs, len(self.sizes)
        scores = np.concatenate([answer["scores"] for answer in answers]).reshape(*shape, 2, -1)
        scorer, best = self.scorer, self.scorer.optimal
        optimal = scorer.metrics(best.policy.actions, best.V, self.seed)
        return Sweep(
            name=self.name,
            episodes=np.array(self.sizes),
            naive=dict(zip(METRICS, scores[:, :, 0].transpose(2, 0, 1), strict=True)),
            pessimistic=dict(zip(METRICS, scores[:, :, 1].transpose(2, 0, 1), strict=True)),
            optimal=dict(zip(METRICS, map(float, optimal), strict=True)),
            cb=np.concatenate([answer["cb"] for answer in answers]).reshape(shape),
            candidates=self.solver.cbs,
            gamma=self.solver.gamma,
            seed=self.seed,
            rollouts=scorer.rollouts,
            is_estimated=self.is_estimated,
        )


def _checked_sizes(episodes: Iterable[int]) -> tuple[int, ...]:
    given = list(islice(episodes, MAX_SIZES + 1)) if isinstance(episodes, Iterable) else []
    if not given:
        raise InputError(f"episodes must list the sizes to try, got {episodes!r}")
    if len(given) > MAX_SIZES:
        raise InputError(
            f"episodes lists more than {MAX_SIZES:,} sizes; use fewer (data.episodes_step)"
        )
    return tuple(sorted({checks.check_episodes(size, "each of episodes") for size in given}))


def run_cells(
    solver: CellSolver, scorer: PolicyScorer, seed: int, run: int, sizes: Iterable[int]
) -> Arrays:
    """Return, for each size in one run, the chosen cb and both methods' `METRICS`."""
    cbs, scores = [], []
    for size in sizes:
        drawn = draw(solver.log.n_episodes, size, run, seed)
        both = solver.solve(drawn)
        cbs.append(both[1].cb)
        scores.append([scorer.metrics(s.policy.actions, s.V, drawn.rollout_seed) for s in both])
    return {"cb": np.array(cbs), "scores": np.array(scores)}


def is_lake_id(data: Any) -> bool:
    """Tell whether `data` is the id of one of the lake's datasets."""
    from rltab.envs.grid.datasets import NAMESPACE

    return isinstance(data, str) and data.startswith(f"{NAMESPACE}/")


def _opened(data: Any, env: Any, largest: int, gamma: float, seed: int) -> tuple[str, Log, Any]:
    """Return a name for the data, its log, and its environment if that is known."""
    from rltab.envs.catalogue import make
    from rltab.io.read import read_log

    env = make(env) if isinstance(env, str | os.PathLike) else env
    enough = max(DATASET_EPISODES, largest)
    if isinstance(data, MDP) or hasattr(data, "unwrapped"):
        if env is not None:
            raise InputError("give a log and its environment, or an environment alone")
        policy = epsilon_greedy(data, solve(model_of(data), gamma=gamma), 1 - OPTIMAL_SHARE)
        name = f"simulated log, {OPTIMAL_SHARE:.0%} optimal"
        return name, simulate(data, policy, episodes=enough, seed=seed), data
    id = getattr(data, "id", None) if hasattr(data, "iterate_episodes") else data
    if is_lake_id(id):
        lake = _lake_with_dataset(str(id), enough)
        env = lake if env is None else env
    return str(id) if isinstance(id, str | os.PathLike) else "the log", read_log(data), env


def _lake_with_dataset(id: str, episodes: int) -> Any:
    from rltab.envs.grid.datasets import lake_of_dataset, write_lake_datasets
    from rltab.io.formats.minari import minari_folder

    lake = lake_of_dataset(id)
    if minari_folder(id) is None:
        percent = int(id.removesuffix("-v1").rpartition("_true")[2])
        assert lake.board is not None
        write_lake_datasets(lake.board, percents=[percent], episodes=episodes)
    return lake
