"""How kernels are compiled."""

import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from inspect import isfunction
from typing import Any, TypeVar

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.core.runtime import rtsys
from numba.extending import is_jitted

from rltab.core.cache_folder import cache_for
from rltab.core.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
LEAN_OPTIONS = {**OPTIONS, "_nrt": False, "forceinline": True}


def kernel(function: Function) -> Function:
    """Compile a serial loop that releases the GIL, and cache it on disk.

    A kernel checks no bounds. It may call kernels of other files, if it imports them by name.
    """
    return _cached(njit(**OPTIONS)(function))


def lean_kernel(function: Function) -> Function:
    """Compile a kernel that allocates nothing, without reference counting.

    Counting references costs several times the arithmetic where a hot loop passes arrays to a
    helper with branches. Kernels that call this one get it inlined.
    """
    return _cached(njit(**LEAN_OPTIONS)(function))


def vector_kernel(function: Function) -> Function:
    """Compile a lean kernel whose sums may be taken in any order, so that they vectorise."""
    options = {**OPTIONS, "_nrt": False, "fastmath": {"reassoc", "contract"}}
    return _cached(njit(**options)(function))


def pointer(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a lean function that kernels can be handed, without being compiled anew for it."""
    import_module("numba.experimental.function_type")  # the type of a pointer; see _QuickCache
    options = {"error_model": "numpy", "_nrt": False}
    compiled = CFunc(function, (signature.args, signature.return_type), {}, options)
    _give_cache(compiled, function)
    compiled.compile()
    return compiled


def _cached(compiled: Any) -> Any:
    if is_jitted(compiled):  # it is the plain function under NUMBA_DISABLE_JIT
        _give_cache(compiled, compiled.py_func)
    return compiled


def _give_cache(compiled: Any, function: Callable[..., Any]) -> None:
    with suppress(RuntimeError):  # no folder to cache in, so each process compiles anew
        compiled._cache = cache_for(function, _QuickCache)


class _QuickCache(FunctionCache):
    """Numba's disk cache, but loading a kernel does not start up the compiler.

    That start imports all of Numba's NumPy support and SciPy's BLAS, which takes as long as
    everything else in a short run. Machine code needs only the runtime.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return super().load_overload(sig, _Unrefreshed(target_context))

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only the time to compile again
            super().save_overload(sig, data)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Numba itself watches the kernel's own file, and misses a change to what it calls.
        return super()._index_key(sig, codegen), _borrowed_sources(self._py_func.__module__)


@cache
def _borrowed_sources(module: str) -> tuple[int, ...]:
    """Return checksums of the files whose kernels and named tuples a module can reach."""
    found, queue = {module}, [module]
    while queue:
        for value in list(vars(sys.modules[queue.pop()]).values()):
            is_tuple = isinstance(value, type) and issubclass(value, tuple)
            if is_tuple or is_jitted(value) or (isfunction(value) and hasattr(value, "is_kernel")):
                home = value.__module__
                if home.startswith("rltab.") and home not in found:
                    found.add(home)
                    queue.append(home)
    return tuple(_checksum(name) for name in sorted(found - {module}))


@cache
def _checksum(module: str) -> int:
    spec: Any = sys.modules[module].__spec__
    return zlib.crc32(spec.loader.get_data(spec.origin))


class _Unrefreshed:
    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def refresh(self) -> None:
        pass


@contextmanager
def compiling(what: str, form: str) -> Iterator[None]:
    """Report a user's function that does not compile, with the `form` that it must have."""
    try:
        yield
    except (NumbaError, UnsupportedBytecodeError, TypeError) as error:
        lines = [line for line in str(error).splitlines() if line.strip()]
        raise InputError(
            f"Numba cannot compile {what}. {form}, and any function of yours that it calls needs "
            "@numba.njit. Numba says:\n" + "\n".join(lines[:8])
        ) from None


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
