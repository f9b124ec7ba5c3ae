"""The one model behind every board: slippery moves, paid by the cell reached."""

from typing import Any

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask
from rltab.core.jit import kernel
from rltab.core.labels import Labels
from rltab.core.mdp import MDP
from rltab.core.outcomes import Outcomes
from rltab.envs.grid.board import CLIFF, GOAL, HOLE, Board


def board_model(
    board: Board,
    *,
    slip: float,
    step_reward: float,
    goal_reward: float,
    hole_reward: float = 0.0,
    named_actions: bool = False,
) -> MDP:
    """Build the model. A move goes as chosen, or with chance `slip` one of the other three ways.

    Goals and holes end the episode. A cliff pays as a hole does, but leads back to the start.
    """
    slip = checks.number("slip", slip, 0, 1)
    step = checks.number("step_reward", step_reward)
    hole = checks.number("hole_reward", hole_reward)
    by_kind = np.array([step, 0, checks.number("goal_reward", goal_reward), hole, hole])
    kinds, start = board.kinds, board.starts[tuple(board.positions.T)]
    n_states, terminal = len(kinds), (kinds == GOAL) | (kinds == HOLE)
    landing = np.where(kinds == CLIFF, start.argmax(), np.arange(n_states))
    landing += terminal[landing] * (n_states + 1)

    room = 4 * n_states * (4 if slip else 1)
    indptr = np.zeros(4 * n_states + 1, np.uint32)
    rows = np.empty(room, np.uint32), np.empty(room), np.empty(room)
    _list_outcomes(board.moves(), slip, by_kind[kinds], landing, terminal, indptr, *rows)
    used: list[Any] = [array[: indptr[-1]] for array in rows]
    names = board.directions if named_actions else None
    return MDP.trusting(
        outcomes=Outcomes.of_rows(indptr, used[0], used[1], used[2], n_states),
        available=np.ones((n_states, 4), bool),
        terminal=terminal,
        start=start / start.sum(),
        state_labels=_state_labels(board),
        action_labels=Labels.of(names, 4, "action"),
    )


def _state_labels(board: Board) -> Labels:
    """A state's label is its observation, so that `policy(observation)` works."""
    if board.family != "maze":
        return Labels.range(len(board.kinds), "state")
    columns: Any = np.ascontiguousarray(board.positions.T, np.int64)
    return Labels({"state_row": columns[0], "state_column": columns[1]})


@kernel
def _list_outcomes(
    moves: Codes,
    slip: float,
    pay: Floats,
    landing: Counts,
    terminal: Mask,
    indptr: Indices,
    target: Indices,
    prob: Floats,
    reward: Floats,
) -> None:
    size = 0
    for state in range(len(moves)):
        for action in range(4):
            first, stay = size, -1
            if terminal[state]:
                target[size], prob[size], reward[size] = len(moves), 1.0, 0.0
                size += 1
            for way in range(0 if terminal[state] else 4):
                chance = 1 - slip if way == action else slip / 3
                reached = moves[state, way]
                if chance > 0 and reached == state and stay >= first:
                    prob[stay] += chance  # blocked moves make one outcome
                elif chance > 0:
                    stay = size if reached == state else stay
                    target[size], prob[size], reward[size] = landing[reached], chance, pay[reached]
                    size += 1
            indptr[4 * state + action + 1] = size
