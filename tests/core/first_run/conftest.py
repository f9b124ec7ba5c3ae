import importlib
import uuid

import pytest
from numba import config

from rltab.core import sources

HEADER = """
import math
import numpy as np
from rltab.core.arrays import signed, unsigned
from rltab.core.jit import kernel, vector_kernel
"""


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    """Return what makes a module from source, in a watched package with an empty cache."""

    def make(source):
        name = f"rltab_{uuid.uuid4().hex}"
        (folder := tmp_path / name).mkdir()
        (folder / "loops.py").write_text(HEADER + source)
        (folder / "__init__.py").write_text(
            "from rltab.core.sources import watch\nwatch(__name__, __file__)"
        )
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module(f"{name}.loops")

    monkeypatch.setattr(sources, "WATCHED", dict(sources.WATCHED))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))
    return make
