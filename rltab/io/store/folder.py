"""Stored folders: JSON and NumPy arrays under a manifest of checksums. No pickle."""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from types import NoneType
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from rltab import __version__
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.core.limits import check_pairs
from rltab.io.store.publish import (
    MANIFEST,
    PathLike,
    as_path,
    check_destination,
    files_under,
    publish_file,
    publish_folder,
    refuse_added,
)

FORMAT, VERSION = "rltab", 2
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # which JSON can spell, but no encoding can
META = "meta.json"
POLICY_TABLE = "policy.csv"
_FOR_PROGRAMS = (".json", ".npy", ".npz", ".pt")  # a change to these is damage, not an edit
_INPUT_KINDS = ("log", "model", "policy", "trials")  # what results are worked out from
_inputs: set[tuple[Path, tuple[int, int]]] = set()  # the saves that this process has read so
# What Python and NumPy raise when contents are not as expected. A .npy header is Python text.
COMPLAINTS = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, EOFError),
    *(RecursionError, SyntaxError, TokenError, FileNotFoundError),
)


@dataclass
class Writer:
    """A folder being filled. Any file put in `path` enters the manifest."""

    path: Path
    meta: dict[str, Any] = field(default_factory=dict)
    version: int = 1  # the earliest format whose readers would not be misled

    def array(self, name: str, array: NDArray[Any] | None) -> None:
        if array is not None:
            stored = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
            # Not np.save, which stays silent if the disk has no room for an array's last bytes.
            with (self.path / f"{name}.npy").open("wb") as file:
                npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(stored))
                file.write(stored.reshape(-1).view(np.uint8).data)

    def labels(self, name: str, labels: Labels) -> None:
        _write_json(self.path / f"{name}.json", labels_to_json(labels), indent=None)


