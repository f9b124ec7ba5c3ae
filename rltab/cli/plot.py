"""`rltab plot ROOT`: draw each dataset's latest run again, or trials' learning curves."""

import argparse
import os
from pathlib import Path

from rltab.cli.output import add_json_flag, print_json
from rltab.cli.reading import printed_warnings
from rltab.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("root", metavar="ROOT", help="a study's out_root, a folder inside it, or one of trials")
    add("--out", metavar="FILE", help="draw all datasets in this one .png, .svg or .pdf instead")
    add("--overwrite", action="store_true", help="replace that file, or a figure that was edited")
    add = parser.add_argument_group("for trials (drawn in ROOT-curves.png by default)").add_argument
    for flags in (("-a", "--algorithms"), ("-e", "--environments")):
        add(*flags, action="extend", nargs="+", metavar="NAME", help="draw only these")
    add("--band", choices=("mean", "std"), help="the mean's 95%% interval, or the trials' spread")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.experiments.runner.journal import refuse_unfinished

    refuse_unfinished(args.root)
    folder = Path(os.path.realpath(os.path.expanduser(args.root)))
    with printed_warnings():
        written = _curves(args, folder) if (folder / "trials.csv").is_file() else _study(args)
    if args.json:
        print_json({"written": written})
    else:
        print("\n".join(f"Wrote {path}" for path in written))


def _curves(args: argparse.Namespace, folder: Path) -> list[str]:
    from rltab.experiments.trials.stored import load_trials

    out = args.out or os.path.relpath(f"{folder}-curves.png")
    picture = load_trials(args.root).plot(
        args.algorithms, args.environments, band=args.band or "mean"
    )
    picture.save(out, overwrite=args.overwrite)
    return [out]


def _study(args: argparse.Namespace) -> list[str]:
    from rltab.experiments.sweep.stored import load_study, redraw

    if args.algorithms or args.environments or args.band:
        raise InputError(f"{args.root} holds no trials; drop --algorithms, --environments, --band")
    study = load_study(args.root)
    if args.out is None:
        return [str(path) for s in study for path in redraw(s, overwrite=args.overwrite)]
    (study if len(study) > 1 else study[0]).plot().save(args.out, overwrite=args.overwrite)
    return [args.out]
