"""`rltab metrics ROOT`: the numbers of each dataset's latest run."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from rltab.cli.output import add_json_flag, print_json

if TYPE_CHECKING:
    from rltab.experiments.sweep.result import Study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("root", metavar="ROOT", help="a study's out_root, or a folder inside it")
    parser.add_argument(
        "--head",
        type=int,
        metavar="K",
        help="show the first K sizes, not a few from the whole range",
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.core.checks import whole_number
    from rltab.experiments.sweep.stored import load_study

    head = None if args.head is None else whole_number("--head", args.head, least=1)
    print_study(load_study(args.root), head, args.json)


def print_study(study: Study, head: int | None, as_json: bool) -> None:
    """Print each dataset's means: at its first `head` sizes, or at a spread of them."""
    from rltab.experiments.sweep.stored import metrics_of

    if as_json:
        runs = [{"folder": str(s.folder), **metrics_of(s, head, runs=False)} for s in study]
        print_json({"runs": runs})
        return
    tables = (s.summary(None if head is None else range(len(s.episodes))[:head]) for s in study)
    print(
        "\n\n".join(f"{text}\nSaved in {s.folder}" for text, s in zip(tables, study, strict=True))
    )
