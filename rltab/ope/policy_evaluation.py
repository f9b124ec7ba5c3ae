"""The course that a policy takes through a counted model, and its values there.

An action that the log never saw in a state goes on as logged. So does a loop that only seems
closed because it was seen so seldom. A state with no data is worth the log's mean value.
"""

from collections.abc import Iterator

import numpy as np

from rltab.core.arrays import Floats, Mask
from rltab.core.errors import InfiniteValueError
from rltab.core.estimated import EstimatedMDP
from rltab.core.limits import check_dense
from rltab.core.policy import Policy
from rltab.ope.estimand import Estimand
from rltab.ope.intervals import dot
from rltab.planning.chain import Chain
from rltab.planning.operators.backup import target_means
from rltab.planning.operators.moves import Moves

SURE_LOOP = 30  # rows in a loop, none of them a way out


class PolicyEvaluation:
    """A policy's values in a model. A policy of None is logged practice itself.

    `V` has a row for each step up to the horizon, or else one row. `unknown` marks the states
    that are worth the log's mean value, and `loops` those in which, with gamma = 1, the model's
    rewards would add up for ever. There too the course goes on as logged.
    """

    def __init__(self, model: EstimatedMDP, policy: Policy | None, estimand: Estimand) -> None:
        self.model, self.policy, self.estimand = model, policy, estimand
        self.unknown = model.unvisited
        self.loops = self._diverging = np.zeros(model.n_states, bool)
        self._follow(Moves.of(model, None if policy is None else policy.probs))
        self.V = self._for_ever() if estimand.horizon is None else self._backwards(estimand.horizon)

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
            self._follow(Moves.of(self.model, self.policy.probs_at(step)))

    def Q_by_step(self, steps: int) -> Iterator[Floats]:
        """Yield finite action values for the first steps; just one table if there is no horizon."""
        model = self.model
        for step in range(min(steps, max(len(self.V) - 1, 1))):
            Q = target_means(model, self.V[min(step + 1, len(self.V) - 1)], self.estimand.gamma)
            Q = np.where(
                model.available, Q, np.einsum("sa,sa->s", model.behaviour_policy, Q)[:, None]
            )
            yield np.where(self.unknown[:, None], self.V[step, :, None], Q)

    def _mean_value(self, steps: int | None) -> float:
        value = self.model.mean_value(self.estimand.gamma, steps)
        return value if np.isfinite(value) else self.model.mean_value(1.0, self.estimand.longest)

    def _backwards(self, horizon: int) -> Floats:
        model = self.model
        check_dense((horizon + 1) * model.n_states, "a value for each step", "shorten the horizon")
        V = np.zeros((horizon + 1, model.n_states))
        for step in range(horizon - 1, -1, -1):
            self.go_to(step)
            V[step] = self._reward + self.estimand.gamma * self.chain.step(V[step + 1])
            V[step, self.unknown] = self._mean_value(horizon - step)
        return V

    def _for_ever(self) -> Floats:
        if self.policy is not None and (trapped := self._thin_loops()).any():
            self._follow(self.moves.handing_over(trapped))
        if self.estimand.gamma == 1 and self.chain.endless().any():
            self._leave_endless_loops()
        reward = np.where(self.unknown, self._mean_value(None), self._reward)
        return self.chain.values(reward, self.estimand.gamma)[None]

    def _follow(self, moves: Moves) -> None:
        self.moves = moves
        self.probs, self._reward, self._evidence = moves.blended(self.model)
        self.chain = Chain.of_policy(self.model, self.probs)

    def _thin_loops(self) -> Mask:
        evidence = self._evidence * (self.chain.ending == 0)  # no weight marks a way out
        return self.model.thin_loops(self.chain.indptr, self.chain.columns, evidence)

    def _leave_endless_loops(self) -> None:
        """With gamma = 1, a loop that pays nothing is as good as an ending, and others diverge."""
        unpaid = Chain.of_policy(self.model, self.probs * (self._reward == 0)[:, None])
        self._follow(self.moves.stopping(unpaid.endless()))
        loop = self.chain.closed_classes() + 1
        self.loops = loop > 0
        if self.loops.any():
            is_sure = np.bincount(loop, self._evidence)[loop] > SURE_LOOP
            self._diverging = self.loops & (is_sure | (not self.estimand.seen_to_end))
            self._follow(self.moves.handing_over(self.loops))
            stuck = self.chain.closed_classes() >= 0
            self.unknown = self.unknown | stuck
            self._follow(self.moves.stopping(stuck))
