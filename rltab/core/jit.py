"""How kernels are compiled."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a serial loop that releases the GIL, and cache it on disk.

    A kernel checks no bounds. The cache sees changes to the kernel's own file only, so
    whatever it calls must be in that file.
    """
    try:
        return cast(Function, njit(cache=True, nogil=True, error_model="numpy")(function))
    except RuntimeError:  # no folder to cache in, so each process compiles anew
        return cast(Function, njit(nogil=True, error_model="numpy")(function))


def inline(function: Function) -> Function:
    """Compile a small helper into the kernels that call it."""
    return cast(Function, njit(inline="always", error_model="numpy")(function))


class _Announcer(event.Listener):
    announced = False

    def on_start(self, event: Any) -> None:
        if not self.announced:
            self.announced = True
            print("rltab: compiling kernels; later runs skip this", file=sys.stderr)

    def on_end(self, event: Any) -> None:
        pass


@contextmanager
def announce_compiling() -> Iterator[None]:
    """Say once, on standard error, if a kernel has to be compiled."""
    with event.install_listener("numba:compile", _Announcer()):
        yield
