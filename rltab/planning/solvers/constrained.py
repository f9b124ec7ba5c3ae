"""The best policy within budgets, by the linear programme over occupancies.

See Altman, Constrained Markov Decision Processes (1999), chapter 3.
"""

from collections.abc import Mapping, Sized
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rltab.core import checks
from rltab.core.arrays import Floats, frozen
from rltab.core.errors import ConvergenceError, InfiniteValueError, InputError
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.solution import ConstrainedSolution
from rltab.planning.evaluation import evaluate_policy, occupancy
from rltab.planning.operators.problem import Problem, as_model
from rltab.planning.solvers.fixed_point import Accuracy, fixed_point
from rltab.planning.solvers.strategies import AdaptivePolicyIteration

TOLERANCES = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}


class Occupancy(NamedTuple):
    """Each pair's expected discounted visits, and the reward that a unit of each budget buys."""

    visits: Floats
    prices: Floats


def best_occupancy(
    state: NDArray[Any],
    P: Any,
    reward: Floats,
    costs: Floats,
    budgets: Floats,
    start: Floats,
    gamma: float,
) -> Occupancy:
    """Maximise reward·d over d ≥ 0, with costs·d ≤ budgets and Σ_a d(s, a) = start + gamma·Pᵀ·d.

    The model has L pairs: `state` (L,) is each one's state, `P` is sparse (L, S) with missing mass
    an ending, and `costs` is (K, L). A state with no pair ends the episode. For a horizon, make the
    step part of the state. The policy is π(a | s) ∝ d(s, a).
    """
    from scipy.optimize import linprog
    from scipy.sparse import csr_array

    own = csr_array((np.ones(len(state)), (np.arange(len(state)), state)), P.shape)
    acts = np.flatnonzero(np.bincount(state, minlength=len(start)))
    flow = csr_array((own - gamma * P).T)[acts]
    # The tolerances are absolute, so each row is brought to a size of 1.
    size = np.abs(reward).max(initial=0) or 1.0
    sizes = np.where(costs.any(axis=1), np.abs(costs).max(axis=1, initial=0), 1.0)
    programme = partial(linprog, A_eq=flow, b_eq=start[acts], options=TOLERANCES)
    found = programme(-reward / size, A_ub=costs / sizes[:, None], b_ub=budgets / sizes)
    if found.status == 0:
        prices = np.maximum(-found.ineqlin.marginals, 0.0) * size / sizes
        return Occupancy(np.maximum(found.x, 0.0), prices)
    if found.status == 2:
        alone = [programme(cost / unit) for cost, unit in zip(costs, sizes, strict=True)]
        if all(run.status == 0 for run in alone):
            least = ", ".join(f"{run.fun * u:.6g}" for run, u in zip(alone, sizes, strict=True))
            raise InputError(
                f"no policy keeps within a budget of {', '.join(f'{b:g}' for b in budgets)}; the "
                f"least that can be spent is {least}{', each alone' * (len(alone) > 1)}"
            )
    if found.status in (2, 3) and gamma == 1:
        raise InfiniteValueError(
            "with gamma = 1 the totals are not finite, since episodes need not end; use a gamma "
            "below 1"
        )
    raise ConvergenceError(f"the linear programme failed: {found.message}")


def solve_constrained(
    mdp: MDP | Log, *, cost: Any, budget: ArrayLike, gamma: float = 0.99
) -> ConstrainedSolution:
    """Return the best policy from the start whose expected discounted `cost` is within `budget`.

    `cost` is an (S, A) array, or a mapping from actions to what each uses (others use 0). For
    several constraints give a list of costs and a list of budgets. The policy may be random in as
    many states as there are constraints. Where it never goes, it is greedy for the reward less the
    costs at their `prices`.

    `V` and `Q` are the policy's own. `error_bound` also bounds how much more any policy within the
    budgets could earn from the start, by weak duality.
    """
    gamma, model = checks.check_gamma(gamma), as_model(mdp)
    given = np.atleast_1d(checks.numeric("budget", budget))
    budgets = checks.finite_floats("budget", given, (max(len(given), 1),))
    listed: Any = [cost] if np.ndim(budget) == 0 else cost
    if isinstance(listed, Mapping) or not isinstance(listed, Sized) or len(listed) != len(budgets):
        raise InputError(f"with {len(budgets)} budgets in a list, cost must list as many costs")
    tables = np.array([_cost_table(model, each) for each in cast(Any, listed)])
    problem = Problem.naive(model, gamma).tabulated()
    is_live = model.available & ~problem.pinned[:, None]
    if not len(rows := np.flatnonzero(is_live)):
        raise InputError("every state is terminal, so there is nothing to choose")
    P, costs = model.P[rows], tables.reshape(len(tables), -1)
    reward = model.R.ravel()[rows] + gamma * (P @ np.where(problem.pinned, problem.floor, 0.0))
    state = rows // model.n_actions
    found = best_occupancy(state, P, reward, costs[:, rows], budgets, model.start, gamma)

    priced = problem.less((found.prices @ costs) * is_live.ravel())
    dual = fixed_point(priced, AdaptivePolicyIteration(), Accuracy(1e-9))
    chances = np.zeros(is_live.shape)
    chances[is_live] = found.visits
    unused = np.flatnonzero(chances.sum(axis=1) <= 1e-13)
    chances[unused] = 0.0
    chances[unused, dual.policy.actions[unused]] = 1.0
    chances /= chances.sum(axis=1, keepdims=True)
    policy = replace(dual.policy, actions=chances.argmax(axis=1).astype(np.int32), mixture=chances)

    V, visits = evaluate_policy(model, policy, gamma=gamma), occupancy(model, policy, gamma=gamma)
    spent, gross = (
        np.array([t[t != 0] @ visits[t != 0] for t in x]) for x in (tables, abs(tables))
    )
    if not (spent <= budgets + 1e-6 * (gross + np.abs(tables).max(axis=(1, 2)))).all():
        raise ConvergenceError("the programme's policy overspends by more than rounding")
    gap = abs(float(model.start @ (dual.V - V) + found.prices @ budgets))
    if gap > 1e-4 * (np.abs(V).max() + np.abs(reward).max()):
        raise ConvergenceError(
            f"the programme's policy may fall {gap:.3g} short of the best; use a smaller gamma"
        )
    return ConstrainedSolution(
        policy=policy, V=frozen(V), start=model.start, method="linear programming", gamma=gamma,
        iterations=1, error_bound=gap + dual.error_bound, objective=model.objective,
        compute_Q=partial(problem.action_values, V), budgets=tuple(budgets.tolist()),
        spent=tuple(spent.tolist()), prices=tuple(found.prices.tolist()),
    )  # fmt: skip


def _cost_table(model: MDP, cost: Any) -> Floats:
    """Return a cost as (S, A), with 0 for the pairs that cannot be taken."""
    usable = model.available & ~model.terminal[:, None]
    if isinstance(cost, Mapping):
        amounts = np.zeros(model.n_actions)
        for action, amount in cost.items():
            amounts[model.action_labels.code(action)] = checks.number("each cost", amount)
        return np.asarray(amounts * usable)
    given = checks.numeric("cost", cost, usable.shape)
    return checks.finite_floats("cost", np.where(usable, given, 0), usable.shape)
