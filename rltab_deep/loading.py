"""Reading back a trained learner or an agent."""

import json
from pathlib import Path
from typing import Any

from rltab.core.errors import InputError
from rltab.io.store.folder import reading
from rltab.io.store.publish import MANIFEST, PathLike, as_path
from rltab_deep.checkpoints import read_checkpoint
from rltab_deep.offline.trained import Trained, TrainedOnColumns
from rltab_deep.online.agent import Agent


def load(
    path: PathLike, algorithm: str | None = None, *, env: Any = None, device: str = "cpu"
) -> Trained | TrainedOnColumns | Agent:
    """Return what a run's folder, or one checkpoint file, holds.

    `algorithm` picks among a run's learners. An agent that was trained on an environment
    object, and not on a name, needs that `env` again; it goes on learning on `device`.
    """
    file = as_path(path)
    if not file.exists():
        raise InputError(f"{path} does not exist; give a run's folder or a checkpoint")
    folder = file if file.is_dir() else file.parent.parent
    config = None
    if file.is_dir() or (file.parent.name == "checkpoints" and (folder / MANIFEST).is_file()):
        reader = reading(folder, ignore_edits=True)
        file = _chosen(folder, reader.files, algorithm) if file.is_dir() else file
        with reader.checking():
            config = json.loads((folder / "config.json").read_bytes())
    with read_checkpoint(file) as stored:
        if config is not None and stored["config"] != config:
            raise InputError(f"{file} was not trained with the settings in {folder}/config.json")
        if stored["kind"] == "online":
            return Agent.restored(stored, env, device)
        return (TrainedOnColumns if stored["kind"] == "columns" else Trained).restored(stored)


def _chosen(folder: Path, files: frozenset[str], algorithm: str | None) -> Path:
    held = sorted(Path(name).stem for name in files if name.startswith("checkpoints/"))
    if not held:
        raise InputError(f"{folder} holds no checkpoint; for a benchmark, give one seed's folder")
    if algorithm not in held and (algorithm is not None or len(held) > 1):
        raise InputError(f"{folder} holds {', '.join(held)}; name one of them as the algorithm")
    return folder / "checkpoints" / f"{algorithm or held[0]}.pt"
