"""Joining separate runs of trials."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from rltab.core.errors import InputError
from rltab.core.result import counted
from rltab.experiments.trials.result import Trials, joined, listed
from rltab.experiments.trials.stored import load_trials
from rltab.io.store.publish import PathLike


def merge_trials(
    runs: Iterable[Trials | PathLike], *, out: PathLike | None = None, overwrite: bool = False
) -> Trials:
    """Join runs, or their folders. A trial that is in several is counted once, and noted.

    Runs that give one name to different algorithms or environments are refused.

    That is judged by a few draws of each task and definition, the first steps of a user's dynamics,
    and what each learner has learned after 600 steps. An edit that shows in none of these is
    missed.
    """
    if isinstance(runs, str | Path | Trials) or not (runs := list(runs)):
        raise InputError("give a list of the runs to merge")
    parts = [run if isinstance(run, Trials) else load_trials(run) for run in runs]
    merged, notes = Trials({}), []
    for number, part in enumerate(parts, 1):
        where = str(part.folder or f"run {number}")
        if twice := [key for key in part.cells if key in merged.cells]:
            count = sum(min(len(merged.cells[key]), len(part.cells[key])) for key in twice)
            notes.append(f"{where} repeats {counted(count, 'trial')}, kept once: {listed(twice)}.")
        merged = joined(merged, part, f"{where} and the runs before it")
    merged = replace(merged, notes=tuple(notes))
    return merged if out is None else replace(merged, folder=merged.save(out, overwrite=overwrite))
