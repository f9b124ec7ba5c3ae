"""The Markov chain that a policy makes of a model."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Indices, Mask, frozen, signed, unsigned
from rltab.core.errors import ConvergenceError
from rltab.core.jit import kernel
from rltab.core.mdp import MDP
from rltab.core.progress import Progress
from rltab.core.threads import Workers, in_turn, together
from rltab.planning import reachability
from rltab.planning.linalg.dense import DENSE_STATES, solve_densely
from rltab.planning.linalg.linear import LinearSolver, as_matrix
from rltab.planning.linalg.locality import is_local
from rltab.planning.linalg.products import ONE, dot
from rltab.planning.linalg.rounding import COARSEST, TOO_LONG, rounding_unit

if TYPE_CHECKING:
    from scipy.sparse import csr_array

THREADED_STATES = 20_000


class Chain(NamedTuple):
    """The chances of going from state to state, in CSR form, and each state's chance of ending."""

    indptr: Indices
    columns: Indices
    weights: Floats
    ending: Floats

    @classmethod
    def of_policy(cls, mdp: MDP, probs: Floats) -> Chain:
        """Mix a model's rows with (S, A) weights. Weight missing from a state ends there."""
        first = frozen(np.arange(0, probs.size + 1, mdp.n_actions))
        return cls.of_pairs(first, *mdp.outcomes[:3], probs.ravel())

    @classmethod
    def of_pairs(
        cls, first: Counts, indptr: Indices, target: Indices, prob: Floats, probs: Floats
    ) -> Chain:
        """Do the same where state s has the pairs `first[s]:first[s + 1]`."""
        return cls(*mix(first, indptr, target, prob, _plain(probs)))

    def matrix(self) -> csr_array:
        """Return P as a SciPy matrix."""
        return as_matrix(self.indptr, self.columns, self.weights)

    def transposed(self) -> Chain:
        """Return the chain of Pᵀ, which carries a distribution one step forward."""
        return Chain(*transpose(self.indptr, self.columns, self.weights))

    def step(self, values: Floats) -> Floats:
        """Return P·values."""
        return _product(self.indptr, self.columns, self.weights, _plain(values))

    def endless(self) -> Mask:
        """Mark the states that cannot reach an ending."""
        return ~self.leading_to(self.ending > 0)

    def leading_to(self, states: Mask) -> Mask:
        """Mark the states that can reach any of the marked `states`, themselves included."""
        everywhere = np.ones(len(states), bool)
        return reachability.distances(self.indptr, self.columns, everywhere, states)[:-1] >= 0

    def reachable_from(self, states: Mask) -> Mask:
        """Mark the states that any of the marked `states` can reach, themselves included."""
        return self.transposed().leading_to(states)

    def closed_classes(self) -> Codes:
        """Number the classes that are never left, and give the other states -1."""
        if not (endless := self.endless()).any():
            return np.full(len(endless), -1, np.int32)
        from scipy.sparse.csgraph import connected_components

        links = self.matrix().tocoo()
        _, component = connected_components(links, connection="strong")
        left = component[links.row[component[links.row] != component[links.col]]]
        return np.where(endless & ~np.isin(component, left), component, -1)

    def stopped_in(self, states: Mask) -> Chain:
        """Return the chain in which these states end the episode."""
        lengths = np.diff(self.indptr)
        kept = np.flatnonzero(np.repeat(~states, lengths))
        indptr = np.concatenate(([0], np.cumsum(lengths * ~states))).astype(np.uint32)
        return Chain(
            indptr, self.columns[kept], self.weights[kept], np.where(states, 1.0, self.ending)
        )

    def values(self, reward: Floats, gamma: float) -> Floats:
        """Solve V = reward + gamma·P·V to rounding. With gamma = 1 no state may be endless."""
        V = self._solve(reward, float(gamma), self)
        return reward + gamma * self.step(V)  # which makes a last step's value exact

    def visits(self, start: Floats, gamma: float) -> Floats:
        """Return the expected discounted number of visits to each state."""
        backward = self.transposed()
        visits = self._solve(start, float(gamma), backward)
        return np.maximum(start + gamma * backward.step(visits), 0.0)

    def _solve(self, b: Floats, gamma: float, system: Chain) -> Floats:
        """Solve with `system`, which is this chain or its transpose."""
        x, b = np.zeros(len(self.ending)), _plain(b)
        if len(x) <= DENSE_STATES and rounding_unit(len(x)) < COARSEST * (1 - gamma):
            solve_densely(system[:], gamma, b, x)
            return x
        unit = rounding_unit(int((system.indptr[1:] - system.indptr[:-1]).max()))
        with Workers() as workers, Progress("evaluating") as progress:
            settings = gamma, is_local(self.indptr, self.columns, len(x)), unit, workers
            own = solver = LinearSolver(self, *settings, progress.advance)
            if system is not self:
                solver = LinearSolver(system, *settings, progress.advance, transpose_of=own)
            if unit < COARSEST * (1 - gamma):
                solver.solve(b, x)
                return x
            # Rounding may swamp a long episode, and finding its length is a second solve.
            run = together if solver is not own and len(x) > THREADED_STATES else in_turn
            _, steps = run(partial(solver.solve, b, x), own.longest_expected_run)
        if not unit * steps < COARSEST:
            raise ConvergenceError(TOO_LONG)
        return x


