"""The exact model of holding each action for several moves."""

from typing import Any

import numpy as np

from rltab.core.limits import check_dense
from rltab.core.mdp import MDP


def repeated(mdp: MDP, times: int) -> MDP:
    """Return the model in which an action is taken `times` times, or until the episode ends.

    Rewards add up undiscounted. Every action must be available in every state.
    """
    table, n_states, n_actions = mdp.outcomes, mdp.n_states, mdp.n_actions
    bounds = table.indptr.astype(np.int64)
    pair, target, prob, reward = mdp.outcome_pairs(), table.target, table.prob, table.reward
    for _ in range(times - 1):
        on = target < n_states
        onward = target[on] * n_actions + pair[on] % n_actions
        sizes = bounds[onward + 1] - bounds[onward]
        check_dense(8 * int(sizes.sum()), f"the model of repeat={times}", "lower repeat")
        path = np.repeat(np.flatnonzero(on), sizes)
        k = np.arange(len(path)) + np.repeat(bounds[onward + 1] - sizes.cumsum(), sizes)
        pair, target, prob, reward = _merged(
            np.concatenate((pair[~on], pair[path])),
            np.concatenate((target[~on], table.target[k])),
            np.concatenate((prob[~on], prob[path] * table.prob[k])),
            np.concatenate((reward[~on], reward[path] + table.reward[k])),
        )
    ends = target >= n_states
    return MDP.from_outcomes(
        *np.divmod(pair, n_actions), target - ends * np.int64(n_states + 1), prob, reward,
        terminated=ends, n_states=n_states, n_actions=n_actions, start=mdp.start,
        terminal=mdp.terminal, state_labels=mdp.state_labels, action_labels=mdp.action_labels,
    )  # fmt: skip


def _merged(pair: Any, target: Any, prob: Any, reward: Any) -> tuple[Any, Any, Any, Any]:
    """Add up the chances of the paths that agree in pair, target and reward."""
    order = np.lexsort((reward, target, pair))
    pair, target, reward = pair[order], target[order], reward[order]
    differs = (pair[1:] != pair[:-1]) | (target[1:] != target[:-1]) | (reward[1:] != reward[:-1])
    heads = np.flatnonzero(np.concatenate(([True], differs)))
    return pair[heads], target[heads], np.add.reduceat(prob[order], heads), reward[heads]
