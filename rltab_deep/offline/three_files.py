"""The three-file format: a training log, masked rows to act on, and their solution."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.relabelling import extended, relabelled
from rltab.io.challenge import Split
from rltab.io.formats.sources import open_source
from rltab.io.formats.table import load_columns
from rltab.io.read import read_log
from rltab.io.schema.values import numbers
from rltab.io.store.publish import PathLike, as_path

TRAIN, SOLUTION = "train.csv", "eval_solution.csv"
FILES = TRAIN, "eval_challenge.csv", SOLUTION
MASKS = {"action": -1, "reward": -999}


def is_three_file_folder(folder: Any) -> bool:
    """Whether this is a folder with any of the three files."""
    return isinstance(folder, str | Path) and any((as_path(folder) / f).is_file() for f in FILES)


def read_three_files(folder: PathLike, *, start: Any = None) -> Split:
    """Read train.csv and eval_solution.csv, and check eval_challenge.csv against the solution.

    Episodes begin at `start`, or else where those of train.csv do, if its rows are in order.
    """
    paths = [as_path(folder) / name for name in FILES]
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is missing; the folder needs {', '.join(FILES)}")
    _check_masks(paths[1])
    train = read_log(paths[0], loose=True, start=start)
    challenge, solution = (read_log(path, loose=True) for path in paths[1:])
    if solution.action_labels.find(MASKS["action"]) >= 0 > train.action_labels.find(-1):
        raise InputError(f"{paths[2]} holds the masked action -1; it needs the true actions")
    states = extended(train.state_labels, solution.state_labels)
    actions = extended(train.action_labels, solution.action_labels)
    train, held = (relabelled(log, states, actions) for log in (train, solution))
    _check_alignment(challenge, held, paths[1])

    stops = train.terminated[:-1] | (train.next_state[:-1] != train.state[1:])
    breaks = np.count_nonzero(stops & ~train.terminated[:-1])
    note = "A done flag is taken as an ending."
    if start is None and not breaks:
        offsets = np.flatnonzero(np.concatenate(([True], stops, [True])))
        train = replace(train, offsets=offsets, given_start=None)
        note += f" Episodes begin where the {train.n_episodes:,} of {TRAIN} do."
    return Split(
        train=train, held=replace(held, given_start=train.start),
        has_start=start is not None or not breaks, notes=(note,),
    )  # fmt: skip


def _check_masks(path: Path) -> None:
    source = open_source(path, {name: name for name in MASKS})
    header = [name.casefold() for name in source.header]
    if missing := [name for name in MASKS if name not in header]:
        raise source.error(f"there is no column {missing[0]!r}; add it")
    columns, _ = load_columns(source, [header.index(name) for name in MASKS])
    for name, mask in MASKS.items():
        column = columns[header.index(name)]
        if (shown := numbers(column, None) != mask).any():
            raise column.error(int(shown.argmax()), f"the {name} is not masked; make it {mask}")


def _check_alignment(challenge: Log, held: Log, path: Path) -> None:
    if len(challenge) != len(held):
        raise InputError(
            f"{path} has {len(challenge):,} rows and {SOLUTION} has {len(held):,}; "
            "they must be the same rows"
        )
    known = held.state_labels.codes_of(challenge.state_labels)
    codes = np.append(np.where(known < 0, -2, known), -1)
    for column, differs in (
        ("state", codes[challenge.state] != held.state),
        ("next_state", codes[challenge.next_state] != held.next_state),
        ("done", challenge.terminated != held.terminated),
    ):
        if differs.any():
            raise InputError(
                f"{path}, column {column!r}, row {differs.argmax() + 2}: it differs from "
                f"{SOLUTION}; the two must hold the same rows in the same order"
            )
