"""`trials`: algorithms × environments × trials."""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.core.result import counted
from rltab.core.settings import whole
from rltab.envs.standard_tasks import CONTINUOUS, DISCRETE
from rltab.envs.task import Task
from rltab.experiments.runner.journal import Journal
from rltab.experiments.runner.record import provenance
from rltab.experiments.runner.tasks import cluster
from rltab.experiments.trials.blocks import StopSignal, TrialRunner, task_fingerprint
from rltab.experiments.trials.cells import Cell, Key
from rltab.experiments.trials.choices import chosen_algorithms, chosen_tasks
from rltab.experiments.trials.result import Trials, check_alike, joined
from rltab.experiments.trials.schedule import CellInProgress, fill_cells
from rltab.experiments.trials.stored import load_trials
from rltab.io.store.folder import check_folder
from rltab.io.store.publish import MANIFEST, PathLike, check_destination, taking_turns
from rltab.online.catalogue import DEFINED

DEFAULT_TRIALS = 100
MOST_TRIALS = 10_000_000  # over all cells, at about 300 bytes each
MOST_EPISODES = 20_000_000  # over all cells' learning curves


def trials(
    algorithms: Any,
    environments: Any,
    *,
    trials: int | None = None,
    seed: int = 0,
    suite: str | None = None,
    episodes: int | None = None,
    minutes: float | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    scheduler: Any = None,
) -> Trials:
    """Run each algorithm on each environment, drawing both afresh for every trial.

    An algorithm is a name, a `Definition`, a `Learner` or "all". An environment is a name, a
    `Task`, whatever a task takes, "all", "discrete" or "continuous". Give one, a list, or a dict
    whose keys name them; "module:name" imports any. `episodes` replaces each task's own.

    Each cell gets `trials` trials, 100 by default. After `minutes` no further trial is begun, once
    every cell has one. With `out` the result is saved, a run that was stopped goes on where it
    was, and trials that are already there are kept and not run again, unless `overwrite` is set.
    `scheduler` is the address of a Dask scheduler, or a client.

    A trial depends only on the seed, the algorithm, the environment's name and its own number. On a
    table the "-normal" and "-scaled" forms of an algorithm are one, so they run once and both get
    those rows. A run may have 10 million trials. To extend a folder, the seed must be one that it
    has.

    Under a time budget all cells advance together, and trials that have begun are finished. So a
    cell holds its trials 0 to n - 1, and no slow one is left out.
    """
    started = time.monotonic()
    seconds = math.inf if minutes is None else 60 * checks.positive("minutes", minutes)
    seed = whole(0, 2**63 - 1)("seed", seed)
    tasks = chosen_tasks(environments, suite)
    if episodes is not None:
        tasks = [replace(task, episodes=episodes) for task in tasks]
    definitions = chosen_algorithms(algorithms, suite)
    wanted = _trials_wanted(trials, minutes, len(definitions), tasks)
    target = None if out is None else check_destination(out, overwrite=True, folder=True)
    earlier = Trials({})
    if target is not None and target.exists():
        with taking_turns(target):
            earlier = _earlier(check_folder(target, overwrite=True), overwrite)

    plan, runners = _plan(definitions, tasks, seed)
    _check_extends(earlier, plan, seed)
    job_of = _jobs(plan, runners, earlier)
    jobs = list({id(job): job for job in job_of.values()}.values())
    record = provenance({})
    journal = None if target is None else _journal(target, plan, record)
    stop_signal, is_open = StopSignal(started + seconds), trials is None and bool(minutes)
    try:
        with cluster(scheduler) as client:
            fill_cells(jobs, wanted, stop_signal, journal, threads, client, is_open=is_open)
    except KeyboardInterrupt as stop:
        if journal is not None and (kept := sum(job.saved for job in job_of.values())):
            stop.add_note(f"Kept {counted(kept, 'trial')}; the same command goes on from there.")
        raise

    record |= {"seed": seed, "suite": suite, "trials": trials, "minutes": minutes}
    record["seconds"] = round(time.monotonic() - started, 3)
    result = replace(plan, cells={key: job_of[key].cell for key in plan.cells}, runs=(record,))
    notes = _inherited(len(earlier), sum(job.restored for job in job_of.values()))
    if any(len(job.cell) < wanted for job in jobs):
        notes.append("Time ran out. Each cell holds its first trials, with none left out.")
    if target is None or journal is None:
        return replace(result, notes=tuple(notes))
    with taking_turns(target):  # another run may have added to the folder meanwhile
        result = joined(_earlier(target, overwrite), result, f"{out} and this run")
        result = replace(result, notes=tuple(notes), folder=target)
        result.save(target, overwrite=True)
    journal.discard()
    return result


