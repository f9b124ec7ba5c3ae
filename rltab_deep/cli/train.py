"""`rltab-deep train`: one run of the offline learners."""

import argparse

from rltab.cli.reading import reading_options
from rltab_deep.cli import studies


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, help="(default 0)")
    studies.add_output_arguments(parser, "--run-name")
    parser.add_argument(
        "--overwrite", action="store_true", default=None, help="replace a run of that name"
    )
    studies.add_study_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.io.store.folder import check_folder, reading
    from rltab.io.store.publish import spare_inputs
    from rltab_deep.offline.comparison import compare
    from rltab_deep.offline.folders import BENCHMARK, check_new, write_run

    config, folder = studies.config_from(args), studies.destination(args, "run")
    if args.state and not args.data_dir:
        reading_options(args)  # which finds the file, if --state took it
    spare_inputs([folder], [args.file, args.data_dir, args.config, args.features, args.env])
    check_folder(folder, overwrite=config.output.overwrite)
    if (folder / "aggregate.json").is_file() and reading(folder).kind == BENCHMARK:
        check_new(folder)
    found = compare(studies.study_from(args, config))
    write_run(found, config.training.seed, folder, overwrite=config.output.overwrite)
    studies.show(args, found, folder)
