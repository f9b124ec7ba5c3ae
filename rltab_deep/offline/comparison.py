"""The deep learners beside the tabular ones, in one table."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rltab.api.fit import fit
from rltab.api.lcb import lcb_vi
from rltab.api.load import load
from rltab.core.arrays import Codes
from rltab.core.errors import RltabError
from rltab.core.features import on_leaves, state_features
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.policy import Policy
from rltab.core.relabelling import relabelled
from rltab.core.result import Tabular, table
from rltab.core.settings import listed
from rltab.envs.tabular.behaviour import model_of
from rltab.experiments.runner.record import provenance
from rltab.io.challenge import Split, split_log
from rltab.io.read import read_log
from rltab.io.store.publish import MANIFEST, PathLike
from rltab.offline.agreement import agreement, audit
from rltab.ope.evaluate import evaluate
from rltab.planning.evaluation import evaluate_policy
from rltab.planning.solvers.exact import solve
from rltab.planning.solvers.spibb import behaviour_cloning
from rltab_deep.errors import DivergenceError
from rltab_deep.offline.network_policy import NetworkPolicy
from rltab_deep.offline.problem import Problem
from rltab_deep.offline.summary import aggregate, score_table
from rltab_deep.offline.three_files import (
    FILES,
    is_three_file_folder,
    read_three_files,
)
from rltab_deep.offline.trained import Trained, TrainedOnColumns
from rltab_deep.offline.training import Outcome, device_for, train_seeds, with_interval
from rltab_deep.settings import SEED, Config, with_keywords

if TYPE_CHECKING:
    import pandas as pd

    from rltab.report.figures import Picture

TABULAR: dict[str, Callable[..., Any]] = {
    "naive_vi": solve,
    "lcb_vi": lcb_vi,
    "behaviour_policy": behaviour_cloning,
}
ON_COLUMNS: dict[str, Callable[..., Any]] = {"fit_tree": partial(fit, method="tree")}
SEEDS = (0, 1, 2, 3, 4)
NO_START = "Nothing says where episodes begin, so no value is estimated; give start= (--start)."


@dataclass(frozen=True, kw_only=True)
class Study:
    """Everything that training needs, checked."""

    problem: Problem
    split: Split
    truth: MDP | None
    config: Config
    seeds: tuple[int, ...]
    device: str
    facts: dict[str, Any]  # the run's record, notes and audit


def benchmark(
    data: Any,
    *,
    seeds: Sequence[int] = SEEDS,
    features: Any = None,
    available: Any = None,
    env: Any = None,
    start: Any = None,
    config: Any = None,
    **settings: Any,
) -> Comparison:
    """Train each learner with each seed, and score it on held-out rows beside the tabular ones.

    On raw columns, the one tabular learner is `fit`'s tree.
    `data` is a three-file folder, or a log of which a fifth is held out. `env` gives true values.
    The other arguments are those of `train`.

    A saved run holds these, and a benchmark holds a run for each seed, under `aggregate.json`,
    `benchmark.png` and `summary.md`:

    checkpoints/, policies/: each learner's network, and its policy if that is a table.
    config.json: the resolved configuration.
    metrics.json: the git revision, versions, data hashes, the audit, losses and scores.
    predictions.json: each learner's action for each held-out row, in order.
    report.png, confusion_matrices.png, summary.md: the figures and the table.
    meta.json, manifest.json: the settings again, and the SHA-256 of the other files.

    A learner's seeds train as one stack of independent runs, and each is charged an equal part of
    the time. Estimated values need to know where episodes begin: from the log, `start` or `env`.
    """
    chosen = with_keywords(Config, config, settings)
    if is_three_file_folder(data):
        split = read_three_files(data, start=start)
    else:
        split = split_log(read_log(data, start=start))
    return compare(prepare(split, data, chosen, seeds, features, available, env))


def prepare(
    split: Split, source: Any, config: Config, seeds: Any, features: Any, available: Any, env: Any
) -> Study:
    """Check all that training needs, and return it. The arguments are those of `benchmark`."""
    seeds = listed(SEED)("seeds", list(seeds) if isinstance(seeds, range) else seeds)
    data: dict[str, Any] = {"train": split.train, "evaluation": split.held}
    if is_three_file_folder(source):
        data = {name: Path(source) / name for name in FILES}
        if env is None and (Path(source) / MANIFEST).is_file():
            env = load(source)  # a simulated folder holds its model
    elif isinstance(source, str | Path) and Path(source).exists():
        data["file"] = source
    problem = Problem.of(split.train, features, available, env)
    truth, is_raw = None if env is None else model_of(env), problem.encoding is not None
    train = split.train if is_raw else problem.log
    held = relabelled(split.held, train.state_labels, train.action_labels)
    if not split.has_start and truth is not None:
        train, held = (replace(log, given_start=truth.start) for log in (train, held))
    split = replace(split, train=train, held=held, has_start=split.has_start or truth is not None)
    facts = provenance(data, ["torch"]) | {
        "notes": [*split.notes, *_notes(split, config.training.gamma, is_raw)],
        "features": "one-hot" if problem.features is None else problem.features.shape[1],
        "masked": problem.available is not None,
        "gamma": config.training.gamma,
        "audit": _raw_audit(train, held) if is_raw else audit(train, held),
    }
    config, device = with_interval(problem, config), device_for(problem, config).type
    return Study(
        problem=problem, split=split, truth=truth, config=config, seeds=seeds, device=device,
        facts=facts | {"device": device},
    )  # fmt: skip


def _notes(split: Split, gamma: float, is_raw: bool) -> list[str]:
    if not split.has_start:
        return [NO_START]
    if is_raw and split.held.given_start is None:  # which has no row for logged practice
        mean = split.held.objective.shown(split.held.returns(gamma).mean())
        return [f"The held-out episodes, as they were logged, come to {mean:.4g} on average."]
    return []


def _raw_audit(train: Log, held: Log) -> dict[str, Any]:
    """Return the parts of an audit that need no states which repeat."""
    found = audit(*(replace(log, columns={}) for log in (train, held)))
    kept = "rows", "action_counts", "terminal_share", "reward"
    return {
        "columns": list(state_features(train)),
        "actions": found["actions"],
        **{name: {key: found[name][key] for key in kept} for name in ("train", "evaluation")},
        "references": {"training_majority": found["references"]["training_majority"]},
    }


def compare(study: Study) -> Comparison:
    """A learner's seeds train together, so each is given an equal part of their time."""
    outcomes: dict[int, dict[str, Outcome]] = {seed: {} for seed in study.seeds}
    scores: dict[int, dict[str, Any]] = {seed: {} for seed in study.seeds}
    for algorithm in study.config.training.algorithms:
        started = time.perf_counter()
        found = train_seeds(study.problem, algorithm, study.seeds, study.config)
        seconds = (time.perf_counter() - started) / len(found)
        for seed, outcome in zip(study.seeds, found, strict=True):
            outcomes[seed][algorithm] = outcome
            row: dict[str, Any] = {"failure": str(outcome)}
            if not isinstance(outcome, DivergenceError):
                row = _scores(study, outcome.policy) | {"losses": outcome.losses}
            if isinstance(outcome, Trained):
                row["unlogged_choices"] = outcome.unlogged_choices
            scores[seed][algorithm] = row | {"seconds": seconds}
    rivals = TABULAR if study.problem.encoding is None else ON_COLUMNS
    tabular = {name: _tabular(study, solver) for name, solver in rivals.items()}
    runs = {seed: study.facts | {"seed": seed, "scores": scores[seed] | tabular} for seed in scores}
    return Comparison(study, outcomes, runs)


