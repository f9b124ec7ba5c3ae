"""How kernels are compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from numba import njit
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import is_jitted

from rltab.core.errors import InputError
from rltab.core.first_run.pacing import provide
from rltab.core.numba_internals import NO_COUNTING, cached_cfunc, give_cache, on_new_types

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
LEAN_OPTIONS = {**OPTIONS, **NO_COUNTING, "forceinline": True}


def kernel(function: Function) -> Function:
    """Compile a serial loop that releases the GIL, and cache it on disk.

    A kernel checks no bounds. It may use other files' kernels and constants, since a change to
    any file that its own imports, directly or not, renews its cache.

    In a first run it may be run uncompiled, with integers that do not wrap around. One that relies
    on wrapping must cast each such result, as in `np.uint32(a * b)`, or be a `vector_kernel`.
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
    options = {**OPTIONS, **NO_COUNTING, "fastmath": {"reassoc", "contract"}}
    return _cached(njit(**options)(function))


def pointer(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a lean function that kernels can be handed, without being compiled anew for it."""
    return cached_cfunc(function, signature, {"error_model": "numpy", **NO_COUNTING})


def _cached(compiled: Any) -> Any:
    if is_jitted(compiled):  # it is the plain function under NUMBA_DISABLE_JIT
        give_cache(compiled, compiled.py_func)
        on_new_types(compiled, provide)
    return compiled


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
