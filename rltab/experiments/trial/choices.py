"""Finding the algorithms and environments that a user names."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from importlib import import_module
from typing import Any

from rltab import online
from rltab.core.errors import InputError
from rltab.envs.benchmarks import CONTINUOUS, DISCRETE, tasks
from rltab.envs.task import Task
from rltab.experiments.trial.cells import check_text

_IMPORTED = re.compile(r"([^\W\d][\w.]*):([^\W\d]\w*)")


def chosen_algorithms(given: Any, suite: str | None) -> list[Any]:
    def named(name: str) -> Any:
        return online.definitions(suite) if name == "all" else online.definition(name, suite)

    return _chosen(given, named, online.Definition, "algorithm")


def chosen_tasks(given: Any, suite: str | None) -> list[Task]:
    known = tasks(suite)
    groups: dict[str, Any] = {"all": known, "discrete": DISCRETE, "continuous": CONTINUOUS}

    def named(name: str) -> Any:
        if name in known or name in groups:
            return [known[member] for member in groups.get(name, [name])]
        if close := get_close_matches(name, [*known, *groups], 1, 0.8):
            raise InputError(f"there is no environment {name!r}; did you mean {close[0]}?")
        return Task(name, name)

    return _chosen(given, named, Task, "environment")


def _chosen(given: Any, named: Callable[[str], Any], kind: type, noun: str) -> list[Any]:
    def expanded(item: Any) -> Iterable[Any]:
        if isinstance(item, kind):
            yield item
        elif isinstance(item, str):
            found = _IMPORTED.fullmatch(item)
            yield from expanded(_imported(*found.groups()) if found else named(item))
        elif isinstance(item, Mapping | list | tuple) and not hasattr(item, "_fields"):
            for member in item.values() if isinstance(item, Mapping) else item:
                yield from expanded(member)
        else:
            raise InputError(
                f"an {noun} is a name or a {kind.__name__}, got {item!r}; "
                f"name it with {kind.__name__}(name, ...)"
            )

    by_name: dict[str, Any] = {}
    for item in expanded(given):
        name = check_text(f"an {noun}'s name", item.name)
        if by_name.setdefault(name, item) is not item:
            raise InputError(f"the {noun} {name} is given twice; remove or rename one")
    if not by_name:
        raise InputError(f"give at least one {noun}")
    return list(by_name.values())


def _imported(module: str, name: str) -> Any:
    """Return `name` from a module that is installed or in the current folder."""
    sys.path.append(here := os.getcwd())
    try:
        return getattr(import_module(module), name)
    except InputError as error:
        raise InputError(f"in {module}: {error}") from None
    except Exception as error:
        raise InputError(f"{module}:{name} cannot be loaded: {error!r}") from error
    finally:
        sys.path.pop(len(sys.path) - 1 - sys.path[::-1].index(here))
