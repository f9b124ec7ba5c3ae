"""The Fourier basis (Konidaris, Osentoski and Thomas, AAAI 2011)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.core.jit import lean_kernel, vector_kernel
from rltab.core.limits import MAX_FEATURES


@dataclass(frozen=True)
class Fourier:
    """Features cos(π c·u), where u is the state scaled so that its usual range is 0 to 1.

    The vectors c are all those with entries up to `order`, the last changing fastest, and then
    those along one axis up to `axis_order`. With `sines`, each sin(π c·u) follows.
    """

    order: int = 3
    axis_order: int = 0
    sines: bool = False

    def __post_init__(self) -> None:
        for name in ("order", "axis_order"):
            vars(self)[name] = checks.whole_number(name, getattr(self, name))
        vars(self)["sines"] = bool(self.sines)

    def size(self, inputs: int) -> int:
        """Return the number of features of a state of `inputs` numbers."""
        cosines = (self.order + 1) ** inputs + inputs * max(self.axis_order - self.order, 0)
        if (size := cosines * (2 if self.sines else 1)) > MAX_FEATURES:
            raise InputError(
                f"{self} on {inputs} inputs is past the limit of {MAX_FEATURES:,} features; "
                "lower the order"
            )
        return size

    def over(self, low: Floats, high: Floats) -> "Basis":
        cosines = self.size(len(low)) // (2 if self.sines else 1)
        to_angle = np.pi / (high - low)
        return Basis(self.order, self.axis_order, low.copy(), to_angle, np.empty(cosines))


class Basis(NamedTuple):
    """A `Fourier` basis over one range of states, in the form that kernels take."""

    order: int
    axis_order: int
    low: Floats
    to_angle: Floats
    sines: Floats  # room to work in


@lean_kernel
def encode(basis: Basis, state: Floats, features: Floats) -> None:
    """Fill in a state's features."""
    _encode(basis.order, basis.axis_order, basis.low, basis.to_angle, state, features, basis.sines)


@vector_kernel
def _encode(
    order: int,
    axis_order: int,
    low: Floats,
    to_angle: Floats,
    state: Floats,
    cosines: Floats,
    sines: Floats,
) -> None:
    # exp(iπ c·u) is a product over the axes, so each axis needs one true sine and cosine.
    extra = max(axis_order - order, 0)
    coupled = sines.size - state.size * extra
    wants_sines = cosines.size > sines.size
    cosines[0], sines[0], done = 1.0, 0.0, 1
    for axis in range(state.size - 1, -1, -1):
        angle = (state[axis] - low[axis]) * to_angle[axis]
        turn_cos, turn_sin, cos, sin = math.cos(angle), math.sin(angle), 1.0, 0.0
        for multiple in range(1, order + extra + 1):
            cos, sin = cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin
            if multiple > order:
                place = coupled + axis * extra + multiple - order - 1
                cosines[place], sines[place] = cos, sin
                continue
            new_cosines, new_sines = cosines[multiple * done :], sines[multiple * done :]
            for j in range(done):
                new_cosines[j] = cos * cosines[j] - sin * sines[j]
            for j in range(done if axis or wants_sines else 0):
                new_sines[j] = sin * cosines[j] + cos * sines[j]
        done *= order + 1
    for j in range(sines.size if wants_sines else 0):
        cosines[sines.size + j] = sines[j]
