"""Scoring a sweep's policies: in the true model, or else in that of episodes held out."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rltab.core.arrays import Codes, Floats, Mask
from rltab.core.counting import estimate_model
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.policy import Policy
from rltab.core.solution import Solution
from rltab.envs.grid.board import HOLE
from rltab.envs.tabular.behaviour import cut_offs, model_of
from rltab.envs.tabular.simulator import DEFAULT_MAX_STEPS, simulate, step_limit
from rltab.envs.tabular.statistics import policy_statistics
from rltab.experiments.sweep.cells import SMALL_STATES
from rltab.experiments.sweep.small_scoring import totals
from rltab.offline.fitting import planned
from rltab.ope.estimand import Estimand
from rltab.planning.solvers.exact import solve

METRICS = ("value_error", "value", "mean_return", "fall_rate", "episode_length")
HELD_OUT = 0.25
FAR_LIMIT = 10  # a step limit this many mean episodes away is ignored
REMEMBERED_ACTIONS = 10_000_000


class Judge:
    """Gives the `METRICS` of a policy and its claimed values, against the `optimal` solution."""

    def __init__(self, env: Any, optimal: Solution, limit: int, rollouts: int) -> None:
        self.env, self.optimal, self.limit, self.rollouts = env, optimal, limit, rollouts
        self.mdp = mdp = model_of(env)
        board = getattr(getattr(env, "unwrapped", None), "board", None)
        has_holes = board is not None and board.directions and (board.kinds == HOLE).any()
        self._holes = board.kinds == HOLE if board is not None and has_holes else None
        live = ~(mdp.terminal | cut_offs(mdp))
        self._weights = live / max(live.sum(), 1)
        self._tables = _per_step(mdp, self._holes)
        self._known: dict[bytes, tuple[float, ...]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_known": {}}

    def metrics(self, actions: Codes, V: Floats, seed: int) -> tuple[float, ...]:
        error = float(np.add.reduce(np.abs(V - self.optimal.V) * self._weights))
        actions = np.where(self.mdp.terminal, 0, actions)
        if self.rollouts:
            return error, *self._sampled(self._policy(actions), seed)
        if (known := self._known.get(key := actions.tobytes())) is None:
            known = self._quick(actions) or self._exact(self._policy(actions))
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

    def _quick(self, actions: Codes) -> tuple[float, ...] | None:
        """Return what `_exact` would, if the model is small and episodes end well in time."""
        if self._tables is None:
            return None
        total = partial(totals, self.mdp.outcomes, np.array(self.mdp.start), actions)
        mean_return, falls, length = total(1.0, self._tables).tolist()
        if not 0 < length * FAR_LIMIT <= self.limit:
            return None
        return float(total(self.optimal.gamma, self._tables)[0]), mean_return, falls, length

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


def _per_step(mdp: MDP, holes: Mask | None) -> Floats | None:
    """Return each pair's reward, chance of a fall and count of steps, for a small, plain model."""
    is_plain = mdp.available.all() and not (cut_offs(mdp).any() or mdp.start[mdp.terminal].any())
    if mdp.n_states > SMALL_STATES or not is_plain:
        return None
    falls = np.full(mdp.R.size, np.nan)
    if holes is not None:
        arrival, ends = mdp.outcome_arrivals()
        chance = mdp.outcomes.prob * (ends & np.append(holes, False)[arrival])
        falls = np.bincount(mdp.outcome_pairs(), chance, mdp.R.size)
    return np.array([mdp.R, falls.reshape(mdp.R.shape), np.ones(mdp.R.shape)])


def true_judge(log: Log, env: Any, gamma: float, rollouts: int) -> tuple[Log, Judge]:
    """Return the log in the environment's codes, and a judge that knows the truth."""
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
    return log, Judge(env, solve(mdp, gamma=gamma), step_limit(env) or DEFAULT_MAX_STEPS, rollouts)


def held_out_judge(log: Log, gamma: float, rollouts: int, seed: int) -> tuple[Log, Judge]:
    """Return the episodes left to draw from, and a judge that counted the others."""
    if log.n_episodes < 2:
        raise InputError("a log of one episode leaves none to score on; give its environment")
    rank = np.random.default_rng(seed).permutation(log.n_episodes)
    is_held = rank < HELD_OUT * log.n_episodes
    model = estimate_model(held := log.select(is_held))
    estimand = Estimand.about(
        held, gamma=gamma, horizon=None, delta=0.05, reward_range=None, value_range=None
    )
    optimal = replace(planned(partial(solve, model), estimand), gamma=gamma)
    was_cut = len(log.cut_lengths) > 0 and log.given_start is None
    limit = int(log.lengths.max()) if was_cut else DEFAULT_MAX_STEPS
    return log.select(~is_held), Judge(model, optimal, limit, rollouts)
