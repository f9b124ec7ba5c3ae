"""Configuration files, read into frozen dataclasses. A field that is a dataclass is a table."""

import difflib
import json
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import MISSING, asdict, field, fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.io.store.publish import PathLike, as_path

Check = Callable[[str, Any], Any]  # takes a key's name and value, and returns the clean value
Config = TypeVar("Config")


def setting(check: Check, default: Any = MISSING) -> Any:
    """Declare a key. With no default, it must be given."""
    return field(default=default, metadata={"check": check})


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


def whole(least: int = 0, most: int | None = None) -> Check:
    def check(name: str, value: Any) -> int:
        number = checks.whole_number(name, value, least=least)
        if most is not None and number > most:
            raise InputError(f"{name} must be at most {most:,}, got {value!r}")
        return number

    return check


def number(least: float, most: float = float("inf"), *, above: bool = False) -> Check:
    """Check a number in [least, most], or in (least, most] if it must be `above` the least."""

    def check(name: str, value: Any) -> float:
        if (found := checks.number(name, value, least, most)) == least and above:
            raise InputError(f"{name} must be above {least:g}, got {value!r}")
        return found

    return check


def choice(*choices: str) -> Check:
    return partial(checks.check_choice, choices=choices)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, got {value!r}")
    return value


def text(name: str, value: Any) -> str:
    if not isinstance(value, str | Path) or not re.fullmatch(
        r"\s*+[^\0\ud800-\udfff]+", str(value)
    ):
        raise InputError(f"{name} must be some text, got {value!r}")
    return str(value)


def folder_name(name: str, value: Any) -> str:
    """Check a name that becomes one folder, and so cannot lead out of its parent."""
    found = text(name, value)
    if found.startswith(".") or set(found) & set('/\\:*?"<>|') or len(found.encode()) > 200:
        raise InputError(f"{name} must be a plain folder name with no slash, got {value!r}")
    return found


def listed(check: Check, *, distinct: bool = True) -> Check:
    """Check a list that is not empty, entry by entry, and return it as a tuple."""

    def check_all(name: str, values: Any) -> tuple[Any, ...]:
        if not isinstance(values, list | tuple) or not values:
            raise InputError(f"{name} must be a list with at least one entry, got {values!r}")
        found = tuple(check(f"{name}[{place}]", value) for place, value in enumerate(values))
        if distinct and len(set(found)) < len(found):
            raise InputError(f"{name} has a repeated entry; remove it")
        return found

    return check_all
