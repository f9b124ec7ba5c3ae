"""Choosing a device, and running on it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from rltab.core import checks
from rltab.core.errors import InputError
from rltab_deep.settings import DEVICES

WARM_CALLS = 3


def choose_device(name: str, *, gpu_helps: bool) -> torch.device:
    """Return the device asked for. "auto" is CUDA where there is one and it helps, else the CPU."""
    if checks.check_choice("device", name, DEVICES) == "auto":
        return torch.device("cuda" if gpu_helps and torch.cuda.is_available() else "cpu")
    present = {"cuda": torch.cuda.is_available, "mps": torch.backends.mps.is_available}
    if name in present and not present[name]():
        raise InputError(
            f"device {name!r} was asked for, but torch {torch.__version__} finds none here; "
            "use device 'cpu' or 'auto', or install a build of torch for that device"
        )
    return torch.device(name)


@contextmanager
def repeatable() -> Iterator[None]:
    """Run torch on one thread, since its sums are split, and so rounded, by the thread count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode(False), torch.no_grad():
            yield
    finally:
        torch.set_num_threads(threads)


class Replayed:
    """A step of fixed shapes, recorded as a CUDA graph so that its kernels start as one.

    The result is overwritten by the next call.
    """

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self._step, self._calls = step, 0
        self._graph = torch.cuda.CUDAGraph()
        self._arguments: list[Any] = []

    def __call__(self, *arguments: Tensor | None) -> Tensor:
        self._calls += 1
        if self._calls <= WARM_CALLS:  # libraries must set themselves up before a recording
            return self._step(*arguments)
        if not self._arguments:
            self._arguments = [None if given is None else given.clone() for given in arguments]
            with torch.cuda.graph(self._graph):
                self._result = self._step(*self._arguments)
        for held, given in zip(self._arguments, arguments, strict=True):
            if held is not None:
                held.copy_(given)
        self._graph.replay()
        return self._result
