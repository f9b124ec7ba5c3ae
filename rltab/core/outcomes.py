"""The sparse table of what can follow each state-action pair."""

from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats, Indices, Mask, frozen, signed
from rltab.core.errors import InputError
from rltab.core.jit import kernel, lean_kernel


class Outcomes(NamedTuple):
    """Pair s·A + a has outcomes `indptr[pair]:indptr[pair + 1]`, whose chances sum to 1.

    A `target` below S is the state in which the episode goes on. An ending is S + 1 + the
    state arrived in, or S if there is none. So a kernel reads values from a vector of length
    2S + 1 that is zero from S on, and needs no branch for endings. A target may repeat within
    a pair, and a pair that is not available has no outcomes.
    """

    indptr: Indices
    target: Indices
    prob: Floats
    reward: Floats  # the outcome's mean reward
    pair_reward: Floats
    pair_ending: Floats  # the chance that the pair ends the episode
    pair_noise: Floats  # the variance of rewards about their outcome's mean

    def freeze(self) -> "Outcomes":
        """Make the arrays read-only, and return the table."""
        for array in self:
            frozen(array)
        return self


def assemble(
    indptr: Counts,
    target: Indices,
    prob: Floats,
    reward: Floats,
    rest_reward: Floats,
    noise: Floats,
    available: Mask,
    terminal: Mask,
    slack: float,
) -> Outcomes:
    """Build the table from checked rows that may sum to less than 1.

    Missing mass becomes an ending that pays `rest_reward`, and a sum within `slack` of 1 is 1.
    Entering a terminal state is an ending, and acting in one ends with no reward. `target`,
    `prob` and `reward` are taken over where they need no more room.
    """
    n_actions = available.shape[1]
    usable = (available & ~terminal[:, None]).ravel()
    mass = _row_sums(indptr, prob, usable)
    if mass.max() > 1 + slack:
        state, action = divmod(int(mass.argmax()), n_actions)
        raise InputError(
            f"the probabilities of state {state}, action {action} sum to {mass.max():.12g}, "
            "which is above 1; scale the row down"
        )
    short = available.ravel() & (mass < 1 - slack)
    # Rows move toward the front, so they can be rewritten in place unless they grow first.
    lost = np.where(usable, 0, np.diff(indptr))
    growth = int(np.cumsum(short - lost).max()) if short.any() else 0
    written = target, prob, reward
    if growth > 0:
        room = len(prob) + growth
        written = np.empty(room, np.uint32), np.empty(room), np.empty(room)
    pairs = len(mass)
    table = Outcomes(
        np.zeros(pairs + 1, np.uint32), *written, mass, np.zeros(pairs), noise * usable
    )
    _fill(indptr, target, prob, reward, rest_reward, usable, short, terminal, *table[:-1])
    size = table.indptr[-1]
    used = {name: getattr(table, name)[:size] for name in ("target", "prob", "reward")}
    return table._replace(**used).freeze()


@kernel
def _row_sums(indptr: Counts, prob: Floats, usable: Mask) -> Floats:
    sums = np.zeros(usable.size)
    for pair in range(usable.size):
        if usable[pair]:
            for k in range(indptr[pair], indptr[pair + 1]):
                sums[pair] += prob[k]
    return sums


@lean_kernel
def _fill(
    indptr: Counts,
    target: Indices,
    prob: Floats,
    reward: Floats,
    rest_reward: Floats,
    usable: Mask,
    short: Mask,
    terminal: Mask,
    new_indptr: Indices,
    new_target: Indices,
    new_prob: Floats,
    new_reward: Floats,
    mass_then_reward: Floats,
    ending: Floats,
) -> None:
    n_states = terminal.size
    size = 0
    for pair in range(usable.size):
        mass = mass_then_reward[pair]
        first = size
        if usable[pair]:
            for k in range(indptr[pair], indptr[pair + 1]):
                if prob[k] > 0:
                    arrival = signed(target[k])
                    if arrival < n_states and terminal[arrival]:
                        arrival += n_states + 1
                    new_target[size] = arrival
                    new_prob[size] = prob[k] if short[pair] else prob[k] / mass
                    new_reward[size] = reward[k]
                    size += 1
        if short[pair]:
            new_target[size] = n_states
            new_prob[size] = 1 - mass
            new_reward[size] = rest_reward[pair] if usable[pair] else 0.0
            size += 1
        # Summed about the first reward, so that equal rewards give exactly that reward.
        base = new_reward[first] if size > first else 0.0
        excess = 0.0
        for k in range(first, size):
            excess += new_prob[k] * (new_reward[k] - base)
            if new_target[k] >= n_states:
                ending[pair] += new_prob[k]
        mass_then_reward[pair] = base + excess
        new_indptr[pair + 1] = size
