"""`rltab evaluate FILE POLICY`: what a policy is worth, by a log."""

import argparse

from rltab.cli.estimating import add_question_arguments, question_settings
from rltab.cli.output import print_json
from rltab.cli.reading import add_reading_arguments, log_from_arguments
from rltab.core.errors import InputError

POLICY = "a policy.csv, a saved folder, or 'uniform'; not one that was learned from this log"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_arguments(parser)
    add = parser.add_argument
    add("policy_file", nargs="?", metavar="policy", help=POLICY)
    add("--policy", help="the same, as a flag")
    add("--method", default="auto", help="auto, is, pdis, wis, dr, wdr, model or occupancy_dr")
    add("--interval", default="auto", help="auto, t, bootstrap, bernstein or influence")
    add("--resamples", type=int, default=10_000, help="for the bootstrap (default 10,000)")
    add_question_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.io.policy_table import read_policy
    from rltab.offline.fit.summary import paragraphs
    from rltab.offline.fit.wording import assumptions
    from rltab.ope.estimand import Estimand, over_logged_steps
    from rltab.ope.evaluate import evaluate
    from rltab.ope.log_summary import summarise

    if (args.policy is None) == (args.policy_file is None):
        raise InputError(f"name one policy after the log: {POLICY}")
    source, settings = args.policy or args.policy_file, question_settings(args)
    given = None if source == "uniform" else read_policy(source)
    log = log_from_arguments(args, policy=given)
    policy = source if given is None else given
    how = {name: getattr(args, name) for name in ("method", "interval", "resamples", "seed")}
    found, shorter = evaluate(log, policy, **settings, **how), None
    summary = summarise(log)
    if found.is_projection and (
        cut := over_logged_steps(summary, Estimand.of(summary, **settings))
    ):
        settings |= {"horizon": cut.horizon, "value_range": None}
        shorter = evaluate(log, policy, **settings, **how)
    evidence = "observational" if log.propensity is None else "randomised"
    is_markov = found.method in ("model", "occupancy_dr") and not summary.is_single_step
    assumed = assumptions(evidence, "model" if is_markov or found.is_projection else "weights")
    if args.json:
        rest = {"over_log": shorter and shorter.to_dict(), "log_notes": log.notes}
        print_json(found.to_dict() | rest | {"assumptions": assumed})
        return
    lines = found.report().splitlines()
    if shorter is not None:
        lines.insert(2, f"Over the {shorter.horizon:,} steps logged: {shorter.brief()}.")
    print(paragraphs([*lines, *log.notes, assumed]))
