"""Logs collected by stepping any Gymnasium environment that has discrete spaces."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.core.limits import check_pairs
from rltab.core.log import Log
from rltab.core.policy import Policy, as_policy
from rltab.core.progress import Progress
from rltab.envs.gym.spaces import SpaceCodes
from rltab.envs.gym.tables import made
from rltab.envs.tabular.model_env import ModelEnv
from rltab.envs.tabular.sampling import Seed, generator
from rltab.envs.tabular.simulator import episode_limit


def collect(
    env: Any,
    policy: Any = None,
    *,
    episodes: int = 1000,
    max_steps: int | None = None,
    epsilon: float = 0.0,
    seed: Seed = None,
) -> Log:
    """Step an environment, or a Gymnasium id, and return the log with its propensities.

    Spaces may be `Discrete`, `MultiDiscrete`, `MultiBinary` or a `Tuple` or `Dict` of them. The
    policy is a `Policy`, a solution, an array, a dict, or a function of the observation. A function
    should return each action's chance: if it returns an action, its propensities cannot be known
    and the log has none. With chance `epsilon`, or with no policy, the action is uniform among
    those in `info["action_mask"]`, or all.

    The mask is an array or a list, or one for each part of the action. An episode runs to the
    environment's step limit. With none, it is cut off at `max_steps`, by default 1,000.
    """
    env, rng = made(env), generator(seed)
    episodes = checks.check_episodes(episodes)
    states = SpaceCodes(env.observation_space, "state")
    actions = SpaceCodes(env.action_space, "action")
    check_pairs(states.size, actions.size)
    labels = _labels(env, states, actions)
    chooser = _ActionChances(policy, labels, actions, checks.number("epsilon", epsilon, 0, 1))
    limit, rows = episode_limit(env, chooser.table, max_steps), []
    ours = env.unwrapped if isinstance(env.unwrapped, ModelEnv) else None
    with Progress("collecting", episodes, "episodes") as progress:
        for episode in range(episodes):
            observation, info = env.reset(seed=None if episode else int(rng.integers(2**63)))
            state = states.code(observation)
            for step in range(limit):
                chances = chooser.chances(observation, state, step, info.get("action_mask"))
                totals = chances.cumsum()
                action = int(totals.searchsorted(rng.random() * totals[-1], "right"))
                replaced = ours.replacements if ours else 0
                observation, reward, ended, cut, info = env.step(actions.value(action))
                if ours and ours.replacements > replaced:
                    raise InputError(
                        f"the policy took action {action} in state {state}, where it is not "
                        "available; simulate(env, policy) knows what is done instead"
                    )
                arrival = states.code(observation)
                rows.append(
                    (state, action, float(reward), arrival, ended, episode, chances[action])
                )
                state = arrival
                if ended or cut:
                    break
            progress.advance()
    *transitions, terminated, number, propensity = np.array(rows, float).T
    log = Log.from_arrays(
        *transitions, terminated=terminated, episode=number,
        propensity=np.minimum(propensity, 1) if chooser.knows_chances else None,
        state_labels=labels.state_labels, action_labels=labels.action_labels,
    )  # fmt: skip
    return replace(log, episode_labels=None)


def _labels(env: Any, states: SpaceCodes, actions: SpaceCodes) -> Any:
    """Return what has the state and action labels: a model's own, if its codes are observed."""
    inner = env.unwrapped
    if (
        isinstance(inner, ModelEnv)
        and env.observation_space is inner.observation_space
        and env.action_space is inner.action_space
    ):
        return inner.move_model
    # An empty log: no state is known to be acted in before it is reached.
    return SimpleNamespace(state_labels=states.labels(), action_labels=actions.labels(), state=[])


class _ActionChances:
    """Gives the chance of each action, whatever form the policy came in."""

    def __init__(self, policy: Any, labels: Any, actions: SpaceCodes, epsilon: float) -> None:
        policy = getattr(policy, "policy", policy)
        self.actions, self.epsilon = actions, 1.0 if policy is None else epsilon
        self.knows_chances = True
        self.table: Policy | None = None
        self.function: Callable[[Any], Any] | None = None
        if callable(policy) and not isinstance(policy, Policy):
            self.function = policy
        elif policy is not None:
            self.table = as_policy(policy, labels)
        self.unnamed = self.table.fallback if self.table and isinstance(policy, Mapping) else None

    def chances(self, observation: Any, state: int, step: int, mask: Any) -> Floats:
        if self.unnamed is not None and self.unnamed[state]:
            raise InputError(f"the policy has no action for state {observation!r}; add one")
        count, allowed = self.actions.size, self.actions.allowed(mask)
        chances = allowed * (self.epsilon / np.count_nonzero(allowed))
        if self.table is not None and self.table.schedule is None:
            chances += (1 - self.epsilon) * self.table.probs[state]
        elif self.table is not None:
            chances[self.table.actions_at(step)[state]] += 1 - self.epsilon
        elif self.function is not None:
            answer = self.function(observation)
            is_action = np.ndim(answer) == 0 or (
                not self.actions.is_single and np.asarray(answer).dtype.kind != "f"
            )
            if is_action:
                self.knows_chances = False
                chances[self.actions.code(answer)] += 1 - self.epsilon
            else:
                given = checks.distribution("the policy's answer", answer, (count,))
                chances += (1 - self.epsilon) * given
        return chances
