"""Models whose truth is known, at any size. None of them needs Gymnasium."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.core.limits import check_pairs, check_rows
from rltab.core.mdp import MDP
from rltab.core.policy import Policy, as_policy
from rltab.envs.grid.board_model import board_model
from rltab.envs.grid.lookup import Map, board_of, lake_board
from rltab.envs.grid.random_boards import Size, cliff_board
from rltab.envs.tabular.sampling import Seed, generator


def lake(
    map: Map = "4x4",
    *,
    slip: float = 0.3,
    step_reward: float = 0.001,
    goal_reward: float = 1.0,
    hole_reward: float = 0.0,
    random_start: bool = True,
    named_actions: bool = False,
) -> MDP:
    """The slippery lake. Actions are left, down, right, up; a state is row · columns + column.

    Each safe step pays a little, and only the discount makes that decay, so the model is exact.
    """
    return board_model(
        lake_board(map, random_start), slip=slip, step_reward=step_reward,
        goal_reward=goal_reward, hole_reward=hole_reward, named_actions=named_actions,
    )  # fmt: skip


def grid(
    map: Map = "small",
    *,
    slip: float = 0.2,
    step_reward: float = -1.0,
    goal_reward: float = 100.0,
    hole_reward: float = -100.0,
    named_actions: bool = False,
) -> MDP:
    """A grid world. Actions are right, down, left, up. A size gives an open field to cross."""
    return board_model(
        board_of(map, "grid"), slip=slip, step_reward=step_reward,
        goal_reward=goal_reward, hole_reward=hole_reward, named_actions=named_actions,
    )  # fmt: skip


def maze(
    map: Map = "maze", *, slip: float = 0.0, step_reward: float = -1.0, goal_reward: float = 10.0
) -> MDP:
    """A maze with walls between its cells. Actions are up, down, left, right."""
    board = board_of(map, "maze")
    return board_model(board, slip=slip, step_reward=step_reward, goal_reward=goal_reward)


def cliff(size: Size = (4, 12), *, slip: float = 0.0) -> MDP:
    """Cliff walking (Sutton and Barto, example 6.6). Actions are up, right, down, left.

    A step costs 1. One over the cliff costs 100 and leads back to the start.
    """
    board = cliff_board(size)
    return board_model(board, slip=slip, step_reward=-1, goal_reward=-1, hole_reward=-100)


def windy_grid() -> MDP:
    """The windy grid world (Sutton and Barto, example 6.5). Actions are up, right, down, left.

    A state is 10 · row + column. Each step costs 1, and the wind of the column that it leaves
    also lifts the agent. The shortest way from (3, 0) to (3, 7) takes 15 steps.
    """
    wind, goal = np.array([0, 0, 0, 1, 1, 1, 2, 2, 1, 0]), 37
    state, action = np.indices((70, 4)).reshape(2, -1)
    row = np.clip(state // 10 + np.array([-1, 0, 1, 0])[action] - wind[state % 10], 0, 6)
    column = np.clip(state % 10 + np.array([0, 1, 0, -1])[action], 0, 9)
    sure = np.ones(state.size)
    return MDP.from_outcomes(
        state, action, 10 * row + column, sure, -sure, start=30, terminal=[goal]
    )


def chain(n_states: int = 6, *, slip: float = 0.1, small_reward: float = 0.01) -> MDP:
    """A line that never ends, started at its left. Action 0 goes left, and 1 goes right.

    With chance `slip` a move goes the other way. Pushing left at the left end pays
    `small_reward`, and pushing right at the right end pays 1.
    """
    n = checks.whole_number("n_states", n_states, least=2)
    slip = checks.number("slip", slip, 0, 1)
    check_pairs(n, 2)
    state = np.arange(n, dtype=np.int32)[:, None, None]
    reward = np.zeros((n, 2, 1))
    reward[0, 0], reward[-1, 1] = checks.number("small_reward", small_reward), 1
    target = np.clip(state + np.array([-1, 1], np.int32), 0, n - 1)
    return _from_block(target, np.array([[1 - slip, slip], [slip, 1 - slip]]), reward, start=0)


def queue(n_states: int = 100, n_actions: int = 4, *, arrival: float = 0.3) -> MDP:
    """A queue that never ends, started empty. The state is its length; the action, a speed.

    In a step one job may arrive and, independently, one may be served, with chances spread
    from 0.2 to 0.8 over the actions. A step costs the share of the queue that is full, plus the
    square of the chance of service.
    """
    n = checks.whole_number("n_states", n_states, least=2)
    check_pairs(n, checks.whole_number("n_actions", n_actions, least=1))
    arrival = checks.number("arrival", arrival, 0, 1)
    state = np.arange(n, dtype=np.int32)[:, None, None]
    service = np.linspace(0.2, 0.8, n_actions)[:, None]
    shrinks, grows = service * (1 - arrival), arrival * (1 - service)
    target = np.clip(state + np.array([-1, 0, 1], np.int32), 0, n - 1)
    prob = np.hstack((shrinks, 1 - shrinks - grows, grows))
    return _from_block(target, prob, -(state / (n - 1) + service**2), start=0)


def random_mdp(
    n_states: int = 100,
    n_actions: int = 4,
    *,
    branching: int = 5,
    ending: float = 0.0,
    reward_std: float = 0.0,
    seed: Seed = 0,
) -> MDP:
    """A random sparse model, started anywhere. Mean rewards are uniform on [0, 1].

    Each pair leads to `branching` distinct states, with chances uniform on the simplex, and
    ends the episode with chance `ending`.
    """
    n = checks.whole_number("n_states", n_states, least=1)
    check_pairs(n, checks.whole_number("n_actions", n_actions, least=1))
    width = min(checks.whole_number("branching", branching, least=1), n)
    check_rows(n * n_actions * (width + 1), "outcomes")
    ending, rng = checks.number("ending", ending, 0, 1), generator(seed)
    spread = checks.number("reward_std", reward_std, 0)
    # Sorted draws made distinct by their rank, then turned so that no state is favoured.
    target = np.sort(rng.integers(n - width + 1, size=(n, n_actions, width), dtype=np.int32))
    target += np.arange(width, dtype=np.int32)
    target += rng.integers(n, size=(n, n_actions, 1), dtype=np.int32)
    target %= n
    target.sort()
    prob = rng.dirichlet(np.ones(width), (n, n_actions)) * (1 - ending)
    if ending:
        last = (0, 0), (0, 0), (0, 1)
        target = np.pad(target, last, constant_values=-1)
        prob = np.pad(prob, last, constant_values=ending)
    return _from_block(target, prob, rng.random((n, n_actions, 1)), spread=spread)


def sepsis() -> tuple[MDP, Policy]:
    """Return the `icu-sepsis` package's model and its clinicians' policy.

    Choudhary, Gupta and Thomas (2024) estimated both from intensive-care records. Survival pays
    1, so with gamma = 1 a value is a chance of survival.
    """
    # The package is found but not imported, since that would import two Gym libraries.
    if (package := find_spec("icu_sepsis")) is None or package.origin is None:
        raise InputError("the sepsis model needs its package: pip install icu-sepsis")
    with np.load(Path(package.origin).parent / "envs" / "assets" / "dynamics.npz") as arrays:
        mdp = MDP(arrays["tx_mat"], arrays["r_mat"], start=arrays["d_0"], terminal=[713, 714, 715])
        clinicians = arrays["expert_policy"]
    clinicians[mdp.terminal] = 1 / mdp.n_actions
    return mdp, as_policy(clinicians, mdp)


def _from_block(
    target: np.ndarray,
    prob: np.ndarray,
    reward: np.ndarray,
    *,
    start: int | None = None,
    spread: float = 0.0,
) -> MDP:
    """Build a model from arrays that broadcast to (S, A, outcomes). A target of -1 ends."""
    shape = np.broadcast_shapes(target.shape, prob.shape, reward.shape)
    state, action = np.indices(shape[:2], np.int32)[..., None]
    rows = [np.broadcast_to(part, shape).ravel() for part in (state, action, target, prob, reward)]
    return MDP.from_outcomes(
        *rows, terminated=rows[2] < 0, n_states=shape[0], n_actions=shape[1], start=start,
        reward_std=np.full(shape[:2], spread) if spread else None,
    )  # fmt: skip
