"""`rltab fit FILE`: a better policy, how much better, and whether to trust that."""

import argparse

from rltab.cli.estimating import add_question_arguments, question_settings
from rltab.cli.output import print_json
from rltab.cli.policies import costs_from, policy_from
from rltab.cli.reading import add_reading_arguments, printed_warnings, reading_options

SHOWN_STATES = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_arguments(parser, many=True)
    add_question_arguments(parser)
    parser.add_argument(
        "--method", default="auto", help="auto, table, tree, or lcb_vi for a pessimistic table"
    )
    parser.add_argument("--max-leaves", type=int, metavar="N", help="the most rules (default 32)")
    parser.add_argument(
        "--budget", type=float, help="the most that an episode may spend, on average"
    )
    parser.add_argument("--all", action="store_true", help="print every state's row")
    parser.add_argument(
        "--out", metavar="DIR", help="save the fit, with report.html and policy.csv"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a folder saved before")
    parser.add_argument(
        "--partitioned", action=argparse.BooleanOptionalAction,
        help="count Parquet piece by piece, as is done by default above 30 million rows",
    )  # fmt: skip
    parser.add_argument("--scheduler", metavar="ADDRESS", help="count it on this Dask cluster")


def run(args: argparse.Namespace) -> None:
    from rltab.api.fit import fit
    from rltab.offline.fit.summary import summary

    settings = reading_options(args) | question_settings(args)
    baseline = args.baseline and policy_from(args.baseline, args.file, settings, leaves=False)
    if args.out is not None:
        from rltab.io.store.folder import check_folder
        from rltab.io.store.publish import spare_inputs

        spare_inputs([args.out], [args.file])
        check_folder(args.out, overwrite=args.overwrite)
    with printed_warnings():
        found = fit(
            args.file, method=args.method, seed=args.seed, partitioned=args.partitioned,
            scheduler=args.scheduler, max_leaves=args.max_leaves, baseline=baseline,
            action_cost=costs_from(args.action_cost), budget=args.budget, subgroups=args.subgroups,
            **settings,
        )  # fmt: skip
    if args.out is not None:
        found.save(args.out, overwrite=args.overwrite)
    if args.json:
        print_json(found.to_dict() | {"policy": found.records()})
        return
    print(summary(found, most=None if args.all else SHOWN_STATES))
    if args.out is not None:
        print(
            f"\nSaved in {args.out}; open its report.html. The whole policy is in its policy.csv."
        )
