"""Sweeps and studies, and the machinery that makes a run survive. Names load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rltab.experiments.stored_sweep import load_study as load_study
    from rltab.experiments.study import bench as bench
    from rltab.experiments.sweep_result import Study as Study
    from rltab.experiments.sweep_result import Sweep as Sweep
    from rltab.experiments.sweeping import sweep as sweep

_HOMES = {
    "load_study": "stored_sweep",
    "bench": "study",
    "Study": "sweep_result",
    "Sweep": "sweep_result",
    "sweep": "sweeping",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rltab.experiments' has no attribute {name!r}")
    return getattr(import_module(f"rltab.experiments.{_HOMES[name]}"), name)
