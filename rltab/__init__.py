"""Tabular reinforcement learning from logged decisions.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rltab import envs as envs  # light, and registers the environments with Gymnasium

__version__ = "0.1.0"

if TYPE_CHECKING:
    from rltab.api.fit import fit as fit
    from rltab.api.lcb import lcb_vi as lcb_vi
    from rltab.api.load import load as load
    from rltab.api.partitioned import estimate_model as estimate_model
    from rltab.core.errors import ConvergenceError as ConvergenceError
    from rltab.core.errors import InfiniteValueError as InfiniteValueError
    from rltab.core.errors import InputError as InputError
    from rltab.core.errors import RltabError as RltabError
    from rltab.core.estimated import EstimatedMDP as EstimatedMDP
    from rltab.core.labels import Labels as Labels
    from rltab.core.log import Log as Log
    from rltab.core.mdp import MDP as MDP
    from rltab.core.policy import Policy as Policy
    from rltab.core.solution import Solution as Solution
    from rltab.core.threads import set_threads as set_threads
    from rltab.envs.simulator import simulate as simulate
    from rltab.experiments.sweeping import sweep as sweep
    from rltab.io.policy_table import read_policy as read_policy
    from rltab.io.read import read_log as read_log
    from rltab.io.write import write_log as write_log
    from rltab.offline.inspection import inspect as inspect
    from rltab.offline.result import Fit as Fit
    from rltab.ope.doubly_robust import doubly_robust as doubly_robust
    from rltab.ope.estimate import Estimate as Estimate
    from rltab.ope.evaluate import evaluate as evaluate
    from rltab.planning.backup import bellman as bellman
    from rltab.planning.evaluation import evaluate_policy as evaluate_policy
    from rltab.planning.evaluation import occupancy as occupancy
    from rltab.planning.exact import modified_policy_iteration as modified_policy_iteration
    from rltab.planning.exact import policy_iteration as policy_iteration
    from rltab.planning.exact import solve as solve
    from rltab.planning.exact import value_iteration as value_iteration
    from rltab.planning.spibb import behaviour_cloning as behaviour_cloning
    from rltab.planning.spibb import spibb as spibb

_HOMES = {
    "fit": "api.fit",
    "lcb_vi": "api.lcb",
    "load": "api.load",
    "estimate_model": "api.partitioned",
    "ConvergenceError": "core.errors",
    "InfiniteValueError": "core.errors",
    "InputError": "core.errors",
    "RltabError": "core.errors",
    "EstimatedMDP": "core.estimated",
    "Labels": "core.labels",
    "Log": "core.log",
    "MDP": "core.mdp",
    "Policy": "core.policy",
    "Solution": "core.solution",
    "set_threads": "core.threads",
    "simulate": "envs.simulator",
    "sweep": "experiments.sweeping",
    "read_policy": "io.policy_table",
    "read_log": "io.read",
    "write_log": "io.write",
    "inspect": "offline.inspection",
    "Fit": "offline.result",
    "doubly_robust": "ope.doubly_robust",
    "Estimate": "ope.estimate",
    "evaluate": "ope.evaluate",
    "bellman": "planning.backup",
    "evaluate_policy": "planning.evaluation",
    "occupancy": "planning.evaluation",
    "modified_policy_iteration": "planning.exact",
    "policy_iteration": "planning.exact",
    "solve": "planning.exact",
    "value_iteration": "planning.exact",
    "behaviour_cloning": "planning.spibb",
    "spibb": "planning.spibb",
}

__all__ = sorted([*_HOMES, "envs"])


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rltab' has no attribute {name!r}")
    found = globals()[name] = getattr(import_module(f"rltab.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return __all__
