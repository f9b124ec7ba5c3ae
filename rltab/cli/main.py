"""The `rltab` command: picks a subcommand and turns errors into messages."""

import argparse
import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from importlib import import_module

from rltab import __version__
from rltab.core.errors import InputError, RltabError

# Each is a module here with `add_arguments(parser)` and `run(args)`. It imports the
# library inside `run`, so that help needs no heavy import.
COMMANDS = {
    "demo": "fit a simulated log, with the true values beside the estimates",
    "inspect": "show how a log is read and what it covers",
    "fit": "find a better policy from a log, and say how much better it is",
    "evaluate": "estimate a policy's value from a log, or compare several",
    "apply": "give each row of a table the action of a fitted policy",
    "solve": "solve a map, a table of outcomes or a saved model exactly",
    "play": "walk a map in a window",
    "generate": "write simulated logs",
    "bench": "compare naive and pessimistic value iteration as the log grows",
    "trials": "run online algorithms on environments, many times each",
    "compare": "rank algorithms by their scores on several environments",
    "plot": "draw a study's latest runs again, or the learning curves of trials",
    "metrics": "print a study's latest numbers",
    "compile": "compile every kernel now, so that no later run has to",
}
TIMED = ("bench", "trials")  # they report times, so never run a kernel uncompiled
# Left to itself, argparse takes -1e3 and -inf for flags.
NEGATIVE_NUMBER = re.compile(r"-(\.?\d|inf$)")


def main(argv: Sequence[str] | None = None) -> int:
    """Run `rltab`, and return its exit status."""
    return dispatch(parse(argv))


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read a command line, or the process's own."""
    description = "Tabular reinforcement learning from logged decisions."
    return parse_command("rltab", description, "rltab.cli", COMMANDS, argv)


def parse_command(
    prog: str,
    description: str,
    package: str,
    summaries: Mapping[str, str],
    argv: Sequence[str] | None,
) -> argparse.Namespace:
    """Read a command line. Only the module of the command that it names is imported."""
    if argv is None:  # the process is ours; importing and compiling make much that all stays alive
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack a label's letters
            sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog=prog, description=description)
    parser.add_argument("--version", action="version", version=f"{prog} {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in summaries.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if words[:1] == [name]:
            command._negative_number_matcher = NEGATIVE_NUMBER
            module = import_module(f"{package}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run, prog=prog, command=name)
    return parser.parse_args(words or ["--help"])


def dispatch(args: argparse.Namespace) -> int:
    """Run a command. The exit status is 2 for bad input, 1 for failure and 130 for Ctrl-C."""
    try:
        from rltab.core.first_run.pacing import job
        from rltab.core.first_run.progress import DISPLAY

        DISPLAY.owes_notice = True
        with nullcontext() if args.command in TIMED else job(is_last=True):
            args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`; the flush at exit must not complain either
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (RltabError, OSError) as error:
        print(f"{args.prog}: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError | OSError) else 1
    except MemoryError as error:
        print(f"{args.prog}: out of memory; use a smaller input. {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        print(f"{args.prog}: stopped", *getattr(stop, "__notes__", ()), sep=". ", file=sys.stderr)
        return 130
    return 0
