"""Drawing from a model: the tables and kernels under the simulator and the environments."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask, frozen
from rltab.core.jit import kernel, lean_kernel
from rltab.core.mdp import MDP
from rltab.envs.tabular.behaviour import check_start, cut_offs

Seed = int | np.random.Generator | np.random.SeedSequence | None
FEW_ACTIONS = 16
NO_OUTCOME = np.iinfo(np.uint32).max  # of acting in a terminal state that has no actions


class Sampler(NamedTuple):
    """A model's outcomes and starts, with running totals of their chances that end at 1."""

    indptr: Indices
    total: Floats
    target: Indices
    reward: Floats
    start_states: Codes
    start_total: Floats
    cut_off: Mask


_samplers: WeakKeyDictionary[MDP, Sampler] = WeakKeyDictionary()


def sampler_of(mdp: MDP) -> Sampler:
    """Return the model's tables, which are made once and live as long as it does."""
    if mdp not in _samplers:
        check_start(mdp)
        outcomes, starts = mdp.outcomes, np.flatnonzero(mdp.start).astype(np.int32)
        start_total = np.cumsum(mdp.start[starts])
        _samplers[mdp] = Sampler(
            outcomes.indptr, frozen(_running_totals(outcomes.indptr, outcomes.prob)),
            outcomes.target, outcomes.reward, frozen(starts),
            frozen(start_total / start_total[-1]), cut_offs(mdp),
        )  # fmt: skip
    return _samplers[mdp]


def action_totals(probs: Floats) -> Floats:
    """Return each state's running totals in one row, or nothing if a scan of `probs` is quicker."""
    if probs.shape[1] <= FEW_ACTIONS:
        return frozen(np.empty(0))
    totals = probs.cumsum(axis=1)
    totals[totals[:, -1] == 0] = 1  # a state with no action
    totals /= totals[:, -1:].copy()
    return frozen(totals.ravel())


def generator(seed: Any) -> np.random.Generator:
    """Return a generator for a whole number, a `SeedSequence`, a generator or None."""
    if seed is None or isinstance(seed, np.random.Generator | np.random.SeedSequence):
        return np.random.default_rng(seed)
    return np.random.default_rng(checks.whole_number("seed", seed))


@kernel
def _running_totals(indptr: Indices, prob: Floats) -> Floats:
    total = np.empty(prob.size)
    for pair in range(indptr.size - 1):
        so_far = 0.0
        for k in range(indptr[pair], indptr[pair + 1]):
            so_far += prob[k]
            total[k] = so_far if k + 1 < indptr[pair + 1] else 1.0
    return total


@lean_kernel
def find(total: Floats, first: Any, stop: Any, draw: float) -> Any:
    """Return the first place in [first, stop) whose running total is above `draw`."""
    size = stop - first
    while size > 1:
        half = size >> 1
        first += half * (total[np.uint64(first + half - 1)] <= draw)  # no branch to mispredict
        size -= half
    return first


@lean_kernel
def draw_action(chances: Floats, n_actions: int, draw: float) -> int:
    """Draw an action. Rounding never picks one that has no chance."""
    action, below = 0, 0.0
    for candidate in range(n_actions):
        chance = chances[candidate]
        action = candidate if (chance > 0) & (below <= draw) else action
        below += chance
    return action


