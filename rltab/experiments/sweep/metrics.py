"""Scoring a sweep's policies: in the true model, or else in that of episodes held out."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rltab.core.arrays import Codes, Floats
from rltab.core.counting import estimate_model
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.core.solution import Solution
from rltab.envs.grid.board import HOLE
from rltab.envs.tabular.behaviour import cut_offs, model_of
from rltab.envs.tabular.model_env import ModelEnv
from rltab.envs.tabular.simulator import DEFAULT_MAX_STEPS, simulate, step_limit
from rltab.envs.tabular.statistics import policy_statistics
from rltab.experiments.sweep.cells import default_estimand
from rltab.offline.learners.pessimistic import planned
from rltab.planning.solvers.exact import solve

METRICS = ("value_error", "value", "mean_return", "fall_rate", "episode_length")
HELD_OUT = 0.25
FAR_LIMIT = 10  # a step limit this many mean episodes away is ignored
REMEMBERED_ACTIONS = 10_000_000


class PolicyScorer:
    """Gives the `METRICS` of a policy and its claimed values, against the `optimal` solution."""

    def __init__(self, env: Any, optimal: Solution, limit: int, rollouts: int) -> None:
        self.optimal, self.limit, self.rollouts = optimal, limit, rollouts
        self.mdp = mdp = model_of(env)
        board = getattr(getattr(env, "unwrapped", None), "board", None)
        # Not the user's own environment, which might not travel to another process.
        self.env = mdp if board is None else ModelEnv(mdp, board=board)
        has_holes = board is not None and board.directions and (board.kinds == HOLE).any()
        self._holes = board.kinds == HOLE if board is not None and has_holes else None
        live = ~(mdp.terminal | cut_offs(mdp))
        self._weights = live / max(live.sum(), 1)
        self._known: dict[bytes, tuple[float, ...]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_known": {}}

    def metrics(self, actions: Codes, V: Floats, seed: int) -> tuple[float, ...]:
        """Return the `METRICS` of `actions` that claim the values `V`. `seed` is for rollouts."""
        error = float(np.add.reduce(np.abs(V - self.optimal.V) * self._weights))
        actions = np.where(self.mdp.terminal, 0, actions)
        if self.rollouts:
            return error, *self._sampled(self._policy(actions), seed)
        if (known := self._known.get(key := actions.tobytes())) is None:
            known = self._exact(self._policy(actions))
            if len(self._known) * len(actions) < REMEMBERED_ACTIONS:
                self._known[key] = known
        return error, *known

    def _policy(self, actions: Codes) -> Policy:
        mdp = self.mdp
        return Policy(
            actions=actions,
            state_labels=mdp.state_labels,
            action_labels=mdp.action_labels,
            fallback=~mdp.available[np.arange(mdp.n_states), actions],
        )

    def _exact(self, policy: Policy) -> tuple[float, ...]:
        statistics = partial(policy_statistics, self.env, policy, gamma=self.optimal.gamma)
        found = unlimited = statistics()
        if found.mean_length * FAR_LIMIT > self.limit:
            found = statistics(max_steps=self.limit)
        value = unlimited.value if np.isfinite(unlimited.value) else found.value
        falls = np.nan if self._holes is None else found.endings["hole"]
        return value, found.mean_return, falls, found.mean_length

    def _sampled(self, policy: Policy, seed: int) -> tuple[float, ...]:
        log = simulate(self.env, policy, episodes=self.rollouts, max_steps=self.limit, seed=seed)
        arrivals = log.next_state[log.terminated & (log.next_state >= 0)]
        falls = np.nan if self._holes is None else self._holes[arrivals].sum() / self.rollouts
        value = log.returns(self.optimal.gamma).mean()
        return value, log.returns().mean(), falls, log.lengths.mean()


def true_model_scorer(log: Log, env: Any, gamma: float, rollouts: int) -> tuple[Log, PolicyScorer]:
    """Return the log in the environment's codes, and a scorer that knows the truth."""
    mdp = model_of(env)
    codes = {}
    for what in ("state", "action"):
        ours, theirs = (getattr(owner, f"{what}_labels") for owner in (mdp, log))
        codes[what] = ours.codes_of(theirs)
        if (unknown := codes[what] < 0).any():
            raise InputError(
                f"the log has the {what} {theirs[int(unknown.argmax())]!r}, which the environment "
                "lacks; give the environment that the log came from, or none"
            )
    start: Any = log.given_start
    if start is not None:
        start = np.bincount(codes["state"], start, mdp.n_states)
    log = replace(
        log,
        state=codes["state"][log.state],
        action=codes["action"][log.action],
        next_state=np.append(codes["state"], np.int32(-1))[log.next_state],
        given_start=start,
        state_labels=mdp.state_labels,
        action_labels=mdp.action_labels,
    )
    return log, PolicyScorer(
        env, solve(mdp, gamma=gamma), step_limit(env) or DEFAULT_MAX_STEPS, rollouts
    )


def held_out_scorer(log: Log, gamma: float, rollouts: int, seed: int) -> tuple[Log, PolicyScorer]:
    """Return the episodes left to draw from, and a scorer that counted the others."""
    if log.n_episodes < 2:
        raise InputError("a log of one episode leaves none to score on; give its environment")
    rank = np.random.default_rng(seed).permutation(log.n_episodes)
    is_held = rank < HELD_OUT * log.n_episodes
    model = estimate_model(held := log.select(is_held))
    optimal = replace(planned(partial(solve, model), default_estimand(held, gamma)), gamma=gamma)
    was_cut = len(log.cut_lengths) > 0 and log.given_start is None
    limit = int(log.lengths.max()) if was_cut else DEFAULT_MAX_STEPS
    return log.select(~is_held), PolicyScorer(model, optimal, limit, rollouts)
