"""Running a kernel uncompiled, while that is quicker than compiling it."""

import threading
from typing import Any

import numpy as np

from rltab.core.first_run.translation import CLOCK, NeedsCompiling, TooLong, translated, view

MOST_ITEMS = 2_000_000  # in a call's arrays

_one_at_a_time = threading.Lock()


def interpret(kernel: Any, arguments: tuple[Any, ...], seconds: float) -> Any:
    """Make a kernel's call in Python. If that raises, no argument has been changed.

    The call works on copies. Only the items that it changed are written back, since other threads
    may be filling other parts of the same arrays.
    """
    copies = _Copies()
    given = copies.of(arguments)
    function = translated(kernel)
    with _one_at_a_time:
        CLOCK.start(seconds)
        answer = copies.returned(function(*given))
    copies.write_back()
    return answer


class _Copies:
    def __init__(self) -> None:
        self._arrays: dict[int, tuple[Any, Any]] = {}  # each with its view
        self._writable: list[tuple[Any, Any, Any]] = []  # the array, as it was, and as it becomes
        self._items = 0

    def of(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(self.of, value))
        if isinstance(value, np.integer | np.float64 | np.bool_):
            return value.item()
        if value is None or isinstance(value, int | float):
            return value
        if type(value) is not np.ndarray:
            raise NeedsCompiling(f"an argument of {type(value)}")
        if id(value) not in self._arrays:
            self._items += value.size
            if self._items > MOST_ITEMS:
                raise TooLong
            used = value
            if value.flags.writeable:
                used = value.copy()
                self._writable.append((value, used.copy(), used))
            self._arrays[id(value)] = value, view(used)
        return self._arrays[id(value)][1]

    def returned(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(self.returned, value))
        if not isinstance(value, memoryview):
            return value
        array = np.asarray(value)
        if any(np.may_share_memory(array, given) for _, given in self._arrays.values()):
            raise NeedsCompiling("it returns part of an argument")
        return array

    def write_back(self) -> None:
        changes = []
        for array, before, after in self._writable:
            bits = f"u{array.itemsize}"
            if (is_changed := before.view(bits) != after.view(bits)).any():
                others = (other for other, _ in self._arrays.values() if other is not array)
                if any(np.shares_memory(array, other) for other in others):
                    raise NeedsCompiling("its arguments overlap")
                changes.append((array, after, is_changed))
        for array, after, is_changed in changes:
            np.copyto(array, after, where=is_changed)
