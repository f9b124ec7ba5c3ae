"""`rltab-deep validate`: every check that training would make, and no training."""

import argparse

from rltab.cli.output import print_json
from rltab_deep.cli.studies import add_study_arguments, config_from, study_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, help="(default 0)")
    add_study_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.experiments.runner.config import as_tables
    from rltab_deep.offline.summary import audit_lines

    study = study_from(args, config_from(args))
    if args.json:
        print_json({"config": as_tables(study.config), **study.facts})
        return
    print(*study.facts["notes"], *audit_lines(study.facts), sep="\n")
    print(f"The data and the configuration are valid. Training would use the {study.device}.")
