"""`train`: from a log to a network, or to the news that it diverged."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from rltab.core.arrays import Floats
from rltab.core.estimated import discounted_steps
from rltab.core.limits import MAX_DENSE_CELLS, check_dense
from rltab.core.progress import Progress
from rltab.io.read import read_log
from rltab_deep.devices import choose_device, repeatable
from rltab_deep.errors import DivergenceError
from rltab_deep.networks import COPIES, check_size, parameter_count
from rltab_deep.offline.problem import Problem
from rltab_deep.offline.trained import Trained, TrainedOnColumns
from rltab_deep.offline.trainer import Trainer
from rltab_deep.settings import Config, with_keywords

Outcome = Trained | TrainedOnColumns | DivergenceError
MOST_STACKED = 32
USUAL_INTERVAL, LEAST_INTERVAL, TARGET_COPIES = 250, 10, 120


def train(
    log: Any,
    algorithm: str = "cql",
    *,
    features: Any = None,
    available: Any = None,
    env: Any = None,
    config: Any = None,
    **settings: Any,
) -> Trained | TrainedOnColumns:
    """Train "dqn", "double_dqn", "expected_sarsa" or "cql" on a log, or what `read_log` takes.

    features: "raw", each row's own values, so that the policy acts on any row; this is the default
        where the state is raw or binned. For a table of states: "one-hot" (the default there);
        "columns", the state's own; "coordinates" on the map of `env`; a table or file of the
        state's columns and more; or an (S, F) array, used as it is.
    available: "all" (the default), "logged", or an (S, A) mask.
    env: an environment or a model, whose states and action mask are taken over.
    settings: `epochs`, `seed` and the other keys of the configuration, which override `config`.

    Numbers are standardised, and text and bins are one-hot. In raw columns a gap is the mean, with
    a flag if the log has gaps there, and a category keeps its 256 commonest levels. The last step
    of a cut-off episode needs its next state, or is left out. In a binned log that state is the
    mean of its bins. With "one-hot", a state with no data gets the log's usual action, and is
    marked.

    A mask holds in the targets, in CQL's penalty and in the policy, and `Q` is -inf outside it.
    `env` and `available` need states that repeat.

    `DivergenceError` is raised if the loss or the weights are not finite, or if the network claims
    twice the largest value that the rewards allow.
    """
    chosen = with_keywords(Config, config, {"algorithms": [algorithm], **settings})
    problem = Problem.of(read_log(log), features, available, env)
    (outcome,) = train_seeds(problem, algorithm, [chosen.training.seed], chosen)
    if isinstance(outcome, DivergenceError):
        raise outcome
    return outcome


def device_for(problem: Problem, config: Config) -> torch.device:
    """Check that a run fits, and return its device."""
    log, training = problem.log, config.training
    check_size(sizes := problem.sizes(config.network.hidden_sizes))
    batch = min(training.batch_size, len(log))
    check_dense(batch * sum(sizes[1:]), f"a batch of {batch:,}", "lower batch_size")
    return choose_device(training.device)


def updates_of(problem: Problem, config: Config) -> int:
    """Return the number of gradient steps in one run."""
    return config.training.epochs * -(-len(problem.log) // config.training.batch_size)


def with_interval(problem: Problem, config: Config) -> Config:
    """Fill in `target_update_interval`, if none was given.

    Each copy of the target network carries value back by one step. On raw columns a short run
    therefore copies it more often, so as to see about as far as the usual discount does.
    """
    if config.training.target_update_interval is not None:
        return config
    interval = USUAL_INTERVAL
    if problem.encoding is not None:
        interval = min(max(updates_of(problem, config) // TARGET_COPIES, LEAST_INTERVAL), interval)
    return replace(config, training=replace(config.training, target_update_interval=interval))


def train_seeds(
    problem: Problem, algorithm: str, seeds: Sequence[int], config: Config
) -> list[Outcome]:
    """Train a run for each seed, stacking as many as there is room for."""
    config = with_interval(problem, config)
    device, hidden = device_for(problem, config), config.network.hidden_sizes
    each = COPIES * parameter_count(problem.sizes(hidden)) + len(problem.log)
    width = max(1, min(MOST_STACKED, MAX_DENSE_CELLS // each))
    outcomes = []
    total = updates_of(problem, config) * len(seeds)
    with repeatable(), Progress(algorithm, total, "updates") as progress:
        for first in range(0, len(seeds), width):
            stacked = seeds[first : first + width]
            trainer = Trainer(problem, algorithm, stacked, config.training, hidden, device)
            history = []
            for _ in range(config.training.epochs):
                history.append(trainer.epoch(progress))
                if not np.isfinite(history[-1]).any():
                    break
            for run, seed in enumerate(stacked):
                used = replace(config.training, seed=seed, device=device.type)
                flat = trainer.networks.flat[run : run + 1].to("cpu", copy=True)
                losses = tuple(float(epoch[run]) for epoch in history)
                network, resolved = trainer.networks.like(flat), replace(config, training=used)
                outcomes.append(_outcome(problem, algorithm, resolved, network, losses))
    return outcomes


def _outcome(
    problem: Problem, algorithm: str, config: Config, network: Any, losses: tuple[float, ...]
) -> Outcome:
    log, training = problem.log, config.training
    trained, V = _trained(
        problem, algorithm=algorithm, config=config, network=network, losses=losses
    )
    # CQL's penalty acts on a value like a reward of up to alpha. The 1 allows for first weights.
    step = np.abs(log.reward).max() + training.cql_alpha * (algorithm == "cql")
    possible = step * min(discounted_steps(training.gamma, None), max(len(log), 1000))
    if not (np.isfinite(losses).all() and network.flat.isfinite().all()):
        why = "its loss or weights are not finite"
    elif not (largest := np.abs(V).max()) <= 2 * possible + 1:
        why = f"it claims a value of size {largest:.3g}, where none can pass {possible:.3g}"
    else:
        return trained
    return DivergenceError(
        f"{algorithm} diverged with seed {training.seed}: {why}. It gives no policy; lower "
        "learning_rate, raise target_update_interval, or keep to available='logged' (--available)"
    )


def _trained(problem: Problem, **fields: Any) -> tuple[Trained | TrainedOnColumns, Floats]:
    """Return the result, and the values that it claims for the logged states."""
    log = problem.log
    if problem.encoding is not None:
        V = fields["network"](torch.from_numpy(problem.features)[None])[0].amax(-1).numpy()
        on_columns = TrainedOnColumns(
            **fields, action_labels=log.action_labels, encoding=problem.encoding
        )
        return on_columns, V[log.state]
    model, allowed = problem.model, True if problem.available is None else problem.available
    trained = Trained(
        **fields, state_labels=log.state_labels, action_labels=log.action_labels,
        features=problem.features, available=problem.available, logged=model.counts > 0,
        terminal=model.terminal,
        usual=np.where(allowed, model.behaviour_policy, -1).argmax(axis=1).astype(np.int32),
    )  # fmt: skip
    return trained, trained.V[model.state_counts > 0]
