"""What a user can say about a log, and how messages spell it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Columns = str | Sequence[str] | None
ENDS = ("terminated", "truncated")
LABELS = ("text", "numbers")


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `read_log`, which describes them. None leaves a choice to the file."""

    state: Columns = None
    action: str | None = None
    reward: str | None = None
    next_state: Columns = None
    episode: Columns = None
    step: Columns = None
    terminated: str | None = None
    truncated: str | None = None
    done: str | None = None
    propensity: str | None = None
    ignore: Columns = None
    one_step: bool | None = None
    lagged: bool | None = None
    lagged_reward: bool = False
    loose: bool | None = None
    start: Any = None
    ends: str | None = None
    bins: Any = None
    labels: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None


def option(name: str, value: Any = ...) -> str:
    """Spell a setting for both Python and the command line: `state= (--state)`."""
    flag = name.replace("_", "-")
    if value is ...:
        return f"{name}= (--{flag})"
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{flag})"
    word = str(value) if str(value).replace("_", "").isalnum() else f"'{value}'"
    return f"{name}={value!r} (--{flag} {word})"