def _tabular(study: Study, solver: Callable[..., Any]) -> dict[str, Any]:
    started = time.perf_counter()
    try:
        policy = solver(study.split.train, gamma=study.config.training.gamma).policy
    except RltabError as error:
        return {"failure": str(error), "seconds": time.perf_counter() - started}
    return {"seconds": time.perf_counter() - started} | _scores(study, policy)


def as_table(log: Log, policy: Policy | NetworkPolicy) -> tuple[Log, Policy]:
    """Return a log and a policy over the same discrete states."""
    log, rules = policy.as_rules(log) if isinstance(policy, NetworkPolicy) else (log, policy)
    return on_leaves(log, rules.state_labels) if rules.state_labels.rules else log, rules


def _scores(study: Study, policy: Any) -> dict[str, Any]:
    held, truth, gamma = study.split.held, study.truth, study.config.training.gamma
    scores = agreement(*as_table(held, policy)).to_dict() | {"estimate": None, "true_value": None}
    try:
        if truth is not None:
            scores["true_value"] = float(truth.start @ evaluate_policy(truth, policy, gamma=gamma))
        if study.split.has_start:
            scores["estimate"] = evaluate(held, policy, gamma=gamma).to_dict()
    except RltabError as error:  # with gamma = 1, a policy that never ends has no value
        scores["no_value"] = str(error)
    return scores


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabular):
    """`outcomes[seed][algorithm]` is what `train` gives, or the error of a run that diverged."""

    study: Study
    outcomes: dict[int, dict[str, Outcome]]
    runs: dict[int, dict[str, Any]]  # each seed's metrics

    @property
    def failures(self) -> list[str]:
        found = (outcome for run in self.outcomes.values() for outcome in run.values())
        return [str(outcome) for outcome in found if isinstance(outcome, DivergenceError)]

    def choices(self, trained: Trained | TrainedOnColumns) -> Codes:
        """Return a learner's action code in each held-out row."""
        log, policy = as_table(self.study.split.held, trained.policy)
        return policy.actions[log.state]

    def to_dict(self) -> dict[str, Any]:
        return aggregate(list(self.runs.values()))

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each learner, with means and standard deviations over the seeds."""
        rows = self.to_dict()["learners"]
        return table({name: [row[name] for row in rows] for name in rows[0]})

    def plot(self) -> Picture:
        from rltab_deep.offline.pictures import plot_scores

        return plot_scores(self.to_dict())

    def save(self, folder: PathLike) -> Path:
        """Write a run's folder for each seed, under the aggregate. Nothing is ever replaced."""
        from rltab_deep.offline.folders import write_benchmark

        return write_benchmark(self, folder)

    def __repr__(self) -> str:
        return score_table(self.to_dict())