@kernel
def run_episodes(
    model: Sampler,
    plan: Codes,
    probs: Floats,
    totals: Floats,
    max_steps: int,
    rng: np.random.Generator,
    place: Counts,
    lengths: Counts,
    actions: Codes,
    states: Codes,
    outcomes: Indices,
) -> int:
    """Run episodes until each has its length or the buffers are full; return the rows written.

    `place` is the episode, step and state to go on from, and is updated. `totals` is what
    `action_totals` gives.
    """
    indptr, total, target, _, start_states, start_total, cut_off = model
    n_states, n_actions = probs.shape
    episode, step, state = place[0], place[1], place[2]
    row = 0
    while episode < lengths.size and row < states.size:
        if step == 0:
            state = start_states[find(start_total, 0, start_total.size, rng.random())]
        action: Any = np.int64(plan[min(step, len(plan) - 1), state])
        if action < 0 and totals.size:
            row_start = state * n_actions
            action = find(totals, row_start, row_start + n_actions, rng.random()) - row_start
        elif action < 0:
            action = draw_action(probs[state], n_actions, rng.random())
        pair = state * n_actions + action
        first, stop = np.int64(indptr[pair]), np.int64(indptr[pair + 1])
        states[row], actions[row], outcomes[row] = state, action, NO_OUTCOME
        state = n_states
        if stop > first:
            k = find(total, first, stop, rng.random())
            outcomes[row], state = k, np.int64(target[k])
        row += 1
        step += 1
        if state >= n_states or step == max_steps or cut_off[state]:
            lengths[episode] = step
            episode, step = episode + 1, 0
    place[0], place[1], place[2] = episode, step, state
    return row


@kernel
def write_transitions(
    model: Sampler,
    plan: Codes,
    probs: Floats,
    lengths: Counts,
    outcomes: Indices,
    state: Codes,
    action: Codes,
    reward: Floats,
    next_state: Codes,
    terminated: Mask,
    propensity: Floats,
) -> None:
    """Fill in what follows from the states, actions and outcomes of whole episodes."""
    target, outcome_reward, n_states = model.target, model.reward, len(probs)
    row = 0
    for length in lengths:
        for step in range(length):
            k = outcomes[row]
            if k == NO_OUTCOME:
                reward[row], next_state[row], terminated[row], propensity[row] = 0.0, -1, True, 1.0
            else:
                ends = target[k] >= n_states
                reward[row], terminated[row] = outcome_reward[k], ends
                next_state[row] = np.int64(target[k]) - ends * (n_states + 1)
                planned = plan[min(step, len(plan) - 1), state[row]] >= 0
                propensity[row] = 1.0 if planned else min(probs[state[row], action[row]], 1.0)
            row += 1


@kernel
def step_all(
    indptr: Indices,
    total: Floats,
    target: Indices,
    outcome_reward: Floats,
    start_states: Codes,
    start_total: Floats,
    cut_off: Mask,
    max_steps: int,
    actions: Counts,
    draws: Floats,
    recent: Counts,
    clock: Counts,
    states: Counts,
    reward: Floats,
    terminated: Mask,
    truncated: Mask,
) -> int:
    """Step many episodes. One whose `clock` is -1 is over, and starts again instead.

    An action is repeated once for each column of `recent`, which holds the latest states, newest
    last. Returns -1, or an episode whose action is out of range, and then none has moved.
    """
    n, repeat = recent.shape
    n_states = cut_off.size
    n_actions = (indptr.size - 1) // n_states
    for i in range(n):
        if clock[i] >= 0 and not 0 <= actions[i] < n_actions:
            return i
    for i in range(n):
        state = recent[i, repeat - 1]
        reward[i], terminated[i], truncated[i] = 0.0, False, False
        if clock[i] < 0:
            state = start_states[find(start_total, 0, start_total.size, draws[i, 0])]
            for move in range(repeat):
                recent[i, move] = state
        else:
            for move in range(repeat):
                pair = state * n_actions + actions[i]
                first, stop = np.int64(indptr[pair]), np.int64(indptr[pair + 1])
                arrival: Any = n_states
                if stop > first:
                    k = find(total, first, stop, draws[i, move])
                    arrival = np.int64(target[k])
                    reward[i] += outcome_reward[k]
                ends = arrival >= n_states
                state = state if arrival == n_states else arrival - ends * (n_states + 1)
                for older in range(repeat - 1):
                    recent[i, older] = recent[i, older + 1]
                recent[i, repeat - 1] = state
                if ends:
                    terminated[i] = True
                    break
            truncated[i] = not terminated[i] and (clock[i] + 1 == max_steps or cut_off[state])
        clock[i] = -1 if terminated[i] or truncated[i] else clock[i] + 1
        states[i] = state
    return -1
