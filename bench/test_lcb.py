"""`lcb_vi` against the same iteration vectorised with SciPy, both from a counted model.

The peer is handed the range of values; rltab's time includes finding it.
"""

import numpy as np
import pytest
import scipy.sparse as sp

import rltab
from rltab.envs import models

CB, TOL = 0.003, 1e-6
CASES = {  # the model and logging policy, episodes, gamma
    "lake": (lambda: (models.lake(), None), 2_000, 0.99),
    "sepsis": (models.sepsis, 50_000, 0.999),
    "grid": (lambda: (models.grid("small"), None), 5_000, 0.99),
    "queue": (lambda: (models.queue(50), None), 2_000, 0.999),
    "random, 1,000 states": (lambda: (models.random_mdp(1_000), None), 20_000, 0.99),
    "random, 30,000 states": (lambda: (models.random_mdp(30_000), None), 100_000, 0.95),
}


def scipy_lcb(model, gamma, low, high):
    """Return a function that iterates from V_min until the error is below TOL."""
    outcomes, P = model.outcomes, model.P
    pair, (arrival, ends) = model.outcome_pairs(), model.outcome_arrivals()
    weighted = (outcomes.prob * outcomes.reward)[~ends]
    PR = sp.csr_array((weighted, (pair[~ends], arrival[~ends])), P.shape)
    R, square = model.R.ravel(), (model.R**2 + model.reward_std**2).ravel()
    weight = CB * np.log(model.n_transitions / 0.05) / model.counts.ravel().clip(1)
    least, unseen = 2 * weight * (high - low), np.flatnonzero(~model.available)
    fixed = model.terminal | model.unvisited
    fixed_value = np.where(model.terminal, 0.0, low)

    def run():
        V = fixed_value
        while True:
            mean = R + gamma * (P @ V)
            variance = square + 2 * gamma * (PR @ V) + gamma**2 * (P @ V**2) - mean**2
            b = np.minimum(np.maximum(np.sqrt(weight * variance.clip(0)), least), high - low)
            Q = np.maximum(mean - b, low)
            Q[unseen] = -np.inf
            V, last = np.where(fixed, fixed_value, Q.reshape(model.R.shape).max(axis=1)), V
            if np.abs(V - last).max() * gamma <= TOL * (1 - gamma):
                return V

    return run


@pytest.mark.parametrize("case", CASES)
@pytest.mark.large(case=["random, 30,000 states"])
def test_lcb_vi(race, case):
    make, episodes, gamma = CASES[case]
    model = rltab.estimate_model(rltab.simulate(*make(), episodes=episodes, max_steps=100, seed=0))
    found = rltab.lcb_vi(model, gamma=gamma, cb=CB)

    def check(answer):
        np.testing.assert_allclose(getattr(answer, "V", answer), found.V, atol=2 * TOL, rtol=0)

    race(
        "lcb_vi",
        f"{case}, gamma {gamma}",
        lambda: rltab.lcb_vi(model, gamma=gamma, cb=CB),
        {"SciPy": scipy_lcb(model, gamma, *found.value_range)},
        check,
    )
