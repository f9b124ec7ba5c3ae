"""`rltab trials`: algorithms × environments × trials, with a row for each."""

import argparse
import os

from rltab.cli.output import add_json_flag, print_json
from rltab.core.errors import InputError
from rltab.io.schema.options import split_commas

RUN_FLAGS = ("trials", "seed", "suite", "episodes", "minutes", "threads", "scheduler")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A run that was stopped goes on where it was when it is run again. Running into a folder "
        "of trials adds to them."
    )
    add = parser.add_argument
    add(
        "-a", "--algorithms", action="extend", nargs="+", metavar="NAME",
        help="names such as sarsa-parl2, ppo or q-learning; all; or MODULE:NAME of your own",
    )  # fmt: skip
    add(
        "-e", "--environments", action="extend", nargs="+", metavar="NAME",
        help="names such as gw5s, cartpole_d or cliff; all, discrete, continuous; or MODULE:NAME",
    )  # fmt: skip
    add("--out", metavar="DIR", required=True, help="the folder for trials.csv and the curves")
    add("--trials", type=int, metavar="N", help="for each algorithm and environment (default 100)")
    add("--minutes", type=float, metavar="M", help="begin no further trial after this long")
    add("--seed", type=int, help="(default 0)")
    add("--suite", metavar="NAME", help="jordan2020 runs everything as that paper did")
    add("--episodes", type=int, metavar="N", help="in a trial, instead of each environment's own")
    add("--threads", type=int, metavar="N", help="the most cores to use")
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
    add("--merge", nargs="+", metavar="DIR", help="run nothing, and join these folders instead")
    add("--overwrite", action="store_true", help="replace what the folder holds")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.experiments.trials.merging import merge_trials
    from rltab.experiments.trials.running import trials

    settings = {name: vars(args)[name] for name in RUN_FLAGS if vars(args)[name] is not None}
    place = {"out": args.out, "overwrite": args.overwrite}
    if args.merge and (settings or args.algorithms or args.environments):
        raise InputError("--merge runs nothing, so it goes only with --out and --overwrite")
    if args.merge:
        result = merge_trials(args.merge, **place)
    elif args.algorithms and args.environments:
        maps = list(filter(os.path.isfile, args.environments))
        algorithms, tasks = split_commas(args.algorithms), split_commas(args.environments, maps)
        result = trials(algorithms, tasks, **settings, **place)
    else:
        raise InputError("name what to run, as in --algorithms all --environments discrete")
    if args.json:
        cells = result.means().to_dict("records")
        print_json({"folder": args.out, "cells": cells, "notes": result.notes})
    else:
        print(f"{result.summary()}\nWrote {args.out}. Rank them with: rltab compare {args.out}")
