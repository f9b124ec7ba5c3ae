"""Logs simulated from a model."""

from numbers import Integral
from typing import Any

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Codes, Floats, Indices
from rltab.core.errors import InputError
from rltab.core.limits import check_rows
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.policy import Policy
from rltab.core.progress import Progress
from rltab.core.threads import Workers, thread_count
from rltab.envs.tabular.behaviour import Behaviour, behaviour, model_of, policy_in
from rltab.envs.tabular.sampling import (
    Sampler,
    Seed,
    action_totals,
    generator,
    run_episodes,
    sampler_of,
    write_transitions,
)

DEFAULT_MAX_STEPS = 1000
EPISODES_PER_BATCH = 8192
LONGEST_STRETCH = 1 << 20  # steps in one kernel call, which Ctrl-C has to wait for


def simulate(
    mdp: Any,
    policy: Any = None,
    *,
    episodes: int = 1000,
    max_steps: int | None = None,
    seed: Seed = None,
) -> Log:
    """Run a policy in a model or an environment, and return the log, with propensities.

    With no policy, actions are uniformly random. An episode that reaches `max_steps` is marked
    as truncated; by default that is the length of the policy's plan, or the environment's
    limit, or else 1,000. Where rewards have further spread, they get normal noise of that size.

    In an estimated model, an action that the log never saw is replaced by logged practice, and
    an episode is cut off on reaching a state that the log says nothing about.
    """
    model = model_of(mdp)
    episodes = checks.check_episodes(episodes)
    aligned = policy_in(model, policy)
    limit = episode_limit(mdp, aligned, max_steps)
    sampler, rule = sampler_of(model), behaviour(model, aligned)
    totals = action_totals(rule.probs)
    firsts = range(0, episodes, EPISODES_PER_BATCH)
    batches = [
        _Batch(sampler, rule, totals, limit, min(EPISODES_PER_BATCH, episodes - first), rng)
        for first, rng in zip(firsts, generator(seed).spawn(len(firsts)), strict=True)
    ]
    with Workers() as workers:
        _run(batches, workers, episodes)
        return _gather(model, batches, workers)


def step_limit(problem: Any) -> int | None:
    """Return an environment's step limit: the least of its own and every `TimeLimit` around it."""
    own = getattr(inner := getattr(problem, "unwrapped", None), "max_steps", None)
    limits: list[Any] = [own] if isinstance(own, Integral) else []
    while problem is not inner and hasattr(problem, "env"):
        # Not `spec`, which shows only the outermost limit, and none if there is no id.
        limits.append(vars(problem).get("_max_episode_steps"))
        problem = problem.env
    return min((int(limit) for limit in limits if limit), default=None)


def episode_limit(problem: Any, policy: Policy | None, max_steps: int | None) -> int:
    """Return the step at which to cut episodes off."""
    planned = None if policy is None or policy.schedule is None else len(policy.schedule)
    if max_steps is None:
        return min(filter(None, (planned, step_limit(problem))), default=DEFAULT_MAX_STEPS)
    max_steps = checks.whole_number("max_steps", max_steps, least=1)
    if planned is not None and max_steps > planned:
        raise InputError(
            f"the policy plans {planned:,} steps, but max_steps is {max_steps:,}; "
            "lower max_steps or plan for a longer horizon"
        )
    return min(max_steps, np.iinfo(np.int64).max)


class _Batch:
    """Episodes that share one generator, run a stretch at a time."""

    def __init__(
        self,
        sampler: Sampler,
        rule: Behaviour,
        totals: Floats,
        limit: int,
        size: int,
        rng: np.random.Generator,
    ) -> None:
        self.sampler, self.rule, self.limit, self.rng = sampler, rule, limit, rng
        self.totals, self.size, self.rows = totals, size, 0
        self.place = np.zeros(3, np.int64)
        self.lengths = np.empty(size, np.int64)
        self.stretches: list[tuple[Codes, Codes, Indices]] = []

    @property
    def finished(self) -> int:
        return int(self.place[0])

    def advance(self) -> None:
        room = min(max(16 * self.size, self.rows), LONGEST_STRETCH)
        actions, states = np.empty(room, np.int32), np.empty(room, np.int32)
        outcomes = np.empty(room, np.uint32)
        rows = run_episodes(
            self.sampler, *self.rule, self.totals, self.limit, self.rng, self.place,
            self.lengths, actions, states, outcomes,
        )  # fmt: skip
        self.stretches.append((actions[:rows], states[:rows], outcomes[:rows]))
        self.rows += rows

    def write(self, mdp: MDP, columns: dict[str, Any], is_noisy: bool) -> None:
        actions, states, outcomes = zip(*self.stretches, strict=True)
        self.stretches = []
        state = np.concatenate(states, out=columns["state"])
        action = np.concatenate(actions, out=columns["action"])
        write_transitions(
            self.sampler, *self.rule, self.lengths, np.concatenate(outcomes), *columns.values()
        )
        if is_noisy:
            spread = np.sqrt(mdp.outcomes.pair_noise[state * mdp.n_actions + action])
            columns["reward"] += spread * self.rng.spawn(1)[0].standard_normal(self.rows)


def _run(batches: list[_Batch], workers: Workers, episodes: int) -> None:
    width, rows = 8 * thread_count(), 0
    with Progress("simulating", episodes, "episodes") as progress:
        for first in range(0, len(batches), width):
            while running := [b for b in batches[first : first + width] if b.finished < b.size]:
                before = [(batch.finished, batch.rows) for batch in running]
                workers.map(_Batch.advance, running)
                for batch, (finished, written) in zip(running, before, strict=True):
                    progress.advance(batch.finished - finished)
                    rows += batch.rows - written
                check_rows(rows, "transitions")


def _gather(mdp: MDP, batches: list[_Batch], workers: Workers) -> Log:
    bounds = np.cumsum([0, *(batch.rows for batch in batches)])
    kinds = {
        "state": np.int32, "action": np.int32, "reward": float, "next_state": np.int32,
        "terminated": bool, "propensity": float,
    }  # fmt: skip
    columns: dict[str, Any] = {name: np.empty(bounds[-1], kind) for name, kind in kinds.items()}
    is_noisy = bool(mdp.outcomes.pair_noise.any())

    def write(number: int) -> None:
        rows = slice(bounds[number], bounds[number + 1])
        batches[number].write(mdp, {name: part[rows] for name, part in columns.items()}, is_noisy)

    workers.map(write, range(len(batches)))
    return Log(
        **columns,
        offsets=np.concatenate([[0], *(batch.lengths for batch in batches)]).cumsum(),
        state_labels=mdp.state_labels,
        action_labels=mdp.action_labels,
    )
