import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import rltab
from rltab.core.resampling import resampled_means
from rltab.envs import models
from rltab.ope.estimand import Estimand
from rltab.ope.intervals.analytic import ErrorTerms, bernstein_interval, t_interval
from rltab.ope.intervals.bootstrap import bootstrap_interval
from tests.ope.logs import bandit_log, episodes_log

TERMS = np.random.default_rng(0).exponential(size=41)


@pytest.mark.parametrize("trials", [10, 60, 2000])
def test_the_score_interval_of_a_share_holds_wilsons_and_covers_at_every_chance(trials):
    wins, ends = np.arange(min(trials, 60) + 1), []
    for p in wins / trials:
        jolt = p / trials, (1 - p) / trials
        ends.append(
            ErrorTerms(p, p * (1 - p) / trials, jolt, (0, 0), trials, 0).interval(0.05, (0, 1))
        )
        low, high = stats.binomtest(round(p * trials), trials).proportion_ci(method="wilson")
        assert ends[-1] == pytest.approx((low, high), abs=0.31 / trials)
    chances = np.linspace(0, min(0.5, 25 / trials), 500)[1:, None]
    low, high = np.transpose(ends)
    covered = stats.binom.pmf(wins, trials, chances) * ((low <= chances) & (chances <= high))
    assert covered.sum(axis=1).min() > 0.92


def test_t_matches_scipy():
    expected = stats.ttest_1samp(TERMS, 0).confidence_interval(0.9)
    assert t_interval(TERMS, 0.1) == pytest.approx(tuple(expected))


def test_bernstein_by_hand():
    terms = np.array([0.0, 1.0] * 50)
    reach = np.sqrt(2 * (25 / 99) * np.log(80) / 100) + 7 * np.log(80) / 297
    assert bernstein_interval(terms, 1, 0.05) == pytest.approx((0.5 - reach, 0.5 + reach))
    log = bandit_log([0] * 100, terms, propensity=np.ones(100))
    found = rltab.evaluate(log, [0], method="is", interval="bernstein")
    assert (found.low, found.high) == pytest.approx((0.5 - reach, 0.5 + reach))


def test_the_bootstrap_matches_scipy():
    settings = {"method": "percentile", "n_resamples": 50_000, "random_state": 0}
    expected = stats.bootstrap((TERMS,), np.mean, **settings).confidence_interval
    assert bootstrap_interval(TERMS, 0.05, 50_000, 0) == pytest.approx(tuple(expected), abs=0.01)
    weights = np.random.default_rng(1).random(41)
    expected = stats.bootstrap(
        (TERMS, weights), lambda x, w, axis: np.average(x, axis, w), paired=True, **settings
    ).confidence_interval
    found = bootstrap_interval(TERMS, 0.05, 50_000, 0, weights)
    assert found == pytest.approx(tuple(expected), abs=0.01)


@pytest.mark.parametrize("size", [4, 5])
def test_a_resample_draws_each_position_binomially(size):
    for position in range(size):
        draws = np.rint(size * resampled_means(np.eye(size)[position], 40_000, 3)).astype(int)
        expected = stats.binom.pmf(np.arange(size + 1), size, 1 / size)
        assert np.bincount(draws, minlength=size + 1) / 40_000 == pytest.approx(expected, abs=0.01)


def test_the_bootstrap_is_the_same_at_any_thread_count():
    terms, found = np.random.default_rng(0).random(5000), []
    for threads in (1, 3):
        rltab.set_threads(threads)
        found.append(resampled_means(terms, 3000, 0))
    rltab.set_threads(None)
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize(
    ("rewards", "last", "settings", "expected"),
    [
        ([0, 0, 1], -1, {"gamma": 0.99}, (0, 1)),  # paid only at the end
        ([0, 0, 1], -1, {"gamma": 1, "reward_range": (0, 5)}, (0, 5)),
        ([1, 2, 1], 0, {"gamma": 0.5}, (2, 4)),  # never ends
        ([1, 2, 1], -1, {"gamma": 0.5}, (1, 4)),
        ([-1, -1, -1], -1, {"gamma": 1}, (-np.inf, -1)),
        ([-1, -1, 9], -1, {"gamma": 1, "horizon": 4}, (-4, 9)),
        ([0, 1, 0], 0, {"gamma": 0.5, "value_range": (0, 1.5)}, (0, 1.5)),
    ],
)
def test_the_range_of_returns(rewards, last, settings, expected):
    rows = [(0, 0, reward, 0, 1.0) for reward in rewards[:-1]] + [(0, 0, rewards[-1], last, 1.0)]
    defaults = {"horizon": None, "delta": 0.05, "reward_range": None, "value_range": None}
    question = Estimand.about(episodes_log([rows]), **defaults | settings)
    assert question.possible() == pytest.approx(expected)


@given(
    st.integers(0, 10**6),
    st.integers(1, 12),
    st.sampled_from(["auto", "is", "pdis", "wis", "dr", "wdr", "model", "occupancy_dr"]),
    st.sampled_from(["auto", "t", "bootstrap"]),
    st.sampled_from([None, 1, 3]),
)
def test_no_interval_leaves_the_possible_returns(seed, episodes, method, interval, horizon):
    mdp = models.random_mdp(4, 3, branching=2, ending=0.2, seed=seed)
    log = rltab.simulate(mdp, episodes=episodes, max_steps=6, seed=seed)
    found = rltab.evaluate(
        log, [0, 1, 2, 0], gamma=0.8, method=method, interval=interval, horizon=horizon,
        reward_range=(0, 1), resamples=50,
    )  # fmt: skip
    most = (1 - 0.8 ** (found.horizon or np.inf)) / 0.2 + 1e-9
    assert 0 <= found.low <= found.high <= most
    assert 0 <= found.uncovered <= 1
    if method == interval == "auto":
        assert found.low <= found.value <= found.high
