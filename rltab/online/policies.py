"""The policy that a learner's weights come to: greedy, or the softmax."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import InputError
from rltab.core.jit import lean_kernel
from rltab.core.policy import Policy
from rltab.core.result import counted
from rltab.envs.instances import ContinuousStates
from rltab.online.acting import Actor, best, score, softmax_chances
from rltab.online.fourier import Basis, Fourier, encode
from rltab.online.learner import Learner
from rltab.online.running import Run


@lean_kernel
def _weigh(actor: Actor, x: Any, chances: Floats) -> None:
    """Fill in the chances of the softmax, or else a 1 for the first greedy action."""
    score(actor, x)
    if actor.softmax:
        softmax_chances(actor, x)
        for action in range(chances.size):
            chances[action] = actor.chances[0, action]
    else:
        chances[best(actor, x)[0]] = 1.0


@lean_kernel
def _weigh_table(actor: Actor, chances: Floats) -> None:
    for state in range(len(chances)):
        _weigh(actor, state, chances[state])


@lean_kernel
def _weigh_state(actor: Actor, basis: Basis, state: Floats, x: Floats, chances: Floats) -> None:
    encode(basis, state, x)
    _weigh(actor, x, chances)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearPolicy:
    """A policy for continuous states. `weights` is (actions, features), over `low` to `high`."""

    weights: Floats
    basis: Fourier
    low: Floats
    high: Floats
    softmax: bool
    logit_limit: float = math.inf

    def __post_init__(self) -> None:
        shape = len(self.weights), self.basis.size(len(self.low))
        vars(self)["weights"] = checks.finite_floats("weights", self.weights, shape)
        if not (shape[0] and self.low.shape == self.high.shape and (self.low < self.high).all()):
            raise InputError("a policy needs an action, and each of low must be below high")
        self.weights.setflags(write=False)

    def probs(self, state: ArrayLike) -> Floats:
        """Return each action's chance in a state."""
        if np.asarray(state).dtype.kind in "US":
            raise InputError(
                f"a LinearPolicy acts on numbers, and {state!r} is a label. It cannot be judged "
                "on a binned log; step the environment with it instead"
            )
        numbers = checks.finite_floats("the state", np.ravel(state), self.low.shape)
        n_actions, n_features = self.weights.shape
        actor = Actor(
            self.weights, np.ones((1, n_actions), bool), np.empty(n_actions),
            np.empty((1, n_actions)), self.softmax, logit_limit=self.logit_limit,
        )  # fmt: skip
        basis, chances = self.basis.over(self.low, self.high), np.zeros(n_actions)
        _weigh_state(actor, basis, numbers, np.empty(n_features), chances)
        return chances

    def __call__(self, state: ArrayLike) -> int:
        """Return the likeliest action in a state."""
        return int(self.probs(state).argmax())

    def __repr__(self) -> str:
        n_actions, n_features = self.weights.shape
        return f"LinearPolicy({counted(n_actions, 'action')}, {counted(n_features, 'feature')})"


def policy_of(running: Run, learner: Learner) -> Policy | LinearPolicy:
    """Return the policy of a run's weights: a table, or a `LinearPolicy` for continuous states."""
    actor, instance = running.agent.actor, running.instance
    if isinstance(instance, ContinuousStates):
        return LinearPolicy(
            weights=actor.weights,
            basis=learner.basis,
            low=instance.dynamics.low,
            high=instance.dynamics.high,
            softmax=actor.softmax,
            logit_limit=actor.logit_limit,
        )
    model, chances = instance.model, np.zeros(actor.allowed.shape)
    _weigh_table(actor, chances)
    return Policy(
        actions=chances.argmax(axis=1).astype(np.int32),
        mixture=chances if actor.softmax else None,
        state_labels=model.state_labels,
        action_labels=model.action_labels,
        fallback=~running.world.rules.acted_in[:-1] & ~model.terminal,
        terminal=model.terminal,
    )
