"""Which source a process is running, so that it shares compiled kernels only with its like.

A module's fingerprint covers its own file and every file that it imports, directly or not. Those
hold all the kernels, overloads and constants that its kernels can name.

Modules load on first use, so after an upgrade an open process may hold some old ones and some
new. Each package therefore notes its files as it is imported. Once they are found to differ, the
process has no fingerprint, and neither reads nor writes the cache.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import chain

Stamp = tuple[int, int, int]

IMPORT = rb"\n[ \t]*(?:from +([\w.]+) +import *(\([^)]*|.*)|import +(.*))"


def _stamp(path: str) -> Stamp | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _python_files(folder: str) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py") and not entry.name.startswith("."):
                yield entry.path
            elif "." not in entry.name and entry.name != "__pycache__":
                yield from _python_files(entry.path)


class Package:
    """A package's source files, as they were when it was imported."""

    def __init__(self, name: str, folder: str) -> None:
        self.prefix, self.folder = f"{name}.", folder
        self.stamps = {path: _stamp(path) for path in _python_files(folder)}
        self._has_changed = not self.stamps
        self._checked: dict[str, object] = {}  # each module's spec, which a reload replaces

    def is_unchanged(self, *, thorough: bool) -> bool:
        """Unless `thorough`, look only at the modules that were imported since the last look."""
        paths = chain(self.stamps if thorough else (), self._newly_imported())
        if any(_stamp(path) != self.stamps.get(path, "new") for path in paths):
            self._has_changed = True
        return not self._has_changed

    def path_of(self, module: str) -> str | None:
        base = self.folder + module[len(self.prefix) - 1 :].replace(".", os.sep)
        for path in f"{base}.py", f"{base}{os.sep}__init__.py":
            if path in self.stamps:
                return path
        return None

    def modules(self) -> list[str]:
        names = (os.path.relpath(path, self.folder)[:-3] for path in self.stamps)
        return [self.prefix + name.replace(os.sep, ".") for name in names]

    def read(self, path: str) -> bytes:
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            text = file.readall()
            if _stamp(path) == self.stamps[path]:
                return text
        self._has_changed = True
        return b""

    def _newly_imported(self) -> Iterator[str]:
        for name, module in sys.modules.copy().items():
            spec = getattr(module, "__spec__", None) if name.startswith(self.prefix) else None
            if spec is not None and spec.origin and self._checked.get(name) is not spec:
                yield spec.origin
                self._checked[name] = spec


WATCHED: dict[str, Package] = {}


def watch(name: str, file: str) -> None:
    """Note a package's files. Its `__init__.py`, which is `file`, calls this before all else."""
    WATCHED.setdefault(name, Package(name, os.path.dirname(file)))


def fingerprint(module: str, *, thorough: bool = False) -> str | None:
    """Return a hash of what a module's kernels are made from, or None once any file has changed.

    For a module outside the packages, that is all of rltab.
    """
    digest = _digest(module)
    is_current = WATCHED and all(p.is_unchanged(thorough=thorough) for p in WATCHED.values())
    return digest if is_current else None


def dependencies(module: str) -> set[str]:
    """Return a module and all that it imports from the packages, directly or not."""
    waiting = [module] if _path_of(module) else WATCHED["rltab"].modules() if WATCHED else []
    found: set[str] = set()
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += _summary(name)[1]
    return found


def text(module: str) -> bytes:
    """Return a module's source as it was imported, or nothing if its file has changed."""
    package = WATCHED[module.partition(".")[0]]
    return package.read(package.path_of(module) or "")


@cache
def _digest(module: str) -> str:
    from hashlib import sha256  # here, since `rltab --help` has no use for it

    parts = (name.encode() + _summary(name)[0] for name in sorted(dependencies(module)))
    return sha256(b"".join(parts)).hexdigest()[:16]


@cache
def _summary(module: str) -> tuple[bytes, list[str]]:
    """Return a hash of a module's file, and the modules of the packages that it imports."""
    from hashlib import sha256

    package, source_text = WATCHED[module.partition(".")[0]], text(module)
    imported: list[str] = []
    for source, names, plain in re.findall(IMPORT, b"\n" + source_text):
        if source.startswith(b"."):
            imported += package.modules()
        elif (source or plain).startswith(b"rltab") or b" rltab" in plain:
            words = re.findall(r"[\w.]+", re.sub(r"#.*|\bas +\w+", "", (names or plain).decode()))
            for word in words:
                imported += _providers(source.decode(), word)
    return sha256(source_text).digest(), imported


def _providers(source: str, name: str) -> list[str]:
    """Return the modules that `from source import name`, or else `import name`, may draw on."""
    package = WATCHED.get((source or name).partition(".")[0])
    if package is None:
        return []
    for module in (source, f"{source}.{name}") if source else ():
        if (path := package.path_of(module)) and not path.endswith("__init__.py"):
            return [module]
    return package.modules()  # a package's names load lazily, from anywhere in it


def _path_of(module: str) -> str | None:
    package = WATCHED.get(module.partition(".")[0])
    return package.path_of(module) if package else None
