"""Configuration files, read into frozen dataclasses. A field that is a dataclass is a table."""

import difflib
import json
import tomllib
from collections.abc import Mapping
from dataclasses import MISSING, asdict, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from rltab.core.errors import InputError
from rltab.io.store.publish import PathLike, as_path

Config = TypeVar("Config")


def configured(
    cls: type[Config],
    source: PathLike | Mapping[str, Any] | Config | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Config:
    """Return a checked configuration from a TOML or JSON file, or from nested dictionaries.

    `overrides` have dotted names such as "eval.seed". Those that are None are left out, so
    flags can be passed as they come.
    """
    if source is None or isinstance(source, Mapping):
        given, origin = source or {}, ""
    elif isinstance(source, cls):
        given, origin = as_tables(source), ""
    else:
        given, origin = _read(source), f"{source}: "
    changes = {key: value for key, value in (overrides or {}).items() if value is not None}
    if unknown := sorted(set(changes) - set(keys_of(cls))):
        raise _unknown(unknown[0], keys_of(cls), "")
    return _built(cls, given, changes, "", origin, keys_of(cls))


def keys_of(cls: Any, prefix: str = "") -> list[str]:
    """Return the dotted name of every key."""
    names = []
    for name, kind in get_type_hints(cls).items():
        names += keys_of(kind, f"{prefix}{name}.") if is_dataclass(kind) else [prefix + name]
    return names


def as_tables(config: Any) -> dict[str, Any]:
    """Return nested dictionaries that `configured` reads back. A key that is None is left out."""
    return asdict(config, dict_factory=lambda items: {k: v for k, v in items if v is not None})


def as_toml(config: Any) -> str:
    """Return TOML that `configured` reads back."""
    import tomli_w

    return tomli_w.dumps(as_tables(config))


def _read(source: Any) -> Any:
    if not isinstance(source, str | Path) or not (path := as_path(source)).is_file():
        raise InputError(f"{source} is no configuration file; give a .toml or .json file")
    is_json = path.suffix.lower() == ".json"
    try:
        text = path.read_text("utf-8-sig")
        return json.loads(text) if is_json else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not {'JSON' if is_json else 'TOML'}: {error}") from None


def _built(
    cls: Any, given: Any, changes: Mapping[str, Any], prefix: str, origin: str, known: list[str]
) -> Any:
    if not isinstance(given, Mapping):
        raise InputError(f"{origin}{prefix[:-1] or 'the top level'} must be a table of settings")
    kinds, values = get_type_hints(cls), {}
    if unknown := [name for name in given if name not in kinds]:
        raise _unknown(f"{prefix}{unknown[0]}", known, origin)
    for entry in fields(cls):
        name, key = entry.name, prefix + entry.name
        if is_dataclass(kinds[name]):
            inner = given.get(name, {})
            values[name] = _built(kinds[name], inner, changes, f"{key}.", origin, known)
        elif key in changes:
            values[name] = entry.metadata["check"](key, changes[key])
        elif name in given and not (given[name] is None and entry.default is None):
            values[name] = entry.metadata["check"](origin + key, given[name])
        elif entry.default is MISSING:
            raise InputError(f"{origin}{key} is missing; add it")
    try:
        return cls(**values)  # its __post_init__ checks keys against each other
    except InputError as error:
        raise InputError(f"{origin}{error}") from None


def _unknown(key: str, known: list[str], origin: str) -> InputError:
    misplaced = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
    tables = sorted({name.partition(".")[0] for name in known})
    close = misplaced or difflib.get_close_matches(key, known + tables, 1, 0.75)
    hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
    return InputError(f"{origin}unknown key {key!r}; {hint}")
