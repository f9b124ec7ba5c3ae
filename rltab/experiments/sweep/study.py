"""A configured study: a sweep of each dataset, saved with its record, and resumed if killed."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rltab.core.errors import InputError
from rltab.core.progress import Progress
from rltab.core.settings import choice, folder_name, listed, number, setting, text, whole
from rltab.experiments.runner.config import configured
from rltab.experiments.runner.journal import Journal
from rltab.experiments.runner.record import provenance, sha256_of
from rltab.experiments.runner.tasks import cluster
from rltab.experiments.sweep.result import Study
from rltab.experiments.sweep.stored import dataset_folder, save_run
from rltab.experiments.sweep.sweeping import SweepPlan
from rltab.io.store.publish import PathLike, as_path

SHIPPED = Path(__file__).with_name("configs")
BUILT_IN = ("quick", "reference")
MOST_EPISODES = 10_000_000


@dataclass(frozen=True, kw_only=True)
class EvalSettings:
    """The [eval] table: how often, and with what seed, each size is drawn and scored."""

    seed: int = setting(whole(0, 2**63 - 1), 123)
    processors: int = setting(whole(1), 8)
    runs: int = setting(whole(1), 10)
    rollouts: int = setting(whole(0, MOST_EPISODES), 0)


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    """The [agent] table: the discount, and one more cb to try."""

    gamma: float = setting(number(0, 1, above=True), 0.99)
    cb: float = setting(number(0), 0.05)


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    """The [data] table: the datasets, the sizes to draw, and what is saved where."""

    dataset_ids: tuple[str, ...] = setting(listed(text))
    environment: str | None = setting(text, None)
    out_root: str = setting(text, "results")
    exp_name: str = setting(folder_name, "study")
    episodes_min: int = setting(whole(1, MOST_EPISODES), 5)
    episodes_max: int = setting(whole(1, MOST_EPISODES), 2000)
    episodes_step: int = setting(whole(1), 2)
    save_policies: str = setting(choice("some", "all", "none"), "some")

    def __post_init__(self) -> None:
        if self.episodes_min > self.episodes_max:
            raise InputError(
                f"data.episodes_min ({self.episodes_min}) is above data.episodes_max "
                f"({self.episodes_max}); swap them"
            )
        if len(set(map(dataset_folder, self.dataset_ids))) < len(self.dataset_ids):
            raise InputError("two of data.dataset_ids would share a folder; rename one")


@dataclass(frozen=True, kw_only=True)
class StudyConfig:
    """A study's whole configuration."""

    eval: EvalSettings
    agent: AgentSettings
    data: DataSettings


def bench(
    config: PathLike | Mapping[str, Any] | StudyConfig,
    *,
    processes: int | None = None,
    out_root: PathLike | None = None,
    save_policies: str | None = None,
    scheduler: Any = None,
) -> Study:
    """Sweep each dataset of a configuration, save the runs, and return them.

    `config` is a TOML file, its tables as dictionaries, or "reference" or "quick". If the same
    study was killed earlier, only its unfinished batches are run. `scheduler` is the address of a
    Dask scheduler, or a client.

    Each run's folder is `<out_root>/<exp_name>/<dataset>/<time>__seed<seed>/`, and holds:

    config.toml: the resolved configuration, which can be run again.
    metrics.json: `episodes`, `optimal`, and for each method and metric its `mean`, `std` and
        `runs`.
    best_cbs.json: the `candidates`, and `by_episodes` the cb that each run chose.
    run.log: what ran, for how long, and whether it resumed.
    plots/eval_panels.png, .svg: the figure.
    policies/episodes_<n>/run_<r>/: `model.npz` has P for `scipy.sparse.load_npz`, with `R`,
        `counts`, `start`, the drawn `episodes` and any labels. `naive_agent.npz` and
        `pess_agent.npz` have `policy`, `V`, `Q`, `gamma`, and the latter's `cb`.
    meta.json: versions, the git revision, and the SHA-256 of the data and of the scoring model.
    manifest.json: the SHA-256 of every other file.

    Until then, finished batches are kept in `unfinished-<hash>`. The hash covers the data, the
    versions and the settings that affect the numbers, so batches are never mixed.
    """
    if isinstance(config, str) and not as_path(config).is_file():
        config = _shipped(config)
    flags = {
        "eval.processors": processes,
        "data.out_root": out_root,
        "data.save_policies": save_policies,
    }
    settings = configured(StudyConfig, config, flags)
    root = as_path(settings.data.out_root) / settings.data.exp_name
    if not (nearest := next(p for p in (root, *root.parents) if p.exists())).is_dir():
        raise InputError(f"{nearest} is not a folder; choose another data.out_root")
    with cluster(scheduler) as client:
        plans = [_plan(id, settings) for id in settings.data.dataset_ids]
        jobs = [_Job(plan, root / dataset_folder(plan.name)) for plan in plans]
        with Progress("sweeping", sum(len(plan.tasks()) for plan in plans), "batches") as progress:
            for job in jobs:
                job.run(progress, settings.eval.processors, client)
    sweeps = tuple(
        replace(
            job.sweep,
            folder=save_run(job.folder, job.sweep, job.plan, settings, job.record, job.lines),
        )
        for job in jobs
    )
    for job in jobs:  # only now, so that a kill while saving loses nothing
        job.journal.discard()
    return Study(sweeps)


def _shipped(name: str) -> Path:
    if name not in BUILT_IN:
        raise InputError(
            f"{name} is no configuration file; give a .toml or .json file, or one that is built "
            f"in: {', '.join(BUILT_IN)}"
        )
    return SHIPPED / f"{name}.toml"


def _plan(id: str, settings: StudyConfig) -> SweepPlan:
    data = settings.data
    return SweepPlan.checked(
        id,
        data.environment,
        episodes=range(data.episodes_min, data.episodes_max + 1, data.episodes_step),
        runs=settings.eval.runs,
        gamma=settings.agent.gamma,
        cb=settings.agent.cb,
        seed=settings.eval.seed,
        rollouts=settings.eval.rollouts,
    )


class _Job:
    """One dataset's sweep, with its record, its journal and the lines of its run.log."""

    def __init__(self, plan: SweepPlan, folder: Path) -> None:
        self.plan, self.folder = plan, folder
        self.record = provenance({plan.name: plan.dataset, "scoring model": plan.scorer.mdp})
        solver, scorer = plan.solver, plan.scorer
        numbers = plan.sizes, plan.seed, solver.gamma, solver.cbs, scorer.rollouts, scorer.limit
        self.journal = Journal(
            folder,
            {"numbers": numbers, "log": sha256_of(solver.log)}
            | {name: self.record[name] for name in ("versions", "data")},
        )
        self.lines: list[str] = []

    def run(self, progress: Progress, threads: int, client: Any) -> None:
        plan, tasks = self.plan, self.plan.tasks()
        self._note(f"{plan.name}: {plan.dataset!r}")
        self._note(f"{plan.runs} runs of {len(plan.sizes)} sizes; cb from {plan.solver.cbs}")
        if kept := sum(self.journal.get(name) is not None for name in tasks):
            self._note(f"resumed with {kept} of {len(tasks)} batches finished")
        started = time.monotonic()
        self.sweep = plan.run(progress, journal=self.journal, threads=threads, scheduler=client)
        where = "this machine" if client is None else "a Dask cluster"
        self._note(f"finished in {time.monotonic() - started:.1f} s on {where}")

    def _note(self, line: str) -> None:
        self.lines.append(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {line}")
