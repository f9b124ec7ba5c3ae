"""Deep learners on rltab's logs, policies and environments.

Names load on first use, so importing the package does not import torch.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from rltab import __version__ as __version__
from rltab_deep.errors import NEEDS_TORCH
from rltab_deep.errors import DivergenceError as DivergenceError

if TYPE_CHECKING:
    from rltab_deep.loading import load as load
    from rltab_deep.offline.comparison import Comparison as Comparison
    from rltab_deep.offline.comparison import benchmark as benchmark
    from rltab_deep.offline.trained import Trained as Trained
    from rltab_deep.offline.training import train as train
    from rltab_deep.online.agent import Agent as Agent
    from rltab_deep.online.agent import train_online as train_online

_HOMES = {
    "load": "loading",
    "Comparison": "offline.comparison",
    "benchmark": "offline.comparison",
    "Trained": "offline.trained",
    "train": "offline.training",
    "Agent": "online.agent",
    "train_online": "online.agent",
}

__all__ = sorted([*_HOMES, "DivergenceError"])


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rltab_deep' has no attribute {name!r}")
    if find_spec("torch") is None:
        raise ModuleNotFoundError(NEEDS_TORCH, name="torch")
    return getattr(import_module(f"rltab_deep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
