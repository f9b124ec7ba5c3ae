"""Printing a command's result as JSON."""

import argparse
from typing import Any

from rltab.io.store.strict_json import as_json


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def print_json(result: Any) -> None:
    print(as_json(result))
