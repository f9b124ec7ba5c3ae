"""The chains and open grids of Jordan and others (ICML 2020), with any slip at little cost."""

import math
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats, frozen
from rltab.core.mdp import MDP
from rltab.envs.grid.board import FLOOR, GOAL, Board
from rltab.envs.instances import TabularInstance
from rltab.envs.tabular.sampling import Sampler, sampler_of

# For each action, the moves that half of the slip is shared among. The other half stays put.
CHAIN_SLIPS = ((1,), (0,))
SIDEWAYS = ((2, 3), (2, 3), (0, 1), (0, 1))
BY_NUMBER = ((1, 3), (2, 0), (3, 1), (0, 2))
STEPS_PER_STATE = 20


class Lattice:
    """A board to cross from its first cell to its last, at a cost of 1 a step."""

    def __init__(
        self, family: str, shape: tuple[int, int], slips: tuple[tuple[int, ...], ...]
    ) -> None:
        cells, starts = np.full(shape, FLOOR, np.uint8), np.zeros(shape, bool)
        cells[-1, -1], starts[0, 0] = GOAL, True
        self.board, self._slips = Board(family, cells, starts), np.array(slips)
        self.max_steps = STEPS_PER_STATE * cells.size
        self.last_reward = 0.0 if family == "corridor" else math.nan  # a chain's is free

    def model(self, slip: float) -> MDP:
        """Return the exact model in which a move fails with chance `slip`."""
        slip = checks.number("slip", slip, 0, 1)
        (n_actions, ways), moves = self._slips.shape, self.board.moves()
        goal = len(moves) - 1
        state, action, _ = np.indices((goal + 1, n_actions, ways + 2))
        target = np.dstack((moves[:, :n_actions], state[..., 0], moves[:, self._slips]))
        chance = np.broadcast_to([1 - slip, slip / 2, *[slip / 2 / ways] * ways], target.shape)
        reward = np.where((target == goal) & (self.last_reward == 0), 0.0, -1.0)
        rows = (part.ravel() for part in (state, action, target, chance, reward))
        return MDP.from_outcomes(*rows, start=0, terminal=[goal])

    def instance(self, slip: float) -> TabularInstance:
        """Return what compiled learners step, without building a model for this slip."""
        if not checks.number("slip", slip, 0, 1):
            return self._sure
        model, (indptr, _, *rest), base, slope = self._slippery
        sampler = Sampler(indptr, frozen(base + slip * slope), *rest)  # type: ignore[arg-type]
        return TabularInstance(model, sampler, self.max_steps, self.last_reward)

    @cached_property
    def _sure(self) -> TabularInstance:
        model = self.model(0)
        return TabularInstance(model, sampler_of(model), self.max_steps, self.last_reward)

    @cached_property
    def _slippery(self) -> tuple[MDP, Sampler, Floats, Floats]:
        """The running totals of the chances are affine in the slip, so two models give all."""
        model = self.model(0.25)
        sampler = sampler_of(model)
        slope = 4 * (sampler_of(self.model(0.5)).total - sampler.total)
        return model, sampler, sampler.total - slope / 4, slope


class SlipperyLattice(NamedTuple):
    """A lattice with its chance of slipping."""

    lattice: Lattice
    slip: float

    def instance(self) -> TabularInstance:
        """Return what compiled learners step."""
        return self.lattice.instance(self.slip)


@cache
def chain(length: int) -> Lattice:
    """Return a corridor of `length` cells, with the goal at its right end."""
    return Lattice("corridor", (1, length), CHAIN_SLIPS)


@cache
def grid(side: int, slip_sideways: bool = True) -> Lattice:
    """Without `slip_sideways`, a slip takes a neighbouring action number, one of them backward."""
    return Lattice("field", (side, side), SIDEWAYS if slip_sideways else BY_NUMBER)
