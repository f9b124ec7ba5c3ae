"""The exact statistics of a policy's episodes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import ConvergenceError
from rltab.core.limits import MAX_EPISODE_STEPS
from rltab.core.mdp import MDP
from rltab.core.result import Tabular, table
from rltab.envs.grid.board import GOAL, HOLE
from rltab.envs.tabular.behaviour import cut_offs, model_of, policy_in
from rltab.planning.evaluation import occupancy

if TYPE_CHECKING:
    import pandas as pd

MOST_NAMED_ENDINGS = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PolicyStatistics(Tabular):
    """Means over episodes. `value` is discounted by `gamma`, and `mean_return` is not.

    The chances in `endings` sum to 1. If episodes may never end, the length is infinite; so is
    the return if rewards of one sign go on, and it is NaN if both signs do.
    """

    value: float
    mean_return: float
    mean_length: float
    endings: Mapping[str, float]
    gamma: float
    max_steps: int | None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain values."""
        return {**vars(self), "endings": dict(self.endings)}

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each statistic."""
        names = ["value", "mean return", "mean length", *(f"P({name})" for name in self.endings)]
        figures = [self.value, self.mean_return, self.mean_length, *self.endings.values()]
        return table({"statistic": names, "value": figures})

    def __repr__(self) -> str:
        endings = ", ".join(f"{name} {100 * chance:.4g}%" for name, chance in self.endings.items())
        return (
            f"PolicyStatistics(value {self.value:.6g} at gamma={self.gamma:g}, return "
            f"{self.mean_return:.6g}, {self.mean_length:.6g} steps, {endings})"
        )


def policy_statistics(
    env: Any, policy: Any = None, *, gamma: float = 0.99, max_steps: int | None = None
) -> PolicyStatistics:
    """Work out, with no sampling, what a policy's episodes in a model or environment are like.

    There is no step limit unless `max_steps` is given or the policy is a plan for a horizon.
    On a board an ending is a "goal" or a "hole". In another model it is named for the state
    arrived in, if there are few such. The rest is "time-out", "never", or "no data" where an
    estimated model cuts an episode off.
    """
    mdp, gamma = model_of(env), checks.check_gamma(gamma)
    aligned = policy_in(mdp, policy)
    if max_steps is not None:
        max_steps = checks.whole_number("max_steps", max_steps, least=1, most=MAX_EPISODE_STEPS)
    elif aligned.schedule is not None:
        max_steps = len(aligned.schedule)
    try:
        visits = occupancy(mdp, aligned, gamma=1.0, horizon=max_steps)
    except ConvergenceError:
        raise ConvergenceError(
            "this policy can get stuck for so long that its mean return cannot be worked out; "
            "give a step limit, such as max_steps=1000"
        ) from None
    discounted = visits if gamma == 1 else occupancy(mdp, aligned, gamma=gamma, horizon=max_steps)
    endings = _endings(mdp, getattr(getattr(env, "unwrapped", None), "board", None), visits)
    if max_steps is not None or np.isinf(visits).any():
        endings["time-out" if max_steps else "never"] = max(0.0, 1 - sum(endings.values()))
    return PolicyStatistics(
        value=_earned(mdp, discounted),
        mean_return=_earned(mdp, visits),
        mean_length=float(visits.sum() + mdp.start[mdp.terminal].sum()),
        endings=endings,
        gamma=gamma,
        max_steps=max_steps,
    )


def _earned(mdp: MDP, visits: Floats) -> float:
    paid = mdp.R != 0
    with np.errstate(invalid="ignore"):
        return float((visits[paid] * mdp.R[paid]).sum())


def _endings(mdp: MDP, board: Any, visits: Floats) -> dict[str, float]:
    n_states, outcomes, blind = mdp.n_states, mdp.outcomes, cut_offs(mdp)
    stops = np.concatenate((blind, np.ones(n_states + 1, bool)))
    last = np.flatnonzero(stops[outcomes.target])
    pair = outcomes.indptr.searchsorted(last.astype(np.uint32), "right") - 1
    last, pair = (part[~mdp.terminal[pair // mdp.n_actions]] for part in (last, pair))
    flow = np.bincount(
        outcomes.target[last], visits.ravel()[pair] * outcomes.prob[last], len(stops)
    )
    arrivals = flow[n_states + 1 :] + mdp.start * mdp.terminal
    can_end = np.bincount(outcomes.target[last], minlength=len(stops))[n_states:] > 0
    places = np.flatnonzero(can_end[1:] | (arrivals > 0))

    endings, unnamed = {}, flow[n_states]
    if board is not None and board.directions:
        for name, kind in (("goal", GOAL), ("hole", HOLE)):
            if (is_kind := board.kinds == kind).any():
                endings[name] = arrivals[is_kind].sum()
    elif len(places) <= MOST_NAMED_ENDINGS:
        endings = {f"state {mdp.state_labels[int(s)]!r}": arrivals[s] for s in places}
    else:
        unnamed += arrivals.sum()
    if can_end[0] or unnamed > 0:
        endings["end"] = unnamed
    if blind.any():
        endings["no data"] = flow[:n_states].sum() + mdp.start[blind].sum()
    return {name: min(float(chance), 1.0) for name, chance in endings.items()}
