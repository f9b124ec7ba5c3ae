"""Finding the algorithms and environments that a user names."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping, ValuesView
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from importlib import import_module
from typing import Any

from rltab.core.errors import InputError
from rltab.envs.standard_tasks import CONTINUOUS, DISCRETE, tasks
from rltab.envs.task import Task
from rltab.experiments.trials.cells import check_text
from rltab.online.catalogue import Definition, definition, definitions
from rltab.online.learner import Learner

_IMPORTED = re.compile(r"([^\W\d][\w.]*):([^\W\d]\w*)")


def chosen_algorithms(given: Any, suite: str | None) -> list[Definition]:
    """Return a definition for each name, learner or definition that was given."""

    def found(item: Any) -> Iterable[Definition]:
        if isinstance(item, str):
            return definitions(suite).values() if item == "all" else [definition(item, suite)]
        if isinstance(item, Learner):
            return [Definition(type(item).__name__, partial(_always, item))]
        if isinstance(item, Definition):
            return [item]
        raise InputError(f"an algorithm is a name, a Learner or a Definition, got {item!r}")

    return _distinct(_expanded(given, found), "algorithm")


def _always(learner: Learner, *_: Any) -> Learner:
    return learner


def chosen_tasks(given: Any, suite: str | None) -> list[Task]:
    """Return a task for each name, group of names, environment or task that was given."""
    known = tasks(suite)
    groups: dict[str, Any] = {"all": known, "discrete": DISCRETE, "continuous": CONTINUOUS}

    def found(item: Any) -> Iterable[Task]:
        if isinstance(item, Task):
            return [item]
        if not isinstance(item, str):
            return [Task(type(getattr(item, "unwrapped", item)).__name__, item)]
        if item in known or item in groups:
            return [known[name] for name in groups.get(item, [item])]
        try:
            return [Task(item, item)]
        except InputError:
            if close := get_close_matches(item, [*known, *groups], 1, 0.7):
                message = f"there is no environment {item!r}; did you mean {close[0]}?"
                raise InputError(message) from None
            raise

    return _distinct(_expanded(given, found), "environment")


def _expanded(given: Any, found: Callable[[Any], Iterable[Any]]) -> Iterator[Any]:
    """Yield what is in lists and modules. A dict's keys become the names."""
    if isinstance(given, str) and (imported := _IMPORTED.fullmatch(given)):
        yield from _expanded(_imported(*imported.groups()), found)
    elif isinstance(given, Mapping):
        for name, member in given.items():
            yield from (replace(item, name=name) for item in _expanded(member, found))
    elif type(given) in (list, tuple) or isinstance(given, KeysView | ValuesView | Iterator):
        for member in given:
            yield from _expanded(member, found)
    else:
        yield from found(given)


def _distinct(items: Iterable[Any], noun: str) -> list[Any]:
    by_name: dict[str, Any] = {}
    for item in items:
        name = check_text(f"an {noun}'s name", item.name)
        if by_name.setdefault(name, item) is not item:
            raise InputError(
                f"two {noun}s are called {name}; remove one, or name each as the key of a dict"
            )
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
