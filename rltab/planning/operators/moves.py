"""How a policy is followed in a counted model: an action never seen there goes on as logged."""

from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats, Mask
from rltab.core.estimated import EstimatedMDP
from rltab.core.jit import lean_kernel


class Moves(NamedTuple):
    """What is done in each state: `own` (S, A) chances, and `rest` (S,) as logged.

    Nothing is done in a state whose value is fixed, being terminal or unvisited.
    """

    own: Floats
    rest: Floats

    @classmethod
    def of(cls, model: EstimatedMDP, wanted: Floats | None) -> "Moves":
        """Follow (S, A) chances, or logged practice itself if they are None."""
        moves, live = cls(np.zeros(model.counts.shape), np.empty(model.n_states)), model.live
        if wanted is None:
            moves.rest[:] = live
        else:
            keep_to_the_log(wanted, model.counts, live, *moves)
        return moves

    def blended(self, model: EstimatedMDP) -> tuple[Floats, Floats, Counts]:
        """Return the (S, A) chances, each state's reward, and the rows that its moves rest on."""
        n = model.n_states
        found = np.empty(self.own.shape), np.empty(n), np.empty(n, np.int64)
        blend(self.own, self.rest, model.counts, model.R, *found)
        return found

    def handing_over(self, states: Mask) -> "Moves":
        """Return the moves with logged practice in the marked states."""
        return Moves(self.own * ~states[:, None], np.where(states, 1.0, self.rest))

    def stopping(self, states: Mask) -> "Moves":
        """Return the moves with nothing done in the marked states."""
        return Moves(self.own * ~states[:, None], self.rest * ~states)


@lean_kernel
def keep_to_the_log(wanted: Floats, counts: Counts, live: Mask, own: Floats, rest: Floats) -> None:
    """Split the `wanted` chances into `own`, of the pairs that were seen, and the `rest`."""
    for state in range(live.size):
        left = 1.0
        for action in range(counts.shape[1]):
            own[state, action] = wanted[state, action] * (live[state] & (counts[state, action] > 0))
            left -= own[state, action]
        rest[state] = left if live[state] and left > 1e-12 else 0.0


@lean_kernel
def blend(
    own: Floats,
    rest: Floats,
    counts: Counts,
    R: Floats,
    probs: Floats,
    reward: Floats,
    evidence: Counts,
) -> None:
    """Fill in what `Moves.blended` returns."""
    for state in range(rest.size):
        rows, earned, used = 0, 0.0, 0
        for action in range(counts.shape[1]):
            rows += counts[state, action]
        share = rest[state] / rows if rows else 0.0
        for action in range(counts.shape[1]):
            probs[state, action] = chance = own[state, action] + share * counts[state, action]
            earned += chance * R[state, action]
            used += counts[state, action] * (chance > 0)
        reward[state], evidence[state] = earned, used