@dataclass
class Reader:
    """A folder whose files match their checksums. What they hold still needs checking."""

    path: Path
    kind: str
    meta: dict[str, Any]
    files: frozenset[str]
    stamp: tuple[int, int]  # which manifest that was

    def has(self, name: str) -> bool:
        return bool({name, f"{name}.npy", f"{name}.json"} & self.files)

    def array(self, name: str, dtype: DTypeLike) -> NDArray[Any]:
        """Return a copy of an array, which must be of this type."""
        with (file := self._file(f"{name}.npy")).open("rb") as handle:
            version = npy.read_magic(handle)
            read_header = npy.read_array_header_1_0 if version[0] < 2 else npy.read_array_header_2_0
            shape, _, found = read_header(handle)
            # The header first, so that one that claims too much allocates nothing.
            fits = math.prod(shape) * found.itemsize <= file.stat().st_size - handle.tell()
            if not fits or not np.can_cast(found, dtype, "equiv"):
                raise ValueError(f"{name}.npy is {found} {shape}, not as expected")
            handle.seek(0)
            stored = npy.read_array(handle, allow_pickle=False)
        if found.kind == "b":  # a kernel may count on a true being exactly 1
            stored = stored.view(np.uint8) != 0
        return np.asarray(stored, dtype, order="C")

    def labels(self, name: str, *, distinct: bool = True) -> Labels:
        return labels_from_json(_read_json(self._file(f"{name}.json")), distinct=distinct)

    def _file(self, name: str) -> Path:
        if name not in self.files:
            raise ValueError(f"it has no {name}")
        return self.path / name

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Report any complaint about the contents as damage, unless they were replaced."""
        try:
            with as_damage(self.path):
                yield
        finally:
            if _stamp(self.path) != self.stamp:
                raise InputError(f"{self.path} was saved anew while it was read; try again")


@contextmanager
def as_damage(path: Path) -> Iterator[None]:
    """Report any complaint raised in the block as damage to the folder."""
    try:
        yield
    except DamagedError:
        raise
    except COMPLAINTS as error:
        what = f"{error} is missing" if isinstance(error, KeyError) else error
        raise DamagedError(path, str(what)) from None


class DamagedError(InputError):
    """A stored folder or file, and what is wrong with it."""

    def __str__(self) -> str:
        return f"{self.args[0]} is damaged: {self.args[1]}. Restore it from a copy or save it again"


def check_folder(folder: PathLike, *, overwrite: bool = False, kind: str | None = None) -> Path:
    """Refuse a destination now that saving a folder of this `kind` would refuse later."""
    target = check_destination(folder, overwrite=overwrite, folder=True)
    if (target / MANIFEST).exists():
        stamp = _stamp(target)
        manifest: dict[str, Any] = {"files": {}, "kind": kind}
        with suppress(InputError):
            manifest = _manifest(target)
        try:
            refuse_added(folder, {MANIFEST, *files} if (files := manifest["files"]) else ())
            _refuse_edited(as_path(folder), files)
        except (InputError, FileNotFoundError):
            if _stamp(target) == stamp:  # or else they are another run's files
                raise
        if kind not in (None, manifest["kind"]) and (target, stamp) in _inputs:
            raise InputError(
                f"saving a {kind} as {folder} would destroy the {manifest['kind']} that was read "
                "from there as an input; choose another name"
            )
    return target


def _refuse_edited(folder: Path, files: Any) -> None:
    for name, entry in files.items():
        if not name.endswith(_FOR_PROGRAMS) and _differs(folder / name, entry):
            raise InputError(
                f"{folder / name} was edited after it was saved, and would be lost; move it out "
                "or delete it, or choose another folder"
            )


def note_input(path: Path) -> None:
    """Keep other kinds from replacing a stored folder, or the one that a file lies in."""
    real = Path(os.path.realpath(path))
    if any(stamp := _stamp(folder := real if os.path.isdir(real) else real.parent)):
        _inputs.add((folder, stamp))


@contextmanager
def writing(folder: PathLike, kind: str, *, overwrite: bool = False) -> Iterator[Writer]:
    """Yield a `Writer`. The folder appears, whole, if the block succeeds."""
    check_folder(folder, overwrite=overwrite, kind=kind)
    with publish_folder(folder, overwrite=overwrite) as staged:
        writer = Writer(staged)
        yield writer
        _write_json(staged / META, writer.meta)
        manifest = {
            "format": FORMAT,
            "version": writer.version,
            "kind": kind,
            "written_by": f"rltab {__version__}",
            "files": {name: {"sha256": file_sha256(staged / name)} for name in files_under(staged)},
        }
        _write_json(staged / MANIFEST, manifest)
        check_folder(folder, overwrite=overwrite, kind=kind)  # it may have changed meanwhile


def reading(folder: PathLike, *, ignore_edits: bool = False) -> Reader:
    """Check a folder's version and every checksum."""
    path = as_path(folder)
    stamp, manifest = _stamp(path), _manifest(path)
    reader = Reader(path, manifest["kind"], {}, frozenset(manifest["files"]), stamp)
    with reader.checking():
        for name, entry in manifest["files"].items():
            if name != POLICY_TABLE or not ignore_edits:
                if not os.path.isfile(path / name):
                    raise ValueError(f"{name} is missing")
                if name != POLICY_TABLE and file_sha256(path / name) != entry["sha256"]:
                    raise ValueError(f"{name} does not match its checksum")
        reader.meta = dict(_read_json(reader._file(META)))
        is_edited = not ignore_edits and was_edited(path, POLICY_TABLE)
    if is_edited:
        raise InputError(
            f"{path / POLICY_TABLE} was edited or damaged after it was saved: its checksum "
            "differs. Give that file to read_policy for the policy as it is now, or use "
            "load(folder, ignore_edits=True) for what was saved"
        )
    if reader.kind in _INPUT_KINDS:
        note_input(path)
    return reader


def _stamp(folder: Path) -> tuple[int, int]:
    try:
        found = (folder / MANIFEST).stat()
    except OSError:
        return 0, 0
    return found.st_ino, found.st_mtime_ns


def was_edited(folder: Path, name: str) -> bool:
    """Whether a file that a folder's manifest lists is there, but not as it was saved."""
    return _differs(folder / name, _manifest(folder)["files"].get(name))


def _differs(file: Path, entry: Any) -> bool:
    return bool(entry) and file.is_file() and file_sha256(file) != entry["sha256"]


