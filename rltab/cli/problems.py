"""The arguments with which `solve`, `play` and `generate` name an environment."""

from __future__ import annotations

import argparse
import os
from typing import TYPE_CHECKING, Any

from rltab.core.errors import InputError

if TYPE_CHECKING:
    from rltab.envs.tabular.model_env import ModelEnv

MAPS = (
    "a file with a drawing of a grid world, a lake or a maze; small, big, readme-holes, "
    "readme-walls, 4x4, 8x8, maze or cliff; a size such as maze:30x40, lake:20 or grid:100"
)
MODELS = (
    f"{MAPS}; a saved model's folder; chain:N, queue:N, random:N or sepsis; a task such as gw5s; "
    "a Gymnasium id"
)
REWARDS = ("step_reward", "goal_reward", "hole_reward")


def add_rule_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags for the discount, and for a map's slip and rewards."""
    parser.add_argument("--gamma", type=float, default=0.99, help="the discount (default 0.99)")
    rules = parser.add_argument_group("a map's rules (by default, those of its kind)")
    rules.add_argument("--slip", type=float, metavar="P", help="the chance of going another way")
    for name in REWARDS:
        rules.add_argument(flag(name), type=float, metavar="R")


def flag(name: str) -> str:
    """Return the flag that stands for a keyword."""
    return "--" + name.replace("_", "-")


def given_rules(args: argparse.Namespace) -> dict[str, Any]:
    """Return the rules of a map that flags set, as keywords."""
    return {name: vars(args)[name] for name in ("slip", *REWARDS) if vars(args)[name] is not None}


def environment(args: argparse.Namespace, **settings: Any) -> ModelEnv:
    """Return the environment that `args.map` names."""
    from rltab.envs.catalogue import make, with_settings
    from rltab.envs.tabular.behaviour import model_of
    from rltab.envs.tabular.model_env import ModelEnv

    settings |= given_rules(args)
    if not os.path.isfile(os.path.join(args.map, "manifest.json")):
        model_of(env := make(args.map, **settings))  # which refuses a continuous state
        return env
    from rltab.api.load import load
    from rltab.core.mdp import MDP

    if not isinstance(saved := load(args.map), MDP):
        raise InputError(
            f"{args.map} holds a {type(saved).__name__}, not a model; save one with "
            "mdp.save(folder) or estimate_model(log).save(folder)"
        )
    return with_settings(ModelEnv(saved), args.map, settings)
