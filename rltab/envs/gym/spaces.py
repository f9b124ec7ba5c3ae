"""The values of Gymnasium's discrete spaces, as codes and as labels."""

from collections.abc import Iterator
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from rltab.core.arrays import Mask
from rltab.core.errors import InputError
from rltab.core.labels import Labels


class SpaceCodes:
    """Numbers the values of a discrete space from 0, with the last part running fastest.

    The space is `Discrete`, `MultiDiscrete`, `MultiBinary`, or a `Tuple` or `Dict` of such spaces.
    """

    def __init__(self, space: Any, name: str) -> None:
        self.space, self.name = space, name
        self.is_single = isinstance(space, spaces.Discrete)
        if not is_discrete(space):
            raise InputError(
                f"the {name} space must be discrete, got {space}; bin it with a wrapper such as "
                "gymnasium.wrappers.DiscretizeObservation"
            )
        ranges = [each for leaf in _leaves(space) for each in _ranges(leaf)]
        self.sizes, self.starts = [int(n) for n, _ in ranges], [int(n) for _, n in ranges]
        self.size = prod(self.sizes)

    def code(self, value: Any) -> int:
        """Return the number of a value of the space."""
        code, parts = 0, _parts(self.space, value)
        if len(parts) != len(self.sizes):
            raise InputError(f"the {self.name} {value!r} is outside its space, {self.space}")
        for part, size, start in zip(parts, self.sizes, self.starts, strict=True):
            if not 0 <= part - start < size or part % 1:
                raise InputError(f"the {self.name} {value!r} is outside its space, {self.space}")
            code = code * size + int(part) - start
        return code

    def value(self, code: int) -> Any:
        """Return the value that has this number."""
        if self.is_single:
            return code + self.starts[0]
        parts = np.add(np.unravel_index(code, self.sizes), self.starts)
        return _assembled(self.space, iter(parts.tolist()))

    def allowed(self, mask: Any) -> Mask:
        """Mark the values that a mask allows. It may be flat, or a mask for each part."""
        if isinstance(mask, list | tuple) and [np.shape(part) for part in mask] == [
            (size,) for size in self.sizes
        ]:
            mask = reduce(np.logical_and.outer, mask[1:], np.asarray(mask[0])).ravel()
        usable = mask is not None and np.shape(mask) == (self.size,) and np.any(mask)
        return np.asarray(mask, bool) if usable else np.ones(self.size, bool)

    def labels(self) -> Labels:
        """Return each value as a label, with a column for each part."""
        if self.is_single and not self.starts[0]:
            return Labels.range(self.size, self.name)
        parts = np.unravel_index(np.arange(self.size), self.sizes)
        names = [self.name] if self.is_single else [f"{self.name}_{i}" for i in range(len(parts))]
        return Labels({n: p + s for n, p, s in zip(names, parts, self.starts, strict=True)})


def is_discrete(space: Any) -> bool:
    """Say whether `SpaceCodes` can number a space."""
    kinds = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    return all(isinstance(leaf, kinds) for leaf in _leaves(space))


def _leaves(space: Any) -> list[Any]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        inner = space.values() if isinstance(space, spaces.Dict) else space
        return [leaf for each in inner for leaf in _leaves(each)]
    return [space]


def _ranges(leaf: Any) -> list[tuple[int, int]]:
    """Return the size and the first value of each part."""
    if isinstance(leaf, spaces.MultiBinary):
        return [(2, 0)] * prod(leaf.shape)
    sizes = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
    return list(zip(np.ravel(sizes), np.ravel(leaf.start), strict=True))


def _parts(space: Any, value: Any) -> list[Any]:
    """Return a value's parts as Python numbers, since a small integer type would overflow."""
    if type(value) is int:
        return [value]
    if type(value) is tuple and all(type(part) is int for part in value):
        return list(value)
    if isinstance(space, spaces.Dict) and isinstance(value, dict):
        return [part for key in space if key in value for part in _parts(space[key], value[key])]
    if isinstance(space, spaces.Tuple) and isinstance(value, tuple) and len(value) == len(space):
        return [part for pair in zip(space, value, strict=True) for part in _parts(*pair)]
    return np.ravel(value).tolist()


def _assembled(space: Any, parts: Iterator[int]) -> Any:
    if isinstance(space, spaces.Discrete):
        return next(parts)
    if isinstance(space, spaces.Tuple):
        return tuple(_assembled(each, parts) for each in space)
    if isinstance(space, spaces.Dict):
        return {key: _assembled(each, parts) for key, each in space.items()}
    return np.fromiter(parts, space.dtype, prod(space.shape)).reshape(space.shape)
