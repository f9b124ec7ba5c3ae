"""`rltab-deep online`: train, resume, test or draw an agent."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from rltab.cli.output import add_json_flag, print_json
from rltab.cli.problems import MAPS
from rltab.core.errors import InputError
from rltab_deep.names import DEVICES, ONLINE_ALGORITHMS

if TYPE_CHECKING:
    from rltab_deep.online.agent import Agent

ENV_SETTINGS = ("view", "repeat", "slip", "max_steps")
FIXED_ONCE_SAVED = ("env", "algorithm", "config", "seed", "gamma", *ENV_SETTINGS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("env", nargs="?", metavar="ENV", help=f"a Gymnasium id with discrete actions, or {MAPS}")
    add("--algorithm", choices=ONLINE_ALGORITHMS, help="(default ppo)")
    add("--steps", type=int, metavar="N", help="decisions to train for; with --resume, N more")
    add("--seed", type=int, help="(default 0)")
    add("--gamma", type=float, help="the discount (default 0.99)")
    add("--config", metavar="FILE", help="JSON or TOML, which these flags override")
    add("--device", choices=DEVICES, help="(default auto)")
    add("--view", type=int, metavar="N", help="on a grid, see the cells within N, not the state")
    add("--repeat", type=int, metavar="N", help="on a grid, make each move N times")
    add("--slip", type=float, metavar="P", help="on a map, the chance of going another way")
    add("--max-steps", type=int, metavar="N", help="cut episodes off here")
    add("--out", metavar="DIR", help="save the agent, with its learning curve")
    saved = parser.add_mutually_exclusive_group().add_argument
    saved("--resume", metavar="DIR", help="train a saved agent further, and save it there")
    saved("--test", metavar="DIR", help="test a saved agent, with no training")
    add("--episodes", type=int, default=100, metavar="N", help="of the final test (default 100)")
    add("--plot", metavar="FILE", help="draw the learning curve (.png, .svg, .pdf)")
    add("--render", metavar="FILE", help="draw a greedy episode (.gif)")
    add("--overwrite", action="store_true", help="replace earlier output")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> None:
    from rltab.core import checks
    from rltab.io.store.folder import check_folder
    from rltab.io.store.publish import spare_inputs
    from rltab.report.figures import FORMATS, check_picture_path

    folder, overwrite = args.out or args.resume, args.overwrite or not args.out
    checks.whole_number("--episodes", args.episodes, least=1)
    if args.test and (args.out or args.steps is not None):
        raise InputError("--test does not train or save; use --resume with --steps or --out")
    spare_inputs([args.out], [args.config])  # a resumed agent may take its own place
    spare_inputs([args.plot, args.render], [args.config, args.env, args.resume, args.test])
    if folder:
        check_folder(folder, overwrite=overwrite)
    for path, formats in ((args.plot, FORMATS), (args.render, (".gif",))):
        if path:
            check_picture_path(path, formats, args.overwrite)
    agent = _saved_agent(args) if args.resume or args.test else _new_agent(args)
    if not args.test:
        try:
            agent.learn(args.steps)
        except KeyboardInterrupt:
            if folder:
                agent.save(folder, overwrite=overwrite)
                print(f"rltab-deep: saved; go on with --resume {folder}", file=sys.stderr)
            raise
        if folder:
            agent.save(folder, overwrite=overwrite)
    if args.plot:
        agent.plot().save(args.plot, overwrite=args.overwrite)
    if args.render:
        agent.animate().save(args.render, overwrite=args.overwrite)
    _print(args, agent, [path for path in (folder, args.plot, args.render) if path])


def _new_agent(args: argparse.Namespace) -> Agent:
    from rltab_deep.online.agent import Agent
    from rltab_deep.settings import Online, with_keywords

    if args.env is None:
        raise InputError("name an environment, such as small, or give --resume or --test")
    flags = {key: vars(args)[key] for key in ("algorithm", "steps", "seed", "gamma", "device")}
    given = {key: vars(args)[key] for key in ENV_SETTINGS if vars(args)[key] is not None}
    return Agent(args.env, with_keywords(Online, args.config, flags), given)


def _saved_agent(args: argparse.Namespace) -> Agent:
    from rltab_deep.loading import load
    from rltab_deep.online.agent import Agent

    if given := [name for name in FIXED_ONCE_SAVED if vars(args)[name] is not None]:
        raise InputError(f"a saved agent keeps its own {given[0]}; leave that out")
    folder = args.resume or args.test
    if not isinstance(agent := load(folder, device=args.device or "auto"), Agent):
        raise InputError(f"{folder} holds an offline learner, not an agent")
    return agent


def _print(args: argparse.Namespace, agent: Agent, written: list[str]) -> None:
    returns, exact = agent.test(args.episodes), agent.exact_return()
    error = returns.std(ddof=1) / len(returns) ** 0.5 if len(returns) > 1 else float("nan")
    if args.json:
        print_json({
            "algorithm": agent.settings.algorithm, "steps": agent.steps, "episodes": len(returns),
            "test_return": returns.mean(), "standard_error": error, "exact_return": exact,
            "curve": agent.to_frame().to_dict("list"), "written": written,
        })  # fmt: skip
        return
    if agent.curve and not args.test:
        print(agent.to_frame().to_string(index=False, float_format="{:.4g}".format), end="\n\n")
    print(
        f"{agent.settings.algorithm} after {agent.steps:,} steps: mean return {returns.mean():.4g} "
        f"over {len(returns):,} greedy episodes (standard error {error:.2g})"
        + ("" if exact is None else f"; exactly {exact:.4g} by the model")
    )
    for path in written:
        print(f"Wrote {path}")
