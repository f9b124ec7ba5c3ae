"""Checking what JSON gave against the type that a result declares for it."""

from dataclasses import is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints


def typed(name: str, kind: Any, value: Any) -> Any:
    """Return `value` as a number, text, tuple or dataclass of those, or raise a `ValueError`."""
    if isinstance(kind, UnionType):  # with None
        return None if value is None else typed(name, get_args(kind)[0], value)
    if is_dataclass(kind) and isinstance(kind, type) and isinstance(value, dict):
        hints = get_type_hints(kind).items()
        return kind(**{key: typed(f"{name}.{key}", hint, value[key]) for key, hint in hints})
    if get_origin(kind) is tuple and isinstance(value, list):
        return tuple(typed(name, get_args(kind)[0], item) for item in value)
    if type(value) is not kind and (type(value), kind) != (int, float):
        raise ValueError(f"{name} cannot be {value!r:.60}")
    return kind(value)
