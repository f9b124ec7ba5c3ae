"""Checkpoints: tensors and plain values under a format version. Loading one runs no code."""

import json
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rltab.core.errors import InputError
from rltab.io.store.folder import COMPLAINTS, DamagedError

FORMAT, VERSION = "rltab-deep", 1


def write_checkpoint(path: Path, facts: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
    """Write into a staged folder. `facts` must be what JSON can hold."""
    path.parent.mkdir(exist_ok=True)
    stored = {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}
    plain = json.loads(json.dumps(facts))
    # Through memory, since torch reports a full disk as a fault of its own.
    data = BytesIO()
    torch.save({"format": FORMAT, "version": VERSION, **plain, "tensors": stored}, data)
    path.write_bytes(data.getbuffer())


@contextmanager
def read_checkpoint(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the contents, and report any complaint about them as damage."""
    try:
        found = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, OSError, *COMPLAINTS):
        found = None
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise InputError(f"{path} is not a checkpoint that rltab-deep wrote")
    if found.get("version") != VERSION:
        raise InputError(
            f"{path} is in format version {found.get('version')!r}, and this rltab reads version "
            f"{VERSION}; upgrade rltab"
        )
    try:
        yield found
    except InputError:
        raise
    except COMPLAINTS as error:
        what = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise DamagedError(path, what) from None


def restore(live: Mapping[str, Tensor], stored: Mapping[str, Tensor]) -> None:
    """Copy stored tensors into those that the configuration calls for, if they fit."""
    for name, tensor in live.items():
        if (stored[name].shape, stored[name].dtype) != (tensor.shape, tensor.dtype):
            raise ValueError(
                f"{name} is {stored[name].dtype} {tuple(stored[name].shape)}, but its "
                f"configuration calls for {tensor.dtype} {tuple(tensor.shape)}"
            )
        if not stored[name].isfinite().all():
            raise ValueError(f"{name} is not finite")
        tensor.copy_(stored[name])
