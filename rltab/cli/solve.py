"""`rltab solve`: the exact solution of a map or a saved model."""

from __future__ import annotations

import argparse
import math
from typing import TYPE_CHECKING, Any

from rltab.cli.estimating import steps
from rltab.cli.output import add_json_flag, print_json
from rltab.cli.problems import MODELS, add_rule_arguments, environment
from rltab.core.errors import ConvergenceError, InputError

if TYPE_CHECKING:
    from rltab.core.solution import Solution
    from rltab.envs.tabular.model_env import ModelEnv
    from rltab.envs.tabular.statistics import PolicyStatistics

METHODS = {
    "auto": "solve",
    "vi": "value_iteration",
    "pi": "policy_iteration",
    "mpi": "modified_policy_iteration",
}
MOST_ROWS, MOST_COLUMNS, MOST_STATES, MOST_ITERATIONS = 100, 160, 20, 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("map", metavar="MAP", help=MODELS)
    add_rule_arguments(parser)
    parser.add_argument(
        "--horizon", type=steps, metavar="N", help="plan for this many steps, or inf"
    )
    parser.add_argument("--tol", type=float, default=1e-6, help="the largest error (default 1e-6)")
    parser.add_argument(
        "--method", choices=METHODS, default="auto",
        help="the fastest (default), or value, policy or modified policy iteration",
    )  # fmt: skip
    parser.add_argument(
        "--plot", metavar="FILE", help="draw it, with its convergence (.png, .svg, .pdf)"
    )
    parser.add_argument("--animate", metavar="FILE", help="draw an episode (.gif)")
    parser.add_argument("--seed", type=int, default=0, help="of that episode (default 0)")
    parser.add_argument("--out", metavar="FOLDER", help="save the solution, with policy.csv")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier output")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.planning.solvers import exact

    _check_destinations(args)
    env = environment(args)
    solver = getattr(exact, METHODS[args.method])
    solution = solver(env.mdp, gamma=args.gamma, tol=args.tol, horizon=args.horizon)
    try:
        # The text shows the solution's own value, so a discounted one would be a wasted solve.
        statistics = env.statistics(solution, gamma=args.gamma if args.json else 1.0)
    except ConvergenceError:
        statistics = None
    _write_files(args, env, solution)
    if args.json:
        print_json(_as_json(env, solution, statistics))
        return
    print(f"{args.map}: {env!r}\n")
    print(_policy_text(env, solution))
    print("\n".join(_summary(env, solution, statistics)))
    print("\n" + "\n".join(_convergence(solution)))
    for path in filter(None, (args.out, args.plot, args.animate)):
        print(f"Wrote {path}")


def _check_destinations(args: argparse.Namespace) -> None:
    from rltab.io.store.publish import spare_inputs

    spare_inputs([args.out, args.plot, args.animate], [args.map])
    if args.out:
        from rltab.io.store.folder import check_folder

        check_folder(args.out, overwrite=args.overwrite)
    if args.plot or args.animate:
        from rltab.report.figures import FORMATS, check_picture_path

        for path, formats in ((args.plot, FORMATS), (args.animate, (".gif",))):
            if path:
                check_picture_path(path, formats, args.overwrite)
    if args.seed < 0:
        raise InputError(f"--seed must be at least 0, got {args.seed}")


def _write_files(args: argparse.Namespace, env: ModelEnv, solution: Solution) -> None:
    if args.out:
        solution.save(args.out, overwrite=args.overwrite)
    if args.plot or args.animate:
        from rltab.report import animate, plot_solution

        if args.plot:
            plot_solution(solution, env).save(args.plot, overwrite=args.overwrite)
        if args.animate:
            animate(env, solution, seed=args.seed).save(args.animate, overwrite=args.overwrite)


def _as_json(
    env: ModelEnv, solution: Solution, statistics: PolicyStatistics | None
) -> dict[str, Any]:
    named = ("method", "gamma", "horizon", "start_value", "error_bound", "iterations", "history")
    return {
        **{name: getattr(solution, name) for name in named},
        "statistics": statistics and statistics.to_dict(),
        "action_names": env.action_names,
        "states": list(env.mdp.state_labels),
        "policy": solution.policy.actions,
        "values": solution.objective.shown(solution.V),
    }


def _policy_text(env: ModelEnv, solution: Solution) -> str:
    mdp, (rows, columns) = env.mdp, env.board.shape
    if env.board.directions:
        stretch = (2, 3) if env.board.family == "maze" else (1, 2)
        if rows * stretch[0] > MOST_ROWS or columns * stretch[1] > MOST_COLUMNS:
            return "The map is too large to print; --plot FILE draws it.\n"
        text = env.text(solution)
        if env.board.family == "maze":
            return text
        return "".join(" ".join(line.replace("w", "#")) + "\n" for line in text.splitlines())
    live = (~mdp.terminal).nonzero()[0]
    table = [("state", "action", "value")] + [
        (
            repr(mdp.state_labels[state]),
            repr(mdp.action_labels[int(solution.policy.actions[state])]),
            f"{solution.objective.shown(solution.V[state]):.6g}",
        )
        for state in live[:MOST_STATES].tolist()
    ]
    first, second, third = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = [f"{s:<{first}}  {a:<{second}}  {v:>{third}}\n" for s, a, v in table]
    if len(live) > MOST_STATES:
        lines.append(f"... and {len(live) - MOST_STATES:,} more; --out or --json gives them all\n")
    return "".join(lines)


def _summary(env: ModelEnv, solution: Solution, statistics: PolicyStatistics | None) -> list[str]:
    from rltab.core.estimated import EstimatedMDP

    shown = "" if solution.horizon is None else f", {solution.horizon:,} steps, first step shown"
    lines = [f"Value from the start  {solution.start_value:.6f}  (gamma {solution.gamma:g}{shown})"]
    if statistics is None:
        lines.append("Episodes              last too long for their statistics to be worked out")
    else:
        if math.isfinite(statistics.mean_length):
            lines.append(f"Undiscounted return   {statistics.mean_return:.6f}")
            lines.append(f"Episode length        {statistics.mean_length:,.3f} steps")
        endings = (f"{name} {100 * chance:.4f}%" for name, chance in statistics.endings.items())
        lines.append(f"Endings               {', '.join(endings)}")
    is_endless = statistics is None or statistics.endings.get("never", 0) > 0
    if is_endless and env.board.directions and solution.gamma < 1:
        lines.append("A far goal is worth almost nothing at this discount; try --gamma 1.")
    if isinstance(env.mdp, EstimatedMDP):
        lines.append(
            "This model was counted from a log, so these figures flatter the policy; "
            "rltab fit gives held-out ones."
        )
    return lines


def _convergence(solution: Solution) -> list[str]:
    from rltab.core.result import counted

    history = solution.history
    lines = [
        f"Solved by {solution.method} in {counted(solution.iterations, 'iteration')}, "
        f"with an error of at most {solution.error_bound:.1e}."
    ]
    if history:
        last = len(history) - 1
        shown = sorted({round(last * k / (MOST_ITERATIONS - 1)) for k in range(MOST_ITERATIONS)})
        lines.append("  iteration     " + "".join(f"{k + 1:>9}" for k in shown))
        lines.append("  largest change" + "".join(f"{history[k]:>9.3g}" for k in shown))
    return lines
