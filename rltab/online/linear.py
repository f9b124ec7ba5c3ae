"""Linear functions of a state. Weights are (states, outputs), or else (outputs, features)."""

from typing import Any

from rltab.core.arrays import Floats
from rltab.core.jit import lean_kernel, vector_kernel
from rltab.online.compiling import table_or_features
from rltab.planning.linalg.products import inner


@vector_kernel
def add_multiple(target: Floats, source: Floats, amount: float) -> None:
    """Add `amount` times `source` to `target`."""
    for j in range(target.size):
        target[j] += amount * source[j]


def _add_to_entry(x: int, weights: Floats, output: int, amount: float) -> None:
    weights[x, output] += amount


_value = table_or_features(
    lambda x, weights, output: weights[x, output],
    lambda x, weights, output: inner(weights[output], x),
)
_add = table_or_features(
    _add_to_entry, lambda x, weights, output, amount: add_multiple(weights[output], x, amount)
)
table_row = table_or_features(
    lambda x: x, lambda x: 0
)  # features have one row, which all states share


@lean_kernel
def value(weights: Floats, x: Any, output: int) -> float:
    """Return an action's value in state `x`; or the state's, as output 0 of a critic."""
    return _value(x, weights, output)


@lean_kernel
def add(weights: Floats, x: Any, output: int, amount: float) -> None:
    """Add `amount` times the features of `x` to an output's weights."""
    _add(x, weights, output, amount)


@lean_kernel
def visit_share(visits: Floats, x: Any, action: int) -> float:
    """Count a visit to a pair, and return 1/n for its nth. With no counts, return 1."""
    if not len(visits):
        return 1.0
    visits[table_row(x), action] += 1
    return 1 / visits[table_row(x), action]
