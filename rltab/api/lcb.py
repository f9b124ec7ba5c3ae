"""The public `lcb_vi`, which chooses cb unless it is given."""

from collections.abc import Iterable
from functools import partial

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.solution import Solution
from rltab.planning.solvers.own_penalty import OwnPenalty
from rltab.planning.solvers.penalty import Range
from rltab.planning.solvers.pessimistic import lcb_path


def lcb_vi(
    mdp: MDP | Log,
    *,
    gamma: float = 0.99,
    cb: float | str = "auto",
    delta: float = 0.05,
    tol: float = 1e-6,
    horizon: int | None = None,
    penalty: str | OwnPenalty = "scaled",
    value_range: Range | None = None,
    reward_range: Range | None = None,
    grid: Iterable[float] | None = None,
    scorer: str = "model",
    folds: int = 2,
    seed: int = 0,
) -> Solution:
    """Solve Q = max(mean(y) - b, V_min), where y = r + gamma·V(s') over a pair's n samples.

        b = min(max(sqrt(cb·L·Var(y) / n), 2·cb·L·H / n), H)

    Here H = V_max - V_min and L = log(N / delta). `penalty="paper"` is instead the formula of
    Li, Shi, Chen, Chi and Wei (Annals of Statistics 52(1), 2024), for rewards in [0, 1].

    A `penalty` of your own is b as an (S, A) array, or a function that gives b from the arrays of
    n and Var(y) of the pairs that were seen. It is used as it is, or times cb if that is a number.

    With cb="auto", each cb of the `grid` is cross-validated by episode, and the result's `curve`
    holds the scores. `scorer` is "model" (the held-out model) or "dr" (doubly robust).

    A penalty function is held fixed for a whole solve, and brought up to date until it no longer
    moves. Nothing ensures that it settles, or in only one place, and `error_bound` is for the
    penalty as last held.

    `value_range` is (V_min, V_max). By default it is the range of the logged returns-to-go where
    episodes end, and otherwise the reward range / (1 - gamma). Either is widened to hold every y
    under the naive values, which keeps the backup a contraction. With a horizon each step has the
    range of the steps left. A stored model has no returns-to-go, so there the widening alone gives
    the range.
    """
    path = partial(
        lcb_path, gamma=gamma, delta=delta, tol=tol, horizon=horizon, penalty=penalty,
        value_range=value_range, reward_range=reward_range,
    )  # fmt: skip
    if isinstance(cb, str) and cb == "auto" and not isinstance(penalty, str):
        cb = 1.0
    if not isinstance(cb, str):
        return path(mdp, [cb])[0].about(mdp)
    if cb != "auto":
        raise InputError(f"cb must be 'auto' or a number of at least 0, got {cb!r}")
    if not isinstance(log := getattr(mdp, "log", mdp), Log):
        path(mdp, [])  # refuses what is no counted model
        raise InputError("cb='auto' needs the log, which this model lacks; give it, or a cb")

    from rltab.offline.learners.pessimistic import CB_GRID, SCORERS, choose_cb
    from rltab.offline.learners.score_curve import TunedSolution
    from rltab.ope.estimand import Estimand

    cbs = CB_GRID if grid is None else _checked_grid(grid)
    checks.check_choice("scorer", scorer, SCORERS)
    seed, folds = checks.whole_number("seed", seed), checks.whole_number("folds", folds, least=2)
    estimand = Estimand.about(
        log, gamma=gamma, horizon=horizon, delta=delta, reward_range=reward_range,
        value_range=value_range,
    )  # fmt: skip
    cb, curve = choose_cb(log, estimand, path=path, cbs=cbs, scorer=scorer, folds=folds, seed=seed)
    return TunedSolution.of(path(mdp, [cb])[0].about(mdp), curve)


def _checked_grid(grid: Iterable[float]) -> tuple[float, ...]:
    if not isinstance(grid, Iterable) or not (given := list(grid)):
        raise InputError(f"grid must list at least one cb, got {grid!r}")
    return tuple(sorted({checks.number("each cb of the grid", cb, 0) for cb in given}))
