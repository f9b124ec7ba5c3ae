"""`rltab demo`: fit a simulated log, and set the truth beside each estimate."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from rltab.cli.output import add_json_flag, print_json

if TYPE_CHECKING:
    from rltab.core.mdp import MDP
    from rltab.core.policy import Policy

SHOWN_STATES = 16
# The story, the discount and the default number of episodes.
PROBLEMS = {
    "lake": ("on a slippery 4x4 lake, by a walker who acts at random half of the time", 0.99, 300),
    "sepsis": ("in the icu-sepsis model, by its clinicians; the value is survival", 1.0, 50_000),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", nargs="?", choices=PROBLEMS, default="lake")
    parser.add_argument("--episodes", type=int, help="how many to log (300; for sepsis, 50,000)")
    parser.add_argument("--seed", type=int, default=0, help="fixes the log (default 0)")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> None:
    import rltab
    from rltab.core.result import counted
    from rltab.offline.fit.summary import paragraphs, policy_table, summary
    from rltab.ope.estimate import figure

    story, gamma, usual = PROBLEMS[args.problem]
    episodes = usual if args.episodes is None else args.episodes
    mdp, logger = _world(args.problem, gamma)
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
    if args.json:
        print_json(found.to_dict() | {"truth": truth, "policy": found.records()})
        return
    opening = (
        f"Simulated {counted(episodes, 'episode')} {story}. The fit sees only that log; the true "
        f"values come from the model, where the best policy is worth {figure(truth['optimal'])}."
    )
    parts = paragraphs([opening]), summary(found, truth), policy_table(found, SHOWN_STATES)
    print(*parts, "Next, with a log of your own: rltab fit FILE", sep="\n\n")


def _world(problem: str, gamma: float) -> tuple[MDP, Policy]:
    """Return the true model and the policy that logs it."""
    from rltab.envs import models
    from rltab.envs.tabular.behaviour import epsilon_greedy
    from rltab.planning.solvers.exact import solve

    if problem == "sepsis":
        return models.sepsis()
    mdp = models.lake(named_actions=True)
    return mdp, epsilon_greedy(mdp, solve(mdp, gamma=gamma).policy, 0.5)
