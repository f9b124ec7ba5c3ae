"""`rltab-deep benchmark`: a run for each seed, and their aggregate."""

import argparse

from rltab_deep.cli import studies


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, nargs="+", metavar="N", help="(default 0 1 2 3 4)")
    studies.add_output_arguments(parser, "--name")
    studies.add_study_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.io.store.folder import check_folder
    from rltab_deep.offline.comparison import SEEDS, compare
    from rltab_deep.offline.folders import check_new

    config, folder = studies.config_from(args), studies.destination(args, "benchmark")
    check_new(folder)
    check_folder(folder)
    found = compare(studies.study_from(args, config, args.seeds or SEEDS))
    studies.show(args, found, found.save(folder))
