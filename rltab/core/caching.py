"""A cached property that threads do not queue for."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """As in Python 3.12. That of 3.11 holds one lock for all of a class's instances."""

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))


def derived(make: Callable[[Any], Any]) -> Any:
    """Return a field that is made on first use, unless the object was given it."""
    return cached_property(make)
