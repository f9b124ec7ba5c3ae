"""`rltab play`: walk a map in a window, over a policy's arrows."""

import argparse

from rltab.cli.output import add_json_flag, print_json
from rltab.cli.problems import MAPS, add_rule_arguments, environment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The arrow keys move, space follows the policy, P hides its arrows, R restarts and Esc "
        "quits. Your own moves slip only with --slippery."
    )
    parser.add_argument("map", metavar="MAP", nargs="?", default="small", help=MAPS)
    parser.add_argument(
        "--policy", metavar="FILE",
        help="a policy table or saved folder, or 'none' (default: the optimal policy)",
    )  # fmt: skip
    add_rule_arguments(parser)
    parser.add_argument("--slippery", action="store_true", help="let your own moves slip too")
    parser.add_argument("--tiles", metavar="FOLDER", help="pictures such as wall.png and agent.png")
    parser.add_argument("--cell-size", type=int, metavar="PIXELS")
    parser.add_argument("--seed", type=int, help="of the starts and slips")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.core.result import counted
    from rltab.envs.render.playing import play
    from rltab.planning.solvers.exact import solve

    env = environment(args, tiles=args.tiles, cell_size=args.cell_size)
    policy = None
    if args.policy is None:
        policy = solve(env.mdp, gamma=args.gamma).policy
    elif args.policy != "none":
        from rltab.io.policy_table import read_policy

        policy = read_policy(args.policy)
    walks = play(env, policy, slippery=args.slippery, seed=args.seed)
    if args.json:
        print_json({"episodes": [walk._asdict() for walk in walks]})
        return
    for number, walk in enumerate(walks, 1):
        print(
            f"Episode {number}: {walk.ending or 'unfinished'} after {counted(walk.steps, 'step')}, "
            f"return {walk.total_reward:.6g}"
        )
