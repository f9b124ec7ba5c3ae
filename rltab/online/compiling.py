"""How one learner's loop is compiled both for tables and for features.

A loop sees a state `x` as its code on a table, and as its vector of features otherwise.
"""

from collections.abc import Callable
from typing import Any, cast

from numba import njit, types
from numba.extending import overload

from rltab.core.jit import LEAN_OPTIONS, Function


def loop(function: Function) -> Function:
    """Compile the loop of a learner of your own. It may allocate no array."""
    return njit(**LEAN_OPTIONS)(function)


def table_or_features(
    on_table: Callable[..., Any], on_features: Callable[..., Any]
) -> Callable[..., Any]:
    """Return a function for kernels that is one of two, by the kind of its first argument, `x`."""

    def chosen(*arguments: Any) -> Any:
        return (on_features if getattr(arguments[0], "ndim", 0) else on_table)(*arguments)

    @overload(chosen, jit_options=cast(Any, LEAN_OPTIONS), strict=False)
    def compiled(*arguments: Any) -> Any:
        return on_table if isinstance(arguments[0], types.Integer) else on_features

    # So that the cache of a kernel that calls this watches the file of the two functions.
    chosen.__module__, vars(chosen)["is_kernel"] = on_table.__module__, True
    return chosen
