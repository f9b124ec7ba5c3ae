"""Which source a process is running, so that it shares compiled kernels only with its like.

Modules load on first use, so after an upgrade an open process may hold some old ones and some
new. Each package therefore notes its files as it is imported. Once they are found to differ, the
process has no fingerprint, and neither reads nor writes the cache.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

Stamp = tuple[int, int, int]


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
        self.has_changed = not self.stamps
        self._digest = b""
        self._checked: dict[str, object] = {}  # each module's spec, which a reload replaces

    def digest(self, *, thorough: bool) -> bytes | None:
        """Return a hash of the files' names and contents, or None once they have changed.

        Unless `thorough`, it looks only at the modules that were imported since it last looked.
        """
        is_first, digest = not self._digest, self._digest or self._read()
        paths = chain(self.stamps if thorough or is_first else (), self._newly_imported())
        if any(_stamp(path) != self.stamps.get(path, "new") for path in paths):
            self.has_changed = True
        self._digest = digest
        return None if self.has_changed else digest

    def _read(self) -> bytes:
        import hashlib  # here, since `rltab --help` has no use for it

        digest = hashlib.sha256()
        for path in sorted(self.stamps):
            try:
                with open(path, "rb", buffering=0) as file:
                    digest.update(repr(path.removeprefix(self.folder)).encode() + file.readall())
            except OSError:
                self.has_changed = True
        return digest.digest()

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
    """Return a hash of rltab and of the module's own package, or None if either has changed."""
    names = sorted({"rltab", module.partition(".")[0]} & set(WATCHED))
    digests = [WATCHED[name].digest(thorough=thorough) for name in names]
    if not digests or None in digests:
        return None
    return "".join(digest.hex()[:16] for digest in digests if digest)
