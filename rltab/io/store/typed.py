"""Values to JSON and back, by the types that a class declares for its fields."""

from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache, cached_property
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints


class Declared(NamedTuple):
    """A field's type, and whether it has a default, which stands in where a folder lacks it."""

    hint: Any
    has_default: bool


@cache
def declared_fields(cls: type) -> dict[str, Declared]:
    """Return the fields of a dataclass or named tuple, or the annotations of another class."""
    hints = get_type_hints(cls)
    if is_dataclass(cls):
        return {
            f.name: Declared(hints[f.name], not (f.default is f.default_factory is MISSING))
            for f in fields(cls)
            if f.init
        }
    constants = [name for name in dir(cls) if not isinstance(getattr(cls, name), cached_property)]
    defaults = getattr(cls, "_field_defaults", constants)
    return {
        name: Declared(hint, name in defaults)
        for name, hint in hints.items()
        if get_origin(hint) is not ClassVar
    }


def is_record(hint: Any) -> bool:
    """Whether a type is a dataclass or a named tuple."""
    return isinstance(hint, type) and (is_dataclass(hint) or hasattr(hint, "_fields"))


def alternatives(hint: Any) -> tuple[Any, ...]:
    """Return the members of a union, or else the type alone."""
    return get_args(hint) if get_origin(hint) in (UnionType, Union) else (hint,)


def plain(value: Any) -> Any:
    """Return records as dictionaries of their fields, beside whatever their `to_dict` adds."""
    cls: Any = type(value)
    if is_record(cls):
        shown = value.to_dict() if hasattr(value, "to_dict") else {}
        return shown | {name: plain(getattr(value, name)) for name in declared_fields(cls)}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def typed(name: str, hint: Any, value: Any) -> Any:
    """Return what JSON gave as the type `hint`, or raise a `ValueError` that says `name`.

    The types are numbers, text, literals and None, and unions, tuples, lists, mappings and
    records of them. Keys that a record does not declare are ignored.
    """
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any or (origin is Literal and value in parts):
        return value
    if len(options := alternatives(hint)) > 1:
        # The value's own type comes first, so that a whole number stays one in `float | int`.
        *first, last = sorted(options, key=lambda o: (o is NoneType, o is not type(value)))
        if value is None and last is NoneType:
            return None
        return _first_fitting(name, first if last is NoneType else [*first, last], value)
    if is_record(hint) and isinstance(value, dict):
        wanted = declared_fields(hint).items()
        return hint(**{
            key: typed(f"{name}.{key}", field.hint, value[key])
            for key, field in wanted
            if key in value or not field.has_default
        })  # fmt: skip
    if origin in (dict, Mapping) and isinstance(value, dict):
        return {key: typed(f"{name}.{key}", parts[1], item) for key, item in value.items()}
    if origin in (tuple, list) and isinstance(value, list):
        hints = parts[:1] * len(value) if origin is list or parts[-1] is ... else parts
        if len(hints) == len(value):
            return origin(typed(name, *pair) for pair in zip(hints, value, strict=True))
    if type(value) is not hint and (type(value), hint) != (int, float):
        raise ValueError(f"{name} cannot be {value!r:.60}")
    # JSON can spell half a character, which nothing could print.
    return value.encode(errors="replace").decode() if hint is str else hint(value)


def _first_fitting(name: str, hints: list[Any], value: Any) -> Any:
    try:
        return typed(name, hints[0], value)
    except ValueError:
        if len(hints) == 1:
            raise
    return _first_fitting(name, hints[1:], value)
