"""Reading back whatever was saved."""

from typing import Any

from rltab.api.registry import LOADERS
from rltab.core.errors import InputError
from rltab.core.hooks import resolved
from rltab.io.store.folder import reading
from rltab.io.store.publish import PathLike


def load(folder: PathLike, *, ignore_edits: bool = False) -> Any:
    """Return the log, model, policy or result that was saved in a folder.

    Every file must match its checksum. `ignore_edits` excuses policy.csv, which people edit;
    the result is then what was saved, without those edits.
    """
    reader = reading(folder, ignore_edits=ignore_edits)
    for kind, marker, loader in reversed(LOADERS):
        with reader.checking():
            fits = kind == reader.kind and (not marker or marker in reader.meta.get(kind, ()))
        if fits:
            return resolved(loader)(reader)
    if reader.kind.startswith("deep"):
        raise InputError(f"{folder} holds a {reader.kind}; load it with rltab_deep.load")
    raise InputError(
        f"{folder} holds a {reader.kind!r}, which this version cannot load; upgrade rltab"
    )
