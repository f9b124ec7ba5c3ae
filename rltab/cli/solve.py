"""`rltab solve`: the exact solution of a map, a table of outcomes or a saved model."""

from __future__ import annotations

import argparse
import math
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rltab.cli.criteria import add_criterion_arguments, inputs, problem, solution_of
from rltab.cli.output import add_json_flag, print_json
from rltab.cli.problems import MODELS, add_rule_arguments
from rltab.core.errors import ConvergenceError, InputError

if TYPE_CHECKING:
    from rltab.core.solution import Solution
    from rltab.envs.tabular.model_env import ModelEnv
    from rltab.envs.tabular.statistics import PolicyStatistics

MOST_ROWS, MOST_COLUMNS, MOST_STATES, MOST_ITERATIONS = 100, 160, 20, 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("map", metavar="MAP", help=f"{MODELS}; a table with a row for each outcome")
    add_rule_arguments(parser)
    add_criterion_arguments(parser)
    parser.add_argument("--tol", type=float, default=1e-6, help="the largest error (default 1e-6)")
    parser.add_argument(
        "--plot", metavar="FILE", help="draw it, with its convergence (.png, .svg, .pdf)"
    )
    parser.add_argument("--animate", metavar="FILE", help="draw an episode (.gif)")
    parser.add_argument("--seed", type=int, default=0, help="of that episode (default 0)")
    parser.add_argument("--out", metavar="FOLDER", help="save the solution, with policy.csv")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier output")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.core.estimated import EstimatedMDP

    _check_destinations(args)
    env = problem(args, args.map)
    solution, statistics = solution_of(args, env.mdp), None
    # One model's episodes say nothing of a plan over several, or of the long run.
    if has_episodes := not (args.average or args.then):
        with suppress(ConvergenceError):
            # The text shows the solution's own value, so a discounted one would be a wasted solve.
            statistics = env.statistics(solution, gamma=args.gamma if args.json else 1.0)
            statistics = _in_own_sign(statistics, solution)
    _write_files(args, env, solution)
    if args.json:
        print_json(_as_json(env, solution, statistics))
        return
    print(f"{args.map}: {env!r}\n")
    print(_policy_text(env, solution))
    print("\n".join(_values(args, solution)))
    if has_episodes:
        print("\n".join(_episodes(env, solution, statistics)))
    if isinstance(env.mdp, EstimatedMDP) and args.robust is None:
        print(
            "This model was counted from a log, so these figures flatter the policy; "
            "rltab fit gives held-out ones."
        )
    print("\n" + "\n".join(_convergence(solution)))
    for path in filter(None, (args.out, args.plot, args.animate)):
        print(f"Wrote {path}")


def _in_own_sign(statistics: PolicyStatistics, solution: Solution) -> PolicyStatistics:
    shown = solution.objective.shown
    return replace(
        statistics, value=shown(statistics.value), mean_return=shown(statistics.mean_return)
    )


def _check_destinations(args: argparse.Namespace) -> None:
    from rltab.io.store.publish import spare_inputs

    spare_inputs([args.out, args.plot, args.animate], inputs(args))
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
    named: tuple[str, ...] = (
        "method",
        "gamma",
        "horizon",
        "start_value",
        "error_bound",
        "iterations",
        "history",
    )
    named += ("budgets", "spent", "prices")
    mixture = solution.policy.mixture
    return {
        **{name: getattr(solution, name) for name in named if hasattr(solution, name)},
        **{name: values for name, values in solution.figures().items() if name != "value"},
        **({} if mixture is None else {"probabilities": mixture}),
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
    figures, mixture = solution.figures(), solution.policy.mixture
    if mixture is not None:
        figures = {"chance": mixture.max(axis=1), **figures}
    table = [("state", "action", *figures)] + [
        (
            repr(mdp.state_labels[state]),
            repr(mdp.action_labels[int(solution.policy.actions[state])]),
            *(f"{values[state]:.6g}" for values in figures.values()),
        )
        for state in live[:MOST_STATES].tolist()
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    layout = "  ".join(f"{{:{'<>'[place > 1]}{width}}}" for place, width in enumerate(widths))
    lines = [layout.format(*row) + "\n" for row in table]
    if len(live) > MOST_STATES:
        lines.append(f"... and {len(live) - MOST_STATES:,} more; --out or --json gives them all\n")
    return "".join(lines)


def _values(args: argparse.Namespace, solution: Solution) -> list[str]:
    from rltab.core.solution import ConstrainedSolution

    is_cost, figure = solution.objective.is_cost, f"{solution.start_value:.6f}"
    if args.average:
        return [f"{'Cost' if is_cost else 'Reward'} per step".ljust(22) + f"{figure}  (long run)"]
    notes = [f"gamma {solution.gamma:g}"]
    notes += [f"{solution.horizon:,} steps, first step shown"] if solution.horizon else []
    notes += ["worst case"] * (args.robust is not None) + ["soft"] * (args.soft is not None)
    title = f"{'Cost' if is_cost else 'Value'} from the start"
    lines = [f"{title:<22}{figure}  ({', '.join(notes)})"]
    if isinstance(solution, ConstrainedSolution):
        for word, spent, price in zip(args.budget, solution.spent, solution.prices, strict=True):
            lines.append(f"{'Budget ' + word:<21} {spent:.6f} spent; a unit more gains {price:.6g}")
    return lines


def _episodes(env: ModelEnv, solution: Solution, statistics: PolicyStatistics | None) -> list[str]:
    lines = []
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
