"""From arrays to values, against the best method of QuantEcon, mdpsolver and Storm, to 1e-6."""

import gc
import time
from functools import cache, lru_cache, partial

import numpy as np
import pytest

import rltab
from bench import planning_peers as peers
from bench.conftest import warm_seconds
from bench.planning_models import TUNED, UNTUNED, of_model, savings
from rltab.core.threads import Workers, spans
from rltab.envs import models
from rltab.planning.operators import kernels
from rltab.planning.operators.problem import Problem
from rltab.planning.solvers.iterate import Iterate

SIZES = (16, 256, 10_000, 90_000, 1_000_000)
SIZED = {
    "sepsis": lambda _: models.sepsis()[0],
    "random": models.random_mdp,
    "grid": lambda n: models.grid((int(n**0.5),) * 2),
    "chain": models.chain,
    "queue": models.queue,
}
FAMILIES = TUNED | UNTUNED
PATIENCE = 5  # a peer's solve is stopped at this multiple of rltab's whole time, or at 0.3 s
LARGE = [pytest.mark.large]
CASES = [
    *((family, case, gamma) for family, (gamma, cases) in FAMILIES.items() for case in cases),
    *(
        pytest.param("sepsis", 716, gamma, marks=LARGE * (gamma != 0.99))
        for gamma in (0.9, 0.99, 0.999, 0.9999)
    ),
    *(
        pytest.param(family, n, gamma, marks=LARGE * (n > 10_000 or (n > 16 and gamma != 0.99)))
        for family in list(SIZED)[1:]
        for n in SIZES
        for gamma in ((0.99,) if n == SIZES[-1] else (0.9, 0.99, 0.9999))
    ),
    *((family, 10_000, None) for family in ("random", "queue")),
    *(
        (family, next(iter(TUNED[family][1])), None)
        for family in ("inventory", "lead time", "tandem", "car rental")
    ),
]


@lru_cache(1)
def arrays_of(family, case):
    return of_model(SIZED[family](case)) if family in SIZED else FAMILIES[family][1][case]()


def solver(gamma):
    return rltab.solve_average if gamma is None else partial(rltab.solve, gamma=gamma)


def certified(arrays, gamma, solution):
    """Return V* or the gain, and a bound on its error, from one SciPy backup (MacQueen, Odoni)."""
    V = solution.bias if gamma is None else solution.V
    first = np.searchsorted(arrays.state, np.arange(len(V)))
    change = np.maximum.reduceat(arrays.R + (gamma or 1) * (arrays.P @ V), first) - V
    low, high = np.array([change.min(), change.max()]) * (gamma / (1 - gamma) if gamma else 1)
    return (V + change if gamma else 0) + (low + high) / 2, (high - low) / 2


def own_methods(arrays, gamma):
    mdp = arrays.build()
    for name in ("modified_policy_iteration", "policy_iteration", "value_iteration"):
        solve = partial(getattr(rltab, name), gamma=gamma)
        solve(models.chain(200), gamma=0.5)  # compiles
        yield name, lambda: mdp, solve, lambda _, solution: solution.V


@cache
def raced(family, case, gamma, entrants):
    """Return the test of an answer, the timings of the right or stopped methods, and the rest."""
    arrays, solve = arrays_of(family, case), solver(gamma)
    truth, doubt = certified(arrays, gamma, solve(arrays.build()))
    assert doubt <= peers.TOL
    peers.warm_up()
    limit = max(0.3, PATIENCE * warm_seconds(lambda: solve(arrays.build()), bool, 0))

    def is_right(V):
        return np.abs(V - truth).max() <= peers.TOL + doubt

    timings, wrong = {}, []
    gc.disable()  # the peers' lists would make it slow for everyone
    for methods in entrants:
        for name, *method in methods(arrays, gamma):
            best = min([limit, *(run.total for run in timings.values() if run.V is not None)])
            run = peers.timed(*method, min(limit, 1.5 * best + 0.02), best)
            if run and (run.V is None or is_right(run.V)):
                timings[name] = run
            else:
                wrong.append(name)
    gc.enable()
    return is_right, timings, wrong


@pytest.mark.parametrize("job", ["build and solve", "solve alone", "own methods"])
@pytest.mark.parametrize(("family", "case", "gamma"), CASES)
def test_solve(race, family, case, gamma, job):
    is_own = job == "own methods"
    if is_own and (gamma is None or case == 16):
        pytest.skip("no named method applies, or all are one call")
    arrays, solve = arrays_of(family, case), solver(gamma)
    is_right, timings, wrong = raced(family, case, gamma, (own_methods,) if is_own else peers.PEERS)
    if case == 16:
        timings = {name: run for name, run in timings.items() if name.startswith("QuantEcon")}
    group = "16 states" if case == 16 else "untuned" if family in UNTUNED else "tuned"
    is_whole = job == "build and solve"

    def check(solution):
        assert is_right(solution.V)

    race(
        f"{job}, {group if gamma else 'average reward'}: {family}",
        f"{case}, gamma {gamma}" if gamma else str(case),
        (lambda: solve(arrays.build())) if is_whole else partial(solve, arrays.build()),
        {name: run.total if is_whole else run.solving for name, run in timings.items()},
        check,
        at_least=[name for name, run in timings.items() if run.V is None],
        note=f"(failed, or off by more than 1e-6: {', '.join(wrong)})" if wrong else "",
    )


@pytest.mark.parametrize(("family", "case"), [("savings", 2000), ("random", 2_000_000)])
def test_bandwidth(race, family, case):
    """A backup, against NumPy's threads reading as many bytes. A ratio of 1 is full speed."""
    mdp = savings(case, 5).build() if family == "savings" else models.random_mdp(case)
    problem, V = Problem.naive(mdp, 0.9), np.random.default_rng(0).random(mdp.n_states)
    iterate = Iterate(problem, workers := Workers(), time.monotonic)
    iterate.V[:] = V
    table = mdp.pairs.outcomes
    moved = sum(part.nbytes for part in (*table[:3], table.pair_reward, iterate.q, V, V))
    block, rest = (
        np.ones(moved // 8),
        (iterate.v, 0.0, 0.0, np.inf, iterate.q, iterate.policy, iterate.TV),
    )
    with workers:
        race(
            "backup, against reading its bytes",
            f"{family}, {moved / 1e6:.0f} MB",
            lambda: iterate.each_span(kernels.backup, *iterate.arguments, *rest),
            {"NumPy": lambda: workers.map(lambda s: block[slice(*s)].max(), spans(len(block), 16))},
            bool,
        )
