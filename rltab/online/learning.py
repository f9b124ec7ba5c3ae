"""`learn`, and the lean form of it that trials use."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import ConvergenceError, InputError
from rltab.core.progress import Progress
from rltab.envs.instances import DiscreteStates, Instance
from rltab.envs.tabular.sampling import Seed, generator
from rltab.envs.task import Task, instance_of
from rltab.online.catalogue import DEFINED, LEARNERS, Definition, definition
from rltab.online.experience import log_of
from rltab.online.learner import Learner
from rltab.online.result import Learned, learned
from rltab.online.running import Run
from rltab.online.world import RETURN

FINAL_EPISODES = 30


class Trial(NamedTuple):
    """Each learning episode's return, the mean return afterwards, and the steps of learning."""

    returns: Floats
    final: float
    steps: int
    diverged: bool


def run(
    instance: Instance,
    learner: Learner,
    rng: np.random.Generator,
    *,
    episodes: int,
    final_episodes: int = FINAL_EPISODES,
    stop: Callable[[], None] | None = None,
) -> Trial:
    """Run one trial. A learner that diverges runs on, and is counted. `stop` may raise."""
    running = Run(instance, learner, rng)
    watch = None if stop is None else lambda _: stop()
    returns = running.learn(episodes, math.inf, watch)[:, RETURN]
    steps, diverged = running.steps, running.diverged
    final = running.perform(final_episodes, watch).sum() / (final_episodes or math.nan)
    return Trial(returns, float(final), steps, diverged)


def learn(
    env: Any,
    learner: str | Learner | Definition = "q-learning",
    *,
    episodes: int | None = None,
    steps: int | None = None,
    max_steps: int | None = None,
    seed: Seed = None,
    log: bool = False,
    bins: Any = None,
    unsafe: Any = None,
    **settings: Any,
) -> Learned:
    """Learn by acting in an environment, and return the learning curve and the policy.

    env: a Gymnasium environment or id, a name, an MDP, `Dynamics` or a `Task`. One with no
        model is stepped in Python, at its own speed.
    learner: a `Learner` or its name, such as "sarsa"; or a `Definition` or its name, such as
        "sarsa-parl2", which draws its own settings. `settings` override the learner's.
    episodes, steps: learning stops when either is reached and the episode is over. By default
        it takes the task's episodes, or 1,000, or 100,000 for a safe learner.
    log: keep the experience, as `.log`. A continuous state is cut into `bins`, as by `read_log`.
    unsafe: the labels of the states in which a safe learner must not end, or a mask of all the
        states. By default, the holes.

    A learner that diverges raises `ConvergenceError`.

    In a Gymnasium environment, discrete observations become a table, whose labels are the flat
    tuples of their parts. An `info["action_mask"]` must be the same whenever a state recurs. `Box`
    observations get Fourier features, and need `Discrete` actions from 0 and no mask. Where the box
    has no bound, its range is that of 2,000 random steps in a copy, widened by a quarter on each
    side. The object that is given is stepped, and its first reset is seeded. `max_steps` replaces
    the time limit of an id, but cannot lengthen that of an object.

    In an estimated model, reaching a state with no data is worth the log's mean value.
    """
    rng = generator(seed)
    instance = instance_of(env.draw(rng)[0] if isinstance(env, Task) else env, max_steps)
    chosen = _learner(learner, instance, rng, settings)
    if episodes is None and steps is None:
        episodes = env.episodes if isinstance(env, Task) else chosen.usual_episodes
    budgets = [
        math.inf if budget is None else checks.whole_number(name, budget, least=1)
        for name, budget in (("episodes", episodes), ("steps", steps))
    ]
    if episodes is not None:
        checks.check_episodes(episodes)
    if bins is not None and (not log or isinstance(instance, DiscreteStates)):
        raise InputError(
            "bins are for the log of a continuous state, with log=True; leave them out"
        )
    running = Run(instance if unsafe is None else _with_holes(instance, unsafe), chosen, rng)
    unit = "steps" if episodes is None else "episodes"
    with Progress("learning", episodes or steps, unit) as progress:
        shown = 0

        def watch(running: Run) -> None:
            nonlocal shown
            _check_weights(running, chosen)
            progress.advance(getattr(running, unit) - shown)
            shown = getattr(running, unit)

        curve = running.learn(budgets[0], budgets[1], watch, record=log)
    experience = log_of(running, curve, bins) if log else None
    return learned(running, chosen, curve, FINAL_EPISODES, experience)


def _learner(
    given: Any, instance: Instance, rng: np.random.Generator, settings: dict[str, Any]
) -> Learner:
    if isinstance(given, str):
        checks.check_choice("the learner", given, DEFINED)
        given = LEARNERS.get(given) or definition(given)
    if isinstance(given, type) and issubclass(given, Learner):
        given = given()
    if isinstance(given, Definition):
        given = given.draw(instance, rng)
    if not isinstance(given, Learner):
        raise InputError(f"a learner is a name, a Learner or a Definition, got {given!r}")
    return given.with_settings(settings)


def _check_weights(running: Run, learner: Learner) -> None:
    if running.diverged:
        raise ConvergenceError(
            f"{learner} diverged within {running.episodes:,} episodes; lower its step size or lam"
        )


def _with_holes(instance: Instance, unsafe: Any) -> Instance:
    if not isinstance(instance, DiscreteStates):
        raise InputError("unsafe names discrete states, and this environment has none")
    holes, labels = np.zeros(instance.model.n_states, bool), instance.model.state_labels
    given = list(unsafe) if isinstance(unsafe, np.ndarray | list | set | range) else [unsafe]
    if len(given) == len(holes) and all(isinstance(flag, bool | np.bool_) for flag in given):
        holes[:] = given
    else:
        holes[[labels.code(label) for label in given]] = True
    return instance._replace(holes=holes)
