"""Every use of Numba's private parts. pyproject.toml admits only releases that were tested.

Numba's own disk cache watches only a kernel's own file, trusts an index to name the right data,
and raises on a damaged file. This one keeps its folders and files, and mends those three.
"""

import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.cpython.unsafe import numbers

from rltab.core import sources
from rltab.core.cache_folder import cache_for

NO_COUNTING: dict[str, Any] = {"_nrt": False}  # the option that turns off reference counting
COMPILER_LOCK: Any = global_compiler_lock
trailing_zeros: Callable[[Any], int] = numbers.trailing_zeros  # type: ignore[assignment]


def counts_references(function: Any) -> bool:
    """Whether a function was compiled, and without `NO_COUNTING`."""
    return bool(getattr(function, "targetoptions", NO_COUNTING).get("_nrt", True))


def give_cache(compiled: Any, function: Callable[..., Any]) -> None:
    """Keep on disk what a dispatcher or C function compiles."""
    with suppress(RuntimeError):  # no folder to cache in, so each process compiles anew
        compiled._cache = cache_for(function, _KernelCache)


def on_new_types(kernel: Any, provide: Callable[..., Any]) -> None:
    """Have calls that match no machine code go to `provide(kernel, compile, *arguments)`.

    That returns what to call, as `compile(*arguments)` does. Other calls cost no more than before.
    """
    kernel._compile_for_args = partial(provide, kernel, kernel._compile_for_args)


def signature_of(kernel: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(kernel.typeof_pyval, arguments))


def is_cached(kernel: Any, signature: tuple[Any, ...]) -> bool:
    """Whether a kernel's machine code is in this process, or listed in the cache."""
    with COMPILER_LOCK:
        if signature in kernel.overloads:
            return True
        return isinstance(kernel._cache, _KernelCache) and kernel._cache.holds(signature, kernel)


def note_path(kernel: Any) -> Path | None:
    """Return a place for a note, which goes when the kernel's entries do. None without a cache."""
    cache = getattr(kernel, "_cache", None)
    if isinstance(cache, _KernelCache) and cache._open(sources.fingerprint(kernel.__module__)):
        return Path(cache._cache_file._index_path + ".note")
    return None


def start_compiler() -> None:
    """Do now the imports that the first compilation would."""
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()


def cached_cfunc(function: Callable[..., Any], signature: Any, options: dict[str, Any]) -> Any:
    """Return what `numba.cfunc` does, but through our cache."""
    import_module("numba.experimental.function_type")  # which an unrefreshed context lacks
    compiled = CFunc(function, (signature.args, signature.return_type), {}, options)
    give_cache(compiled, function)
    compiled.compile()
    return compiled


class _KernelCache(FunctionCache):
    """A kernel's entries for the source that this process runs, whose fingerprint names them.

    Numba's compiler lock is held around its methods.
    """

    def holds(self, sig: Any, kernel: Any) -> bool:
        if not self._open(sources.fingerprint(self._py_func.__module__)):
            return False
        index = self._cache_file._load_index()
        return bool(index) and self._index_key(sig, kernel.targetctx.codegen()) in index

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if not self._open(sources.fingerprint(self._py_func.__module__)):
            return None
        rtsys.initialize(target_context)
        return super().load_overload(sig, _Unrefreshed(target_context))

    def save_overload(self, sig: Any, data: Any) -> None:
        module = self._py_func.__module__
        if self._open(fingerprint := sources.fingerprint(module, thorough=True)):
            with suppress(OSError):  # a full disk costs only the time to compile again
                if module.partition(".")[0] in sources.WATCHED:  # so the folder is all ours
                    _remove_stale(self.cache_path, self._py_func.__code__.co_filename, fingerprint)
                super().save_overload(sig, data)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # An argument brings its class's methods, from a module that the kernel need not import.
        modules = sorted(set(_class_modules(getattr(sig, "args", sig))))
        return super()._index_key(sig, codegen), tuple(map(sources.fingerprint, modules))

    def _open(self, fingerprint: str | None) -> bool:
        if fingerprint is not None and not isinstance(self._cache_file, _CheckedFiles):
            # Outside the package, only Numba's stamp follows the kernel's own file.
            is_watched = self._py_func.__module__.partition(".")[0] in sources.WATCHED
            own = None if is_watched else self._cache_file._source_stamp
            stamp = fingerprint, own, numba.__version__, np.__version__
            name = f"{self._impl.filename_base}.{fingerprint}"
            self._cache_file = _CheckedFiles(self.cache_path, name, stamp)
        return fingerprint is not None


def _class_modules(kinds: Iterable[Any]) -> Iterator[str]:
    for kind in kinds:
        if isinstance(kind, numba.types.BaseTuple):
            items: Any = kind
            if hasattr(items, "instance_class"):  # a named tuple
                yield items.instance_class.__module__
            yield from _class_modules(items.types)


class _CheckedFiles(IndexDataCacheFile):
    """Data says which entry it is, under a checksum. Whatever is amiss reads as absent.

    The index is written first, so after a full disk or a race it may name another entry's data.
    """

    def save(self, key: Any, data: Any) -> None:
        payload = dumps((self._source_stamp, key, data))
        super().save(key, (zlib.crc32(payload), payload))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # unpickling a damaged file can raise anything
            checksum, payload = super().load(key)
            if zlib.crc32(payload) == checksum:
                stamp, own_key, data = pickle.loads(payload)
                return data if (stamp, own_key) == (self._source_stamp, key) else None
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return dict(super()._load_index())
        return {}


@cache
def _remove_stale(folder: str, source: str, fingerprint: str) -> None:
    """Remove, once in a process, what other versions of a file left, and files that are gone."""
    for file in Path(folder).glob("*.nb[ci]*"):
        owner = Path(source).with_name(file.name.partition(".")[0] + ".py")
        if f".{fingerprint}." not in file.name if owner == Path(source) else not owner.exists():
            with suppress(OSError):
                file.unlink()


class _Unrefreshed:
    """A context that loads a kernel without starting up the compiler.

    That start imports all of Numba's NumPy support and SciPy's BLAS, which takes as long as
    everything else in a short run. Machine code needs only the runtime.
    """

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def refresh(self) -> None:
        pass
