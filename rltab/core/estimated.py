"""A model counted from a log, which knows where its evidence is thin."""

from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks, model_arrays
from rltab.core.arrays import Counts, Floats, Indices, Mask, frozen
from rltab.core.caching import cached_property
from rltab.core.errors import InputError
from rltab.core.graph import thin_loops
from rltab.core.labels import Labels
from rltab.core.log import Log
from rltab.core.mdp import MDP, Settings
from rltab.core.model_labels import terminal_mask
from rltab.core.outcomes import Pairs


class EstimatedMDP(MDP):
    """What `estimate_model` and `from_arrays` return. A pair is available if the log holds it.

    A state is terminal if the log only ever arrives in it by an ending.
    """

    counts: Counts  # (S, A)
    reward_range: tuple[float, float]  # of the logged rewards
    log: Log | None  # None once stored and loaded

    def __init__(self, *arrays: Any, **settings: Any) -> None:
        raise InputError(
            "an EstimatedMDP needs counts: use EstimatedMDP.from_arrays(P, R, counts=...), or "
            "estimate_model(log)"
        )

    @classmethod
    def from_arrays(
        cls,
        P: Any,
        R: Any,
        *,
        counts: ArrayLike,
        minimise: bool = False,
        **settings: Unpack[Settings],
    ) -> Self:
        """Build a model from estimates of P and R, and the (S, A) `counts` that they rest on.

        `P`, `R` and the keywords are those of `MDP`. The row of a pair with a count of 0 is not
        read, and the pair is not available.
        """
        given = checks.numeric("counts", counts)
        if given.ndim != 2:
            raise InputError(f"counts must have shape (S, A), got {given.shape}")
        is_count = (given >= 0) & (given < 2**53) & (given == np.floor(given))
        checks.require(is_count, "counts", given, "is not a count")
        rows = model_arrays.by_state(P, R, None, -1 if minimise else 1)
        checks.numeric("counts", given, (len(rows.first) - 1, rows.n_actions))
        terminal = terminal_mask(
            settings.get("terminal"), Labels.of(settings.get("state_labels"), len(given), "state")
        )
        is_seen = (given > 0) & ~terminal[:, None]
        rows = rows._replace(row_reward=frozen(np.where(is_seen.ravel(), rows.row_reward, -np.inf)))
        model = cls.__new__(cls)._build(rows, minimise, **settings)
        if not len(rewards := model.outcomes.reward):
            raise InputError("counts must be above 0 for at least one available pair")
        model._store(
            pairs=Pairs.of_table(model.outcomes, rows.n_actions),
            counts=np.ascontiguousarray(given * model.available, np.int64),
            reward_range=(float(rewards.min()), float(rewards.max())),
            log=None,
        )
        return model

    def _require_actions(self, stuck: Mask, states: Labels) -> None:
        """A state with no data is unvisited, and no fault."""

    @cached_property
    def n_transitions(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def state_counts(self) -> Counts:
        return frozen(self.counts.sum(axis=1))

    @cached_property
    def behaviour_policy(self) -> Floats:
        """Each action's share in each state, (S, A); over the whole log where it has none."""
        seen = self.state_counts[:, None] > 0
        counts = np.where(seen, self.counts, self.counts.sum(axis=0))
        return frozen(counts / counts.sum(axis=1, keepdims=True))

    @cached_property
    def spurious_traps(self) -> Mask:
        """States that seem never to be left only because an episode was cut off in them.

        They form a closed loop that holds at most four transitions, and under half of the log.
        """
        return frozen(self.thin_loops(*self.outcomes[:2], self.state_counts))

    def thin_loops(self, indptr: Indices, target: Indices, evidence: Counts) -> Mask:
        """Mark such loops in some rows of the model, given the transitions behind each state."""
        rows = frozen(indptr.view()), frozen(target.view()), frozen(evidence.view())
        return thin_loops(*rows, self.n_transitions)

    @cached_property
    def unvisited(self) -> Mask:
        """States that the log says nothing about: those with no data, and spurious traps."""
        return frozen(((self.state_counts == 0) & ~self.terminal) | self.spurious_traps)

    @cached_property
    def has_unvisited(self) -> bool:
        return bool(self.unvisited.any())

    @cached_property
    def live(self) -> Mask:
        """States that are neither terminal nor unvisited."""
        return frozen(~(self.terminal | self.unvisited))

    @cached_property
    def pooled_step(self) -> tuple[float, float]:
        """The mean reward of a logged step, and the share of steps that end the episode."""
        share = self.counts.ravel() / self.n_transitions
        outcomes = self.outcomes
        return float((share * outcomes.pair_reward).sum()), float(
            (share * outcomes.pair_ending).sum()
        )

    def mean_value(self, gamma: float, horizon: int | None = None) -> float:
        """Return the log's mean value, which stands in for an unvisited state's.

        It is the value of earning the log's mean reward r at each step, and ending with the
        log's share e of endings: r·Σ_t (gamma·(1 - e))^t, over `horizon` steps or for ever. With
        gamma = 1 and no endings it may be infinite.
        """
        reward, ending = self.pooled_step
        return reward * discounted_steps(gamma * (1 - ending), horizon) if reward else 0.0


def discounted_steps(gamma: float, horizon: int | None) -> float:
    """Return 1 + gamma + gamma² + ..., over `horizon` terms or for ever."""
    if gamma >= 1:
        return np.inf if horizon is None else float(horizon)
    return (1 if horizon is None else 1 - gamma**horizon) / (1 - gamma)
