"""A sweep's run folder: writing one, finding the latest, and drawing its figure again."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.counting import estimate_model
from rltab.core.errors import InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.progress import Progress
from rltab.core.settings import flag, listed, number, text, whole
from rltab.core.solution import Solution
from rltab.experiments.runner.config import as_toml
from rltab.experiments.runner.record import recording
from rltab.experiments.sweep.result import METHODS, TITLES, Study, Sweep
from rltab.io.store.folder import Reader, as_damage, update_checksums, was_edited
from rltab.io.store.publish import PathLike, TakenError, as_path

if TYPE_CHECKING:
    from rltab.experiments.sweep.study import StudyConfig
    from rltab.experiments.sweep.sweeping import SweepPlan

METRICS_FILE, CBS_FILE = "metrics.json", "best_cbs.json"
PLOTS = ("plots/eval_panels.png", "plots/eval_panels.svg")
SAVED_SIZES = 20
_RUN = re.compile(r"\d{4}-\d\d-\d\d-\d{6}__seed\d+")


def dataset_folder(id: str) -> str:
    return re.sub(r'[:*?"<>|]|^\.+', "_", re.sub(r"[/\\]", "__", id))


def save_run(
    parent: Path,
    sweep: Sweep,
    plan: SweepPlan,
    config: StudyConfig,
    record: Mapping[str, Any],
    lines: list[str],
) -> Path:
    while True:
        folder = parent / f"{time.strftime('%Y-%m-%d-%H%M%S')}__seed{sweep.seed}"
        with suppress(TakenError):  # by a run that finished in the same second
            _write_run(folder, sweep, plan, config, record, lines)
            return folder
        time.sleep(0.1)


def _write_run(
    folder: Path,
    sweep: Sweep,
    plan: SweepPlan,
    config: StudyConfig,
    record: Mapping[str, Any],
    lines: list[str],
) -> None:
    with recording(folder, "sweep", config, record) as writer:
        for name, content in (
            ("config.toml", as_toml(config)),
            (METRICS_FILE, json.dumps(metrics_of(sweep), allow_nan=False)),
            (CBS_FILE, json.dumps(_cbs_of(sweep))),
            ("run.log", "\n".join([*lines, "", sweep.summary()])),
        ):
            (writer.path / name).write_text(content.rstrip() + "\n", "utf-8")
        picture = sweep.plot()
        for name in PLOTS:
            picture.save(writer.path / name)
        saved = {"all": len(sweep.episodes), "some": SAVED_SIZES}.get(config.data.save_policies, 0)
        _save_policies(writer.path / "policies", sweep, plan, sweep.spaced(saved))


def metrics_of(sweep: Sweep, head: int | None = None, *, runs: bool = True) -> dict[str, Any]:
    """Return what metrics.json holds, or its first `head` sizes. An unknown is null."""

    def numbers(values: Any) -> Any:
        return np.where(np.isfinite(values), values, np.array(None)).tolist()

    def metric(method: str, name: str) -> dict[str, Any]:
        values = getattr(sweep, method)[name]
        found = {"mean": values.mean(axis=0), "std": sweep.spread(method, name)}
        found |= {"runs": values} if runs else {}
        return {key: numbers(array[..., :head]) for key, array in found.items()}

    return {
        "dataset_id": sweep.name,
        **{name: getattr(sweep, name) for name in ("gamma", "seed", "runs", "rollouts")},
        "estimated": sweep.is_estimated,
        "episodes": sweep.episodes[:head].tolist(),
        "optimal": {name: numbers(value) for name, value in sweep.optimal.items()},
        **{method: {name: metric(method, name) for name in TITLES} for method in METHODS},
    }


def _cbs_of(sweep: Sweep) -> dict[str, Any]:
    by_size = zip(map(str, sweep.episodes), sweep.cb.T.tolist(), strict=True)
    return {"candidates": sweep.candidates, "by_episodes": dict(by_size)}


def _save_policies(folder: Path, sweep: Sweep, plan: SweepPlan, places: list[int]) -> None:
    """Learn these cells again from their seeds, which spares every task from carrying them."""
    from rltab.experiments.sweep.cells import draw

    log = plan.solver.log
    with Progress("saving policies", len(places), "sizes") as progress:
        for place in places:
            size = plan.sizes[place]
            for run in range(plan.runs):
                (cell := folder / f"episodes_{size}" / f"run_{run}").mkdir(parents=True)
                drawn = draw(log.n_episodes, size, run, plan.seed)
                model = estimate_model(log.select(drawn.episodes))
                naive, pessimistic = plan.solver.solve(drawn, sweep.cb[run, place])
                np.savez(cell / "model.npz", episodes=drawn.episodes, **_model_arrays(model))
                np.savez(cell / "naive_agent.npz", **_agent_arrays(naive))
                np.savez(cell / "pess_agent.npz", **_agent_arrays(pessimistic))
            progress.advance()


def _model_arrays(model: EstimatedMDP) -> dict[str, Any]:
    P = model.P  # under the names that scipy.sparse.load_npz reads
    arrays = {"format": "csr", "shape": P.shape, "data": P.data, "indices": P.indices}
    arrays |= {"indptr": P.indptr, "R": model.R, "counts": model.counts, "start": model.start}
    for name, labels in (("states", model.state_labels), ("actions", model.action_labels)):
        if not labels.is_range:
            arrays[name] = np.array([str(label) for label in labels])
    return arrays


def _agent_arrays(solution: Solution) -> dict[str, Any]:
    arrays = {"policy": solution.policy.actions, "V": solution.V, "Q": solution.Q}
    return arrays | {"gamma": solution.gamma} | ({} if solution.cb is None else {"cb": solution.cb})


def load_study(root: PathLike) -> Study:
    """Return the latest run of each dataset under a folder, or the run that the folder is."""
    if not (path := as_path(root)).is_dir():
        raise InputError(f"{root}: no such folder; give the out_root of `rltab bench`")
    latest = {}
    for depth in range(4):  # a run, or its dataset's folder, its experiment's, or the out_root
        for file in sorted(path.glob("*/" * depth + CBS_FILE)):
            run, is_staged = file.parent, file.parent.parent.name.startswith(".rltab-staging")
            if (not depth or _RUN.fullmatch(run.name)) and not is_staged:
                latest[run.parent] = run
    if not latest:
        raise InputError(f"{root} holds no finished run of `rltab bench`")
    return Study(tuple(load_sweep(folder) for folder in latest.values()))


def read_sweep(reader: Reader) -> Sweep:
    return load_sweep(reader.path)


def load_sweep(folder: Path) -> Sweep:
    """Read a run's numbers. Its policies and figures may have been deleted."""
    edited = [name for name in (METRICS_FILE, CBS_FILE) if was_edited(folder, name)]
    with as_damage(folder):
        if edited:
            raise ValueError(f"{edited[0]} does not match its checksum")
        stored, cbs = (json.loads((folder / n).read_bytes()) for n in (METRICS_FILE, CBS_FILE))
        episodes = np.array(listed(whole(1))("episodes", stored["episodes"]), np.int64)
        shape = whole(1)("runs", stored["runs"]), len(episodes)
        naive, pessimistic = (
            {name: _by_run(name, stored[method][name]["runs"], shape) for name in TITLES}
            for method in METHODS
        )
        return Sweep(
            name=text("dataset_id", stored["dataset_id"]),
            episodes=episodes,
            naive=naive,
            pessimistic=pessimistic,
            optimal={name: float(_by_run(name, stored["optimal"][name], ())) for name in TITLES},
            cb=_by_run("cb", list(cbs["by_episodes"].values()), shape[::-1]).T,
            candidates=listed(number(0))("candidates", cbs["candidates"]),
            gamma=number(0, 1)("gamma", stored["gamma"]),
            **{name: whole()(name, stored[name]) for name in ("seed", "rollouts")},
            is_estimated=flag("estimated", stored["estimated"]),
            folder=folder,
        )


def _by_run(name: str, stored: Any, shape: tuple[int, ...]) -> Floats:
    return checks.numeric(name, np.array(stored, float), shape)  # null becomes NaN


def redraw(sweep: Sweep, *, overwrite: bool = False) -> list[Path]:
    """Draw a saved run's figures again. One that was edited is replaced only if asked."""
    assert sweep.folder is not None
    for name in PLOTS:
        if was_edited(sweep.folder, name) and not overwrite:
            raise InputError(f"{sweep.folder / name} was edited; replace it with --overwrite")
    picture = sweep.plot()
    for name in PLOTS:
        picture.save(sweep.folder / name, overwrite=True)
    update_checksums(sweep.folder, PLOTS)
    return [sweep.folder / name for name in PLOTS]
