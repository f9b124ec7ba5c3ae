"""Output is written beside its destination and then moved into place, whole or not at all."""

import ctypes
import errno
import os
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import cast

from rltab.core.errors import InputError

PathLike = str | os.PathLike[str]
MANIFEST = "manifest.json"
TRIALS_MARKER = "curve_sums.npy"
LOCK = ".rltab-lock"
# What file managers, editors and our own killed writes leave in a folder. It is nobody's work.
_LITTER = re.compile(
    r"(^|/)(\.DS_Store$|Thumbs\.db$|desktop\.ini$"
    r"|\._|\.~lock\.|\.ipynb_checkpoints(/|$)|\.rltab-staging-|\.rltab-lock$)"
)


class TakenError(InputError):
    """The destination exists, and replacing it was not asked for."""


def as_path(given: object) -> Path:
    """Return a path with its ~ expanded. One that names no user, as in ~$log.xlsx, stays."""
    with suppress(TypeError, ValueError):
        if b"\0" not in os.fsencode(name := os.path.expanduser(cast(PathLike, given))):
            return Path(name)
    raise InputError(f"{given!r:.80} is not a path; give the name of a file or folder")


def _real(path: PathLike) -> Path:
    return Path(os.path.realpath(as_path(path)))


def spare_inputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuse an output that is an input, holds one, or is a file of one.

    Call this before `check_destination`, which would recommend overwriting it.
    """
    inputs = [path for given in inputs for path in (given if isinstance(given, list) else [given])]
    for out, given in product(filter(None, outputs), filter(None, inputs)):
        target, source = _real(out), _real(given)
        if not (os.path.exists(target) and os.path.exists(source)):
            continue
        holds = any(map(target.samefile, (source, *source.parents)))
        if holds or (target.is_file() and source.samefile(target.parent)):
            raise InputError(f"writing {out} would destroy the input {given}; choose another name")


def check_destination(
    path: PathLike, *, overwrite: bool = False, folder: bool = False, marker: str = MANIFEST
) -> Path:
    """Return the absolute path, or refuse it. Call this before long work, to fail early.

    Even with `overwrite`, a folder is replaced only if it holds `marker`, which shows that it
    is earlier output and not someone's documents.
    """
    target = _real(path)
    for parent in target.parents:
        if os.path.isfile(parent / MANIFEST) and os.path.isfile(parent / TRIALS_MARKER):
            raise InputError(
                f"{path} lies inside a folder of trials, which could then not be extended; "
                f"put it beside that folder, as {parent}-{target.name}"
            )
    if not target.exists():
        if not (nearest := next(p for p in target.parents if p.exists())).is_dir():
            raise InputError(f"{nearest} is not a folder, so it cannot hold {path}; choose another")
        return target
    if not (target.is_dir() if folder else target.is_file()):
        raise InputError(f"{path} is not a {'folder' if folder else 'file'}; choose another name")
    if folder and target == Path.cwd():
        raise InputError(f"{path} is the current folder; name a new folder inside it")
    if folder and not any(target.iterdir()):
        return target
    if folder and not (target / marker).is_file():
        raise InputError(f"{path} holds files that rltab did not write; choose another folder")
    if not overwrite:
        raise TakenError(
            f"{path} already exists; choose another name, or replace it with "
            "overwrite=True (--overwrite)"
        )
    return target


def files_under(folder: Path) -> list[str]:
    """Return the paths of a folder's files at any depth, relative to it and sorted."""
    return sorted(f.relative_to(folder).as_posix() for f in folder.rglob("*") if f.is_file())


def refuse_added(path: PathLike, ours: Container[str]) -> None:
    """Refuse a folder to which files, links or empty folders were added, and would be lost."""
    folder = as_path(path)
    for entry in sorted(folder.rglob("*")):
        name = entry.relative_to(folder).as_posix()
        is_ours = any(entry.iterdir()) if entry.is_dir() else name in ours
        if (entry.is_symlink() or not is_ours) and not _LITTER.search(name):
            raise InputError(
                f"{path} holds {name}, which rltab did not write or cannot account for; "
                "move it out, or choose another folder"
            )


@contextmanager
def publish_file(path: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path to write, with the same name. It becomes `path` if the block succeeds."""
    target = check_destination(path, overwrite=overwrite)
    with _staging(target, path) as staged:
        yield staged
        _flush(staged)
        try:
            os.link(staged, target)  # unlike a rename, it fails if another run got there first
        except OSError:  # or if this file system has no links
            check_destination(path, overwrite=overwrite)
            _keep_access(target, staged)
            staged.replace(target)


@contextmanager
def publish_folder(
    path: PathLike, *, overwrite: bool = False, marker: str = MANIFEST
) -> Iterator[Path]:
    """Yield an empty folder to fill. It becomes `path` if the block succeeds."""
    target = check_destination(path, overwrite=overwrite, folder=True, marker=marker)
    with _staging(target, path) as staged:
        staged.mkdir()
        yield staged
        for name in files_under(staged):
            _flush(staged / name)
        _keep_access(target, staged)
        try:
            staged.rename(target)  # it fails if anything is there, even since a moment ago
        except OSError:
            check_destination(path, overwrite=overwrite, folder=True, marker=marker)
            if not _exchange(staged, target):
                _replace_in_two_steps(staged, target)


@contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """Keep out other runs that read `folder`, add to it and save it again, where locks exist."""
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        with suppress(NotImplementedError, OSError):
            # Beside the folder, which itself gets replaced, and open to colleagues who share it.
            stack.enter_context(FileLock(folder.parent / LOCK, mode=0o666))
        yield


@contextmanager
def _staging(target: Path, name: PathLike) -> Iterator[Path]:
    scratch = target.parent / f".rltab-staging-{secrets.token_hex(8)}"
    try:
        # Not mkdtemp: on Windows its owner-only ACL would move out with what is staged. Closing
        # the folder with chmod sets no ACL, and keeps the group that a shared folder hands down.
        scratch.mkdir(parents=True)
        try:
            with suppress(OSError):
                scratch.chmod(stat.S_IMODE(scratch.stat().st_mode) & ~0o077)
            yield scratch / target.name
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        if error.filename and ".rltab-staging-" not in str(error.filename):
            raise
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise OSError(error.errno or errno.EIO, reason, os.fspath(name)) from error


def _keep_access(old: Path, new: Path) -> None:
    """What its owner had closed to others stays closed."""
    with suppress(OSError):
        new.chmod(stat.S_IMODE(old.stat().st_mode))


def _flush(file: Path) -> None:
    with file.open("rb+") as handle:
        os.fsync(handle.fileno())


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    if sys.platform == "win32":
        return False
    libc, one, other = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    here, swap = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS
    if hasattr(libc, "renameat2"):
        return bool(libc.renameat2(here, one, here, other, swap) == 0)
    return hasattr(libc, "renamex_np") and libc.renamex_np(one, other, swap) == 0


def _replace_in_two_steps(staged: Path, target: Path) -> None:
    """A kill between the steps leaves the old folder whole, under a name that says so."""
    previous = target.with_name(f"{target.name}.previous-{os.getpid()}")
    target.rename(previous)
    try:
        staged.rename(target)
    except BaseException:
        previous.rename(target)
        raise
    shutil.rmtree(previous, ignore_errors=True)
