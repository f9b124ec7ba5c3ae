"""`rltab inspect FILE`: how a log is read, and what it covers."""

import argparse

from rltab.cli.output import add_json_flag, print_json
from rltab.cli.reading import add_reading_arguments, log_from_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_arguments(parser, many=True)
    parser.add_argument("--gamma", type=float, default=1.0, help="discount for returns (default 1)")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.offline.diagnostics.inspection import inspect

    found = inspect(log_from_arguments(args), gamma=args.gamma)
    if args.json:
        print_json(found.to_dict())
    else:
        print(found)
