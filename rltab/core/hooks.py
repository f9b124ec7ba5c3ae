"""Jobs that a class offers and a later layer does, such as saving and drawing.

A result must not import the layers that store and draw it, since those import it. So its method
calls `delegate`, and the package registers, as it is imported, which function does each job for
each class. Functions are registered by name and imported on first use, as entry points are.
"""

from importlib import import_module
from typing import Any

REGISTERED: dict[str, dict[str, str]] = {}


def register(owner: str, **jobs: str) -> None:
    """Name what does each job for a class and its subclasses.

    `owner` is the package and the class's name, as in "rltab.Fit". Each job is "module:name".
    """
    REGISTERED.setdefault(owner, {}).update(jobs)


def resolved(name: str) -> Any:
    """Import and return "module:name"."""
    module, _, attribute = name.partition(":")
    return getattr(import_module(module), attribute)


def provider(job: str, cls: type) -> Any:
    """Import and return what is registered for a job of `cls`, or of its nearest base."""
    for base in cls.__mro__:
        jobs = REGISTERED.get(f"{base.__module__.partition('.')[0]}.{base.__name__}", {})
        if job in jobs:
            return resolved(jobs[job])
    raise NotImplementedError(f"nothing is registered for the job {job!r} of {cls.__name__}")


def delegate(job: str, owner: object, /, *args: Any, **options: Any) -> Any:
    """Call the function that is registered for a job, with `owner` as its first argument."""
    return provider(job, type(owner))(owner, *args, **options)
