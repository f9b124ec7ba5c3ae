"""Models taken from the transition tables of Gymnasium environments."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from rltab.core.errors import InputError
from rltab.core.mdp import MDP
from rltab.envs.grid.board import Board
from rltab.envs.grid.lookup import board_of
from rltab.envs.grid.random_boards import cliff_board
from rltab.envs.gym.registration import register_with_gymnasium
from rltab.envs.tabular.behaviour import unwrapped
from rltab.envs.tabular.model_env import ModelEnv
from rltab.envs.tabular.simulator import step_limit


def from_gymnasium(
    env: gymnasium.Env[Any, Any] | str,
    *,
    start: ArrayLike | None = None,
    render_mode: str | None = None,
    **settings: Any,
) -> ModelEnv:
    """Return an environment with the exact `.mdp` of one that has a table `P[state][action]`.

    The table lists (probability, next state, reward, terminated). `env` may be an id, and then
    `settings` go to `gymnasium.make`. `start` is needed if there is no `initial_state_distrib`.
    The step limit is kept.

    That limit is the least of every `TimeLimit` around the environment. What the table would
    misdescribe is refused: a wrapper that may change steps, or Taxi's fickle passenger.
    """
    source = made(env, **settings)
    inner = unwrapped(source)
    board: Board | None
    if isinstance(inner, ModelEnv) and start is None:
        mdp, board = inner.mdp, inner.board
    else:
        mdp, board = _model(inner, start), _board(inner)
    return ModelEnv(mdp, board=board, max_steps=step_limit(source), render_mode=render_mode)


def made(env: gymnasium.Env[Any, Any] | str, **settings: Any) -> gymnasium.Env[Any, Any]:
    """Return the environment, making it if an id is given."""
    if isinstance(env, str):
        register_with_gymnasium()
        try:
            return gymnasium.make(env, **settings)
        except gymnasium.error.Error as error:
            raise InputError(f"Gymnasium cannot make {env!r}: {error}") from None
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"a Gymnasium environment or its id is needed, got {type(env).__name__}")
    if settings:
        raise InputError(f"{', '.join(settings)} can be set only with an id, not an environment")
    return env


def why_no_model(env: Any, start: ArrayLike | None) -> str | None:
    """Return why no exact model can be read from an unwrapped environment, or None if one can."""
    name, spaces = type(env).__name__, (env.observation_space, env.action_space)
    sampled = "estimate its model from samples: estimate_model(collect(env))"
    if isinstance(env.observation_space, gymnasium.spaces.Box):
        return f"{name} has a continuous state, and so no exact model; rltab.learn needs none"
    if not hasattr(env, "P"):
        return f"{name} has no transition table P; {sampled}"
    if not all(
        isinstance(space, gymnasium.spaces.Discrete) and not space.start for space in spaces
    ):
        return f"{name} needs Discrete spaces that start at 0, got {spaces}; {sampled}"
    if getattr(env, "fickle_passenger", False):
        return f"Taxi's table leaves the fickle passenger out; {sampled}"
    if start is None and getattr(env, "initial_state_distrib", None) is None:
        return f"{name} has no initial_state_distrib; give start, a state or chances"
    return None


def _model(env: Any, start: ArrayLike | None) -> MDP:
    if reason := why_no_model(env, start):
        raise InputError(reason)
    start = env.initial_state_distrib if start is None else start
    n_states, n_actions = int(env.observation_space.n), int(env.action_space.n)
    rows = np.array(_rows(env.P), float).reshape(-1, 6)
    state, action, chance, next_state, reward, ends = rows.T
    _check_sums(state, action, chance)
    # Gymnasium marks a terminal state by having every action there end where it is, unpaid.
    idle = (ends == 1) & (next_state == state) & (reward == 0)
    return MDP.from_outcomes(
        state, action, next_state, chance, reward, terminated=ends, n_states=n_states,
        n_actions=n_actions, start=start, terminal=np.setdiff1d(state, state[~idle]),
    )  # fmt: skip


def _rows(table: Any) -> list[tuple[Any, ...]]:
    def entries(by_code: Any) -> Any:
        return by_code.items() if hasattr(by_code, "items") else enumerate(by_code)

    try:
        return [
            (int(state), int(action), float(chance), int(arrival), float(reward), bool(ends))
            for state, by_action in entries(table)
            for action, outcomes in entries(by_action)
            for chance, arrival, reward, ends in outcomes
        ]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"P[state][action] must list (probability, next state, reward, terminated): {error}"
        ) from None


def _check_sums(state: Any, action: Any, chance: Any) -> None:
    """In a table, unlike in an MDP, missing mass is a mistake and not an ending."""
    pairs, which = np.unique(np.stack((state, action), axis=1), axis=0, return_inverse=True)
    sums = np.bincount(which.ravel(), chance)
    if (wrong := np.abs(sums - 1) > 1e-6).any():
        first, second = pairs[wrong.argmax()].astype(int)
        raise InputError(
            f"the probabilities in P[{first}][{second}] sum to {sums[wrong.argmax()]:.6g}, not 1"
        )
    chance /= sums[which.ravel()]


def _board(env: Any) -> Board | None:
    """Return the board of an environment whose geometry is known, for drawing."""
    kind = f"{type(env).__module__}.{type(env).__name__}"
    if kind == "gymnasium.envs.toy_text.frozen_lake.FrozenLakeEnv":
        return board_of(env.desc, "lake")
    if kind == "gymnasium.envs.toy_text.cliffwalking.CliffWalkingEnv":
        return cliff_board(env.shape)
    return None
