"""What a user can say about a log, and how messages spell it."""

from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rltab.core.errors import InputError

Columns = str | Sequence[str] | None
ENDS = ("terminated", "truncated")
LABELS = ("text", "numbers")
_CHOICES: dict[str, tuple[Any, ...]] = {
    "ends": ENDS,
    "labels": LABELS,
    "missing": ("drop",),
    "decimal": (".", ","),
    **dict.fromkeys(("one_step", "lagged", "lagged_reward", "loose", "maximise"), (True, False)),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `read_log`, which describes them. None leaves a choice to the file."""

    state: Columns = None
    action: Columns = None
    reward: str | None = None
    cost: str | None = None
    next_state: Columns = None
    episode: Columns = None
    step: Columns = None
    terminated: str | None = None
    truncated: str | None = None
    done: str | None = None
    propensity: str | float | None = None
    cluster: Columns = None
    adjust_for: Columns = None
    ignore: Columns = None
    maximise: bool = False
    one_step: bool | None = None
    lagged: bool | None = None
    lagged_reward: bool = False
    loose: bool | None = None
    start: Any = None
    ends: str | None = None
    missing: str | None = None
    bins: Any = None
    labels: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            given = getattr(self, name)
            if given is not None and not (isinstance(given, Hashable) and given in choices):
                shown = " or ".join(map(repr, choices))
                raise InputError(f"{option(name)} must be {shown}, got {given!r}")
        if self.reward and self.cost:
            raise InputError(
                f"give {option('reward')} or {option('cost')}, not both. For what each action "
                f"costs, see {option('action_cost')}"
            )
        for name in ("date_format", "encoding", "sheet"):
            if not isinstance(given := getattr(self, name), str | None):
                raise InputError(f"{option(name)} must be some text, got {given!r}")


def option(name: str, value: Any = ...) -> str:
    """Spell a setting for both Python and the command line: `state= (--state)`."""
    flag = name.replace("_", "-")
    if value is ...:
        return f"{name}= (--{flag})"
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{flag})"
    word = str(value) if str(value).replace("_", "").isalnum() else f"'{value}'"
    return f"{name}={value!r} (--{flag} {word})"


FILL_OR_DROP = f"fill it in, or set such rows aside with {option('missing', 'drop')}"
NO_ACTION = (
    f"if that means doing nothing, name it, since pandas reads 'None' as empty; or else "
    f"{FILL_OR_DROP}"
)


def split_commas(words: Iterable[str], whole: Container[str] = ()) -> list[str]:
    """Return the names in words such as "a,b". Those in `whole` are names as they stand."""
    parts = ([word] if word in whole else map(str.strip, word.split(",")) for word in words)
    return [name for names in parts for name in names if name]
