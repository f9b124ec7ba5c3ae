"""Declaring the checked fields of a dataclass of settings."""

import re
from collections.abc import Callable
from dataclasses import MISSING, field
from functools import partial
from pathlib import Path
from typing import Any

from rltab.core import checks
from rltab.core.errors import InputError

Check = Callable[[str, Any], Any]  # takes a setting's name and value, and returns the clean value


def setting(check: Check, default: Any = MISSING) -> Any:
    """Declare a field, with its check in `metadata["check"]`. With no default, it must be given."""
    return field(default=default, metadata={"check": check})


def whole(least: int = 0, most: int | None = None) -> Check:
    """Check a whole number in [least, most]."""
    return partial(checks.whole_number, least=least, most=most)


def number(least: float, most: float = float("inf"), *, above: bool = False) -> Check:
    """Check a number in [least, most], or in (least, most] if it must be `above` the least."""

    def check(name: str, value: Any) -> float:
        if (found := checks.number(name, value, least, most)) == least and above:
            raise InputError(f"{name} must be above {least:g}, got {value!r}")
        return found

    return check


def choice(*choices: str) -> Check:
    """Check that a value is one of the `choices`."""
    return partial(checks.check_choice, choices=choices)


def flag(name: str, value: Any) -> bool:
    """Check true or false."""
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, got {value!r}")
    return value


def text(name: str, value: Any) -> str:
    """Check text that is not blank, and that a file's name or contents could hold."""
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
