"""Checks of settings and arrays, made once where they enter."""

import math
from collections.abc import Sized
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rltab.core.arrays import Codes, Floats, Mask
from rltab.core.errors import InputError, RowError
from rltab.core.limits import MAX_EPISODE_STEPS, MAX_EPISODES, MAX_PAIRS, MIN_DELTA

SUM_TOLERANCE = 1e-6  # chances that once passed through float32 sum to 1 no better


def number(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    """Return a finite number in [least, most]."""
    is_real = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    if not (is_real and _is_finite(value) and least <= value <= most):
        wanted = "a finite number" if least == -math.inf else f"a number of at least {least:g}"
        if most < math.inf:
            wanted = f"a number from {least:g} to {most:g}"
        raise InputError(f"{name} must be {wanted}, got {value!r}")
    return float(value)


def _is_finite(value: Any) -> bool:
    try:
        return math.isfinite(value)
    except OverflowError:  # a whole number too long for a float
        return False


def positive(name: str, value: Any) -> float:
    """Return a finite number above 0."""
    if (checked := number(name, value)) <= 0:
        raise InputError(f"{name} must be above 0, got {value!r}")
    return checked


def whole_number(name: str, value: Any, *, least: int = 0, most: int | None = None) -> int:
    """Return an integer in [least, most]. A bool or a float is refused."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}")
    if most is not None and int(value) > most:
        raise InputError(f"{name} must be at most {most:,}, got {value!r}")
    return int(value)


def check_gamma(gamma: Any) -> float:
    """Return a discount in [0, 1]."""
    return number("gamma", gamma, 0, 1)


def check_delta(delta: Any) -> float:
    """Return a chance of missing, from `MIN_DELTA` to just below 1."""
    if not 0 < (checked := number("delta", delta)) < 1:
        raise InputError(f"delta must be above 0 and below 1, got {delta!r}")
    if checked < MIN_DELTA:
        raise InputError(f"delta must be at least {MIN_DELTA:g}, got {delta!r}; 0.05 is usual")
    return checked


def is_endless(horizon: Any) -> bool:
    """Tell whether a horizon is `math.inf`."""
    return horizon is not None and isinstance(horizon, Real) and horizon == math.inf


def check_horizon(horizon: Any) -> int | None:
    """Return a number of steps, or None if the horizon is None or `math.inf`."""
    if horizon is None or is_endless(horizon):
        return None
    if (steps := whole_number("horizon", horizon, least=1)) > MAX_EPISODE_STEPS:
        raise InputError(
            f"horizon={steps:,} is past the limit of {MAX_EPISODE_STEPS:,}; to count every step, "
            "give math.inf (inf on the command line)"
        )
    return steps


def check_episodes(episodes: Any, name: str = "episodes") -> int:
    """Return how many episodes to run, from 1 to `MAX_EPISODES`."""
    if (count := whole_number(name, episodes, least=1)) > MAX_EPISODES:
        raise InputError(f"{name}: {count:,} is past the limit of {MAX_EPISODES:,}; use fewer")
    return count


def check_range(name: str, bounds: Any) -> tuple[float, float] | None:
    """Return None, or finite (low, high) in order."""
    if bounds is None:
        return None
    if np.shape(bounds) != (2,):
        raise InputError(f"{name} must be a pair (low, high), got {bounds!r}")
    low, high = (number(f"each end of {name}", end) for end in bounds)
    if low > high:
        raise InputError(f"{name} must be (low, high) in that order, got {bounds!r}")
    return low, high


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    """Return one of the `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
    return value


def numeric(name: str, values: ArrayLike, shape: tuple[int, ...] | None = None) -> NDArray[Any]:
    """Return real numbers as an array, with no copy if they are one already."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a regular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold numbers, not {array.dtype}; read_log takes text labels")
    if shape is not None and array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, got {array.shape}")
    return array


def require(good: Mask, name: str, values: NDArray[Any], problem: str) -> None:
    """Name the first entry of `values` that is not `good`."""
    if good.all():
        return
    place = np.unravel_index(np.argmin(good), good.shape)
    if good.ndim == 1:
        raise RowError(name, int(place[0]), f"{values[place]} {problem}")
    raise InputError(f"{name}[{', '.join(map(str, place))}]: {values[place]} {problem}")


def finite_floats(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Return a float64 copy of finite numbers."""
    array = np.array(numeric(name, values, shape), np.float64, order="C")
    require(np.isfinite(array), name, array, "is not a finite number; correct or remove it")
    return array


def codes(name: str, values: ArrayLike, length: int, count: int | None, least: int = 0) -> Codes:
    """Return an int32 copy of whole numbers in [least, count)."""
    array = numeric(name, values, (length,))
    if array.dtype.kind == "f":
        require(array == np.floor(array), name, array, "is not a whole number")
    stop = MAX_PAIRS if count is None else count
    if length and (array.min() < least or array.max() >= stop):
        require(
            (array >= least) & (array < stop),
            name,
            array,
            f"is out of range: codes run from 0 to {stop - 1:,} (read_log takes any labels)",
        )
    return array.astype(np.int32)


def flags(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Mask:
    """Return a boolean copy of true and false, or 0 and 1."""
    array = numeric(name, values, shape)
    if array.dtype.kind != "b":
        require((array == 0) | (array == 1), name, array, "is neither 0 nor 1")
    return np.array(array, bool, order="C")


def distribution(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Return chances whose last axis sums to 1."""
    array = finite_floats(name, values, shape)
    require(array >= 0, name, array, "is negative, so it is no probability")
    total = np.einsum("...a->...", array)[..., None]  # quicker than sum, along a short axis
    if array.ndim == 1 and abs(total[0] - 1) > SUM_TOLERANCE:
        raise InputError(f"{name} must sum to 1, but sums to {total[0]}")
    sums = total.ravel()
    require(np.abs(sums - 1) <= SUM_TOLERANCE, name, sums, "is the row's sum, which must be 1")
    return array / total


def start_distribution(start: ArrayLike, n_states: int) -> Floats:
    """Return chances over the states, given those or one state's code."""
    if np.ndim(start) > 0:
        return distribution("start", start, (n_states,))
    chances = np.zeros(n_states)
    chances[codes("start", np.reshape(start, 1), 1, n_states)] = 1
    return chances


def optional_flags(name: str, values: ArrayLike | None, shape: tuple[int, ...]) -> Mask:
    """Return `flags`, or all false if none are given."""
    return np.zeros(shape, bool) if values is None else flags(name, values, shape)


def arrivals(next_state: ArrayLike, ends: Mask, n_states: int | None) -> Codes:
    """Return next states as codes, with -1 allowed where the episode ends."""
    array = codes("next_state", next_state, len(ends), n_states, least=-1)
    problem = "is out of range: only a terminated row may have no next state"
    require((array >= 0) | ends, "next_state", array, problem)
    return array


def declared_count(name: str, count: int | None, labels: Sized | None) -> int | None:
    """Return the number of states or actions, if it is given outright or by their labels."""
    if count is not None:
        return whole_number(name, count, least=1)
    return None if labels is None else len(labels)