def update_checksums(folder: Path, names: Iterable[str]) -> None:
    """Enter files that rltab has made again into their folder's manifest."""
    manifest = _manifest(folder)
    manifest["files"] |= {name: {"sha256": file_sha256(folder / name)} for name in names}
    with publish_file(folder / MANIFEST, overwrite=True) as staged:
        _write_json(staged, manifest)


def _manifest(path: Path) -> dict[str, Any]:
    if not (path / MANIFEST).is_file():
        problem = f"it has no {MANIFEST}" if path.exists() else "there is no such folder"
        raise InputError(f"{path} is not a folder that rltab saved: {problem}")
    try:
        manifest: dict[str, Any] = _read_json(path / MANIFEST)
        ours, version = manifest["format"] == FORMAT, manifest["version"]
        if ours and version > VERSION:
            raise InputError(
                f"{path} is in format version {version}, newer than the {VERSION} that rltab "
                f"{__version__} reads; upgrade rltab"
            )
        sound = isinstance(manifest["kind"], str) and all(
            isinstance(entry["sha256"], str) and not (Path(name).anchor or ".." in Path(name).parts)
            for name, entry in manifest["files"].items()
        )
    except InputError:
        raise
    except COMPLAINTS:
        ours = sound = False
    if not (ours and sound):
        raise DamagedError(path, f"{MANIFEST} is not one that rltab wrote")
    return manifest


def file_sha256(file: Path) -> str:
    """Return a file's SHA-256 in hexadecimal."""
    with file.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def _write_json(file: Path, value: Any, indent: int | None = 1) -> None:
    file.write_text(json.dumps(_strict(value), indent=indent, allow_nan=False) + "\n", "utf-8")


def _strict(value: Any) -> Any:
    """JSON has no infinity, so one is written as {"float": "inf"}."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, dict):
        return {name: _strict(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) in (int, str) else _strict(item) for item in value]
    return value


def _read_json(file: Path) -> Any:
    def restore(item: dict[str, Any]) -> Any:
        return float(item["float"]) if list(item) == ["float"] else item

    return json.loads(file.read_bytes(), object_hook=restore)


def storable_ids(ids: NDArray[Any]) -> NDArray[Any]:
    """JSON has no times, bytes or other objects, so such ids are kept as text."""
    if ids.dtype.kind != "O":
        return ids.astype(str) if ids.dtype.kind in "MmS" else ids
    kept = (str, int, float, tuple, np.number, NoneType)
    return np.fromiter((id if isinstance(id, kept) else str(id) for id in ids), object, len(ids))


def labels_to_json(labels: Labels) -> dict[str, Any]:
    """Return labels as docs/reference/stored-formats.md lays them out."""
    if labels.is_range:
        return {"name": labels.names[0], "count": len(labels)}
    columns = labels.columns().items()
    return {"columns": [{"name": n, "labels": list(map(_plain, c.tolist()))} for n, c in columns]}


def _plain(label: Any) -> Any:
    if isinstance(label, tuple):
        return [_plain(part) for part in label]
    label = label.item() if isinstance(label, np.generic) else label
    is_text = isinstance(label, str) and (label.isascii() or not _HALF_CHARACTER.search(label))
    if not (is_text or label is None or isinstance(label, int | float)):
        raise InputError(f"the label {label!r} cannot be stored; use text, numbers or their tuples")
    return label


def labels_from_json(stored: dict[str, Any], *, distinct: bool = True) -> Labels:
    """Check and restore what `labels_to_json` gave."""

    def restore(label: Any) -> Any:
        return tuple(map(restore, label)) if isinstance(label, list) else _plain(label)

    if "count" in stored:
        if type(stored["count"]) is not int or stored["count"] < 1:
            raise ValueError(f"{stored['count']!r} is not a number of labels")
        check_pairs(stored["count"], 1)
        return Labels.range(stored["count"], _plain(str(stored["name"])))
    parts = stored["columns"]
    columns = {_plain(str(part["name"])): list(map(restore, part["labels"])) for part in parts}
    rows = list(zip(*columns.values(), strict=True))
    if not rows or (distinct and len(set(rows)) < len(rows)):
        raise ValueError("labels are missing or repeated")
    return Labels.from_lists(columns)
