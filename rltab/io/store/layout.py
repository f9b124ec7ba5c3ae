"""The one way in which objects are saved and loaded: field by field, as a `Layout` declares.

A field that its layout does not mention is stored by its type: an array as a .npy file, an object
that holds arrays as a part of its own, and anything else as a setting in meta.json. A field with a
default may be absent from a folder, so a class can gain such fields and still open older ones.

A checksum shows only that a file is as written. Kernels check no bounds, so loading also checks
each field's type, shape and range.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import NoneType
from typing import Any, NamedTuple, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from rltab.core import hooks
from rltab.core.arrays import frozen
from rltab.core.labels import Labels
from rltab.core.limits import check_table
from rltab.io.store.folder import Reader, storable_ids, writing
from rltab.io.store.publish import PathLike, as_path
from rltab.io.store.typed import alternatives, declared_fields, is_record, plain, typed

Rule = Callable[[str, NDArray[Any], Mapping[str, int]], Any]  # of a name, an array and the sizes


class AbsentError(ValueError):
    """A folder lacks a field."""


def require(good: Any, problem: str) -> None:
    """Raise the problem, which loading reports as damage, unless all of `good` is true."""
    if not np.all(good):
        raise ValueError(problem)


@dataclass
class Part:
    """One object's share of a folder: the files NAME.* and the settings under NAME.

    `sizes` holds the lengths that shapes name, such as S, each fixed where it is first met.
    """

    folder: Any  # a Writer or a Reader
    name: str
    sizes: dict[str, int] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        meta: dict[str, Any] = self.folder.meta
        return meta.setdefault(self.name, {}) if self.name else meta

    def file(self, name: str) -> str:
        return f"{self.name}.{name}".lstrip(".")

    def present(self, name: str) -> str:
        if not self.folder.has(file := self.file(name)):
            raise AbsentError(f"it has no {file}")
        return file

    def array(self, name: str, dtype: Any, shape: str | None, rule: Rule | None = None) -> Any:
        """Read an array. `shape` names its lengths, as in "S A" or "E 2"; None allows any."""
        array = self.folder.array(file := self.present(name), dtype)
        if shape is not None:
            self.check_shape(file, array.shape, shape)
        if rule is not None:
            rule(file, array, self.sizes)
        return frozen(array)

    def check_shape(self, file: str, found: tuple[int, ...], shape: str) -> None:
        wanted = tuple(
            int(name) if name.isdigit() else self.sizes.setdefault(name, length)
            for name, length in zip(shape.split(), found, strict=False)
        )
        fits = found == wanted and len(found) == len(shape.split())
        require(fits, f"{file} has shape {found}, which does not fit the rest")


class Codec(NamedTuple):
    """How a field is stored: `write(part, name, value)` and `read(part, name, hint)`."""

    write: Callable[[Part, str, Any], Any]
    read: Callable[[Part, str, Any], Any]


def setting(check: Callable[[Any], Any] | None = None, *, key: str = "") -> Codec:
    """A value in meta.json, under `key` if not under its own name."""

    def write(part: Part, name: str, value: Any) -> None:
        part.settings[key or name] = plain(value)

    def read(part: Part, name: str, hint: Any) -> Any:
        if (key or name) not in part.settings:
            raise AbsentError(f"{key or name!r} is missing")
        value = typed(name, hint, part.settings[key or name])
        if check is not None:
            check(value)
        return value

    return Codec(write, read)


def array(shape: str | None = None, rule: Rule | None = None, *, file: str = "") -> Codec:
    """A .npy file, of the type that the field declares, or None."""

    def write(part: Part, name: str, value: Any) -> None:
        part.folder.array(part.file(file or name), value)

    def read(part: Part, name: str, hint: Any) -> Any:
        return part.array(file or name, _dtype_of(hint), shape, rule)

    return Codec(write, read)


def _dtype_of(hint: Any) -> Any:
    """Return the type of an `NDArray`'s entries, or None if `hint` is no such thing."""
    first = alternatives(hint)[0]
    is_array = getattr(get_origin(first), "__name__", "").lower() == "ndarray"
    entries = get_args(first)[-1] if is_array else None
    return (get_args(entries) or [entries])[0]


def labels(file: str, size: str) -> Codec:
    """A `Labels`, whose number is the size of that name."""

    def read(part: Part, name: str, hint: Any) -> Labels:
        found: Labels = part.folder.labels(part.present(file))
        part.check_shape(part.file(file), (len(found),), size)
        check_table(part.sizes.get("S", 1), part.sizes.get("A", 1))
        return found

    return Codec(lambda part, _, value: part.folder.labels(part.file(file), value), read)


