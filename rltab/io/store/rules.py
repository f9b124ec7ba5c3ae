"""What a stored array may be required to hold. Each rule takes its name, itself and the sizes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltab.core import checks
from rltab.io.store.layout import Rule


def each(test: Callable[[NDArray[Any]], Any], problem: str) -> Rule:
    """Return the rule that every entry passes a test."""
    return lambda name, array, _: checks.require(test(array), name, array, problem)


def codes(size: str, least: int = 0) -> Rule:
    """Return the rule that entries run from `least` to below the size of that name."""
    return lambda name, array, sizes: checks.codes(
        name, array.ravel(), array.size, sizes[size], least
    )


def chances(name: str, array: NDArray[Any], sizes: Mapping[str, int]) -> None:
    """The rule that the last axis holds chances that sum to 1."""
    checks.distribution(name, array, array.shape)


finite = each(np.isfinite, "is not a finite number")
not_negative = each(lambda array: np.isfinite(array) & (array >= 0), "is negative or not finite")
