"""The flags that say how to read a log, shared by every command that takes one."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from rltab.core.errors import InputError
from rltab.io.schema.options import ENDS, LABELS, Options

if TYPE_CHECKING:
    from rltab.core.log import Log

SEVERAL = {
    "state": "the state, in one column or several; '' for none",
    "action": "the action taken, in one column or several",
    "next_state": "the state arrived in; by default the episode's next row",
    "episode": "the episode id",
    "step": "the step number, date or time that orders an episode's rows",
    "cluster": "what groups episodes that are not independent, such as a user or a clinic",
    "adjust_for": "known before the decision; estimates use it, and the policy may not",
    "ignore": "a column that means nothing here, whatever its name or look",
}
SINGLE = {
    "reward": "the reward",
    "cost": "in place of a reward, a column to lower",
    "terminated": "the flag for an ending, after which nothing follows",
    "truncated": "the flag for a cut-off, after which the future goes on unseen",
    "done": "the flag for either; an ending, unless another flag says otherwise",
    "propensity": "the chance with which the logged action was taken; or a number, or uniform",
}


def add_reading_arguments(parser: argparse.ArgumentParser, *, many: bool = False) -> None:
    """Add the positional `file`, which may be `many`, and a flag for each keyword of `read_log`."""
    parser.add_argument(
        "file",
        nargs="*" if many else "?",  # a flag that takes several columns may have taken it too
        help="a table (CSV, Parquet, xlsx, JSON, ...), a folder or pattern of them, - for standard "
        "input, a Minari dataset or a saved log",
    )
    add = parser.add_argument_group("columns (usual names need no flag)").add_argument
    for name, meaning in (SEVERAL | SINGLE).items():
        several: dict[str, Any] = {"action": "extend", "nargs": "+"} if name in SEVERAL else {}
        add(f"--{name.replace('_', '-')}", metavar="COLUMN", help=meaning, **several)
    add = parser.add_argument_group("reading (asked for when the file does not say)").add_argument
    switch = argparse.BooleanOptionalAction
    add("--maximise", action="store_true", help="more is better, though the name says cost")
    add("--one-step", action=switch, help="each row is a whole episode")
    add("--lagged", action=switch, help="a row's action and reward led into its state")
    add("--lagged-reward", action="store_true", help="only the reward comes one row late")
    add("--loose", action=switch, help="rows are transitions in no order")
    add("--start", action="append", metavar="STATE", help="where loose transitions start")
    add("--ends", choices=ENDS, help="what it means when an episode stops with no flag")
    add("--missing", choices=("drop",), help="set aside rows that lack an action or a reward")
    add(
        "--bins",
        action="append",
        metavar="COLUMN=N",
        help="cut a column into N quantiles, or at edges (age=18,65); 0 keeps every value",
    )
    add("--date-format", metavar="FORMAT", help="how dates are written, such as %%d/%%m/%%Y")
    add_spelling_arguments(add)


def add_spelling_arguments(add: Callable[..., Any]) -> None:
    """Add the flags that say how any table spells its cells."""
    add("--labels", choices=LABELS, help="whether 1, 01 and 1.0 are three labels or one")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", help="needed unless it is UTF-8, marked UTF-16 or Windows-1252")
    add("--sheet", help="the sheet of a workbook")


def log_from_arguments(args: argparse.Namespace) -> Log:
    """Read `args.file`. Give the `policy` to be judged on it, and its bins are used."""
    from rltab.io.read import read_log

    options = reading_options(args)
    with printed_warnings():
        return read_log(args.file, **options)


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of `read_log`, and settle `args.file`."""
    if isinstance(args.file, list) and len(args.file) == 1:
        args.file = args.file[0]
    if args.file in (None, []):
        args.file = _file_among_columns(args)
    options = {field.name: getattr(args, field.name) for field in fields(Options)}
    options["bins"] = _bins(args.bins) if args.bins else None
    return options


@contextmanager
def printed_warnings() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        yield
    for message in dict.fromkeys(str(each.message) for each in caught):  # a file may be read twice
        print(f"rltab: warning: {message}", file=sys.stderr)


def _file_among_columns(args: argparse.Namespace) -> str:
    """Take back the file from `--state a b FILE`."""
    for name in SEVERAL:
        columns = getattr(args, name) or []
        for word in columns[:0:-1]:
            if word == "-" or os.path.exists(word):
                columns.remove(word)
                return str(word)
    raise InputError("name a log file that exists, before the flags: rltab COMMAND FILE ...")


def _bins(settings: list[str]) -> Any:
    bins: dict[str, Any] = {}
    for setting in settings:
        column, _, cuts = setting.rpartition("=")
        try:
            edges = [float(edge) for edge in cuts.split(",") if edge]
        except ValueError:
            edges = []
        if not edges or (not column and len(settings) > 1):
            raise InputError(
                f"--bins {setting}: write a count (age=5) or edges (age=18,65; for one, age=18,)"
            )
        bins[column] = int(cuts) if cuts.isdecimal() else edges
    return bins.get("", bins)
