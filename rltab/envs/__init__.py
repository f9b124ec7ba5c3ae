"""Environments, their exact models and the simulator.

Names load on first use, so that simulating needs neither Gymnasium nor a plotting library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rltab.envs.registration import register_with_gymnasium

if TYPE_CHECKING:
    from rltab.envs import models as models
    from rltab.envs.behaviour import epsilon_greedy as epsilon_greedy
    from rltab.envs.catalogue import make as make
    from rltab.envs.collecting import collect as collect
    from rltab.envs.datasets import lake_of_dataset as lake_of_dataset
    from rltab.envs.datasets import write_lake_datasets as write_lake_datasets
    from rltab.envs.model_env import ModelEnv as ModelEnv
    from rltab.envs.simulator import simulate as simulate
    from rltab.envs.statistics import PolicyStatistics as PolicyStatistics
    from rltab.envs.statistics import policy_statistics as policy_statistics
    from rltab.envs.tables import from_gymnasium as from_gymnasium
    from rltab.envs.vector import VectorEnv as VectorEnv
    from rltab.envs.worlds import CliffWalking as CliffWalking
    from rltab.envs.worlds import FrozenLake as FrozenLake
    from rltab.envs.worlds import GridWorld as GridWorld
    from rltab.envs.worlds import Maze as Maze

_HOMES = {
    "epsilon_greedy": "behaviour",
    "make": "catalogue",
    "collect": "collecting",
    "lake_of_dataset": "datasets",
    "write_lake_datasets": "datasets",
    "ModelEnv": "model_env",
    "simulate": "simulator",
    "PolicyStatistics": "statistics",
    "policy_statistics": "statistics",
    "from_gymnasium": "tables",
    "VectorEnv": "vector",
    "CliffWalking": "worlds",
    "FrozenLake": "worlds",
    "GridWorld": "worlds",
    "Maze": "worlds",
}

__all__ = sorted([*_HOMES, "models"])


def __getattr__(name: str) -> Any:
    if name == "models":
        return import_module("rltab.envs.models")
    if name not in _HOMES:
        raise AttributeError(f"module 'rltab.envs' has no attribute {name!r}")
    return getattr(import_module(f"rltab.envs.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


register_with_gymnasium()
