"""`rltab plot ROOT`: draw each dataset's latest run again."""

import argparse

from rltab.cli.output import add_json_flag, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("root", metavar="ROOT", help="a study's out_root, or a folder inside it")
    add("--out", metavar="FILE", help="draw all datasets in this one .png, .svg or .pdf instead")
    add("--overwrite", action="store_true", help="replace that file, or a figure that was edited")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.experiments.stored_sweep import load_study, redraw

    study = load_study(args.root)
    if args.out is None:
        written = [str(path) for s in study for path in redraw(s, overwrite=args.overwrite)]
    else:
        (study if len(study) > 1 else study[0]).plot().save(args.out, overwrite=args.overwrite)
        written = [args.out]
    if args.json:
        print_json({"written": written})
    else:
        print("\n".join(f"Wrote {path}" for path in written))
