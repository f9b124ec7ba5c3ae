"""`rltab generate`: the lake's Minari datasets, or a log file from any environment."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rltab.cli.output import add_json_flag, print_json
from rltab.cli.problems import MODELS, add_rule_arguments, environment, flag, given_rules
from rltab.core.errors import InputError

if TYPE_CHECKING:
    from rltab.core.log import Log
    from rltab.core.policy import Policy

DEFAULT_PERCENT = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "With no --out, it writes a lake's five Minari datasets, "
        "custom_frozenlake/<map>_true<P>-v1 for P = 0, 20, 40, 60 and 80."
    )
    parser.add_argument(
        "map", metavar="MAP", nargs="?", default="4x4", help=f"{MODELS} (default 4x4)"
    )
    parser.add_argument(
        "--out", metavar="FILE", help="write one log (.csv, .csv.gz, .parquet, ...)"
    )
    parser.add_argument("--episodes", type=int, default=2000, metavar="N", help="(default 2,000)")
    who = parser.add_mutually_exclusive_group()
    who.add_argument(
        "--optimal", type=int, nargs="+", metavar="P",
        help=f"act optimally P%% of the time, else at random (with --out: {DEFAULT_PERCENT})",
    )  # fmt: skip
    who.add_argument("--policy", metavar="FILE", help="follow a policy table or saved folder")
    parser.add_argument(
        "--fill-in", action="store_true",
        help="where that policy has no action, take its commonest one",
    )  # fmt: skip
    parser.add_argument("--max-steps", type=int, metavar="N", help="cut episodes off here")
    parser.add_argument("--seed", type=int, default=0, help="(default 0)")
    parser.add_argument("--root", metavar="FOLDER", help="for the datasets (default: Minari's own)")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier output")
    add_rule_arguments(parser)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> None:
    written = [_write_file(args)] if args.out else _write_datasets(args)
    if args.json:
        print_json({"written": written})
        return
    for entry in written:
        print(
            f"Wrote {entry.get('id', entry['path'])}: {entry['episodes']:,} episodes, "
            f"{entry['transitions']:,} steps, mean return {entry['mean_return']:.4g}"
            + (f", {entry['truncated']:,} cut off" if entry["truncated"] else "")
            + (f" ({entry['policy']})" if "policy" in entry else "")
        )
    if not args.out:
        print(f"They are in {written[0]['path'].removesuffix(written[0]['id'])}")


def _described(log: Log, path: object, **more: str) -> dict[str, Any]:
    return {
        **more,
        "path": str(path),
        "episodes": log.n_episodes,
        "transitions": len(log),
        "truncated": int(log.truncated.sum()),
        "mean_return": float(log.returns().mean()),
    }


def _write_datasets(args: argparse.Namespace) -> list[dict[str, Any]]:
    from rltab.envs.grid.datasets import GAMMA, PERCENTS, write_lake_datasets

    changed = [*given_rules(args), *["gamma"] * (args.gamma != GAMMA)]
    changed += [name for name in ("policy", "max_steps") if vars(args)[name] is not None]
    if changed:
        raise InputError(
            f"a dataset's id fixes its lake and policy, so {flag(changed[0])} needs --out FILE"
        )
    if _lacks_table(args.map) or (board := environment(args).board).family != "lake":
        raise InputError(f"{args.map} is not a lake; write its log with --out FILE.csv")
    datasets = write_lake_datasets(
        board, percents=args.optimal or PERCENTS, episodes=args.episodes, seed=args.seed,
        root=args.root, overwrite=args.overwrite,
    )  # fmt: skip
    return [_described(dataset.log, dataset.path, id=dataset.id) for dataset in datasets]


def _write_file(args: argparse.Namespace) -> dict[str, Any]:
    from rltab.envs import collect, epsilon_greedy, simulate
    from rltab.io.formats.write import write_log
    from rltab.io.policy_table import read_policy
    from rltab.io.store.publish import check_destination, spare_inputs
    from rltab.planning.solvers.exact import solve

    percent, *others = args.optimal or [DEFAULT_PERCENT]
    if others or not 0 <= percent <= 100:
        raise InputError("with --out, --optimal takes one percentage from 0 to 100")
    if args.root:
        raise InputError("--root is for the Minari datasets; with --out, give the whole path there")
    spare_inputs([args.out], [args.map, args.policy])
    check_destination(args.out, overwrite=args.overwrite)
    policy = args.policy and read_policy(args.policy)
    described = args.policy or "uniformly random actions"
    settings = {"episodes": args.episodes, "max_steps": args.max_steps, "seed": args.seed}
    if _lacks_table(args.map):
        if (args.optimal and percent) or given_rules(args):
            raise InputError(
                f"{args.map} has no model to solve or change; give --policy or nothing"
            )
        log = collect(args.map, policy, **settings)
    else:
        env = environment(args)
        if policy is None and percent:
            policy = epsilon_greedy(env, solve(env.mdp, gamma=args.gamma), 1 - percent / 100)
            described = f"optimal {percent}% of the time"
        log = simulate(env, policy, **settings)
    if args.policy:
        _check_covered(policy, log, args)
    write_log(log, args.out, overwrite=args.overwrite)
    return _described(log, args.out, policy=described)


def _check_covered(policy: Policy, log: Log, args: argparse.Namespace) -> None:
    import numpy as np

    from rltab.core.policy import as_policy
    from rltab.core.result import counted

    # A state that the policy lists with a guess of its own does have an action.
    guessed = as_policy(replace(policy, fallback=np.zeros(policy.n_states, bool)), log).fallback
    if args.fill_in or guessed is None or not (states := log.state[guessed[log.state]]).size:
        return
    raise InputError(
        f"{args.policy} has no action for {counted(len(set(states.tolist())), 'state')} "
        f"that the episodes reach, such as {log.state_labels[int(states[0])]!r}; add them, or use "
        "--fill-in to take the policy's commonest action there"
    )


def _lacks_table(name: str) -> bool:
    """Whether this is a Gymnasium id whose environment can only be stepped."""
    import gymnasium

    from rltab.envs.gym.tables import made

    if name not in gymnasium.registry or name.startswith("rltab/"):
        return False
    return not hasattr(made(name).unwrapped, "P")
