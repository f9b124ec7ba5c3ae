"""`solve` against the fastest method of QuantEcon and of mdpsolver, at an error of 1e-6."""

import time
from functools import lru_cache

import numpy as np
import pytest

import rltab
from bench import planning_peers as peers
from rltab.envs import models

SIZES = (16, 256, 10_000, 90_000, 1_000_000)
FAMILIES = {
    "sepsis": lambda _: models.sepsis()[0],
    "random": models.random_mdp,
    "grid": lambda n: models.grid((int(n**0.5),) * 2),
    "chain": models.chain,
    "queue": models.queue,
}
CASES = [("sepsis", 716, gamma) for gamma in (0.9, 0.99, 0.999, 0.9999)] + [
    (family, n, gamma)
    for family in list(FAMILIES)[1:]
    for n in SIZES
    for gamma in (0.9, 0.99, 0.9999)[n == SIZES[-1] :]
]
PATIENCE = 5  # a peer is stopped at this multiple of rltab's time, though not before a second


@lru_cache(1)
def model(family, n):
    mdp = FAMILIES[family](n)
    return mdp, *peers.closed(mdp)


def certified(P, R, gamma, V):
    """Return V* and a bound on its error, from one SciPy backup of V and MacQueen's bounds."""
    V = np.pad(V, (0, len(R) - len(V)))
    backed_up = (R + gamma * (P @ V).reshape(R.shape)).max(axis=1)
    low, high = np.array([(backed_up - V).min(), (backed_up - V).max()]) * gamma / (1 - gamma)
    return backed_up + (low + high) / 2, (high - low) / 2


@pytest.mark.parametrize(("family", "n", "gamma"), CASES)
@pytest.mark.large(n=SIZES[-2:], gamma=(0.9, 0.999, 0.9999))
def test_solve(race, family, n, gamma):
    mdp, P, R = model(family, n)
    rltab.solve(mdp, gamma=0.5)  # compiles
    peers.warm_up()
    started = time.perf_counter()
    found = rltab.solve(mdp, gamma=gamma)
    limit = max(1.0, PATIENCE * (time.perf_counter() - started))
    truth, doubt = certified(P, R, gamma, found.V)
    assert doubt <= peers.TOL

    def is_right(V):
        return np.abs(V - truth[: len(V)]).max() <= peers.TOL + doubt

    times, stopped, wrong = {}, [], []
    for methods in (peers.quantecon_methods, peers.mdpsolver_methods):
        for name, prepare in methods(P, R, gamma):
            allowed = min([limit, *(1.2 * times[k] + 0.05 for k in times if k not in stopped)])
            if (run := peers.timed(prepare, allowed)) is None:
                times[name] = allowed
                stopped.append(name)
            elif is_right(run[1]):
                times[name] = run[0]
            else:
                wrong.append(name)

    def check(solution):
        assert is_right(solution.V)

    race(
        f"solve: {family}",
        f"{mdp.n_states:,} states, gamma {gamma}",
        lambda: rltab.solve(mdp, gamma=gamma),
        times,
        check,
        at_least=stopped,
        note=f"(off by more than 1e-6: {', '.join(wrong)})" if wrong else "",
    )
