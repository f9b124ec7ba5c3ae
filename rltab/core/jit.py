"""How kernels are compiled."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from rltab.core.cache_folder import cache_for

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a serial loop that releases the GIL, and cache it on disk.

    A kernel checks no bounds. The cache sees changes to the kernel's own file only, so
    whatever it calls must be in that file.
    """
    return _compile(function)


def lean_kernel(function: Function) -> Function:
    """Compile a kernel that allocates nothing, without reference counting.

    Counting references costs several times the arithmetic where a hot loop passes arrays to a
    helper with branches. Kernels that call this one get it inlined.
    """
    return _compile(function, _nrt=False, forceinline=True)


def _compile(function: Function, **options: Any) -> Function:
    options.update(nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    compiled = njit(**options)(function)
    if hasattr(compiled, "enable_caching"):  # it is the plain function under NUMBA_DISABLE_JIT
        with suppress(RuntimeError):  # no folder to cache in, so each process compiles anew
            compiled._cache = cache_for(function, _QuickCache)
    return cast(Function, compiled)


class _QuickCache(FunctionCache):
    """Numba's disk cache, but loading a kernel does not start up the compiler.

    That start imports all of Numba's NumPy support and SciPy's BLAS, which takes as long as
    everything else in a short run. Machine code needs only the runtime.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return super().load_overload(sig, _Unrefreshed(target_context))


class _Unrefreshed:
    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def refresh(self) -> None:
        pass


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
