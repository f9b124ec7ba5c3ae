"""What each method does to V between one backup and the next.

`solve` evaluates a policy in the way that suits the model:

- Up to about 100 states: dense elimination, all inside one kernel.
- A chain that mixes quickly: threaded sweeps over a compact copy of the policy's rows, with the
  constant error removed. With long rows, actions that cannot catch up are skipped.
- Paths, trees and bands: sparse elimination, given up as soon as it fills in, and in-place sweeps
  over only the states whose successors changed.
- Grids: a few sweeps while the policy changes all over, then BiCGSTAB on incomplete factors, then
  SuperLU if an exact answer needs it.
- The rest, as are most counted models: the same, on Gauss-Seidel sweeps that take each state after
  its successors.

Where Q has one peak over many actions, most rounds climb from the action held. Each choice follows
from how the solve is going, and only a full backup ends it. A state that is never left is given its
value at once. The pessimistic, robust and soft backups are not linear, so they are followed by
their tangents, which is Newton's method.
"""

import math

from rltab.planning.solvers.iterate import Change, Iterate
from rltab.planning.solvers.wavefront import Wavefront, share_changing

ROUGH_BATCHES = 3  # of sweeps, in place of an evaluation
CLIMBS = 30  # rounds between full backups
FORCING = 0.1  # while the policy still changes, evaluate only until the residual falls by this


class ValueIteration:
    """V becomes its backup, TV."""

    name = "value iteration"
    solves = False  # whether it solves for the policy's value

    def advance(self, iterate: Iterate, change: Change, target: float) -> None:
        """Move V toward the solution; a residual below `target` would be enough."""
        iterate.V[:] = iterate.TV


class ModifiedPolicyIteration(ValueIteration):
    """V becomes TV, followed by a fixed number of the greedy policy's backups."""

    name = "modified policy iteration"

    def __init__(self, sweeps: int) -> None:
        self.sweeps = sweeps

    def advance(self, iterate: Iterate, change: Change, target: float) -> None:
        iterate.follow()
        V = iterate.TV
        for _ in range(self.sweeps):
            V = iterate.income + iterate.problem.gamma * iterate.chain.step(V)
        iterate.V[:] = V


class PolicyIteration(ValueIteration):
    """V becomes the greedy policy's exact value."""

    name = "policy iteration"
    solves = True

    def advance(self, iterate: Iterate, change: Change, target: float) -> None:
        iterate.evaluate()


class AdaptivePolicyIteration(ValueIteration):
    """Policy iteration that evaluates no more than it must, taking turns with in-place sweeps.

    Evaluation settles slow, global errors, but improves the policy only a step at a time.
    Sweeps carry an improvement a long way, but crawl where the chain mixes slowly.
    """

    name = "adaptive policy iteration"
    solves = True

    def __init__(self) -> None:
        self.evaluations = 0
        self.wavefront: Wavefront | None = None
        self.has_just_spread = self.has_crossed = self.is_stuck = False
        self.stalls, self.rough_residual = 0, math.inf
        self.effort = 1.0  # grows for as long as sweeps do not settle

    def advance(self, iterate: Iterate, change: Change, target: float) -> None:
        threshold = max(target, iterate.margin)
        # With gamma = 1, doubt means that rounding has made false loops, which sweeps would feed.
        may_spread = not self.has_just_spread and iterate.doubt == 1
        self.has_just_spread = False
        if may_spread and self.is_stuck:
            self._cross(iterate, threshold)
        elif may_spread and self._is_spreading(iterate, change, threshold):
            self._spread(iterate, threshold, 3)
        else:
            self._evaluate(iterate, change, target, threshold)
            if not (self.has_just_spread or self.is_stuck) and iterate.climbing_pays():
                self._climb(iterate, target, threshold)

    def _climb(self, iterate: Iterate, target: float, threshold: float) -> None:
        """Go on improving and evaluating without full backups, until the policy settles."""
        for _ in range(CLIMBS):
            change = iterate.climb()
            if iterate.residual(change) <= threshold:
                break
            iterate.tick()
            self._evaluate(iterate, change, target, threshold)
            if self.has_just_spread or self.is_stuck or not change.switches:
                break
        else:
            return
        self.evaluations = 1  # it has settled, so these rounds are no sign that news is slow

    def _is_spreading(self, iterate: Iterate, change: Change, threshold: float) -> bool:
        """Tell whether news seems to be travelling from a few states."""
        if change.switches and self.evaluations >= (12 if iterate.solver.mixes else 3):
            return True
        is_news = change.switches or not self.evaluations
        return bool(
            iterate.solver.is_local and is_news and share_changing(iterate, threshold) < 0.25
        )

    def _evaluate(self, iterate: Iterate, change: Change, target: float, threshold: float) -> None:
        iterate.follow()
        problem, solver, V, income = iterate.problem, iterate.solver, iterate.V, iterate.income
        self.evaluations += 1
        if change.switches or not problem.is_linear or self.evaluations == 1:
            residual = iterate.residual(change)
            # With the policy settled, only the tangent is off, and by the residual squared.
            forcing = change.switches / len(V) or residual / (iterate.scale or 1.0)
            target = max(target, residual * min(forcing, FORCING))
        if problem.gamma == 1:  # an overshoot could pass for a loop that gains
            target = 0.0
        if not solver.quickly(income, V, target, iterate.TV):
            if self._rough_values_serve(iterate, change):
                solver.sweep(income, V, iterate.TV, ROUGH_BATCHES)
                self.evaluations = 1
                return
            if solver.is_local and not self.has_crossed:
                self._cross(iterate, threshold)
                return
            steps = None if problem.gamma == 1 else int(self.effort * (30 + math.sqrt(len(V)) / 4))
            if not solver.by_krylov(income, V, target, steps):
                self.is_stuck = True
                return
        # Newton steps on the operator alone: with enough of them, the policies cannot cycle.
        for _ in range(0 if problem.is_linear else self.evaluations // 8):
            iterate.confine()
            iterate.evaluate(target)

    def _rough_values_serve(self, iterate: Iterate, change: Change) -> bool:
        """Tell whether a few sweeps of the policy will do, as in modified policy iteration.

        They do while the policy is changing all over the model and the residual keeps falling.
        """
        if self.wavefront or not iterate.solver.is_local or iterate.problem.gamma == 1:
            return False
        residual = iterate.residual(change)
        self.stalls += residual > 0.9 * self.rough_residual
        self.rough_residual = residual
        is_settling = change.switches <= len(iterate.V) / 1000
        self.has_crossed |= is_settling and self.stalls < 4  # no news is left to carry
        return self.stalls < 4 and not is_settling

    def _cross(self, iterate: Iterate, threshold: float) -> None:
        """Sweep for about as long as news takes to cross a square grid."""
        self.has_crossed, self.is_stuck = True, False
        self._spread(iterate, threshold, 15 + math.sqrt(len(iterate.V)) / 4)

    def _spread(self, iterate: Iterate, threshold: float, budget: float) -> None:
        self.wavefront = self.wavefront or Wavefront(iterate)
        self.has_just_spread = True
        if not self.wavefront.spread(threshold, budget * self.effort):
            self.effort *= 1.25
