"""The table of formats, and opening a path, a pattern, a stream or a table as a `Source`."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rltab.core.errors import InputError
from rltab.io.formats.files import File, Hints, is_hidden, natural, unreadable, visible_files
from rltab.io.formats.frames import columns_of, from_columns
from rltab.io.formats.parquet import (
    PARQUET,
    VERSIONED,
    open_parquet,
    parquet_files,
    refuse_versioned,
)
from rltab.io.formats.records import open_json
from rltab.io.formats.stacking import FILE_COLUMN, stacked
from rltab.io.formats.table import Source
from rltab.io.formats.text import open_text
from rltab.io.formats.workbook import open_workbook
from rltab.io.schema.names import shown
from rltab.io.store.folder import note_input
from rltab.io.store.publish import as_path


def open_source(
    given: Any, expected: Mapping[str, str], encoding: str | None = None, sheet: str | None = None
) -> Source:
    """Open a file, a folder, a pattern, a list of those, an open file, "-" or a table in memory.

    `expected` gives the role of each name that a header may hold, by which the header is found.

    A file is known by its ending. With none, or with a text file's, it is known by its first bytes.

    A list keeps its order, and other files are taken in order of name, 10 after 9. In a folder,
    names that start with "." or "_" are passed over, and where there are Parquet files only those
    are read. `log.csv` beside `log.xlsx` is refused, since one table would count twice.
    """
    hints = Hints(expected, encoding, sheet)
    if isinstance(given, str) and given == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("nothing is piped to standard input, which '-' stands for")
        return _open_stream(getattr(sys.stdin, "buffer", sys.stdin), "standard input", hints)
    if _is_path(given):
        return _open_path(given, hints)
    if isinstance(given, list | tuple) and given and all(map(_is_path, given)):
        refuse_versioned(map(as_path, given if given[1:] else ()), "the files")
        return _joined("the files", [_open_path(path, hints) for path in given], hints)
    if callable(getattr(given, "read", None)):
        name = getattr(given, "name", None)
        return _open_stream(given, name if name and isinstance(name, str) else "the file", hints)
    with unreadable("the table"):
        return from_columns("the table", columns_of(given))


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def _open_stream(stream: Any, name: str, hints: Hints) -> Source:
    with unreadable(name):
        data = stream.read()
        if isinstance(data, str):
            data, hints = data.encode(), hints._replace(encoding="utf-8")
    return _open_file(File(name, bytes(data)), hints)


def _open_path(given: Any, hints: Hints) -> Source:
    path, name = as_path(given), os.fspath(given)
    with unreadable(name):
        note_input(path)
        if not os.path.exists(path):
            found = sorted(
                filter(os.path.isfile, glob.glob(str(path), recursive=True)), key=natural
            )
            if not found:
                raise InputError(f"{name}: no such file or folder")
            refuse_versioned(found, name)
            return _joined(name, [_open_path(each, hints) for each in found], hints)
        if not path.is_dir():  # a pipe can be read only once
            data = path if path.is_file() else path.read_bytes()
            return _open_file(File(name, data, path.name), hints)
        if parquet_files(path):
            return open_parquet(File(name, path), hints)
        files = [File(str(each), each, each.name) for each in visible_files(path)]
        return _open_tables(name, files, hints)


def _open_tables(name: str, files: list[File], hints: Hints) -> Source:
    """Open those files of a folder or an archive whose endings are a table's."""
    for forms in ((*FORMATS, TEXT), (TEXT._replace(endings=[".txt"]),), NOT_READ):
        if tables := [f for f in files if any(f.ending in form.endings for form in forms)]:
            break
    else:
        raise InputError(f"{name} holds no Parquet file, other table, Minari dataset or saved log")
    source = _joined(name, [_open_file(file, hints) for file in tables], hints)
    if others := sorted({file.title for file in files} - {file.title for file in tables}):
        return replace(source, notes=(*source.notes, f"Files not read: {shown(others, 5)}."))
    return source


def _joined(name: str, sources: Sequence[Source], hints: Hints) -> Source:
    endings = "|".join(re.escape(ending) for form in (*FORMATS, TEXT) for ending in form.endings)
    seen: dict[str, Source] = {}
    for source in sources:
        stem = re.sub(f"(?i)({endings})+$", "", os.path.abspath(source.name))
        if (twin := seen.setdefault(stem, source)) is not source:
            raise InputError(
                f"{twin.name} and {source.name} seem to be one table, whose rows would count "
                "twice; name only the files to read, or rename one if they differ"
            )
    with_file = FILE_COLUMN in hints.expected
    return stacked(name, sources, with_file=with_file) if sources[1:] or with_file else sources[0]


def _open_file(file: File, hints: Hints) -> Source:
    """Open a file by its ending or, where that names no format but text, by its first bytes."""
    with unreadable(file.name):
        signature, known = file.signature(), (*FORMATS, *NOT_READ)
        forms = [form for form in known if file.ending in form.endings]
        forms += [form for form in known if re.match(form.signature, signature, re.DOTALL)]
        return (*forms, TEXT)[0].open(file, hints)


def _open_packed(unpack: Callable[[Any], bytes], file: File, hints: Hints) -> Source:
    return _open_file(File(file.name, unpack(file.read()), PurePath(file.title).stem), hints)


def _unzstd(packed: Any) -> bytes:
    return bytes(pa.input_stream(pa.py_buffer(packed), "zstd").read())


