"""A logger that repeats its lucky actions must not make them look good."""

import numpy as np
import pytest

import rltab
from bench.study.adaptive import learner


@pytest.mark.parametrize("propensities", [True, False])
def test_luck_that_a_bandit_followed_is_no_gain(propensities):
    errors = []
    for seed in range(12):
        table, settings, _ = learner(np.random.default_rng(seed), propensities=propensities)
        gain = rltab.fit(table, **settings).gain  # which is truly 0
        errors.append(gain.value / gain.standard_error)
    assert np.mean(errors) < 1
