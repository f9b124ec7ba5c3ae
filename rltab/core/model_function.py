"""Listing a model's outcomes by asking a function, from its start states outward."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rltab.core.errors import InputError
from rltab.core.model_labels import in_order, require_hashable

Step = Callable[[Any, Any], Iterable[Sequence[Any]]]
OUTCOME = "(probability, next state, reward) or (probability, next state, reward, ended)"


def start_states(start: Any) -> Mapping[Any, float]:
    """Return the chances of a state, of a list of equally likely ones, or of a mapping."""
    if isinstance(start, Mapping):
        return start
    firsts = start if isinstance(start, list | set | range) else [start]
    for state in firsts:
        require_hashable(state, "start")
    distinct = dict.fromkeys(firsts)
    return {state: 1 / len(distinct) for state in distinct}


def explore(
    step: Step, actions: Any, starts: Iterable[Any], max_states: int
) -> tuple[tuple[Any, Any, Any, Any, Any], Any, list[Any], list[Any]]:
    """Visit every state that can be reached.

    Return the columns of `MDP.from_outcomes` as codes, the endings, and the labels of the states
    and the actions.
    """
    if not callable(step) or not (callable(actions) or np.iterable(actions)):
        raise InputError("step must be a function, and actions a list or a function of the state")
    listed = [] if callable(actions) else list(actions)
    met = dict.fromkeys(starts)
    waiting, rows = deque(met), []
    while waiting:
        state = waiting.popleft()
        for action in dict.fromkeys(_offered(actions(state) if callable(actions) else listed)):
            for chance, arrival, reward, ended in _outcomes(step, state, action):
                rows.append((state, action, arrival, chance, reward, ended))
                if not ended and arrival not in met:
                    met[arrival] = None
                    waiting.append(arrival)
        if len(met) > max_states:
            raise InputError(
                f"step leads past the limit of {max_states:,} states, as from {state!r} to "
                f"{next(reversed(met))!r}; bound the state, or raise max_states"
            )
    if not rows:
        raise InputError("step lists no outcome for any action in a start state")
    origin, taken, target, chances, rewards, ends = zip(*rows, strict=True)
    states = in_order(met | dict.fromkeys(label for label in target if label is not None))
    names = list(dict.fromkeys(listed)) or in_order(dict.fromkeys(taken))
    codes = _codes(origin, states), _codes(taken, names), _codes(target, states)
    return (*codes, chances, rewards), ends, states, names


def _offered(actions: Any) -> list[Any]:
    if not np.iterable(actions):
        raise InputError(f"actions must list a state's actions, but gave {actions!r}")
    for action in (listed := list(actions)):
        require_hashable(action, "actions")
    return listed


def _codes(column: Sequence[Any], labels: list[Any]) -> Any:
    code = {label: place for place, label in enumerate(labels)}
    return np.array([code.get(label, -1) for label in column])


def _outcomes(step: Step, state: Any, action: Any) -> list[tuple[float, Any, float, bool]]:
    """Return the checked outcomes of a pair that have some chance."""
    given, found = step(state, action), []
    for outcome in given if np.iterable(given) else [given]:
        try:
            chance, arrival, reward, ended = outcome if len(outcome) == 4 else (*outcome, False)
            chance, reward, _ = float(chance), float(reward), hash(arrival)
            is_right = 0 <= chance < np.inf and reward == reward and ended in (0, 1)
        except (TypeError, ValueError):
            is_right = False
        if not is_right or (arrival is None and not ended):
            raise InputError(
                f"step({state!r}, {action!r}) must list outcomes, each {OUTCOME} with a hashable "
                f"state, but gave {outcome!r}"
            )
        if chance:
            found.append((chance, arrival, reward, bool(ended)))
    return found
