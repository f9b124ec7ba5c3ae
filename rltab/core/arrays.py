"""Array types, and the rule that stored arrays are read-only.

Numba compiles a kernel once for each mix of writable and read-only arguments, so an
argument should always be the one or always the other.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Codes = NDArray[np.int32]
Counts = NDArray[np.int64]
Indices = NDArray[np.uint32]  # unsigned, which spares kernels the test for negative indices
Mask = NDArray[np.bool_]

# Casts for use in kernels, typed as plain integers because Numba's rules are not NumPy's.
unsigned: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]

Array = TypeVar("Array", bound=NDArray[Any])


def frozen(array: Array) -> Array:
    """Make an array that we own read-only, and return it."""
    array.setflags(write=False)
    return array


def freeze_fields(owner: Any) -> None:
    """Make the arrays that an object has taken over read-only."""
    for value in vars(owner).values():
        if isinstance(value, np.ndarray):
            frozen(value)
