"""The answers of finished tasks, kept on disk so that a killed run goes on where it stopped."""

import hashlib
import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltab.core.errors import InputError
from rltab.io.store.folder import COMPLAINTS
from rltab.io.store.publish import PathLike, as_path, publish_file

Arrays = dict[str, NDArray[Any]]


class Journal:
    """A folder in `parent`, named for `identity`: JSON of everything that the answers depend on.

    A run with other settings, data or versions thus never sees these answers.
    """

    def __init__(self, parent: PathLike, identity: Mapping[str, Any]) -> None:
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        self.path = as_path(parent) / f"unfinished-{digest[:16]}"

    def get(self, name: str) -> Arrays | None:
        """Return a task's answer, or None if it has none that can be read."""
        try:
            with (
                (self.path / f"{name}.npz").open("rb") as file,
                np.load(file, allow_pickle=False) as stored,
            ):
                answer = dict(stored)
        except (*COMPLAINTS, OSError, RuntimeError, zipfile.BadZipFile, zlib.error):
            return None
        # No checksum guards the archive's own list, whose later entries may thus go missing.
        return answer if answer and answer.pop("_count", len(answer)) == len(answer) else None

    def put(self, name: str, answer: Mapping[str, Any]) -> None:
        """Keep a task's arrays, in a file that appears whole or not at all."""
        with (
            suppress(FileNotFoundError, FileExistsError),  # a run just like this one discards it
            publish_file(self.path / f"{name}.npz", overwrite=True) as staged,
        ):
            np.savez(staged, allow_pickle=False, _count=len(answer), **answer)

    def discard(self) -> None:
        """Remove the journal, once its run is published."""
        shutil.rmtree(self.path, ignore_errors=True)


def refuse_unfinished(folder: PathLike) -> None:
    """Explain a missing folder, if the run that would write it may be stopped or under way."""
    path = as_path(folder)
    if not os.path.exists(path) and (journal := min(path.parent.glob("unfinished-*"), default="")):
        raise InputError(
            f"{folder}: no such file or folder, but {journal} holds unfinished work. If that run "
            f"is to write {folder}, wait for it, or give its command again to finish it"
        )
