"""The folders of a run and of a benchmark."""

from __future__ import annotations

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rltab.core.errors import InputError
from rltab.experiments.runner.config import as_tables
from rltab.experiments.runner.record import recording
from rltab.io.store.folder import META, DamagedError, as_damage, was_edited, writing
from rltab.io.store.publish import MANIFEST, PathLike, as_path
from rltab.io.store.strict_json import as_json
from rltab_deep.offline.pictures import plot_confusions, plot_scores
from rltab_deep.offline.summary import Metrics, aggregate, summary
from rltab_deep.offline.trained import Trained, TrainedOnColumns

if TYPE_CHECKING:
    from rltab_deep.offline.comparison import Comparison

RUN, BENCHMARK = "deep run", "deep benchmark"
DRAWN = {
    RUN: ("report.png", "confusion_matrices.png", "summary.md"),
    BENCHMARK: ("benchmark.png", "summary.md"),
}


def write_run(found: Comparison, seed: int, folder: PathLike, *, overwrite: bool = False) -> Path:
    """A learner that diverged has its reason in the metrics, and no checkpoint or prediction."""
    study, metrics = found.study, found.runs[seed]
    training = replace(study.config.training, seed=seed, device=study.device)
    config, held, predictions = replace(study.config, training=training), study.split.held, {}
    with recording(folder, RUN, config, {}, overwrite=overwrite) as writer:
        for name, outcome in found.outcomes[seed].items():
            if isinstance(outcome, Trained | TrainedOnColumns):
                outcome.write_into(writer.path, f"policies/{name}.csv")
                labels = list(held.action_labels)
                predictions[name] = [labels[a] for a in found.choices(outcome)]
        _write(writer.path / "config.json", as_tables(config))
        _write(writer.path / "metrics.json", metrics)
        _write(writer.path / "predictions.json", predictions)
        _draw(writer.path, RUN, metrics)
    return Path(folder)


def check_new(folder: PathLike) -> None:
    """Refuse a benchmark's folder if it exists."""
    if as_path(folder).exists():
        raise InputError(f"{folder} exists, and a benchmark is never replaced; choose another name")


def write_benchmark(found: Comparison, folder: PathLike) -> Path:
    """Write the aggregate, over a run's folder for each seed."""
    check_new(folder)
    with recording(folder, BENCHMARK, found.study.config, {}) as writer:
        for seed in found.runs:
            write_run(found, seed, writer.path / f"seed-{seed}")
        _write(writer.path / "aggregate.json", totals := found.to_dict())
        _draw(writer.path, BENCHMARK, totals)
    return Path(folder)


def redraw(folder: PathLike) -> Metrics:
    """Draw a folder's figures and summary again from its metrics, and return their aggregate."""
    path = as_path(folder)
    was_edited(path, META)  # refuses what is no stored folder
    manifest = json.loads((path / MANIFEST).read_bytes())
    if (kind := manifest["kind"]) not in DRAWN:
        raise InputError(f"{folder} holds a {kind}, not a run or a benchmark")
    kept = [name for name in manifest["files"] if name not in DRAWN[kind]]  # these may be gone
    for name in kept:
        if not (path / name).is_file() or was_edited(path, name):
            raise DamagedError(path, f"{name} is missing or does not match its checksum")
    with as_damage(path), writing(folder, kind, overwrite=True) as writer:
        metrics = json.loads(
            (path / ("metrics.json" if kind == RUN else "aggregate.json")).read_bytes()
        )
        writer.meta.update(json.loads((path / META).read_bytes()))
        for name in kept:
            (writer.path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path / name, writer.path / name)
        _draw(writer.path, kind, metrics)
    return aggregate([metrics]) if kind == RUN else metrics


def _draw(staged: Path, kind: str, metrics: Metrics) -> None:
    totals = aggregate([metrics]) if kind == RUN else metrics
    plot_scores(totals).save(staged / DRAWN[kind][0])
    if kind == RUN:
        plot_confusions(metrics).save(staged / "confusion_matrices.png")
    (staged / "summary.md").write_text(summary(totals), "utf-8")


def _write(file: Path, value: Any) -> None:
    file.write_text(as_json(value, indent=1) + "\n", "utf-8")
