"""What `rltab solve` optimises, and the tables that it reads models from."""

from __future__ import annotations

import argparse
import re
from typing import TYPE_CHECKING, Any

from rltab.cli.estimating import steps
from rltab.cli.problems import environment, flag, given_rules
from rltab.core.errors import InputError

if TYPE_CHECKING:
    from rltab.core.mdp import MDP
    from rltab.core.solution import Solution
    from rltab.envs.tabular.model_env import ModelEnv

METHODS = {
    "auto": "solve",
    "vi": "value_iteration",
    "pi": "policy_iteration",
    "mpi": "modified_policy_iteration",
}
TABLE = re.compile(
    r"(?i)(^-|\.(csv|tsv|parquet|feather|arrow|xlsx?|ods|jsonl?|dta)(\.(gz|bz2|xz|zip))?)$"
)
COLUMNS = ("state", "action", "next_state", "probability", "reward", "cost", "terminated")
READING = (*COLUMNS, "start", "short_rows", "labels", "decimal", "encoding", "sheet")
# The flags that go with each criterion, beside its own.
ALLOWED = {
    "expected": (
        "method",
        "horizon",
        "then",
        "terminal_values",
        "initial_values",
        "initial_policy",
    ),
    "average": (),
    "budget": ("action_cost",),
    "robust": ("horizon", "support", "delta"),
    "soft": (),
}


def add_criterion_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say what is optimised, and how a table is read."""
    add = parser.add_argument_group("expected total reward, the default").add_argument
    add("--method", choices=METHODS, help="the fastest (auto), or a kind of iteration")
    add("--horizon", type=steps, metavar="N", help="plan for this many steps, or inf")
    add("--then", nargs="+", metavar="MAP", help="the model of each later step")
    add("--terminal-values", metavar="FILE", help="a table of state and value, at the horizon")
    add("--initial-values", metavar="FILE", help="such a table, to start the search from")
    add("--initial-policy", metavar="FILE", help="a policy.csv or saved folder, to start from")
    group = parser.add_argument_group("other criteria")
    add = group.add_mutually_exclusive_group().add_argument
    add("--average", action="store_const", const=True, help="the long-run reward per step")
    add("--soft", type=float, metavar="T", help="logit choice at this temperature")
    add(
        "--robust", nargs="?", type=float, const=True, metavar="RADIUS",
        help="the worst case within an L1 radius; from the counts, if none is given",
    )  # fmt: skip
    add(
        "--budget", nargs="+", metavar="[COLUMN=]B",
        help="cap the expected total of --action-cost, or of a table's columns",
    )  # fmt: skip
    add = group.add_argument
    add("--action-cost", nargs="+", metavar="ACTION=C", help="what each action uses")
    add("--support", choices=("listed", "all"), help="where the worst case may lead")
    add("--delta", type=float, help="the chance that counted radii miss (default 0.05)")
    add = parser.add_argument_group("a table with a row for each outcome").add_argument
    for name in COLUMNS:
        add(flag(name), metavar="COLUMN")
    add("--start", metavar="STATE", help="by default, any state that is not terminal")
    add("--short-rows", choices=("end", "rescale"), help="for chances that sum to nearly 1")
    add("--labels", choices=("text", "numbers"))
    add("--decimal", choices=(".", ","), metavar="MARK")
    add("--encoding")
    add("--sheet")


def inputs(args: argparse.Namespace) -> list[str]:
    """Return every path that the command may read."""
    files = args.terminal_values, args.initial_values, args.initial_policy
    return [args.map, *(args.then or ()), *filter(None, files)]


def problem(args: argparse.Namespace, name: str) -> ModelEnv:
    """Return the environment of a table, a map or a saved model."""
    if not _is_table(args, name):
        return environment(argparse.Namespace(**vars(args) | {"map": name}))
    from rltab.envs.tabular.model_env import ModelEnv

    if rules := given_rules(args):
        raise InputError(f"{flag(next(iter(rules)))} is for a map, but {name} is a table")
    return ModelEnv(_table_model(args, name))


def _is_table(args: argparse.Namespace, name: str) -> bool:
    return bool(TABLE.search(name)) or any(vars(args)[key] is not None for key in READING)


def _table_model(args: argparse.Namespace, name: str, **changes: Any) -> MDP:
    from rltab.io.model_table import read_model

    settings = {key: vars(args)[key] for key in READING} | changes
    if "," in (settings["start"] or "") and "," in (settings["state"] or ""):
        settings["start"] = tuple(settings["start"].split(","))
    return read_model(name, **settings)


def solution_of(args: argparse.Namespace, mdp: MDP) -> Solution:
    """Solve by the criterion that the flags name."""
    import rltab

    given = {name: value for name, value in vars(args).items() if value is not None}
    criterion = next((name for name in ALLOWED if name in given), "expected")
    for owner, names in ALLOWED.items():
        for name in sorted(given.keys() & set(names) - set(ALLOWED[criterion])):
            if criterion == "expected":
                raise InputError(f"{flag(name)} needs {flag(owner)}")
            raise InputError(f"{flag(name)} does not go with {flag(criterion)}")
    usual = {"gamma": args.gamma, "tol": args.tol}
    if criterion == "average":
        return rltab.solve_average(mdp, tol=args.tol)
    if criterion == "soft":
        return rltab.solve_soft(mdp, temperature=args.soft, **usual)
    if criterion == "robust":
        more = {name: given[name] for name in ALLOWED["robust"] if name in given}
        radius = None if args.robust is True else args.robust
        return rltab.solve_robust(mdp, radius=radius, **usual, **more)
    if criterion == "budget":
        costs, budgets = zip(*(_constraint(args, mdp, word) for word in args.budget), strict=True)
        return rltab.solve_constrained(mdp, cost=costs, budget=budgets, gamma=args.gamma)
    for name in given.keys() & {"terminal_values", "initial_values"}:
        from rltab.io.model_table import read_values

        usual[name] = read_values(given[name], mdp.state_labels)
    if args.initial_policy:
        usual["initial_policy"] = rltab.read_policy(args.initial_policy)
    models = [mdp, *(problem(args, name).mdp for name in args.then)] if args.then else mdp
    solver = getattr(rltab, METHODS[args.method or "auto"])
    found: Solution = solver(models, horizon=args.horizon, **usual)
    return found


def _constraint(args: argparse.Namespace, mdp: MDP, word: str) -> tuple[Any, float]:
    """Return the cost and the budget that one word of --budget names."""
    column, budget = _named_number("--budget", word)
    if column and _is_table(args, args.map):
        return _table_model(args, args.map, reward=column, cost=None).R, budget
    if column or not args.action_cost:
        raise InputError(
            "--budget takes a number and --action-cost ACTION=C, or COLUMN=B for a table's column"
        )
    return dict(_named_number("--action-cost", each) for each in args.action_cost), budget


def _named_number(option: str, word: str) -> tuple[str, float]:
    name, _, number = word.rpartition("=")
    try:
        return name, float(number)
    except ValueError:
        raise InputError(f"{option} needs a number in {word!r}") from None