def _open_zip(file: File, hints: Hints) -> Source:
    with zipfile.ZipFile(io.BytesIO(file.read())) as archive:
        names = [n for n in archive.namelist() if n[-1:] != "/" and not is_hidden(PurePath(n))]
        for member in map(PurePath, archive.namelist()):
            for kind, (marker, _) in VERSIONED.items():
                if any(path.match(marker) for path in (member, *member.parents)):
                    raise InputError(f"{file.name} holds {kind} table; export it as plain Parquet")
        files = [File(f"{file.name}/{n}", archive.read(n), n) for n in sorted(names, key=natural)]
    return _open_file(files[0], hints) if len(files) == 1 else _open_tables(file.name, files, hints)


def _open_arrow(file: File, hints: Hints) -> Source:
    import pyarrow.feather

    data, is_stream = pa.py_buffer(file.read()), file.signature().startswith(b"\xff" * 4)
    table = pa.ipc.open_stream(data).read_all() if is_stream else pyarrow.feather.read_table(data)
    table.validate(full=True)  # Arrow trusts a file's offsets
    return replace(
        from_columns(file.name, columns_of(table), "Read as Arrow."), stored=lambda: table
    )


def _open_npz(file: File, hints: Hints) -> Source:
    with np.lib.npyio.NpzFile(io.BytesIO(file.read())) as arrays:
        return from_columns(file.name, list(arrays.items()), "Read as NumPy arrays.")


def _open_stata(file: File, hints: Hints) -> Source:
    import pandas as pd

    try:
        coded = pd.read_stata(io.BytesIO(file.read()), convert_categoricals=False)
        labelled = pd.read_stata(io.BytesIO(file.read()))
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{file.name} is not a whole Stata file: {error!r}") from None
    source = from_columns(file.name, columns_of(labelled), "Read as Stata, with its value labels.")
    codes = from_columns(file.name, columns_of(coded))

    def load(places: Sequence[int], numbers: Sequence[int], head: bool) -> list[pa.ChunkedArray]:
        # An outcome labelled "alive" and "dead" is its 0 and 1. Other codes may mean anything.
        binary = [p for p in numbers if coded.iloc[:, p].dropna().isin((0, 1)).all()]
        return [(codes if p in binary else source).load([p], (), head)[0] for p in places]

    return replace(source, load=load, first_row=1)


class Format(NamedTuple):
    """A format's endings, a pattern for its first bytes, and the function that opens it."""

    endings: Sequence[str]
    signature: bytes
    open: Callable[[File, Hints], Source]


def _not_read(endings: str, signature: bytes, what: str, remedy: str) -> Format:
    def refuse(file: File, hints: Hints) -> Source:
        raise InputError(f"{file.name} is {what}, which rltab does not read; {remedy}")

    return Format(endings.split(), signature, refuse)


_ZIP = rb"PK\x03\x04.{26}"  # the name of the first member follows
_AS_CSV = "save it as CSV or Parquet"
TEXT = Format([".csv", ".tsv", ".tab", ".psv"], b"", open_text)  # and whatever is in no other
FORMATS = (
    Format(PARQUET, rb"PAR1[\0\x15]", open_parquet),
    Format([".feather", ".arrow", ".arrows", ".ipc"], rb"ARROW1|FEA1\0|\xff{4}", _open_arrow),
    Format(
        [".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"],
        _ZIP + rb"(\[Content_Types|_rels/|docProps/|xl/|mimetype)|\xd0\xcf\x11\xe0",
        open_workbook,
    ),
    Format([".npz"], _ZIP + rb"[^\0]{1,100}\.npy", _open_npz),
    Format([".dta"], rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01", _open_stata),
    Format([".json", ".jsonl", ".ndjson"], rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"', open_json),
    Format([], rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff", partial(open_text, is_wide=True)),
    Format([".zip"], _ZIP, _open_zip),
    Format([".gz"], rb"\x1f\x8b", partial(_open_packed, gzip.decompress)),
    Format([".bz2"], rb"BZh\d1AY&SY", partial(_open_packed, bz2.decompress)),
    Format([".xz"], rb"\xfd7zXZ", partial(_open_packed, lzma.decompress)),
    Format([".zst"], rb"\x28\xb5\x2f\xfd", partial(_open_packed, _unzstd)),
)
NOT_READ = (
    _not_read(".pkl .pickle", rb"\x80[\x02-\x05]", "a pickle", f"one can run code, so {_AS_CSV}"),
    _not_read(
        ".rds .rda .rdata",
        rb"RD[ABX][23]\n|X\n\0\0\0[\x02\x03]",
        "in R's own format",
        "save it from R with write.csv(table, 'log.csv', row.names = FALSE)",
    ),
    _not_read(
        ".vw",
        rb"(shared|\d+:[-+.\de]+:[-.\de]+)( \S*)? ?\|",
        "in Vowpal Wabbit's format",
        "write a CSV with a column each for the action, its cost, its probability and the features",
    ),
    _not_read(".sas7bdat .xpt", rb"\0{12}\xc2\xea\x81|HEADER RECORD\*", "a SAS file", _AS_CSV),
    _not_read(".sav .zsav", rb"\$FL[23]", "an SPSS file", _AS_CSV),
    _not_read(".mat", rb"MATLAB \d\.\d MAT", "a MATLAB file", "save it with writetable"),
    _not_read(
        ".h5 .hdf5", rb"\x89HDF", "bare HDF5", "pass a dict of its arrays, or Minari's folder"
    ),
    _not_read(".npy", rb"\x93NUMPY", "a lone NumPy array", "name the columns with numpy.savez"),
    _not_read(".orc .avro", rb"ORC[\0-\x08]|Obj\x01", "an ORC or Avro file", _AS_CSV),
    _not_read(
        ".sqlite .duckdb", rb"SQLite format 3\0|.{8}DUCK[\0@]", "a database", "export a table"
    ),
    _not_read(
        ".tar .tgz .7z .rar", rb".{257}ustar[\0 ]|7z\xbc\xaf|Rar!", "an archive", "unpack it"
    ),
)
