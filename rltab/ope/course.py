"""The course that a policy takes through a counted model, and its values there.

An action that the log never saw in a state goes on as logged. So does a loop that only seems
closed because it was seen so seldom. A state with no data is worth the log's mean value.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Counts, Floats, Mask
from rltab.core.errors import InfiniteValueError
from rltab.core.estimated import TRAP_TRANSITIONS, EstimatedMDP
from rltab.core.graph import small_closed_classes
from rltab.core.limits import check_dense
from rltab.core.policy import Policy
from rltab.ope.intervals import dot
from rltab.ope.question import Question
from rltab.planning.backup import action_values
from rltab.planning.chain import Chain

SURE_LOOP = 30  # rows in a loop, none of them a way out


class Moves(NamedTuple):
    """What is done in each state: `own` (S, A) chances, and `rest` (S,) as logged."""

    own: Floats
    rest: Floats

    def probs(self, model: EstimatedMDP) -> Floats:
        return self.own + self.rest[:, None] * model.logged_practice

    def handing_over(self, states: Mask) -> "Moves":
        return Moves(self.own * ~states[:, None], np.where(states, 1.0, self.rest))

    def stopping(self, states: Mask) -> "Moves":
        return Moves(self.own * ~states[:, None], self.rest * ~states)


class Course:
    """A policy's values in a model. A policy of None is logged practice itself.

    `V` has a row for each step up to the horizon, or else one row. `unknown` marks the states
    that are worth the log's mean value, and `loops` those in which, with gamma = 1, the model's
    rewards would add up for ever. There too the course goes on as logged.
    """

    def __init__(self, model: EstimatedMDP, policy: Policy | None, question: Question) -> None:
        self.model, self.policy, self.question = model, policy, question
        self.unknown = model.silent
        self.loops = self._diverging = np.zeros(model.n_states, bool)
        self._follow(self._moves_of(None if policy is None else policy.probs))
        self.V = self._for_ever() if question.horizon is None else self._backwards(question.horizon)

    @property
    def value(self) -> float:
        return dot(self.model.start, self.V[0])

    def check_finite(self) -> None:
        """Refuse a policy that, as the log shows beyond doubt, can earn or pay for ever."""
        if not self._diverging.any():
            return
        if (reached := self._diverging & self.chain.reachable_from(self.model.start > 0)).any():
            state = self.model.state_labels[int(reached.argmax())]
            raise InfiniteValueError(
                "with gamma = 1 the policy's value is not finite: by the log it never ends from "
                f"state {state!r}; use a gamma below 1 or a horizon"
            )

    def go_to(self, step: int) -> None:
        """Make `moves` and `chain` those of a step, if the policy is a plan."""
        if self.policy is not None and self.policy.schedule is not None:
            actions = self.policy.schedule[step, :, None]
            self._follow(self._moves_of(actions == np.arange(self.model.n_actions)))

    def Q_by_step(self, steps: int) -> Iterator[Floats]:
        """Yield finite action values for the first steps; just one table if there is no horizon."""
        model = self.model
        for step in range(min(steps, max(len(self.V) - 1, 1))):
            Q = self.seen_Q(self.V[min(step + 1, len(self.V) - 1)])
            Q = np.where(model.available, Q, (model.logged_practice * Q).sum(axis=1)[:, None])
            yield np.where(self.unknown[:, None], self.V[step, :, None], Q)

    def seen_Q(self, V: Floats) -> Floats:
        """Return one backup of `V`, with 0 for the pairs that the log lacks."""
        return np.where(
            self.model.available, action_values(self.model, V, self.question.gamma), 0.0
        )

    def _moves_of(self, probs: Floats | Mask | None) -> Moves:
        model = self.model
        live = ~(model.silent | model.terminal)
        if probs is None:
            return Moves(np.zeros(model.counts.shape), live.astype(float))
        own = np.multiply(probs, model.available & live[:, None], dtype=float)
        rest = 1 - np.einsum("sa->s", own)
        return Moves(own, np.where(live & (rest > 1e-12), rest, 0.0))

    def _mean_value(self, steps: int | None) -> float:
        value = self.model.mean_value(self.question.gamma, steps)
        return value if np.isfinite(value) else self.model.mean_value(1.0, self.question.longest)

    def _backwards(self, horizon: int) -> Floats:
        model = self.model
        check_dense((horizon + 1) * model.n_states, "a value for each step", "shorten the horizon")
        V = np.zeros((horizon + 1, model.n_states))
        for step in range(horizon - 1, -1, -1):
            self.go_to(step)
            V[step] = self._reward + self.question.gamma * self.chain.step(V[step + 1])
            V[step, self.unknown] = self._mean_value(horizon - step)
        return V

    def _for_ever(self) -> Floats:
        if self.policy is not None and (trapped := self._thin_loops()).any():
            self._follow(self.moves.handing_over(trapped))
        if self.question.gamma == 1 and self.chain.endless().any():
            self._leave_endless_loops()
        reward = np.where(self.unknown, self._mean_value(None), self._reward)
        return self.chain.values(reward, self.question.gamma)[None]

    def _follow(self, moves: Moves) -> None:
        self.moves, self._probs = moves, moves.probs(self.model)
        self.chain = Chain.of_policy(self.model, self._probs)
        self._reward = np.einsum("sa,sa->s", self._probs, self.model.R)

    def _evidence(self) -> Counts:
        """Return how many logged rows each state's moves rest on."""
        return np.einsum("sa,sa->s", self.model.counts, self._probs > 0)

    def _thin_loops(self) -> Mask:
        most = min(TRAP_TRANSITIONS, (self.model.n_transitions - 1) // 2)
        evidence = self._evidence() * (self.chain.ending == 0)  # no weight marks a way out
        return small_closed_classes(self.chain.indptr, self.chain.columns, evidence, most)

    def _leave_endless_loops(self) -> None:
        """With gamma = 1, a loop that pays nothing is as good as an ending, and others diverge."""
        unpaid = Chain.of_policy(self.model, self._probs * (self._reward == 0)[:, None])
        self._follow(self.moves.stopping(unpaid.endless()))
        loop = self.chain.closed_classes() + 1
        self.loops = loop > 0
        if self.loops.any():
            is_sure = np.bincount(loop, self._evidence())[loop] > SURE_LOOP
            self._diverging = self.loops & (is_sure | (not self.question.seen_to_end))
            self._follow(self.moves.handing_over(self.loops))
            stuck = self.chain.closed_classes() >= 0
            self.unknown = self.unknown | stuck
            self._follow(self.moves.stopping(stuck))
