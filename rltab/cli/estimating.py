"""The flags that `fit` and `evaluate` share."""

import argparse
from typing import Any

from rltab.cli.output import add_json_flag
from rltab.cli.policies import FORMS


def steps(text: str) -> float:
    """Read a horizon: a whole number, or inf."""
    return float(text) if text.lower() == "inf" else int(text)


def add_question_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--gamma", type=float, default=0.99, help="the discount, from 0 to 1 (default 0.99)")
    add("--horizon", type=steps, metavar="STEPS", help="count only this many steps; inf for all")
    add("--delta", type=float, default=0.05, help="an interval's chance of missing (default 0.05)")
    for name, what in (("reward", "one reward"), ("value", "a return")):
        meaning = f"the least and most that {what} can be"
        add(f"--{name}-range", type=float, nargs=2, metavar=("LOW", "HIGH"), help=meaning)
    add("--baseline", metavar="POLICY", help=f"what to beat, in place of logged practice: {FORMS}")
    add(
        "--subgroups", action="extend", nargs="+", metavar="COLUMN",
        help="also give the gain within each of their values",
    )  # fmt: skip
    add(
        "--action-cost", action="extend", nargs="+", metavar="ACTION=AMOUNT",
        help="what actions use; taken off the reward, unless there is a budget",
    )  # fmt: skip
    add("--seed", type=int, default=0, help="fixes how episodes are split (default 0)")
    add_json_flag(parser)


def question_settings(args: argparse.Namespace) -> dict[str, Any]:
    names = ("gamma", "horizon", "delta", "reward_range", "value_range")
    return {name: getattr(args, name) for name in names}
