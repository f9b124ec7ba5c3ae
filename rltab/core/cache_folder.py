"""Somewhere to keep compiled kernels when neither the install nor the home can be written to."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import config


def cache_for(function: Callable[..., Any], kind: Callable[[Any], Any]) -> Any:
    """Return `kind(function)`, a Numba cache. RuntimeError means that it has nowhere to be."""
    try:
        return kind(function)
    except RuntimeError:
        if (folder := private_folder()) is None:
            raise
    given = config.CACHE_DIR  # type: ignore[attr-defined]
    vars(config)["CACHE_DIR"] = str(folder)  # a cache settles its folder as it is made
    try:
        return kind(function)
    finally:
        vars(config)["CACHE_DIR"] = given


def private_folder() -> Path | None:
    """Return a temporary folder that no other user can fill or swap, since a cache is code."""
    if not hasattr(os, "geteuid"):
        return None
    with suppress(OSError):
        user, parent = os.geteuid(), Path(tempfile.gettempdir())
        folder = parent / f"rltab-kernels-{user}"
        folder.mkdir(0o700, exist_ok=True)
        inner, outer = folder.lstat(), parent.stat()
        is_ours = stat.S_ISDIR(inner.st_mode) and inner.st_uid == user and not inner.st_mode & 0o077
        can_be_renamed = outer.st_mode & 0o022 and not outer.st_mode & stat.S_ISVTX
        if is_ours and outer.st_uid in (0, user) and not can_be_renamed:
            return folder
    return None
