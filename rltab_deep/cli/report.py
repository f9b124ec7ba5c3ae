"""`rltab-deep report`: a run's figures and summary, from its saved metrics."""

import argparse

from rltab.cli.output import add_json_flag, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--run-dir", required=True, metavar="DIR", help="a run or a benchmark")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> None:
    from rltab_deep.offline.folders import redraw
    from rltab_deep.offline.summary import score_table

    totals = redraw(args.run_dir)
    if args.json:
        print_json(totals)
    else:
        print(f"{score_table(totals)}\n\nDrew the figures and summary.md in {args.run_dir}")
