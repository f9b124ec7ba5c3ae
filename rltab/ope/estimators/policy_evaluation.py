"""A target policy's values and occupancies in a counted model: the direct method.

An action that the log never saw in a state goes on as logged. So does a loop that only seems
closed because it was seen so seldom. A state with no data is worth the log's mean value.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Floats, Indices, Mask, unsigned
from rltab.core.errors import InfiniteValueError
from rltab.core.jit import lean_kernel
from rltab.core.limits import check_dense
from rltab.core.policy import Policy
from rltab.ope.estimand import Estimand
from rltab.ope.estimators.weights import Tables
from rltab.ope.intervals.analytic import dot
from rltab.ope.pair_model import PairModel

BORROWED = 2  # degrees of freedom that each state's variance takes from the whole log's
SURE_LOOP = 30  # rows in a loop, none a way out: by the rule of three, under 10% of steps leave it


class Moves(NamedTuple):
    """The chance of each pair as the policy's `own` choice, and each state's `rest`, as logged."""

    own: Floats
    rest: Floats

    def chances(self, model: PairModel) -> Floats:
        return self.own + self.rest[model.pairs.state] * model.behaviour_policy


class Stage(NamedTuple):
    """One step up to the horizon, or all steps at once where there is none.

    `wanted` is the policy's chance of each pair, and `visits` are each state's, discounted.
    """

    wanted: Floats
    moves: Moves
    visits: Floats
    V: Floats
    V_next: Floats
    steps_left: int | None


class PolicyEvaluation:
    """The values of a policy: a `Policy`, a chance for each pair, or None for logged practice.

    With `trust`, only that part of each pair's chance is followed, and the rest goes on as logged.
    `V` has a row for each step up to the horizon, or else one row. `unknown` marks the states
    that are worth the log's mean value, and `loops` those in which, with gamma = 1, the model's
    rewards would add up for ever.
    """

    def __init__(
        self,
        model: PairModel,
        policy: Policy | Floats | None,
        estimand: Estimand,
        trust: Floats | None = None,
    ) -> None:
        self.model, self.policy, self.estimand = model, policy, estimand
        self.horizon = estimand.horizon if model.pairs.step is None else None
        self.unknown = model.unvisited
        self.loops = self._diverging = np.zeros(model.pairs.n_states, bool)
        self._followed = (model.seen if trust is None else trust) * model.live[model.pairs.state]
        self._is_plan = isinstance(policy, Policy) and policy.schedule is not None
        self._go_to(0)
        self.V = self._for_ever() if self.horizon is None else self._backwards(self.horizon)

    @property
    def value(self) -> float:
        return dot(self.model.start, self.V[0])

    def check_finite(self) -> None:
        """Refuse a policy that, as the log shows beyond doubt, can earn or pay for ever."""
        if not self._diverging.any():
            return
        if (reached := self._diverging & self.chain.reachable_from(self.model.start > 0)).any():
            state = self.model.labels[int(reached.argmax())]
            raise InfiniteValueError(
                "with gamma = 1 the policy's value is not finite: by the log it never ends from "
                f"state {state!r}; use a gamma below 1 or a horizon"
            )

    def stages(self, *, on_the_log: bool = False) -> Iterator[Stage]:
        """Yield each stage. With `on_the_log`, visits stop where the policy first leaves it."""
        model, gamma, V = self.model, self.estimand.gamma, self.V
        if self.horizon is None:
            chain = model.chain(self.moves.own) if on_the_log else self.chain
            visits = chain.visits(model.start, gamma) if len(chain.columns) else model.start
            visits = np.where(visits > 1e-13 * visits.max(), visits, 0.0)  # above rounding
            yield Stage(self._wanted, self.moves, visits, V[0], V[0], self.estimand.horizon)
            return
        visits, pairs = np.array(model.start), model.pairs
        for step in range(self.horizon):
            if self._is_plan:
                self._go_to(step)
            yield Stage(self._wanted, self.moves, visits, V[step], V[step + 1], len(V) - 1 - step)
            flow = gamma * visits[pairs.state] * (self.moves.own if on_the_log else self._chances)
            visits = np.zeros(len(visits))
            _flow_on(pairs.indptr, pairs.target, model.prob, flow, visits)

    def moves_at(self, step: int) -> Moves:
        """Return what is done at a step, which only a plan's moves depend on."""
        if self._is_plan and self.horizon is not None:
            self._go_to(step)
        return self.moves

    def at(self, stage: Stage) -> Stage:
        """Return this model's moves and values at a stage of another's, with that one's visits."""
        if self.horizon is None:
            return stage._replace(moves=self.moves, V=self.V[0], V_next=self.V[0])
        step = self.horizon - (stage.steps_left or 0)
        return stage._replace(moves=self.moves_at(step), V=self.V[step], V_next=self.V[step + 1])

    def action_values(self, V: Floats, V_next: Floats, trust: Floats | Mask) -> Floats:
        """Return each pair's Q as far as it is trusted, and for the rest its state's, as logged."""
        model, state = self.model, self.model.pairs.state
        Q = model.backup(V_next, self.estimand.gamma)
        as_logged = model.pairs.by_state(model.behaviour_policy * Q)[state]
        return np.where(self.unknown[state], V[state], as_logged + trust * (Q - as_logged))

    def tables(self, layers: int) -> Tables:
        """Return the policy's chances, Q and V for the first steps, to weight episodes with."""
        model, rows = self.model, []
        layers = 1 if self.horizon is None else min(layers, self.horizon)
        check_dense(layers * len(model.counts), "a Q for each step", "use method='model'")
        for step in range(layers):
            wanted = self._wanted_at(step)
            V, V_next = self.V[step], self.V[min(step + 1, len(self.V) - 1)]
            Q = self.action_values(V, V_next, self._followed)
            as_logged = np.where(self.unknown, V, model.pairs.by_state(model.behaviour_policy * Q))
            V = as_logged + model.pairs.by_state(wanted * (Q - as_logged[model.pairs.state]))
            rows.append((wanted, Q, V))
        return Tables.of(*map(np.array, zip(*rows, strict=True)))

    def _wanted_at(self, step: int) -> Floats:
        if isinstance(self.policy, Policy):
            return self.model.pairs.chances(self.policy, step)
        return np.zeros(len(self.model.counts)) if self.policy is None else self.policy

    def _go_to(self, step: int) -> None:
        model, self._wanted = self.model, self._wanted_at(step)
        own = self._wanted * self._followed
        rest = 1 - model.pairs.by_state(own)
        self.moves = Moves(own, rest * (model.live & (rest > 1e-12)))
        self._chances = self.moves.chances(model)

    def _mean_value(self, steps: int | None) -> Floats | float:
        value = self.model.mean_value(self.estimand.gamma, steps)
        if np.isfinite(value).all():
            return value
        return self.model.mean_value(1.0, self.estimand.longest)

    def _backwards(self, horizon: int) -> Floats:
        model, n_states = self.model, self.model.pairs.n_states
        check_dense((horizon + 1) * n_states, "a value for each step", "shorten the horizon")
        V = np.zeros((horizon + 1, n_states))
        for step in range(horizon - 1, -1, -1):
            if self._is_plan:
                self._go_to(step)
            Q = model.backup(V[step + 1], self.estimand.gamma)
            V[step] = model.pairs.by_state(self._chances * Q)
            V[step, self.unknown] = self._mean_value(horizon - step)
        return V

    def _for_ever(self) -> Floats:
        model, gamma = self.model, self.estimand.gamma
        self.chain = model.chain(self._chances)
        if self.policy is not None and (thin := model.thin_loops(self.chain, self._chances)).any():
            self._change(thin, rest=1.0)
        if gamma == 1 and self.chain.endless().any():
            self._leave_endless_loops()
        reward = np.where(self.unknown, self._mean_value(None), self._reward())
        return (self.chain.values(reward, gamma) if len(self.chain.columns) else reward)[None]

    def _reward(self) -> Floats:
        return self.model.pairs.by_state(self._chances * self.model.pair_reward)

    def _change(self, states: Mask, rest: float) -> None:
        """In some states go on as logged (`rest` 1), or stop (0)."""
        own = self.moves.own * ~states[self.model.pairs.state]
        self.moves = Moves(own, np.where(states, rest, self.moves.rest))
        self._chances = self.moves.chances(self.model)
        self.chain = self.model.chain(self._chances)

    def _leave_endless_loops(self) -> None:
        """With gamma = 1, a loop that pays nothing is as good as an ending, and others diverge."""
        model = self.model
        is_nil = np.abs(self._reward()) <= 1e-14 * np.abs(model.reward).max()  # but for rounding
        unpaid = model.chain(self._chances * is_nil[model.pairs.state])
        self._change(unpaid.endless(), rest=0.0)
        loop = self.chain.closed_classes() + 1
        self.loops = loop > 0
        if self.loops.any():
            is_sure = np.bincount(loop, model.evidence(self._chances))[loop] > SURE_LOOP
            self._diverging = self.loops & (is_sure | (not self.estimand.seen_to_end))
            self._change(self.loops, rest=1.0)
            stuck = self.chain.closed_classes() >= 0
            self.unknown = self.unknown | stuck
            self._change(stuck, rest=0.0)


