"""`rltab bench CONFIG`: naive against pessimistic value iteration, as the log grows."""

import argparse

from rltab.cli.metrics import print_study
from rltab.cli.output import add_json_flag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A study that was killed goes on where it stopped when it is run again."
    add = parser.add_argument
    add("config", metavar="CONFIG", help="a TOML file, or one that is shipped: quick, reference")
    add("--processes", type=int, metavar="N", help="the most cores to use (eval.processors)")
    add("--out-root", metavar="DIR", help="where results go (data.out_root)")
    add(
        "--save-policies", choices=("some", "all", "none"),
        help="at about twenty sizes (the default), at all, or at none (data.save_policies)",
    )  # fmt: skip
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.experiments.sweep.study import bench

    study = bench(
        args.config, processes=args.processes, out_root=args.out_root,
        save_policies=args.save_policies, scheduler=args.scheduler,
    )  # fmt: skip
    print_study(study, None, args.json)
