"""Deep learners on rltab's logs, policies and environments.

The names in `__init__.pyi` load on first use, so importing the package does not import torch.
"""

import lazy_loader

from rltab import __version__ as __version__
from rltab.core.sources import watch as _watch
from rltab_deep.errors import NEEDS_TORCH

_watch(__name__, __file__)

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    try:
        return _load(name)
    except ModuleNotFoundError as error:
        if error.name == "torch":
            raise ModuleNotFoundError(NEEDS_TORCH, name="torch") from None
        raise
