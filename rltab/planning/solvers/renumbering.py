"""Renumbering a model that is laid out in space, but whose codes do not show it.

Codes that come from text labels or ids scatter a grid's neighbours. In breadth-first order
they are near again, which is what sweeps, factors and the processor's cache all rely on.

This search, and that for the distance to an ending at gamma = 1, are not SciPy's: at 90,000 states
those took 2 to 4 times as long, with the graph that they need built.
"""

import numpy as np

from rltab.core.arrays import Counts, Indices, Mask, frozen, signed
from rltab.core.estimated import EstimatedMDP
from rltab.core.jit import kernel
from rltab.core.labels import Labels
from rltab.core.outcomes import Outcomes, Pairs
from rltab.planning.linalg.locality import is_local
from rltab.planning.operators.problem import Problem

# A model is spatial if meeting this many states takes this many steps: a grid needs 22.
PROBE_STATES, PROBE_DEPTH = 1_000, 16


def renumbered(problem: Problem) -> tuple[Problem, Counts] | None:
    """Return a better-ordered problem and each old state's new code, if there is one."""
    mdp, n = problem.mdp, problem.mdp.n_states
    listed = mdp.pairs
    old = listed.outcomes
    if n < 2 * PROBE_STATES or is_local(listed.state_ptr, old.target, n):
        return None
    met = np.zeros(n, bool)
    if _breadth_first(listed.state_ptr, old.target, 0, met, PROBE_STATES)[1] < PROBE_DEPTH:
        return None
    # News spreads from the best reward, so sweeps should start there.
    best = np.where(old.indptr[1:] > old.indptr[:-1], old.pair_reward, -np.inf).argmax()
    root = int(listed.first.searchsorted(np.uint32(best), "right")) - 1
    met[:] = False
    order = _breadth_first(listed.state_ptr, old.target, root, met, n)[0]
    code = np.empty(n, np.int64)
    code[order] = np.arange(n)
    sizes = np.diff(listed.first)[order].astype(np.int64)
    first = np.append(0, np.cumsum(sizes))
    pairs = np.arange(listed.size) + np.repeat(listed.first[order] - first[:-1], sizes)
    indptr, source, target = _move_rows(old.indptr, old.target, pairs, code)
    if not is_local(indptr[first], target, n):
        return None
    by_pair = old.pair_reward[pairs], old.pair_ending[pairs], old.pair_noise[pairs]
    reward = old.reward[source] if len(old.reward) else old.reward
    table = Outcomes(indptr, target, old.prob[source], reward, *by_pair).freeze()
    action = listed.action[pairs] if len(listed.action) else listed.action
    model = type(mdp).trusting(
        pairs=Pairs(first.astype(np.uint32), action, table, mdp.n_actions),
        terminal=mdp.terminal[order],
        start=mdp.start[order],
        state_labels=Labels(mdp.state_labels.columns(order)),
        action_labels=mdp.action_labels,
        **{"counts": mdp.counts[order]} if isinstance(mdp, EstimatedMDP) else {},
    )
    ceiling = None if problem.ceiling is None else problem.ceiling[order]
    floor, pinned = problem.floor[order], frozen(problem.pinned[order])
    operator = problem.operator.reordered(pairs, source)
    return Problem(model, problem.gamma, floor, pinned, operator, problem.least_q, ceiling), code


@kernel
def _breadth_first(
    indptr: Indices, target: Indices, root: int, met: Mask, count: int
) -> tuple[Counts, int]:
    """Return `count` states in the order met, and the depth reached from one root.

    SciPy's `breadth_first_order` took 2 to 3 times as long at 90,000 states. Nor can it stop
    early, which makes the probe of a model that needs no renumbering 200 times quicker.
    """
    order = np.empty(count, np.int64)
    size = done = depth = level_stop = spare = 0
    while size < count:
        if done == size:  # nothing more can be reached, so start anew
            while met[root]:
                root, spare = spare, spare + 1
            order[size], met[root], depth = root, True, 0
            size += 1
        if done >= level_stop:
            depth, level_stop = depth + 1, size
        for k in range(indptr[order[done]], indptr[order[done] + 1]):
            if size < count and target[k] < met.size and not met[target[k]]:
                order[size], met[target[k]] = target[k], True
                size += 1
        done += 1
    return order, depth


@kernel
def _move_rows(
    indptr: Indices, target: Indices, pairs: Counts, code: Counts
) -> tuple[Indices, Indices, Indices]:
    """Return the new row bounds, each outcome's old place, and its new target."""
    new_indptr = np.zeros(indptr.size, np.uint32)
    source, new_target = np.empty(target.size, np.uint32), np.empty(target.size, np.uint32)
    size = 0
    for row in range(pairs.size):
        for k in range(indptr[pairs[row]], indptr[pairs[row] + 1]):
            arrival = signed(target[k])
            source[size] = k
            new_target[size] = code[arrival] if arrival < code.size else code.size
            size += 1
        new_indptr[row + 1] = size
    return new_indptr, source, new_target
