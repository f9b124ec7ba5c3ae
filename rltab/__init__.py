"""Tabular reinforcement learning from logged decisions.

The names in `__init__.pyi` load on first use, so that importing the package costs little.
"""

import lazy_loader

from rltab.core.sources import watch as _watch

_watch(__name__, __file__)

from rltab import envs as envs  # noqa: E402  # registers the environments with Gymnasium
from rltab.api import registry as _registry  # noqa: E402, F401

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
