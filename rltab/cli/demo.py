"""`rltab demo`: fit a simulated log, and set the truth beside each estimate."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, NamedTuple

from rltab.cli.output import add_json_flag, print_json
from rltab.core.errors import InputError

if TYPE_CHECKING:
    from rltab.core.policy import Policy
    from rltab.offline.fit.result import Fit

SHOWN_STATES = 16
SUBSCRIBERS = "subscribers"
EPISODES = {SUBSCRIBERS: 6000, "lake": 300, "sepsis": 50_000}
# The story and the discount of each model.
MODELS = {
    "lake": ("on a slippery 4x4 lake, by a walker who acts at random half of the time", 0.99),
    "sepsis": ("in the icu-sepsis model, by its clinicians; the value is survival", 1.0),
}


class Demo(NamedTuple):
    story: str
    fit: Fit
    truth: dict[str, float]  # by the fit's field names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "problem", nargs="?", choices=EPISODES, default=SUBSCRIBERS,
        help="offers to subscribers (the default), a frozen lake, or a model of sepsis care",
    )  # fmt: skip
    add("--episodes", type=int, help="how many to log (6,000 subscribers; lake 300; sepsis 50,000)")
    add("--seed", type=int, default=0, help="fixes the log (default 0)")
    add("--out", metavar="DIR", help="save the fit, with report.html and policy.csv")
    add("--table", metavar="FILE.csv", help="save the subscribers' table, to try rltab fit on")
    add("--overwrite", action="store_true", help="replace what was saved before")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.core.checks import whole_number
    from rltab.io.store.folder import check_folder
    from rltab.offline.fit.summary import paragraphs, summary

    episodes = EPISODES[args.problem] if args.episodes is None else args.episodes
    episodes = whole_number("episodes", episodes, least=1)
    if args.out is not None:
        check_folder(args.out, overwrite=args.overwrite)
    story, found, truth = (_subscribers if args.problem == SUBSCRIBERS else _model)(args, episodes)
    if args.out is not None:
        found.save(args.out, overwrite=args.overwrite)
    if args.json:
        print_json(found.to_dict() | {"truth": truth, "policy": found.records()})
        return
    page = f"Open {args.out}/report.html" if args.out else "Add --out DIR for a report to send"
    parts = paragraphs([story]), summary(found, truth, SHOWN_STATES)
    print(*parts, f"{page}. With a log of your own: rltab fit FILE", sep="\n\n")


def _subscribers(args: argparse.Namespace, rows: int) -> Demo:
    """The true values are means over a large new sample of subscribers."""
    import numpy as np
    import pyarrow.csv

    from rltab.api.fit import fit
    from rltab.core.features import as_column, leaves_of
    from rltab.envs.subscribers import CHANCES, OFFERS, STATE, expected_profit, subscribers
    from rltab.io.store.publish import publish_file

    table = subscribers(rows, args.seed)
    if args.table is not None:
        with publish_file(args.table, overwrite=args.overwrite) as staged:
            pyarrow.csv.write_csv(pyarrow.table(table), staged)
    found = fit(
        table, state=STATE, action="offer", reward="profit", one_step=True, method="tree",
        seed=args.seed,
    )  # fmt: skip
    new, policy = subscribers(size := 200_000, args.seed + 1), found.policy
    profits = expected_profit(new)
    leaf = leaves_of(policy.state_labels, {name: as_column(new[name]) for name in STATE}, size)[0]
    offers = np.array([OFFERS.index(label) for label in policy.action_labels])[policy.actions]
    value = float(profits[np.arange(size), offers[leaf]].mean())
    baseline = float(profits.mean(axis=0) @ CHANCES)
    story = (
        f"A simulated trial: each of {rows:,} subscribers got no offer, a discount or a phone "
        "call, at random. Who should get which? The fit sees only the table. The true values "
        "beside its estimates come from the simulation."
    )
    truth = {"value": value, "baseline": baseline, "gain": value - baseline}
    truth["tailoring"] = value - float(profits[:, OFFERS.index(found.best_action)].mean())
    return Demo(story, found, truth | {"optimal": float(profits.max(axis=1).mean())})


def _model(args: argparse.Namespace, episodes: int) -> Demo:
    import rltab
    from rltab.core.result import counted
    from rltab.envs import models
    from rltab.envs.tabular.behaviour import epsilon_greedy
    from rltab.ope.estimate import figure

    if args.table is not None:
        raise InputError("--table saves the subscribers' table; rltab generate writes other logs")
    story, gamma = MODELS[args.problem]
    if args.problem == "sepsis":
        mdp, logger = models.sepsis()
    else:
        mdp = models.lake(named_actions=True)
        logger = epsilon_greedy(mdp, rltab.solve(mdp, gamma=gamma).policy, 0.5)
    log = rltab.simulate(mdp, logger, episodes=episodes, seed=args.seed)
    found = rltab.fit(log, method="table", gamma=gamma, reward_range=(0, 1), seed=args.seed)

    def worth(policy: Policy) -> float:
        V = rltab.evaluate_policy(mdp, policy, gamma=gamma)
        return float((mdp.start * V).sum())

    assert found.naive_policy is not None
    value, baseline = worth(found.policy), worth(logger)
    truth = {
        "value": value,
        "baseline": baseline,
        "gain": value - baseline,
        "doubly_robust": value,
        "naive_value": worth(found.naive_policy),
        "optimal": rltab.solve(mdp, gamma=gamma).start_value,
    }
    story = (
        f"Simulated {counted(episodes, 'episode')} {story}. The fit sees only that log; the true "
        f"values come from the model, where the best policy is worth {figure(truth['optimal'])}, "
        f"and naive value iteration's {figure(truth['naive_value'])}."
    )
    return Demo(story, found, truth)
