"""Reading back whatever was saved."""

from importlib import import_module
from typing import Any

from rltab.core.errors import InputError
from rltab.io.store.folder import reading
from rltab.io.store.kinds import READERS
from rltab.io.store.publish import PathLike


def load(folder: PathLike, *, ignore_edits: bool = False) -> Any:
    """Return the log, model, policy or result that was saved in a folder.

    Every file must match its checksum. `ignore_edits` excuses policy.csv, which people edit;
    the result is then what was saved, without those edits.
    """
    reader = reading(folder, ignore_edits=ignore_edits)
    if reader.kind == "fit":
        with reader.checking():
            return import_module("rltab.offline.stored_fit").load_fit(reader)
    if reader.kind == "solution":
        with reader.checking():
            if "curve" in reader.meta["solution"]:
                return import_module("rltab.offline.stored_fit").load_tuned(reader)
    if reader.kind == "sweep":
        return import_module("rltab.experiments.sweep.stored").load_sweep(reader.path)
    if reader.kind == "trials":
        return import_module("rltab.experiments.trials.stored").read_trials(reader)
    if reader.kind == "learned":
        return import_module("rltab.online.stored").get_learned(reader)
    if reader.kind == "comparison":
        return import_module("rltab.experiments.compare.stored").get_comparison(reader)
    if reader.kind.startswith("deep"):
        raise InputError(f"{folder} holds a {reader.kind}; load it with rltab_deep.load")
    if reader.kind not in READERS:
        raise InputError(
            f"{folder} holds a {reader.kind!r}, which this version cannot load; upgrade rltab"
        )
    return READERS[reader.kind](reader)
