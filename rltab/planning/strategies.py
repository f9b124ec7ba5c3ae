"""What each method does to V between one backup and the next."""

from rltab.planning.iterate import Change, Iterate
from rltab.planning.wavefront import Wavefront

FORCING = 0.03  # while the policy still changes, evaluate only until the residual falls by this


class ValueIteration:
    name = "value iteration"
    evaluates = False  # whether it needs the policy's chain
    solves = False  # whether it solves for the policy's value

    def advance(self, iterate: Iterate, change: Change, target: float) -> None:
        """Move V toward the solution; a residual below `target` would be enough."""
        iterate.V[:] = iterate.TV


class ModifiedPolicyIteration(ValueIteration):
    name = "modified policy iteration"
    evaluates = True

    def __init__(self, sweeps: int) -> None:
        self.sweeps = sweeps

    def advance(self, iterate: Iterate, change: Change, target: float) -> None:
        V = iterate.TV
        for _ in range(self.sweeps):
            V = iterate.income + iterate.problem.gamma * iterate.chain.step(V)
        iterate.V[:] = V


class PolicyIteration(ValueIteration):
    name = "policy iteration"
    evaluates = solves = True

    def advance(self, iterate: Iterate, change: Change, target: float) -> None:
        iterate.solver.solve(iterate.income, iterate.V)


class Adaptive(ValueIteration):
    """Policy iteration that evaluates no more than it must, helped by in-place sweeps."""

    name = "adaptive policy iteration"
    evaluates = solves = True

    def __init__(self) -> None:
        self.rounds = 0
        self.budget = 8.0  # in whole sweeps; it grows for as long as it is not enough
        self.wavefront: Wavefront | None = None

    def advance(self, iterate: Iterate, change: Change, target: float) -> None:
        self.rounds += 1
        problem, solver, V, income = iterate.problem, iterate.solver, iterate.V, iterate.income
        rough = target
        if change.switches or problem.is_penalised or self.rounds == 1:
            spread = change.size if iterate.most_ending else change.high - change.low
            rough = max(target, spread * FORCING)
        if problem.gamma == 1:  # an overshoot could pass for a loop that gains
            rough = 0.0
        V[:] = iterate.TV
        if solver.by_sweeps(income, V, rough) or solver.by_elimination(income, V):
            self._refine_tangent(iterate, rough)
            if change.switches and self.rounds > (12 if solver.mixes else 3):
                self._spread(iterate, target, 2)
        elif problem.gamma == 1:
            solver.by_krylov(income, V, rough)
            self._refine_tangent(iterate, rough)
            if change.switches and iterate.doubt == 1:
                self._spread(iterate, target, self.budget)
                self.budget *= 1.5
        else:
            solver.by_krylov(income, V, rough, budget=int(self.budget / 2))
            self._spread(iterate, target, self.budget)
            self.budget *= 1.5

    def _refine_tangent(self, iterate: Iterate, target: float) -> None:
        """Newton steps on the penalty alone. With enough of them, the policies cannot cycle."""
        for _ in range(self.rounds // 8 if iterate.problem.is_penalised else 0):
            iterate.confine()
            iterate.follow()
            iterate.solver.solve(iterate.income, iterate.V, target)

    def _spread(self, iterate: Iterate, target: float, budget: float) -> bool:
        self.wavefront = self.wavefront or Wavefront(iterate.problem)
        iterate.confine()
        threshold = max(target, iterate.margin)
        return self.wavefront.spread(
            iterate.v, iterate.policy, threshold, iterate.margin, budget, iterate.tick
        )
