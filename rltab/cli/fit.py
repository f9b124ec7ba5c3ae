"""`rltab fit FILE`: a better policy, how much better, and whether to trust that."""

import argparse

from rltab.cli.estimating import add_question_arguments, question_settings
from rltab.cli.output import print_json
from rltab.cli.reading import add_reading_arguments, log_from_arguments

SHOWN_STATES = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_arguments(parser)
    add_question_arguments(parser)
    parser.add_argument("--all", action="store_true", help="print every state's row")
    parser.add_argument("--out", metavar="DIR", help="save the fit, with policy.csv, in a folder")
    parser.add_argument("--overwrite", action="store_true", help="replace a folder saved before")


def run(args: argparse.Namespace) -> None:
    from rltab.api.fit import fit
    from rltab.offline.summary import policy_table

    if args.out is not None:
        from rltab.io.storage import check_folder

        check_folder(args.out, overwrite=args.overwrite)
    found = fit(log_from_arguments(args), seed=args.seed, **question_settings(args))
    if args.out is not None:
        found.save(args.out, overwrite=args.overwrite)
    if args.json:
        print_json(found.to_dict() | {"policy": found.records()})
        return
    print(f"{found}\n\n{policy_table(found, None if args.all else SHOWN_STATES)}")
    if args.out is not None:
        print(f"\nSaved in {args.out}; the whole policy is in its policy.csv.")