def shrunken_evaluation(
    model: PairModel, policy: Policy, estimand: Estimand, trusted: Mask | bool = True
) -> PolicyEvaluation:
    """Evaluate a policy in the model whose pairs are shrunk toward their state's mean.

    A policy that was chosen in a model favours the pairs that were lucky there, so the model's own
    values and occupancies flatter it. Here a pair of n rows is trusted by n / (n + σ²/τ²), where
    σ² is the variance within its state's pairs, and τ² the variance between pairs beyond what σ²
    explains: Bühlmann's (1967) credibility. Pairs that are not `trusted` go on as logged.
    """
    plain, pairs, n = PolicyEvaluation(model, policy, estimand), model.pairs, model.effective
    Q, variances = model.moments(plain.V[min(1, len(plain.V) - 1)], estimand.gamma)
    advantage = Q - pairs.by_state(model.behaviour_policy * Q)[pairs.state]
    actions, within = pairs.by_state(model.seen), pairs.by_state(n * variances)
    repeats = pairs.by_state(n) - actions
    trust = np.zeros(len(n))
    if repeats.sum() > 0.5:
        noise = (within + BORROWED * within.sum() / repeats.sum()) / (repeats + BORROWED)
        between = dot(n, advantage**2) - dot(np.maximum(actions - 1, 0), noise)
        evidence = n * max(between, 0.0) / max(dot(n, 1 - model.behaviour_policy), 1)
        trust = np.divide(
            evidence, evidence + noise[pairs.state], 1.0 * model.seen, where=noise[pairs.state] > 0
        )
    return PolicyEvaluation(model, policy, estimand, trust * trusted)


@lean_kernel
def _flow_on(indptr: Indices, target: Indices, prob: Floats, flow: Floats, visits: Floats) -> None:
    for pair in range(flow.size):
        if flow[pair] > 0:
            for k in range(indptr[pair], indptr[pair + 1]):
                if target[k] < unsigned(visits.size):
                    visits[target[k]] += flow[pair] * prob[k]
