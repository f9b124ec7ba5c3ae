"""The `rltab-deep` command."""

import argparse
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from rltab.cli.main import dispatch, parse_command
from rltab_deep.errors import NEEDS_TORCH

COMMANDS = {
    "validate": "check the data and the configuration, and audit the data",
    "train": "train the offline learners with one seed",
    "benchmark": "train them with several seeds, beside the tabular learners",
    "report": "draw a run's figures and summary again",
    "online": "train, resume, test or draw an agent in an environment",
    "generate": "write a simulated three-file data folder",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run `rltab-deep`, and return its exit status."""
    args = parse(argv)
    if find_spec("torch") is None:
        print(f"{args.prog}: {NEEDS_TORCH}", file=sys.stderr)
        return 2
    return dispatch(args)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read a command line, or the process's own."""
    about = "Deep learners on rltab's logs and environments; they need pip install 'rltab[deep]'."
    return parse_command("rltab-deep", about, "rltab_deep.cli", COMMANDS, argv)
