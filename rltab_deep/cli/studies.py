"""The arguments that `validate`, `train` and `benchmark` share."""

from __future__ import annotations

import argparse
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rltab.cli.output import add_json_flag, print_json
from rltab.cli.problems import REWARDS, environment
from rltab.cli.reading import add_reading_arguments, log_from_arguments
from rltab.core.errors import InputError
from rltab.io.schema.options import Options, option
from rltab_deep.errors import DivergenceError
from rltab_deep.names import ALGORITHMS, DEVICES

if TYPE_CHECKING:
    from rltab_deep.offline.comparison import Comparison, Study
    from rltab_deep.settings import Config

OVERRIDES = ("algorithms", "epochs", "seed", "gamma", "cql_alpha", "device", "overwrite")


def add_study_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that name the data and override the configuration."""
    add = parser.add_argument
    add("--data-dir", metavar="DIR", help="train.csv, eval_challenge.csv and eval_solution.csv")
    add("--config", metavar="FILE", help="JSON or TOML, which these flags override")
    add("--algorithms", nargs="+", choices=ALGORITHMS, help="(default: all)")
    add("--epochs", type=int, metavar="N", help="(default 20)")
    add("--gamma", type=float, help="the discount (default 0.99)")
    add("--cql-alpha", type=float, metavar="ALPHA", help="the weight of CQL's penalty (default 1)")
    add("--device", choices=DEVICES, help="(default auto)")
    add("--features", metavar="KIND", help="raw, one-hot, columns, coordinates or a file")
    add("--available", choices=("all", "logged"), help="the actions allowed (default all)")
    add("--env", metavar="MAP", help="the true model: a map, a name or a saved model's folder")
    add_json_flag(parser)
    add_reading_arguments(parser)


def add_output_arguments(parser: argparse.ArgumentParser, flag: str) -> None:
    """Add --output-dir, and `flag` for the name of the folder inside it."""
    parser.add_argument("--output-dir", default="runs", metavar="DIR", help="(default runs)")
    parser.add_argument(flag, dest="name", help="the new folder's name (default: the time)")


def destination(args: argparse.Namespace, prefix: str) -> Path:
    """Return the output folder: as named, or else `prefix` and the time."""
    from rltab.core.settings import folder_name

    name = f"{prefix}-{datetime.now():%Y-%m-%d-%H%M%S}" if args.name is None else args.name
    return Path(args.output_dir) / folder_name("the name", name)


def config_from(args: argparse.Namespace) -> Config:
    """Return the configuration file's settings, changed by the flags."""
    from rltab_deep.settings import Config, with_keywords

    return with_keywords(Config, args.config, {key: vars(args).get(key) for key in OVERRIDES})


def study_from(args: argparse.Namespace, config: Config, seeds: Any = None) -> Study:
    """Read and check the data that the flags name."""
    from rltab.io.challenge import split_log
    from rltab_deep.offline.comparison import prepare
    from rltab_deep.offline.three_files import is_three_file_folder, read_three_files

    if args.file and args.data_dir:
        raise InputError("give either a log's file or --data-dir DIR, not both")
    if not (args.file or args.data_dir or args.state):  # --state may have taken the file too
        raise InputError("give a log's file, or a three-file folder as --data-dir DIR")
    if args.data_dir or is_three_file_folder(args.file):
        args.file = args.file or args.data_dir
        for field in fields(Options):
            if field.name != "start" and getattr(args, field.name) != field.default:
                raise InputError(f"a three-file folder has a fixed form; drop {option(field.name)}")
        split = read_three_files(args.file, start=args.start)
    else:
        log = log_from_arguments(args)
        split = split_log(log, has_start=log.given_start is None or args.start is not None)
    usual_rules = dict.fromkeys(("slip", *REWARDS))
    env = environment(argparse.Namespace(map=args.env, **usual_rules)) if args.env else None
    seeds = seeds or [config.training.seed]
    return prepare(split, args.file, config, seeds, args.features, args.available, env)


def show(args: argparse.Namespace, found: Comparison, folder: Path) -> None:
    """Print the scores, and fail if any run diverged."""
    if args.json:
        print_json(found.to_dict() | {"folder": str(folder)})
    else:
        print(*found.study.facts["notes"], "", found, f"\nWrote {folder}", sep="\n")
    if found.failures:
        raise DivergenceError(found.failures[0])
