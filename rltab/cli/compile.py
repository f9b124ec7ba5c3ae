"""`rltab compile`: fill the kernel cache ahead of use."""

import argparse
import time

from rltab.core.errors import InputError

PARTS = ("fit", "solve", "learn", "compare")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "parts", nargs="*", metavar="PART",
        help="only fit (with inspect, evaluate and apply), solve, learn (with trials) or compare",
    )  # fmt: skip


def run(args: argparse.Namespace) -> None:
    from rltab.api.compiling import compile_ahead
    from rltab.core.result import counted

    if unknown := [part for part in args.parts if part not in PARTS]:
        raise InputError(f"{unknown[0]!r} is not a part; choose from {', '.join(PARTS)}")
    started = time.monotonic()
    if count := compile_ahead(args.parts or PARTS):
        print(f"Compiled {counted(count, 'kernel')} in {time.monotonic() - started:.0f} s.")
    else:
        print("Every kernel was compiled already.")
