"""Output is written beside its destination and then moved into place, whole or not at all."""

import ctypes
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rltab.core.errors import InputError

PathLike = str | os.PathLike[str]
MANIFEST = "manifest.json"


def check_destination(
    path: PathLike, *, overwrite: bool = False, folder: bool = False, marker: str = MANIFEST
) -> Path:
    """Return the absolute path, or refuse it. Call this before long work, to fail early.

    Even with `overwrite`, a folder is replaced only if it holds `marker`, which shows that it
    is earlier output and not someone's documents.
    """
    target = Path(path).expanduser().resolve()
    if not target.exists():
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
        raise InputError(
            f"{path} already exists; choose another name, or replace it with "
            "overwrite=True (--overwrite)"
        )
    return target


@contextmanager
def publish_file(path: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path to write, with the same name. It becomes `path` if the block succeeds."""
    target = check_destination(path, overwrite=overwrite)
    with _staging(target) as staged:
        yield staged
        _flush(staged)
        check_destination(path, overwrite=overwrite)  # it may have appeared meanwhile
        staged.replace(target)


@contextmanager
def publish_folder(
    path: PathLike, *, overwrite: bool = False, marker: str = MANIFEST
) -> Iterator[Path]:
    """Yield an empty folder to fill. It becomes `path` if the block succeeds."""
    target = check_destination(path, overwrite=overwrite, folder=True, marker=marker)
    with _staging(target) as staged:
        staged.mkdir()
        yield staged
        for file in staged.rglob("*"):
            if file.is_file():
                _flush(file)
        check_destination(path, overwrite=overwrite, folder=True, marker=marker)
        if not target.exists():
            staged.rename(target)
        elif not _exchange(staged, target):
            _replace_in_two_steps(staged, target)


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".rltab-staging-", dir=target.parent))
    try:
        yield scratch / target.name
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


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
