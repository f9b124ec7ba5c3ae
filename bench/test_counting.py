"""`estimate_model` on ten million rows, against SciPy's COO-to-CSR and a Polars group-by.

The peers count outcomes and total the rewards of each pair. rltab also keeps each outcome's
mean reward and the spread.
"""

import tracemalloc

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

import rltab
from rltab.envs import models

ROWS, ACTIONS = 10_000_000, 4


def simulated(n_states):
    mdp = models.random_mdp(n_states, ACTIONS, reward_std=1.0)
    return rltab.simulate(mdp, episodes=ROWS // 50, max_steps=50, seed=0)


def scattered(n_states):
    """Any state may follow any pair, so that hardly two rows share an outcome."""
    rng = np.random.default_rng(0)
    path = rng.integers(n_states, size=ROWS + 1)
    actions = rng.integers(ACTIONS, size=ROWS)
    return rltab.Log.from_arrays(path[:-1], actions, rng.normal(size=ROWS), path[1:])


@pytest.mark.parametrize("make", [simulated, scattered])
@pytest.mark.parametrize("n_states", [1_000, 100_000])
@pytest.mark.large(make=[scattered])
def test_estimate_model(race, n_states, make):
    log = make(n_states)
    pairs = n_states * ACTIONS
    frame = pl.DataFrame({"s": log.state, "a": log.action, "r": log.reward, "t": log.next_state})

    def by_scipy():
        pair = log.state * ACTIONS + log.action
        counts = sp.coo_array((np.ones(ROWS), (pair, log.next_state)), (pairs, n_states)).tocsr()
        return counts, np.bincount(pair, log.reward, pairs)

    def by_polars():
        key = (pl.col("s").cast(pl.Int64) * ACTIONS + pl.col("a")) * n_states + pl.col("t")
        return frame.group_by(key.alias("key")).agg(pl.len(), pl.col("r").sum())

    counts, totals = by_scipy()

    def check(answer):
        if isinstance(answer, rltab.MDP):
            answer = answer.P * answer.counts.reshape(-1, 1), (answer.R * answer.counts).ravel()
        elif isinstance(answer, pl.DataFrame):
            pair, target = np.divmod(answer["key"].to_numpy(), n_states)
            matrix = sp.csr_array((answer["len"].to_numpy(), (pair, target)), counts.shape)
            answer = matrix, np.bincount(pair, answer["r"].to_numpy(), pairs)
        assert abs(answer[0] - counts).max() < 1e-9
        np.testing.assert_allclose(answer[1], totals, atol=1e-8)

    rltab.estimate_model(log)
    tracemalloc.start()
    rltab.estimate_model(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    columns = log.state, log.action, log.reward, log.next_state, log.terminated
    race(
        f"estimate_model: {n_states:,} states",
        make.__name__,
        lambda: rltab.estimate_model(log),
        {"SciPy": by_scipy, "Polars": by_polars},
        check,
        note=f"peak {peak / 1e6:.0f} MB, log {sum(c.nbytes for c in columns) / 1e6:.0f} MB",
    )
