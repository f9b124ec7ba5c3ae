"""Action values and propensities over an episode's steps, learned from one fold of a log."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.jit import lean_kernel
from rltab.ope.nuisance.design import Bytes
from rltab.ope.nuisance.models import Examples

MOST_STAGES = 5  # steps that get a model each. Longer episodes share one, which sees the step.
ROUNDS, TRACE = 5, 0.6  # of fitted Q iteration, and the λ of its targets

Fitter = Callable[[Examples, Floats], Any]  # returns a model with `predict(codes)`


class Episodes(NamedTuple):
    """Whole episodes, in order, as the models see them.

    `onward` is what the next row's return counts for: γ over the chance of not being cut off, or 0
    on an episode's last row. `stage` is the step, or 0 throughout if episodes are long.
    """

    rows: Examples
    reward: Floats
    onward: Floats
    stage: Codes

    def take(self, rows: Mask | Counts | slice) -> Episodes:
        return Episodes(
            self.rows.take(rows), self.reward[rows], self.onward[rows], self.stage[rows]
        )

    def returns(self, Q: Floats | None = None, trace: float = 1.0) -> Floats:
        """Return each row's logged return, or given Q an estimate of it under the best play:

            G = r + γ·[max Q(s′, ·) + λ·(G′ − Q(s′, a′))]

        This is Q*(λ) of Harutyunyan and others (ALT 2016). With λ = 1 it adds each later regret to
        the logged return, which needs no Markov state.
        """
        bonus, returns = np.zeros((2, len(self.reward)))
        if Q is not None:
            bonus = Q.max(axis=1) - trace * Q[np.arange(len(Q)), self.rows.action].astype(float)
        _walk_back(self.reward, self.onward, bonus, trace, returns)
        return returns


class ByStage(NamedTuple):
    """A model for each stage; None where the fold has no row, which then predicts 0."""

    models: Sequence[Any]
    n_actions: int

    def predict(self, codes: Bytes, stage: Codes) -> Floats:
        if len(self.models) == 1 and self.models[0] is not None:
            return self.models[0].predict(codes)
        values = np.zeros((len(stage), self.n_actions))
        for number, model in enumerate(self.models):
            if model is not None and (rows := stage == number).any():
                values[rows] = model.predict(codes[:, rows])
        return values


class Values(NamedTuple):
    """Q under the best play, to learn from, and the Q that steadies estimates, if it is another."""

    best: ByStage
    logged: ByStage | None = None


def by_stage(fit: Callable[[Examples], Any], fold: Episodes, sizes: tuple[int, int]) -> ByStage:
    """Fit a model to each stage's rows. `sizes` are the numbers of stages and actions."""
    stages = (fold.stage == number for number in range(sizes[0]))
    return ByStage([fit(fold.rows.take(rows)) if rows.any() else None for rows in stages], sizes[1])


def backward_values(fit: Fitter, fold: Episodes, sizes: tuple[int, int]) -> Values:
    """Learn each stage's Q from the last to the first (Murphy, JMLR 6, 2005)."""
    Q, models = np.zeros((len(fold.stage), sizes[1])), [None] * sizes[0]
    for number in reversed(range(sizes[0])):
        if (rows := fold.stage == number).any():
            examples = fold.rows.take(rows)
            model = models[number] = fit(examples, fold.returns(Q)[rows])
            if number:
                Q[rows] = _among_taken(model.predict(examples.codes), examples.action)
    return Values(ByStage(models, sizes[1]))


def iterated_values(fit: Fitter, fold: Episodes, sizes: tuple[int, int]) -> Values:
    """Learn one Q for all steps by fitted Q iteration (Ernst and others, JMLR 6, 2005).

    It starts from logged practice's Q, and its traces carry a reward back several steps a round.
    """
    if not len(fold.stage):
        return Values(*[ByStage([None], sizes[1])] * 2)
    first = model = fit(fold.rows, fold.returns())
    for _ in range(ROUNDS - 1):
        Q = _among_taken(model.predict(fold.rows.codes), fold.rows.action)
        model = fit(fold.rows, fold.returns(Q, TRACE))
    return Values(ByStage([model], sizes[1]), ByStage([first], sizes[1]))


def _among_taken(Q: Floats, action: Codes) -> Floats:
    """Keep an action that these rows never take from being the best."""
    taken = np.bincount(action, minlength=Q.shape[1]) > 0
    return np.where(taken, Q, Q.min(axis=1, keepdims=True))


@lean_kernel
def _walk_back(
    reward: Floats, onward: Floats, bonus: Floats, trace: float, returns: Floats
) -> None:
    later = 0.0
    for row in range(reward.size - 1, -1, -1):
        returns[row] = reward[row] + onward[row] * later
        later = bonus[row] + trace * returns[row]
