"""Every public function refuses an absurd horizon, number of episodes or delta, by its name."""

import math
from functools import partial

import numpy as np
import pytest

import rltab
from rltab import envs

LAKE = envs.FrozenLake()
SOLVERS = (
    "solve", "value_iteration", "policy_iteration", "modified_policy_iteration", "lcb_vi", "spibb",
    "behaviour_cloning",
)  # fmt: skip
OF_A_POLICY = ("evaluate_policy", "occupancy", "evaluate", "doubly_robust")


@pytest.fixture(scope="module")
def log():
    return rltab.simulate(LAKE, episodes=30, seed=0)


def call(name, log, **settings):
    extra = {"bellman": [np.zeros(16)]}.get(name, ["uniform"] * (name in OF_A_POLICY))
    return getattr(rltab, name)(log, *extra, **settings)


@pytest.mark.parametrize("name", [*SOLVERS, *OF_A_POLICY, "fit"])
@pytest.mark.parametrize("horizon", [10**12, 10**400, -math.inf, math.nan, 0])
def test_an_absurd_horizon(log, name, horizon):
    with pytest.raises(rltab.InputError, match="horizon"):
        call(name, log, horizon=horizon)


@pytest.mark.parametrize("name", [*SOLVERS, "evaluate_policy", "occupancy"])
def test_an_infinite_horizon_is_none(log, name):
    found, wanted = call(name, log, horizon=math.inf), call(name, log)
    np.testing.assert_array_equal(getattr(found, "V", found), getattr(wanted, "V", wanted))


def test_a_plan_is_too_short_for_an_infinite_horizon():
    with pytest.raises(rltab.InputError, match="plans 3 steps"):
        rltab.evaluate_policy(LAKE.mdp, rltab.solve(LAKE.mdp, horizon=3), horizon=math.inf)


@pytest.mark.parametrize("name", ["lcb_vi", "evaluate", "doubly_robust", "fit", "bellman"])
def test_an_absurd_delta(log, name):
    with pytest.raises(rltab.InputError, match="delta"):
        call(name, log, delta=1e-300, **{"cb": 1} if name == "bellman" else {})


def test_the_least_delta_gives_intervals():
    scores = {"a": np.arange(20.0).reshape(10, 2), "b": np.arange(20.0).reshape(10, 2) + 3}
    found = rltab.compare(scores, delta=1e-12, resamples=100).to_frame()
    assert (found.low <= found.high).all()
    with pytest.raises(rltab.InputError, match="delta"):
        rltab.compare(scores, delta=1e-300)


@pytest.mark.parametrize(
    "function",
    [
        partial(rltab.simulate, LAKE),
        partial(envs.collect, LAKE),
        partial(rltab.learn, LAKE, "sarsa"),
        partial(envs.Task, "lake", LAKE),
        partial(rltab.trials, "q-learning", "chain10d"),
        envs.write_lake_datasets,
        lambda episodes: rltab.sweep(LAKE, episodes=[episodes]),
        lambda episodes: rltab.sweep(LAKE, episodes=range(1, episodes)),
    ],
)
def test_an_absurd_number_of_episodes(function):
    with pytest.raises(rltab.InputError, match="episodes"):
        function(episodes=2 * 10**9)
