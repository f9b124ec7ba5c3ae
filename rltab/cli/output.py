"""Printing a command's result as JSON."""

import argparse
from typing import Any

from rltab.io.store.strict_json import as_json


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    """Add --json."""
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def print_json(result: Any) -> None:
    """Print a result as strict JSON, with null for what is not finite."""
    print(as_json(result))
