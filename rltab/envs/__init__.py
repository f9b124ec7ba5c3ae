"""Environments, their exact models and the simulator. `__init__.pyi` lists the names."""

import lazy_loader

from rltab.envs.gym.registration import register_with_gymnasium

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_with_gymnasium()
