"""Choosing a device, and running on it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rltab.core import checks
from rltab.core.errors import InputError
from rltab_deep.names import DEVICES


def choose_device(name: str) -> torch.device:
    """Return the device asked for. "auto" is the CPU, since no GPU has been measured to help."""
    if checks.check_choice("device", name, DEVICES) == "auto":
        return torch.device("cpu")
    if name != "cpu" and not (torch.cuda if name == "cuda" else torch.backends.mps).is_available():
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