def _plain(values: Floats) -> Floats:
    """Return the one kind of array that the kernels are compiled for."""
    return values if values.flags.carray and values.dtype == float else values.astype(float, "C")


@kernel
def mix(
    first_pair: Counts, indptr: Indices, target: Indices, prob: Floats, probs: Floats
) -> tuple[Indices, Indices, Floats, Floats]:
    """Return the fields of the chain P(s, s') = Σ_a probs(s, a)·P(s, a, s')."""
    n_states, room = first_pair.size - 1, 0
    for pair in range(probs.size):
        if probs[pair] > 0:
            room += signed(indptr[pair + 1]) - signed(indptr[pair])
    row_ptr, ending = np.zeros(n_states + 1, np.uint32), np.zeros(n_states)
    columns, weights = np.empty(room + 1, np.uint32), np.empty(room)
    # Summed by next state, with all endings as one more. No branch, which could not be predicted.
    total, met_in = np.zeros(n_states + 1), np.zeros(n_states + 1, np.uint32)
    size = unsigned(0)
    for state in range(n_states):
        missing, first, met_in[n_states] = 1.0, size, state + 1
        for pair in range(unsigned(first_pair[state]), unsigned(first_pair[state + 1])):
            if probs[pair] > 0 and indptr[pair + ONE] > indptr[pair]:
                missing -= probs[pair]
                for k in range(indptr[pair], indptr[pair + ONE]):
                    columns[size] = column = min(target[k], np.uint32(n_states))
                    total[column] += probs[pair] * prob[k]
                    is_new = (met_in[column] != state + 1) & (prob[k] > 0)
                    size += unsigned(is_new)
                    met_in[column] = max(met_in[column], (state + 1) * is_new)
        for slot in range(first, size):
            weights[slot], total[columns[slot]] = total[columns[slot]], 0.0
        # Under 1e-12 is the rounding of chances that sum to 1.
        ending[state], total[n_states] = total[n_states] + missing * (missing > 1e-12), 0.0
        row_ptr[state + 1] = size
    return row_ptr, columns[:size], weights[:size], ending


@kernel
def transpose(
    indptr: Indices, columns: Indices, weights: Floats
) -> tuple[Indices, Indices, Floats, Floats]:
    """Return the fields of a chain's transpose."""
    n, used = indptr.size - 1, signed(indptr[-1])
    ptr, ending = np.zeros(n + 2, np.uint32), np.empty(n)
    for k in range(used):
        ptr[columns[k] + 2] += 1
    for state in range(n):
        ptr[state + 2] += ptr[state + 1]
        ending[state] = 1.0
    rows, moved = np.empty(used, np.uint32), np.empty(used)
    for state in range(n):
        for k in range(indptr[state], indptr[state + 1]):
            place = ptr[columns[k] + 1]
            ptr[columns[k] + 1] += 1
            rows[place], moved[place] = state, weights[k]
            ending[columns[k]] -= weights[k]
    return ptr[:-1], rows, moved, ending


@kernel
def _product(indptr: Indices, columns: Indices, weights: Floats, x: Floats) -> Floats:
    y = np.empty(x.size)
    for state in range(unsigned(x.size)):
        y[state] = dot(indptr, columns, weights, state, x)
    return y