def _inherited(saved: int, restored: int) -> list[str]:
    resumed = f", {restored:,} of them from a stopped run that this one resumed" * bool(restored)
    note = f"{counted(saved + restored, 'trial')} came from earlier runs{resumed}."
    return [note] if saved or restored else []


def _trials_wanted(trials: Any, minutes: Any, n_algorithms: int, tasks: list[Task]) -> int:
    if (episodes := n_algorithms * sum(task.episodes for task in tasks)) > MOST_EPISODES:
        raise InputError(
            f"the learning curves would hold {episodes:,} episodes, past the limit of "
            f"{MOST_EPISODES:,}; use fewer episodes, or split the run"
        )
    most = MOST_TRIALS // (n_algorithms * len(tasks))
    if trials is None:
        return most if minutes else DEFAULT_TRIALS
    if checks.whole_number("trials", trials, least=1) > most:
        raise InputError(
            f"{trials:,} trials a cell is past the limit of {MOST_TRIALS:,} in all; "
            f"use at most {most:,}, or split the run"
        )
    return int(trials)


def _plan(
    definitions: list[Any], tasks: list[Task], seed: int
) -> tuple[Trials, dict[Key, TrialRunner]]:
    """Return a result whose cells are still empty, and what fills each."""
    fingerprints = {task.name: task_fingerprint(task) for task in tasks}
    runners = {
        Key(definition.name, task.name, seed): TrialRunner.of(definition, task, seed)
        for task in tasks
        for definition in definitions
    }
    cells = {key: Cell.empty(p.fingerprint(), p.task.episodes) for key, p in runners.items()}
    bounds = {task.name: task.bounds for task in tasks if task.bounds is not None}
    return Trials(cells, fingerprints, bounds), runners


def _earlier(folder: Path, overwrite: bool) -> Trials:
    return Trials({}) if overwrite or not (folder / MANIFEST).exists() else load_trials(folder)


def _check_extends(earlier: Trials, plan: Trials, seed: int) -> None:
    check_alike(earlier, plan, f"{earlier.folder} and this run")
    if (seeds := sorted({key.seed for key in earlier.cells})) and seed not in seeds:
        raise InputError(
            f"{earlier.folder} holds trials of seed {seeds[0]}; give that seed to extend them, "
            "choose another folder and merge the two, or use overwrite=True (--overwrite)"
        )


def _in_order(plan: Trials) -> list[tuple[Key, Cell]]:
    """Order the cells as "all" does, so that a journal fits however the names were given."""
    usual = {name: place for place, name in enumerate((*DISCRETE, *CONTINUOUS, *DEFINED))}

    def rank(item: tuple[Key, Cell]) -> list[tuple[int, str]]:
        return [(usual.get(name, -1), name) for name in (item[0].environment, item[0].algorithm)]

    return sorted(plan.cells.items(), key=rank)


def _jobs(
    plan: Trials, runners: dict[Key, TrialRunner], earlier: Trials
) -> dict[Key, CellInProgress]:
    """Give each cell its job. Definitions that are the same on an environment share one."""
    shared: dict[tuple[str, str], CellInProgress] = {}
    job_of = {}
    for key, cell in _in_order(plan):
        twins = key.environment, cell.fingerprint
        job = job_of[key] = shared.setdefault(twins, CellInProgress(runners[key], cell))
        job.cell = max(job.cell, earlier.cells.get(key, cell), key=len)
    return job_of


def _journal(target: Path, plan: Trials, record: dict[str, Any]) -> Journal:
    cells = [(*key, cell.fingerprint) for key, cell in _in_order(plan)]
    identity = {"out": target.name, "cells": cells, "tasks": plan.tasks}
    return Journal(target.parent, identity | {"versions": record["versions"]})
