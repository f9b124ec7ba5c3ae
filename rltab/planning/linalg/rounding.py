"""What floating point can resolve."""

import math

import numpy as np

from rltab.core.errors import InputError
from rltab.core.jit import lean_kernel

EPSILON = float(np.finfo(float).eps)
COARSEST = 1e-4  # an answer that rounding may have moved by more, relatively, is no answer
HUGE = 1e150  # the square of anything smaller is finite
TOO_LONG = (
    "the values are not finite, or episodes last so long that rounding swamps them; use a "
    "smaller gamma or a horizon, or gamma = 1 exactly if episodes do end"
)


@lean_kernel
def rounding_unit(longest_row: int) -> float:
    """Return the rounding error of one backup, relative to the largest value."""
    return (math.sqrt(longest_row) + 3) * EPSILON


def check_size(size: float) -> None:
    """Refuse values whose squares would overflow."""
    if not size < HUGE:
        raise InputError("the values are too large to compute with; scale the rewards down")
