"""What a learner's run comes to."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rltab.core import checks
from rltab.core.arrays import Counts, Floats, Mask, frozen
from rltab.core.jit import lean_kernel
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.core.result import Tabular, counted, table
from rltab.envs.instances import TabularInstance
from rltab.online.acting import Actor, best, score, weigh_softly
from rltab.online.fourier import Basis, encode
from rltab.online.learner import Learner
from rltab.online.running import Run
from rltab.online.world import LENGTH, MEAN_RISK, RETURN

if TYPE_CHECKING:
    import pandas as pd

    from rltab.report.figures import Picture


@lean_kernel
def _weigh(actor: Actor, x: Any, chances: Floats) -> None:
    """Fill in the chances of the softmax, or else a 1 for the first greedy action."""
    score(actor, x)
    if actor.softmax:
        weigh_softly(actor, x)
        for action in range(actor.scores.size):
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


class LinearPolicy:
    """A policy for continuous states. `weights` is (actions, features)."""

    def __init__(self, actor: Actor, basis: Basis) -> None:
        self._actor, self._basis = actor, basis
        self.weights = frozen(actor.weights.view())

    def probs(self, state: ArrayLike) -> Floats:
        """Return each action's chance in a state."""
        numbers = checks.finite_floats("the state", state, self._basis.low.shape)
        n_actions, n_features = self.weights.shape
        actor = self._actor._replace(scores=np.empty(n_actions), chances=np.empty((1, n_actions)))
        basis = self._basis._replace(sines=np.empty_like(self._basis.sines))
        chances = np.zeros(n_actions)
        _weigh_state(actor, basis, numbers, np.empty(n_features), chances)
        return chances

    def __call__(self, state: ArrayLike) -> int:
        """Return the likeliest action in a state."""
        return int(self.probs(state).argmax())

    def __repr__(self) -> str:
        n_actions, n_features = self.weights.shape
        return f"LinearPolicy({counted(n_actions, 'action')}, {counted(n_features, 'feature')})"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Learned(Tabular):
    """`returns` and `lengths` have an entry for each episode of learning.

    `policy` is greedy, or the softmax. `final` is the mean return of further episodes with
    learning off and exploration still on. `tables` holds the learner's "Q", "V" or "risk", and
    a safe learner's `start_risk` has the mean and the least risk of the start's actions, in a
    row for each episode.
    """

    learner: Learner
    policy: Policy | LinearPolicy
    returns: Floats
    lengths: Counts
    final: float
    tables: Mapping[str, Floats]
    start_risk: Floats | None
    log: Log | None

    @property
    def lifetime(self) -> float:
        """The mean return of all the episodes of learning."""
        return float(self.returns.mean())

    @property
    def steps(self) -> int:
        return int(self.lengths.sum())

    def to_frame(self) -> pd.DataFrame:
        """Return the learning curve."""
        curve = {"episode": np.arange(len(self.returns)), "return": self.returns}
        risk = {}
        if self.start_risk is not None:
            risk = {"mean_risk": self.start_risk[:, 0], "least_risk": self.start_risk[:, 1]}
        return table(curve, {"steps": self.lengths}, risk)

    def plot(self, window: int | None = None) -> Picture:
        """Draw the moving mean and deviation of the returns, and any risk at the start."""
        from rltab.report.learning import plot_learning

        return plot_learning(self, window)

    def __repr__(self) -> str:
        return (
            f"Learned({self.learner}, {counted(len(self.returns), 'episode')}, "
            f"{counted(self.steps, 'step')}, lifetime return {self.lifetime:.6g}, "
            f"final {self.final:.6g})"
        )


def learned(
    running: Run, learner: Learner, curve: Floats, episodes: int, log: Log | None
) -> Learned:
    """Sum up a run that has learned, with `episodes` more in which it does not."""
    policy, named = _policy(running), running.agent.tables
    return Learned(
        learner=learner,
        policy=policy,
        returns=frozen(curve[:, RETURN].copy()),
        lengths=frozen(curve[:, LENGTH].astype(np.int64)),
        final=math.fsum(running.perform(episodes)) / episodes,
        tables={
            name: frozen(weights.ravel() if name == "V" else weights.view())
            for name, weights in named.items()
        },
        start_risk=frozen(curve[:, MEAN_RISK:].copy()) if "risk" in named else None,
        log=log,
    )


def _policy(running: Run) -> Policy | LinearPolicy:
    actor, rules = running.agent.actor, running.world.rules
    if not isinstance(running.instance, TabularInstance):
        return LinearPolicy(actor, rules.basis)
    model, chances = running.instance.model, np.zeros(actor.allowed.shape)
    _weigh_table(actor, chances)
    unseen: Mask = ~rules.acted_in[:-1] & ~model.terminal
    return Policy(
        actions=chances.argmax(axis=1).astype(np.int32),
        mixture=chances if actor.softmax else None,
        state_labels=model.state_labels,
        action_labels=model.action_labels,
        fallback=unseen,
        terminal=model.terminal,
    )
