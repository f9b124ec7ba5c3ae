"""Files as named bytes, their text, and the files of a folder."""

import logging
import lzma
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath
from tokenize import TokenError
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rltab.core.errors import InputError
from rltab.io.schema.options import option

Bytes = bytes | memoryview
SIGNATURE_BYTES = 512
_COMPLAINTS = (
    *(OSError, ValueError, OverflowError, EOFError, RuntimeError, pa.ArrowException),
    *(zlib.error, lzma.LZMAError, zipfile.error, struct.error),
    *(SyntaxError, TokenError),  # from the header of an array in .npz
)

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # it remarks on empty files


class File(NamedTuple):
    """A file on disk, or the contents of a stream or of a packed file."""

    name: str  # as messages give it
    data: Path | bytes
    title: str = ""  # the part of its name whose ending tells the format, if any does

    @property
    def ending(self) -> str:
        return PurePath(self.title).suffix.lower()

    def signature(self) -> bytes:
        """Return the first bytes, by which most formats are known."""
        if isinstance(self.data, bytes):
            return self.data[:SIGNATURE_BYTES]
        with self.data.open("rb") as file:
            return file.read(SIGNATURE_BYTES)

    def read(self) -> Bytes:
        """Return a copy of the contents, which another program can then no longer change."""
        if isinstance(self.data, bytes):
            return self.data
        size = self.data.stat().st_size
        contents = np.fromfile(self.data, np.uint8).data  # NumPy's large pages fill 5x as fast
        if len(contents) < size:
            raise InputError(f"{self.name} shrank while it was read; try again once it is written")
        return contents


class Hints(NamedTuple):
    """What the caller knows of a file. `expected` gives the role of each likely column name."""

    expected: Mapping[str, str]
    encoding: str | None = None
    sheet: str | None = None


def decoded(raw: Bytes, name: str, encoding: str | None = None) -> tuple[str, str]:
    """Return a file's text and its encoding: as given, as marked, UTF-8 or Windows-1252."""
    if not len(raw):  # which older versions of Beautiful Soup read as "b''"
        return "", "utf-8"
    if encoding is not None:
        try:
            return str(raw, encoding).removeprefix("\ufeff"), encoding
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{name}: {error}; check {option('encoding')}") from None
    from bs4 import UnicodeDammit

    # Latin-1 takes any bytes, so it stands for "none of these", and no detector gets to guess.
    found = UnicodeDammit(raw, user_encodings=["utf-8", "cp1252", "latin-1"])  # type: ignore[arg-type]
    if found.original_encoding == "latin-1":
        raise InputError(
            f"{name} is neither text in a usual encoding nor a format that rltab reads; save it "
            f"as UTF-8 text, or name its encoding with {option('encoding')}"
        )
    return found.unicode_markup or "", str(found.original_encoding)


@contextmanager
def unreadable(name: str) -> Iterator[None]:
    """Turn a library's complaint about the file `name` into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except _COMPLAINTS as error:
        raise InputError(f"{name} cannot be read: {error}") from None


def natural(name: object) -> str:
    """Return a key that sorts 10 after 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name))


def is_hidden(inside: PurePath) -> bool:
    """Is a path within a folder one where writers keep their own records, as `_SUCCESS` is?"""
    return any(re.match(r"\.|~\$|_[^=]*$", part) for part in inside.parts)


def visible_files(folder: Path) -> list[Path]:
    """List the files at any depth of a folder that are not hidden, in natural order."""
    found = (path for path in folder.rglob("*") if not is_hidden(path.relative_to(folder)))
    return sorted(filter(Path.is_file, found), key=natural)
