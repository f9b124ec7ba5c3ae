"""What a run records of itself: its settings, versions, git revision, data hashes and manifest."""

import hashlib
import platform
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import numpy as np

from rltab import __version__
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.experiments.runner.config import as_tables
from rltab.io.store.folder import Writer, file_sha256, writing
from rltab.io.store.publish import PathLike, as_path

PACKAGES = ("numpy", "numba", "scipy")
Data = Mapping[str, PathLike | Log | MDP]


@contextmanager
def recording(
    folder: PathLike, kind: str, config: Any, record: Mapping[str, Any], *, overwrite: bool = False
) -> Iterator[Writer]:
    """Yield the `Writer` of a run's folder, which appears whole, under a manifest.

    Its meta.json holds the resolved `config` and the `record` that `provenance` gave.
    """
    with writing(folder, kind, overwrite=overwrite) as writer:
        writer.meta.update(config=as_tables(config), **record)
        yield writer


def provenance(data: Data, packages: Iterable[str] = ()) -> dict[str, Any]:
    """Describe a run as it starts. `data` names the files, folders, logs or models that it uses."""
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions(packages),
        "platform": f"{platform.system()} {platform.machine()}",
        "git": git_state(),
        "data": {name: {"sha256": sha256_of(source)} for name, source in data.items()},
    }


def versions(packages: Iterable[str] = ()) -> dict[str, str]:
    """Return the versions of Python, rltab, its main libraries and any other `packages`."""
    found = {"python": platform.python_version(), "rltab": __version__}
    for package in (*PACKAGES, *packages):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def git_state() -> dict[str, Any] | None:
    """Return the revision of the repository that the run starts in, and whether it has edits."""

    def git(*words: str) -> str:
        command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *words]
        return subprocess.run(command, capture_output=True, check=True, timeout=20).stdout.decode()

    try:
        edits = git("status", "--porcelain", "--untracked-files=no")
        return {"revision": git("rev-parse", "HEAD").strip(), "dirty": bool(edits)}
    except (OSError, subprocess.SubprocessError, UnicodeError):
        return None


def sha256_of(source: PathLike | Log | MDP) -> str:
    """Hash a file as sha256sum does, a folder by its files, and a log or model by its numbers."""
    digest = hashlib.sha256()
    if isinstance(source, Log | MDP):
        for array in _arrays_of(source):
            digest.update(str(array.shape).encode())
            digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
    elif (path := as_path(source)).is_dir():
        for file in sorted(file for file in path.rglob("*") if file.is_file()):
            digest.update(f"{file_sha256(file)}  {file.relative_to(path).as_posix()}\n".encode())
    else:
        return file_sha256(path)
    return digest.hexdigest()


def _arrays_of(source: Log | MDP) -> list[Any]:
    if isinstance(source, MDP):
        return [*source.outcomes, source.start]
    columns = [source.state, source.action, source.reward, source.next_state, source.terminated]
    optional = [source.propensity, source.given_start]
    return [*columns, source.offsets, *(array for array in optional if array is not None)]
