"""`rltab-deep generate`: a data folder to try the other commands on."""

import argparse

from rltab.cli.output import add_json_flag, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("--seed", type=int, default=0, help="(default 0)")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier output")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> None:
    from rltab_deep.offline.example_data import write_example_data

    folder = write_example_data(args.folder, seed=args.seed, overwrite=args.overwrite)
    if args.json:
        print_json({"folder": str(folder)})
    else:
        print(f"Wrote {folder}: three files of walks in the 10 x 10 maze, and its true model")