def ids(file: str, size: str, column: str = "label") -> Codec:
    """An array of labels that may repeat, or None."""

    def write(part: Part, name: str, value: Any) -> None:
        if value is not None:
            part.folder.labels(part.file(file), Labels({column: storable_ids(value).view()}))

    def read(part: Part, name: str, hint: Any) -> Any:
        found = part.folder.labels(part.present(file), distinct=False)
        part.check_shape(part.file(file), (len(found),), size)
        return frozen(found.columns()[column])

    return Codec(write, read)


def nested(layout: "Layout", name: str | None = None, *, shares: str | None = None) -> Codec:
    """A part of its own, or None. It `shares` those sizes with its owner, or else all."""

    def inner(part: Part, own: str) -> Part:
        sizes = part.sizes
        if shares is not None:
            sizes = {size: sizes[size] for size in shares.split() if size in sizes}
        return Part(part.folder, part.file(own) if name is None else name, sizes)

    def write(part: Part, own: str, value: Any) -> None:
        if value is not None:
            layout.write(inner(part, own), value)

    def read(part: Part, own: str, hint: Any) -> Any:
        found = inner(part, own)
        stem, data = found.file(""), (".npy", ".json")
        if not any(f.startswith(stem) and f.endswith(data) for f in part.folder.files):
            raise AbsentError(f"it has no {found.name}")
        return layout.read(found)

    return Codec(write, read)


def unstored(make: Callable[[Part], Any]) -> Codec:
    """A field that is not written. `make` gives its value on loading."""
    return Codec(lambda *_: None, lambda part, *_: make(part))


def _codec_by_type(hint: Any) -> Codec:
    first = alternatives(hint)[0]
    if _dtype_of(hint) is not None:
        return array()
    if hasattr(first, "save"):
        return nested(hooks.provider("stored", first).layout, shares="")
    if is_record(first) and any(_dtype_of(f.hint) for f in declared_fields(first).values()):
        return nested(Layout(first))
    return setting()


@dataclass(frozen=True)
class Layout:
    """How a class is stored. `codecs` are for fields that need more than their types say.

    Those are read first, in order. `build` makes the object from its fields, if its class does
    not, and `check` tests what they must satisfy together. An object `needs_version_2` if a
    reader of format 1, which ignores what it does not know, would be misled.
    """

    cls: type
    codecs: Mapping[str, Codec] = field(default_factory=dict)
    check: Callable[[Any], Any] | None = None
    build: Callable[..., Any] | None = None
    needs_version_2: Callable[[Any], bool] = lambda _: False

    def _codecs(self) -> dict[str, Codec]:
        fields = declared_fields(self.cls)
        given = {name: codec for name, codec in self.codecs.items() if name in fields}
        return given | {n: _codec_by_type(f.hint) for n, f in fields.items() if n not in given}

    def write(self, part: Part, thing: Any) -> None:
        for name, codec in self._codecs().items():
            codec.write(part, name, getattr(thing, name))
        is_cost = getattr(getattr(thing, "objective", None), "is_cost", False)
        if is_cost or self.needs_version_2(thing):
            part.folder.version = 2

    def read(self, part: Part) -> Any:
        found = {}
        for name, codec in self._codecs().items():
            hint, has_default = declared_fields(self.cls)[name]
            try:
                found[name] = codec.read(part, name, hint)
            except AbsentError as error:
                if not (has_default or NoneType in alternatives(hint)):
                    raise ValueError(str(error)) from None  # so that no owner excuses it
                if not has_default:
                    found[name] = None
        thing = (self.build or self.cls)(**found)
        if self.check is not None:
            self.check(thing)
        return thing


class Kind(NamedTuple):
    """A kind of folder. Its object is the part called `part`, by default after the kind.

    `extras(thing, writer)` adds what is for people, and is not read back.
    """

    name: str
    layout: Layout
    extras: Callable[[Any, Any], Any] | None = None
    part: str | None = None

    def write(self, writer: Any, thing: Any) -> None:
        if self.extras is not None:
            self.extras(thing, writer)
        self.layout.write(Part(writer, self.name if self.part is None else self.part), thing)

    def __call__(self, reader: Reader) -> Any:
        """Return the object that a folder of this kind holds."""
        with reader.checking():
            return self.layout.read(Part(reader, self.name if self.part is None else self.part))


def save(thing: Any, folder: PathLike, *, overwrite: bool = False) -> Path:
    """Write a folder of the kind that is registered for the class of `thing`."""
    kind: Kind = hooks.provider("stored", type(thing))
    with writing(folder, kind.name, overwrite=overwrite) as writer:
        kind.write(writer, thing)
    return as_path(folder)
