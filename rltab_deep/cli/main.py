"""The `rltab-deep` command."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec

from rltab.cli.main import dispatch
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
    """Run a command. The exit status is 2 for bad input, 1 for failure and 130 for Ctrl-C."""
    words = list(sys.argv[1:] if argv is None else argv)
    if words and not {"-h", "--help", "--version"} & set(words) and find_spec("torch") is None:
        print(f"rltab-deep: {NEEDS_TORCH}", file=sys.stderr)
        return 2
    about = "Deep learners on rltab's logs and environments; they need pip install 'rltab[deep]'."
    return dispatch("rltab-deep", about, "rltab_deep.cli", COMMANDS, words)
