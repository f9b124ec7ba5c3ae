"""`rltab compare FILE...`: rank algorithms by their scores on several environments."""

import argparse
import os
from typing import Any

from rltab.cli.output import add_json_flag, print_json
from rltab.cli.reading import printed_warnings
from rltab.core.errors import InputError
from rltab.io.schema.options import split_commas

COLUMNS = {
    "algorithm": "the algorithm's name",
    "environment": "the environment's name; '' if there is only one",
    "score": "a trial's score",
    "trial": "what tells a cell's trials apart, such as a seed; '' to allow repeats",
}
PASSED_ON = (
    *COLUMNS, "decimal", "encoding", "sheet", "exclude", "nan", "delta", "resamples", "seed",
    "normalise", "ties", "narrow_t", "lower_is_better",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files", nargs="*", metavar="FILE",  # a flag that takes several words may have taken them
        help="a CSV, Parquet or xlsx table with a row for each trial, or a folder of trials",
    )  # fmt: skip
    add("--out", metavar="DIR", help="save the comparison, with its plots and tables")
    add("--overwrite", action="store_true", help="replace a folder saved before")
    add("--means", action="store_true", help="print each environment's means too")
    add_json_flag(parser)

    add = parser.add_argument_group("reading (usual column names need no flag)").add_argument
    for name, meaning in COLUMNS.items():
        add(f"--{name}", metavar="COLUMN", help=meaning)
    add(
        "--lower-is-better", action=argparse.BooleanOptionalAction,
        help="whether the score is a cost, to be negated",
    )  # fmt: skip
    add(
        "--exclude", action="extend", nargs="+", metavar="NAME",
        help="algorithms or environments to omit",
    )  # fmt: skip
    add("--nan", choices=("refuse", "drop", "worst"), help="what to do with a missing score")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", help="needed unless it is UTF-8, marked UTF-16 or Windows-1252")
    add("--sheet", help="the sheet of a workbook")

    add = parser.add_argument_group("intervals").add_argument
    add(
        "--interval", action="extend", nargs="+", metavar="KIND",
        help="adjusted (the default), bootstrap, pbp-t, pbp, several of them, or all",
    )  # fmt: skip
    add("--delta", type=float, help="the chance that an interval misses (0.05)")
    add("--resamples", type=int, metavar="N", help="2,000, or 10,000 with --interval bootstrap")
    add("--seed", type=int, help="for the resamples (0)")
    add(
        "--bounds", action="append", metavar="[ENV=]LOW,HIGH",
        help="the least and most that a score can be, on one environment or (as --bounds=-1,1) on "
        "all; or 'observed', to take the data's extremes for known as the paper does",
    )  # fmt: skip
    add(
        "--normalise", action=argparse.BooleanOptionalAction,
        help="scale each environment's bounds to 0 and 1 for the interquartile mean",
    )  # fmt: skip
    add(
        "--ties",
        choices=("half", "full"),
        help="a tie is half a win, or as in the paper a full one",
    )
    add("--narrow-t", action="store_true", help="PBP-t as in the paper, which is too narrow")


def run(args: argparse.Namespace) -> None:
    from rltab.experiments.compare.comparing import compare
    from rltab.io.store.folder import check_folder
    from rltab.io.store.publish import spare_inputs
    from rltab.report.comparison_tables import text

    files = args.files or _files_among(args.interval, args.exclude)
    spare_inputs([args.out], files)
    if args.out is not None:
        check_folder(args.out, overwrite=args.overwrite)
    settings = {name: getattr(args, name) for name in PASSED_ON if getattr(args, name) is not None}
    if args.interval:
        kinds = split_commas(args.interval)
        settings["interval"] = "all" if kinds == ["all"] else kinds
    found = compare(files, bounds=_bounds(args.bounds), **settings)
    if args.out is not None:
        with printed_warnings():
            found.save(args.out, overwrite=args.overwrite)
    if args.json:
        print_json(found.to_dict())
        return
    if args.means:
        print(text(found, "means"), end="\n\n")
    print(found.summary(full=True))
    if args.out is not None:
        print(f"\nSaved in {args.out}: plots, and tables as CSV, Markdown and LaTeX.")


def _files_among(*flags: list[str] | None) -> list[str]:
    """Take back the files from `--exclude a b FILE`."""
    files: list[str] = []
    for words in filter(None, flags):
        while words[1:] and os.path.exists(words[-1]):
            files.insert(0, words.pop())
    if not files:
        raise InputError("name a table that exists, before the flags: rltab compare FILE ...")
    return files


def _bounds(settings: list[str] | None) -> Any:
    if settings in (None, ["observed"]):
        return settings and "observed"
    bounds = {}
    for setting in settings or ():
        environment, _, ends = setting.rpartition("=")
        try:
            low, high = (float(end) if end.strip() else None for end in ends.split(","))
        except ValueError:
            problem = "write LOW,HIGH or ENV=LOW,HIGH, with an unknown end left empty"
            raise InputError(f"--bounds {setting}: {problem}") from None
        bounds[environment] = low, high
    if "" in bounds and len(bounds) > 1:
        raise InputError(
            "--bounds takes one pair for all environments, or a pair for each; not both"
        )
    return bounds.get("", bounds)
