"""`rltab evaluate FILE POLICY...`: what policies are worth, by a log."""

import argparse
from typing import Any

from rltab.cli.estimating import add_question_arguments, question_settings
from rltab.cli.output import print_json
from rltab.cli.policies import FORMS, costs_from, named, policy_from
from rltab.cli.reading import add_reading_arguments, printed_warnings, reading_options
from rltab.core.errors import InputError

POLICY = f"{FORMS}. Several are compared, and NAME=POLICY names one"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_arguments(parser)
    add = parser.add_argument
    add("policies", nargs="*", metavar="policy", help=POLICY)
    add("--policy", action="append", default=[], help="the same, as a flag")
    add("--method", default="auto", help="auto, is, pdis, wis, dr, wdr, model or occupancy_dr")
    add("--interval", default="auto", help="auto, t, bootstrap, bernstein or influence")
    add("--resamples", type=int, default=10_000, help="for the bootstrap (default 10,000)")
    add_question_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.core.columns import has_role
    from rltab.io.read import read_log
    from rltab.offline.fit.summary import paragraphs
    from rltab.offline.fit.wording import assumptions
    from rltab.ope.estimand import Estimand, over_logged_steps
    from rltab.ope.evaluate import evaluate
    from rltab.ope.log_summary import summarise

    if not (words := args.policies + args.policy):
        raise InputError(f"name one policy after the log, or several: {FORMS}")
    reading, settings = reading_options(args), question_settings(args)
    if len(by_name := dict(map(named, words))) < len(words):
        raise InputError("two policies have one name; tell them apart as NAME=POLICY")
    policies = {name: policy_from(word, args.file, reading) for name, word in by_name.items()}
    if len(policies) > 1 or args.baseline or args.subgroups or args.action_cost:
        _compare(args, policies, reading, settings)
        return
    (policy,) = policies.values()
    with printed_warnings():
        log = read_log(args.file, **reading)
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
    estimator = "model" if is_markov or found.is_projection else "weights"
    assumed = assumptions(evidence, estimator, has_models=has_role(log.columns, "state", "adjust"))
    if args.json:
        rest = {"over_log": shorter and shorter.to_dict(), "log_notes": log.notes}
        print_json(found.to_dict() | rest | {"assumptions": assumed})
        return
    lines = found.report().splitlines()
    if shorter is not None:
        lines.insert(2, f"Over the {shorter.horizon:,} steps logged: {shorter.brief()}.")
    print(paragraphs([*lines, *log.notes, assumed]))


def _compare(
    args: argparse.Namespace, policies: dict[str, Any], reading: Any, settings: Any
) -> None:
    from rltab.api.fit import compare_policies

    if (args.method, args.interval) != ("auto", "auto"):
        raise InputError("a comparison chooses its own estimator; drop --method and --interval")
    if (baseline := args.baseline) and baseline not in policies:
        baseline, word = named(baseline)
        policies[baseline] = policy_from(word, args.file, reading)
    with printed_warnings():
        found = compare_policies(
            args.file, policies, baseline=baseline, subgroups=args.subgroups, seed=args.seed,
            action_cost=costs_from(args.action_cost), **settings, **reading,
        )  # fmt: skip
    if args.json:
        print_json(found.to_dict())
    else:
        print(found)
