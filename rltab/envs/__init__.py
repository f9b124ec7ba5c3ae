"""Environments, their exact models and the simulator. `__init__.pyi` lists the names."""

import os
import sys

import lazy_loader

from rltab.envs.gym.registration import register_with_gymnasium

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _is_our_command() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python has yet to find the module, whose name precedes its arguments
        program = sys.orig_argv[-len(sys.argv)]
    return os.path.basename(program).removesuffix(".exe") in ("rltab", "rltab-deep", "rltab_deep")


# Importing Gymnasium would treble the time of `rltab --help`. A command registers when it needs to.
if not _is_our_command():
    register_with_gymnasium()
