import numpy as np
import pandas as pd
import pytest

# What a call adds for each kind of customer; a third of the rows are of each.
EFFECTS = {"keen": 2.0, "warm": 0.8, "cold": -0.5}


@pytest.fixture(scope="session")
def calls():
    """A randomised trial of one decision, in which a call is worth `EFFECTS`."""
    rng, n = np.random.default_rng(0), 6000
    kind, called = np.resize([*EFFECTS], n), rng.random(n) < 0.5
    effect = np.resize([*EFFECTS.values()], n)
    return pd.DataFrame({
        "state": kind, "action": np.where(called, "call", "wait"), "propensity": 0.5,
        "reward": effect * called + rng.normal(size=n), "terminated": True,
        "region": rng.choice(["east", "west"], n), "age": rng.uniform(20, 80, n).round(1),
    })  # fmt: skip


@pytest.fixture(scope="session")
def scored():
    """The same trial on raw columns: a call is worth `score`, which is uniform on (−1, 1)."""
    rng, n = np.random.default_rng(1), 8000
    score, called = rng.uniform(-1, 1, n), rng.random(n) < 0.5
    return pd.DataFrame({
        "score": score, "noise": rng.normal(size=n), "action": np.where(called, "call", "wait"),
        "reward": score * called + rng.normal(0, 0.5, n), "propensity": 0.5, "terminated": True,
    })  # fmt: skip
