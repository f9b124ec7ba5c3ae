"""How one learner's loop is compiled both for tables and for features.

A loop sees a state `x` as its code on a table, and as its vector of features otherwise.
"""

from collections.abc import Callable
from typing import Any, cast

from numba import njit, types
from numba.extending import overload

from rltab.core.jit import LEAN_OPTIONS, Function


def loop(function: Function) -> Function:
    """Compile the loop of a learner of your own. It may allocate no array.

    An index of its own that is out of range raises `IndexError`. The helpers that it calls, such
    as `value` and `add`, trust their arguments.
    """
    return njit(**LEAN_OPTIONS, boundscheck=True)(function)


def table_or_features(
    on_table: Callable[..., Any], on_features: Callable[..., Any]
) -> Callable[..., Any]:
    """Return a function for kernels that is one of two, by the kind of its first argument, `x`."""

    def chosen(*arguments: Any) -> Any:
        return (on_features if getattr(arguments[0], "ndim", 0) else on_table)(*arguments)

    def pick(kind: Any) -> Callable[..., Any]:
        return on_table if isinstance(kind, types.Integer) else on_features

    return _overloaded(chosen, pick)


def by_class(functions: dict[type, Callable[..., Any]]) -> Callable[..., Any]:
    """Return a function for kernels that goes by the class of its first argument, a named tuple."""

    def chosen(*arguments: Any) -> Any:
        return functions[type(arguments[0])](*arguments)

    return _overloaded(chosen, lambda kind: functions[kind.instance_class])


def _overloaded(chosen: Function, pick: Callable[[Any], Any]) -> Function:
    """Compile calls of `chosen` as the function that `pick` gives for the first argument's type."""

    @overload(chosen, jit_options=cast(Any, LEAN_OPTIONS), strict=False)
    def compiled(*arguments: Any) -> Any:
        return pick(arguments[0])

    return chosen
